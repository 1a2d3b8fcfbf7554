"""The verdict on each single item: a doubt about its key, or else a weakness.

A weakness is a figure that is under its threshold, and also significantly under an adequate value. So a small
class gets no flags by chance, and a huge sample none for trifles.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr, ndtri

from foilscope.arrays import Ints, Mask
from foilscope.diagnostics import flags
from foilscope.diagnostics.classical import Classical, ItemStatistics
from foilscope.diagnostics.flags import Flag
from foilscope.diagnostics.keys import MIN_PERSONS, KeyPosterior
from foilscope.diagnostics.thresholds import Thresholds
from foilscope.responses import Item, Responses
from foilscope.screening import Routing, Unrestricted

# The chance of a fault from which a key is worth a look. It is low, since reading an item again costs little.
WORTH_A_LOOK = 0.1
# Under this many answers to an item, most faults miss the bar of a flag.
FEW_PEOPLE = 100
# An adequate value is this multiple of the threshold.
_ADEQUATE = 2.5
# The threshold for discrimination is meant for a test with this alpha or more.
_GOOD_ALPHA = 0.8
# People whose share right is this near to chance may only have guessed.
_NEAR_CHANCE = 0.1


@dataclass(frozen=True)
class Verdicts:
    """`worth_a_look` holds the doubts about keys that miss the bar of a flag, likeliest first."""

    flags: list[Flag]
    worth_a_look: list[Flag]


def judge_items(
    responses: Responses,
    classical: Classical,
    keys: KeyPosterior,
    routing: Routing | None,
    thresholds: Thresholds,
) -> Verdicts:
    """Flag each item, from its classical figures and the key model. `routing` is None on an ordinary test.

    A flag on the key comes alone: the item's other figures mean little until that is settled.
    """
    routed = routing.unrestricted if routing else {}
    # The probability of the likeliest other option, where the key was judged.
    doubts = np.where(keys.judged, (keys.instead + keys.as_well).max(axis=1), -1)
    raised, worth_a_look = [], []
    for place, (item, stats) in enumerate(zip(responses.items, classical.items, strict=True)):
        if doubts[place] >= min(WORTH_A_LOOK, thresholds.key_bar("two_answers")):
            doubt = flags.key_doubt(item, stats, keys, place)
            if _merits_a_flag(doubt, item, keys, place, place in routed, thresholds):
                raised.append(doubt)
                doubts[place] = -1
                continue
            if doubt.probability >= WORTH_A_LOOK:
                worth_a_look.append(doubt)
        # Items that were left unreversed spoil the rest score, but not the position that the curves give.
        with_scale = keys.strata.correlation(place, item.points) if item.weights else np.nan
        raised += _weaknesses(item, stats, with_scale, classical.totals.alpha, routed.get(place), thresholds)

    if not worth_a_look and doubts.max() >= 0 and typical_audience(responses) < FEW_PEOPLE:
        # A small class cannot clear a test, so it is shown where to look first.
        place = int(doubts.argmax())
        worth_a_look = [flags.key_doubt(responses.items[place], classical.items[place], keys, place)]
    return Verdicts(raised, sorted(worth_a_look, key=lambda doubt: -doubt.probability))


def typical_audience(responses: Responses) -> int:
    """How many people answered the median item. With several versions, that is a part of the class."""
    return int(np.median([counts.sum() for counts in responses.counts]))


def _merits_a_flag(
    doubt: Flag, item: Item, keys: KeyPosterior, place: int, is_routed: bool, thresholds: Thresholds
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
    correlation = keys.strata.correlation(place, np.eye(len(item.options))[option])
    z = correlation * np.sqrt(keys.strata.sizes[place].sum())
    return bool(z > -ndtri(thresholds.significance) and not is_routed)


def _weaknesses(
    item: Item,
    stats: ItemStatistics,
    with_scale: float,
    alpha: float,
    unrestricted: Unrestricted | None,
    thresholds: Thresholds,
) -> Iterator[Flag]:
    """The flags on an item whose key stands.

    with_scale    a rating item's correlation with the position that the other items give; NaN on a test
    alpha         of the whole test
    unrestricted  for a routed item, the discrimination that it would show if everyone had seen it
    """
    if stats.counted >= MIN_PERSONS and not np.isnan(stats.mean):
        if _runs_against_the_scale(with_scale, stats, thresholds):
            yield flags.contrary_item_flag(item, stats)
        elif _fails_to_discriminate(item, stats, with_scale, alpha, unrestricted, thresholds):
            yield flags.weak_item_flag(item, stats)
    # A typed item's answers were written by the people, so nobody can improve them.
    if item.key and not item.pooled and not stats.constant:
        n_answers = int(stats.counts.sum())
        is_rare = stats.counts < thresholds.dead_share * n_answers
        is_dead = ~item.is_key & is_rare & _surely_rare(stats.counts, n_answers, thresholds)
        for option in np.flatnonzero(is_dead).tolist():
            yield flags.dead_distractor_flag(item, stats, option)


def _runs_against_the_scale(with_scale: float, stats: ItemStatistics, thresholds: Thresholds) -> bool:
    """Whether a rating item would discriminate if it were reversed, and surely does not as it is."""
    would_discriminate = with_scale < -_ADEQUATE * thresholds.discrimination
    return would_discriminate and _surely_low(
        with_scale, stats.effective, thresholds.discrimination, thresholds
    )


def _fails_to_discriminate(
    item: Item,
    stats: ItemStatistics,
    with_scale: float,
    alpha: float,
    unrestricted: Unrestricted | None,
    thresholds: Thresholds,
) -> bool:
    """Whether its item-rest correlation is surely low, as are `with_scale` and `unrestricted` if given."""
    if stats.constant:
        return bool(_surely_rare(0, stats.counted, thresholds))
    if unrestricted and item.key and abs(stats.difficulty - item.is_key.mean()) < _NEAR_CHANCE:
        # Guessing by these people says nothing of abler ones, unless the curve clearly falls.
        z = unrestricted.correlation * np.sqrt(unrestricted.people)
        return bool(z < ndtri(thresholds.significance) - 1)

    # A noisy rest score lowers the correlation that a good item can reach, as the root of its reliability.
    limit = thresholds.discrimination * np.sqrt(np.clip(np.nan_to_num(alpha) / _GOOD_ALPHA, 0, 1))
    if not item.weights:
        # So does a lopsided item: this is the ratio of point-biserial to biserial, over its value at a half.
        share = np.clip(stats.difficulty, 1e-9, 1 - 1e-9)
        limit *= np.exp(-(ndtri(share) ** 2) / 2) / (2 * np.sqrt(share * (1 - share)))
    if not _surely_low(np.fmax(stats.item_rest, with_scale), stats.effective, limit, thresholds):
        return False
    if unrestricted:
        return _surely_low(
            unrestricted.correlation, unrestricted.people, thresholds.discrimination, thresholds
        )
    return True


def _surely_low(correlation: float, people: float, limit: float, thresholds: Thresholds) -> bool:
    """Whether a correlation is under the limit, and by Fisher's z significantly under an adequate one."""
    if not correlation < limit:
        return False
    adequate, found = np.arctanh(np.clip([_ADEQUATE * limit, correlation], -0.999, 0.999))
    return bool((adequate - found) * np.sqrt(max(people - 3, 0)) > -ndtri(thresholds.significance))


def _surely_rare(counts: Ints | int, total: int, thresholds: Thresholds) -> Mask:
    """Whether counts out of a total are, by the binomial test, significantly under an adequate share."""
    return bdtr(counts, total, min(_ADEQUATE * thresholds.dead_share, 1)) < thresholds.significance
