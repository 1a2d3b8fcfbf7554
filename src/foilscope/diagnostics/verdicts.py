"""The verdict on each single item: a doubt about its key, or else a weakness."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from foilscope.diagnostics import flags, weak
from foilscope.diagnostics.classical import Classical
from foilscope.diagnostics.flags import Flag
from foilscope.diagnostics.keys import KeyPosterior
from foilscope.diagnostics.thresholds import Thresholds
from foilscope.responses import Item, Responses
from foilscope.screening.routing import Unrestricted

# Reading an item again costs little, so it is worth doing from this chance of a fault.
WORTH_A_LOOK = 0.1
# Under this many people most faults miss the bar of a flag.
FEW_PEOPLE = 100


@dataclass(frozen=True)
class Verdicts:
    """`worth_a_look` holds the doubts about keys that miss the bar of a flag, likeliest first."""

    flags: list[Flag]
    worth_a_look: list[Flag]


def judge_items(
    responses: Responses,
    classical: Classical,
    keys: KeyPosterior,
    widened: Mapping[int, Unrestricted],
    thresholds: Thresholds,
) -> Verdicts:
    """A flag on the key comes alone: the item's other figures mean little until that is settled.

    widened  by place, the discrimination that a routed item would show if everyone had seen it
    """
    raised, doubts = [], []
    for place, item in enumerate(responses.items):
        if keys.judged[place]:
            doubt = flags.key_doubt(item, classical.items[place], keys, place)
            if _merits_a_flag(doubt, item, keys, place, place in widened, thresholds):
                raised.append(doubt)
                continue
            doubts.append(doubt)
        raised += _weaknesses(responses, classical, keys, place, widened.get(place), thresholds)

    doubts.sort(key=lambda doubt: -doubt.probability)
    listed = [doubt for doubt in doubts if doubt.probability >= WORTH_A_LOOK]
    if not listed and len(classical.totals.counts) < FEW_PEOPLE:
        # A small class cannot clear a test, so it is shown where to look first.
        listed = doubts[:1]
    return Verdicts(raised, listed)


def _merits_a_flag(
    doubt: Flag, item: Item, keys: KeyPosterior, place: int, routed: bool, thresholds: Thresholds
) -> bool:
    """The option must be probably right, and draw enough of the strongest people to matter."""
    option, strongest = item.options.index(doubt.option), keys.strata.strongest(place)
    if doubt.probability <= thresholds.key_bar(doubt.flag, keys.mastery):
        return False
    if strongest[option] < thresholds.rival_share * strongest.sum():
        return False
    if doubt.flag == "wrong_key":
        return True
    # A second answer has the lower bar, so it must also be seen to gain with ability. That shows nothing on a
    # routed item, whose best answerers may be far from mastery.
    correlation = keys.strata.correlation(place, np.arange(len(item.options)) == option)
    z = correlation * np.sqrt(keys.strata.sizes[place].sum())
    return bool(z > -ndtri(thresholds.significance) and not routed)


def _weaknesses(
    responses: Responses,
    classical: Classical,
    keys: KeyPosterior,
    place: int,
    widened: Unrestricted | None,
    thresholds: Thresholds,
) -> Iterator[Flag]:
    item, stats = responses.items[place], classical.items[place]
    # Items that were left unreversed spoil the rest score, but not the position that the curves give.
    with_scale = keys.strata.correlation(place, item.points) if item.weights else np.nan
    if weak.runs_against_the_scale(with_scale, stats, thresholds):
        yield flags.contrary_item_flag(item, stats)
    elif weak.fails_to_discriminate(item, stats, with_scale, classical.totals.alpha, widened, thresholds):
        yield flags.weak_item_flag(item, stats)
    for option in np.flatnonzero(weak.dead_distractors(item, stats, thresholds)).tolist():
        yield flags.dead_distractor_flag(item, stats, option)
