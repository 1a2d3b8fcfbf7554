"""Reading the user's own list of misconceptions."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from foilscope.errors import InputError, naming
from foilscope.misconceptions.categories import MOST_DISTRACTORS, OptionPosition
from foilscope.notes import listing
from foilscope.readers import describe, load_rows
from foilscope.responses import Item, Responses

# The sampler has a fixed number of factors, and this leaves some for the search.
MAX_KNOWN = 40

# Each known misconception's distractors, by its name.
Known = dict[str, list[OptionPosition]]


def read_known(source: Any, responses: Responses) -> Known:
    """Read a list of misconceptions, and check it against the test.

    source     a file or frame with the columns name, item and option; a dict of name -> (item, option) pairs;
               or None for no list
    responses  the answers, whose items and options it names
    """
    known: Known = {}
    if source is None:
        return known
    with naming(describe(source, "The known misconceptions")):
        rows = _rows_of_dict(source) if isinstance(source, Mapping) else _rows_of_table(source)
        for name, item, option in rows:
            position = _locate(responses, name, item, option)
            members = known.setdefault(name, [])
            if position not in members:
                members.append(position)
        _check_sizes(known, responses)
    return known


def _rows_of_dict(source: Mapping[Any, Any]) -> list[tuple[str, str, str]]:
    """Return (name, item, option) rows. A name's options are pairs, or a dict of item -> option."""
    rows = []
    for name, options in source.items():
        pairs = options.items() if isinstance(options, Mapping) else options
        for pair in pairs:
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise InputError(f"{name} needs a list of (item, option) pairs.")
            item, option = pair
            rows.append((str(name), str(item), str(option)))
    return rows


def _rows_of_table(source: Any) -> list[tuple[str, str, str]]:
    """Return (name, item, option) rows. The names may be headed "misconception", as in our own output."""
    header, *rows = load_rows(source) or [[]]
    titles = [title.lower() for title in header]
    wanted = ("name" if "name" in titles else "misconception", "item", "option")
    if not set(wanted) <= set(titles):
        raise InputError("The first row must name the columns name, item and option.")
    name, item, option = map(titles.index, wanted)
    return [(row[name], row[item], row[option]) for row in rows]


def _locate(responses: Responses, name: str, item_name: str, option: str) -> OptionPosition:
    """Find one option of the misconception `name`, and refuse it unless it is a single wrong answer."""
    if not name:
        raise InputError(f"The row for item {item_name}, option {option}, has no name.")
    item = responses.item(item_name)
    position = _find_option(item, option)
    if position is None:
        raise InputError(f"{name}: item {item.name} has no option {option}. It has {listing(item.options)}.")
    if item.options[position] == item.pooled:
        raise InputError(f"{name}: option {option} of item {item.name} stands for many different answers.")
    if not item.key or item.is_key[position]:
        cause = f"{option} is the key of item {item.name}" if item.key else f"item {item.name} has no key"
        raise InputError(f"{name} may list only wrong options, but {cause}.")
    return responses.position(item.name), position


def _find_option(item: Item, option: str) -> int | None:
    """Return the position of the one option with this label, this text, or this label in another case."""
    folded_labels = tuple(label.casefold() for label in item.options)
    for spellings, wanted in (
        (item.options, option),
        (item.texts, option),
        (folded_labels, option.casefold()),
    ):
        if spellings.count(wanted) == 1:
            return spellings.index(wanted)
    return None


def _check_sizes(known: Known, responses: Responses) -> None:
    """Refuse too many misconceptions, one on a single item, and too many options of one item."""
    if len(known) > MAX_KNOWN:
        raise InputError(f"There are {len(known)} misconceptions; the limit is {MAX_KNOWN}.")
    items_by_name = {name: {item for item, _ in members} for name, members in known.items()}
    if lone := [name for name, items in items_by_name.items() if len(items) < 2]:
        raise InputError(f"A misconception shows only across two items or more: {listing(lone)} has one.")
    options_by_item = Counter(item for item, _ in all_options(known))
    for item, n_options in options_by_item.most_common(1):
        if n_options > MOST_DISTRACTORS:
            name = responses.items[item].name
            raise InputError(f"Item {name} has {n_options} listed options; the limit is {MOST_DISTRACTORS}.")


def all_options(known: Known) -> set[OptionPosition]:
    """Return every option that any of the `known` misconceptions has."""
    return set().union(*known.values())
