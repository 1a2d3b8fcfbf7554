"""Faults of the key as a whole: it belongs to another test, or a stretch of it has slipped by one item.

The posterior judges each key by the abilities that the other keys give. So it cannot see that all of them are
wrong, and it reports a slip as many separate faults.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from foilscope.arrays import Counts
from foilscope.diagnostics.classical import Classical, answer_totals
from foilscope.diagnostics.keys.priors import MIN_ITEMS, MIN_PERSONS
from foilscope.notes import Note
from foilscope.responses import Item, Responses

# The mean score is near chance if it is under this share of the way from chance to full marks.
_NEAR_CHANCE = 0.2
# The alpha that the most popular options must reach when scored as right, to look like some test's key.
_LEAST_POPULAR_ALPHA = 0.4
# The error, 1 - alpha, must be this many times as large under the given key as under those options.
_LEAST_ERROR_RATIO = 1.25
# An alpha of this much under the given key clears it. On a pretest the lures are popular and consistent too,
# but there the key still makes a test of sorts.
_PRETEST_ALPHA = 0.25
# The alpha that clears the key if the popular options draw most answers, as a pretest's lures seldom do.
_PRETEST_ALPHA_AGAINST_A_MAJORITY = 0.6

# The fewest wrong keys that must propose their neighbour's key for a slip. One in three does so by chance.
_FEWEST_SLIPPED = 4
# The least share that those must be of all the wrong keys in their stretch.
_SLIPPED_SHARE_OF_WRONG_KEYS = 0.8
# The least share that they must be of the stretch's items, so that scattered faults make no slip.
_SLIPPED_SHARE_OF_ITEMS = 0.5


def mismatch_notes(responses: Responses, classical: Classical) -> list[Note]:
    """Return the warnings that the key seems to be another test's, or an empty list if it does not.

    responses  the answers
    classical  their classical figures

    Under another test's key the scores are near chance, and the most popular options make a far more
    consistent test. A hard test also has scores near chance, but its popular options make no better a test.
    """
    totals = classical.totals
    keyed = [index for index, item in enumerate(responses.items) if item.key and totals.included[index]]
    if len(keyed) < MIN_ITEMS or totals.n_persons < MIN_PERSONS:
        return []
    share_right = totals.means[keyed].mean()
    chance = np.mean([responses.items[index].is_key.mean() for index in keyed])
    if share_right >= chance + _NEAR_CHANCE * (1 - chance):
        return []

    rekeyed = list(responses.items)
    for index in keyed:
        rekeyed[index] = _keyed_by_popularity(responses.items[index], classical.items[index].counts)
    popular = answer_totals(rekeyed, responses.codes[responses.answered], totals.weights, scale=False)

    alpha = np.nan_to_num(totals.alpha)
    popular_have_majority = popular.means[keyed].mean() > 0.5
    clearing_alpha = _PRETEST_ALPHA_AGAINST_A_MAJORITY if popular_have_majority else _PRETEST_ALPHA
    popular_make_a_test = popular.alpha >= _LEAST_POPULAR_ALPHA
    popular_do_better = 1 - alpha >= _LEAST_ERROR_RATIO * (1 - popular.alpha)
    if alpha >= clearing_alpha or not (popular_make_a_test and popular_do_better):
        return []

    n_outvoted = sum(rekeyed[index].key != responses.items[index].key for index in keyed)
    warning = Note(
        "key_doubt",
        f"The key seems not to belong to these answers. People got {share_right:.0%} right, where "
        f"guessing gives {chance:.0%}. On {n_outvoted:,} of {len(keyed):,} items "
        "they favoured another option, and their favourites make a more consistent test than the key "
        "does. Before you use any score, make sure that the key belongs to this version of the test. If "
        "it does, the test was far too hard for these people.",
    )
    return [warning, Note("keys_unchecked", "No single item is judged while the whole key is in doubt.")]


def _keyed_by_popularity(item: Item, counts: Counts) -> Item:
    """Return the item with its most chosen option as its key, unless a key is as popular as any."""
    if counts.max() == counts[item.is_key].max():
        return item
    favourites = np.array(item.options)[counts == counts.max()]
    return replace(item, key=tuple(favourites.tolist()))


def slip_notes(items: Sequence[Item], new_keys: Mapping[str, str]) -> Iterator[Note]:
    """Yield a warning if a stretch of the key has slipped by one item, as when an entry was left out.

    items     the test's items, in the order of the key
    new_keys  item name -> the option that is probably right, for each item flagged `wrong_key`
    """
    miskeyed = [index for index, item in enumerate(items) if item.name in new_keys]
    for step, direction in ((-1, "before"), (1, "after")):
        slipped = []
        for index in miskeyed:
            has_neighbour = 0 <= index + step < len(items)
            if has_neighbour and new_keys[items[index].name] in items[index + step].key:
                slipped.append(index)
        if len(slipped) < _FEWEST_SLIPPED:
            continue

        stretch = items[slipped[0] : slipped[-1] + 1]
        n_miskeyed = sum(item.name in new_keys for item in stretch)
        explains_the_faults = len(slipped) >= _SLIPPED_SHARE_OF_WRONG_KEYS * n_miskeyed
        fills_the_stretch = len(slipped) >= _SLIPPED_SHARE_OF_ITEMS * len(stretch)
        if explains_the_faults and fills_the_stretch:
            yield Note(
                "key_slip",
                f"The key seems to have slipped by one item, from about {stretch[0].name} to "
                f"{stretch[-1].name}. On {len(slipped):,} items there, the likely right answer is the "
                f"key of the item {direction}. Compare that whole stretch of the key with the test, the "
                "items without a flag included.",
            )
