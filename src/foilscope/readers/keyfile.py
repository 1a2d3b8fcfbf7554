"""A key in any of its shapes, as a list of entries. Nothing here looks at the answers."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from foilscope.errors import InputError
from foilscope.readers.roles import role_by_name
from foilscope.readers.settings import Entry
from foilscope.readers.sources import key_sheet, load_rows
from foilscope.readers.sources.frames import cell_text
from foilscope.readers.sources.header import SUMMARY
from foilscope.readers.table import Role
from foilscope.readers.text import fold, number, squash, tidy

# Each column that a key table may have, with its squashed headings, the likeliest first.
_HEADINGS = {
    "item": "item itemid itemname itemnumber itemno questionnumber questionno questionid q name variable "
    "question number no id position frage pregunta",
    "key": "key keys answerkey correctanswer correctanswers rightanswer correctoption correctresponse "
    "correct iscorrect iskey right solution answer answers losung gabarito",
    "option": "option choice letter label",
    "text": "optiontext choicetext answertext text",
    "stem": "stem questiontext itemtext prompt question text",
    "count": "noptions numoptions numberofoptions optioncount nchoices ncat alternatives options choices",
    "status": "status use include included scored drop dropped exclude",
    "form": "form version booklet",
    "points": "points point pts maxpoints pointspossible possiblepoints worth weight marks score credit",
    "penalty": "penalty negative negativemarks negativepoints pointswrong wrong deduction",
    "tolerance": "tolerance tol margin",
}
_OPTION_HEADING = re.compile(r"((option|choice|text)[ _]?)?[a-j0-9]", re.IGNORECASE)
_FURTHER_KEY = re.compile(r"alt\w*key|key\d")
_YES = {"1", "yes", "y", "true", "x", "*", "correct", "key", "right"}
_NO = {"0", "no", "n", "false"}
DROP_WORDS = {"drop", "dropped", "exclude", "excluded", "omit", "remove", "removed"}
UNSCORED_WORDS = {"unscored", "not scored", "pretest", "pilot", "annulled"}


def load_key(source: Any) -> list[Entry]:
    """The entries of a key given as a file, a data frame, a dict, a Series, a list or a string."""
    if isinstance(source, pd.Series):
        source = source.tolist() if isinstance(source.index, pd.RangeIndex) else source.to_dict()
    if isinstance(source, Mapping):
        return [Entry(tidy(cell_text(item)), as_labels(labels)) for item, labels in source.items()]
    if isinstance(source, list | tuple | np.ndarray):
        return [Entry("", as_labels(labels)) for labels in source]
    if isinstance(source, str) and re.fullmatch(r"[A-JTXa-j0-9 ,;|?-]+", source) and not _exists(source):
        return _from_string(source)
    rows = _trimmed(load_rows(source, key_sheet(source)))
    if not rows:
        raise InputError("The key is empty.")
    return _from_rows(rows)


def _exists(path: str) -> bool:
    return len(path) < 200 and Path(path).exists()


def as_labels(value: Any) -> list[str]:
    """One value, or a collection of them, as tidied labels without the empty ones."""
    values = value if isinstance(value, list | tuple | set | frozenset | np.ndarray) else [value]
    return [label for each in values if (label := tidy(cell_text(each)))]


def _trimmed(rows: list[list[str]]) -> list[list[str]]:
    """Without empty margins, titles and totals."""
    used = [place for place in range(len(rows[0]) if rows else 0) if any(row[place] for row in rows)]
    rows = [row[used[0] : used[-1] + 1] for row in rows]
    while len(rows) > 1 and _is_title(rows[0]):
        rows = rows[1:]
    return rows[:-1] if len(rows) > 2 and SUMMARY.fullmatch(fold(rows[-1][0])) else rows


def _is_title(row: list[str]) -> bool:
    """A row with nothing but its first cell, unless that names an item without a key."""
    return len(row) > 1 and not any(row[1:]) and not re.fullmatch(r"\w*\d", row[0])


def _from_rows(rows: list[list[str]]) -> list[Entry]:
    """A table with known headings, or else a single column, a single row, pairs, or names over keys."""
    for place, row in enumerate(rows[:10]):
        columns = _headings(row)
        if "item" in columns and ("key" in columns or {"option", "points"} <= set(columns)):
            return _from_table(row, columns, rows[place + 1 :])
    if len(rows[0]) == 1:
        return _from_lines([row[0] for row in rows])
    if len(rows) == 1:
        cells = rows[0][1:] if squash(rows[0][0]) in ("key", "answerkey") else rows[0]
        return [Entry("", as_labels(cell)) for cell in cells]
    if len(rows[0]) == 2 and not _is_names_over_keys(rows):
        pairs = rows[1:] if _is_unknown_header(rows) else rows
        return [Entry(item, as_labels(key)) for item, key in pairs]
    return _from_names_and_rows(rows[0], rows[1:])


def _headings(row: list[str]) -> dict[str, int]:
    """The place of each known column in a header."""
    free = {squash(cell): place for place, cell in enumerate(row)}
    columns = {}
    for part, names in _HEADINGS.items():
        name = next((name for name in names.split() if name in free), None)
        if name is not None and (part != "text" or "option" in columns):
            columns[part] = free.pop(name)
    if "answer" in free and "option" not in columns:
        columns["option"] = free["answer"]
    return columns


def _from_table(header: list[str], columns: dict[str, int], rows: list[list[str]]) -> list[Entry]:
    """A row per item, or per option. Further rows for an item add keys."""
    lettered = {place: name[-1] for place, name in enumerate(header) if _OPTION_HEADING.fullmatch(name)}
    more_keys = [place for place, name in enumerate(header) if _FURTHER_KEY.fullmatch(squash(name))]
    if "key" in columns and not any(header[columns["key"] + 1 :]):
        more_keys += range(columns["key"] + 1, len(header))
    entries: dict[tuple[str, str], Entry] = {}
    for row in rows:
        cell = dict.fromkeys(_HEADINGS, "") | {part: row[place] for part, place in columns.items()}
        if not cell["item"]:
            raise InputError(f"A row of the key names no item: {','.join(row)}")
        entry = entries.setdefault((cell["form"], cell["item"]), Entry(cell["item"], [], form=cell["form"]))
        entry.stem = entry.stem or cell["stem"]
        if "±" in (margin := cell["key"].replace("+/-", "±")):
            cell["key"], cell["tolerance"] = map(str.strip, margin.split("±", 1))
        entry.labels += _right_labels(cell) + as_labels([row[place] for place in more_keys])
        entry.options |= {label: row[place] for place, label in lettered.items() if row[place]}
        _add_options(entry, cell)
        _add_points(entry, cell)
        if "status" in columns:
            _apply_status(entry, squash(header[columns["status"]]), fold(cell["status"]))
    return [_with_best_as_key(entry) for entry in entries.values()]


def _add_points(entry: Entry, cell: dict[str, str]) -> None:
    """A row's points are those of its option, if it has one. A tolerance may be a percentage of the key."""
    given = {part: cell[part] for part in ("points", "penalty", "tolerance") if cell[part]}
    values = {part: number(text.strip("±%")) for part, text in given.items()}
    if faulty := [part for part, value in values.items() if value is None]:
        raise InputError(f"The {faulty[0]} of item {entry.item}, {given[faulty[0]]}, must be a number.")
    if (points := values.get("points")) is not None:
        entry.points = max(points, entry.points or 0)
        entry.credit |= dict.fromkeys(as_labels(cell["option"] or cell["key"]), points)
    entry.penalty = abs(values.get("penalty") or entry.penalty)
    if (tolerance := values.get("tolerance")) is not None:
        unit = (number(cell["key"]) or 0) / 100 if "%" in cell["tolerance"] else 1
        entry.tolerance = abs(tolerance * unit)


def _with_best_as_key(entry: Entry) -> Entry:
    """An answer that earns less than another is partly right, and no key."""
    best = [label for label, points in entry.credit.items() if points == entry.points and entry.options]
    entry.credit = {label: points for label, points in entry.credit.items() if points != entry.points}
    right = [label for label in entry.labels if label not in entry.credit]
    entry.labels = best if entry.points and not right else right
    return entry


def _right_labels(cell: dict[str, str]) -> list[str]:
    """A row's key. In a row for one option, the key's column may only say whether that is right."""
    if not cell["option"] or (cell["key"] == cell["option"] and cell["key"] not in ("0", "1")):
        return as_labels(cell["key"])
    flag = fold(cell["key"])
    if flag in _YES or (number(flag) or 0) > 0:
        return [cell["option"]]
    return [] if flag in _NO or number(flag) is not None else as_labels(cell["key"])


def _add_options(entry: Entry, cell: dict[str, str]) -> None:
    if cell["option"]:
        entry.options[cell["option"]] = cell["text"]
    count = number(cell["count"])
    if count is not None:
        entry.n_options = int(count)
    elif cell["count"]:
        listed = re.split(r"[|;,]", cell["count"])
        entry.options |= dict.fromkeys(as_labels(listed if len(listed) > 1 else list(listed[0])), "")


def _apply_status(entry: Entry, heading: str, status: str) -> None:
    """A column such as include, scored or drop, whose yes and no mean what its `heading` says."""
    means_drop = _YES if heading in ("drop", "dropped", "exclude") else set() if heading == "scored" else _NO
    entry.dropped |= status in means_drop or status in DROP_WORDS
    if status in UNSCORED_WORDS or (heading == "scored" and status in _NO):
        entry.labels = []


def _from_lines(lines: list[str]) -> list[Entry]:
    """One string of answers, or an answer a line, perhaps after its item as in `1. B`."""
    headings = _HEADINGS["key"].split()
    while len(lines) > 1 and (squash(lines[0]) in headings or re.search(r"\bkey\b", fold(lines[0]))):
        lines = lines[1:]
    if len(lines) == 1:
        return _from_string(re.sub(r"^(answer )?key:? ", "", lines[0], flags=re.IGNORECASE))
    pairs = [re.fullmatch(r"(\S*\d\w*)(?:[.):=]\s*|\s+)([^\d\s].*|\d)", line) for line in lines]
    if all(pairs) and len({pair[1] for pair in pairs if pair}) == len(lines):
        return [Entry(pair[1], [pair[2]]) for pair in pairs if pair]
    return [Entry("", [line]) for line in lines]


def _from_string(text: str) -> list[Entry]:
    labels = re.split(r"[,;]", text) if re.search(r"[,;]", text) else re.findall(r"\S(?:\|\S)*", text)
    return [Entry("", as_labels(label)) for label in labels]


def _is_names_over_keys(rows: list[list[str]]) -> bool:
    """Two columns usually pair items with keys, but a test of two items may have its names on top."""
    first, second = (re.sub(r"\d+", "#", fold(cell)) for cell in rows[0])
    one_family = first == second and "#" in first and first != "#"
    return one_family or (len(rows) == 2 and min(map(len, rows[0])) > 1 and max(map(len, rows[1])) == 1)


def _is_unknown_header(rows: list[list[str]]) -> bool:
    numbered = [any(map(str.isdigit, item)) for item, _ in rows]
    return not numbered[0] and all(numbered[1:]) and len(rows[0][1]) > 1


def _from_names_and_rows(names: list[str], rows: list[list[str]]) -> list[Entry]:
    """Item names across the top, then one row of keys, or one for each form."""
    roles = [Role.ID if squash(name) in ("", "item", "question") else role_by_name(name) for name in names]
    form = roles.index(Role.VERSION) if Role.VERSION in roles else None
    if len(rows) > 1 and form is None:
        raise InputError(
            "The key's shape is unknown. Give it the columns item and key, or a row of keys under the names."
        )
    return [
        Entry(name, as_labels(cell), form="" if form is None else row[form])
        for row in rows
        for name, role, cell in zip(names, roles, row, strict=True)
        if role is None
        or (role is not Role.VERSION and cell and fold(cell) not in ("key", "answer", "answer key"))
    ]
