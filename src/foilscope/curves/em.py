"""The EM that sets the scale: rounds of steps, between which the prior is learnt and the fit checked.

With very many people all of that is done on a pilot sample, and a few more steps on everyone finish the fit.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from foilscope.arrays import Floats
from foilscope.curves import second_trait
from foilscope.curves.answers import Answers
from foilscope.curves.basis import Grid
from foilscope.curves.empirical_bayes import learn_prior
from foilscope.curves.lbfgs import Optimiser
from foilscope.curves.likelihood import Expectation, Likelihood
from foilscope.curves.prior import Prior
from foilscope.curves.start import Start
from foilscope.progress import Progress

# The steps between two looks at the prior. While it is being learnt, a round ends early near the maximum.
STEPS_PER_ROUND, FEWEST_STEPS_PER_ROUND = 4, 2
MOST_LEARNING_ROUNDS = 10
# Gains in nats. The prior is learnt once an update gains less than the first. A step that promises less than
# the second is near the maximum, and three in a row that promise less than the third end the fit.
LEARNING_GAIN, NEAR_GAIN, FINAL_GAIN = 0.2, 1.0, 0.005
# The gain that ends the steps on everyone. Sampling error alone is worth half a nat for each parameter.
LAST_PASS_GAIN = 0.02
# Gains add up over items and people, so data larger than this are allowed proportionally more.
USUAL_ITEMS, USUAL_PEOPLE = 100, 5_000

# Precisions per person that are added to the prior in turn, while a second trait pulls on theta. An answer
# gives a slope a precision of about 0.1, so the last leaves nothing but the sum score.
TIGHTENINGS = (0.015, 0.05, 20.0)
# The share of the sum's true variance that theta may miss. It means a correlation of 0.99 between the two.
MOST_MISSED = 0.02
# The longest fold allowed, in standard errors of a score, from 1,000 people and from 4,000. Curves of a
# single trait stay under it, and a second trait takes them far past it.
FOLD_PEOPLE, FOLD_LIMITS = (1_000, 4_000), (0.5, 2.0)


class Step(NamedTuple):
    """The log-likelihood per person, in nats, and the coefficients (rows, K) after a step."""

    log_likelihood: float
    coefficients: Floats


@dataclass(frozen=True)
class Solution:
    """The result of the EM.

    point        the last E step, of `likelihood`
    prior        the one that the data chose, before any tightening; `used_prior` is with it
    tightenings  how many of `TIGHTENINGS` were needed
    """

    likelihood: Likelihood
    point: Expectation
    prior: Prior
    used_prior: Prior
    tightenings: int
    steps: list[Step]
    converged: bool

    @property
    def is_the_sum(self) -> bool:
        """Whether the prior was tightened until theta depends on the sum score alone."""
        return self.tightenings == len(TIGHTENINGS)


def maximise(
    likelihood: Likelihood, start: Start, first: Prior, learning: bool, max_steps: int, progress: Progress
) -> Solution:
    """Find the posterior mode of the coefficients and the populations.

    start      the first curves, and the direction against which folds are measured
    first      the prior. One with bends is tightened towards the key while a second trait pulls on theta.
    learning   whether the prior is to be learnt, starting from `first`
    max_steps  the steps after which the fit is given up as not converged
    progress   is told of each step
    """
    solution, optimiser = _fit_in_rounds(likelihood.pilot, start, first, learning, max_steps, progress)
    if likelihood.pilot is likelihood:
        return solution
    return _finish_on_everyone(likelihood, solution, optimiser, max_steps, progress)


def _fit_in_rounds(
    likelihood: Likelihood, start: Start, first: Prior, learning: bool, max_steps: int, progress: Progress
) -> tuple[Solution, Optimiser]:
    answers, grid = likelihood.answers, likelihood.grid
    for_items, for_size = _allowances(answers)
    optimiser = Optimiser(likelihood, first, start.coefficients(first))
    learnt, tightenings = first, 0
    rounds = steps_in_round = 0
    prior_is_open, converged = first.has_bends, False
    steps: list[Step] = []
    gains: list[float] = []
    while len(steps) < max_steps and not converged:
        gains.append(optimiser.step())
        steps.append(_record(optimiser))
        progress("Fitting curves", len(steps), None)
        converged = not prior_is_open and len(gains) > 2 and max(gains[-3:]) < FINAL_GAIN * for_size
        steps_in_round += 1
        is_near = gains[-1] < NEAR_GAIN * for_size
        if converged or steps_in_round < (
            FEWEST_STEPS_PER_ROUND if learning and is_near else STEPS_PER_ROUND
        ):
            continue

        likelihood, point = optimiser.likelihood, optimiser.point
        rounds, steps_in_round = rounds + 1, 0
        may_tighten = first.has_bends and tightenings < len(TIGHTENINGS)
        if may_tighten and _has_folded(likelihood, point, start, first):
            # A fold is a local maximum that tightening would not leave, so the fit starts again. What was
            # learnt on the way there describes the fold, and is dropped.
            tightenings += 1
            learnt, learning, prior_is_open = first, False, True
            tightened = _tightened(first, tightenings, answers.size)
            optimiser = Optimiser(likelihood, tightened, start.coefficients(first))
            continue
        if prior_is_open and likelihood.populations.are_free:
            optimiser.use_correction(scale_correction(grid, point, optimiser.prior))
        if learning:
            learnt, gain = learn_prior(point, grid, learnt, first)
            is_learnt = rounds > 1 and is_near and gain < LEARNING_GAIN * for_items
            learning = not is_learnt and rounds < MOST_LEARNING_ROUNDS
        elif prior_is_open and is_near:
            if may_tighten and second_trait.missed_share(likelihood, point, start.keying) > MOST_MISSED:
                tightenings += 1
            else:
                prior_is_open = False
        optimiser.use_prior(_tightened(learnt, tightenings, answers.size))
    point = optimiser.point
    return Solution(
        optimiser.likelihood, point, learnt, optimiser.prior, tightenings, steps, converged
    ), optimiser


def _finish_on_everyone(
    likelihood: Likelihood, pilot: Solution, optimiser: Optimiser, max_steps: int, progress: Progress
) -> Solution:
    """Go on from the pilot sample's solution, under its prior and with the curvature that it learnt.

    That curvature makes the promised gains reliable, so the first small one ends the fit.
    """
    answers, correction = likelihood.answers, pilot.likelihood.correction
    prior = _tightened(pilot.prior, pilot.tightenings, answers.size)
    optimiser.use_more_people(replace(likelihood, correction=correction), prior)
    # The pilot's log-likelihoods differ from everyone's by sampling error, which is taken out of the history.
    sampling_error = pilot.steps[-1].log_likelihood - _record(optimiser).log_likelihood
    steps = [Step(log_likelihood - sampling_error, found) for log_likelihood, found in pilot.steps]

    correction_is_due, converged = correction is not None, False
    while len(steps) < max_steps and not converged:
        converged = optimiser.step() < LAST_PASS_GAIN * _allowances(answers)[1]
        steps.append(_record(optimiser))
        progress("Fitting curves", len(steps), None)
        if converged and correction_is_due:
            optimiser.use_correction(scale_correction(likelihood.grid, optimiser.point, prior))
            correction_is_due = converged = False
    return Solution(
        optimiser.likelihood, optimiser.point, pilot.prior, prior, pilot.tightenings, steps, converged
    )


def _allowances(answers: Answers) -> tuple[float, float]:
    """The factors on the tolerances: for the number of items, and for the items and people together."""
    for_items = max(1, len(answers.layout.items) / USUAL_ITEMS)
    return for_items, for_items * max(1, answers.size / USUAL_PEOPLE)


def _record(optimiser: Optimiser) -> Step:
    """The present step, with the correction taken out of its log-likelihood again."""
    likelihood, point = optimiser.likelihood, optimiser.point
    correction = 0.0 if likelihood.correction is None else float(np.vdot(point.totals, likelihood.correction))
    return Step((point.log_likelihood + correction) / likelihood.answers.size, point.coefficients)


def _tightened(prior: Prior, tightenings: int, size: float) -> Prior:
    if not tightenings:
        return prior
    return prior.tightened(TIGHTENINGS[tightenings - 1] * size)


def _has_folded(likelihood: Likelihood, point: Expectation, start: Start, prior: Prior) -> bool:
    limit = np.interp(likelihood.answers.size, FOLD_PEOPLE, FOLD_LIMITS)
    free_items = ~point.layout.item_maxima(prior.fixed)
    return bool(second_trait.fold_length(likelihood, point, start.lines[:, 1], free_items) > limit)


def scale_correction(grid: Grid, point: Expectation, prior: Prior) -> Floats:
    """(items, nodes): a term of the likelihood that cancels the prior's pull on the populations.

    The prior favours flat curves, which it can have by spreading an item's takers out. Only the shared items
    resist, so the gap between two forms would come out a tenth too small. Let A and B be the penalty's
    derivatives when an item's logits f move by f' and by (theta - m) f', where its n takers have mean m and
    variance v. The correction is

        (A (theta - m) + B (theta - m)² / 2v) / n
    """
    layout = point.layout
    takers = point.totals.sum(axis=1, keepdims=True) + 1e-9
    centred = grid.nodes - point.totals @ grid.nodes[:, None] / takers
    variances = (point.totals * centred**2).sum(axis=1, keepdims=True) / takers + 1e-9
    slopes = np.gradient(point.coefficients @ grid.design, grid.nodes, axis=1)
    gradient = prior.gradient(point.coefficients) * ~prior.fixed[:, None]

    def derivative_along(move: Floats) -> Floats:
        return layout.item_sums((gradient * grid.project(move)).sum(axis=1, keepdims=True))

    by_shift = derivative_along(slopes)
    by_stretch = derivative_along(slopes * centred[layout.item_of])
    return (by_shift * centred + by_stretch * centred**2 / (2 * variances)) / np.maximum(takers, 1)
