"""Total scores that allow for items not shown, and the rest scores and alpha that follow from them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from foilscope.arrays import Floats, Ints, Mask
from foilscope.responses import Item, Marks, Missing

# Takes an item's place, and gives the rows of the people who count on it and their points.
PointsOf = Callable[[int], tuple[Ints, Floats]]
# With a smaller share of the items shown to a person, people count as having taken different forms.
_SAME_FORM = 0.9


def item_columns(codes: Ints) -> Ints:
    """(items, persons) for those who chose anything, with blanks at the end of a sheet marked not reached.

    By the usual convention the first of those blanks was reached, and omitted.
    """
    columns = np.ascontiguousarray(codes[(codes >= 0).any(axis=1)].T)
    last_blank = np.full(columns.shape[1], -1)
    trailing = np.ones(columns.shape[1], dtype=bool)
    for place in reversed(range(len(columns))):
        if not trailing.any():
            break
        column = columns[place]
        trailing &= (column == Missing.BLANK) | (column <= Missing.NOT_REACHED)
        blank = np.flatnonzero(trailing & (column == Missing.BLANK))
        later = blank[last_blank[blank] >= 0]
        columns[last_blank[later], later] = Missing.NOT_REACHED
        last_blank[blank] = place
    return columns


def effective_size(weights: Floats) -> float:
    """Kish's number of equally weighted people who would be as informative: (sum w)² / sum w²."""
    return float(weights.sum() ** 2 / (weights @ weights)) if len(weights) else 0.0


@dataclass(frozen=True)
class Totals:
    """Each person's points above the item means, summed over the items that count.

    Measuring from the item means puts people who saw different items on one scale. Where all saw all, the
    rest score is the textbook's up to a linear map.

    weights   (persons,) case weights, with a mean of one
    included  (items,) whether the item is in the total
    means     (items,) mean points
    squares   (items,) weighted sum of squared deviations from that mean
    sums      (persons,) sum of the person's deviations
    counts    (persons,) over how many items
    """

    points_of: PointsOf
    weights: Floats
    included: Mask
    means: Floats
    squares: Floats
    sums: Floats
    counts: Floats

    @classmethod
    def of_answers(cls, items: Sequence[Item], columns: Ints, weights: Floats, *, scale: bool) -> "Totals":
        """On a test a missing answer is a wrong one. On a rating scale it is no answer at all."""
        lowest_code = 0 if scale else Missing.NOT_REACHED

        def points_of(place: int) -> tuple[Ints, Floats]:
            rows = np.flatnonzero(columns[place] >= lowest_code)
            return rows, np.append(items[place].points, np.zeros(len(Missing))).take(columns[place, rows])

        return cls._summed(points_of, np.array([bool(item.key or item.weights) for item in items]), weights)

    @classmethod
    def of_marks(cls, marks: Marks, persons: Mask, weights: Floats) -> "Totals":
        """The points as graded, of these persons. A question that is worth nothing is no item of the test."""

        def points_of(place: int) -> tuple[Ints, Floats]:
            earned = marks.earned[:, place][persons]
            rows = np.flatnonzero(~np.isnan(earned))
            return rows, earned[rows].astype(float)

        return cls._summed(points_of, marks.worth != 0, weights)

    @classmethod
    def _summed(cls, points_of: PointsOf, included: Mask, weights: Floats) -> "Totals":
        means, squares = np.zeros((2, len(included)))
        sums, counts = np.zeros((2, len(weights)))
        for place in np.flatnonzero(included).tolist():
            rows, points = points_of(place)
            if not len(rows):
                included[place] = False
                continue
            own_weights = weights[rows]
            means[place] = own_weights @ points / own_weights.sum()
            deviations = points - means[place]
            squares[place] = own_weights @ deviations**2
            sums[rows] += deviations
            counts[rows] += 1
        return cls(points_of, weights, included, means, squares, sums, counts)

    def rest(self, place: int, rows: Ints, points: Floats) -> Floats:
        """These people's mean deviation on the other items, given their points on this one."""
        sums, counts = self.sums[rows], self.counts[rows]
        if self.included[place]:
            sums, counts = sums - (points - self.means[place]), counts - 1
        # Rounding makes equal scores tie, in whatever order they were summed.
        return np.round(sums / np.maximum(counts, 1), 9)

    @property
    def forms_differ(self) -> bool:
        """Whether people missed over a tenth of the items, as in booklets or an adaptive test."""
        return bool(self.counts.sum() < _SAME_FORM * self.included.sum() * len(self.counts))

    @cached_property
    def alpha(self) -> float:
        return _consistency(self._moments, self.squares.sum())[0]

    @property
    def sem(self) -> float:
        """The standard error of measurement, SD * sqrt(1 - alpha), with the SD's usual n - 1."""
        size = effective_size(self.weights[self.counts > 0])
        error_variance = _consistency(self._moments, self.squares.sum())[1]
        return float(np.sqrt(error_variance * size / (size - 1))) if size > 1 else np.nan

    def alpha_without(self, place: int) -> float:
        if not self.included[place]:
            return np.nan
        rows, points = self.points_of(place)
        weights, sums, counts = self.weights[rows], self.sums[rows], self.counts[rows]
        before = _moments(weights, sums, counts)
        after = _moments(weights, sums - (points - self.means[place]), counts - 1)
        return _consistency(self._moments - before + after, self.squares.sum() - self.squares[place])[0]

    @cached_property
    def _moments(self) -> Floats:
        return _moments(self.weights, self.sums, self.counts)


def _moments(weights: Floats, sums: Floats, counts: Floats) -> Floats:
    """Weighted numbers of persons, of their items and of their pairs of items; and of squared totals."""
    return np.array([weights @ term for term in (counts > 0, counts, counts * (counts - 1), sums**2)])


def _consistency(moments: Floats, squares: float) -> tuple[float, float]:
    """Alpha and the error variance of a total, for the mean number k of items that a person saw.

    With v the items' mean variance and c their mean covariance, alpha = k c / (v + (k - 1) c), and the error
    variance is k (v - c).
    """
    persons, cells, pairs, squared_totals = moments
    if pairs < 1e-6:
        return np.nan, np.nan
    length = cells / persons
    variance = squares / cells
    covariance = (squared_totals - squares) / pairs
    spread = variance + (length - 1) * covariance
    alpha = length * covariance / spread if spread > 1e-12 else np.nan
    return float(alpha), float(max(length * (variance - covariance), 0))
