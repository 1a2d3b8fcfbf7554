"""Scanned paper tests: ZipGrade, Gradescope, Auto-Multiple-Choice, Moodle Offline Quiz and ENEM."""

import re
from dataclasses import replace
from itertools import compress
from string import ascii_uppercase

import numpy as np

from foilscope.errors import InputError
from foilscope.notes import listing
from foilscope.readers.draft import MISSING_TEXT, NOT_SHOWN, Draft, Naming
from foilscope.readers.layouts.description import FileLayout, QuestionColumns
from foilscope.readers.layouts.exports import read_column_groups
from foilscope.readers.layouts.positions import split_characters
from foilscope.readers.layouts.wide import read_wide
from foilscope.readers.settings import Settings
from foilscope.readers.table import Column, Role, Table
from foilscope.readers.text import folded, tidy
from foilscope.responses import Missing

# The squashed heading of ENEM's answer strings, which the two letters of an area follow.
_ENEM_ANSWERS = "txrespostas"
_ENEM_NOT_SHOWN = "9"
_ENEM_CODES = {".": "", "*": MISSING_TEXT[Missing.MULTIPLE], _ENEM_NOT_SHOWN: NOT_SHOWN}
# ENEM's languages test opens with so many items in English or in Spanish.
_ENEM_FOREIGN_ITEMS = 5

# Each pattern lists the headings of the website's full format, the phone's, and the newer one with `#1`.
ZIPGRADE = FileLayout(
    "zipgrade",
    read_column_groups,
    signs=r"stu\d+|\d+studentresponse (pri)?key\d+|\d+primaryanswer",
    headings={
        "answer": "stu#|#studentresponse",
        "key": "prikey#|key#|#primaryanswer",
        "mark": "mark#|#grademark",
        "points": "points#|earnedpt#|#pointsearned",
        "possible": "posspt#|#pointspossible",
    },
    roles={Role.ID: "zipgradeid", Role.GRADE: "earned(points|pts)", Role.RECORD: "possiblepts|externalref"},
    naming=Naming.NUMBERS,
)

GRADESCOPE = FileLayout(
    "gradescope",
    read_column_groups,
    signs=r"question\d+studentresponses?",
    headings={
        "answer": "question#studentresponses?",
        "key": "question#correctresponses?",
        "points": "question#score",
        "possible": "question#weight",
    },
    excluded={"not handed in": ("status", "missing")},
    blank="--",
    naming=Naming.NUMBERS,
)


# Auto-Multiple-Choice, which writes the boxes ticked as letters, or as 0;1;0;0.


def _boxes_as_letters(cell: str) -> str:
    cell = tidy(cell)
    if not re.fullmatch(r"[01](;[01])+", cell):
        return cell
    return "".join(compress(ascii_uppercase, map(int, cell.split(";"))))


AUTO_MULTIPLE_CHOICE = FileLayout(
    "amc",
    read_column_groups,
    signs="ticked.+",
    headings={"answer": "ticked*", "points": "*"},
    roles={Role.RECORD: "exam|copy|copie"},
    clean=_boxes_as_letters,
)


# Moodle's Offline Quiz, a wide table with a row Correct for each version, which it calls a group.


def _is_offline_quiz(table: Table) -> bool:
    """Return whether the table has groups and numbered questions, and a row Correct below its header."""
    if not table.find("group") or not table.matching(r"question\d+"):
        return False
    return any("correct" in folded(table.row(row)[:4]) for row in range(min(2, len(table))))


def _with_lettered_groups(table: Table) -> Table:
    """Return the table with its groups as letters on the key rows too, which give them as numbers."""
    groups = table.find("group")
    if groups is None:
        # Without rows, the table is refused as having no items in this layout.
        return table.take(slice(0))
    letters = dict(zip("123456", "ABCDEF", strict=True))
    return table.replacing({groups: groups.map(tidy).recode(letters)})


MOODLE_OFFLINE = FileLayout(
    "moodle-offline",
    read_wide,
    signs=_is_offline_quiz,
    prepare=_with_lettered_groups,
    roles={Role.VERSION: "group"},
)


# Brazil's ENEM microdata, which have for each area a booklet, a string of answers and that booklet's key.


def _enem_groups(table: Table, settings: Settings) -> list[QuestionColumns]:
    """Return the chosen area's strings of answers and of keys, cut into a column for each position."""
    area, answers = _enem_area(table, settings.area)
    answers = answers.map(str.strip)
    key_columns = []
    if keys := table.find("txgabarito" + area):
        keys = keys.map(str.strip)
        answers = _with_both_languages(answers, keys, table)
        key_columns = split_characters(keys)

    groups = []
    for position, column in enumerate(split_characters(answers)):
        parts = {"answer": column.recode(_ENEM_CODES)}
        if key_columns:
            parts["key"] = key_columns[position]
        groups.append(QuestionColumns(str(position + 1), "", parts))
    return groups


def _enem_area(table: Table, asked: str | None) -> tuple[str, Column]:
    """Return the area asked for, or the only one that has answers, and its column of answer strings."""
    areas = {
        column.name[-2:].lower(): column for column in table.matching(_ENEM_ANSWERS + "..") if column.sample
    }
    if asked and asked.lower() in areas:
        return asked.lower(), areas[asked.lower()]
    if len(areas) == 1 and not asked:
        return areas.popitem()
    raise InputError(
        f"Each area is a test of its own. Choose one with --area: {listing(map(str.upper, areas))}."
    )


def _with_both_languages(answers: Column, keys: Column, table: Table) -> Column:
    """Return answers as long as their keys, which cover English and then Spanish where a person took one."""
    n_lacking = np.where(answers.filled, keys.numbers(len) - answers.numbers(len), 0).astype(int)
    if not n_lacking.any():
        return answers
    languages = table.find("tplingua")
    is_faulty = n_lacking != 0
    if languages is not None:
        is_faulty &= n_lacking != _ENEM_FOREIGN_ITEMS
    if languages is None or is_faulty.any():
        raise InputError(f"The answers and the key differ in length on {table.mention_rows(is_faulty)}.")

    took_spanish = languages.numbers() == 1
    gap_starts = np.where(took_spanish, 0, _ENEM_FOREIGN_ITEMS)
    cells = []
    for cell, start, length in zip(answers.cells(), gap_starts.tolist(), n_lacking.tolist(), strict=True):
        cells.append(cell[:start] + _ENEM_NOT_SHOWN * length + cell[start:])
    return Column.from_cells(cells, answers.name)


def _finish_enem(draft: Draft, settings: Settings) -> Draft:
    """Return the draft with the area's booklet as the version, and those absent from its test excluded."""
    area, answers = _enem_area(draft.people, settings.area)
    if booklets := draft.people.find("coprova" + area):
        draft = draft.with_people(draft.people.with_roles({booklets: Role.VERSION}))
    return replace(draft, excluded={"absent": ~answers.filled})


ENEM = FileLayout(
    "enem",
    read_column_groups,
    signs=_ENEM_ANSWERS + "..",
    find_groups=_enem_groups,
    # A later pattern overrides an earlier one.
    roles={
        Role.RECORD: ".*",
        Role.ID: "nuinscricao|nusequencial",
        Role.GROUP: "tpsexo|tpescola",
        Role.PRIVATE: ".*municipio.*|(co|sg)uf.*",
    },
    naming=Naming.NUMBERS,
    finish=_finish_enem,
)
