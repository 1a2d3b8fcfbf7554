"""Canvas Classic Quizzes, Student Analysis: `123: stem`, then a column headed by the points possible."""

import re
from dataclasses import replace
from itertools import pairwise

import numpy as np

from foilscope.errors import InputError
from foilscope.readers.draft import NOT_SHOWN, Draft, Question
from foilscope.readers.settings import Settings
from foilscope.readers.table import Column, Table
from foilscope.readers.text import number

_QUESTION = re.compile(r"(\d+):(?: (.*))?")
# Several answers are joined by a bare comma, and commas inside them escaped.
_JOINER = r"(?<!\\),(?! )"


def recognises(table: Table) -> bool:
    return any(_QUESTION.fullmatch(name) and _is_points(after) for name, after in pairwise(table.names))


def _is_points(name: str) -> bool:
    # pandas renames a repeated 1.0 to 1.0.1.
    return number(name) is not None or re.fullmatch(r"\d+\.\d+\.\d+", name) is not None


def read(table: Table, settings: Settings) -> Draft:
    questions, used = [], []
    for column, after in zip(table.columns, [*table.columns[1:], None], strict=True):
        if not (found := _QUESTION.fullmatch(column.name)):
            continue
        if after is None or not (_is_points(after.name) or not after.name):
            raise InputError(
                f"Question {found[1]} is not followed by its points. Use the export as Canvas wrote it."
            )
        questions.append(_question(found[1], found[2] or "", column, after))
        used += [column, after]
    return Draft(
        _without_surveys(questions, used[1::2]), table.without(used), joiner=_JOINER, attempts="newest first"
    )


def _question(name: str, stem: str, answers: Column, points: Column) -> Question:
    answers = answers.put(~answers.filled & ~points.filled, NOT_SHOWN)
    if not any(re.search(_JOINER, value) for value in answers.values):
        answers = answers.map(lambda cell: cell.replace("\\,", ","))
    return Question(name, answers, stem=stem, earned=points)


def _without_surveys(questions: list[Question], points: list[Column]) -> list[Question]:
    """In a graded quiz, a question worth nothing asks about the student."""
    worthless = [number(column.name) == 0 and not np.any(column.numbers() > 0) for column in points]
    if all(worthless):
        return questions
    return [
        replace(q, unusable="worth no points") if flag else q
        for q, flag in zip(questions, worthless, strict=True)
    ]
