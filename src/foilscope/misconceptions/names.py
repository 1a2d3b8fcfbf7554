"""What the misconceptions are called.

Findings are labelled M1, M2, ..., and those labels change places when the answers do. A user can therefore
give a name in two ways: to a label, as in {"M1": "Impetus"}, or to options, as in {"Impetus": [(item,
option), ...]}. A name of the second kind *follows* its options to whichever finding has most of them.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from typing import Any

from foilscope.errors import InputError
from foilscope.notes import listing

# A set gains and loses options from term to term. It is still the same idea if this share of the smaller
# set, and this many options, are in both.
_LEAST_OVERLAP = 0.5
_FEWEST_SHARED = 2

Options = Iterable[Iterable[str]]


def is_label(name: str) -> bool:
    """Whether a `name` has the form M1, M2, ..."""
    return re.fullmatch(r"M\d+", name) is not None


def names_by_label(names: Mapping[str, Any], sets: Mapping[str, Options]) -> dict[str, str]:
    """Return the name of each set that has one, by its label.

    names  entries of either kind
    sets   the (item, option) pairs of each set that was found, by label

    Names that follow their options are matched from the highest Jaccard index down. Each goes to one set at
    most, and one that matches none is passed over.
    """
    renamed, following = _by_kind(names)
    found = {label: set(map(tuple, options)) for label, options in sets.items()}
    matches = []
    for name, options in following.items():
        wanted = set(map(tuple, options))
        for label, members in found.items():
            n_shared = len(wanted & members)
            n_in_smaller = min(len(wanted), len(members))
            if n_shared >= max(_FEWEST_SHARED, _LEAST_OVERLAP * n_in_smaller):
                jaccard = n_shared / len(wanted | members)
                matches.append((jaccard, label, name))

    for _, label, name in sorted(matches, key=lambda match: -match[0]):
        if label not in renamed and name not in renamed.values():
            renamed[label] = name
    return renamed


def choose_names(known: list[str], findings: Sequence[Options], names: Mapping[str, Any]) -> list[str]:
    """Return the name of every listed set: the known ones, then the findings.

    known     the names of the known sets
    findings  the (item, option) pairs of each finding, in the order of listing
    names     the user's entries, of either kind
    """
    renamed, following = _by_kind(names)
    by_position = {str(position): options for position, options in enumerate(findings)}
    followed = names_by_label(following, by_position)

    # A name that follows its options is never given to another set, so findings are numbered past it.
    taken = {*known, *following}
    free_labels = (f"M{number}" for number in count(1) if f"M{number}" not in taken)
    labels = list(known)
    for position in by_position:
        name = followed.get(position, "")
        # A named finding uses up a number too, so that naming one does not renumber the others.
        label = name if is_label(name) else next(free_labels)
        labels.append(name or label)

    if unknown := [label for label in renamed if label not in labels]:
        there = f"There are {listing(labels)}." if labels else "None was found."
        raise InputError(f"There is no misconception {listing(unknown)} to name. {there}")
    chosen = [renamed.get(label, label) for label in labels]
    if len(set(chosen)) < len(chosen) or not all(chosen):
        raise InputError("Each misconception needs a name of its own.")
    return chosen


def _by_kind(names: Mapping[str, Any]) -> tuple[dict[str, str], dict[str, Options]]:
    """Split the entries into label -> name and name -> options."""
    renamed = {label: name for label, name in names.items() if isinstance(name, str)}
    following = {name: options for name, options in names.items() if name not in renamed}
    return renamed, following
