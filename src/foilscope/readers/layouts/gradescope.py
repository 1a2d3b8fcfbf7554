"""Gradescope's bubble sheets: a score, the student's marks and the right answer for each question."""

from foilscope.readers.draft import Draft, Question
from foilscope.readers.settings import Settings
from foilscope.readers.table import Table
from foilscope.readers.text import fold

_ANSWER = "question#studentresponses?"


def recognises(table: Table) -> bool:
    return bool(table.numbered(_ANSWER))


def read(table: Table, settings: Settings) -> Draft:
    answers, keys, points = map(table.numbered, (_ANSWER, "question#correctresponses?", "question#score"))
    questions = [
        Question(
            str(n),
            column.map(_cell),
            right=keys[n].map(_cell) if n in keys else None,
            earned=points.get(n),
        )
        for n, column in answers.items()
    ]
    status = table.find("status")
    excluded = {} if status is None else {"absent": status.where(lambda cell: fold(cell) == "missing")}
    return Draft(questions, table.without(table.matching(r"question\d+.*")), excluded, naming="numbers")


def _cell(text: str) -> str:
    return "" if fold(text) == "--" else text
