"""The EM that sets the scale: rounds of steps, between which the prior is learnt and the fit checked."""

from dataclasses import dataclass, replace

import numpy as np

from foilscope.arrays import Floats
from foilscope.curves import capture
from foilscope.curves.expectation import Expectation, Likelihood, Quadrature
from foilscope.curves.graded import choose_offset
from foilscope.curves.information import information, observed_moments
from foilscope.curves.lbfgs import Optimiser
from foilscope.curves.prior import Prior, learn
from foilscope.curves.start import Start
from foilscope.progress import Progress

STEPS_PER_ROUND = 4
LEARNING_ROUNDS = 10
# Gains in nats. Under the first the learnt prior is kept. A step that promises under the second is near the
# maximum, and three in a row under the third end the fit.
LEARNING_GAIN, NEAR_GAIN, FINAL_GAIN = 0.2, 1.0, 0.005
# Gains add up over items and people, so data larger than this are allowed that much more.
USUAL_ITEMS, USUAL_PEOPLE = 100, 5_000

# Precisions per person that are added to the prior in turn, while a second trait pulls on theta. An answer
# gives a slope a precision of about 0.1, so the last leaves the sum alone. Small samples count as
# FEWEST_PEOPLE.
TIGHTENINGS, FEWEST_PEOPLE = (0.015, 0.05, 20.0), 1_000
# A share of 0.02 is a correlation of 0.99 between theta and the sum's true score.
MOST_MISSED = 0.02
# The longest fold allowed, by the number of people. Curves of a single trait stay under it, and a second
# trait takes them far past it. Once one has shown itself, hardly any fold is allowed.
FOLD_PEOPLE, FOLD_LIMITS, TIGHTENED_FOLD_LIMIT = (1_000, 4_000), (0.5, 2.0), 0.2


@dataclass(frozen=True)
class Solution:
    """
    point        the last E step, of `likelihood`
    prior        the one that the data chose, before any tightening; `used_prior` is with it
    tightenings  how many of `TIGHTENINGS` were needed
    steps        the log-likelihood and the coefficients after each step
    """

    likelihood: Likelihood
    point: Expectation
    prior: Prior
    used_prior: Prior
    tightenings: int
    steps: list[tuple[float, Floats]]
    converged: bool

    @property
    def is_the_sum(self) -> bool:
        return self.tightenings == len(TIGHTENINGS)


def maximise(
    likelihood: Likelihood, start: Start, first: Prior, learning: bool, max_steps: int, progress: Progress
) -> Solution:
    """Find the posterior mode of the coefficients and the populations.

    The prior is `first`, or is learnt from there if `learning`. One with bends is also tightened towards the
    key for as long as a second trait captures theta.
    """
    answers = likelihood.answers
    for_items = max(1, len(answers.layout.items) / USUAL_ITEMS)
    for_size = for_items * max(1, answers.size / USUAL_PEOPLE)
    coefficients = start.coefficients(first)
    optimiser, learnt, tightenings = Optimiser(likelihood, first, coefficients), first, 0
    checking, converged = first.has_bends, False
    steps: list[tuple[float, Floats]] = []
    gains: list[float] = []
    while len(steps) < max_steps and not converged:
        gains.append(optimiser.step())
        likelihood, point = optimiser.likelihood, optimiser.point
        steps.append((point.log_likelihood + np.sum(point.totals * likelihood.tilt), point.coefficients))
        progress("Fitting curves", len(steps), None)
        converged = not checking and len(gains) > 2 and max(gains[-3:]) < FINAL_GAIN * for_size
        if converged or len(steps) % STEPS_PER_ROUND:
            continue

        rounds, is_near = len(steps) // STEPS_PER_ROUND, gains[-1] < NEAR_GAIN * for_size
        may_tighten = first.has_bends and tightenings < len(TIGHTENINGS)
        if may_tighten and _has_folded(likelihood, point, start, first, tightenings):
            # A fold is a local maximum that tightening would not leave, so the fit starts again. What was
            # learnt on the way there describes the fold, and is dropped.
            tightenings, learnt, learning, checking = tightenings + 1, first, False, True
            optimiser = Optimiser(likelihood, _tightened(learnt, tightenings, answers.size), coefficients)
            continue
        if checking and likelihood.populations.are_free:
            optimiser.retilt(_neutral_tilt(likelihood.grid, point, optimiser.prior))
        if learning:
            learnt, gain = _learn(likelihood, point, learnt, first)
            is_learnt = rounds > 1 and is_near and gain < LEARNING_GAIN * for_items
            learning = not is_learnt and rounds < LEARNING_ROUNDS
        elif checking and is_near:
            checking = may_tighten and capture.missed_share(likelihood, point, start.keying) > MOST_MISSED
            tightenings += checking
        optimiser.use(_tightened(learnt, tightenings, answers.size))
    return Solution(
        optimiser.likelihood, optimiser.point, learnt, optimiser.prior, tightenings, steps, converged
    )


def _tightened(prior: Prior, tightenings: int, size: float) -> Prior:
    return prior.tightened(TIGHTENINGS[tightenings - 1] * max(size, FEWEST_PEOPLE)) if tightenings else prior


def _has_folded(
    likelihood: Likelihood, point: Expectation, start: Start, prior: Prior, tightenings: int
) -> bool:
    limit = (
        TIGHTENED_FOLD_LIMIT if tightenings else np.interp(likelihood.answers.size, FOLD_PEOPLE, FOLD_LIMITS)
    )
    free_items = ~point.layout.item_maxima(prior.fixed)
    return bool(capture.fold(likelihood, point, start.lines[:, 1], free_items) > limit)


def _neutral_tilt(grid: Quadrature, point: Expectation, prior: Prior) -> Floats:
    """(items, nodes): a term of the likelihood that cancels the prior's pull on the populations.

    The prior favours flat curves, which it can have by spreading an item's takers out. Only the shared items
    resist, so the gap between two forms would come out a tenth too small. Let A and B be the penalty's
    derivatives when an item's logits f move by f' and by (theta - m) f', where its n takers have mean m and
    variance v. The tilt is

        (A (theta - m) + B (theta - m)² / 2v) / n
    """
    layout, takers = point.layout, point.totals.sum(axis=1, keepdims=True) + 1e-9
    centred = grid.nodes - point.totals @ grid.nodes[:, None] / takers
    variances = (point.totals * centred**2).sum(axis=1, keepdims=True) / takers + 1e-9
    slopes = np.gradient(point.coefficients @ grid.design, grid.nodes, axis=1)
    gradient = prior.gradient(point.coefficients) * ~prior.fixed[:, None]
    by_shift, by_stretch = (
        layout.item_sums((gradient * grid.project(move)).sum(axis=1, keepdims=True))
        for move in (slopes, slopes * centred[layout.item_of])
    )
    return (by_shift * centred + by_stretch * centred**2 / (2 * variances)) / np.maximum(takers, 1)


def _learn(likelihood: Likelihood, point: Expectation, prior: Prior, first: Prior) -> tuple[Prior, float]:
    covariance = information(point, observed_moments(point.means, likelihood.grid.nodes)).inverse(prior)
    learnt, gain = learn(prior, first, point.coefficients, covariance.by_option())
    if point.layout.is_rating.any():
        offset = choose_offset(point, likelihood.grid, prior, first.offset, covariance)
        learnt = replace(learnt, offset=offset)
    return learnt, gain
