"""The search for the lowest of a criterion's many local minima."""

import numpy as np

from foilscope.arrays import Floats
from foilscope.rotation.projection import MAX_INFLATION, Descent, Landscape, descend

_MOST_ROUNDS = 12
_PATIENCE = 3
_CELLS_A_ROUND = 500_000


def lowest_minimum(landscape: Landscape, n_starts: int, rng: np.random.Generator) -> Descent:
    """Descend from random starts, then from shaken copies of the best, until those bring no gain.

    The value is infinite if every start ran into collapsed axes.
    """
    n_columns = len(landscape.columns)
    n_shaken = min(n_starts, max(8, _CELLS_A_ROUND // landscape.columns.size))
    starts = np.linalg.qr(rng.standard_normal((n_starts, n_columns, n_columns)))[0]
    starts[0] = np.eye(n_columns)
    best, fruitless = _race(landscape, starts), 0
    for _ in range(_MOST_ROUNDS):
        rival = _race(landscape, _shaken(landscape, best.axes[0], n_shaken, rng))
        if rival.values[0] + 1e-6 * abs(rival.values[0]) < best.values[0]:
            best, fruitless = rival, 0
        elif (fruitless := fruitless + 1) == _PATIENCE:
            break
    if np.isinf(best.values[0]):
        return best
    # Polish well past the stopping rule, so that different seeds agree in all the digits that are shown.
    polished = descend(landscape, best.axes, 2000, 1e-7)
    return descend(landscape, polished.axes, 5000, 1e-5)


def _race(landscape: Landscape, starts: Floats) -> Descent:
    """The best end of these starts. Only those that lead after a while are followed all the way."""
    for steps, share in ((30, 2), (40, 4)):
        field = _without_collapsed(descend(landscape, starts, steps, 1e-3))
        starts = field.best(max(3, len(starts) // share))
    field = _without_collapsed(descend(landscape, starts, 150, 1e-4))
    winner = [int(field.values.argmin())]
    return Descent(field.axes[winner], field.values[winner], field.converged[winner])


def _without_collapsed(field: Descent) -> Descent:
    """Rule out starts that are pressed against the limit on collapse: they have found no minimum."""
    inflation = (np.linalg.inv(field.axes) ** 2).sum(axis=1).max(axis=1)
    values = np.where(inflation > 0.9 * MAX_INFLATION, np.inf, field.values)
    return Descent(field.axes, values, field.converged)


def _shaken(landscape: Landscape, axes: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Copies in which a few axes, drawn at random, are replaced by random ones that span the same space."""
    # Minima differ mostly in their weak columns, so those are drawn most often.
    sizes = ((np.linalg.inv(axes).T @ landscape.columns) ** 2).sum(axis=1)
    copies = np.repeat(axes[None], count, axis=0)
    for copy in copies:
        order = np.argsort(sizes * rng.exponential(size=len(axes)))
        chosen = order[: rng.integers(2, max(3, len(axes) // 2) + 1)]
        mixed = rng.standard_normal((len(chosen), len(chosen))) @ np.linalg.qr(axes[chosen].T)[0].T
        copy[chosen] = np.linalg.qr(mixed.T)[0].T
    return copies
