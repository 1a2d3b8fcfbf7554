"""What the user has decided about items and misconceptions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from foilscope.errors import InputError
from foilscope.misconceptions import names_by_label

ACTIONS = ("keep", "rekey", "accept", "drop", "credit")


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
        """The items on which anything was decided."""
        return list(dict.fromkeys(item for action in ACTIONS for item in getattr(self, action)))

    def on(self, item: str) -> list[str]:
        """The actions taken on an item."""
        return [action for action in ACTIONS if item in getattr(self, action)]

    def without(self, item: str) -> "Decisions":
        """With every decision on this item undone."""
        return Decisions(
            keep=[name for name in self.keep if name != item],
            rekey={name: options for name, options in self.rekey.items() if name != item},
            accept={name: options for name, options in self.accept.items() if name != item},
            drop=[name for name in self.drop if name != item],
            credit=[name for name in self.credit if name != item],
        )

    def deciding(self, item: str, action: str, options: Sequence[str] = ()) -> "Decisions":
        """With `action` in place of any earlier decision on the item. `options` go with rekey and accept."""
        if action not in ACTIONS:
            raise InputError(f"A decision is one of {', '.join(ACTIONS)}, not {action}.")
        rest = self.without(item)
        decided: Any = getattr(rest, action)
        if action not in ("rekey", "accept"):
            decided = [*decided, item]
        elif options:
            decided = {**decided, item: list(options)}
        else:
            raise InputError("Tick the answer that should count, and then choose again.")
        return replace(rest, **{action: decided})


@dataclass(frozen=True)
class Named:
    """The user's name for the misconception on these (item, option) pairs, and feedback for its holders."""

    options: Sequence[Sequence[str]]
    name: str = ""
    feedback: str = ""

    def __post_init__(self) -> None:
        if not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in self.options):
            raise InputError('The options of a misconception are pairs, as in [["Q1", "B"], ["Q4", "A"]].')


def match_named(named: Sequence[Named], sets: Sequence[Sequence[Sequence[str]]]) -> list[Named | None]:
    """For each set of options, the entry that belongs to it, if any."""
    entries = {str(place): entry.options for place, entry in enumerate(named)}
    places = names_by_label(entries, {str(place): options for place, options in enumerate(sets)})
    return [named[int(places[str(place)])] if str(place) in places else None for place in range(len(sets))]
