"""Canvas's Student Analysis, whose groups of columns go by position and whose pictures are stripped."""

import re
from dataclasses import replace

import numpy as np

from foilscope.errors import InputError
from foilscope.readers.draft import Draft, Question
from foilscope.readers.layouts.layout import Group
from foilscope.readers.settings import Settings
from foilscope.readers.table import Column, Table
from foilscope.readers.text import number, unwrapped

_QUESTION = re.compile(r"(\d+):(?: (.*))?")
_TYPED_NUMBER = re.compile(r"-?[\d,\\]+\.\d{4}")
_NEW_BLOCK = re.compile(r"itemid\d* itemtype\d* \S* earnedpoints\d* status\d*")


def _worth(heading: str) -> str:
    """The points possible that a heading gives, or "" if it is no number."""
    # pandas renames a repeated 1.0 to 1.0.1.
    heading = re.sub(r"^(\d+\.\d+)\.\d+$", r"\1", heading)
    return "" if number(heading) is None else heading


def is_classic(table: Table) -> bool:
    """Whether some heading such as `123: stem` is followed by one that is a number of points."""
    pairs = zip(table.names, table.names[1:], strict=False)
    return any(_QUESTION.fullmatch(name) and _worth(after) for name, after in pairs)


def classic_groups(table: Table, settings: Settings) -> list[Group]:
    """Classic Quizzes: a column headed `123: stem`, then one headed by the points possible."""
    groups = []
    for column, after in zip(table.columns, [*table.columns[1:], None], strict=True):
        if not (found := _QUESTION.fullmatch(column.name)):
            continue
        if after is None or (after.name and not _worth(after.name)):
            raise InputError(f"Question {found[1]} is not followed by its points. Use the export as it was.")
        # A spreadsheet saves 1.0 as 1, whose repeats pandas then calls 1.1 and 1.2.
        whole = after.name.partition(".")[0]
        is_repeat = whole in table.names and number(whole) == after.largest
        possible = Column.constant(whole if is_repeat else _worth(after.name), len(table))
        parts = {"answer": column, "points": after, "possible": possible}
        groups.append(Group(found[1], found[2] or "", parts))
    return groups


def new_groups(table: Table, settings: Settings) -> list[Group]:
    """ItemID, ItemType, the stem, EarnedPoints and Status. A block may hold other items for other people."""
    groups = []
    for start in (place for place, name in enumerate(table.squashed) if re.fullmatch(r"itemid\d*", name)):
        if not _NEW_BLOCK.fullmatch(" ".join(table.squashed[start : start + 5])):
            raise InputError("Each ItemID needs ItemType, the question, EarnedPoints and Status after it.")
        parts = dict(zip(("item", "kind", "answer", "points", "status"), table.columns[start:], strict=False))
        ids, stem = parts["item"], unwrapped(parts["answer"].name)
        # The heading is taken for the stem of the item that most people had.
        stems = dict.fromkeys(ids.values, "") | {ids.take(ids.filled).commonest: stem, "": ""}
        groups.append(Group("", stem, parts | {"stem": ids.recode(stems)}))
    return groups


def finish(draft: Draft, settings: Settings) -> Draft:
    """In a graded quiz, a question worth nothing asks about the student. Typed numbers have four decimals."""
    is_graded, questions = not all(map(_is_worthless, draft.questions)), []
    for question in map(_with_pictures, draft.questions):
        if question.tally and all(map(_TYPED_NUMBER.fullmatch, question.tally)):
            question = replace(question, typed=True)
        if is_graded and _is_worthless(question):
            question = replace(question, unusable="worth no points")
        questions.append(question)
    return draft.having(questions)


def _is_worthless(question: Question) -> bool:
    columns = (question.possible, question.earned)
    return all(column and not column.largest for column in columns)


def _with_pictures(question: Question) -> Question:
    """An empty text with full points is a picture or an equation, unless everyone was given those points."""
    assert question.earned is not None
    answers, points = question.answers, question.earned.numbers()
    empty, most = ~answers.filled, question.earned.largest
    right = empty & (points == most) & (most > 0)
    if not right.any() or not np.any(points < most) or len(np.unique(points[empty])) > 3:
        return question
    # Where no option has a text, a wrong one cannot be told from a blank.
    wrong = empty & ~right & ((points != 0) | (not question.tally))
    answers = answers.put(right, "(no text, right)").put(wrong, "(no text, wrong)")
    return replace(question, answers=answers)
