"""Total scores: their distribution, and Cronbach's alpha in a form that allows for items not shown."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import fdtri

from foilscope.arrays import Floats, Ints, Mask
from foilscope.core.layout import person_blocks
from foilscope.curves import MARKERS
from foilscope.parallel import block_threads
from foilscope.responses import Item, Marks, Missing, Responses

# People count as having taken different forms if they were shown less than this share of the items.
_SAME_FORM = 0.9


def case_weights(responses: Responses) -> Floats:
    """(persons,) scaled to a mean of one among those who answered anything; ones if there are none."""
    if responses.case_weights is None:
        return np.ones(responses.n_persons)
    return responses.case_weights / responses.case_weights[responses.answered].mean()


def effective_size(weights: Floats) -> float:
    """Kish's number of equally weighted people who would be as informative: (sum w)² / sum w²."""
    return float(weights.sum() ** 2 / (weights @ weights)) if len(weights) else 0.0


def alpha_interval(alpha: float, n_persons: float, n_items: float) -> tuple[float, float]:
    """Feldt's 95% limits: (1 - true alpha) / (1 - alpha) is F with n - 1 and (n - 1)(k - 1) degrees."""
    low, high = 1 - (1 - alpha) * fdtri(n_persons - 1, (n_persons - 1) * (n_items - 1), [0.975, 0.025])
    return float(low), float(high)


def points_by_code(item: Item, *, scale: bool) -> Floats:
    """The points of each code, a `Missing` value included, or NaN where the answer does not count.

    On a test a missing answer is a wrong one, unless the item was not shown. On a rating `scale` it is none.
    """
    points = np.append(item.points, np.full(len(Missing), np.nan if scale else 0.0))
    points[Missing.NOT_SHOWN] = np.nan
    return points


@dataclass(frozen=True)
class Totals:
    """Each person's points above the item means, summed over the items that count, and their consistency.

    Measuring from the item means puts people who saw different items on one scale. Where all saw all, the
    total is the textbook's less a constant.

    weights           (persons,) case weights, with a mean of one
    sums              (persons,) the sum of the person's deviations from the item means
    counts            (persons,) over how many items
    included          (items,) whether the item is in the total
    means             (items,) mean points
    alpha_if_dropped  (items,)
    sem               the standard error of measurement, SD * sqrt(1 - alpha), with the SD's usual n - 1
    """

    weights: Floats
    sums: Floats
    counts: Floats
    included: Mask
    means: Floats
    alpha_if_dropped: Floats
    alpha: float
    sem: float

    @classmethod
    def of_answers(cls, items: Sequence[Item], codes: Ints, weights: Floats, *, scale: bool) -> "Totals":
        """The totals of right answers, or of ratings on a `scale`, from `codes` (persons, items)."""
        tables = [
            np.roll(points_by_code(item, scale=scale), len(Missing))
            * (1 if item.key or item.weights else np.nan)
            for item in items
        ]
        points = np.concatenate(tables)
        first_options = np.cumsum([0, *map(len, tables[:-1])]) + len(Missing)
        return _totals(
            lambda rows: points.take(codes[rows] + first_options), list(person_blocks(codes)), weights
        )

    @classmethod
    def of_marks(cls, marks: Marks, persons: Mask, weights: Floats) -> "Totals":
        """The totals of these persons' points as graded. A question worth nothing is no item of the test."""
        kept = np.flatnonzero(persons)
        counted = np.where(marks.worth != 0, 1, np.nan)
        blocks = list(person_blocks(np.broadcast_to(0, (len(kept), len(counted)))))
        return _totals(lambda rows: marks.earned[kept[rows]] * counted, blocks, weights)

    @property
    def forms_differ(self) -> bool:
        """Whether people missed over a tenth of the items, as in booklets or an adaptive test."""
        return bool(self.counts.sum() < _SAME_FORM * self.included.sum() * len(self.counts))


def _totals(points_of: Callable[[slice], Floats], blocks: list[slice], weights: Floats) -> Totals:
    """`points_of` gives a block of people's points (persons, items), with NaN where they do not count."""
    sums, counts = np.zeros((2, len(weights)))

    def first_pass(rows: slice) -> Floats:
        points = points_of(rows)
        counted = ~np.isnan(points)
        return np.array([weights[rows] @ counted, weights[rows] @ np.where(counted, points, 0)])

    def second_pass(rows: slice) -> Floats:
        points, own_weights = points_of(rows), weights[rows]
        counted = ~np.isnan(points)
        deviations = np.where(counted, points - means, 0)
        sums[rows], counts[rows] = deviations.sum(axis=1), counted.sum(axis=1)
        by_count = np.array([own_weights * (counts[rows] == 1), own_weights * (counts[rows] - 1)]) @ counted
        return np.array([own_weights @ deviations**2, (own_weights * sums[rows]) @ deviations, *by_count])

    with block_threads() as mapper:
        takers, earned = np.sum(list(mapper(first_pass, blocks)), axis=0)
        included = takers > 0
        means = earned / np.where(included, takers, 1)
        # For each item: its squared deviations, their products with the totals, the people who have no other
        # item, and the other items that its takers have.
        squares, products, sole_takers, other_items = np.sum(list(mapper(second_pass, blocks)), axis=0)

    persons, cells, pairs = weights @ (counts > 0), takers.sum(), other_items.sum()
    squared_totals = weights @ sums**2
    alpha, error_variance = _alpha(persons, cells, pairs, squared_totals, squares.sum())
    if_dropped, _ = _alpha(
        persons - sole_takers,
        cells - takers,
        pairs - 2 * other_items,
        squared_totals - 2 * products + squares,
        squares.sum() - squares,
    )
    size = effective_size(weights[counts > 0])
    sem = np.sqrt(error_variance * size / (size - 1)) if size > 1 else np.nan
    if_dropped = np.where(included, if_dropped, np.nan)
    return Totals(weights, sums, counts, included, means, if_dropped, float(alpha), float(sem))


def _alpha(
    persons: Floats, cells: Floats, pairs: Floats, squared_totals: Floats, squares: Floats
) -> tuple[Floats, Floats]:
    """Alpha and the error variance of a total, for the mean number k of items that a person saw.

    With v the items' mean variance and c their mean covariance, alpha = k c / (v + (k - 1) c), and the error
    variance is k (v - c). The arguments are weighted sums over people: of one, of their items, of their
    ordered pairs of items, of their squared total, and of their squared deviations.
    """
    defined = np.where(pairs > 1e-6, 1, np.nan)
    length = cells / (persons * defined)
    variance = squares / (cells * defined)
    covariance = (squared_totals - squares) / (pairs * defined)
    spread = variance + (length - 1) * covariance
    alpha = length * covariance / np.where(spread > 1e-12, spread, np.nan)
    return alpha, np.maximum(length * (variance - covariance), 0)


@dataclass(frozen=True)
class ScoreDistribution:
    """The total scores of those who answered anything. Figures are NaN if nothing is scored.

    people       how many have each score: whole numbers, unless there are case weights
    percentiles  the score at the five marker percentiles
    """

    people: pd.Series
    percentiles: pd.Series
    mean: float
    sd: float

    @classmethod
    def of(cls, responses: Responses) -> "ScoreDistribution":
        """Of the points as graded. A rating scale's sums are prorated: a missing rating is not a low one."""
        if responses.scale:
            scores = responses.prorated_scores
            counted = np.isfinite(scores)
        else:
            scores = responses.points
            counted = responses.answered & bool(responses.scored or responses.marks)
        scores, weights = scores[counted], case_weights(responses)[counted]
        which, distinct = pd.factorize(scores.round(6), sort=True)
        people = np.bincount(which, None if responses.case_weights is None else weights)

        mean, sd, percentiles = np.nan, np.nan, np.full(len(MARKERS), np.nan)
        if len(scores):
            mean = float(np.average(scores, weights=weights))
            percentiles = np.percentile(distinct, MARKERS, weights=people, method="inverted_cdf")
        if (size := effective_size(weights)) > 1:
            sd = np.sqrt(np.average((scores - mean) ** 2, weights=weights) * size / (size - 1))
        return cls(
            people=pd.Series(people, index=pd.Index(distinct, name="score"), name="people"),
            percentiles=pd.Series(percentiles, index=pd.Index(MARKERS, name="percentile"), name="score"),
            mean=mean,
            sd=float(sd),
        )
