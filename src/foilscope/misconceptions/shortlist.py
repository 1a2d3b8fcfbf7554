"""The items of a long test on which the search is run.

The sampler's cost follows all the answers that it is given, but a misconception lies on a few items. One pass
over the pairs of options shows which items could carry one, and the model's prior allows for that selection.
"""

import numpy as np

from foilscope.arrays import Codes, Floats, Indices
from foilscope.core.pairs import pair_counts
from foilscope.misconceptions.categories import Categories

# The search takes this many items, which leaves room for about 25 misconceptions that share no item.
MOST_ITEMS = 120
# No residual's variance is taken to be lower. That of an option with nearly all of its item's errors is near
# zero, which would inflate its residuals.
_LEAST_VARIANCE = 0.05


def shortlist(categories: Categories, choices: Codes, required: Indices) -> Indices:
    """Return the positions in the test of the items whose distractors go most with those of other items.

    categories  those of the whole test
    choices     (persons, modelled items)
    required    positions of items that are taken in any case
    """
    counts = pair_counts(choices, categories.n_options)
    merits = np.empty(len(categories.items))
    for item in range(len(merits)):
        # A misconception spans three items or more, so a distractor needs two partners.
        residuals = _associations(counts, categories, item)
        two_largest = np.partition(residuals, -2, axis=1)[:, -2:]
        merits[item] = two_largest.sum(axis=1).max(initial=0)
    merits[np.isin(categories.items, required)] = np.inf

    n_taken = max(MOST_ITEMS, len(required))
    best = np.argsort(-merits, kind="stable")[:n_taken]
    return categories.items[np.sort(best)]


def _associations(counts: Floats, categories: Categories, item: int) -> Floats:
    """Return how strongly each distractor of an item goes with each other one, as (distractors, categories).

    Among the people who are wrong on both items, ability says little about which wrong answers they give. In
    the table of those people, two distractors are therefore expected together E = row total * column total /
    grand total times. With O observed, their association is the standardised Freeman-Tukey residual

        (sqrt(O) + sqrt(O + 1) - sqrt(4 E + 1)) / sqrt((1 - row's share) (1 - column's share)),

    which is about normal even for small counts. Without the divisor, popular distractors would be passed
    over.

    counts  (categories, categories) the people who chose both
    item    a position among the modelled items
    """
    is_of_item = categories.modelled_item == item
    is_row = categories.is_distractor & is_of_item
    is_column = categories.is_distractor & ~is_of_item
    observed = counts[is_row] * is_column

    # Every other item has a table of its own, whose totals are repeated for each of its columns.
    first_categories = np.flatnonzero(categories.is_key)
    row_totals = np.add.reduceat(observed, first_categories, axis=1)[:, categories.modelled_item]
    column_totals = observed.sum(axis=0)
    grand_totals = np.maximum(row_totals.sum(axis=0), 1)
    row_shares = row_totals / grand_totals
    column_shares = column_totals / grand_totals

    expected = row_shares * column_totals
    residuals = np.sqrt(observed) + np.sqrt(observed + 1) - np.sqrt(4 * expected + 1)
    variances = (1 - row_shares) * (1 - column_shares)
    return residuals / np.sqrt(np.maximum(variances, _LEAST_VARIANCE))
