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
_NEW_BLOCK = re.compile(r"itemid\d* itemtype\d* \S* earnedpoints\d* status\d*")


def _worth(heading: str) -> str:
    # pandas renames a repeated 1.0 to 1.0.1.
    heading = re.sub(r"^(\d+\.\d+)\.\d+$", r"\1", heading)
    return "" if number(heading) is None else heading


def is_classic(table: Table) -> bool:
    pairs = zip(table.names, table.names[1:], strict=False)
    return any(_QUESTION.fullmatch(name) and _worth(after) for name, after in pairs)


def classic_groups(table: Table, settings: Settings) -> list[Group]:
    """`123: stem`, then a column headed by the points possible."""
    groups = []
    for column, after in zip(table.columns, [*table.columns[1:], None], strict=True):
        if not (found := _QUESTION.fullmatch(column.name)):
            continue
        if after is None or not ((worth := _worth(after.name)) or not after.name):
            raise InputError(
                f"Question {found[1]} is not followed by its points. Use the export as Canvas wrote it."
            )
        # A spreadsheet saves 1.0 as 1, whose repeats pandas then calls 1.1 and 1.2.
        if (whole := worth.partition(".")[0]) in table.names and number(whole) == np.nanmax(
            after.numbers(), initial=0
        ):
            worth = whole
        possible = Column.constant(worth, len(table))
        groups.append(
            Group(found[1], found[2] or "", {"answer": column, "points": after, "possible": possible})
        )
    return groups


def new_groups(table: Table, settings: Settings) -> list[Group]:
    """ItemID, ItemType, the stem, EarnedPoints and Status. A block may hold other items for other people."""
    groups = []
    for start in (place for place, name in enumerate(table.squashed) if re.fullmatch(r"itemid\d*", name)):
        if not _NEW_BLOCK.fullmatch(" ".join(table.squashed[start : start + 5])):
            raise InputError(
                "Each ItemID must be followed by ItemType, the question, EarnedPoints and Status."
            )
        parts = dict(zip(("item", "kind", "answer", "points", "status"), table.columns[start:], strict=False))
        stem = unwrapped(parts["answer"].name)
        commonest = parts["item"].values[parts["item"].counts.argmax()]
        stems = Column.coded(
            "", parts["item"].where(commonest.__eq__).astype(int), ["", stem if commonest else ""]
        )
        groups.append(Group("", stem, parts | {"stem": stems}))
    return groups


def finish(draft: Draft, settings: Settings) -> Draft:
    """In a graded quiz, a question worth nothing asks about the student."""
    questions = [_with_pictures(question) for question in draft.questions]
    worthless = [
        q
        for q in questions
        if q.possible and q.earned and number(q.possible[0]) == 0 and not np.any(q.earned.numbers() > 0)
    ]
    if len(worthless) < len(questions):
        questions = [replace(q, unusable="worth no points") if q in worthless else q for q in questions]
    # Canvas writes a typed number with four decimals.
    numeric = [
        q for q in questions if q.tally and all(re.fullmatch(r"-?[\d,\\]+\.\d{4}", c) for c in q.tally)
    ]
    return draft.having(replace(q, typed=True) if q in numeric else q for q in questions)


def _with_pictures(question: Question) -> Question:
    """An empty text with full points is a picture or an equation, unless everyone was given those points."""
    assert question.earned is not None
    answers, points = question.answers, question.earned.numbers()
    empty, most = ~answers.filled, np.nanmax(points, initial=0)
    right = empty & (points == most) & (most > 0)
    if not right.any() or not np.any(points < most) or len(np.unique(points[empty])) > 3:
        return question
    # Where no option has a text, a wrong one cannot be told from a blank.
    wrong = empty & ~right & ((points != 0) | (not question.tally))
    answers = answers.put(right, "(no text, right)").put(wrong, "(no text, wrong)")
    return replace(question, answers=answers)
