"""The search for the lowest of a criterion's many local minima, by gradient projection from many starts.

A candidate is a square matrix T of *axes*, with a unit row for each rotated dimension. The rotated loadings
are `input @ inv(T)`, and the dimensions' correlations are T T'. Gradient projection (Jennrich, 2001, 2002)
repeats

    T <- retract(T - rate * projected gradient),

where the gradient is projected on the directions that keep T allowed, and `retract` returns to an allowed T.
All starts descend together, as a stack (starts, columns, columns).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from foilscope.arrays import Floats, Mask
from foilscope.rotation.criteria import Criterion


class _Effort(NamedTuple):
    """When a descent ends.

    steps      the most steps
    tolerance  a start has converged when its gradient's norm is under this multiple of its value
    """

    steps: int
    tolerance: float


# The largest variance inflation allowed: one dimension may be 99% predictable from the others. Beyond it the
# axes count as collapsed, and a descent that ends against this limit has not converged.
MAX_INFLATION = 100.0

# Each round restarts near the best minimum. The search ends when this many rounds in a row find none lower.
_ROUNDS_WITHOUT_GAIN = 3
_MOST_ROUNDS = 12
# A minimum counts as lower than the best if it is so by this part of its value.
_LEAST_GAIN = 1e-6
# A round's restarts hold about this many loadings in all, which bounds its time on a long test.
_CELLS_A_ROUND = 500_000
# The fewest restarts in a round, however long the test.
_FEWEST_RESTARTS = 8
# A set of starts first takes these short descents. After each, only the lowest half or quarter go on, since
# the others seldom end lowest. At least three remain to take the full descent.
_SHORT_DESCENTS = ((_Effort(30, 1e-3), 2), (_Effort(40, 1e-3), 4))
_FEWEST_KEPT = 3
_FULL_DESCENT = _Effort(150, 1e-4)
# The best of all descends well past convergence, so that different seeds agree in every digit shown.
_POLISH = _Effort(2000, 1e-7)
# This last descent decides whether the rotation counts as converged.
_CONVERGENCE = _Effort(5000, 1e-5)

# The longest move of the axes in one step, as a Frobenius norm. Their rows have length one.
_LONGEST_MOVE = 0.5
# A step must end below a running mean of past values, by this part of the fall that its gradient predicts.
# That is the line search of Zhang and Hager (2004).
_SUFFICIENT_FALL = 1e-4
# The weight of the newest value in that mean.
_NEWEST_WEIGHT = 0.15
# A rate is divided by this after a step that fails, and multiplied by it where the criterion curves downward.
_RATE_FACTOR = 4
# Starts are evaluated in batches of about this many loadings, which stay in the cache.
_CELLS_AT_ONCE = 100_000


@dataclass(frozen=True)
class Objective:
    """A criterion as a function of the axes.

    columns    (columns, rows) the input, transposed
    criterion  what to minimise
    oblique    whether the axes may correlate
    """

    columns: Floats
    criterion: Criterion
    oblique: bool

    def retract(self, axes: Floats) -> Floats:
        """Return the allowed axes next to `axes`: orthonormal rows or, if oblique, rows of length one."""
        if not self.oblique:
            basis, triangle = np.linalg.qr(axes.mT)
            signs = np.where(np.diagonal(triangle, axis1=1, axis2=2) < 0, -1, 1)
            return basis.mT * signs[..., None]
        axes = _unit_rows(axes)
        if self.criterion.bifactor:
            # Tilting a group axis towards the general one only inflates its loadings, so no minimum has
            # any tilt. Near zero the criterion is flat in it, and descent alone would leave some.
            general = axes[:, :1]
            groups = axes[:, 1:]
            axes[:, 1:] = _unit_rows(groups - (groups @ general.mT) * general)
        return axes

    def evaluate(self, axes: Floats) -> tuple[Floats, Floats]:
        """Return each start's value, infinite if its `axes` have collapsed, and its projected gradient.

        For axes T and the gradient G in them, the projection is (G - T G' T) / 2 if they are orthogonal
        (Jennrich, 2001), and otherwise G less each row's part along its own axis (Jennrich, 2002).
        """
        if not self.oblique:
            values, gradient = self._by_weights(axes)
            return values, (gradient - axes @ gradient.mT @ axes) / 2

        weights = np.linalg.inv(axes).mT
        values, by_weight = self._by_weights(weights)
        # A dimension's variance inflation is its entry on the diagonal of inv(T T').
        inflations = (weights**2).sum(axis=2)
        values[inflations.max(axis=1) > MAX_INFLATION] = np.inf
        gradient = -weights @ by_weight.mT @ weights
        return values, gradient - axes * np.vecdot(axes, gradient)[..., None]

    def _by_weights(self, weights: Floats) -> tuple[Floats, Floats]:
        """Return the values and their gradients in `weights`, for rotated loadings `weights @ columns`."""
        values = np.empty(len(weights))
        gradient = np.zeros_like(weights)
        judged = slice(self.criterion.n_general, None)
        batch_size = max(1, _CELLS_AT_ONCE // self.columns.size)
        for first in range(0, len(weights), batch_size):
            batch = slice(first, first + batch_size)
            values[batch], by_loading = self.criterion.measure(weights[batch, judged] @ self.columns)
            gradient[batch, judged] = by_loading @ self.columns.T
        return values, gradient


class Minimum(NamedTuple):
    """Where a descent ended.

    axes       (columns, columns)
    value      the criterion there
    converged  whether the gradient there is within the tolerance
    """

    axes: Floats
    value: float
    converged: bool


@dataclass(frozen=True)
class _Ends:
    """The fields of a `Minimum`, stacked for several starts."""

    axes: Floats
    values: Floats
    converged: Mask

    def lowest(self) -> Minimum:
        start = self.values.argmin()
        return Minimum(self.axes[start], self.values[start], bool(self.converged[start]))


def lowest_minimum(objective: Objective, n_starts: int, rng: np.random.Generator) -> Minimum:
    """Descend from random starts, then from perturbed copies of the best, until those bring no gain.

    objective  what to minimise
    n_starts   the number of first starts, and the most in a later round
    rng        for the starts
    """
    n_columns = len(objective.columns)
    starts = np.linalg.qr(rng.standard_normal((n_starts, n_columns, n_columns))).Q
    starts[0] = np.eye(n_columns)
    best = _best_descent(objective, starts)

    affordable = max(_FEWEST_RESTARTS, _CELLS_A_ROUND // objective.columns.size)
    rounds_without_gain = 0
    for _ in range(_MOST_ROUNDS):
        restarts = _perturbed(best.axes, min(n_starts, affordable), rng)
        candidate = _best_descent(objective, restarts)
        rounds_without_gain += 1
        if candidate.value + _LEAST_GAIN * abs(candidate.value) < best.value:
            best = candidate
            rounds_without_gain = 0
        if rounds_without_gain == _ROUNDS_WITHOUT_GAIN:
            break

    polished = _descend(objective, best.axes[None], _POLISH)
    return _descend(objective, polished.axes, _CONVERGENCE).lowest()


def _best_descent(objective: Objective, starts: Floats) -> Minimum:
    """Return the best end of these starts. Only the lowest after a while are followed all the way."""
    for effort, factor in _SHORT_DESCENTS:
        ends = _descend(objective, starts, effort)
        n_kept = max(_FEWEST_KEPT, len(starts) // factor)
        starts = ends.axes[np.argsort(ends.values, kind="stable")[:n_kept]]
    return _descend(objective, starts, _FULL_DESCENT).lowest()


def _perturbed(axes: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Return `count` copies of `axes`, each with a few replaced by random ones that span the same space."""
    n_columns = len(axes)
    most_replaced = max(3, n_columns // 2)
    copies = np.repeat(axes[None], count, axis=0)
    for copy in copies:
        replaced = rng.permutation(n_columns)[: rng.integers(2, most_replaced + 1)]
        span = np.linalg.qr(axes[replaced].T).Q.T
        mixed = rng.standard_normal((len(replaced), len(replaced))) @ span
        copy[replaced] = np.linalg.qr(mixed.T).Q.T
    return copies


def _descend(objective: Objective, starts: Floats, effort: _Effort) -> _Ends:
    """Go downhill from each of the `starts` (starts, columns, columns), each at a rate of its own."""
    axes = objective.retract(starts)
    values, gradients = objective.evaluate(axes)
    rates = _LONGEST_MOVE / np.maximum(_norms(gradients), 1e-300)
    running_means = values.copy()
    # With perfect simple structure the value is zero, and the tolerance then refers to this.
    least_value = 1e-6 * (objective.columns**4).sum()

    for step in range(effort.steps + 1):
        norms = _norms(gradients)
        is_finite = np.isfinite(values)
        converged = is_finite & (norms <= effort.tolerance * (np.abs(values) + least_value))
        can_move = is_finite & (rates * norms > 1e-14)
        active = np.flatnonzero(can_move & ~converged)
        if step == effort.steps or not len(active):
            break

        rate = np.minimum(rates[active], _LONGEST_MOVE / norms[active])
        trial = objective.retract(axes[active] - rate[:, None, None] * gradients[active])
        trial_values, trial_gradients = objective.evaluate(trial)
        least_fall = _SUFFICIENT_FALL * rate * norms[active] ** 2
        accepted = trial_values <= running_means[active] - least_fall

        gradient_changes = trial_gradients - gradients[active]
        secant_rate = _secant_rates(trial - axes[active], gradient_changes, long=step % 2 == 0)
        rate_if_accepted = np.where(secant_rate > 0, secant_rate, rate * _RATE_FACTOR)
        rates[active] = np.where(accepted, rate_if_accepted, rate / _RATE_FACTOR)

        moved = active[accepted]
        axes[moved] = trial[accepted]
        values[moved] = trial_values[accepted]
        gradients[moved] = trial_gradients[accepted]
        running_means[moved] += _NEWEST_WEIGHT * (values[moved] - running_means[moved])
    return _Ends(axes, values, converged)


def _secant_rates(moves: Floats, changes: Floats, *, long: bool) -> Floats:
    """Return Barzilai and Borwein's (1988) step sizes, for `moves` s and `changes` of the gradient y.

    The long one is s . s / s . y and the short one s . y / y . y. Both are zero unless s . y is positive.
    """
    curvature = np.einsum("sij,sij->s", moves, changes)
    numerator = _norms(moves) ** 2 if long else curvature
    denominator = curvature if long else _norms(changes) ** 2
    return np.divide(numerator, denominator, out=np.zeros_like(numerator), where=curvature > 1e-300)


def _norms(stack: Floats) -> Floats:
    return np.sqrt(np.einsum("sij,sij->s", stack, stack))


def _unit_rows(stack: Floats) -> Floats:
    return stack / np.sqrt(np.vecdot(stack, stack))[..., None]
