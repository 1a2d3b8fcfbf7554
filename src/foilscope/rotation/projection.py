"""Gradient projection (Jennrich 2001, 2002) on a stack of starts, with Barzilai-Borwein steps.

A start is a square matrix of axes: a unit row for each rotated dimension. Rotated loadings are
`input @ inv(axes)` and the dimensions' correlations are `axes @ axes.T`.
"""

from dataclasses import dataclass

import numpy as np

from foilscope.arrays import Floats, Mask
from foilscope.rotation.criteria import Criterion

# The largest variance inflation allowed: one dimension may be 99% predictable from the others.
MAX_INFLATION = 100.0
_CELLS_AT_ONCE = 100_000
_LONGEST_MOVE = 0.5


@dataclass(frozen=True)
class Landscape:
    """A criterion as a function of the axes. `columns` is the input, transposed."""

    columns: Floats
    criterion: Criterion
    oblique: bool

    def retract(self, axes: Floats) -> Floats:
        """The allowed axes next to these."""
        if not self.oblique:
            basis, triangle = np.linalg.qr(axes.mT)
            return basis.mT * np.where(np.diagonal(triangle, axis1=1, axis2=2) < 0, -1, 1)[..., None]
        axes = _unit_rows(axes)
        if self.criterion.bifactor:
            # Tilting a group axis towards the general one only inflates its loadings, so no minimum has
            # any tilt. Near zero the criterion is flat in it, and descent alone would leave some.
            general = axes[:, :1]
            axes[:, 1:] = _unit_rows(axes[:, 1:] - (axes[:, 1:] @ general.mT) * general)
        return axes

    def evaluate(self, axes: Floats) -> tuple[Floats, Floats]:
        """Each start's value, infinite if its axes have nearly collapsed, and its projected gradient."""
        weights = np.linalg.inv(axes).mT if self.oblique else axes
        values, gradient = self._by_weights(weights)
        if not self.oblique:
            return values, (gradient - axes @ gradient.mT @ axes) / 2
        gradient = -weights @ gradient.mT @ weights
        collapsed = (weights**2).sum(axis=2).max(axis=1) > MAX_INFLATION
        return np.where(collapsed, np.inf, values), gradient - axes * np.vecdot(axes, gradient)[..., None]

    def _by_weights(self, weights: Floats) -> tuple[Floats, Floats]:
        values, gradient = np.empty(len(weights)), np.zeros_like(weights)
        size = max(1, _CELLS_AT_ONCE // self.columns.size)
        for first in range(0, len(weights), size):
            part = np.s_[first : first + size, self.criterion.n_free :]
            values[part[0]], by_loading = self.criterion.measure(weights[part] @ self.columns)
            gradient[part] = by_loading @ self.columns.T
        return values, gradient


@dataclass(frozen=True)
class Descent:
    axes: Floats
    values: Floats
    converged: Mask

    def best(self, count: int) -> Floats:
        return self.axes[np.argsort(self.values, kind="stable")[:count]]


def descend(landscape: Landscape, starts: Floats, steps: int, tolerance: float) -> Descent:
    """Go downhill from each start until its gradient, relative to its value, is under `tolerance`."""
    axes = landscape.retract(starts)
    values, gradients = landscape.evaluate(axes)
    rates = _LONGEST_MOVE / np.maximum(_norms(gradients), 1e-300)
    # A step may rise as far as a running mean of past values (Zhang and Hager 2004).
    ceilings = values.copy()
    floor = 1e-6 * (landscape.columns**4).sum()
    for step in range(steps + 1):
        norms = _norms(gradients)
        converged = np.isfinite(values) & (norms <= tolerance * (np.abs(values) + floor))
        live = np.flatnonzero(~converged & np.isfinite(values) & (rates * norms > 1e-14))
        if step == steps or not len(live):
            break
        rate = np.minimum(rates[live], _LONGEST_MOVE / norms[live])
        trial = landscape.retract(axes[live] - rate[:, None, None] * gradients[live])
        trial_values, trial_gradients = landscape.evaluate(trial)
        fell = trial_values <= ceilings[live] - 1e-4 * rate * norms[live] ** 2
        next_rate = _secant_rates(trial - axes[live], trial_gradients - gradients[live], long=step % 2 == 0)
        rates[live] = np.where(fell, np.where(next_rate > 0, next_rate, 4 * rate), rate / 4)
        moved = live[fell]
        axes[moved], values[moved], gradients[moved] = trial[fell], trial_values[fell], trial_gradients[fell]
        ceilings[moved] += 0.15 * (values[moved] - ceilings[moved])
    return Descent(axes, values, converged)


def _secant_rates(moves: Floats, changes: Floats, *, long: bool) -> Floats:
    """Barzilai and Borwein's two step sizes; zero where the curvature is not positive."""
    curvature = np.einsum("sij,sij->s", moves, changes)
    above, below = (_norms(moves) ** 2, curvature) if long else (curvature, _norms(changes) ** 2)
    return np.divide(above, below, out=np.zeros_like(above), where=curvature > 1e-300)


def _norms(stack: Floats) -> Floats:
    return np.sqrt(np.einsum("sij,sij->s", stack, stack))


def _unit_rows(stack: Floats) -> Floats:
    return stack / np.sqrt(np.vecdot(stack, stack))[..., None]
