"""Rotation of a matrix of loadings to simple structure, in which each column has only a few large entries.

This package knows only matrices. `criteria` measures how complex a pattern is, and `search` minimises that.
"""

from dataclasses import dataclass

import numpy as np

from foilscope.arrays import Floats
from foilscope.errors import InputError
from foilscope.rotation.criteria import CRITERIA, Criterion
from foilscope.rotation.search import Objective, lowest_minimum

__all__ = ["CRITERIA", "Rotation", "choose_criterion", "rotate"]


@dataclass(frozen=True)
class Rotation:
    """Rotated loadings, and how they came from the input.

    loadings      (rows, columns) input @ transform
    transform     (columns, columns). Scores that go with the input become scores @ inv(transform).T.
    correlations  of the rotated scores, if the input's were uncorrelated with unit variance
    value         the criterion at these loadings
    converged     whether the search ended at a minimum
    """

    loadings: Floats
    transform: Floats
    correlations: Floats
    value: float
    converged: bool


def rotate(
    loadings: Floats,
    criterion: str = "bigeomin",
    oblique: bool | None = None,
    starts: int = 40,
    seed: int = 0,
) -> Rotation:
    """Rotate loadings to the lowest minimum found of a criterion.

    Columns come largest first, each with a positive sum of cubes. Bi-factor criteria put the general column
    first, uncorrelated with the rest; below three columns they have nothing to simplify and give the
    principal axes. A result whose axes nearly coincide is marked as not converged.

    loadings   (rows, columns) on uncorrelated dimensions
    criterion  a name in `CRITERIA`
    oblique    whether the dimensions may correlate. Left out, they may if the criterion has such a form.
    starts     the number of starts, of which the first is the principal axes and the rest are random
    seed       for the random starts
    """
    chosen = choose_criterion(criterion, oblique)
    loadings = np.asarray(loadings, dtype=float)
    if loadings.ndim != 2 or not np.isfinite(loadings).all():
        raise InputError("Rotation needs a matrix of finite numbers.")
    if starts < 1:
        raise InputError(f"Rotation needs at least one start, not {starts}.")
    if oblique is None:
        oblique = chosen.has_oblique

    # Searching from the principal axes makes the result independent of the input's own orientation.
    eigenvectors = np.linalg.eigh(loadings.T @ loadings).eigenvectors
    principal = _signed_and_sorted(loadings, eigenvectors, n_fixed=0)
    n_judged = loadings.shape[1] - chosen.n_general
    if n_judged < 2 or not loadings.any():
        return _rotation(loadings, principal, chosen, converged=True)

    objective = Objective(np.ascontiguousarray((loadings @ principal).T), chosen, oblique)
    best = lowest_minimum(objective, starts, np.random.default_rng(seed))
    transform = _signed_and_sorted(loadings, principal @ np.linalg.inv(best.axes), n_fixed=chosen.n_general)
    return _rotation(loadings, transform, chosen, converged=best.converged)


def choose_criterion(name: str, oblique: bool | None) -> Criterion:
    """Return the criterion of this `name`. Refuse an unknown one, or `oblique` where it has no such form."""
    criterion = CRITERIA.get(name.lower().replace("-", "").replace("_", ""))
    if criterion is None:
        raise InputError(f"There is no rotation {name}. Choose from {', '.join(CRITERIA)}.")
    if oblique and not criterion.has_oblique:
        raise InputError(f"The {name} rotation has no oblique form. Use quartimin or geomin for that.")
    return criterion


def _signed_and_sorted(loadings: Floats, transform: Floats, n_fixed: int) -> Floats:
    """Return `transform` with its columns signed, and all but the first `n_fixed` sorted by size."""
    rotated = loadings @ transform
    signs = np.where((rotated**3).sum(axis=0) < 0, -1, 1)
    sizes = (rotated**2).sum(axis=0)
    sizes[:n_fixed] = np.inf
    return (transform * signs)[:, np.argsort(-sizes, kind="stable")]


def _rotation(loadings: Floats, transform: Floats, criterion: Criterion, *, converged: bool) -> Rotation:
    """Apply `transform` to `loadings`, and measure the result."""
    rotated = loadings @ transform
    judged = rotated.T[criterion.n_general :]
    value = 0.0
    if judged.size:
        values, _ = criterion.measure(judged[None])
        value = criterion.weight * float(values[0])
    correlations = np.linalg.inv(transform.T @ transform)
    return Rotation(rotated, transform, correlations, value, converged)
