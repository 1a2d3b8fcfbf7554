"""95% intervals for functions of weighted means, by the jackknife: one cluster is left out at a time."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.special import stdtrit

from foilscope.arrays import Floats, Ints

# The endings of the columns that hold a figure and the two ends of its interval.
ENDINGS = ("", "_low", "_high")


def jackknife(
    function: Callable[[Floats], Floats], terms: Floats, weights: Floats, clusters: Ints | None = None
) -> Floats:
    """(3, figures): each figure's value and the two ends of its interval, or NaN where undefined.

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
    sums = (by_cluster @ terms).T
    total = sums.sum(axis=1, keepdims=True)
    sizes = by_cluster.sum(axis=1)
    effective_clusters = sizes.sum() ** 2 / (sizes @ sizes)
    critical = stdtrit(max(effective_clusters - 1, 1), 0.975)
    with np.errstate(all="ignore"):
        value = function(total)[:, 0]
        variance = (len(sizes) - 1) * function(total - sums).var(axis=1)
        # No variance means that the data cannot show the error, and not that there is none.
        margin = np.where(variance > 1e-20, critical * np.sqrt(variance), np.nan)
        figures = np.stack([value, value - margin, value + margin])
    return np.where(np.isfinite(figures), figures, np.nan)


def as_columns(names: tuple[str, ...], figures: Floats) -> dict[str, float]:
    """The `figures` of `jackknife` as a table's row, with NAME, NAME_low and NAME_high for each name."""
    return {
        name + end: float(value)
        for name, column in zip(names, figures.T, strict=True)
        for end, value in zip(ENDINGS, column, strict=True)
    }
