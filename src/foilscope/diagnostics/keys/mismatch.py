"""Whether the key as a whole belongs to these answers.

The key model judges each key by abilities from the others, so it cannot see that all of them are wrong.
"""

from dataclasses import dataclass, replace

import numpy as np

from foilscope.diagnostics.classical import Classical
from foilscope.diagnostics.keys.hypotheses import MIN_ITEMS, MIN_PERSONS
from foilscope.diagnostics.totals import Totals
from foilscope.responses import Responses

# Scores count as near chance within this share of the way from chance to full marks.
_NEAR_CHANCE = 0.2
# Scored as right, the most popular options must reach this alpha, with this many times less error.
_LEAST_ALPHA = 0.4
_LESS_ERROR = 1.25
# On a pretest the lures are popular and consistent too, but there the key still makes a test of sorts. This
# alpha under the key spares it, or the higher one where the popular options draw most of the answers.
_PRETEST_ALPHA = 0.25
_PRETEST_ALPHA_AGAINST_A_MAJORITY = 0.6


@dataclass(frozen=True)
class Mismatch:
    """The mean share right, the share that guessing gives, and the items whose favourite is not the key."""

    right: float
    chance: float
    outvoted: int
    n_items: int


def key_mismatch(responses: Responses, classical: Classical) -> Mismatch | None:
    """The evidence that the key is another test's, given the responses' `classical` figures; or None.

    A hard test also has scores near chance, but its most popular answers make no better a test.
    """
    items, totals = responses.items, classical.totals
    keyed = [place for place, item in enumerate(items) if item.key and totals.included[place]]
    if len(keyed) < MIN_ITEMS or len(totals.counts) < MIN_PERSONS:
        return None
    right = totals.means[keyed].mean()
    chance = np.mean([items[place].is_key.mean() for place in keyed])
    if right >= chance + _NEAR_CHANCE * (1 - chance):
        return None

    rekeyed, outvoted = list(items), 0
    for place in keyed:
        item, counts = items[place], classical.items[place].counts
        counts = np.where(np.array(item.options) == item.pooled, 0, counts)
        if counts.max() > counts[item.is_key].max():
            rekeyed[place] = replace(item, key=tuple(np.array(item.options)[counts == counts.max()].tolist()))
            outvoted += 1
    popular = Totals.of_answers(rekeyed, responses.codes[responses.answered], totals.weights, scale=False)

    alpha = np.nan_to_num(totals.alpha)
    majority = popular.means[keyed].mean() > 0.5
    if alpha >= (_PRETEST_ALPHA_AGAINST_A_MAJORITY if majority else _PRETEST_ALPHA):
        return None
    if popular.alpha >= _LEAST_ALPHA and 1 - alpha >= _LESS_ERROR * (1 - popular.alpha):
        return Mismatch(float(right), float(chance), outvoted, len(keyed))
    return None
