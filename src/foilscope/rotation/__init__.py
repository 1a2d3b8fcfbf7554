"""Rotation of a matrix of loadings to simple structure. This package knows only matrices."""

from dataclasses import dataclass, replace

import numpy as np

from foilscope.arrays import Floats
from foilscope.errors import InputError
from foilscope.rotation.criteria import CRITERIA, Criterion
from foilscope.rotation.projection import Objective
from foilscope.rotation.search import lowest_minimum

__all__ = ["CRITERIA", "Rotation", "choose_criterion", "rotate"]


@dataclass(frozen=True)
class Rotation:
    """`loadings = input @ transform`. Scores that go with the input become `scores @ inv(transform).T`.

    `correlations` are those of the rotated scores, if the input's were uncorrelated with unit variance.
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
    principal axes. If every oblique start collapses, the result is the orthogonal rotation, marked as not
    converged.

    Args:
        loadings: (rows, columns) on uncorrelated dimensions.
        criterion: A name in `CRITERIA`.
        oblique: Whether the dimensions may correlate. Left out, they may if the criterion has such a form.
        starts: The number of starts, of which the first is the principal axes and the rest are random.
        seed: For the random starts.
    """
    rule = choose_criterion(criterion, oblique)
    loadings = np.asarray(loadings, dtype=float)
    if loadings.ndim != 2 or not np.isfinite(loadings).all():
        raise InputError("Rotation needs a matrix of finite numbers.")
    if starts < 1:
        raise InputError(f"Rotation needs at least one start, not {starts}.")
    # Searching from the principal axes makes the result independent of the input's own orientation.
    principal = _principal_axes(loadings)
    if loadings.shape[1] < 2 + rule.n_free or not loadings.any():
        return _result(loadings, principal, rule, converged=True)
    oblique = rule.has_oblique if oblique is None else oblique
    objective = Objective(np.ascontiguousarray((loadings @ principal).T), rule, oblique)
    best = lowest_minimum(objective, starts, np.random.default_rng(seed))
    if oblique and np.isinf(best.values[0]):
        return replace(rotate(loadings, criterion, False, starts, seed), converged=False)
    transform = _in_order(loadings, principal @ np.linalg.inv(best.axes[0]), rule.n_free)
    return _result(loadings, transform, rule, converged=bool(best.converged[0]))


def choose_criterion(name: str, oblique: bool | None) -> Criterion:
    """The criterion of this name, or an InputError if it does not exist in the form asked for."""
    rule = CRITERIA.get(name.lower().replace("-", "").replace("_", ""))
    if rule is None:
        raise InputError(f"There is no rotation {name}. Choose from {', '.join(CRITERIA)}.")
    if oblique and not rule.has_oblique:
        raise InputError(f"The {name} rotation has no oblique form. Use quartimin or geomin for that.")
    return rule


def _principal_axes(loadings: Floats) -> Floats:
    return _in_order(loadings, np.linalg.eigh(loadings.T @ loadings)[1], 0)


def _in_order(loadings: Floats, transform: Floats, n_fixed: int) -> Floats:
    """`transform` with its columns signed, and all but the first `n_fixed` sorted by size."""
    rotated = loadings @ transform
    sizes = (rotated**2).sum(axis=0)
    sizes[:n_fixed] = np.inf
    signs = np.where((rotated**3).sum(axis=0) < 0, -1, 1)
    return (transform * signs)[:, np.argsort(-sizes, kind="stable")]


def _result(loadings: Floats, transform: Floats, rule: Criterion, *, converged: bool) -> Rotation:
    rotated = loadings @ transform
    judged = rotated.T[None, rule.n_free :]
    value = rule.weight * float(rule.measure(judged)[0][0]) if judged.size else 0.0
    return Rotation(rotated, transform, np.linalg.inv(transform.T @ transform), value, converged)
