"""The classical statistics of items and options."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from scipy.special import fdtri

from foilscope.arrays import Floats, Ints
from foilscope.diagnostics.totals import Totals, effective_size, item_columns
from foilscope.responses import Item, Missing, Responses

# Kelley's fraction for the upper and lower groups.
_TAIL = 0.27
# When this many ratings are in an item's last category and none lie beyond it, the scale ends there.
_RATINGS_AT_AN_END = 60


@dataclass(frozen=True)
class ItemStatistics:
    """Rates are shares of those shown the item. The arrays run over its options.

    `shown`, `counted` and `counts` are numbers of people. All else takes the case weights, and `effective`
    is what the `counted` people are worth under them.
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
    """Of those who answered anything.

    columns  (items, persons) their codes
    totals   of right answers, or of ratings
    graded   of the points as marked; the same object if there are no marks
    """

    columns: Ints
    totals: Totals
    graded: Totals
    items: list[ItemStatistics]


def classical_statistics(responses: Responses) -> Classical:
    columns = item_columns(responses.codes)
    weights = case_weights(responses)[responses.answered]
    totals = Totals.of_answers(responses.items, columns, weights, scale=responses.scale)
    graded, questions = totals, responses.item_names
    if responses.marks:
        graded = Totals.of_marks(responses.marks, responses.answered, weights)
        questions = list(responses.marks.questions)
    alphas = {name: graded.alpha_without(place) for place, name in enumerate(questions)}
    ranges = _point_ranges(responses)
    items = [
        _item_statistics(item, columns[place], totals, place, ranges[place], alphas.get(item.name, np.nan))
        for place, item in enumerate(responses.items)
    ]
    return Classical(columns, totals, graded, items)


def case_weights(responses: Responses) -> Floats:
    """(persons,) scaled to a mean of one among those who answered anything; ones if there are none."""
    if responses.case_weights is None:
        return np.ones(responses.n_persons)
    return responses.case_weights / responses.case_weights[responses.answered].mean()


def alpha_interval(alpha: float, n_persons: float, n_items: float) -> tuple[float, float]:
    """Feldt's 95% limits: (1 - true alpha) / (1 - alpha) is F with n - 1 and (n - 1)(k - 1) degrees."""
    low, high = 1 - (1 - alpha) * fdtri(n_persons - 1, (n_persons - 1) * (n_items - 1), [0.975, 0.025])
    return float(low), float(high)


def _item_statistics(
    item: Item, column: Ints, totals: Totals, place: int, ends: tuple[float, float], alpha_if_dropped: float
) -> ItemStatistics:
    n_options, scored = len(item.options), bool(totals.included[place])
    shown = np.flatnonzero(column != Missing.NOT_SHOWN)
    rates = _shares(column[shown], n_options, totals.weights[shown])

    rows, points = totals.points_of(place)
    codes, weights = column[rows], totals.weights[rows]
    rest = _standardised(totals.rest(place, rows, points), weights)
    # Each person's part in a correlation with the rest score.
    parts = weights * rest / (weights.sum() or np.nan)
    shares = _shares(codes, n_options, weights)[:n_options]
    spreads = np.sqrt(shares * (1 - shares))
    lower, upper = _tail_shares(codes, rest, weights, n_options)
    mean = totals.means[place] if scored else np.nan
    return ItemStatistics(
        shown=len(shown),
        counted=len(rows),
        effective=effective_size(weights),
        constant=scored and totals.squares[place] < 1e-12,
        difficulty=(mean - ends[0]) / (ends[1] - ends[0] or np.nan),
        mean=mean,
        item_rest=float(_standardised(points, weights) @ parts) if scored else np.nan,
        alpha_if_dropped=alpha_if_dropped,
        omitted=rates[Missing.BLANK],
        not_reached=rates[Missing.NOT_REACHED],
        spoilt=rates[Missing.MULTIPLE] + rates[Missing.INVALID],
        counts=_tally(codes, n_options)[:n_options],
        shares=shares,
        option_rest=_tally(codes, n_options, parts)[:n_options] / np.where(spreads > 0, spreads, np.nan),
        lower_shares=lower,
        upper_shares=upper,
    )


def _point_ranges(responses: Responses) -> list[tuple[float, float]]:
    """Each item's least and most points.

    A rating item lists only the categories that somebody chose, so it takes the ends of the whole
    questionnaire. It keeps an end of its own that other items share and that many people chose.
    """
    rated = [place for place, item in enumerate(responses.items) if item.weights]
    ranges = np.tile([0.0, 1.0], (responses.n_items, 1))
    for side, extreme in enumerate((min, max) if rated else ()):
        at_end: dict[float, list[int]] = defaultdict(list)
        own_ends = [extreme(responses.items[place].weights) for place in rated]
        for place, end in zip(rated, own_ends, strict=True):
            at_end[end].append(responses.counts[place][responses.items[place].points == end].sum())
        for place, end in zip(rated, own_ends, strict=True):
            is_real = len(at_end[end]) > 1 and sum(at_end[end]) >= _RATINGS_AT_AN_END
            ranges[place, side] = end if is_real else extreme(own_ends)
    return [(low, high) for low, high in ranges]


def _standardised(values: Floats, weights: Floats) -> Floats:
    """Mean 0 and variance 1, or all missing if the values do not vary."""
    if not len(values) or np.ptp(values) < 1e-8:
        return np.full(len(values), np.nan)
    centred = values - weights @ values / weights.sum()
    return centred / np.sqrt(weights @ centred**2 / weights.sum())


def _tally(codes: Ints, n_options: int, weights: Floats | None = None) -> Floats:
    """Totals by code, ordered so that a `Missing` value indexes its own."""
    shifted = np.bincount(codes + len(Missing), weights, minlength=n_options + len(Missing))
    return np.concatenate([shifted[len(Missing) :], shifted[: len(Missing)]])


def _shares(codes: Ints, n_options: int, weights: Floats) -> Floats:
    tally = _tally(codes, n_options, weights)
    return tally / (tally.sum() or np.nan)


def _tail_shares(codes: Ints, rest: Floats, weights: Floats, n_options: int) -> tuple[Floats, Floats]:
    """Each option's share in the lower and in the upper group."""
    if not len(rest) or np.isnan(rest[0]):
        return np.full(n_options, np.nan), np.full(n_options, np.nan)
    if weights.min() < weights.max():
        low, high = np.quantile(rest, [_TAIL, 1 - _TAIL], weights=weights, method="inverted_cdf")
    else:
        low, high = np.quantile(rest, [_TAIL, 1 - _TAIL])
    lower, upper = (_shares(codes[tail], n_options, weights[tail]) for tail in (rest <= low, rest >= high))
    return lower[:n_options], upper[:n_options]
