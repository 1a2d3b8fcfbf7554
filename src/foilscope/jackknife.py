"""95% intervals for functions of weighted means, by leaving out one cluster at a time."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.special import stdtrit

from foilscope.arrays import Floats, Ints


def jackknife(
    function: Callable[[Floats], Floats], terms: Floats, weights: Floats, clusters: Ints | None = None
) -> Floats:
    """(3, figures): each figure's value and the ends of its interval, which are missing if it cannot be told.

    function  takes the terms' weighted sums (terms, samples) to (figures, samples)
    terms     (rows, terms)
    weights   (rows,) sampling weights
    clusters  (rows,) the unit that each row was sampled with; by default every row is its own

    With G clusters the variance is (G - 1) / G times the squared deviations of the G estimates. The t
    distribution has one degree of freedom less than the effective number of clusters, since unequal ones
    count as fewer.
    """
    places = np.arange(len(terms)) if clusters is None else np.unique(clusters, return_inverse=True)[1]
    by_cluster = sparse.csr_array((weights, (places, np.arange(len(terms)))))
    sums, sizes = (by_cluster @ terms).T, by_cluster.sum(axis=1)
    total = sums.sum(axis=1, keepdims=True)
    with np.errstate(all="ignore"):
        value, without_one = function(total)[:, 0], function(total - sums)
        variance = (len(sizes) - 1) * without_one.var(axis=1)
        reach = stdtrit(max(sizes.sum() ** 2 / (sizes @ sizes) - 1, 1), 0.975) * np.sqrt(variance)
        reach = np.where(variance > 1e-20, reach, np.nan)
        figures = np.stack([value, value - reach, value + reach])
    return np.where(np.isfinite(figures), figures, np.nan)


def with_ends(names: tuple[str, ...], figures: Floats) -> dict[str, float]:
    """The result of `jackknife` as a table's row, with the columns NAME, NAME_low and NAME_high."""
    return {
        name + end: float(value)
        for name, column in zip(names, figures.T, strict=True)
        for end, value in zip(("", "_low", "_high"), column, strict=True)
    }
