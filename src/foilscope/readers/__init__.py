"""From a file or a data frame to `Responses`, in four stages.

    sources/   bytes or a data frame become a `Table` of text
    layouts/   a table becomes a `Draft` of questions and people, by the description of its layout
    pooling    the drafts of several files become one
    pipeline   a draft becomes `Responses`. It lists its steps, each of which has a module here

All stages share `table`, `draft`, `settings`, `text` (when two labels are the same), `roles` (what a column
holds), `limits`, and `privacy`, which every step asks before it keeps or quotes text from a cell.
"""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from foilscope.errors import InputError, naming
from foilscope.readers import layouts
from foilscope.readers.draft import Draft
from foilscope.readers.forms import load_map
from foilscope.readers.keyfile import as_labels, load_key
from foilscope.readers.layouts import LAYOUTS
from foilscope.readers.limits import MAX_FILE_BYTES, check_limit
from foilscope.readers.missing import parse_codes
from foilscope.readers.people import roster
from foilscope.readers.pipeline import to_responses
from foilscope.readers.pooling import pool
from foilscope.readers.scales import parse_weights
from foilscope.readers.settings import Entry, Settings
from foilscope.readers.sittings import ATTEMPTS, expand_counts
from foilscope.readers.sources import describe, is_several, key_sheet, load_people, load_rows, load_tables
from foilscope.readers.table import Table
from foilscope.readers.text import find_name, made_distinct, shortened, unique
from foilscope.responses import Item, Responses

__all__ = [
    "LAYOUTS",
    "MAX_FILE_BYTES",
    "check_limit",
    "describe",
    "find_name",
    "load_people",
    "load_rows",
    "load_tables",
    "read",
    "read_roster",
    "shortened",
]

# Words that stand in place of a key, and say whether the first row of the answers is one.
_KEY_WORDS = {"first-row": True, "none": False}
Names = str | Iterable[Any]


def read(
    source: Any,
    key: Any = None,
    *,
    layout: str | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    columns: Mapping[str, str] | Names = (),
    id: str | None = None,
    group: str | None = None,
    occasion: str | None = None,
    cluster: str | None = None,
    case_weights: str | None = None,
    people: Any = None,
    items: Names = (),
    ignore: Names = (),
    only: Mapping[str, Any] | None = None,
    attempts: str | None = None,
    missing: Mapping[Any, Any] | Names = (),
    n_options: int | None = None,
    forms: Any = None,
    form: str | None = None,
    pool_forms: bool = False,
    positions: str | None = None,
    area: str | None = None,
    scale: bool = False,
    weights: Mapping[Any, float] | Sequence[Any] | str | None = None,
    reverse: Names = (),
    rekey: Mapping[Any, Any] | None = None,
    accept: Mapping[Any, Any] | None = None,
    drop: Names = (),
    expect: Sequence[Item] = (),
) -> Responses:
    """Read answers from a file, a data frame or an array. The result's `notes` say what was understood.

    source     one of those, or a list of files or frames to pool, with a person column "file"
    key        a file, a data frame, a dict of item -> label(s), a list, or a string such as "BADC";
               "first-row" or "none" says whether the answers' first row is the key
    layout     overrides the layout that is recognised; `sheet`, `encoding` and `separator` do likewise
    columns    describes an unknown export, as {"answer": "Resp *", "key": "Key *", "points": "Pts *"}
    id, group, occasion, cluster, form
               columns that describe people; `people` is a file or frame of further such columns
    case_weights
               the column of sampling weights
    items, ignore
               which columns are items, or are not: names, ranges ("Q1:Q30") or wildcards ("Q*")
    only       column -> value(s): read just these rows
    attempts   "first", "last" or "all", for a person with several rows
    missing    codes for a blank, or code -> "blank", "multiple", "invalid", "not reached" or "not shown"
    n_options  options per item; letters or digits beyond them are invalid
    forms      a form map; `pool_forms` says that all versions have the same item in each column
    positions  character ranges in answer strings, as "id=1-9,answers=11-55"; `area` chooses ENEM's test
    scale      a rating scale; `weights` gives label -> points or the labels in order, `reverse` names items
    rekey, accept, drop
               corrections: item -> its key, item -> a further right option, and items to leave out
    expect     a saved model's items, to read new people whose file may be of one row
    """
    return _read(**locals())[0]


def read_roster(source: Any, key: Any = None, **options: Any) -> tuple[Responses, pd.DataFrame]:
    """The responses as `read` gives them for the same arguments, and who each of their rows is.

    The frame has those of the columns name, first_name, last_name, id, sis_id, username, email and section
    that the file holds. It is for gradebook files and feedback sheets, and belongs in no shared output.
    """
    arguments = inspect.signature(read).bind(source, key, **options)
    arguments.apply_defaults()
    responses, people = _read(**arguments.arguments)
    return responses, roster(people)


def _read(
    source: Any, sheet: str | int | None, encoding: str | None, separator: str | None, **options: Any
) -> tuple[Responses, Table]:
    """The responses, and the file's own columns on people. The arguments are those of `read`."""
    sources = list(source) if is_several(source) else [source]
    names = [describe(each, f"table {place}") for place, each in enumerate(sources, 1)]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"{twice[0]} is given twice.")
    settings = _settings(sources[0], **options)
    sheet = None if sheet is None else str(sheet)
    drafts: dict[str, Draft] = {}
    headings, layout_names = [], []
    for each, name in zip(sources, names, strict=True):
        with naming(name if len(sources) > 1 else describe(each, "The answers")):
            tables = load_tables(each, sheet, encoding, separator, lines=bool(settings.positions))
            for part, table in enumerate(tables, 1):
                layout, draft = layouts.read(table, settings)
                label = Path(name).name if len(tables) == 1 else f"{Path(name).name} part {part}"
                drafts[made_distinct([*drafts, label])[-1]] = expand_counts(draft, settings)
                headings += table.names
                layout_names.append(layout)
    with naming(", ".join(unique(describe(each, "The answers") for each in sources))):
        draft = pool(drafts) if len(drafts) > 1 or is_several(source) else next(iter(drafts.values()))
        return to_responses(draft, unique(headings), ", ".join(unique(layout_names)), settings)


def _settings(source: Any, key: Any, forms: Any, people: Any, weights: Any, **given: Any) -> Settings:
    """The options of `read`, each in one form, with the files that they name loaded."""
    given |= {name: _names(given[name]) for name in ("items", "ignore", "reverse", "drop")}
    given |= {name: given[name] or {} for name in ("rekey", "accept")}
    scale = given["scale"] = given["scale"] or weights is not None
    if given["attempts"] not in (None, *ATTEMPTS):
        raise InputError(f"Attempts can be first, last or all, not {given['attempts']}.")
    if given["reverse"] and not scale:
        raise InputError("Only the items of a rating scale can be reversed. Give --scale.")
    if scale and (key is not None or given["rekey"] or given["accept"]):
        raise InputError("A rating scale has weights, not a key. Give one or the other.")
    first_row_is_key = _KEY_WORDS.get(key) if isinstance(key, str) else None
    given["key"] = [] if scale or given["expect"] or first_row_is_key is not None else _key(source, key)
    has_own_key = key is not None and first_row_is_key is None
    given["form_items"] = (
        _form_items(_key(source, key), given["expect"]) if given["expect"] and has_own_key else []
    )
    given["first_row_is_key"] = False if given["key"] or scale else first_row_is_key
    if not isinstance(given["only"] or {}, Mapping):
        raise InputError('`only` must be a dict of column -> values, as in {"site": "south"}.')
    given["only"] = {name: as_labels(values) for name, values in (given["only"] or {}).items()}
    given["missing"] = parse_codes(_mapping_or_names(given["missing"]))
    given["columns"] = layouts.parse_columns(_mapping_or_names(given["columns"]))
    given["weights"] = None if weights is None else parse_weights(weights)
    with naming(describe(forms, "The form map")):
        given["forms"] = None if forms is None else load_map(forms)
    with naming(describe(people, "The table of people")):
        given["people"] = None if people is None else load_people(people)
    return Settings(**given)


def _form_items(entries: list[Entry], expected: Sequence[Item]) -> list[str]:
    """The items that a key names, in its order, if it speaks of a saved model's items at all."""
    names = unique(entry.item for entry in entries if entry.item and not entry.form)
    return names if {item.name for item in expected} & set(names) else []


def _mapping_or_names(given: Any) -> Any:
    return given if isinstance(given, Mapping) else _names(given)


def _names(names: Any) -> list[str]:
    if names is None:
        return []
    is_list = isinstance(names, Iterable) and not isinstance(names, str)
    return [str(name) for name in (names if is_list else [names])]


def _key(source: Any, key: Any) -> list[Entry]:
    """Without a key, a workbook's own sheet named Key serves."""
    with naming(describe(source if key is None else key, "The key")):
        if key is None:
            return load_key(source) if key_sheet(source) else []
        entries = load_key(key)
        is_empty = not any(entry.labels or entry.stem or entry.options for entry in entries)
        if is_empty and (entries or not isinstance(key, Mapping | list)):
            raise InputError("The key holds no right answers.")
        return entries
