"""Notes on what the figures leave out, and on what these data cannot show."""

from collections.abc import Iterator, Sequence

import numpy as np

from foilscope.diagnostics.flags import Flag
from foilscope.diagnostics.keys import KeyPosterior, Mismatch
from foilscope.diagnostics.totals import Totals, effective_size
from foilscope.diagnostics.verdicts import FEW_PEOPLE, typical_audience
from foilscope.notes import Note
from foilscope.responses import Responses

# Below this mastery, lures that pose as keys are commoner than wrong keys, so that few keys can be flagged.
_LEAST_MASTERY = 0.55
# Wrong keys count as one slip if this many of them, and this share of those in their stretch, propose a
# neighbour's key. One in three does so by chance.
_FEWEST_SLIPPED, _SLIPPED_SHARE = 4, 0.8

ROUTING_LOST = Note(
    "weak_trait",
    "Items were chosen to suit each person, but the fitted scores do not follow which items people were "
    "given. Do not rely on the curves or scores. Items that only some people saw could not be checked.",
)


def figure_notes(responses: Responses, totals: Totals) -> Iterator[Note]:
    """Who and what the classical figures leave out, given the `totals` as graded."""
    n_persons = len(totals.counts)
    if absent := responses.n_persons - n_persons:
        message = (
            f"Rows with no answers are left out of the statistics: {absent:,} of {responses.n_persons:,}."
        )
        yield Note("no_answers", message)
    if responses.case_weights is not None:
        yield Note(
            "weighted_figures",
            f"Means, shares, correlations and alpha take the case weights, under which the {n_persons:,} "
            f"people are worth {effective_size(totals.weights):,.0f}. The checks of keys, fit, pairs and "
            "groups count each person once.",
        )
    if not responses.scored:
        yield Note("no_key", "Without a key there is no difficulty, discrimination or alpha to report.")
    elif not responses.scale and (totals.forms_differ or np.ptp(totals.counts) > 0):
        yield Note(
            "unequal_forms",
            "People saw different items, so compare their expected scores, not their sum scores. "
            f"Alpha and the standard error are for {totals.counts.mean():.0f} items, the average. Alpha and "
            "the item-rest correlations come out too low if items were chosen to suit each person.",
        )


def mismatch_notes(mismatch: Mismatch) -> Iterator[Note]:
    """The warning that the whole key is in doubt, and what follows from it."""
    yield Note(
        "key_doubt",
        f"The key seems not to belong to these answers. People got {mismatch.right:.0%} right, where "
        f"guessing gives {mismatch.chance:.0%}. On {mismatch.outvoted:,} of {mismatch.n_items:,} items "
        "they favoured another option, and their favourites make a more consistent test than the key "
        "does. Before you use any score, make sure that the key belongs to this version of the test. If "
        "it does, the test was far too hard for these people.",
    )
    yield Note("keys_unchecked", "No single item is judged while the whole key is in doubt.")


def slip_notes(responses: Responses, flags: Sequence[Flag]) -> Iterator[Note]:
    """The warning that a stretch of the key has slipped by one item, as when an entry was left out."""
    items = responses.items
    places = {item.name: place for place, item in enumerate(items)}
    proposed = {places[flag.item]: flag.option for flag in flags if flag.flag == "wrong_key"}
    for step, neighbour in ((-1, "before"), (1, "after")):
        slipped = [
            place
            for place, option in sorted(proposed.items())
            if 0 <= place + step < len(items) and option in items[place + step].key
        ]
        if len(slipped) < _FEWEST_SLIPPED:
            continue
        stretch = range(slipped[0], slipped[-1] + 1)
        n_flagged = sum(place in proposed for place in stretch)
        if len(slipped) >= _SLIPPED_SHARE * n_flagged and 2 * len(slipped) >= len(stretch):
            yield Note(
                "key_slip",
                f"The key seems to have slipped by one item, from about {items[stretch[0]].name} to "
                f"{items[stretch[-1]].name}. On {len(slipped):,} items there, the likely right answer is the "
                f"key of the item {neighbour}. Compare that whole stretch of the key with the test, the "
                "items without a flag included.",
            )


def power_notes(responses: Responses, keys: KeyPosterior) -> Iterator[Note]:
    """What a lack of flags does not show."""
    audience = typical_audience(responses)
    has_distractors = any(set(item.options) - {*item.key, item.pooled} for item in responses.items)
    if responses.key and not has_distractors:
        yield Note(
            "keys_unchecked", "The file does not say which wrong answers were given, so no key is checked."
        )
    elif responses.key and not keys.judged.any():
        yield Note("keys_unchecked", "There are too few people or items to check the key.")
    elif keys.mastery < _LEAST_MASTERY:
        yield Note(
            "keys_unchecked",
            f"Even the strongest people get only about {keys.mastery:.0%} right, too little to tell a wrong "
            "key from a common misconception, unless nearly all of them chose one option. If that is lower "
            "than you expect, make sure that the key belongs to this version of the test.",
        )
    elif responses.scored and audience < FEW_PEOPLE:
        yield Note(
            "few_people_for_flags",
            f"With {audience} answers to a typical item, only glaring faults can be told from chance. An "
            "item without a flag may still be faulty.",
        )
