"""Comparing estimates with the truth, whatever basis the estimates came in."""

from typing import Protocol

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from foilscope.arrays import Floats


class Parameters(Protocol):
    """A simulation or an unrotated fit."""

    @property
    def slopes(self) -> pd.DataFrame: ...
    @property
    def abilities(self) -> pd.DataFrame: ...


def procrustes(source: ArrayLike, target: ArrayLike) -> Floats:
    """The orthogonal Q that minimises ||source @ Q - target||. It is U V', where source' target = U S V'.

    Args:
        source: (rows, columns) the matrix to turn.
        target: (rows, other columns). The narrower of the two counts as padded with zeros.
    """
    left, _, right = np.linalg.svd(np.asarray(source).T @ np.asarray(target), full_matrices=False)
    return left @ right


def align(truth: Parameters, fit: Parameters) -> pd.DataFrame:
    """The slopes of `truth` in the basis of `fit`, by the turn that maps true abilities onto its own."""
    turn = procrustes(truth.abilities, fit.abilities)
    return pd.DataFrame(truth.slopes.to_numpy() @ turn, truth.slopes.index, fit.slopes.columns)


def r_squared(truth: ArrayLike, estimate: ArrayLike) -> Floats:
    """The squared Pearson correlation of each column of `truth` with the same column of `estimate`."""
    x, y = (np.asarray(m) - np.mean(np.asarray(m), axis=0) for m in (truth, estimate))
    return (x * y).sum(axis=0) ** 2 / ((x * x).sum(axis=0) * (y * y).sum(axis=0))


def recovery(truth: Parameters, fit: Parameters) -> pd.DataFrame:
    """Per fitted dimension: r squared, and the regression slope of estimate on truth, which shows shrinkage.

    Args:
        truth: The simulation.
        fit: An unrotated fit of its answers.
    """
    aligned = align(truth, fit)
    estimate = fit.slopes.loc[aligned.index]
    slope = (aligned * estimate).sum() / (aligned**2).sum()
    return pd.DataFrame({"r_squared": r_squared(aligned, estimate), "slope": slope})
