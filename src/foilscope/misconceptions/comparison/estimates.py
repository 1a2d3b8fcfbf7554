"""Means, and contrasts of means, with intervals that respect clusters.

An estimate carries how far it moves when each cluster is left out (the jackknife), so that contrasts of
overlapping sets of people, such as before and after, get the right variance by subtraction.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.special import stdtrit

from foilscope.arrays import Floats, Ints, Mask

# A mean of fewer says little, and could give away one person's answers.
FEWEST_PEOPLE = 5


@dataclass(frozen=True)
class Estimate:
    """A figure for each of several columns.

    value      (columns,)
    clusters   (clusters,) their numbers, sorted
    influence  (clusters, columns) how far the value moves without each, scaled so that the squares add up to
               the jackknife variance
    freedom    (columns,) the degrees of freedom of that variance
    """

    value: Floats
    clusters: Ints
    influence: Floats
    freedom: Floats

    @property
    def variance(self) -> Floats:
        return (self.influence**2).sum(axis=0)

    def __sub__(self, other: "Estimate") -> "Estimate":
        clusters = np.union1d(self.clusters, other.clusters)
        influence = np.zeros((len(clusters), len(self.value)))
        influence[np.searchsorted(clusters, self.clusters)] = self.influence
        influence[np.searchsorted(clusters, other.clusters)] -= other.influence
        freedom = np.minimum(self.freedom, other.freedom)
        # Estimates that share no cluster are independent, and Welch's formula gives their degrees of freedom.
        if len(clusters) == len(self.clusters) + len(other.clusters):
            parts = self.variance**2 / self.freedom + other.variance**2 / other.freedom
            freedom = _ratio((self.variance + other.variance) ** 2, parts)
        return Estimate(self.value - other.value, clusters, influence, freedom)

    def log(self) -> "Estimate":
        """The logarithm, by the delta method; missing where the value is not positive."""
        positive = np.where(self.value > 0, self.value, np.nan)
        return replace(self, value=np.log(positive), influence=self.influence / positive)

    def interval(self, added_variance: Floats | float = 0.0) -> Floats:
        """(3, columns): the value and the ends of its 95% interval, missing where nothing varies."""
        variance = np.where(self.variance > 1e-20, self.variance + added_variance, np.nan)
        reach = stdtrit(self.freedom, 0.975) * np.sqrt(variance)
        return np.stack([self.value, self.value - reach, self.value + reach])


def mean(values: Floats, cluster: Ints) -> Estimate:
    """The mean of each column of `values` (rows, columns), without the missing ones. `cluster` is (rows,).

    Leaving out a cluster with the sum S of n values moves the mean m of all N by (S - n m) / (N - n). With G
    clusters, the variance is (1 - 1 / G) times the sum of those moves' squares.
    """
    present = ~np.isnan(values)
    clusters, by_cluster = _summing(cluster)
    sums = by_cluster @ np.where(present, values, 0)
    counts = by_cluster @ present.astype(float)
    total = counts.sum(axis=0)
    value = _ratio(sums.sum(axis=0), total * (total >= FEWEST_PEOPLE))

    moves = _ratio(sums - counts * value, total - counts)
    n_clusters = np.maximum(np.count_nonzero(counts, axis=0), 1)
    # Unequal clusters count as fewer.
    effective_clusters = _ratio(total**2, (counts**2).sum(axis=0))
    freedom = np.maximum(effective_clusters - 1, 1)
    return Estimate(value, clusters, moves * np.sqrt(1 - 1 / n_clusters), freedom)


@dataclass(frozen=True)
class Adjustment:
    """A cubic in the total score for each column, fitted within cells (an analysis of covariance).

    terms         (rows, 3) the first three powers of the score, centred
    coefficients  (columns, 3)
    covariance    (columns, 3, 3) of the coefficients
    """

    terms: Floats
    coefficients: Floats
    covariance: Floats

    def applied(self, values: Floats) -> Floats:
        """`values` (rows, columns) as they would be if everyone had the same score."""
        return values - self.terms @ self.coefficients.T

    def mean_terms(self, rows: Ints | Mask) -> Floats:
        """(3,) the means of the terms over these rows."""
        return self.terms[rows].sum(axis=0) / max(len(self.terms[rows]), 1)

    def variance(self, mean_terms: Floats) -> Floats:
        """(columns,) what the cubic's own uncertainty adds to a contrast whose terms differ by so much."""
        return self.covariance @ mean_terms @ mean_terms


def fit_adjustment(values: Floats, score: Floats, cell: Ints, cluster: Ints) -> Adjustment:
    """Least squares of `values` (rows, columns) on a cubic in the `score`, with an intercept for each `cell`.

    The covariance is the cluster-robust sandwich (X'X)^-1 (sum of X_g' e_g e_g' X_g) (X'X)^-1 G / (G - 1),
    for G clusters with the terms X_g and residuals e_g. `score`, `cell` and `cluster` are (rows,).
    """
    terms = (score - score.mean())[:, None] ** np.arange(1, 4)
    terms -= terms.mean(axis=0)
    n_columns = values.shape[1]
    coefficients, covariance = np.zeros((n_columns, 3)), np.zeros((n_columns, 3, 3))
    for k, column in enumerate(values.T):
        rows = ~np.isnan(column)
        design = _centred_within(terms[rows], cell[rows])
        outcome = _centred_within(column[rows, None], cell[rows])[:, 0]
        inverse = np.linalg.pinv(design.T @ design)
        coefficients[k] = inverse @ (design.T @ outcome)

        residuals = outcome - design @ coefficients[k]
        clusters, by_cluster = _summing(cluster[rows])
        moves = by_cluster @ (design * residuals[:, None]) @ inverse
        covariance[k] = moves.T @ moves * len(clusters) / max(len(clusters) - 1, 1)
    return Adjustment(terms, coefficients, covariance)


def _centred_within(values: Floats, cell: Ints) -> Floats:
    cells, by_cell = _summing(cell)
    means = by_cell @ values / by_cell.sum(axis=1)[:, None]
    return values - means[np.searchsorted(cells, cell)]


def _summing(groups: Ints) -> tuple[Ints, sparse.csc_array]:
    """The distinct groups, and a matrix that sums rows by group."""
    distinct, place = np.unique(groups, return_inverse=True)
    entries = (np.ones(len(groups)), place, np.arange(len(groups) + 1))
    return distinct, sparse.csc_array(entries, shape=(len(distinct), len(groups)))


def _ratio(top: Floats, bottom: Floats) -> Floats:
    return top / np.where(bottom > 0, bottom, np.nan)
