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
    """For each sitting that the table has, its columns by the number of their question."""
    found = {name: table.numbered(old) or table.numbered(new) for name, (old, new) in _SITTINGS.items()}
    return {name: columns for name, columns in found.items() if columns}


def recognises(table: Table) -> bool:
    """Whether there are numbered answers for both sittings, or for one beside a course's id."""
    sittings = _sittings(table)
    has_items = any(len(columns) > 1 for columns in sittings.values())
    return has_items and (len(sittings) == 2 or bool(table.find("courseid")))


def read(table: Table, layout: Layout, settings: Settings) -> Draft | None:
    """A row for each sitting of each student, with the column `occasion`."""
    sittings = _sittings(table)
    if not sittings:
        return None
    # Each student's sittings follow one another.
    students = np.repeat(np.arange(len(table)), len(sittings))
    turns = np.tile(np.arange(len(sittings)), len(table))
    rows = turns * len(table) + students
    absent = Column.constant(NOT_SHOWN, len(table))
    questions = []
    for number in sorted({number for columns in sittings.values() for number in columns}):
        stacked = stack([columns.get(number, absent) for columns in sittings.values()])
        questions.append(Question(str(number), stacked.take(rows).map(_cell)))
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
