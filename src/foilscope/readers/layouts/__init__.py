"""The second stage of reading: from a `Table` to a `Draft`, by the table's layout.

Each layout is a `FileLayout`, which says how to recognise it and what its columns mean. Its questions are
read by the function for one of three shapes (only LASSO, with two sittings in a row, has a function of its
own):

    a column for each item            `wide`, and `strings` once the answer strings are cut into columns
    a group of columns for each item  `exports.read_column_groups`
    a row for each answer             `exports.read_answer_rows`

The systems' layouts are in `learning_systems`, `moodle`, `online_forms` and `answer_sheets`, which open with
a sample of each. To add one, describe it there and list it below. A table that none of them recognises is
read as wide, unless `unlisted` sees that it has another structure.

Headings are compared *squashed*, with only their letters and digits in lower case, and cells *folded*, in one
case and typography. `readers/text.py` has both.
"""

from collections.abc import Mapping
from dataclasses import replace

from foilscope.errors import InputError
from foilscope.notes import listing
from foilscope.readers.draft import Draft
from foilscope.readers.layouts import answer_sheets, learning_systems, moodle, online_forms
from foilscope.readers.layouts.description import FileLayout
from foilscope.readers.layouts.exports import LONG, read_column_groups
from foilscope.readers.layouts.strings import STRINGS
from foilscope.readers.layouts.unlisted import refuse_unless_plain
from foilscope.readers.layouts.wide import WIDE
from foilscope.readers.settings import Settings
from foilscope.readers.table import Table
from foilscope.readers.text import squash, unique

# The layouts in the order tried: the most particular first, and last the one that fits any table.
_FILE_LAYOUTS = [
    learning_systems.CANVAS_NEW,
    learning_systems.CANVAS,
    learning_systems.BLACKBOARD_BY_USER,
    learning_systems.BLACKBOARD_BY_QUESTION,
    learning_systems.BRIGHTSPACE,
    online_forms.KAHOOT,
    learning_systems.OPEN_EDX,
    online_forms.GOOGLE_FORMS,
    online_forms.MICROSOFT_FORMS,
    online_forms.QUALTRICS,
    answer_sheets.ZIPGRADE,
    answer_sheets.GRADESCOPE,
    answer_sheets.AUTO_MULTIPLE_CHOICE,
    moodle.MOODLE,
    answer_sheets.MOODLE_OFFLINE,
    answer_sheets.ENEM,
    online_forms.LASSO,
    LONG,
    STRINGS,
    WIDE,
]
LAYOUTS = unique(layout.name for layout in _FILE_LAYOUTS)


def to_draft(table: Table, settings: Settings) -> tuple[str, Draft]:
    """Return the name of the layout, which the `settings` give or the `table` shows, and the draft."""
    if settings.columns:
        layout = _layout_from_columns(table, settings.columns)
    else:
        layout = _choose_layout(table, settings.layout)

    # Only in a table of nothing but answers can an empty row be a person.
    if layout not in (WIDE, STRINGS):
        table = table.leave_out(table.void_rows(), "empty")
    draft = layout.read(table, settings)
    if draft is None:
        names = listing(filter(None, table.names), 12) or "unnamed"
        raise InputError(
            f"Read in the {layout.name} layout, there are no items. The columns are {names}. Name the items "
            "with --items, the characters of answer strings with --positions, or another --layout."
        )
    if layout is WIDE and not (settings.layout or settings.items):
        refuse_unless_plain(draft, settings)
    return layout.name, draft


def _choose_layout(table: Table, asked: str | None) -> FileLayout:
    """Return the first layout that recognises the table. One that is `asked` for is used in any case."""
    candidates = _FILE_LAYOUTS
    if asked is not None:
        candidates = [layout for layout in candidates if squash(layout.name) == squash(asked)]
    if not candidates:
        raise InputError(f"There is no layout {asked}. The layouts are {listing(LAYOUTS, 30)}.")
    for layout in candidates:
        if layout.recognises(table):
            return layout
    return candidates[0]


def _layout_from_columns(table: Table, columns: Mapping[str, str]) -> FileLayout:
    """Return the layout that the user describes by part -> heading.

    Headings with a `*` mean a group of columns for each item, and those without mean a row for each answer.
    """
    headings = {}
    for part, heading in columns.items():
        headings[part] = "*".join(map(squash, heading.split("*")))
        if not table.matching(headings[part].replace("*", ".*")):
            raise InputError(f"No column is named {heading}. The names are {listing(table.names, 20)}.")

    n_stars = {heading.count("*") for heading in headings.values()}
    if n_stars == {1}:
        has_only_stems = "stem" in headings and "item" not in headings
        return FileLayout("described", read_column_groups, headings=headings, is_named_by_stem=has_only_stems)
    if n_stars == {0} and ("item" in headings or "stem" in headings):
        return replace(LONG, name="described", headings=headings)
    raise InputError("In --columns, give each name one * for the question, or name the column of items.")
