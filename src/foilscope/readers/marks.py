"""The points as the test was marked: the export's own, the key's, and what a corrected key changes."""

import numpy as np

from foilscope.arrays import Floats
from foilscope.readers.draft import DROPPED, NOT_SHOWN, Draft, Question
from foilscope.readers.table import Role
from foilscope.responses import Marks

REST = "(rest of the grade)"
# Gradebooks round to two decimals.
_ROUNDING = 0.011
_ASSUMED = (
    "The export has no points for each question, and its grades fit no one set of worths. The questions are "
    f"taken to be worth the same, with the difference under {REST}."
)
_NO_SUM = "The export's total is not the sum of its questions' points, so that sum is taken for the grade."
_ADDED = f"Points that the export's total has beyond its questions' are under {REST}."


def marks_of(draft: Draft) -> tuple[Draft, Marks | None]:
    """The draft with any notes, and each row's points; None where neither file nor key speaks of points."""
    questions = sorted([*draft.questions, *draft.aside], key=lambda question: question.number or np.inf)
    if not any(question.earned or question.possible or question.is_free for question in questions):
        return draft, None
    names, worths = list[str](), list[float]()
    earned = np.empty((len(draft), len(questions) + 1), order="F")
    sum_as_marked = np.zeros(len(draft))
    for question in questions:
        worth, before, after = _marked(question)
        sum_as_marked += np.nan_to_num(before)
        if question.unusable != DROPPED and (worth or np.nan_to_num(after).any()):
            earned[:, len(worths)] = after
            names.append(question.name)
            worths.append(worth)
    draft, rest = _rest_of_grade(draft, sum_as_marked, questions)
    if rest.any():
        earned[:, len(worths)] = rest
        names.append(REST)
        worths.append(0.0)
    marks = Marks(tuple(names), np.array(worths), earned[:, : len(worths)])
    return draft, marks if worths else None


def _rest_of_grade(draft: Draft, sum_as_marked: Floats, questions: list[Question]) -> tuple[Draft, Floats]:
    """What the export's total has beyond the sum of its questions' points, for each row."""
    totals = [column.numbers() for column in draft.people.with_role(Role.GRADE)]
    grade = np.fmax.reduce([np.full(len(draft), np.nan), *totals])
    rest = np.nan_to_num(grade - sum_as_marked)
    differs = np.abs(rest) > _ROUNDING * (1 + len(questions) / 2)
    has_points = any(question.earned for question in questions)
    if has_points and differs.mean() > 0.5 and np.ptp(rest[differs]) > _ROUNDING:
        return draft.noting("export", _NO_SUM), np.zeros(len(draft))
    if differs.any():
        draft = draft.noting("points", _ADDED) if has_points else draft.noting("export", _ASSUMED)
    return draft, rest.round(9)


def _marked(question: Question) -> tuple[float, Floats, Floats]:
    """The question's worth, and each row's points as the file has them and as the present key gives them."""
    answers = question.answers
    given = np.full(len(answers), np.nan) if question.earned is None else question.earned.numbers()
    possible = np.full(len(answers), np.nan) if question.possible is None else question.possible.numbers()
    known = given if np.isnan(possible).all() else possible
    worth = float(bool(question.key)) if np.isnan(known).all() else max(0.0, float(np.nanmax(known)))
    possible = np.where(np.isnan(possible), worth, possible)
    was_right = answers.where(question.marked_key.__contains__)
    is_right = answers.where(question.key.__contains__)
    answered, shown = question.answered, answers.where(NOT_SHOWN.__ne__)
    # Whoever loses the key gets what a wrong answer got, which may be negative.
    wrong = np.nanmin(given[answered & ~was_right], initial=-question.penalty)
    partial = answers.numbers(question.credit.get)
    otherwise = np.where(np.isnan(partial), wrong * answered, partial)
    before = np.where(np.isnan(given), np.where(was_right, possible, otherwise), given)
    changed = (is_right != was_right) & (not question.unusable)
    after = np.where(changed, np.where(is_right, possible, otherwise), before)
    after = possible if question.is_free else after
    # Adding zero turns -0.0 into 0.0.
    return worth, np.where(shown, before, np.nan), np.where(shown, after, np.nan) + 0.0
