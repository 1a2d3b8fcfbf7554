"""The points as the test was marked: the export's own, the key's, and what a corrected key changes."""

import numpy as np

from foilscope.arrays import Floats, Mask
from foilscope.readers.draft import DROPPED, KIND, NOT_SHOWN, Draft, Question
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
    """None where neither the file nor the key speaks of points. The gradebook's total has the last word."""
    questions = sorted([*draft.questions, *draft.aside], key=lambda question: question.number)
    grade = next((column.numbers() for column in draft.people.with_role(Role.GRADE)), np.array([np.nan]))
    graded, worths = ~np.isnan(grade), [None] * len(questions)
    if not (has_points := any(q.earned or q.possible or q.is_free for q in questions)):
        if not (graded.any() and draft.full_grade and any(question.key for question in draft.questions)):
            return draft, None
        worths = _worths([question.take(graded) for question in questions], grade[graded], draft.full_grade)
    marked = dict(zip(questions, map(_marked, questions, worths), strict=True))
    rest = np.where(graded, grade - sum(np.nan_to_num(before) for _, before, _ in marked.values()), 0.0)
    differs = np.abs(rest) > _ROUNDING * (1 + len(questions) / 2)
    if has_points and differs.mean() > 0.5 and np.ptp(rest[differs]) > _ROUNDING:
        draft, rest = draft.noting("export", _NO_SUM), 0 * rest
    elif differs.any():
        draft = draft.noting("points", _ADDED) if has_points else draft.noting("export", _ASSUMED)
    columns = [(q.name, worth, after) for q, (worth, _, after) in marked.items() if q.unusable != DROPPED]
    columns = [c for c in [*columns, (REST, 0.0, rest.round(9))] if c[1] or np.nan_to_num(c[2]).any()]
    if not columns:
        return draft, None
    names, worth, earned = zip(*columns, strict=True)
    return draft, Marks(names, np.array(worth), np.column_stack(earned))


def _was_right(question: Question) -> Mask:
    return question.answers.where(set(question.marked_key).__contains__)


def _worths(questions: list[Question], grade: Floats, full: float) -> list:
    """Where only the total is given, the worths that reproduce it: equal ones, or by least squares."""
    right = np.column_stack([_was_right(question) for question in questions]).astype(float)
    shown = np.column_stack([question.answers.where(NOT_SHOWN.__ne__) for question in questions])
    equal = np.full(len(questions), full / shown.sum(axis=1).max())
    fitted, _, rank, _ = np.linalg.lstsq(right, grade)
    is_exact = rank == len(questions) < len(grade) - 2 and np.abs(right @ fitted - grade).max() < _ROUNDING
    return list(fitted.round(2) if is_exact and np.abs(right @ equal - grade).max() > _ROUNDING else equal)


def _marked(question: Question, worth: float | None) -> tuple[float, Floats, Floats]:
    """The question's worth, and each row's points as the file has them and as the present key gives them."""
    answers = question.answers
    given = np.full(len(answers), np.nan) if question.earned is None else question.earned.numbers()
    possible = np.full(len(answers), np.nan) if question.possible is None else question.possible.numbers()
    if worth is None:
        known = possible if not np.isnan(possible).all() else given
        worth = float(bool(question.key)) if np.isnan(known).all() else max(0.0, np.nanmax(known))
    possible = np.where(np.isnan(possible), worth, possible)
    was_right, is_right = _was_right(question), answers.where(set(question.key).__contains__)
    answered, shown = ~answers.where(KIND.__contains__), answers.where(NOT_SHOWN.__ne__)
    # Whoever loses the key gets what a wrong answer got, which may be negative.
    wrong = np.nanmin(given[answered & ~was_right], initial=-question.penalty)
    partial = answers.numbers(question.credit.get)
    otherwise = np.where(np.isnan(partial), wrong * answered, partial)
    before = np.where(np.isnan(given), np.where(was_right, possible, otherwise), given)
    changed = (is_right != was_right) & (not question.unusable)
    after = np.where(changed, np.where(is_right, possible, otherwise), before)
    after = possible if question.is_free else after
    return worth, np.where(shown, before, np.nan), np.where(shown, after, np.nan) + 0.0
