"""What the user has decided about items, and the names and feedback that they have given misconceptions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from foilscope.errors import InputError
from foilscope.misconceptions import names_by_label

ACTIONS = ("keep", "rekey", "accept", "drop", "credit")

# The wrong answers that make up a misconception, as (item, option) pairs.
OptionPairs = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Decisions:
    """The decisions on items. Each field is named after one of `ACTIONS`.

    keep    items that were looked at and stay as they are
    rekey   item -> the options that replace its key
    accept  item -> further options that count as right
    drop    items that count for nobody
    credit  items that are left out of the fits, and on which everyone gets full points
    """

    keep: Sequence[str] = ()
    rekey: Mapping[str, Sequence[str]] = field(default_factory=dict)
    accept: Mapping[str, Sequence[str]] = field(default_factory=dict)
    drop: Sequence[str] = ()
    credit: Sequence[str] = ()

    @property
    def items(self) -> list[str]:
        """The items on which anything was decided, each once."""
        decided = [*self.keep, *self.rekey, *self.accept, *self.drop, *self.credit]
        return list(dict.fromkeys(decided))

    def actions_on(self, item: str) -> list[str]:
        """Return the actions taken on `item`. The app takes one at most, but a run file may hold several."""
        return [action for action in ACTIONS if item in getattr(self, action)]

    def without(self, item: str) -> "Decisions":
        """Return these decisions with all those on `item` undone."""
        return Decisions(
            keep=[name for name in self.keep if name != item],
            rekey={name: options for name, options in self.rekey.items() if name != item},
            accept={name: options for name, options in self.accept.items() if name != item},
            drop=[name for name in self.drop if name != item],
            credit=[name for name in self.credit if name != item],
        )

    def with_action(self, item: str, action: str, options: Sequence[str] = ()) -> "Decisions":
        """Return these decisions with a new one in place of any earlier one on the same item.

        item     the item's name
        action   one of `ACTIONS`
        options  the options that are to count as right, for "rekey" and "accept"
        """
        if action not in ACTIONS:
            raise InputError(f"A decision is one of {', '.join(ACTIONS)}, not {action}.")
        takes_options = action in ("rekey", "accept")
        if takes_options and not options:
            raise InputError("Tick the answer that should count, and then choose again.")

        undone = self.without(item)
        earlier = getattr(undone, action)
        extended: Any = {**earlier, item: list(options)} if takes_options else [*earlier, item]
        return replace(undone, **{action: extended})


@dataclass(frozen=True)
class Named:
    """A misconception as the user has put it into words.

    options   its wrong answers, by which it is known again after a new analysis
    name      what the user calls it, or ""
    feedback  what the students who hold it are told, or ""
    """

    options: OptionPairs
    name: str = ""
    feedback: str = ""

    def __post_init__(self) -> None:
        for pair in self.options:
            if not isinstance(pair, list | tuple) or len(pair) != 2:
                raise InputError(
                    'The options of a misconception are pairs, as in [["Q1", "B"], ["Q4", "A"]].'
                )


def match_named(entries: Sequence[Named], option_sets: Sequence[OptionPairs]) -> list[Named | None]:
    """Return for each set of options the entry that belongs to it by the rule of `names_by_label`, or None.

    entries      the misconceptions that the user has put into words
    option_sets  the options of each misconception that was found
    """
    # `names_by_label` matches texts. An entry may have no name, so positions stand in for names and labels.
    entries_by_name = {str(position): entry for position, entry in enumerate(entries)}
    options_by_name = {name: entry.options for name, entry in entries_by_name.items()}
    sets_by_label = {str(position): options for position, options in enumerate(option_sets)}
    names = names_by_label(options_by_name, sets_by_label)
    return [entries_by_name[names[label]] if label in names else None for label in sets_by_label]
