"""The classical statistics of items and options, which docs/flags.md defines.

An item's *rest score* is each person's mean deviation from the item means, over their other items. Where all
saw all items, it is the textbook's total less the item, up to a linear map.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from foilscope.arrays import Floats, Ints
from foilscope.core.compiled import kernel
from foilscope.core.layout import person_blocks
from foilscope.diagnostics.totals import Totals, case_weights, points_by_code
from foilscope.parallel import block_threads
from foilscope.responses import Missing, Responses

# The share of people in the upper group, and in the lower: Kelley's fraction.
_TAIL = 0.27
# A rating scale ends at a category if it has this many ratings and none lie beyond it.
_RATINGS_AT_AN_END = 60
# A variance under this is rounding error.
_NO_VARIANCE = 1e-12


@dataclass(frozen=True)
class ItemStatistics:
    """One item's figures. Those that the data do not define are NaN.

    shown, counted  the numbers of people who were shown it, and whose answer or blank counts in its figures
    effective       what the counted people are worth under the case weights, which all shares and means take
    constant        whether they all earned the same points
    mean            of their points; `difficulty` is its place between the least and the most possible
    omitted, not_reached, spoilt  shares of those shown the item

    counts, shares              (options,) the number and the share who chose each option
    option_rest                 (options,) the correlation of choosing it with the rest score
    lower_shares, upper_shares  (options,) its share in the lower and in the upper group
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
    counts: Ints
    shares: Floats
    option_rest: Floats
    lower_shares: Floats
    upper_shares: Floats


@dataclass(frozen=True)
class Classical:
    """The figures of those who answered anything.

    totals  of right answers, or of ratings
    graded  of the points as marked; the same object if there are no marks
    """

    totals: Totals
    graded: Totals
    items: list[ItemStatistics]


def classical_statistics(responses: Responses) -> Classical:
    """The totals of these responses, and the figures of each item."""
    answered = responses.answered
    codes = responses.codes if answered.all() else responses.codes[answered]
    weights = case_weights(responses)[answered]
    totals = Totals.of_answers(responses.items, codes, weights, scale=responses.scale)
    graded, questions = totals, responses.item_names
    if responses.marks:
        graded = Totals.of_marks(responses.marks, answered, weights)
        questions = list(responses.marks.questions)
    alphas = dict(zip(questions, graded.alpha_if_dropped.tolist(), strict=True))
    columns, ranges = _item_columns(codes), _point_ranges(responses)

    def statistics(place: int) -> ItemStatistics:
        item = responses.items[place]
        points = points_by_code(item, scale=responses.scale)
        tally = _tally(columns[place], points, totals, place, weighted=responses.case_weights is not None)
        mean = totals.means[place] if totals.included[place] else np.nan
        return _item_statistics(tally, points, mean, ranges[place], alphas.get(item.name, np.nan))

    with block_threads() as mapper:
        return Classical(totals, graded, list(mapper(statistics, range(responses.n_items))))


def _item_columns(codes: Ints) -> Ints:
    """The codes as (items, persons), with the blanks that end a sheet marked as not reached.

    By the usual convention the first of those blanks was reached, and omitted.
    """
    columns = np.empty(codes.shape[::-1], dtype=np.int8)
    for rows in person_blocks(codes):
        columns[:, rows] = codes[rows].T

    # Going back from the last item, follow the people who have given no answer yet.
    unfinished = np.arange(len(codes))
    next_blank = np.full(len(codes), -1)
    for place in reversed(range(len(columns))):
        own = columns[place, unfinished]
        blank = unfinished[own == Missing.BLANK]
        with_later_blank = blank[next_blank[blank] >= 0]
        columns[next_blank[with_later_blank], with_later_blank] = Missing.NOT_REACHED
        next_blank[blank] = place
        unfinished = unfinished[(own == Missing.BLANK) | (own <= Missing.NOT_REACHED)]
        if not len(unfinished):
            break
    return columns


def _tally(column: Ints, points: Floats, totals: Totals, place: int, *, weighted: bool) -> Floats:
    """(7, codes): the sums of `_sum_by_code` over the people who were shown the item at this place."""
    is_shown = column != Missing.NOT_SHOWN
    shown = slice(None) if is_shown.all() else np.flatnonzero(is_shown)
    codes, weights = column[shown], totals.weights[shown]
    sums, n_items = totals.sums[shown], totals.counts[shown]
    if totals.included[place]:
        sums = sums - (points - totals.means[place]).take(codes)
        n_items = n_items - 1
    # Rounding makes equal scores tie, in whatever order they were summed.
    rest = np.round(sums / np.maximum(n_items, 1), 9)

    counted = ~np.isnan(points).take(codes)
    low, high = _tail_limits(rest[counted], weights[counted] if weighted else None)
    tally = np.zeros((len(points), 7))
    _sum_by_code(codes, weights, rest, low, high, tally)
    return tally.T


def _tail_limits(rest: Floats, weights: Floats | None) -> tuple[float, float]:
    """The highest rest score of the lower group, and the lowest of the upper. `rest` is reordered."""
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
def _sum_by_code(codes: Ints, weights: Floats, rest: Floats, low: float, high: float, sums: Floats) -> None:
    """Add up, for each code: 1, w, w², w rest, w rest², and w in the lower and in the upper group."""
    for person in range(len(codes)):
        code, weight, score = codes[person], weights[person], rest[person]
        sums[code, 0] += 1
        sums[code, 1] += weight
        sums[code, 2] += weight * weight
        sums[code, 3] += weight * score
        sums[code, 4] += weight * score * score
        sums[code, 5] += weight * (score <= low)
        sums[code, 6] += weight * (score >= high)


def _item_statistics(
    tally: Floats, points: Floats, mean: float, ends: tuple[float, float], alpha_if_dropped: float
) -> ItemStatistics:
    """From an item's tally (7, codes), its points (codes,), their mean and their least and most possible."""
    n_options = len(points) - len(Missing)
    rates = tally[1] / (tally[1].sum() or np.nan)

    # The options come first among the codes that count.
    counts_in = ~np.isnan(points)
    people, weights, squared_weights, rest_sums, rest_squares, lower, upper = tally[:, counts_in]
    total_weight = weights.sum() or np.nan
    shares = weights / total_weight
    rest_mean = rest_sums.sum() / total_weight
    rest_variance = rest_squares.sum() / total_weight - rest_mean**2
    rest_varies = 1 if rest_variance > _NO_VARIANCE else np.nan

    # The covariance of giving each code with the standardised rest score.
    covariances = (rest_sums / total_weight - shares * rest_mean) / np.sqrt(rest_variance * rest_varies)
    option_variances = shares * (1 - shares)
    option_rest = covariances / np.sqrt(np.where(option_variances > 0, option_variances, np.nan))
    deviations = points[counts_in] - mean
    variance = shares @ deviations**2
    item_rest = deviations @ covariances / np.sqrt(variance) if variance > _NO_VARIANCE else np.nan

    least, most = ends
    return ItemStatistics(
        shown=int(tally[0].sum()),
        counted=int(people.sum()),
        effective=weights.sum() ** 2 / (squared_weights.sum() or 1),
        constant=bool(variance <= _NO_VARIANCE),
        difficulty=(mean - least) / (most - least or np.nan),
        mean=mean,
        item_rest=item_rest,
        alpha_if_dropped=alpha_if_dropped,
        omitted=rates[Missing.BLANK],
        not_reached=rates[Missing.NOT_REACHED],
        spoilt=rates[Missing.MULTIPLE] + rates[Missing.INVALID],
        counts=people[:n_options].astype(int),
        shares=shares[:n_options],
        option_rest=option_rest[:n_options],
        lower_shares=lower[:n_options] / (lower.sum() * rest_varies),
        upper_shares=upper[:n_options] / (upper.sum() * rest_varies),
    )


def _point_ranges(responses: Responses) -> list[tuple[float, float]]:
    """Each item's least and most points.

    A rating item lists only the categories that somebody chose, so it takes the ends of the whole
    questionnaire. It keeps an end of its own that other items share and that many people chose.
    """
    rated = [place for place, item in enumerate(responses.items) if item.weights]
    ranges = np.tile([0.0, 1.0], (responses.n_items, 1))
    for side, extreme in enumerate((min, max) if rated else ()):
        own_ends = [extreme(responses.items[place].weights) for place in rated]
        ratings_at: dict[float, list[int]] = defaultdict(list)
        for place, end in zip(rated, own_ends, strict=True):
            ratings_at[end].append(responses.counts[place][responses.items[place].points == end].sum())
        for place, end in zip(rated, own_ends, strict=True):
            is_real = len(ratings_at[end]) > 1 and sum(ratings_at[end]) >= _RATINGS_AT_AN_END
            ranges[place, side] = end if is_real else extreme(own_ends)
    return [(low, high) for low, high in ranges]
