"""What the user has decided about items and misconceptions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from foilscope.errors import InputError
from foilscope.naming import names_by_label

ACTIONS = ("keep", "rekey", "accept", "drop", "credit")


@dataclass(frozen=True)
class Decisions:
    """keep    items that were looked at and stay as they are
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
        return list(dict.fromkeys(item for action in ACTIONS for item in getattr(self, action)))

    def on(self, item: str) -> list[str]:
        """The actions taken on an item."""
        return [action for action in ACTIONS if item in getattr(self, action)]

    def without(self, item: str) -> "Decisions":
        def others(names: Sequence[str]) -> list[str]:
            return [name for name in names if name != item]

        rekey, accept = (
            {name: keys[name] for name in others(list(keys))} for keys in (self.rekey, self.accept)
        )
        return Decisions(others(self.keep), rekey, accept, others(self.drop), others(self.credit))

    def deciding(self, item: str, action: str, options: Sequence[str] = ()) -> "Decisions":
        """With this in place of any earlier decision on the item."""
        if action not in ACTIONS:
            raise InputError(f"A decision is one of {', '.join(ACTIONS)}, not {action}.")
        rest = self.without(item)
        if action not in ("rekey", "accept"):
            return replace(rest, **{action: [*getattr(rest, action), item]})  # type: ignore[arg-type]
        if not options:
            raise InputError("Tick the answer that should count, and then choose again.")
        return replace(rest, **{action: {**getattr(rest, action), item: list(options)}})  # type: ignore[arg-type]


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
