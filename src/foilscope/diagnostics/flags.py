"""The flags: when each is raised, and what it says so that an instructor can act on it.

A flag on a key rests on the posterior of the keys. A flag on a weak item or a dead distractor needs a figure
that is under its threshold, and also significantly under an *adequate* value, a multiple of that threshold.
So a small class gets no flags by chance, and a huge sample none for trifles.

A flag carries its suggestion as data, in `action` and `option`. The command and the app each put that into
their own words.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import bdtr, ndtri

from foilscope.arrays import Counts, Mask
from foilscope.diagnostics.classical import Classical, ItemStatistics
from foilscope.diagnostics.keys import KeyPosterior, distractors
from foilscope.diagnostics.thresholds import Thresholds
from foilscope.notes import Note, counted, listing
from foilscope.responses import Item, Responses
from foilscope.screening import Routing, Unrestricted

# The names of the flags, most urgent first.
FLAGS = (
    "wrong_key",
    "two_answers",
    "no_discrimination",
    "group_difference",
    "dependent_pair",
    "dead_distractor",
)

# The probability of a fault from which a key is worth a look. It is low, since rereading an item is cheap.
_WORTH_A_LOOK = 0.1
# Under this many answers to an item, most faults miss the bar of a flag.
_FEW_PEOPLE = 100
# Under this mastery, distractors that pose as keys are commoner than wrong keys, so few keys can be flagged.
_LEAST_MASTERY = 0.55
# An adequate value is this multiple of the threshold.
_ADEQUATE = 2.5
# The alpha for which the threshold for discrimination is meant. On a less reliable test it is lowered.
_GOOD_ALPHA = 0.8
# People whose share right is this near to the chance of a blind guess may only have guessed.
_NEAR_CHANCE = 0.1
# A distractor with over this share of all answers may be a wrong rule that most people follow. They follow
# it at any ability, which makes a sound item look miskeyed or weak, so the flag says so.
_MAJORITY = 0.5
# A flag says that an item favours the weaker people if the lower group leads the upper by this share.
_REVERSED_GAP = 0.1


class Flag(NamedTuple):
    """One finding about one item.

    item         the item's name
    flag         one of `FLAGS`
    option       the label of the option concerned, or empty
    detail       the evidence and the advice, in sentences
    action       what would mend the scores: "rekey", "accept", "drop", "reverse" or empty
    probability  for a flag on the key, the probability that `option` is right
    """

    item: str
    flag: str
    option: str
    detail: str
    action: str = ""
    probability: float = np.nan


def flag_table(flags: Sequence[Flag]) -> pd.DataFrame:
    """Return a row for each of the `flags`, with the same columns and types if there are none."""
    types = dict.fromkeys(Flag._fields, str) | {"probability": float}
    return pd.DataFrame(flags, columns=Flag._fields).astype(types)


def sorted_by_urgency(flags: Sequence[Flag], item_names: Sequence[str]) -> list[Flag]:
    """Return the `flags` in the order of `FLAGS`, and then in that of the `item_names`."""
    positions = {name: position for position, name in enumerate(item_names)}
    return sorted(flags, key=lambda flag: (FLAGS.index(flag.flag), positions[flag.item]))


def flag_items(
    responses: Responses,
    classical: Classical,
    keys: KeyPosterior,
    routing: Routing | None,
    thresholds: Thresholds,
) -> tuple[list[Flag], list[Flag]]:
    """Judge each single item: its key, or if that stands, its discrimination and its distractors.

    responses   the answers
    classical   their classical figures
    keys        the posterior of the keys
    routing     how the items were given out; None unless they were chosen to suit each person
    thresholds  what it takes to raise each flag

    Returns the flags, and the doubts about keys that miss the bar but are worth a look, likeliest first.
    """
    routed_items = routing.unrestricted if routing else {}
    is_small_class = _typical_answers(responses) < _FEW_PEOPLE
    # Wording a doubt takes time, so a key is passed over if its doubt could appear nowhere.
    least_doubt = 0 if is_small_class else min(_WORTH_A_LOOK, thresholds.key_bar("two_answers", mastery=1))
    is_doubted = 1 - keys.key_probability >= least_doubt

    flags: list[Flag] = []
    doubts: list[Flag] = []
    for index, (item, stats) in enumerate(zip(responses.items, classical.items, strict=True)):
        if is_doubted[index]:
            doubt = _key_doubt(item, index, stats, keys)
            if _merits_a_flag(doubt, item, index, keys, thresholds, is_routed=index in routed_items):
                # The item's other figures mean little until its key is settled.
                flags.append(doubt)
                continue
            doubts.append(doubt)

        if not np.isnan(stats.mean):
            scale_correlation = keys.strata.correlation(index, item.points) if item.weights else np.nan
            evidence = _Discrimination(scale_correlation, classical.totals.alpha, routed_items.get(index))
            if _runs_against_the_scale(stats, evidence, thresholds):
                flags.append(_contrary_item_flag(item, stats))
            elif _fails_to_discriminate(item, stats, evidence, thresholds):
                flags.append(_weak_item_flag(item, stats))
        flags += _dead_distractor_flags(item, stats, thresholds)

    doubts.sort(key=lambda doubt: -doubt.probability)
    worth_a_look = [doubt for doubt in doubts if doubt.probability >= _WORTH_A_LOOK]
    if not worth_a_look and is_small_class:
        # A small class cannot show a test to be sound, so it is told where to look first.
        worth_a_look = doubts[:1]
    return flags, worth_a_look


def power_notes(responses: Responses, keys: KeyPosterior) -> Iterator[Note]:
    """Yield a note if a lack of flags proves little for these `responses`, given the posterior `keys`."""
    n_answers = _typical_answers(responses)
    has_distractors = any(map(distractors, responses.items))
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
    elif responses.scored and n_answers < _FEW_PEOPLE:
        yield Note(
            "few_people_for_flags",
            f"With {n_answers} answers to a typical item, only glaring faults can be told from chance. An "
            "item without a flag may still be faulty.",
        )


def _typical_answers(responses: Responses) -> int:
    """Return how many people answered the median item. With several forms, that is a part of the class."""
    return int(np.median([counts.sum() for counts in responses.counts]))


def _label(option: str) -> str:
    """Return a letter or a number as it is. Words are quoted, or they would run into the sentence."""
    return option if re.fullmatch(r"\w{1,2}|\d+", option) else f'"{option}"'


# wrong_key and two_answers


def _key_doubt(item: Item, index: int, stats: ItemStatistics, keys: KeyPosterior) -> Flag:
    """State the case for the likeliest other option of the item at `index`, however weak the case is."""
    instead = keys.instead[index]
    as_well = keys.as_well[index]
    rival = int((instead + as_well).argmax())
    probability = float(instead[rival] + as_well[rival])

    label = _label(item.options[rival])
    key_labels = " or ".join(map(_label, item.key))
    strongest = keys.strata.choices_of_strongest(index)[: len(item.options)]
    evidence = (
        f"Of the {strongest.sum():,} people who did best on the other items, {strongest[rival]:,} chose "
        f"option {label} and {strongest[item.is_key].sum():,} chose the key, {key_labels}."
    )
    n_rival = stats.counts[rival]
    n_key = stats.counts[item.is_key].sum()
    caution = "a very hard one can look the same"
    if n_rival > _MAJORITY * stats.counts.sum():
        evidence += f" In all, {n_rival:,} chose option {label} and {n_key:,} the key."
        caution = "a misconception that most people share can look the same"

    if instead[rival] >= as_well[rival]:
        name, action = "wrong_key", "rekey"
        claim = f"The right answer may be option {label}"
        effect = f"Changing the key would change {_scores(n_rival + n_key)} ({n_rival:,} up, {n_key:,} down)."
    else:
        name, action = "two_answers", "accept"
        claim = f"Option {label} may be a second right answer"
        effect = f"If the option can be defended, accepting it would raise {_scores(n_rival)}."
    percent = "99% or more" if probability > 0.99 else f"{probability:.0%}"
    detail = (
        f"{claim} (probability {percent}). {evidence} Read the item before you decide: {caution}. {effect}"
    )
    return Flag(item.name, name, item.options[rival], detail, action, probability)


def _scores(count: int) -> str:
    return counted(count, "person's score", "people's scores")


def _merits_a_flag(
    doubt: Flag, item: Item, index: int, keys: KeyPosterior, thresholds: Thresholds, *, is_routed: bool
) -> bool:
    """Return whether the doubt's option is probably right, and draws enough of the strongest to matter."""
    if doubt.probability <= thresholds.key_bar(doubt.flag, keys.mastery):
        return False
    rival = item.options.index(doubt.option)
    strongest = keys.strata.choices_of_strongest(index)
    if strongest[rival] < thresholds.rival_share * strongest.sum():
        return False
    if doubt.flag == "wrong_key":
        return True

    # A second answer has the lower bar, so it must also be seen to gain with ability. That shows nothing on a
    # routed item, whose best answerers may be far from mastery.
    if is_routed:
        return False
    chose_rival = np.eye(len(item.options))[rival]
    n_answers = keys.strata.sizes[index].sum()
    z = keys.strata.correlation(index, chose_rival) * np.sqrt(n_answers)
    return bool(z > -ndtri(thresholds.significance))


# no_discrimination


class _Discrimination(NamedTuple):
    """What bears on an item's discrimination, besides its item-rest correlation.

    scale_correlation  a rating item's correlation with the position that the curves of the other items give;
                       NaN on a test. Items that were left unreversed spoil the rest score, but not this
    alpha              the alpha of the whole test
    unrestricted       for a routed item, the discrimination that it would show if everyone had seen it
    """

    scale_correlation: float
    alpha: float
    unrestricted: Unrestricted | None


def _runs_against_the_scale(stats: ItemStatistics, evidence: _Discrimination, thresholds: Thresholds) -> bool:
    """Return whether a rating item would discriminate if it were reversed, and surely does not as it is."""
    correlation = evidence.scale_correlation
    limit = thresholds.discrimination
    return correlation < -_ADEQUATE * limit and _is_surely_low(
        correlation, stats.effective, limit, thresholds
    )


def _fails_to_discriminate(
    item: Item, stats: ItemStatistics, evidence: _Discrimination, thresholds: Thresholds
) -> bool:
    """Return whether the item's discrimination is surely low, by every measure of it that there is."""
    if stats.constant:
        return bool(_is_surely_rare(0, stats.counted, thresholds))

    unrestricted = evidence.unrestricted
    if unrestricted and item.key and abs(stats.difficulty - item.is_key.mean()) < _NEAR_CHANCE:
        # That these people guessed says nothing of abler ones, so the curve must significantly fall.
        z = unrestricted.correlation * np.sqrt(unrestricted.people)
        return bool(z < ndtri(thresholds.significance))

    correlation = np.fmax(stats.item_rest, evidence.scale_correlation)
    limit = _discrimination_limit(item, stats, evidence.alpha, thresholds)
    if not _is_surely_low(correlation, stats.effective, limit, thresholds):
        return False
    if unrestricted is None:
        return True
    limit = thresholds.discrimination
    return _is_surely_low(unrestricted.correlation, unrestricted.people, limit, thresholds)


def _discrimination_limit(item: Item, stats: ItemStatistics, alpha: float, thresholds: Thresholds) -> float:
    """Return the threshold for the item-rest correlation, lowered where even a good item cannot reach much.

    A noisy rest score lowers the correlation as the root of its reliability. A share right p far from a half
    lowers it as the ratio of the point-biserial to the biserial, phi(z_p) / sqrt(p (1 - p)), which is taken
    here relative to its value at a half.
    """
    relative_reliability = np.clip(np.nan_to_num(alpha) / _GOOD_ALPHA, 0, 1)
    limit = thresholds.discrimination * np.sqrt(relative_reliability)
    if item.weights:
        return limit
    share_right = np.clip(stats.difficulty, 1e-9, 1 - 1e-9)
    relative_density = np.exp(-(ndtri(share_right) ** 2) / 2)
    relative_sd = 2 * np.sqrt(share_right * (1 - share_right))
    return limit * (relative_density / relative_sd)


def _is_surely_low(correlation: float, n_persons: float, limit: float, thresholds: Thresholds) -> bool:
    """Return whether a correlation is under the limit, and by Fisher's z significantly under adequate."""
    if not correlation < limit:
        return False
    adequate, observed = np.arctanh(np.clip([_ADEQUATE * limit, correlation], -0.999, 0.999))
    z = (adequate - observed) * np.sqrt(max(n_persons - 3, 0))
    return bool(z > -ndtri(thresholds.significance))


def _contrary_item_flag(item: Item, stats: ItemStatistics) -> Flag:
    """Word the flag on a rating item that runs against its scale."""
    finding = f"Its ratings run against the scale (item-rest correlation {stats.item_rest:z.2f})."
    if item.reversed:
        return Flag(item.name, "no_discrimination", "", f"{finding} It was reversed, and should not be.")
    detail = f"{finding} If it is worded the other way round, it needs reversing."
    return Flag(item.name, "no_discrimination", "", detail, "reverse")


def _weak_item_flag(item: Item, stats: ItemStatistics) -> Flag:
    """Word the flag on an item that hardly tells strong people from weak."""
    correlation = f"(item-rest correlation {stats.item_rest:z.2f})"
    everyone = f"All {stats.counted:,} people"
    if stats.constant and item.weights:
        detail = f"{everyone} gave the same rating, so it tells nobody apart."
    elif stats.constant and stats.mean:
        detail = f"{everyone} got it right, so it tells nobody apart."
    elif stats.constant:
        detail = f"{everyone} got it wrong, so it tells nobody apart. Check the key."
    elif item.weights:
        detail = f"Its ratings hardly follow the other items' {correlation}. It may measure something else."
    else:
        lower = stats.lower_shares[item.is_key].sum()
        upper = stats.upper_shares[item.is_key].sum()
        finding = "It does little to tell stronger people from weaker"
        if lower - upper >= _REVERSED_GAP:
            finding = "Weaker people got it right more often than stronger"
        detail = (
            f"{finding}: {upper:.0%} of the upper group got it right, and {lower:.0%} of the lower "
            f"{correlation}. Check its wording and key.{_majority_caution(item, stats)}"
        )
    return Flag(item.name, "no_discrimination", "", detail, "drop")


def _majority_caution(item: Item, stats: ItemStatistics) -> str:
    """Return two more sentences if most people chose one of several distractors, and otherwise nothing."""
    wrong_counts = np.where(item.is_key, 0, stats.counts)
    option = item.options[wrong_counts.argmax()]
    share = wrong_counts.max() / stats.counts.sum()
    if share > _MAJORITY and option != item.pooled and len(item.options) > 2:
        return (
            f" Of all who answered, {share:.0%} chose option {_label(option)}. If that is a "
            "misconception that most people share, the item may be sound."
        )
    return ""


# dead_distractor


def _dead_distractor_flags(item: Item, stats: ItemStatistics, thresholds: Thresholds) -> Iterator[Flag]:
    """Yield a flag for each distractor that almost nobody chose."""
    # The answers to a typed item, which has a pooled option, are the people's own and cannot be improved. An
    # item on which all did the same has a flag of its own.
    if not item.key or item.pooled or stats.constant:
        return
    n_answers = int(stats.counts.sum())
    is_rare = stats.counts < thresholds.dead_share * n_answers
    is_dead = ~item.is_key & is_rare & _is_surely_rare(stats.counts, n_answers, thresholds)
    for option in np.flatnonzero(is_dead):
        label = item.options[option]
        how_many = f"Only {stats.counts[option]:,}" if stats.counts[option] else "None"
        detail = (
            f"{how_many} of the {n_answers:,} who answered chose option {_label(label)}. Scores are not "
            "harmed, but a more tempting one would tell more."
        )
        yield Flag(item.name, "dead_distractor", label, detail)


def _is_surely_rare(counts: Counts | int, total: int, thresholds: Thresholds) -> Mask:
    """Return whether counts out of a total are, by the binomial test, significantly under adequate."""
    adequate_share = min(_ADEQUATE * thresholds.dead_share, 1)
    return bdtr(counts, total, adequate_share) < thresholds.significance


# group_difference and dependent_pair


def group_flags(differences: pd.DataFrame, *, scale: bool) -> Iterator[Flag]:
    """Yield one flag for each option on which groups differ.

    differences  the table `Diagnosis.group_differences`
    scale        whether the items are those of a rating scale

    It names the group that differs most, or of two groups the one that favours the option.
    """
    groups = differences["group"].unique()
    flagged = differences[differences["flagged"]]
    sizes = flagged["gap"] if len(groups) == 2 else flagged["gap"].abs()
    matched = "At the same place on the scale" if scale else "At equal ability"
    cause = "background" if scale else "teaching or background"
    for (item, option), rows in flagged.groupby(["item", "option"], sort=False):
        row = rows.loc[sizes[rows.index].idxmax()]
        other_groups = groups[groups != row["group"]]
        other_side = f"group {other_groups[0]}" if len(other_groups) == 1 else "the other groups"
        detail = (
            f"{matched}, {row['share']:.0%} in group {row['group']} chose option {_label(option)}, "
            f"against {row['others_share']:.0%} in {other_side}. Look for wording that suits one group, "
            f"or a difference in {cause}."
        )
        yield Flag(item, "group_difference", option, detail)


def dependence_flags(
    pairs: pd.DataFrame,
    thresholds: Thresholds,
    together: Sequence[Collection[str]],
    *,
    miskeyed: Collection[str],
    scale: bool,
) -> Iterator[Flag]:
    """Yield one flag for each item that depends on others, naming them with the closest first.

    pairs       the table `Dependence.pairs`
    thresholds  how far a pair must stand out
    together    the item names of each known misconception. Pairs within one of these sets are expected
    miskeyed    the names of the items with a wrong key. They are left out, since an item cannot be found to
                belong to a misconception until its key is right
    scale       whether the items are those of a rating scale
    """
    # Copying or a second dimension ties all pairs a little. Only those that stand out are the items' fault.
    effects = pairs["effect"].dropna()
    stands_out = pairs["effect"] >= thresholds.dependence + effects.median()
    dependent = pairs[pairs["dependent"] & stands_out].sort_values("effect", ascending=False, kind="stable")

    partners: dict[str, list[str]] = defaultdict(list)
    for first, second in zip(dependent["item_1"], dependent["item_2"], strict=True):
        is_expected = any(first in names and second in names for names in together)
        if not is_expected and first not in miskeyed and second not in miskeyed:
            partners[first].append(second)
            partners[second].append(first)

    if scale:
        wording = (
            "Ratings here go with those on {} more closely than the scale explains. The items may say much "
            "the same. Counting them all overstates the scale's reliability."
        )
    else:
        wording = (
            "Answers here go with those on {} more closely than ability explains. The items may share a "
            "passage, or one may give another away. Counting them all overstates the test's reliability."
        )
    for item, names in partners.items():
        # A bare number would not read as an item's name.
        spelt_out = [f"item {name}" if name.isdecimal() else name for name in names]
        yield Flag(item, "dependent_pair", "", wording.format(listing(spelt_out)))
