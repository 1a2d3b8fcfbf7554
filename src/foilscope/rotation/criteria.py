"""Measures of how complex a pattern of loadings is. Smaller is simpler.

Each takes a stack of transposed loadings (starts, columns, rows). It returns a value for each start, and the
gradient in the shape of the stack. In the formulas L[i, r] is the loading of row i on column r.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from foilscope.arrays import Floats

# Without this addition one zero loading would make a row's geometric mean zero. The value is GPArotation's.
GEOMIN_DELTA = 0.01
# Geomin multiplies this many columns before it takes a logarithm. That saves most of the logarithms, and so
# few factors cannot overflow.
_COLUMNS_A_PRODUCT = 12

Measure = Callable[[Floats], tuple[Floats, Floats]]


def quartimin(loadings: Floats) -> tuple[Floats, Floats]:
    """Return a quarter of the sum of L[i, r]^2 L[i, s]^2 over rows i and columns r != s."""
    squares = loadings**2
    gradient = loadings * (squares.sum(axis=1, keepdims=True) - squares)
    return np.einsum("scr,scr->s", loadings, gradient) / 4, gradient


def geomin(loadings: Floats) -> tuple[Floats, Floats]:
    """Return the sum over rows i of the geometric mean over columns r of L[i, r]^2 + delta."""
    n_columns = loadings.shape[1]
    squares = loadings**2
    squares += GEOMIN_DELTA
    log_products = sum(
        np.log(squares[:, first : first + _COLUMNS_A_PRODUCT].prod(axis=1))
        for first in range(0, n_columns, _COLUMNS_A_PRODUCT)
    )
    means = np.exp(log_products / n_columns)
    gradient = np.divide(loadings, squares, out=squares)
    gradient *= means[:, None] * (2 / n_columns)
    return means.sum(axis=1), gradient


def varimax(loadings: Floats) -> tuple[Floats, Floats]:
    """Return minus a quarter of the sum over rows i and columns r of (L[i, r]^2 - its column's mean)^2."""
    squares = loadings**2
    squares -= squares.mean(axis=2, keepdims=True)
    return -np.einsum("scr,scr->s", squares, squares) / 4, -loadings * squares


@dataclass(frozen=True)
class Criterion:
    """A measure of complexity, and the way in which it is applied.

    measure      one of the functions above
    bifactor     whether the measure leaves out the first column, the general one (Jennrich and Bentler, 2011)
    has_oblique  whether it has a minimum when the dimensions may correlate
    weight       a factor on the reported value, to match the criterion's published scale
    """

    measure: Measure
    bifactor: bool = False
    has_oblique: bool = True
    weight: float = 1.0

    @property
    def n_general(self) -> int:
        """The number of leading columns that the measure leaves out."""
        return int(self.bifactor)


CRITERIA = {
    "biquartimin": Criterion(quartimin, bifactor=True, weight=4.0),
    "bigeomin": Criterion(geomin, bifactor=True),
    "geomin": Criterion(geomin),
    "quartimin": Criterion(quartimin),
    "varimax": Criterion(varimax, has_oblique=False),
}
