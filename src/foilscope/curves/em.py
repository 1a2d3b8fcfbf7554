"""The EM algorithm that sets the scale. It maximises one objective over the curves and the populations:

    the marginal log-likelihood (likelihood.py)  -  the prior's penalty (prior.py)

`maximise` holds the loop. `Optimiser` takes its steps, and every few steps `PriorSearch` reviews the prior.
With very many people the loop runs on a pilot sample, and a few more steps on everyone finish the fit.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from foilscope.arrays import Floats
from foilscope.curves.answers import Answers
from foilscope.curves.basis import Grid
from foilscope.curves.information import known_moments, posterior_covariance
from foilscope.curves.likelihood import Expectation, Likelihood
from foilscope.curves.prior import Prior, learn_prior
from foilscope.curves.second_trait import has_folded, has_turned
from foilscope.curves.start import Start
from foilscope.progress import Progress

# A gain is a rise in the objective, in nats. Sampling error alone is worth half a nat for each parameter.

# The fit ends when this many steps in a row each promise less than this gain. One small step proves little
# while the optimiser is still learning the curvature.
FINAL_STEPS = 3
FINAL_GAIN = 0.005
# The gain that ends the steps on everyone after a pilot sample. It is larger, since each of them is costly.
LAST_PASS_GAIN = 0.02
# A step that promises less than this gain is near enough to the maximum for the prior to be judged there.
NEAR_GAIN = 1.0
# The prior counts as learnt once an update of it gains less than this.
LEARNING_GAIN = 0.2
# Gains add up over items and people, so data with more of them than these are allowed proportionally more.
USUAL_ITEMS = 100
USUAL_PEOPLE = 5_000

# The steps between two reviews of the prior. Near the maximum, a prior that is being learnt has the shorter
# rounds, since further steps under it would be wasted.
STEPS_PER_ROUND = 4
STEPS_PER_SHORT_ROUND = 2
# The round after which the prior is taken as it stands, even if it would still gain.
MOST_LEARNING_ROUNDS = 10
# Precisions per person that are added to the prior in turn, while a second trait pulls on theta. An answer
# gives a slope a precision of about 0.1, so the last leaves nothing but the sum score.
TIGHTENINGS = (0.015, 0.05, 20.0)

# The number of steps that the optimiser remembers.
MEMORY = 20
# The most that one step may change a logit, within `STEP_RANGE` standard deviations of the mean, and a
# population's mean or log standard deviation. Beyond that the quadratic model means little.
LONGEST_STEP = 3.0
STEP_RANGE = 2
LONGEST_POPULATION_STEP = 0.75
# A step is cut to a third up to this many times, until it gains this share of what its slope promises.
MOST_TRIALS = 8
SUFFICIENT_GAIN = 1e-4
# The relative error of the log-likelihood, which is summed from single-precision terms.
ROUNDING = 2e-7
# The rank J K of the information (see information.py) in a Newton step. A rough matrix serves, since the
# maximum does not depend on it.
NEWTON_RANK = 8


class Step(NamedTuple):
    """An entry of the history: the log-likelihood per person, in nats, and the coefficients (rows, K)."""

    log_likelihood: float
    coefficients: Floats


@dataclass(frozen=True)
class Solution:
    """The result of the EM.

    likelihood    the one that was maximised, with its `correction` if it got one
    e_step        the last E step, which holds the estimates
    learnt_prior  the prior that the data chose, before any tightening
    used_prior    the same after tightening, under which the estimates were found
    tightenings   how many of `TIGHTENINGS` were needed
    steps         the history
    converged     whether the stopping rule was met
    """

    likelihood: Likelihood
    e_step: Expectation
    learnt_prior: Prior
    used_prior: Prior
    tightenings: int
    steps: list[Step]
    converged: bool

    @property
    def follows_sum_alone(self) -> bool:
        """Whether the prior was tightened until theta depends on the sum score alone."""
        return self.tightenings == len(TIGHTENINGS)


def maximise(
    likelihood: Likelihood, start: Start, prior: Prior, *, learn: bool, max_steps: int, progress: Progress
) -> Solution:
    """Find the posterior mode of the coefficients and the populations.

    likelihood  of the answers
    start       the first curves, and the keying against which a second trait is measured
    prior       the first prior. One with bends is tightened while a second trait pulls on theta.
    learn       whether the prior is to be learnt from the data
    max_steps   the steps after which the fit is given up as not converged
    progress    is told of each step
    """
    pilot = likelihood.pilot
    tolerance_factor = _size_factor(pilot.answers)
    search = PriorSearch(prior, start, learn)
    optimiser = Optimiser(pilot, prior, search.first_coefficients())
    steps: list[Step] = []

    def take_step() -> float:
        gain = optimiser.step()
        steps.append(optimiser.record())
        progress("Fitting curves", len(steps), None)
        return gain

    small_steps = 0
    converged = False
    while len(steps) < max_steps and not converged:
        gain = take_step()
        small_steps = small_steps + 1 if gain < FINAL_GAIN * tolerance_factor else 0
        converged = small_steps >= FINAL_STEPS and search.stage is Stage.SETTLED
        if not converged:
            search.after_step(optimiser, is_near=gain < NEAR_GAIN * tolerance_factor)

    # If that was only a pilot sample, go on with everyone.
    if pilot is not likelihood:
        optimiser.use_more_people(likelihood, search.prior_for(likelihood.answers))
        # The pilot's log-likelihoods differ from everyone's by sampling error, which the history leaves out.
        sampling_error = steps[-1].log_likelihood - optimiser.record().log_likelihood
        steps[:] = [Step(step.log_likelihood - sampling_error, step.coefficients) for step in steps]
        converged = _finish_on_everyone(optimiser, take_step, max_steps - len(steps))

    return Solution(
        likelihood=optimiser.likelihood,
        e_step=optimiser.e_step,
        learnt_prior=search.learnt,
        used_prior=optimiser.prior,
        tightenings=search.tightenings,
        steps=steps,
        converged=converged,
    )


def _finish_on_everyone(optimiser: "Optimiser", take_step: Callable[[], float], max_steps: int) -> bool:
    """Go on from the pilot sample's solution under its prior, and return whether the fit converged.

    The curvature that was learnt on the pilot makes the promised gains reliable, so the first small one ends
    the fit. A `_scale_correction` that was worked out on the pilot is renewed once on the way.
    """
    tolerance = LAST_PASS_GAIN * _size_factor(optimiser.likelihood.answers)
    correction_is_due = optimiser.likelihood.correction is not None
    for _ in range(max_steps):
        if take_step() < tolerance:
            if not correction_is_due:
                return True
            optimiser.renew_correction()
            correction_is_due = False
    return False


def _item_factor(answers: Answers) -> float:
    """Return the factor on a tolerance that grows with the number of items."""
    return max(1, len(answers.layout.items) / USUAL_ITEMS)


def _size_factor(answers: Answers) -> float:
    """Return the factor on a tolerance that grows with the numbers of both items and people."""
    return _item_factor(answers) * max(1, answers.effective_size / USUAL_PEOPLE)


class Stage(Enum):
    """How far the choice of the prior has come."""

    # Each round updates the prior's covariances.
    LEARNING = auto()
    # The covariances stand, but the prior is tightened if theta has turned towards a second trait.
    CHECKING = auto()
    # The prior stands, and the fit may end. Only folded curves (second_trait.py) open the choice again.
    SETTLED = auto()


class PriorSearch:
    """Chooses the prior while the EM runs, by a review after each round of a few steps.

    first        the prior before any learning
    start        the first curves and the keying
    stage        how far the choice has come. The prior of Bock's model is settled from the outset.
    learnt       the prior as learnt so far, without tightening
    tightenings  how many of `TIGHTENINGS` a second trait has called for
    """

    def __init__(self, first: Prior, start: Start, learn: bool) -> None:
        self.first = first
        self.start = start
        self.stage = Stage.SETTLED
        if first.has_bends:
            self.stage = Stage.LEARNING if learn else Stage.CHECKING
        self.learnt = first
        self.tightenings = 0
        self._rounds = 0
        self._steps_in_round = 0

    def first_coefficients(self) -> Floats:
        """Return where the EM starts (rows, K): the data's lines in Bock's model, else the prior's centre."""
        if not self.first.has_bends:
            return self.start.lines
        coefficients = self.first.offset.copy()
        is_free = ~self.first.fixed
        coefficients[is_free, 0] = self.start.lines[is_free, 0]
        return coefficients

    def prior_for(self, answers: Answers) -> Prior:
        """Return the learnt prior, with any tightening in proportion to the size of `answers`."""
        if not self.tightenings:
            return self.learnt
        return self.learnt.tightened(TIGHTENINGS[self.tightenings - 1] * answers.effective_size)

    def after_step(self, optimiser: "Optimiser", is_near: bool) -> None:
        """Count a step of the `optimiser`, and review its prior if that ends a round.

        `is_near` tells whether the step was near the maximum.
        """
        self._steps_in_round += 1
        is_short = self.stage is Stage.LEARNING and is_near
        if self._steps_in_round >= (STEPS_PER_SHORT_ROUND if is_short else STEPS_PER_ROUND):
            self._steps_in_round = 0
            self._rounds += 1
            self._review(optimiser, is_near)

    def _review(self, optimiser: "Optimiser", is_near: bool) -> None:
        """Tighten, learn or settle the prior, and hand it to the optimiser."""
        likelihood, e_step = optimiser.likelihood, optimiser.e_step
        free_items = ~e_step.layout.item_maxima(self.first.fixed)
        may_tighten = self.first.has_bends and free_items.any() and self.tightenings < len(TIGHTENINGS)
        if may_tighten and has_folded(likelihood, e_step, self.start.lines[:, 1], free_items):
            # A fold is a local maximum that tightening would not leave, so the fit starts again. What was
            # learnt on the way there describes the fold, and is dropped.
            self.tightenings += 1
            self.learnt = self.first
            self.stage = Stage.CHECKING
            optimiser.restart(self.prior_for(likelihood.answers), self.first_coefficients())
            return

        if self.stage is not Stage.SETTLED and likelihood.populations.are_free:
            optimiser.renew_correction()
        if self.stage is Stage.LEARNING:
            self.learnt, gain = learn_prior(e_step, likelihood.grid, self.learnt, self.first)
            # The first round's prior rests on a fit that has barely begun, so it is never the last.
            is_small = gain < LEARNING_GAIN * _item_factor(likelihood.answers)
            if (is_small and is_near and self._rounds > 1) or self._rounds >= MOST_LEARNING_ROUNDS:
                self.stage = Stage.CHECKING
        elif self.stage is Stage.CHECKING and is_near:
            if may_tighten and has_turned(likelihood, e_step, self.start.keying):
                self.tightenings += 1
            else:
                self.stage = Stage.SETTLED
        optimiser.use_prior(self.prior_for(likelihood.answers))


class _Secant(NamedTuple):
    """A remembered step, with the fall along it in the gradient of the likelihood and of the objective."""

    move: Floats
    likelihood_change: Floats
    objective_change: Floats


class Optimiser:
    """Takes EM steps, accelerated by limited-memory BFGS (Nocedal, 1980).

    With no memory a step is EM's: one Newton step on the expected counts. EM is slow along the few directions
    that shift or stretch the scale, or move a population together with its own items. The remembered steps
    learn those. SciPy's L-BFGS-B cannot start from the Newton step, and needs four times as many passes over
    the people on SweSAT 2013B. It would also lose its memory whenever the prior changes.

    likelihood, prior  the two terms of the objective
    e_step             the E step at the present estimate

    A flat vector holds the coefficients (rows, K) and then the populations' parameters (populations, 2).
    """

    def __init__(self, likelihood: Likelihood, prior: Prior, coefficients: Floats) -> None:
        self.likelihood = likelihood
        self._memory: deque[_Secant] = deque(maxlen=MEMORY)
        self.restart(prior, coefficients)

    def restart(self, prior: Prior, coefficients: Floats) -> None:
        """Start afresh under `prior`, from `coefficients` (rows, K) and standard normal populations."""
        self.prior = prior
        self.e_step = self.likelihood.expect(coefficients, self.likelihood.populations.standard_parameters())
        self._memory.clear()
        self._renew_information()

    def step(self) -> float:
        """Move uphill, and return the gain in nats that the quadratic model promised for a full step."""
        before = self.e_step
        coefficient_gradient = before.gradient - self.prior.gradient(before.coefficients)
        gradient = _join(coefficient_gradient, before.population_gradient)
        direction = self._direction(gradient)
        slope = float(gradient @ direction)

        coefficient_move, population_move = self._split(direction)
        length = 1 / max(
            largest_changes(coefficient_move, self.likelihood.grid).max() / LONGEST_STEP,
            np.abs(population_move).max() / LONGEST_POPULATION_STEP,
            1,
        )
        # A step is not refused for a fall that rounding errors could explain.
        floor = self._objective(before) - ROUNDING * abs(before.log_likelihood) - 1e-5
        for _ in range(MOST_TRIALS):
            after = self.likelihood.expect(
                before.coefficients + length * coefficient_move,
                before.population_parameters + length * population_move,
            )
            if self._objective(after) >= floor + SUFFICIENT_GAIN * length * slope:
                self._remember(length * direction, _likelihood_gradient(before) - _likelihood_gradient(after))
                self.e_step = after
                break
            length /= 3
        else:
            # The memory gave a useless direction, so the next step is plain EM.
            self._memory.clear()
        return slope / 2

    def record(self) -> Step:
        """Return the present estimate for the history, with the correction out of its log-likelihood."""
        log_likelihood = self.e_step.log_likelihood
        if self.likelihood.correction is not None:
            log_likelihood += float(np.vdot(self.e_step.item_counts, self.likelihood.correction))
        return Step(log_likelihood / self.likelihood.answers.effective_size, self.e_step.coefficients)

    def use_prior(self, prior: Prior) -> None:
        """Go on under `prior`, and bring the information behind the Newton step up to date."""
        if prior is not self.prior:
            self.prior = prior
            self._restate_memory(growth=1.0)
        self._renew_information()

    def renew_correction(self) -> None:
        """Work out the likelihood's `_scale_correction` anew. It changes little, so the memory stays."""
        correction = _scale_correction(self.likelihood.grid, self.e_step, self.prior)
        self._use_likelihood(replace(self.likelihood, correction=correction))

    def use_more_people(self, likelihood: Likelihood, prior: Prior) -> None:
        """Go on with the `likelihood` and `prior` of a larger sample, keeping the present correction."""
        growth = likelihood.answers.effective_size / self.likelihood.answers.effective_size
        self._use_likelihood(replace(likelihood, correction=self.likelihood.correction))
        self.prior = prior
        self._restate_memory(growth)
        self._renew_information()

    def _use_likelihood(self, likelihood: Likelihood) -> None:
        self.likelihood = likelihood
        self.e_step = likelihood.expect(self.e_step.coefficients, self.e_step.population_parameters)

    def _renew_information(self) -> None:
        likelihood, e_step = self.likelihood, self.e_step
        self._newton_step = newton_solver(e_step, likelihood.grid.design, self.prior)
        self._population_information = likelihood.populations.information(e_step.population_parameters)

    def _objective(self, e_step: Expectation) -> float:
        return e_step.log_likelihood - self.prior.penalty(e_step.coefficients)

    def _remember(self, move: Floats, likelihood_change: Floats) -> None:
        """Add a step to the memory. The prior is quadratic, so its part of the change is known exactly."""
        coefficient_move, population_move = self._split(move)
        prior_change = _join(self.prior.precision_times(coefficient_move), np.zeros_like(population_move))
        self._memory.append(_Secant(move, likelihood_change, likelihood_change + prior_change))

    def _restate_memory(self, growth: float) -> None:
        """Restate the remembered steps under the present prior, for `growth` times as many people."""
        for _ in range(len(self._memory)):
            oldest = self._memory.popleft()
            self._remember(oldest.move, growth * oldest.likelihood_change)

    def _direction(self, gradient: Floats) -> Floats:
        """Turn the gradient into a step, by the two-loop recursion of L-BFGS around the EM step."""
        # The first loop runs from the newest step back. It skips any along which the objective is convex.
        direction = gradient.copy()
        used = []
        for secant in reversed(self._memory):
            move, change = secant.move, secant.objective_change
            curvature = float(move @ change)
            if curvature > 1e-12:
                multiple = move @ direction / curvature
                direction -= multiple * change
                used.append((move, change, curvature, multiple))

        for_coefficients, for_populations = self._split(direction)
        direction = _join(self._newton_step(for_coefficients), for_populations / self._population_information)

        for move, change, curvature, multiple in reversed(used):
            direction += (multiple - change @ direction / curvature) * move
        return direction

    def _split(self, vector: Floats) -> tuple[Floats, Floats]:
        coefficients = self.e_step.coefficients
        first, second = np.split(vector, [coefficients.size])
        return first.reshape(coefficients.shape), second.reshape(-1, 2)


def _join(for_coefficients: Floats, for_populations: Floats) -> Floats:
    return np.concatenate([for_coefficients.ravel(), for_populations.ravel()])


def _likelihood_gradient(e_step: Expectation) -> Floats:
    return _join(e_step.gradient, e_step.population_gradient)


def largest_changes(step: Floats, grid: Grid) -> Floats:
    """Return the most that `step` (rows, K) changes each logit in the middle of the `grid`, as (rows,)."""
    design = grid.design[:, np.abs(grid.nodes) < STEP_RANGE]
    return np.abs(step @ design).max(axis=1)


def newton_solver(e_step: Expectation, design: Floats, prior: Prior) -> Callable[[Floats], Floats]:
    """Return the function that turns a gradient into the M step's Newton step, both as (rows, K).

    e_step  gives the expected counts
    design  (K, nodes) the grid's functions
    prior   whose fitted mean the step allows for

    With C the covariance that takes the prior's mean as known, and V = P Z (see `Prior`), Woodbury's identity
    gives the inverse of the whole Hessian as

        C + C V (Z' P Z + P0 - V' C V)^-1 V' C
    """
    n_functions = len(design)
    n_terms = max(NEWTON_RANK // n_functions, 1)
    covariance = posterior_covariance(e_step, known_moments(design), prior.row_precisions, n_terms)
    columns = prior.mean_columns.reshape(-1, n_functions)
    solved_columns = (covariance @ prior.mean_columns).reshape(-1, n_functions)
    mean_covariance = np.linalg.inv(prior.mean_information - columns.T @ solved_columns)

    def solve(gradient: Floats) -> Floats:
        mean_step = mean_covariance @ (gradient.ravel() @ solved_columns)
        return covariance @ gradient + (solved_columns @ mean_step).reshape(gradient.shape)

    return solve


def _scale_correction(grid: Grid, e_step: Expectation, prior: Prior) -> Floats:
    """Return the term of the likelihood (items, nodes) that cancels the prior's pull on the populations.

    The prior favours flat curves, which it can have by spreading an item's takers out. Only the shared items
    resist, so the gap between two forms would come out a tenth too small. Let an item's n takers have mean m
    and variance v. Let A and B be the penalty's derivatives when its logits f are shifted, by f', and
    stretched, by (theta - m) f'. The correction is

        (A (theta - m) + B (theta - m)² / 2v) / n
    """
    layout, counts = e_step.layout, e_step.item_counts
    takers = e_step.takers[:, None] + 1e-9
    centred = grid.nodes - counts @ grid.nodes[:, None] / takers
    variances = (counts * centred**2).sum(axis=1, keepdims=True) / takers + 1e-9
    slopes = np.gradient(e_step.coefficients @ grid.design, grid.nodes, axis=1)
    gradient = prior.gradient(e_step.coefficients) * ~prior.fixed[:, None]

    def derivative_along(move: Floats) -> Floats:
        by_option = (gradient * grid.project(move)).sum(axis=1, keepdims=True)
        return layout.item_sums(by_option)

    by_shift = derivative_along(slopes)
    by_stretch = derivative_along(slopes * centred[layout.item_of])
    correction = by_shift * centred + by_stretch * centred**2 / (2 * variances)
    return correction / np.maximum(takers, 1)
