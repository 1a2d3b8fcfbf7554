"""From a table to a `Draft`: `vendors` describes each layout on one of three shapes.

wide     a column an item; `strings` and `lasso` first bring their tables into that shape
groups   a group of columns an item
rows     a row an answer
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from foilscope.errors import InputError
from foilscope.notes import listing
from foilscope.readers.draft import Draft
from foilscope.readers.layouts import groups, proof, rows, wide
from foilscope.readers.layouts.layout import Layout
from foilscope.readers.layouts.vendors import DESCRIPTIONS, LONG
from foilscope.readers.settings import Settings
from foilscope.readers.table import Table
from foilscope.readers.text import squash, unique

LAYOUTS = unique(layout.name for layout in DESCRIPTIONS)
_PARTS = ("answer", "key", "points", "possible", "item", "stem")


def read(table: Table, settings: Settings) -> tuple[str, Draft]:
    """The name of the layout, which the settings give or the table shows, and the table's draft."""
    layout = _described(table, settings.columns) if settings.columns else _chosen(table, settings.layout)
    # Only in a table of nothing but answers can an empty row be a person.
    if layout.name not in ("wide", "strings"):
        table = table.leave_out(table.rows_of(wide.is_void), "empty")
    draft = layout.read(table, settings) if len(table) else None
    if draft is None:
        names = listing(filter(None, table.names), 12) or "unnamed"
        raise InputError(
            f"Read in the {layout.name} layout, there are no items. The columns are {names}. Name the items "
            "with --items, the characters of answer strings with --positions, or another --layout."
        )
    if layout.name == "wide" and not (settings.layout or settings.items):
        proof.refuse_unless_plain(draft, settings)
    return layout.name, draft


def _chosen(table: Table, asked: str | None) -> Layout:
    named = [layout for layout in DESCRIPTIONS if asked is None or squash(layout.name) == squash(asked)]
    if not named:
        raise InputError(f"There is no layout {asked}. The layouts are {listing(LAYOUTS, 30)}.")
    return next((layout for layout in named if layout.recognises(table)), named[0])


def parse_columns(given: Mapping[str, str] | Iterable[str]) -> dict[str, str]:
    """Part -> heading, from {"answer": "Resp *"} or from texts such as "answer=Resp *,key=Key *"."""
    if not isinstance(given, Mapping):
        given = dict(entry.partition("=")[::2] for text in given for entry in text.split(","))
    columns = {part.strip().lower(): str(name) for part, name in given.items()}
    if columns and ("answer" not in columns or not set(columns) <= set(_PARTS) or not all(columns.values())):
        raise InputError(f"--columns takes PART=NAME for answer, and for any of {listing(_PARTS[1:])}.")
    return columns


def _described(table: Table, columns: Mapping[str, str]) -> Layout:
    """The layout of a user's description: names with a `*` mean groups of columns, others a row an answer."""
    patterns = {part: "*".join(map(squash, name.split("*"))) for part, name in columns.items()}
    for part, pattern in patterns.items():
        if not table.matching(pattern.replace("*", ".*")):
            raise InputError(f"No column is named {columns[part]}. The names are {listing(table.names, 20)}.")
    if all(pattern.count("*") == 1 for pattern in patterns.values()):
        by_stem = "stem" in columns and "item" not in columns
        return Layout("described", groups.read, parts=patterns, by_stem=by_stem)
    if "*" in "".join(patterns.values()) or not {"item", "stem"} & set(patterns):
        raise InputError("In --columns, give each name one * for the question, or name the column of items.")
    return replace(LONG, name="described", shape=rows.read, parts=patterns)
