"""The items of a long test on which the search is run.

The sampler's cost follows all the answers that it is given, but a misconception lies on a few items. One pass
over the pairs of options shows which items could carry one, and the model's prior allows for that selection.
"""

import numpy as np

from foilscope.arrays import Floats, Ints
from foilscope.core.pairs import pair_counts
from foilscope.misconceptions.categories import Categories

# This leaves room for about 25 misconceptions that share no item.
MOST_ITEMS = 120
# An option with nearly all of its item's errors has a variance near zero, which would inflate its residuals.
_LEAST_VARIANCE = 0.05


def shortlist(categories: Categories, choices: Ints, required: Ints) -> Ints:
    """The positions in the test of the `required` items, and of those whose distractors go most with others.

    `choices` is (persons, modelled items). A misconception spans three items or more, so an option's merit
    is the sum of its two largest associations with options of other items.
    """
    counts = pair_counts(choices, categories.n_options)
    merits = np.array([_merit(counts, categories, place) for place in range(len(categories.items))])
    merits[np.isin(categories.items, required)] = np.inf
    best = np.argsort(-merits, kind="stable")[: max(MOST_ITEMS, len(required))]
    return categories.items[np.sort(best)]


def _merit(counts: Floats, categories: Categories, place: int) -> float:
    """Of the item's best distractor, from `counts` (categories, categories) of the people who chose both.

    Among the people who are wrong on both items, ability says little about which wrong answers they give. Two
    distractors are therefore expected together E = row total * column total / grand total times. Their
    association is the Freeman-Tukey residual sqrt(O) + sqrt(O + 1) - sqrt(4 E + 1), which is about normal
    even for small counts, over its SD of sqrt((1 - row's share) (1 - column's share)). Without that divisor
    the most popular distractors would be passed over.
    """
    is_own, starts = categories.place == place, np.flatnonzero(categories.is_key)
    is_other = categories.is_distractor & ~is_own
    observed = counts[is_own & categories.is_distractor] * is_other
    row_totals = np.add.reduceat(observed, starts, axis=1)[:, categories.place]
    grand_totals = np.maximum(row_totals.sum(axis=0), 1)
    row_shares = row_totals / grand_totals
    column_totals = observed.sum(axis=0)
    expected = row_shares * column_totals
    variances = (1 - row_shares) * (1 - column_totals / grand_totals)
    residuals = np.sqrt(observed) + np.sqrt(observed + 1) - np.sqrt(4 * expected + 1)
    residuals /= np.sqrt(np.maximum(variances, _LEAST_VARIANCE))
    two_largest = np.partition(residuals, -2, axis=1)[:, -2:]
    return float(two_largest.sum(axis=1).max(initial=0))
