"""The figures of a comparison: mean shares, their changes over time and their differences between groups.

A person's share of a misconception is, of its items that they answered, the part answered with one of its
options. Any learning lowers every such share, so each figure is also given at equal total scores, by an
analysis of covariance. For a row with the share y and the share of right answers x,

    y = (the mean of the row's cell) + b . t(x) + error

where a cell is one group on one occasion, and t(x) is the first three powers of x, centred. The adjusted
share is y - b . t(x). The variance of an adjusted figure is the jackknife's, with b held fixed, plus
d' cov(b) d, where d is the same mean or contrast of t(x).

All misconceptions are computed at once, along the last axis of the arrays.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from foilscope.arrays import Floats, Indices, Mask, Probabilities
from foilscope.groups import EVERYONE, Cells, Sittings
from foilscope.jackknife import Estimate, mean, summing_matrix, with_ends
from foilscope.misconceptions.model import share_right
from foilscope.misconceptions.result import Misconceptions
from foilscope.responses import Missing

# The bands into which the matched students are cut by their first score.
BANDS = ("lowest third", "middle third", "highest third")
# The most groups of which every pair is compared. With more, each group stands against all the others.
_MOST_FOR_ALL_PAIRS = 5
_THE_REST = "(the rest)"
# The degree of the polynomial in the total score. A share need not fall in a straight line as scores rise.
_DEGREE = 3


class _Group(NamedTuple):
    """A group's label, and its rows on all occasions."""

    label: str
    rows: Indices


@dataclass(frozen=True)
class _MeanShare:
    """A mean share of each misconception, or a difference of such means.

    observed, adjusted  as it is, and at equal total scores
    mean_terms          (terms,) the d of the module's formula
    """

    observed: Estimate
    adjusted: Estimate
    mean_terms: Floats

    def __sub__(self, other: "_MeanShare") -> "_MeanShare":
        return _MeanShare(
            observed=self.observed - other.observed,
            adjusted=self.adjusted - other.adjusted,
            mean_terms=self.mean_terms - other.mean_terms,
        )


class Contrasts:
    """The tables of a comparison. Each is yielded in pieces that have one row for each misconception.

    found            the misconceptions, and the responses in which they were found
    cells            who belongs to which group, occasion and cluster
    shares           (rows, misconceptions) NaN where a row answered none of a misconception's items
    adjustment       the fitted analysis of covariance
    adjusted_shares  (rows, misconceptions) the shares at equal total scores
    """

    def __init__(self, found: Misconceptions, cells: Cells) -> None:
        self.found = found
        self.cells = cells
        self.shares: Probabilities = found.shares.to_numpy(float)
        # Rows without a group or an occasion, which are numbered -1, form cells of their own.
        cell_of = cells.group * (len(cells.occasions) + 1) + cells.occasion
        self.adjustment = fit_adjustment(self.shares, found.shares_right, cell_of, cells.cluster)
        self.adjusted_shares = self.adjustment.applied(self.shares)

    def levels(self) -> Iterator[pd.DataFrame]:
        """Yield the mean share in each group on each occasion."""
        for group, members in self.cells.members().items():
            for position, occasion in enumerate(self.cells.occasions):
                rows = self.cells.at(members, position)
                counted = self._has_share(rows)
                share = self._mean(group, rows, counted)
                labels = {"group": group, "occasion": occasion, "n": counted.sum(axis=0)}
                yield self._frame(labels | self._interval_columns("share", share))

    def changes(self) -> Iterator[pd.DataFrame]:
        """Yield each group's change since the first occasion: of all, of the matched, and by band."""
        cells = self.cells
        members = cells.members()
        for later in cells.later_occasions:
            bands = self._bands(cells.matched_sittings(members[EVERYONE], later).before)
            for group, rows in members.items():
                labels = {"group": group, "from": cells.occasions[0], "to": cells.occasions[later]}
                change = self._change_columns(group, cells.all_sittings(rows, later))
                yield self._frame(labels | {"students": "all"} | change)

                matched = cells.matched_sittings(rows, later)
                if not len(matched.before):
                    continue
                change = self._change_columns(group, matched)
                yield self._frame(labels | {"students": "matched"} | change)

                for band, students in enumerate(BANDS):
                    change = self._change_columns(group, matched, among=bands[matched.before] == band)
                    # People picked by their first score cannot be compared at equal scores.
                    change |= dict.fromkeys(with_ends("adjusted"), np.nan)
                    yield self._frame(labels | {"students": students} | change)

    def differences(self) -> Iterator[pd.DataFrame]:
        """Yield the gaps between groups: in the share on each occasion, and in each headline change."""
        occasions = self.cells.occasions
        for group, versus in self._pairs_of_groups():
            pair = {"group": group.label, "versus": versus.label}
            for position, occasion in enumerate(occasions):
                gap = self._level(group, position) - self._level(versus, position)
                labels = pair | {"measure": "share", "occasion": occasion}
                yield self._frame(labels | self._interval_columns("difference", gap))
            for later in self.cells.later_occasions:
                gap = self._headline_change(group, later) - self._headline_change(versus, later)
                labels = pair | {"measure": "change", "occasion": f"{occasions[0]} to {occasions[later]}"}
                yield self._frame(labels | self._interval_columns("difference", gap))

    def _bands(self, first_sittings: Indices) -> Indices:
        """Return each row's position in `BANDS` as (rows, misconceptions), or -1 if it is in none.

        The thirds are of the score on the items outside the misconception. With its own items in the score,
        chance alone would give the lowest third the largest gain. Equal scores stay in one band, and if that
        leaves a band empty, the others are no thirds and there are none at all.

        first_sittings  the rows that are cut into thirds, as far as they were shown any such item
        """
        responses = self.found.responses.take(first_sittings)
        is_keyed = np.array([bool(item.key) for item in responses.items])
        is_scored = (responses.codes != Missing.NOT_SHOWN) & is_keyed
        bands = np.full(self.shares.shape, -1, dtype=np.int8)
        for misconception in range(len(self.found.names)):
            its_items = self.found.model.items_of(misconception)
            has_score = np.delete(is_scored, its_items, axis=1).any(axis=1)
            scores = share_right(responses, its_items)[has_score]
            mid_ranks = pd.Series(scores).rank().to_numpy() - 0.5
            thirds = len(BANDS) * mid_ranks // max(len(scores), 1)
            if len(np.unique(thirds)) == len(BANDS):
                bands[first_sittings[has_score], misconception] = thirds
        return bands

    def _change_columns(self, group: str, sittings: Sittings, among: Mask | bool = True) -> dict[str, object]:
        """Return the numbers, means, change and gain of some `sittings`, by the tables' column names.

        `among` (people, misconceptions) picks some of the people of matched sittings.
        """
        counted_before, counted_after = (counted & among for counted in self._counted(sittings))
        before = self._mean(group, sittings.before, counted_before)
        after = self._mean(group, sittings.after, counted_after)
        return {
            "n_before": counted_before.sum(axis=0),
            "n_after": counted_after.sum(axis=0),
            "before": before.observed.value,
            "after": after.observed.value,
            **self._interval_columns("change", after - before),
            **_columns("gain", _gain(before.observed, after.observed)),
        }

    def _pairs_of_groups(self) -> Iterator[tuple[_Group, _Group]]:
        """Yield each group to be compared, and the one that is subtracted from it."""
        members = self.cells.members()
        groups = [_Group(label, rows) for label, rows in members.items() if label != EVERYONE]
        if len(groups) <= _MOST_FOR_ALL_PAIRS:
            for first, second in combinations(groups, 2):
                yield second, first
            return
        has_group = self.cells.group >= 0
        for position, group in enumerate(groups):
            in_another_group = has_group & (self.cells.group != position)
            yield group, _Group(_THE_REST, np.flatnonzero(in_another_group))

    def _level(self, group: _Group, occasion: int) -> _MeanShare:
        rows = self.cells.at(group.rows, occasion)
        return self._mean(group.label, rows, self._has_share(rows))

    def _headline_change(self, group: _Group, later: int) -> _MeanShare:
        """Return a group's change up to a `later` occasion, among the people by whom it is best told."""
        sittings = self.cells.headline_sittings(group.rows, later)
        counted_before, counted_after = self._counted(sittings)
        before = self._mean(group.label, sittings.before, counted_before)
        after = self._mean(group.label, sittings.after, counted_after)
        return after - before

    def _counted(self, sittings: Sittings) -> tuple[Mask, Mask]:
        """Return which shares count before, and which after. A matched person needs both to count at all."""
        before = self._has_share(sittings.before)
        after = self._has_share(sittings.after)
        if sittings.are_matched:
            before = after = before & after
        return before, after

    def _has_share(self, rows: Indices) -> Mask:
        return ~np.isnan(self.shares[rows])

    def _mean(self, group: str, rows: Indices, counted: Mask) -> _MeanShare:
        """Return the mean of the `counted` shares (rows, misconceptions) in some `rows` of a `group`."""
        clusters = self.cells.clusters_for(group)[rows]
        return _MeanShare(
            observed=mean(np.where(counted, self.shares[rows], np.nan), clusters),
            adjusted=mean(np.where(counted, self.adjusted_shares[rows], np.nan), clusters),
            mean_terms=self.adjustment.mean_terms(rows),
        )

    def _interval_columns(self, name: str, share: _MeanShare) -> dict[str, Floats]:
        """Return the columns of a figure and its interval: as observed under `name`, and then as adjusted."""
        observed = share.observed.interval()
        adjusted = share.adjusted.interval(self.adjustment.variance(share.mean_terms))
        return _columns(name, observed) | _columns("adjusted", adjusted)

    def _frame(self, columns: Mapping[str, object]) -> pd.DataFrame:
        return pd.DataFrame({"misconception": self.found.names, **columns})


def _columns(name: str, interval: Floats) -> dict[str, Floats]:
    return dict(zip(with_ends(name), interval, strict=True))


def _gain(before: Estimate, after: Estimate) -> Floats:
    """Return 1 - after / before and the ends of its interval, as (3, misconceptions).

    The interval is that of the ratio's logarithm, so it never passes a gain of 1.
    """
    log_ratio = after.log() - before.log()
    ratio, lowest_ratio, highest_ratio = np.exp(log_ratio.interval())
    # A share that falls to zero has no logarithm. Its gain is 1, with no interval.
    ratio[(after.value == 0) & (before.value > 0)] = 0
    return 1 - np.stack([ratio, highest_ratio, lowest_ratio])


@dataclass(frozen=True)
class Adjustment:
    """The analysis of covariance in the module's formula, for each of several columns of values.

    terms         (rows, terms) t(x)
    coefficients  (columns, terms) b
    covariance    (columns, terms, terms) cov(b)
    """

    terms: Floats
    coefficients: Floats
    covariance: Floats

    def applied(self, values: Floats) -> Floats:
        """Return the `values` (rows, columns) as they would be if everyone had the same score."""
        return values - self.terms @ self.coefficients.T

    def mean_terms(self, rows: Indices | Mask) -> Floats:
        """Return the means of the terms over these `rows`, as (terms,). They are zero for no rows."""
        terms = self.terms[rows]
        return terms.sum(axis=0) / max(len(terms), 1)

    def variance(self, mean_terms: Floats) -> Floats:
        """Return d' cov(b) d as (columns,): what the error in b adds to a figure with these `mean_terms`."""
        return self.covariance @ mean_terms @ mean_terms


def fit_adjustment(values: Floats, scores: Floats, cell_of: Indices, cluster_of: Indices) -> Adjustment:
    """Fit each column of `values` to a cubic in the `scores` by least squares, with an intercept a cell.

    Centring within the cells takes the intercepts out. With the centred terms X, and G clusters that have
    the terms X_g and the residuals e_g, the covariance is the cluster-robust sandwich

        (X'X)^-1 (sum_g X_g' e_g e_g' X_g) (X'X)^-1 G / (G - 1)

    values               (rows, columns) NaN where missing
    scores               (rows,) the total scores
    cell_of, cluster_of  (rows,) the numbers of each row's cell and cluster
    """
    deviations = scores - scores.mean()
    terms = deviations[:, None] ** np.arange(1, _DEGREE + 1)
    terms -= terms.mean(axis=0)

    n_columns = values.shape[1]
    coefficients = np.zeros((n_columns, _DEGREE))
    covariance = np.zeros((n_columns, _DEGREE, _DEGREE))
    for column in range(n_columns):
        rows = ~np.isnan(values[:, column])
        design = _centred_within(terms[rows], cell_of[rows])
        outcome = _centred_within(values[rows, column, None], cell_of[rows])[:, 0]
        inverse = np.linalg.pinv(design.T @ design)
        coefficients[column] = inverse @ (design.T @ outcome)

        residuals = outcome - design @ coefficients[column]
        clusters, summing = summing_matrix(cluster_of[rows])
        moves = summing @ (design * residuals[:, None]) @ inverse
        n_clusters = len(clusters)
        covariance[column] = moves.T @ moves * n_clusters / max(n_clusters - 1, 1)
    return Adjustment(terms, coefficients, covariance)


def _centred_within(values: Floats, cell_of: Indices) -> Floats:
    """Return the `values` (rows, columns) less the means of their cells."""
    cells, summing = summing_matrix(cell_of)
    sizes = summing.sum(axis=1)
    means = summing @ values / sizes[:, None]
    return values - means[np.searchsorted(cells, cell_of)]
