"""One module per layout, each with `recognises(table)` and `read(table, settings)`."""

from dataclasses import replace
from types import ModuleType

from foilscope.errors import InputError
from foilscope.notes import listing
from foilscope.readers.draft import Draft
from foilscope.readers.layouts import (
    blackboard,
    canvas,
    canvas_new,
    enem,
    google_forms,
    gradescope,
    lasso,
    long,
    moodle,
    qualtrics,
    strings,
    wide,
    zipgrade,
)
from foilscope.readers.settings import Settings
from foilscope.readers.table import Table
from foilscope.readers.text import squash

# Tried in this order: the most particular first.
LAYOUTS: dict[str, ModuleType] = {
    "canvas-new": canvas_new,
    "canvas": canvas,
    "blackboard": blackboard,
    "moodle": moodle,
    "google-forms": google_forms,
    "qualtrics": qualtrics,
    "zipgrade": zipgrade,
    "gradescope": gradescope,
    "enem": enem,
    "lasso": lasso,
    "long": long,
    "strings": strings,
    "wide": wide,
}


def choose(table: Table, asked: str | None) -> str:
    if asked is None:
        return next(name for name, layout in LAYOUTS.items() if layout.recognises(table))
    for name in LAYOUTS:
        if squash(name) == squash(asked):
            return name
    raise InputError(f"There is no layout {asked}. The layouts are {listing(LAYOUTS, 20)}.")


def parse_columns(given):  # type: ignore[no-untyped-def]
    return {}


def read(table: Table, settings: Settings) -> tuple[str, Draft]:
    name = choose(table, settings.layout)
    # Only in a table of nothing but answers can an empty row be a person.
    if name not in ("wide", "strings"):
        table = table.leave_out(table.rows_of(wide.is_void), "empty")
    draft = LAYOUTS[name].read(table, settings) if len(table) else None
    if draft is None or not draft.questions:
        names = listing(filter(None, table.names), 12) or "unnamed"
        raise InputError(
            f"Read in the {name} layout, there are no items. The columns are {names}. Name the items with "
            "--items, the characters of answer strings with --positions, or another layout with --layout."
        )
    return name, draft.having(replace(q, number=n) for n, q in enumerate(draft.questions, 1))
