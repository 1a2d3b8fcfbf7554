"""Flags, each worded so that an instructor can act on it.

A flag carries its suggestion as data, in `action` and `option`. Each front puts that into its own words.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from foilscope.diagnostics.classical import ItemStatistics
from foilscope.diagnostics.keys import KeyPosterior
from foilscope.diagnostics.thresholds import Thresholds
from foilscope.notes import counted, listing
from foilscope.responses import Item

# Most urgent first.
FLAGS = (
    "wrong_key",
    "two_answers",
    "no_discrimination",
    "group_difference",
    "dependent_pair",
    "dead_distractor",
)
# A distractor with over this share of all answers may be a wrong rule that most people follow. Whoever does
# so answers alike at any ability, which makes a sound item look miskeyed or weak.
_MAJORITY = 0.5
# An item is said to favour the weaker people if the lower group leads the upper by this share.
_REVERSED_GAP = 0.1


class Flag(NamedTuple):
    """`action` is "rekey", "accept", "drop", "reverse" or empty. `probability` is that `option` is right."""

    item: str
    flag: str
    option: str
    detail: str
    action: str = ""
    probability: float = np.nan


def key_doubt(item: Item, stats: ItemStatistics, keys: KeyPosterior, place: int) -> Flag:
    """The case for the likeliest other option of the item at this place, however weak the case is."""
    instead, as_well = keys.instead[place], keys.as_well[place]
    best = int((instead + as_well).argmax())
    probability = float(instead[best] + as_well[best])
    strongest = keys.strata.strongest(place)[: len(item.options)]

    option, gain, lose = _label(item.options[best]), stats.counts[best], stats.counts[item.is_key].sum()
    chance = f"(probability {min(probability, 0.99):.0%}{' or more' * (probability > 0.99)})"
    vote = (
        f"Of the {strongest.sum():,} people who did best on the other items, {strongest[best]:,} chose "
        f"option {option} and {strongest[item.is_key].sum():,} chose the key, "
        f"{' or '.join(map(_label, item.key))}."
    )
    alike = "a very hard one can look the same"
    if gain > _MAJORITY * stats.counts.sum():
        vote += f" In all, {gain:,} chose option {option} and {lose:,} the key."
        alike = "a misconception that most people share can look the same"

    if instead[best] >= as_well[best]:
        name, action, claim = "wrong_key", "rekey", f"The right answer may be option {option}"
        effect = f"Changing the key would change {_scores(gain + lose)} ({gain:,} up, {lose:,} down)."
    else:
        name, action, claim = "two_answers", "accept", f"Option {option} may be a second right answer"
        effect = f"If the option can be defended, accepting it would raise {_scores(gain)}."
    detail = f"{claim} {chance}. {vote} Read the item before you decide: {alike}. {effect}"
    return Flag(item.name, name, item.options[best], detail, action, probability)


def weak_item_flag(item: Item, stats: ItemStatistics) -> Flag:
    """For an item that hardly tells strong people from weak."""
    figure = f"(item-rest correlation {stats.item_rest:z.2f})"
    if stats.constant:
        what = "gave the same rating" if item.weights else f"got it {'right' if stats.mean else 'wrong'}"
        check = "" if item.weights or stats.mean else " Check the key."
        detail = f"All {stats.counted:,} people {what}, so it tells nobody apart.{check}"
    elif item.weights:
        detail = f"Its ratings hardly follow the other items' {figure}. It may measure something else."
    else:
        lower, upper = stats.lower_shares[item.is_key].sum(), stats.upper_shares[item.is_key].sum()
        finding = "It does little to tell stronger people from weaker"
        if lower - upper >= _REVERSED_GAP:
            finding = "Weaker people got it right more often than stronger"
        detail = (
            f"{finding}: {upper:.0%} of the upper group got it right, and {lower:.0%} of the lower {figure}. "
            "Check its wording and key."
        )
        wrong_counts = np.where(item.is_key, 0, stats.counts)
        option, share = item.options[wrong_counts.argmax()], wrong_counts.max() / stats.counts.sum()
        if share > _MAJORITY and option != item.pooled and len(item.options) > 2:
            detail += (
                f" Of all who answered, {share:.0%} chose option {_label(option)}. If that is a "
                "misconception that most people share, the item may be sound."
            )
    return Flag(item.name, "no_discrimination", "", detail, "drop")


def contrary_item_flag(item: Item, stats: ItemStatistics) -> Flag:
    """For a rating item that runs against its scale."""
    finding = f"Its ratings run against the scale (item-rest correlation {stats.item_rest:z.2f})."
    if item.reversed:
        return Flag(item.name, "no_discrimination", "", f"{finding} It was reversed, and should not be.")
    detail = f"{finding} If it is worded the other way round, it needs reversing."
    return Flag(item.name, "no_discrimination", "", detail, "reverse")


def dead_distractor_flag(item: Item, stats: ItemStatistics, place: int) -> Flag:
    """For the option at this place in the item, which almost nobody chose."""
    count, option = stats.counts[place], item.options[place]
    detail = (
        f"{f'Only {count:,}' if count else 'None'} of the {stats.counts.sum():,} who answered "
        f"chose option {_label(option)}. Scores are not harmed, but a more tempting one would tell more."
    )
    return Flag(item.name, "dead_distractor", option, detail)


def group_flags(differences: pd.DataFrame, *, scale: bool) -> Iterator[Flag]:
    """One flag an option, for the group that differs most. Of two, the one that favours it is named."""
    names = differences["group"].unique()
    flagged = differences[differences["flagged"]]
    size = flagged["gap"] if len(names) == 2 else flagged["gap"].abs()
    matched = "At the same place on the scale" if scale else "At equal ability"
    cause = "background" if scale else "teaching or background"
    for (item, option), rows in flagged.assign(size=size).groupby(["item", "option"], sort=False):
        row = rows.loc[rows["size"].idxmax()]
        others = f"in group {names[names != row['group']][0]}" if len(names) == 2 else "in the other groups"
        detail = (
            f"{matched}, {row['share']:.0%} in group {row['group']} chose option {_label(option)}, "
            f"against {row['others_share']:.0%} {others}. Look for wording that suits one group, "
            f"or a difference in {cause}."
        )
        yield Flag(item, "group_difference", option, detail)


def dependence_flags(
    pairs: pd.DataFrame,
    thresholds: Thresholds,
    together: Sequence[Collection[str]],
    earlier: Sequence[Flag],
    *,
    scale: bool,
) -> Iterator[Flag]:
    """One flag an item, naming its partners, closest first.

    Pairs within a set of `together` are expected. An item with a wrong key among the `earlier` flags is left
    out, since it cannot be in such a set until its key is right.
    """
    miskeyed = {flag.item for flag in earlier if flag.flag == "wrong_key"}
    # Copying or a second dimension ties all pairs a little. Only those that stand out are the items' fault.
    effects = pairs["effect"].dropna()
    stands_out = pairs["effect"] >= thresholds.dependence + (effects.median() if len(effects) > 2 else 0)
    dependent = pairs[pairs["dependent"] & stands_out].sort_values("effect", ascending=False, kind="stable")
    partners: dict[str, list[str]] = {}
    for first, second in zip(dependent["item_1"], dependent["item_2"], strict=True):
        is_expected = any(first in names and second in names for names in together)
        if not is_expected and miskeyed.isdisjoint([first, second]):
            partners.setdefault(first, []).append(second)
            partners.setdefault(second, []).append(first)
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
    for item, others in partners.items():
        # A bare number would not read as an item's name.
        names = [f"item {other}" if other.isdecimal() else other for other in others]
        yield Flag(item, "dependent_pair", "", wording.format(listing(names)))


def _label(option: str) -> str:
    """A letter or a number stands bare. Words are quoted, or they would run into the sentence."""
    return option if re.fullmatch(r"\w{1,2}|\d+", option) else f'"{option}"'


def _scores(count: int) -> str:
    return counted(count, "person's score", "people's scores")
