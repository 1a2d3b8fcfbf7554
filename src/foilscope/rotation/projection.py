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
# Starts are evaluated in batches of about this many loadings, which stay in the cache.
_CELLS_AT_ONCE = 100_000
# The longest move of the axes in one step, as a Frobenius norm. Their rows have length one.
_LONGEST_MOVE = 0.5
# The line search of Zhang and Hager (2004). A step must end below a running mean of past values, by this part
# of the fall that its gradient predicts. The newest value has this weight in the mean.
_SUFFICIENT_FALL = 1e-4
_NEWEST_WEIGHT = 0.15


@dataclass(frozen=True)
class Objective:
    """A criterion as a function of the axes. `columns` is the input, transposed."""

    columns: Floats
    criterion: Criterion
    oblique: bool

    def retract(self, axes: Floats) -> Floats:
        """The allowed axes next to `axes`: orthonormal rows or, if oblique, rows of length one."""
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
        """Each start's value, infinite if its `axes` have nearly collapsed, and its projected gradient.

        For axes T and the gradient G in them, the projection is (G - T G' T) / 2 if they are orthogonal
        (Jennrich, 2001), and otherwise G less each row's part along its own axis (Jennrich, 2002).
        """
        weights = np.linalg.inv(axes).mT if self.oblique else axes
        values, gradient = self._by_weights(weights)
        if not self.oblique:
            return values, (gradient - axes @ gradient.mT @ axes) / 2
        gradient = -weights @ gradient.mT @ weights
        collapsed = (weights**2).sum(axis=2).max(axis=1) > MAX_INFLATION
        projected = gradient - axes * np.vecdot(axes, gradient)[..., None]
        return np.where(collapsed, np.inf, values), projected

    def _by_weights(self, weights: Floats) -> tuple[Floats, Floats]:
        """The value and the gradient in `weights`, for rotated loadings `weights @ columns`."""
        values, gradient = np.empty(len(weights)), np.zeros_like(weights)
        size = max(1, _CELLS_AT_ONCE // self.columns.size)
        for first in range(0, len(weights), size):
            part = np.s_[first : first + size, self.criterion.n_free :]
            values[part[0]], by_loading = self.criterion.measure(weights[part] @ self.columns)
            gradient[part] = by_loading @ self.columns.T
        return values, gradient


@dataclass(frozen=True)
class Descent:
    """Where each start ended: its axes (starts, columns, columns), its value, and whether it converged."""

    axes: Floats
    values: Floats
    converged: Mask

    def best(self, count: int) -> Floats:
        """The axes of the `count` starts with the lowest values."""
        return self.axes[np.argsort(self.values, kind="stable")[:count]]


def descend(objective: Objective, starts: Floats, steps: int, tolerance: float) -> Descent:
    """Go downhill from each start: axes <- retract(axes - rate * projected gradient).

    Args:
        objective: What to minimise.
        starts: (starts, columns, columns) axes.
        steps: The most steps.
        tolerance: A start has converged when its gradient's norm is under this multiple of its value.
    """
    axes = objective.retract(starts)
    values, gradients = objective.evaluate(axes)
    rates = _LONGEST_MOVE / np.maximum(_norms(gradients), 1e-300)
    running_means = values.copy()
    # With perfect simple structure the value is zero, and the tolerance then refers to this.
    least_value = 1e-6 * (objective.columns**4).sum()
    for step in range(steps + 1):
        norms = _norms(gradients)
        converged = np.isfinite(values) & (norms <= tolerance * (np.abs(values) + least_value))
        can_move = np.isfinite(values) & (rates * norms > 1e-14)
        active = np.flatnonzero(can_move & ~converged)
        if step == steps or not len(active):
            break

        rate = np.minimum(rates[active], _LONGEST_MOVE / norms[active])
        trial = objective.retract(axes[active] - rate[:, None, None] * gradients[active])
        trial_values, trial_gradients = objective.evaluate(trial)
        accepted = trial_values <= running_means[active] - _SUFFICIENT_FALL * rate * norms[active] ** 2

        moves, gradient_changes = trial - axes[active], trial_gradients - gradients[active]
        secant_rate = _secant_rates(moves, gradient_changes, long=step % 2 == 0)
        rate_if_accepted = np.where(secant_rate > 0, secant_rate, 4 * rate)
        rates[active] = np.where(accepted, rate_if_accepted, rate / 4)

        moved = active[accepted]
        axes[moved] = trial[accepted]
        values[moved] = trial_values[accepted]
        gradients[moved] = trial_gradients[accepted]
        running_means[moved] += _NEWEST_WEIGHT * (values[moved] - running_means[moved])
    return Descent(axes, values, converged)


def _secant_rates(moves: Floats, changes: Floats, *, long: bool) -> Floats:
    """Barzilai and Borwein's (1988) step sizes, for `moves` s and `changes` of the gradient y.

    The long one is s . s / s . y and the short one s . y / y . y. Both are zero unless s . y is positive.
    """
    curvature = np.einsum("sij,sij->s", moves, changes)
    above, below = (_norms(moves) ** 2, curvature) if long else (curvature, _norms(changes) ** 2)
    return np.divide(above, below, out=np.zeros_like(above), where=curvature > 1e-300)


def _norms(stack: Floats) -> Floats:
    return np.sqrt(np.einsum("sij,sij->s", stack, stack))


def _unit_rows(stack: Floats) -> Floats:
    return stack / np.sqrt(np.vecdot(stack, stack))[..., None]
