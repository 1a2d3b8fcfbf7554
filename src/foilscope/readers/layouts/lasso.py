"""LASSO, and any table like it: one row holds a student's pretest and post-test."""

from dataclasses import replace

import numpy as np

from foilscope.readers.draft import NOT_SHOWN, Draft, Question
from foilscope.readers.layouts.layout import Layout
from foilscope.readers.settings import Settings
from foilscope.readers.table import Column, Role, Table, stack
from foilscope.readers.text import fold

_SITTINGS = {"pre": ("preq?#", "admin1#answer"), "post": ("postq?#", "admin2#answer")}


def _sittings(table: Table) -> dict[str, dict[int, Column]]:
    found = {name: table.numbered(old) or table.numbered(new) for name, (old, new) in _SITTINGS.items()}
    return {name: columns for name, columns in found.items() if columns}


def recognises(table: Table) -> bool:
    sittings = _sittings(table)
    return any(len(columns) > 1 for columns in sittings.values()) and bool(
        len(sittings) == 2 or table.find("courseid")
    )


def read(table: Table, layout: Layout, settings: Settings) -> Draft | None:
    sittings = _sittings(table)
    if not sittings:
        return None
    # Each student's sittings follow one another.
    students = np.repeat(np.arange(len(table)), len(sittings))
    turns = np.tile(np.arange(len(sittings)), len(table))
    rows = turns * len(table) + students
    absent = Column.constant(NOT_SHOWN, len(table))
    questions = [
        Question(str(n), stack([s.get(n, absent) for s in sittings.values()]).take(rows).map(_cell))
        for n in sorted({n for columns in sittings.values() for n in columns})
    ]
    answers = [column for columns in sittings.values() for column in columns.values()]
    people = table.without(answers).take(students)
    occasion = replace(Column.coded("occasion", turns, list(sittings)), role=Role.OCCASION)
    sat = np.any([q.answers.where(lambda cell: cell not in ("", NOT_SHOWN)) for q in questions], axis=0)
    excluded = {
        f"no answers in the {name}-test sitting": ~sat & (turns == turn) for turn, name in enumerate(sittings)
    }
    return Draft(questions, replace(people, columns=[occasion, *people.columns]), excluded, naming="numbers")


def _cell(text: str) -> str:
    return "" if fold(text) in ("", "na") else text
