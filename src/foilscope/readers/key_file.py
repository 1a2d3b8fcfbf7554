"""Read a key in any of its shapes into a list of entries. Nothing here looks at the answers.

These are the shapes of a key file:

    a table      pairs      names above keys    a key a line    one row or string
    item,key     Q1,B       Q1,Q2,Q3            1. B            B,A,D
    Q1,B         Q2,A       B,A,D               2. A            BAD

A table is known by its headings. It has a row for each item or for each option, and may have further fields
such as the points. `steps/keys.py` then matches the entries with the questions and their options.
"""

import os
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from foilscope.errors import InputError
from foilscope.readers.roles import role_by_name
from foilscope.readers.sources import Source, key_sheet, load_rows
from foilscope.readers.sources.sheet import SUMMARY_LABEL
from foilscope.readers.table import Role
from foilscope.readers.text import as_labels, cell_text, fold, parse_number, squash, tidy

# What a key may say of an item that is to be left out, and of one that is analysed but not scored.
DROP_WORDS = {"drop", "dropped", "exclude", "excluded", "omit", "remove", "removed"}
UNSCORED_WORDS = {"unscored", "not scored", "pretest", "pilot", "annulled"}

# The header of a key table is sought in so many of the first rows.
_HEADER_SEARCH_ROWS = 10

# Each field that a key table may have, with its squashed headings, the likeliest first.
_HEADINGS = {
    "item": "item itemid itemname itemnumber itemno questionnumber questionno questionid q name variable "
    "question number no id position frage pregunta",
    "key": "key keys answerkey correctanswer correctanswers rightanswer correctoption correctresponse "
    "correct iscorrect iskey right solution answer answers losung gabarito",
    "option": "option choice letter label",
    "text": "optiontext choicetext answertext text",
    "stem": "stem questiontext itemtext prompt question text",
    "options": "noptions numoptions numberofoptions optioncount nchoices ncat alternatives options choices",
    "status": "status use include included scored drop dropped exclude",
    "form": "form version booklet",
    "points": "points point pts maxpoints pointspossible possiblepoints worth weight marks score credit",
    "penalty": "penalty negative negativemarks negativepoints pointswrong wrong deduction",
    "tolerance": "tolerance tol margin",
}
# The heading of a column with one option's text, such as A or Option B.
_OPTION_HEADING = re.compile(r"((option|choice|text)[ _]?)?[a-j0-9]", re.IGNORECASE)
# The squashed heading of a column of further right answers, such as Alternate key or key2.
_FURTHER_KEY_HEADING = re.compile(r"alt\w*key|key\d")
# A text that may be a whole key, and need not be a file's name.
_KEY_STRING = re.compile(r"[A-JTXa-j0-9 ,;|?-]+")
# A line such as `1. B` or `Q7: up`.
_ITEM_AND_KEY = re.compile(r"(?P<item>\S*\d\w*)(?:[.):=]\s*|\s+)(?P<key>[^\d\s].*|\d)")
_YES = {"1", "yes", "y", "true", "x", "*", "correct", "key", "right"}
_NO = {"0", "no", "n", "false"}

# The cells of one row of a key table, by field. Those of the fields that the table lacks are empty.
_Row = dict[str, str]


@dataclass
class KeyEntry:
    """What a key says of one item.

    item            its name, or "" in a key that goes by position
    labels          the right answers as written; one may still hold several, as in `A|B`
    stem            the question's wording
    options         label -> text, where the key lists the options
    n_options       their number, where the key only counts them
    is_dropped      whether the item is to be left out
    form            the version to which the entry applies, or "" for all
    points          what a right answer earns
    penalty         what a wrong one loses
    partial_credit  the points of the options that are partly right
    tolerance       how far a typed number may be from the key
    """

    item: str
    labels: list[str]
    stem: str = ""
    options: dict[str, str] = field(default_factory=dict)
    n_options: int | None = None
    is_dropped: bool = False
    form: str = ""
    points: float | None = None
    penalty: float = 0.0
    partial_credit: dict[str, float] = field(default_factory=dict)
    tolerance: float | None = None

    @property
    def sets_points(self) -> bool:
        """Whether the entry says what answers earn, which then replaces an export's points."""
        return self.points is not None or bool(self.penalty)


def load_key(source: Source) -> list[KeyEntry]:
    """Return the entries of a key given as a file, a data frame, a dict, a Series, a list or a string."""
    if isinstance(source, pd.Series):
        source = source.tolist() if isinstance(source.index, pd.RangeIndex) else source.to_dict()
    if isinstance(source, Mapping):
        return [KeyEntry(tidy(cell_text(item)), as_labels(labels)) for item, labels in source.items()]
    if isinstance(source, list | tuple | np.ndarray):
        return _by_position(list(source))
    looks_like_key = isinstance(source, str) and _KEY_STRING.fullmatch(source)
    # Path.exists would raise an error on a key that is too long to be a file's name.
    if looks_like_key and not os.path.exists(source):  # noqa: PTH110
        return _from_string(source)

    rows = load_rows(source, key_sheet(source))
    if not rows:
        raise InputError("The key is empty.")
    return _from_rows(_trimmed(rows))


def _by_position(keys: list) -> list[KeyEntry]:
    return [KeyEntry("", as_labels(key)) for key in keys]


def _trimmed(rows: list[list[str]]) -> list[list[str]]:
    """Return the rows without empty margins, titles above them and a row of totals below."""
    used = [position for position, cells in enumerate(zip(*rows, strict=True)) if any(cells)]
    rows = [row[used[0] : used[-1] + 1] for row in rows]
    while len(rows) > 1 and _is_title(rows[0]):
        rows = rows[1:]
    if len(rows) > 2 and SUMMARY_LABEL.fullmatch(fold(rows[-1][0])):
        rows = rows[:-1]
    return rows


def _is_title(row: list[str]) -> bool:
    """Return whether a row has text in its first cell alone. If that is a name such as Q1, it is an item."""
    is_item_name = re.fullmatch(r"\w*\d", row[0])
    return len(row) > 1 and not any(row[1:]) and not is_item_name


def _from_rows(rows: list[list[str]]) -> list[KeyEntry]:
    """Tell the shape of a key file from its rows, and return its entries."""
    for position, row in enumerate(rows[:_HEADER_SEARCH_ROWS]):
        columns = _find_fields(row)
        says_what_is_right = "key" in columns or ("option" in columns and "points" in columns)
        if "item" in columns and says_what_is_right:
            return _from_table(row, columns, rows[position + 1 :])

    first_row = rows[0]
    if len(first_row) == 1:
        return _from_lines([row[0] for row in rows])
    if len(rows) == 1:
        has_label = squash(first_row[0]) in ("key", "answerkey")
        return _by_position(first_row[1:] if has_label else first_row)
    if len(first_row) == 2:
        return _from_pairs(rows)
    return _from_names_above_keys(first_row, rows[1:])


# A table with known headings.


def _find_fields(header: list[str]) -> dict[str, int]:
    """Return the position of each field's column in a header. A column serves only one field."""
    unclaimed = {squash(cell): position for position, cell in enumerate(header)}
    columns: dict[str, int] = {}
    for name, headings in _HEADINGS.items():
        # Without a column of options, one headed Text holds the stems.
        if name == "text" and "option" not in columns:
            continue
        present = [heading for heading in headings.split() if heading in unclaimed]
        if present:
            columns[name] = unclaimed.pop(present[0])
    # Beside a column Correct, one headed Answer lists the options.
    if "answer" in unclaimed:
        columns.setdefault("option", unclaimed["answer"])
    return columns


def _from_table(header: list[str], columns: dict[str, int], rows: list[list[str]]) -> list[KeyEntry]:
    """Return the entries of a table with a row per item or per option. Further rows for an item add keys.

    header   the table's headings
    columns  the position of each field that the table has
    rows     the rows below the header
    """
    rows_by_item = defaultdict(list)
    for cells in rows:
        row = _as_row(cells, columns)
        rows_by_item[row["form"], row["item"]].append(cells)
    return [_entry_from_rows(header, columns, item_rows) for item_rows in rows_by_item.values()]


def _entry_from_rows(header: list[str], columns: dict[str, int], item_rows: list[list[str]]) -> KeyEntry:
    """Return the entry that the rows of one item give. The other arguments are those of `_from_table`."""
    rows = [_as_row(cells, columns) for cells in item_rows]
    entry = KeyEntry(rows[0]["item"], _right_labels(rows), form=rows[0]["form"])

    # A key such as A,C that was written without quotes runs on into columns without a heading.
    key_position = columns.get("key", len(header))
    runs_on = not any(header[key_position + 1 :])
    for position, (heading, *cells) in enumerate(zip(header, *item_rows, strict=True)):
        texts = as_labels(cells)
        if texts and _OPTION_HEADING.fullmatch(heading):
            entry.options[heading[-1]] = texts[-1]
        elif _FURTHER_KEY_HEADING.fullmatch(squash(heading)) or (runs_on and position > key_position):
            entry.labels += texts

    for row in rows:
        entry.stem = entry.stem or row["stem"]
        _add_options(entry, row)
        _add_points(entry, row)
        if "status" in columns:
            _apply_status(entry, heading=squash(header[columns["status"]]), status=fold(row["status"]))
    _settle_partial_credit(entry)
    return entry


def _as_row(cells: list[str], columns: dict[str, int]) -> _Row:
    """Return a row's cells by field, with a key such as `9.8 ± 0.1` split into a key and a tolerance."""
    row = dict.fromkeys(_HEADINGS, "")
    for name, position in columns.items():
        row[name] = cells[position]
    if not row["item"]:
        raise InputError(f"A row of the key names no item: {','.join(cells)}")
    key, plus_minus, tolerance = row["key"].replace("+/-", "±").partition("±")
    if plus_minus:
        row["key"] = key.strip()
        row["tolerance"] = tolerance.strip()
    return row


def _right_labels(rows: list[_Row]) -> list[str]:
    """Return the right answers in one item's rows.

    With a row for each option, the key's column either names the right one on every row, or has a flag for
    each: yes or no, or its points.
    """
    keys = {row["key"] for row in rows}
    if len(keys) == 1 and keys <= {row["option"] for row in rows}:
        return as_labels(keys)
    return as_labels([_label_for_flag(row) if row["option"] else row["key"] for row in rows])


def _label_for_flag(row: _Row) -> str:
    """Return an option's label if its row flags it as right, "" if as wrong, and otherwise the key's cell."""
    flag = fold(row["key"])
    points = parse_number(flag)
    if points is not None:
        return row["option"] if points > 0 else ""
    if flag in _YES or row["key"] == row["option"]:
        return row["option"]
    return "" if flag in _NO else row["key"]


def _add_options(entry: KeyEntry, row: _Row) -> None:
    """Add the row's one option, its number of options, or its list of them, such as `up|down` or `ABCD`."""
    if row["option"]:
        entry.options[row["option"]] = row["text"]
    n_options = parse_number(row["options"])
    if n_options is not None:
        entry.n_options = int(n_options)
        return
    labels = re.split(r"[|;,]", row["options"])
    if len(labels) == 1:
        labels = list(row["options"])
    entry.options |= dict.fromkeys(as_labels(labels), "")


def _add_points(entry: KeyEntry, row: _Row) -> None:
    """Add the row's points, which are those of its option if it has one, its penalty and its tolerance."""
    points = _number_in(row, "points")
    penalty = _number_in(row, "penalty")
    tolerance = _number_in(row, "tolerance")
    if points is not None:
        entry.points = max(points, entry.points or 0)
        entry.partial_credit |= dict.fromkeys(as_labels(row["option"] or row["key"]), points)
    if penalty:
        entry.penalty = abs(penalty)
    if tolerance is not None:
        if "%" in row["tolerance"]:
            tolerance *= (parse_number(row["key"]) or 0) / 100
        entry.tolerance = abs(tolerance)


def _number_in(row: _Row, name: str) -> float | None:
    """Return the number in one field of a row, or None if the cell is empty. Any other text is refused."""
    number = parse_number(row[name].strip("±%"))
    if row[name] and number is None:
        raise InputError(f"The {name} of item {row['item']}, {row[name]}, must be a number.")
    return number


def _apply_status(entry: KeyEntry, heading: str, status: str) -> None:
    """Apply the cell of a column such as include, scored or drop. The heading says what yes and no mean."""
    if heading == "scored":
        if status in _NO:
            entry.labels = []
    elif heading in ("drop", "dropped", "exclude"):
        entry.is_dropped |= status in _YES
    else:
        entry.is_dropped |= status in _NO

    entry.is_dropped |= status in DROP_WORDS
    if status in UNSCORED_WORDS:
        entry.labels = []


def _settle_partial_credit(entry: KeyEntry) -> None:
    """Keep as the key only answers with the most points. One that earns less than another is partly right."""
    best = [label for label, points in entry.partial_credit.items() if points == entry.points]
    for label in best:
        del entry.partial_credit[label]
    entry.labels = [label for label in entry.labels if label not in entry.partial_credit]
    # A table of options and points needs no column for the key.
    if entry.points and entry.options and not entry.labels:
        entry.labels = best


# Shapes without known headings.


def _from_lines(lines: list[str]) -> list[KeyEntry]:
    """Return the entries of one string of answers, or of an answer a line, perhaps after its item."""
    while len(lines) > 1 and _is_key_heading(lines[0]):
        lines = lines[1:]
    if len(lines) == 1:
        return _from_string(re.sub(r"^(answer )?key:? ", "", lines[0], flags=re.IGNORECASE))

    matches = filter(None, map(_ITEM_AND_KEY.fullmatch, lines))
    keys = {match["item"]: match["key"] for match in matches}
    if len(keys) == len(lines):
        return [KeyEntry(item, [key]) for item, key in keys.items()]
    return _by_position(lines)


def _is_key_heading(line: str) -> bool:
    return squash(line) in _HEADINGS["key"].split() or bool(re.search(r"\bkey\b", fold(line)))


def _from_string(text: str) -> list[KeyEntry]:
    """Return the entries of a text such as `B,A,D` or `BAD`, in which `A|C` is one entry."""
    if re.search(r"[,;]", text):
        return _by_position(re.split(r"[,;]", text))
    return _by_position(re.findall(r"\S(?:\|\S)*", text))


def _from_pairs(rows: list[list[str]]) -> list[KeyEntry]:
    """Return the entries of two columns, items and keys, perhaps under headings in unknown words."""
    has_number = [any(map(str.isdigit, item)) for item, _ in rows]
    first_key = rows[0][1]
    has_header = not has_number[0] and all(has_number[1:]) and len(first_key) > 1
    pairs = rows[1:] if has_header else rows
    return [KeyEntry(item, as_labels(key)) for item, key in pairs]


def _from_names_above_keys(names: list[str], rows: list[list[str]]) -> list[KeyEntry]:
    """Return the entries of item names across the top, with one row of keys, or one for each form."""
    roles = [Role.ID if squash(name) in ("", "item", "question") else role_by_name(name) for name in names]
    has_forms = Role.VERSION in roles
    if len(rows) > 1 and not has_forms:
        raise InputError(
            "The key's shape is unknown. Give it the columns item and key, or a row of keys under the names."
        )

    entries = []
    for row in rows:
        form = row[roles.index(Role.VERSION)] if has_forms else ""
        for name, role, cell in zip(names, roles, row, strict=True):
            # The header may be copied from the answers, with columns such as id that hold no key. But an
            # item may also be called Time or Age.
            is_label = role is Role.VERSION or fold(cell) in ("", "key", "answer", "answer key")
            if role is None or not is_label:
                entries.append(KeyEntry(name, as_labels(cell), form=form))
    return entries
