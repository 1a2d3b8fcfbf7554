"""Scanned paper tests: ZipGrade, Gradescope, Auto-Multiple-Choice, Moodle Offline Quiz and ENEM.

The samples are made up, and leave out most of the columns on people.

ZipGrade gives each answer with its key, its points, and C for correct or X:

    StudentID,Key Version,Stu1,PriKey1,Points1,Mark1
    101,A,B,B,1,C
    102,A,D,B,0,X

Gradescope gives the same under longer headings:

    Student ID,Status,Question 1 Score,Question 1 Student Response(s),Question 1 Correct Response
    101,Graded,1,B,B
    102,Missing,--,--,--

Auto-Multiple-Choice gives a question's points under its name, and the boxes ticked as letters or as 0;1;0;0:

    Exam,Name,Mark,power,TICKED:power
    1,Ann Lee,20,1,B
    2,Bo Roe,0,0,D

Moodle's Offline Quiz is a wide table with a row Correct for each version, which it calls a group:

    First name,Last name,ID number,Group,Question 1,Question 2
    ,,Correct,1,B,A
    Ann,Lee,101,A,B,C

Brazil's ENEM has a test for each area, such as MT, with the booklet, a string of answers and the key:

    NU_INSCRICAO;CO_PROVA_MT;TX_RESPOSTAS_MT;TX_GABARITO_MT
    101;1075;BA.DC;BACDE
    102;1075;B*CDE;BACDE
"""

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
# What ENEM writes for the items of the foreign language that a person did not take.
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


# Auto-Multiple-Choice.


def _boxes_as_letters(cell: str) -> str:
    """Return B for 0;1;0;0, and any other cell tidied."""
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


# Moodle's Offline Quiz.


def _is_offline_quiz(table: Table) -> bool:
    """Return whether the table has groups and numbered questions, and a row Correct below its header."""
    questions = table.matching(r"question\d+")
    if not table.find("group") or not questions:
        return False
    first_people = table.without(questions).take(slice(2))
    return any("correct" in folded(column.values) for column in first_people.columns)


def _with_lettered_groups(table: Table) -> Table:
    """Return the table with its groups as letters on the key rows too, which give them as numbers."""
    groups = table.find("group")
    if groups is None:
        raise InputError("The download of a Moodle Offline Quiz has a column Group, but this file has none.")
    letters = dict(zip("123456", "ABCDEF", strict=True))
    return table.replacing({groups: groups.map(tidy).recode(letters)})


MOODLE_OFFLINE = FileLayout(
    "moodle-offline",
    read_wide,
    signs=_is_offline_quiz,
    prepare=_with_lettered_groups,
    roles={Role.VERSION: "group"},
)


# ENEM.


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
    columns = table.matching(_ENEM_ANSWERS + "..")
    areas = {column.name[-2:].lower(): column for column in columns if column.sample}
    if asked and asked.lower() in areas:
        return asked.lower(), areas[asked.lower()]
    if len(areas) == 1 and not asked:
        return areas.popitem()
    raise InputError(
        f"Each area is a test of its own. Choose one with --area: {listing(map(str.upper, areas))}."
    )


def _with_both_languages(answers: Column, keys: Column, table: Table) -> Column:
    """Return the answers with a gap for the foreign language that each person did not take.

    The key to the languages test has the English items and then the Spanish ones. The answers may have only
    one of the two, and the column TP_LINGUA says which.
    """
    n_lacking = keys.numbers(len) - answers.numbers(len)
    n_lacking = n_lacking.astype(int) * answers.filled
    if not n_lacking.any():
        return answers
    languages = table.find("tplingua")
    is_faulty = ~np.isin(n_lacking, (0, _ENEM_FOREIGN_ITEMS) if languages else 0)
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
