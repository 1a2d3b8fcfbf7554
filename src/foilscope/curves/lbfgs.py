"""EM accelerated by limited-memory BFGS.

With no memory a step is EM's: one Newton step on the expected counts. EM is slow along the few directions
that shift or stretch the scale, or move a population together with its own items. The remembered steps learn
those.
"""

from collections import deque
from dataclasses import replace

import numpy as np

from foilscope.arrays import Floats
from foilscope.curves.expectation import Expectation, Likelihood
from foilscope.curves.information import information, outer_products, preconditioner
from foilscope.curves.prior import Prior

MEMORY = 20
# The most that one step may change a logit within two standard deviations of the mean.
LONGEST_STEP = 3.0
ROUNDING = 2e-7  # The likelihood is summed from single-precision terms.


class Optimiser:
    """Maximises the log-likelihood less a prior's penalty, over the coefficients and the populations.

    Vectors hold the coefficients and then the populations' parameters. The memory holds changes in the
    likelihood's gradient alone, so it outlives a change of prior.
    """

    def __init__(self, likelihood: Likelihood, prior: Prior, coefficients: Floats) -> None:
        self.likelihood, self.prior = likelihood, prior
        self._central_design = likelihood.grid.design[:, np.abs(likelihood.grid.nodes) < 2]
        self._memory: deque[tuple[Floats, Floats]] = deque(maxlen=MEMORY)
        self._pairs: deque[tuple[Floats, Floats, float]] = deque(maxlen=MEMORY)
        self.point = likelihood.expect(coefficients, likelihood.populations.start())
        self.use(prior)

    def use(self, prior: Prior) -> None:
        """Go on under this prior, with the information brought up to date."""
        complete = information(self.point, outer_products(self.likelihood.grid.design))
        if prior is not self.prior:
            self.prior = prior
            self._pairs = deque((self._pair(*entry) for entry in self._memory), maxlen=MEMORY)
        self._precondition = preconditioner(complete.inverse(prior), prior)
        self._population_information = self.likelihood.populations.information(self.point.parameters)

    def retilt(self, tilt: Floats) -> None:
        """Go on with this tilt of the likelihood. It changes little between rounds, so the memory stays."""
        self.likelihood = replace(self.likelihood, tilt=tilt)
        self.point = self.likelihood.expect(self.point.coefficients, self.point.parameters)

    def step(self) -> float:
        """Move uphill, and return the gain that the quadratic model promised for a full step."""
        here = self.point
        gradient = _join(here.gradient - self.prior.gradient(here.coefficients), here.population_gradient)
        direction = self._direction(gradient)
        slope = float(gradient @ direction)
        of_coefficients, of_parameters = self._split(direction)
        largest = max(np.abs(of_coefficients @ self._central_design).max(), 4 * np.abs(of_parameters).max())
        length = LONGEST_STEP / max(largest, LONGEST_STEP)
        floor = self._objective(here) - ROUNDING * abs(here.log_likelihood) - 1e-5
        for _ in range(8):
            there = self.likelihood.expect(
                here.coefficients + length * of_coefficients, here.parameters + length * of_parameters
            )
            if self._objective(there) >= floor + 1e-4 * length * slope:
                change = _join(
                    here.gradient - there.gradient, here.population_gradient - there.population_gradient
                )
                self._memory.append((length * direction, change))
                self._pairs.append(self._pair(length * direction, change))
                self.point = there
                break
            length /= 3
        else:
            self._memory.clear()
            self._pairs.clear()
        return slope / 2

    def _objective(self, point: Expectation) -> float:
        return point.log_likelihood - self.prior.penalty(point.coefficients)

    def _pair(self, move: Floats, change: Floats) -> tuple[Floats, Floats, float]:
        """A move, the fall in the whole objective's gradient along it, and their product."""
        of_coefficients, of_parameters = self._split(move)
        change = change + _join(self.prior @ of_coefficients, np.zeros_like(of_parameters))
        return move, change, float(move @ change)

    def _direction(self, gradient: Floats) -> Floats:
        """The two-loop recursion, around the EM step."""
        pairs = [pair for pair in self._pairs if pair[2] > 1e-12]
        direction, shares = gradient.copy(), []
        for move, change, curvature in reversed(pairs):
            shares.append(move @ direction / curvature)
            direction -= shares[-1] * change
        of_coefficients, of_parameters = self._split(direction)
        direction = _join(self._precondition(of_coefficients), of_parameters / self._population_information)
        for (move, change, curvature), share in zip(pairs, reversed(shares), strict=True):
            direction += (share - change @ direction / curvature) * move
        return direction

    def _split(self, vector: Floats) -> tuple[Floats, Floats]:
        shape, size = self.point.coefficients.shape, self.point.coefficients.size
        return vector[:size].reshape(shape), vector[size:].reshape(-1, 2)


def _join(of_coefficients: Floats, of_parameters: Floats) -> Floats:
    return np.concatenate([of_coefficients.ravel(), of_parameters.ravel()])
