"""95% intervals for means, and for functions of means, by the jackknife over clusters.

A cluster is a set of rows that were sampled together, such as one person's sittings or one course's
students. Each of the G clusters is left out in turn, which moves the estimate by d_g, and then

    variance = (1 - 1 / G) sum_g d_g²

The interval is Student's, with one degree of freedom less than the effective number of clusters,
(sum_g n_g)² / sum_g n_g² for clusters of the sizes n_g. So unequal clusters count as fewer.

`jackknife` serves any function of weighted sums. `mean` serves plain means with missing values, which can
then be subtracted from each other. Both return an `Estimate` of several figures at once.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.special import ndtri, stdtrit

from foilscope.arrays import Floats, Indices

# The fewest people for whom a figure is given. A mean of fewer says little, and could give away one
# person's answers.
FEWEST_PEOPLE = 5
# The quantile of Student's t at the upper end of a 95% interval.
_UPPER_QUANTILE = 0.975
# Where the error is known, a 95% interval reaches this many standard errors to either side.
Z_95 = float(ndtri(_UPPER_QUANTILE))
# A smaller variance is zero but for rounding.
_ZERO_VARIANCE = 1e-20


def effective_size(weights: Floats) -> float:
    """Return Kish's number of equally weighted people who tell as much as these: (sum w)² / sum w²."""
    return float(weights.sum() ** 2 / (weights @ weights)) if len(weights) else 0.0


@dataclass(frozen=True)
class Estimate:
    """Several figures, with how far each cluster moves them.

    The moves are kept, and not only their variance, so that two estimates from overlapping sets of people,
    such as before and after, get the right variance when one is subtracted from the other.

    value               (figures,) NaN where a figure is undefined
    clusters            (clusters,) the clusters' numbers, sorted
    influence           (clusters, figures) the moves, scaled so that their squares add up to the variance
    degrees_of_freedom  (figures,) of that variance
    """

    value: Floats
    clusters: Indices
    influence: Floats
    degrees_of_freedom: Floats

    @property
    def variance(self) -> Floats:
        """The jackknife variance of each figure, as (figures,)."""
        return (self.influence**2).sum(axis=0)

    def interval(self, added_variance: Floats | float = 0.0) -> Floats:
        """Return the values and the lower and upper ends of their 95% intervals, as (3, figures).

        The ends are NaN where nothing varies: the data then cannot show the error, but there is one.

        added_variance  (figures,) variance from a source that the clusters' moves leave out
        """
        variance = self.variance
        variance = np.where(variance > _ZERO_VARIANCE, variance + added_variance, np.nan)
        margin = stdtrit(self.degrees_of_freedom, _UPPER_QUANTILE) * np.sqrt(variance)
        return np.stack([self.value, self.value - margin, self.value + margin])

    def columns(self, *names: str) -> dict[str, float]:
        """Return the figures and their intervals as a table's row, under `with_ends` of their `names`."""
        figure_by_figure = self.interval().T.ravel()
        return dict(zip(with_ends(*names), figure_by_figure.tolist(), strict=True))

    def log(self) -> "Estimate":
        """Return the logarithms, by the delta method. They are NaN where a value is not positive."""
        positive = np.where(self.value > 0, self.value, np.nan)
        return replace(self, value=np.log(positive), influence=self.influence / positive)

    def __sub__(self, other: "Estimate") -> "Estimate":
        """Return the differences, which each cluster moves by the difference of its two moves.

        Estimates that share no cluster are independent. With the variances v and w, and the degrees of
        freedom f and g, their difference has Welch's (v + w)² / (v² / f + w² / g). Otherwise it has the
        smaller of f and g.
        """
        clusters = np.union1d(self.clusters, other.clusters)
        influence = np.zeros((len(clusters), len(self.value)))
        influence[np.searchsorted(clusters, self.clusters)] = self.influence
        influence[np.searchsorted(clusters, other.clusters)] -= other.influence

        are_independent = len(clusters) == len(self.clusters) + len(other.clusters)
        if are_independent:
            denominator = sum(side.variance**2 / side.degrees_of_freedom for side in (self, other))
            degrees_of_freedom = _ratio((self.variance + other.variance) ** 2, denominator)
        else:
            degrees_of_freedom = np.minimum(self.degrees_of_freedom, other.degrees_of_freedom)
        return Estimate(self.value - other.value, clusters, influence, degrees_of_freedom)


def jackknife(
    function: Callable[[Floats], Floats], terms: Floats, weights: Floats, clusters: Indices
) -> Estimate:
    """Estimate a `function` of weighted sums, by applying it to the sums without each cluster in turn.

    A cluster's move is measured from the mean of those G results, which takes out the function's bias.

    function  takes the weighted sums of the terms (terms, samples) to (figures, samples)
    terms     (rows, terms) what each row adds to each sum
    weights   (rows,) sampling weights
    clusters  (rows,) the number of each row's cluster
    """
    distinct, summing = summing_matrix(clusters, weights)
    sums = (summing @ terms).T
    total = sums.sum(axis=1, keepdims=True)
    # A figure such as a ratio may be undefined, with all the clusters or without one. It then ends as NaN.
    with np.errstate(all="ignore"):
        value = function(total)[:, 0]
        left_out = function(total - sums).T
        moves = left_out - left_out.mean(axis=0)
    value = np.where(np.isfinite(value), value, np.nan)
    moves[~np.isfinite(moves)] = np.nan
    sizes = summing.sum(axis=1)
    return _from_moves(value, distinct, moves, sizes[:, None])


def mean(values: Floats, clusters: Indices) -> Estimate:
    """Estimate the mean of each column, without its missing values. A mean of too few people is NaN.

    Leaving out a cluster with the sum S of n values lowers the mean m of all N by (S - n m) / (N - n).

    values    (rows, columns) NaN where missing
    clusters  (rows,) the number of each row's cluster
    """
    is_present = ~np.isnan(values)
    distinct, summing = summing_matrix(clusters)
    sums = summing @ np.where(is_present, values, 0)
    sizes = summing @ is_present.astype(float)
    n_values = sizes.sum(axis=0)

    value = _ratio(sums.sum(axis=0), n_values)
    value[n_values < FEWEST_PEOPLE] = np.nan
    moves = _ratio(sums - sizes * value, n_values - sizes)
    return _from_moves(value, distinct, moves, sizes)


def _from_moves(value: Floats, clusters: Indices, moves: Floats, sizes: Floats) -> Estimate:
    """Apply the module's formulas to the clusters' `moves` (clusters, figures).

    `sizes` is (clusters, figures), or (clusters, 1) if all the figures rest on the same rows.
    """
    n_clusters = np.maximum(np.count_nonzero(sizes, axis=0), 1)
    influence = moves * np.sqrt(1 - 1 / n_clusters)
    effective_clusters = _ratio(sizes.sum(axis=0) ** 2, (sizes**2).sum(axis=0))
    degrees_of_freedom = np.maximum(effective_clusters - 1, 1)
    return Estimate(value, clusters, influence, np.broadcast_to(degrees_of_freedom, value.shape))


def summing_matrix(groups: Indices, weights: Floats | None = None) -> tuple[Indices, sparse.csc_array]:
    """Return the distinct groups in order, and the matrix (groups, rows) that sums the rows of each.

    groups   (rows,) the number of each row's group
    weights  (rows,) what each row counts for; by default 1
    """
    n_rows = len(groups)
    distinct, positions = np.unique(groups, return_inverse=True)
    entries = np.ones(n_rows) if weights is None else weights
    # Each column has one entry, so column j starts at entry j.
    column_starts = np.arange(n_rows + 1)
    return distinct, sparse.csc_array((entries, positions, column_starts), shape=(len(distinct), n_rows))


def with_ends(*names: str) -> list[str]:
    """Return the columns of these figures and their intervals: NAME, NAME_low and NAME_high for each."""
    return [name + ending for name in names for ending in ("", "_low", "_high")]


def _ratio(numerator: Floats, denominator: Floats | float) -> Floats:
    return numerator / np.where(denominator > 0, denominator, np.nan)
