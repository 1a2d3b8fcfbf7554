"""The search for the lowest of a criterion's many local minima."""

import numpy as np

from foilscope.arrays import Floats
from foilscope.rotation.projection import MAX_INFLATION, Descent, Landscape, descend

_MOST_ROUNDS = 12
_PATIENCE = 2


def lowest_minimum(landscape: Landscape, n_starts: int, rng: np.random.Generator) -> Descent:
    """Descend from random starts, then from shaken copies of the best, until those bring no gain.

    The value is infinite if every start ran into collapsed axes.
    """
    n_columns = len(landscape.columns)
    starts = np.linalg.qr(rng.standard_normal((n_starts, n_columns, n_columns)))[0]
    starts[0] = np.eye(n_columns)
    best, fruitless = _race(landscape, starts), 0
    for _ in range(_MOST_ROUNDS):
        rival = _race(landscape, _shaken(best.axes[0], n_starts, rng))
        if rival.values[0] + 1e-7 * abs(rival.values[0]) < best.values[0]:
            best, fruitless = rival, 0
        elif (fruitless := fruitless + 1) == _PATIENCE:
            break
    return best if np.isinf(best.values[0]) else descend(landscape, best.axes, 5000, 1e-7)


def _race(landscape: Landscape, starts: Floats) -> Descent:
    """The best end of these starts. Only those that lead after a while are followed all the way."""
    for steps, share in ((30, 2), (40, 4)):
        field = _without_collapsed(descend(landscape, starts, steps, 1e-3))
        starts = field.best(max(3, len(starts) // share))
    field = _without_collapsed(descend(landscape, starts, 400, 1e-4))
    winner = [int(field.values.argmin())]
    return Descent(field.axes[winner], field.values[winner], field.converged[winner])


def _without_collapsed(field: Descent) -> Descent:
    """Rule out starts that are pressed against the limit on collapse: they have found no minimum."""
    inflation = (np.linalg.inv(field.axes) ** 2).sum(axis=1).max(axis=1)
    values = np.where(inflation > 0.9 * MAX_INFLATION, np.inf, field.values)
    return Descent(field.axes, values, field.converged)


def _shaken(axes: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Copies in which a few axes, drawn at random, are replaced by random ones that span the same space."""
    copies = np.repeat(axes[None], count, axis=0)
    for copy in copies:
        chosen = rng.permutation(len(axes))[: rng.integers(2, max(3, len(axes) * 2 // 3) + 1)]
        mixed = rng.standard_normal((len(chosen), len(chosen))) @ np.linalg.qr(axes[chosen].T)[0].T
        copy[chosen] = np.linalg.qr(mixed.T)[0].T
    return copies
