"""The classical figures of a test, its items and their options, which docs/flags.md defines.

People may have seen different items, so every score here is measured from the item means:

    total_j = sum over person j's items i of (points_ji - mean_i)
    rest_ji = the mean of those deviations over j's items other than i

Where everyone saw every item, these are the textbook's total score and rest score up to a linear map, and
every figure is the textbook's. Means, shares and correlations take the case weights, and counts do not.

A table "by code" has an entry for each of an item's options, followed by one for each `Missing` value. Those
values are negative, so a code indexes such a table as it stands.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import fdtri

from foilscope.arrays import Codes, Counts, Floats, Mask, Probabilities
from foilscope.core.compiled import kernel
from foilscope.core.layout import person_blocks
from foilscope.curves import MARKERS
from foilscope.jackknife import effective_size
from foilscope.notes import Note
from foilscope.parallel import block_threads
from foilscope.responses import Item, Marks, Missing, Responses

# The share of people in the upper group, and in the lower. This is Kelley's fraction, the field's standard.
_TAIL = 0.27
# People count as having taken different forms if, on average, they were shown under this share of the items.
_SAME_FORM = 0.9
# The number of ratings that show a category to be a real end of a rating scale, and not merely the most
# extreme one that a few people happened to choose.
_RATINGS_AT_AN_END = 60
# A variance under this is rounding error.
_NO_VARIANCE = 1e-12


@dataclass(frozen=True)
class Totals:
    """Each person's total score, and the consistency of the items that make it up.

    weights           (persons,) the case weights, with a mean of one
    sums              (persons,) the total: the sum of the person's deviations from the item means
    lengths           (persons,) the number of items in that sum
    included          (items,) whether the item counts in anyone's total
    means             (items,) each item's mean points
    alpha_if_dropped  (items,) alpha without that item
    alpha             Cronbach's alpha
    sem               the standard error of measurement, SD * sqrt(1 - alpha), with the SD's usual n - 1
    """

    weights: Floats
    sums: Floats
    lengths: Floats
    included: Mask
    means: Floats
    alpha_if_dropped: Floats
    alpha: float
    sem: float

    @property
    def n_persons(self) -> int:
        """The number of people."""
        return len(self.sums)

    @property
    def mean_length(self) -> float:
        """The mean number of items in a person's total."""
        return self.lengths.mean()

    @property
    def forms_differ(self) -> bool:
        """Whether people missed over a tenth of the items, as in booklets or an adaptive test."""
        return bool(self.lengths.sum() < _SAME_FORM * self.included.sum() * self.n_persons)


@dataclass(frozen=True)
class ItemStatistics:
    """One item's figures. Those that the data do not define are NaN.

    shown             the number of people who were shown the item
    counted           the number whose answer or blank counts in its figures
    effective         the `effective_size` of those people under the case weights
    constant          whether they all earned the same points
    difficulty        their mean points, as a share of the way from the least possible to the most
    mean              their mean points
    item_rest         the correlation of their points with the rest score
    alpha_if_dropped  the test's alpha without this item
    omitted           the share of those shown the item who left it blank
    not_reached       the share who had stopped before it
    spoilt            the share who gave several marks or an invalid one
    counts, shares    (options,) the number and the share who chose each option
    option_rest       (options,) the correlation of choosing the option with the rest score
    lower_shares      (options,) its share among the people with the lowest rest scores
    upper_shares      (options,) its share among those with the highest
    """

    shown: int
    counted: int
    effective: float
    constant: bool
    difficulty: float
    mean: float
    item_rest: float
    alpha_if_dropped: float
    omitted: float
    not_reached: float
    spoilt: float
    counts: Counts
    shares: Probabilities
    option_rest: Floats
    lower_shares: Probabilities
    upper_shares: Probabilities


@dataclass(frozen=True)
class Classical:
    """The classical figures of the people who answered anything.

    totals  the totals of right answers, or of ratings
    graded  the totals of the points as marked; the same object if the file gives no marks
    items   each item's figures
    """

    totals: Totals
    graded: Totals
    items: list[ItemStatistics]


def classical_statistics(responses: Responses) -> Classical:
    """Return the totals of these `responses` and the figures of each item, leaving out empty rows."""
    answered = responses.answered
    codes = responses.codes if answered.all() else responses.codes[answered]
    weights = case_weights(responses)[answered]
    totals = answer_totals(responses.items, codes, weights, scale=responses.scale)

    graded = totals
    graded_questions = responses.item_names
    if responses.marks:
        graded = _mark_totals(responses.marks, answered, weights)
        graded_questions = list(responses.marks.questions)
    alpha_without = dict(zip(graded_questions, graded.alpha_if_dropped.tolist(), strict=True))

    columns = _item_columns(codes)
    point_ranges = _point_ranges(responses)

    def statistics(index: int) -> ItemStatistics:
        """Return the figures of one item."""
        item = responses.items[index]
        points = _points_by_code(item, scale=responses.scale)
        tally = _tally(columns[index], points, totals, index, weighted=responses.case_weights is not None)
        return _item_statistics(
            tally,
            points,
            mean=totals.means[index] if totals.included[index] else np.nan,
            point_range=point_ranges[index],
            alpha_if_dropped=alpha_without.get(item.name, np.nan),
        )

    with block_threads() as mapper:
        items = list(mapper(statistics, range(responses.n_items)))
    return Classical(totals, graded, items)


def figure_notes(responses: Responses, totals: Totals) -> Iterator[Note]:
    """Yield notes on whom and what the figures of these `responses` leave out, given the graded `totals`."""
    n_empty = responses.n_persons - totals.n_persons
    if n_empty:
        yield Note(
            "no_answers",
            f"Rows with no answers are left out of the statistics: {n_empty:,} of {responses.n_persons:,}.",
        )
    if responses.case_weights is not None:
        yield Note(
            "weighted_figures",
            "Means, shares, correlations and alpha take the case weights, under which the "
            f"{totals.n_persons:,} people are worth {effective_size(totals.weights):,.0f}. The checks of "
            "keys, fit, pairs and groups count each person once.",
        )
    if not responses.scored:
        yield Note("no_key", "Without a key there is no difficulty, discrimination or alpha to report.")
    elif not responses.scale and (totals.forms_differ or np.ptp(totals.lengths) > 0):
        yield Note(
            "unequal_forms",
            "People saw different items, so compare their expected scores, not their sum scores. "
            f"Alpha and the standard error are for {totals.mean_length:.0f} items, the average. Alpha and "
            "the item-rest correlations come out too low if items were chosen to suit each person.",
        )


# The test as a whole


@dataclass(frozen=True)
class ScoreDistribution:
    """The total scores of the people who answered anything. The figures are NaN if nothing is scored.

    people       how many have each score: whole numbers, unless there are case weights
    percentiles  the score at the five marker percentiles
    mean, sd     the scores' mean and standard deviation
    """

    people: pd.Series
    percentiles: pd.Series
    mean: float
    sd: float

    @classmethod
    def of(cls, responses: Responses) -> "ScoreDistribution":
        """Return the distribution of the points of these `responses` as graded.

        A rating scale's sums are prorated, since a missing rating is not a low one.
        """
        if responses.scale:
            scores = responses.prorated_scores
            counted = np.isfinite(scores)
        else:
            scores = responses.points
            counted = responses.answered & bool(responses.scored or responses.marks)
        scores = scores[counted]
        weights = case_weights(responses)[counted]
        score_codes, distinct_scores = pd.factorize(scores.round(6), sort=True)
        people = np.bincount(score_codes, None if responses.case_weights is None else weights)

        mean = sd = np.nan
        percentiles = np.full(len(MARKERS), np.nan)
        if len(scores):
            mean = float(np.average(scores, weights=weights))
            percentiles = np.percentile(distinct_scores, MARKERS, weights=people, method="inverted_cdf")
        size = effective_size(weights)
        if size > 1:
            variance = np.average((scores - mean) ** 2, weights=weights)
            sd = np.sqrt(variance * size / (size - 1))
        return cls(
            people=pd.Series(people, index=pd.Index(distinct_scores, name="score"), name="people"),
            percentiles=pd.Series(percentiles, index=pd.Index(MARKERS, name="percentile"), name="score"),
            mean=mean,
            sd=float(sd),
        )


def case_weights(responses: Responses) -> Floats:
    """Return each row's case weight, scaled to a mean of one over the rows with answers; by default ones."""
    if responses.case_weights is None:
        return np.ones(responses.n_persons)
    return responses.case_weights / responses.case_weights[responses.answered].mean()


def alpha_interval(alpha: float, n_persons: float, n_items: float) -> tuple[float, float]:
    """Return Feldt's 95% limits for an `alpha` that was found with n persons and k items.

    They follow from (1 - true alpha) / (1 - alpha) being F with n - 1 and (n - 1)(k - 1) degrees of freedom.
    """
    freedom = n_persons - 1
    ratios = fdtri(freedom, freedom * (n_items - 1), [0.975, 0.025])
    low, high = 1 - (1 - alpha) * ratios
    return float(low), float(high)


def answer_totals(items: Sequence[Item], codes: Codes, weights: Floats, *, scale: bool) -> Totals:
    """Return the totals of right answers, or of ratings. An item with no key or weights counts in none.

    items    the items, with their keys
    codes    (persons, items) the answers
    weights  (persons,) the case weights
    scale    whether the items are those of a rating scale
    """
    # The items' tables are laid end to end, so that one lookup serves a whole block of people. Each is
    # turned to have its `Missing` values first, where a negative code reaches them from the first option.
    tables = []
    for item in items:
        table = np.roll(_points_by_code(item, scale=scale), len(Missing))
        tables.append(table if item.key or item.weights else np.full_like(table, np.nan))
    points = np.concatenate(tables)
    lengths = np.array([len(table) for table in tables])
    first_options = lengths.cumsum() - lengths + len(Missing)

    def points_of(rows: slice) -> Floats:
        return points.take(codes[rows] + first_options)

    return _totals(points_of, list(person_blocks(codes)), weights)


def _mark_totals(marks: Marks, answered: Mask, weights: Floats) -> Totals:
    """Return the totals of the points as graded. A question that is worth nothing is no item of the test."""
    persons = np.flatnonzero(answered)
    one_if_counted = np.where(marks.worth != 0, 1, np.nan)

    def points_of(rows: slice) -> Floats:
        return marks.earned[persons[rows]] * one_if_counted

    return _totals(points_of, list(person_blocks(marks.earned[: len(persons)])), weights)


def _points_by_code(item: Item, *, scale: bool) -> Floats:
    """Return the points of each code, with NaN where the answer does not count.

    On a test a missing answer is a wrong one, unless the item was not shown. On a scale it never counts.
    """
    points_if_missing = np.full(len(Missing), np.nan if scale else 0.0)
    points = np.append(item.points, points_if_missing)
    points[Missing.NOT_SHOWN] = np.nan
    return points


def _totals(points_of: Callable[[slice], Floats], blocks: list[slice], weights: Floats) -> Totals:
    """Compute the totals and alpha in two passes over the people, first for the item means.

    points_of  gives a block of people's points (persons, items), with NaN where they do not count
    blocks     the rows of each block
    weights    (persons,) the case weights
    """
    sums = np.zeros(len(weights))
    lengths = np.zeros(len(weights))

    def sum_points(rows: slice) -> Floats:
        """Return each item's weighted number of takers, and the points that they earned."""
        points = points_of(rows)
        counted = ~np.isnan(points)
        takers = weights[rows] @ counted
        earned = weights[rows] @ np.where(counted, points, 0)
        return np.array([takers, earned])

    def sum_deviations(rows: slice) -> Floats:
        """Fill in the block's totals, and return four weighted sums over each item's takers."""
        points = points_of(rows)
        counted = ~np.isnan(points)
        deviations = np.where(counted, points - means, 0)
        sums[rows] = deviations.sum(axis=1)
        lengths[rows] = counted.sum(axis=1)

        squares = weights[rows] @ deviations**2
        products_with_total = (weights[rows] * sums[rows]) @ deviations
        n_other_items = lengths[rows] - 1
        by_person = np.array([n_other_items == 0, n_other_items]) * weights[rows]
        sole_takers, other_items = by_person @ counted
        return np.array([squares, products_with_total, sole_takers, other_items])

    with block_threads() as mapper:
        takers, earned = np.sum(list(mapper(sum_points, blocks)), axis=0)
        included = takers > 0
        means = earned / np.where(included, takers, 1)
        deviation_sums = np.sum(list(mapper(sum_deviations, blocks)), axis=0)
    squares, products_with_total, sole_takers, other_items = deviation_sums

    whole = _AlphaSums(
        persons=weights @ (lengths > 0),
        cells=takers.sum(),
        pairs=other_items.sum(),
        squared_totals=weights @ sums**2,
        squares=squares.sum(),
    )
    without_item = _AlphaSums(
        persons=whole.persons - sole_takers,
        cells=whole.cells - takers,
        pairs=whole.pairs - 2 * other_items,
        squared_totals=whole.squared_totals - 2 * products_with_total + squares,
        squares=whole.squares - squares,
    )
    alpha, error_variance = _alpha(whole)
    alpha_if_dropped = np.where(included, _alpha(without_item)[0], np.nan)
    size = effective_size(weights[lengths > 0])
    sem = np.sqrt(error_variance * size / (size - 1)) if size > 1 else np.nan
    return Totals(weights, sums, lengths, included, means, alpha_if_dropped, float(alpha), float(sem))


class _AlphaSums(NamedTuple):
    """The weighted sums over people that alpha needs. Each is a number, or an array for several tests.

    persons         of one, for each person who has an item
    cells           of their numbers of items
    pairs           of their numbers of ordered pairs of items
    squared_totals  of the square of their total
    squares         of their squared deviations from the item means
    """

    persons: Floats
    cells: Floats
    pairs: Floats
    squared_totals: Floats
    squares: Floats


def _alpha(sums: _AlphaSums) -> tuple[Floats, Floats]:
    """Return Cronbach's alpha and the error variance of a total. Both are NaN if nobody has two items.

    With k the mean number of items that a person saw, v the items' mean variance and c their mean covariance,

        alpha = k c / (v + (k - 1) c)        error variance = k (v - c)
    """
    one_if_defined = np.where(sums.pairs > 1e-6, 1, np.nan)
    length = sums.cells / (sums.persons * one_if_defined)
    variance = sums.squares / (sums.cells * one_if_defined)
    covariance = (sums.squared_totals - sums.squares) / (sums.pairs * one_if_defined)
    denominator = variance + (length - 1) * covariance
    alpha = length * covariance / np.where(denominator > _NO_VARIANCE, denominator, np.nan)
    return alpha, np.maximum(length * (variance - covariance), 0)


# Single items and their options


def _item_columns(codes: Codes) -> Codes:
    """Return the codes as (items, persons), with the blanks that end a sheet marked as not reached.

    By the usual convention the first of those blanks was reached, and stays a blank.
    """
    columns = np.empty(codes.shape[::-1], dtype=np.int8)
    for rows in person_blocks(codes):
        columns[:, rows] = codes[rows].T

    # Going back from the last item, follow the people who have given no answer yet. Each blank of theirs
    # shows that their next blank was not the first of the run.
    unfinished = np.arange(len(codes))
    next_blank = np.full(len(codes), -1)
    for index in reversed(range(len(columns))):
        answers = columns[index, unfinished]
        is_blank = answers == Missing.BLANK
        blank_here = unfinished[is_blank]
        blank_later_too = blank_here[next_blank[blank_here] >= 0]
        columns[next_blank[blank_later_too], blank_later_too] = Missing.NOT_REACHED
        next_blank[blank_here] = index
        unfinished = unfinished[is_blank | (answers <= Missing.NOT_REACHED)]
        if not len(unfinished):
            break
    return columns


def _point_ranges(responses: Responses) -> Floats:
    """Return the least and the most points that each item can give, as (items, 2)."""
    ranges = np.tile([0.0, 1.0], (responses.n_items, 1))
    rating_items = [index for index, item in enumerate(responses.items) if item.weights]
    if rating_items:
        ranges[rating_items, 0] = _scale_ends(responses, rating_items, min)
        ranges[rating_items, 1] = _scale_ends(responses, rating_items, max)
    return ranges


def _scale_ends(
    responses: Responses, rating_items: list[int], extreme: Callable[[Sequence[float]], float]
) -> list[float]:
    """Return the points at one end of each rating item's scale, the `extreme` being `min` or `max`.

    An item lists only the categories that somebody chose, so it takes the end of the whole questionnaire.
    It keeps its own end if other items share that and many people chose it, as in a part on a shorter scale.
    """
    item_ends = [extreme(responses.items[index].weights) for index in rating_items]
    ratings_by_end: dict[float, list[int]] = defaultdict(list)
    for index, end in zip(rating_items, item_ends, strict=True):
        is_at_end = responses.items[index].points == end
        ratings_by_end[end].append(responses.counts[index][is_at_end].sum())

    real_ends = set()
    for end, ratings in ratings_by_end.items():
        if len(ratings) > 1 and sum(ratings) >= _RATINGS_AT_AN_END:
            real_ends.add(end)
    questionnaire_end = extreme(item_ends)
    return [end if end in real_ends else questionnaire_end for end in item_ends]


class _Tally(NamedTuple):
    """Sums over the people who were shown one item. Each is a table by code.

    people           their number
    weights          the sum of their case weights w
    squared_weights  the sum of w²
    rest             the sum of w times the rest score
    squared_rest     the sum of w times its square
    lower, upper     the sum of w over the lower group, and over the upper group
    """

    people: Floats
    weights: Floats
    squared_weights: Floats
    rest: Floats
    squared_rest: Floats
    lower: Floats
    upper: Floats


def _tally(column: Codes, points: Floats, totals: Totals, index: int, *, weighted: bool) -> _Tally:
    """Add up the answers in `column` (persons,) to the item at `index`, which has these `points` by code."""
    is_shown = column != Missing.NOT_SHOWN
    shown = slice(None) if is_shown.all() else np.flatnonzero(is_shown)
    codes = column[shown]
    weights = totals.weights[shown]

    rest_sums = totals.sums[shown]
    rest_lengths = totals.lengths[shown]
    if totals.included[index]:
        rest_sums = rest_sums - (points - totals.means[index]).take(codes)
        rest_lengths = rest_lengths - 1
    # Rounding makes equal scores tie, in whatever order they were summed.
    rest = np.round(rest_sums / np.maximum(rest_lengths, 1), 9)

    counted = ~np.isnan(points).take(codes)
    low, high = _tail_limits(rest[counted], weights[counted] if weighted else None)
    sums = np.zeros((len(points), len(_Tally._fields)))
    _sum_by_code(codes, weights, rest, low, high, sums)
    return _Tally(*sums.T)


def _tail_limits(rest: Floats, weights: Floats | None) -> tuple[float, float]:
    """Return the highest rest score of the lower group, and the lowest of the upper. `rest` is reordered."""
    if not len(rest):
        return np.nan, np.nan
    if weights is not None and weights.min() < weights.max():
        low, high = np.quantile(rest, [_TAIL, 1 - _TAIL], weights=weights, method="inverted_cdf")
        return low, high
    # Two partitions find these several times as fast as np.quantile.
    rank = int(_TAIL * (len(rest) - 1))
    rest.partition(rank)
    low = rest[rank]
    rest[rank:].partition(-1 - rank)
    return low, rest[-1 - rank]


@kernel
def _sum_by_code(codes: Codes, weights: Floats, rest: Floats, low: float, high: float, sums: Floats) -> None:
    """Add each person to `sums` (codes, 7), whose columns are the fields of `_Tally`."""
    for person in range(len(codes)):
        code = codes[person]
        weight = weights[person]
        score = rest[person]
        sums[code, 0] += 1
        sums[code, 1] += weight
        sums[code, 2] += weight * weight
        sums[code, 3] += weight * score
        sums[code, 4] += weight * score * score
        sums[code, 5] += weight * (score <= low)
        sums[code, 6] += weight * (score >= high)


def _item_statistics(
    shown: _Tally, points: Floats, *, mean: float, point_range: Floats, alpha_if_dropped: float
) -> ItemStatistics:
    """Work out an item's figures from the tally of those `shown` it, and its `points` by code.

    With z the standardised rest score, let c_k be the covariance of z with giving code k, and p_k that
    code's share. Then the option's correlation is c_k / sqrt(p_k (1 - p_k)), and the item's is

        item_rest = sum_k (points_k - mean) c_k / SD(points)
    """
    shares_of_shown = shown.weights / (shown.weights.sum() or np.nan)
    is_counted = ~np.isnan(points)
    counted = _Tally(*np.array(shown)[:, is_counted])
    total_weight = counted.weights.sum() or np.nan
    shares = counted.weights / total_weight

    rest_mean = counted.rest.sum() / total_weight
    rest_variance = counted.squared_rest.sum() / total_weight - rest_mean**2
    # If all rest scores are equal, there are no correlations and no upper or lower group.
    one_if_rest_varies = 1 if rest_variance > _NO_VARIANCE else np.nan
    rest_sd = np.sqrt(rest_variance * one_if_rest_varies)
    covariances = (counted.rest / total_weight - shares * rest_mean) / rest_sd

    option_variances = shares * (1 - shares)
    option_rest = covariances / np.sqrt(np.where(option_variances > 0, option_variances, np.nan))
    deviations = points[is_counted] - mean
    variance = shares @ deviations**2
    item_rest = deviations @ covariances / np.sqrt(variance) if variance > _NO_VARIANCE else np.nan

    options = slice(len(points) - len(Missing))
    least, most = point_range
    return ItemStatistics(
        shown=int(shown.people.sum()),
        counted=int(counted.people.sum()),
        effective=counted.weights.sum() ** 2 / (counted.squared_weights.sum() or 1),
        constant=bool(variance <= _NO_VARIANCE),
        difficulty=(mean - least) / (most - least or np.nan),
        mean=mean,
        item_rest=item_rest,
        alpha_if_dropped=alpha_if_dropped,
        omitted=shares_of_shown[Missing.BLANK],
        not_reached=shares_of_shown[Missing.NOT_REACHED],
        spoilt=shares_of_shown[Missing.MULTIPLE] + shares_of_shown[Missing.INVALID],
        counts=counted.people[options].astype(int),
        shares=shares[options],
        option_rest=option_rest[options],
        lower_shares=counted.lower[options] / (counted.lower.sum() * one_if_rest_varies),
        upper_shares=counted.upper[options] / (counted.upper.sum() * one_if_rest_varies),
    )
