"""The search for the lowest of a criterion's many local minima."""

import numpy as np

from foilscope.arrays import Floats
from foilscope.rotation.projection import MAX_INFLATION, Descent, Objective, descend

# Each round restarts near the best minimum. The search ends when this many rounds in a row find none lower.
_ROUNDS_WITHOUT_GAIN = 3
_MOST_ROUNDS = 12
# A round's restarts hold about this many loadings in all, which bounds its time on a long test.
_CELLS_A_ROUND = 500_000


def lowest_minimum(objective: Objective, n_starts: int, rng: np.random.Generator) -> Descent:
    """Descend from random starts, then from perturbed copies of the best, until those bring no gain.

    Returns one solution. Its value is infinite if every start ran into collapsed axes.

    Args:
        objective: What to minimise.
        n_starts: The number of first starts, and the most in a later round.
        rng: For the starts.
    """
    n_columns = len(objective.columns)
    n_restarts = min(n_starts, max(8, _CELLS_A_ROUND // objective.columns.size))
    starts = np.linalg.qr(rng.standard_normal((n_starts, n_columns, n_columns)))[0]
    starts[0] = np.eye(n_columns)
    best = _best_descent(objective, starts)
    rounds_without_gain = 0
    for _ in range(_MOST_ROUNDS):
        restarts = _perturbed(objective, best.axes[0], n_restarts, rng)
        candidate = _best_descent(objective, restarts)
        if candidate.values[0] + 1e-6 * abs(candidate.values[0]) < best.values[0]:
            best, rounds_without_gain = candidate, 0
        else:
            rounds_without_gain += 1
        if rounds_without_gain == _ROUNDS_WITHOUT_GAIN:
            break
    if np.isinf(best.values[0]):
        return best
    # Polish well past the stopping rule, so that different seeds agree in all the digits that are shown.
    polished = descend(objective, best.axes, 2000, 1e-7)
    return descend(objective, polished.axes, 5000, 1e-5)


def _best_descent(objective: Objective, starts: Floats) -> Descent:
    """The best end of these starts. Only those that lead after a while are followed all the way."""
    for steps, divisor in ((30, 2), (40, 4)):
        ends = _without_collapsed(descend(objective, starts, steps, 1e-3))
        starts = ends.best(max(3, len(starts) // divisor))
    ends = _without_collapsed(descend(objective, starts, 150, 1e-4))
    lowest = [int(ends.values.argmin())]
    return Descent(ends.axes[lowest], ends.values[lowest], ends.converged[lowest])


def _without_collapsed(ends: Descent) -> Descent:
    """Rule out starts that are pressed against the limit on collapse: they have found no minimum."""
    inflation = (np.linalg.inv(ends.axes) ** 2).sum(axis=1).max(axis=1)
    values = np.where(inflation > 0.9 * MAX_INFLATION, np.inf, ends.values)
    return Descent(ends.axes, values, ends.converged)


def _perturbed(objective: Objective, axes: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Copies in which a few axes, drawn at random, are replaced by random ones that span the same space."""
    # Minima differ mostly in their weak columns, so those are drawn most often.
    sizes = ((np.linalg.inv(axes).T @ objective.columns) ** 2).sum(axis=1)
    copies = np.repeat(axes[None], count, axis=0)
    for copy in copies:
        order = np.argsort(sizes * rng.exponential(size=len(axes)))
        chosen = order[: rng.integers(2, max(3, len(axes) // 2) + 1)]
        mixed = rng.standard_normal((len(chosen), len(chosen))) @ np.linalg.qr(axes[chosen].T)[0].T
        copy[chosen] = np.linalg.qr(mixed.T)[0].T
    return copies
