"""What could have been detected: an approximation from the number of people and the options' popularity.

It is for a test's only misconception, on the most chosen distractors of typical items. A set of s options is
found when its log-likelihood ratio L outweighs the prior log odds A against it. Under the set, sqrt(2 L + s)
is about normal with an SD of one, so it is found about two times in three if on average

    L >= ((sqrt(2 A) + margin)^2 - s) / 2.

L is the number of people who answered both of two items, times `_divergence`.
"""

import numpy as np
import pandas as pd
from scipy.special import gammaln

from foilscope.arrays import Floats
from foilscope.misconceptions.sample import Searched, to_two_digits
from foilscope.misconceptions.sampler import FEWEST_ITEMS, LEAST_SLOPE

# The numbers of options s that the table has rows for.
_SIZES = (3, 4, 6)
# The note on finding nothing speaks of this size, or of a smaller one if the test has too few items.
_SIZE_IN_NOTE = 4
# The slopes that are tried.
_SLOPES = np.arange(LEAST_SLOPE + 0.05, 3.01, 0.05).round(2)
# The slope for which the number of people is given.
_TYPICAL_SLOPE = 1.25
# The log odds beforehand that a test has a misconception of one given size, where it shows no other.
_LOG_ODDS_OF_ONE = -3.5
# An item's most chosen distractor is about this many times as likely to be a member as the average one.
_POPULARITY = 2
# The formula's margin. It was set by simulation, so that about two in three are found.
_MARGIN = 1.1
# The logistic curve flattens large slopes: a slope a acts as a / sqrt(1 + this * a^2).
_FLATTENING = 0.3
# No two options' residuals are taken to correlate more than this.
_MOST_CORRELATION = 0.9


def detectable(searched: Searched) -> pd.DataFrame:
    """Tabulate what the `searched` sheets could show, with a row for each size of set.

    n_options      s
    least_slope    the least slope that would probably be found, or NaN if that is over 3
    people_needed  how many people a slope of 1.25 needs
    """
    categories = searched.categories
    sheets = searched.sheets
    # Category 1 is an item's most chosen distractor. On an item with no other, an idea looks like a topic.
    has_distractor = categories.by_item(categories.is_distractor)[:, 1]
    items = np.flatnonzero(has_distractor & (categories.n_options > 2))
    chances = np.exp(sheets.log_curves[items, 1])
    variances = np.sort(chances * (1 - chances) @ sheets.posterior.mean(axis=0))
    n_answered = (sheets.choices[:, items] >= 0).sum(axis=1)

    rows = []
    for size in _SIZES:
        if size > len(items):
            break
        middle = (len(items) - size) // 2
        variance = variances[middle : middle + size].mean()
        n_with_both = (n_answered * (n_answered - 1)).sum() / (len(items) * (len(items) - 1))
        needed = _ratio_needed(searched, size, n_items=len(items))

        large_enough = _SLOPES[n_with_both * _divergence(_SLOPES, variance, size) >= needed]
        least_slope = large_enough[0] if len(large_enough) else np.nan
        if_typical = n_with_both * _divergence(np.array(_TYPICAL_SLOPE), variance, size)
        people_needed = len(sheets) * needed / max(float(if_typical), 1e-6)
        rows.append((size, least_slope, to_two_digits(people_needed)))
    return pd.DataFrame(rows, columns=["n_options", "least_slope", "people_needed"])


def _ratio_needed(searched: Searched, size: int, n_items: int) -> float:
    """Return the module's bound on L for a set of this `size`, where `n_items` items can have a member.

    Each member is picked with the chance w, in any order, and fitting its slope costs half a nat:

        A = s / 2 - log(odds of a set of this size * s! * w^s)
    """
    categories = searched.categories
    chance_picked = min(_POPULARITY / categories.is_distractor.sum(), 1 / n_items)
    log_chance_picked = np.log(chance_picked) + np.log(categories.share_searched)
    log_prior_odds = _LOG_ODDS_OF_ONE + gammaln(size + 1) + size * log_chance_picked
    log_odds_against = size / 2 - log_prior_odds
    return ((np.sqrt(2 * log_odds_against) + _MARGIN) ** 2 - size) / 2


def _divergence(slope: Floats, variance: float, size: int) -> Floats:
    """Return the log-likelihood ratio per person, -log det(R) / 2, treating the options' residuals as normal.

    R is (size, size), with a common correlation of about variance * slope^2. The `variance` is p (1 - p) for
    an option's chance p. The result has the shape of `slope`.
    """
    effective_square = slope**2 / (1 + _FLATTENING * slope**2)
    correlation = np.minimum(variance * effective_square, _MOST_CORRELATION)
    log_determinant = (size - 1) * np.log1p(-correlation) + np.log1p((size - 1) * correlation)
    return -log_determinant / 2


def what_could_show(limits: pd.DataFrame) -> str:
    """Put the `limits`, a table from `detectable`, into a sentence for a test in which nothing was found."""
    if limits.empty:
        return f"One shows only across {FEWEST_ITEMS} items or more that have several wrong answers."
    size, slope, people = limits[limits["n_options"] <= _SIZE_IN_NOTE].iloc[-1]
    moderate = f"a moderate one (slope {_TYPICAL_SLOPE}) needs about {people:,.0f} people"
    if np.isnan(slope):
        return (
            f"Even a strong one on {size:.0f} popular wrong options could be missed at this size; {moderate}."
        )
    return (
        f"One on {size:.0f} popular wrong options would probably have shown if its slope were {slope:.2f} "
        f"or more, unless nearly everyone or just the weakest hold it; {moderate}."
    )
