"""EM accelerated by limited-memory BFGS (Nocedal, 1980).

With no memory a step is EM's: one Newton step on the expected counts. EM is slow along the few directions
that shift or stretch the scale, or move a population together with its own items. The remembered steps learn
those. SciPy's L-BFGS cannot serve, since it takes no Newton step as its first guess and loses its memory
when the prior changes.
"""

from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from foilscope.arrays import Floats
from foilscope.curves.basis import Grid
from foilscope.curves.information import newton_solver
from foilscope.curves.likelihood import Expectation, Likelihood
from foilscope.curves.prior import Prior

# The number of steps that are remembered.
MEMORY = 20
# The most that one step may change a logit within two standard deviations of the mean, and a population's
# mean or log standard deviation. Beyond that the quadratic model means little.
LONGEST_STEP, LONGEST_POPULATION_STEP = 3.0, 0.75
# A step is cut to a third up to this many times, until it gains this share of what its slope promises.
MOST_TRIALS, SUFFICIENT_GAIN = 8, 1e-4
# The relative error of the log-likelihood, which is summed from single-precision terms.
ROUNDING = 2e-7


class _Secant(NamedTuple):
    """A step, and the fall in the gradient along it: that of the likelihood, and that of the objective."""

    move: Floats
    likelihood_change: Floats
    change: Floats


class Optimiser:
    """Maximises the log-likelihood less a prior's penalty, over the coefficients and the populations.

    `point` is the E step at the present estimate. Vectors hold the coefficients and then the populations'
    parameters.
    """

    def __init__(self, likelihood: Likelihood, prior: Prior, coefficients: Floats) -> None:
        self.likelihood, self.prior = likelihood, prior
        self.point = likelihood.expect(coefficients, likelihood.populations.start())
        self._memory: deque[_Secant] = deque(maxlen=MEMORY)
        self.use_prior(prior)

    def use_prior(self, prior: Prior) -> None:
        """Go on under this prior, with the information brought up to date."""
        if prior is not self.prior:
            self.prior = prior
            self._rebuild_memory(1.0)
        self._newton_step = newton_solver(self.point, self.likelihood.grid.design, prior)
        self._population_information = self.likelihood.populations.information(self.point.parameters)

    def use_correction(self, correction: Floats) -> None:
        """Go on with this correction of the likelihood. It changes little, so the memory stays."""
        self.likelihood = replace(self.likelihood, correction=correction)
        self.point = self.likelihood.expect(self.point.coefficients, self.point.parameters)

    def use_more_people(self, likelihood: Likelihood, prior: Prior) -> None:
        """Go on with the likelihood of a larger sample, whose curvature is larger in proportion."""
        growth = likelihood.answers.size / self.likelihood.answers.size
        self.likelihood, self.prior = likelihood, prior
        self.point = likelihood.expect(self.point.coefficients, self.point.parameters)
        self._rebuild_memory(growth)
        self.use_prior(prior)

    def step(self) -> float:
        """Move uphill, and return the gain in nats that the quadratic model promised for a full step."""
        here = self.point
        gradient = _join(here.gradient - self.prior.gradient(here.coefficients), here.population_gradient)
        direction = self._direction(gradient)
        slope = float(gradient @ direction)
        of_coefficients, of_parameters = self._split(direction)
        length = 1 / max(
            largest_changes(of_coefficients, self.likelihood.grid).max() / LONGEST_STEP,
            np.abs(of_parameters).max() / LONGEST_POPULATION_STEP,
            1,
        )
        floor = self._objective(here) - ROUNDING * abs(here.log_likelihood) - 1e-5
        for _ in range(MOST_TRIALS):
            coefficients = here.coefficients + length * of_coefficients
            there = self.likelihood.expect(coefficients, here.parameters + length * of_parameters)
            if self._objective(there) >= floor + SUFFICIENT_GAIN * length * slope:
                before = _join(here.gradient, here.population_gradient)
                after = _join(there.gradient, there.population_gradient)
                self._memory.append(self._secant(length * direction, before - after))
                self.point = there
                break
            length /= 3
        else:
            self._memory.clear()
        return slope / 2

    def _objective(self, point: Expectation) -> float:
        return point.log_likelihood - self.prior.penalty(point.coefficients)

    def _secant(self, move: Floats, likelihood_change: Floats) -> _Secant:
        of_coefficients, of_parameters = self._split(move)
        prior_change = _join(self.prior @ of_coefficients, np.zeros_like(of_parameters))
        return _Secant(move, likelihood_change, likelihood_change + prior_change)

    def _rebuild_memory(self, growth: float) -> None:
        """Restate the remembered steps under the present prior, for `growth` times as many people."""
        secants = [self._secant(old.move, growth * old.likelihood_change) for old in self._memory]
        self._memory = deque(secants, maxlen=MEMORY)

    def _direction(self, gradient: Floats) -> Floats:
        """The two-loop recursion around the EM step, from the steps along which the objective is concave."""
        curvatures = [float(secant.move @ secant.change) for secant in self._memory]
        usable = [pair for pair in zip(self._memory, curvatures, strict=True) if pair[1] > 1e-12]
        direction, shares = gradient.copy(), []
        for secant, curvature in reversed(usable):
            shares.append(secant.move @ direction / curvature)
            direction -= shares[-1] * secant.change
        of_coefficients, of_parameters = self._split(direction)
        direction = _join(self._newton_step(of_coefficients), of_parameters / self._population_information)
        for (secant, curvature), share in zip(usable, reversed(shares), strict=True):
            direction += (share - secant.change @ direction / curvature) * secant.move
        return direction

    def _split(self, vector: Floats) -> tuple[Floats, Floats]:
        shape, size = self.point.coefficients.shape, self.point.coefficients.size
        return vector[:size].reshape(shape), vector[size:].reshape(-1, 2)


def _join(of_coefficients: Floats, of_parameters: Floats) -> Floats:
    return np.concatenate([of_coefficients.ravel(), of_parameters.ravel()])


def largest_changes(step: Floats, grid: Grid) -> Floats:
    """(rows,) the most that `step` (rows, K) changes each logit, for theta from -2 to 2."""
    return np.abs(step @ grid.design[:, np.abs(grid.nodes) < 2]).max(axis=1)
