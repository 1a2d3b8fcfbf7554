"""From a file or a data frame to `Responses`, in three stages.

    sources/  bytes or a data frame become a `Table` of text
    layouts/  a table becomes a `Draft` of questions and people, by the description of its layout
    steps/    a draft becomes `Responses`, by steps that are the same for every layout

The modules beside this one serve all the stages:

    settings, key_file  what the user has said, and the key in any of its shapes
    table, draft        the two records that pass from one stage to the next
    text                when two labels are the same
    roles               what a column holds
    privacy             which text from a cell may be kept or quoted
    limits              what is too large to read
"""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from foilscope.errors import InputError, naming
from foilscope.readers.draft import Draft
from foilscope.readers.layouts import LAYOUTS, to_draft
from foilscope.readers.limits import MAX_FILE_BYTES, check_limit
from foilscope.readers.settings import Settings
from foilscope.readers.sources import Source, describe, is_several, load_people, load_rows, load_tables
from foilscope.readers.steps import expand_counts, pool, roster, to_responses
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

# One name, or several.
Names = str | Iterable[Any]


def read(
    source: Source,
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

    source        one of those, or a list of files or frames to pool, with a person column "file"
    key           a file, a data frame, a dict of item -> label(s), a list, or a string such as "BADC";
                  "first-row" or "none" says whether the answers' first row is the key
    layout        the layout, in place of the one that is recognised
    sheet         a workbook's sheet, by name or number
    encoding      a text file's encoding, in place of the one that is detected
    separator     the character between a text file's cells, likewise
    columns       describes an unknown export, as {"answer": "Resp *", "key": "Key *", "points": "Pts *"}
    id            the column by which to label people
    group, occasion, cluster
                  columns that describe people, for comparisons
    case_weights  the column of sampling weights
    people        a file or frame of further columns that describe people
    items, ignore
                  which columns are items, or are not: names, ranges ("Q1:Q30") or wildcards ("Q*")
    only          column -> value(s): read just these rows
    attempts      "first", "last" or "all", for a person with several rows
    missing       codes for a blank, or code -> "blank", "multiple", "invalid", "not reached" or "not shown"
    n_options     options per item; letters or digits beyond them are invalid
    forms         a form map, which says which item stands where on each version
    form          the column that names each person's version
    pool_forms    whether all versions have the same item in each column
    positions     character ranges in answer strings, as "id=1-9,answers=11-55"
    area          which of ENEM's tests to read, as "MT"
    scale         whether the items are those of a rating scale
    weights       a scale's label -> points, or its labels in rising order
    reverse       a scale's items whose points are turned round
    rekey         item -> the key that replaces its present one
    accept        item -> a further option that counts as right
    drop          items to leave out
    expect        a saved model's items, to read new people whose file may be of one row
    """
    responses, _ = _read(**locals())
    return responses


def read_roster(source: Source, key: Any = None, **options: Any) -> tuple[Responses, pd.DataFrame]:
    """Return the responses as `read` gives them for the same arguments, and who each of their rows is.

    The frame has those of the columns name, first_name, last_name, id, sis_id, username, email and section
    that the file holds. It is for gradebook files and feedback sheets, and belongs in no shared output.
    """
    arguments = inspect.signature(read).bind(source, key, **options)
    arguments.apply_defaults()
    responses, people = _read(**arguments.arguments)
    return responses, roster(people)


def _read(
    source: Source, sheet: str | int | None, encoding: str | None, separator: str | None, **options: Any
) -> tuple[Responses, Table]:
    """Return the responses, and all the file's columns on people. The arguments are those of `read`."""
    sources = _by_name(list(source) if is_several(source) else [source])
    settings = Settings.from_arguments(next(iter(sources.values())), **options)
    sheet = None if sheet is None else str(sheet)

    drafts: dict[str, Draft] = {}
    headings = []
    layouts = []
    for name, file in sources.items():
        with naming(name if len(sources) > 1 else describe(file, "The answers")):
            tables = load_tables(file, sheet, encoding, separator, as_lines=bool(settings.positions))
            for part, table in enumerate(tables, 1):
                layout, draft = to_draft(table, settings)
                label = Path(name).name + (f" part {part}" if len(tables) > 1 else "")
                # Files in different folders may have one name.
                label = made_distinct([*drafts, label])[-1]
                drafts[label] = expand_counts(draft, settings)
                headings += table.names
                layouts.append(layout)

    paths = unique(describe(file, "The answers") for file in sources.values())
    with naming(", ".join(paths)):
        draft = pool(drafts) if len(drafts) > 1 or is_several(source) else drafts[label]
        return to_responses(draft, settings, headings=unique(headings), layout=", ".join(unique(layouts)))


def _by_name(sources: list[Source]) -> dict[str, Source]:
    """Return the sources by their paths, or by their numbers where they have none."""
    by_name = {}
    for number, source in enumerate(sources, 1):
        name = describe(source, f"table {number}")
        if name in by_name:
            raise InputError(f"{name} is given twice.")
        by_name[name] = source
    return by_name
