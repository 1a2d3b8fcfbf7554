"""The user's own list of misconceptions."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from foilscope.arrays import Mask
from foilscope.errors import InputError
from foilscope.misconceptions.categories import MOST_DISTRACTORS, Categories
from foilscope.notes import listing
from foilscope.readers import describe, load_rows
from foilscope.responses import Responses

_COLUMNS = (("name", "misconception"), ("item",), ("option",))
MAX_KNOWN = 40

# Each name's distractors, as positions of the item and the option.
Known = dict[str, list[tuple[int, int]]]


def read_known(source: Any, responses: Responses) -> Known:
    """From a file or frame with columns name, item, option; or a dict of name -> (item, option) pairs."""
    if source is None:
        return {}
    try:
        known: Known = {}
        for name, item, option in _triples(source):
            if (place := _locate(responses, name, item, option)) not in known.setdefault(name, []):
                known[name].append(place)
        _check_sizes(known, responses)
    except InputError as error:
        raise InputError(f"{describe(source, 'The known misconceptions')}: {error}") from error
    return known


def known_members(known: Known, categories: Categories) -> list[Mask]:
    """(categories,) for each name."""
    numbers = [[categories.number(*place) for place in places] for places in known.values()]
    return [np.isin(np.arange(len(categories.item)), own) for own in numbers]


def restates(members: Mask, known: Mask) -> bool:
    """Whether a set that the search found is a listed one, give or take some options."""
    shared = (members & known).sum()
    return bool(shared > min(members.sum(), known.sum()) / 2 and shared >= 0.25 * (members | known).sum())


def _triples(source: Any) -> list[tuple[str, str, str]]:
    if isinstance(source, Mapping):
        triples = []
        for name, pairs in source.items():
            for pair in pairs.items() if isinstance(pairs, Mapping) else pairs:
                if not isinstance(pair, tuple | list) or len(pair) != 2:
                    raise InputError(f"{name} needs a list of (item, option) pairs.")
                triples.append((str(name), str(pair[0]), str(pair[1])))
        return triples
    header, *rows = load_rows(source) or [[]]
    titles = [title.lower() for title in header]
    columns = [next((titles.index(name) for name in names if name in titles), -1) for names in _COLUMNS]
    if -1 in columns:
        raise InputError("The first row must name the columns name, item and option.")
    return [(row[columns[0]], row[columns[1]], row[columns[2]]) for row in rows]


def _locate(responses: Responses, name: str, item_name: str, option: str) -> tuple[int, int]:
    if not name:
        raise InputError(f"The row for item {item_name}, option {option}, has no name.")
    item = responses.item(item_name)
    spellings = (item.options, item.texts, [label.casefold() for label in item.options])
    for labels, wanted in zip(spellings, (option, option, option.casefold()), strict=True):
        if list(labels).count(wanted) == 1:
            position = list(labels).index(wanted)
            break
    else:
        raise InputError(f"{name}: item {item.name} has no option {option}. It has {listing(item.options)}.")
    if item.options[position] == item.pooled:
        raise InputError(f"{name}: option {option} of item {item.name} stands for many different answers.")
    if not item.key or item.is_key[position]:
        cause = f"{option} is the key of item {item.name}" if item.key else f"item {item.name} has no key"
        raise InputError(f"{name} may list only wrong options, but {cause}.")
    return responses.item_names.index(item.name), position


def _check_sizes(known: Known, responses: Responses) -> None:
    if len(known) > MAX_KNOWN:
        raise InputError(f"There are {len(known)} misconceptions; the limit is {MAX_KNOWN}.")
    if lone := [name for name, places in known.items() if len({item for item, _ in places}) < 2]:
        raise InputError(f"A misconception shows only across two items or more: {listing(lone)} has one.")
    listed = np.bincount([item for item, _ in set().union(*known.values())], minlength=1)
    if listed.max() > MOST_DISTRACTORS:
        name = responses.items[listed.argmax()].name
        raise InputError(f"Item {name} has {listed.max()} listed options; the limit is {MOST_DISTRACTORS}.")
