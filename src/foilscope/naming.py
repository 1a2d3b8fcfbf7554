"""Names that follow their options, since the labels M1, M2, ... change when the answers do."""

from collections.abc import Iterable, Mapping
from typing import Any

# A set gains and loses options from term to term. With less in common than this, it is another idea.
_LEAST_OVERLAP = 0.5

Options = Iterable[Iterable[str]]


def names_by_label(names: Mapping[str, Any], sets: Mapping[str, Options]) -> dict[str, str]:
    """The name of each set that has one, by its label.

    names  entries "M1": "Impetus", which are passed on, or "Impetus": [(item, option), ...]
    sets   the options of each set that was found, by label

    A name goes to the set that shares most with its options, if that is at least two options and half of
    the smaller of the two. Each name goes to one set at most, and one that matches none is passed over.
    """
    chosen = {label: name for label, name in names.items() if isinstance(name, str)}
    found = {label: set(map(tuple, options)) for label, options in sets.items()}
    matches = []
    for name, options in names.items():
        wanted = set() if isinstance(options, str) else set(map(tuple, options))
        for label, members in found.items():
            shared = len(wanted & members)
            if shared >= max(2, _LEAST_OVERLAP * min(len(wanted), len(members))):
                matches.append((shared / len(wanted | members), label, name))
    for _, label, name in sorted(matches, key=lambda match: -match[0]):
        if label not in chosen and name not in chosen.values():
            chosen[label] = name
    return chosen
