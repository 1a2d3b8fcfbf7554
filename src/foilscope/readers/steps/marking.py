"""How the test was marked: the key that a file states or that its points imply, and each person's points.

The points are kept as the export gives them, partial and manual ones included. Only an answer whose standing
the present key changes is marked again.
"""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from foilscope.arrays import Floats
from foilscope.errors import InputError
from foilscope.readers.draft import DROPPED, Draft, Question
from foilscope.readers.privacy import FEW, is_code
from foilscope.readers.table import Column, Role
from foilscope.readers.text import answer_set, fold, mention, natural_order
from foilscope.responses import Marks

# The name under which `Marks` has whatever the export's total holds beyond its questions' points.
REST_OF_GRADE = "(rest of the grade)"

# Gradebooks round to two decimals, so points that differ by no more than this are equal.
_ROUNDING = 0.011
# Points follow from the answers if at most this share of the people, or two, got other points than is usual
# for their answer. With more, they may be totals, or the question may vary.
_MOST_EXCEPTIONS = 0.25
# The right answer changes down the file if so many people earned full points with others than the commonest,
# and if they stand together: `_SHORTEST_RUN` of them or more for each change from one to another.
_FEWEST_OTHERS = 8
_SHORTEST_RUN = 5

_STATED = "The file states the key of {items}."
_INFERRED = "The key of {items} is inferred from the points earned."
_EXTENDED = "Options beyond the stated key earned full points on {items}, and count as right too."
_UNKNOWN = "The points earned show no key for {items}. Give one with --rekey."
_UNEVEN = "The same answer earned different points on {items}; the majority decides."


# The file's key.


class ImpliedKey(NamedTuple):
    """What a question's points say of its key.

    labels          the answers that usually earned the most points; none if the points show no key
    has_exceptions  whether a few people got other points than is usual for their answer
    """

    labels: list[str]
    has_exceptions: bool = False


def key_on_rows(question: Question) -> list[str]:
    """Return the different right answers that the file states on the `question`'s rows, as a rule one."""
    if question.stated_keys is None:
        return []
    tally = question.stated_keys.map(str.strip).tally()
    tally.pop("", None)
    # A text that only a few rows have is a slip in those rows.
    usual = [text for text, count in tally.items() if count > FEW or is_code(text)] or list(tally)
    comparable = answer_set if question.is_select_all else fold
    first_spellings = {comparable(text): text for text in sorted(usual, reverse=True)}
    return sorted(first_spellings.values())


def key_from_points(question: Question, usual_worth: float = 0.0) -> ImpliedKey:
    """Return the key that the points earned imply.

    question     the question, with or without points
    usual_worth  that of the test's other questions, for a file that does not give the points possible
    """
    if question.earned is None:
        return ImpliedKey([])
    points = _on_one_scale(question.earned, question.possible)
    is_marked = ~np.isnan(points) & question.answered
    answers = question.answers.take(is_marked)
    points = points[is_marked]

    # Sorted by answer and then by points, each answer's median stands in the middle of its run.
    middles = np.cumsum(answers.counts) - answers.counts // 2 - 1
    medians = points[np.lexsort((points, answers.codes))][middles]
    n_exceptions = int((points != medians[answers.codes]).sum())
    best = medians.max(initial=0)
    if best <= 0 or n_exceptions > max(2, _MOST_EXCEPTIONS * len(points)):
        return ImpliedKey([])

    # Where nobody chose the key, the best answers may have earned a little for taking part. That shows by the
    # points possible, or else by all answers earning the same, and less than other questions are worth.
    worth = question.possible.largest if question.possible else 0
    if worth:
        is_only_for_trying = best < worth - _ROUNDING
    else:
        is_only_for_trying = len(medians) > 1 and medians.min() == best < usual_worth
    if is_only_for_trying:
        return ImpliedKey([])
    return ImpliedKey(sorted(answers.values[medians == best], key=natural_order), n_exceptions > 0)


def _on_one_scale(earned: Column, possible: Column | None) -> Floats:
    """Return each row's points, scaled up to the largest worth where that differs between rows."""
    if possible is None or possible.n_distinct < 2:
        return earned.numbers()
    worths = possible.numbers()
    return earned.numbers() / np.where(worths > 0, worths, np.nan) * possible.largest


def use_file_key(draft: Draft) -> Draft:
    """Return the `draft` with the key by which it was marked, which serves where the user gave none."""
    clashing = [question.name for question in draft.questions if len(key_on_rows(question)) > 1]
    if clashing:
        raise InputError(
            f"The key differs between rows on {mention('item', clashing)}. Versions need a column that names "
            "them (--form), and a form map (--forms) has to bring their keys together."
        )
    worths = [question.earned.largest for question in draft.questions if question.earned]
    usual_worth = float(np.median(worths)) if worths else 0.0

    questions = []
    messages = defaultdict(list)
    for question in draft.questions:
        stated = key_on_rows(question)
        implied = key_from_points(question, usual_worth)
        # A file without a key or points counts as marked by the user's key.
        fallback = () if question.earned else question.key
        question = replace(question, marked_key=tuple(implied.labels or stated or fallback))
        if not question.has_user_key:
            inferred = _not_stated(implied.labels, stated)
            question = replace(question, key=(*stated, *implied.labels), inferred_key=tuple(inferred))
            if stated:
                messages[_EXTENDED if inferred and not question.is_typed else _STATED].append(question.name)
            elif question.earned:
                messages[_INFERRED if inferred else _UNKNOWN].append(question.name)
            if implied.has_exceptions:
                messages[_UNEVEN].append(question.name)
        questions.append(question)

    warnings = {message: messages.pop(message, []) for message in (_EXTENDED, _UNKNOWN, _UNEVEN)}
    return (
        draft.with_questions(questions)
        .with_item_notes("key", messages)
        .with_item_notes("key_doubt", warnings)
    )


def _not_stated(labels: list[str], stated: list[str]) -> list[str]:
    """Return the labels that the stated key has neither whole nor as one of several, as `A|C` has A."""
    covered = set(map(answer_set, stated))
    for text in stated:
        covered.update(map(answer_set, answer_set(text)))
    return [label for label in labels if answer_set(label) not in covered]


def refuse_pasted_exports(draft: Draft) -> None:
    """Refuse a `draft` of exports pasted under one header, in which right answers change down the file."""
    if draft.versions and draft.versions.n_distinct > 1:
        return
    first_changes = {}
    for question in draft.usable:
        if question.earned is None:
            continue
        points = question.earned.numbers()
        has_full_points = (points > 0) & (points == question.earned.largest)
        right_rows = np.flatnonzero(has_full_points & question.answers.filled)
        right_answers = question.answers.take(right_rows).map(fold)
        changes = np.flatnonzero(np.diff(right_answers.codes)) + 1
        n_others = len(right_rows) - right_answers.counts.max(initial=0)
        if n_others >= max(_FEWEST_OTHERS, _SHORTEST_RUN * len(changes)):
            first_changes[question.name] = right_rows[changes[0]]
    if first_changes:
        row_number = draft.people.row_numbers[min(first_changes.values())]
        raise InputError(
            f"The right answer to {mention('item', first_changes)} changes near row {row_number}, "
            "as if exports of different questions were pasted under one header. Give each as a file of its "
            "own, or leave these items out with --ignore."
        )


# Each person's points.


class _QuestionPoints(NamedTuple):
    """The points for one question, NaN where it was not shown.

    worth      the most that it can earn
    as_marked  (rows,) the points as the file has them, or as its key gives them
    present    (rows,) the points under the present key
    """

    worth: float
    as_marked: Floats
    present: Floats


def compute_marks(draft: Draft) -> tuple[Draft, Marks | None]:
    """Return the `draft` with any notes, and the marks; or None, if neither file nor key speaks of points."""
    questions = sorted([*draft.questions, *draft.set_aside], key=lambda question: question.number or np.inf)
    if not any(question.earned or question.possible or question.credits_everyone for question in questions):
        return draft, None

    names: list[str] = []
    worths: list[float] = []
    # There is room for every question, and for the rest of the grade.
    earned = np.empty((len(draft), len(questions) + 1), order="F")
    sum_as_marked = np.zeros(len(draft))
    for question in questions:
        points = _points_for(question)
        sum_as_marked += np.nan_to_num(points.as_marked)
        has_points = points.worth or np.nan_to_num(points.present).any()
        if has_points and question.unusable != DROPPED:
            earned[:, len(names)] = points.present
            names.append(question.name)
            worths.append(points.worth)

    draft, rest = _rest_of_grade(draft, sum_as_marked, questions)
    if rest.any():
        earned[:, len(names)] = rest
        names.append(REST_OF_GRADE)
        worths.append(0.0)
    if not names:
        return draft, None
    return draft, Marks(tuple(names), np.array(worths), earned[:, : len(names)])


def _points_for(question: Question) -> _QuestionPoints:
    """Return a question's worth, and each row's points before and after any change of its key."""
    answers = question.answers
    unknown = np.full(len(answers), np.nan)
    exported = question.earned.numbers() if question.earned else unknown
    possible = question.possible.numbers() if question.possible else unknown
    # The worth is the most that is possible, else the most that was earned, else one point if it is graded.
    evidence = exported if np.isnan(possible).all() else possible
    worth = float(np.nanmax(evidence, initial=0.0))
    if np.isnan(evidence).all() and (question.key or question.credits_everyone):
        worth = 1.0
    if_right = np.where(np.isnan(possible), worth, possible)

    was_right = answers.among(question.marked_key)
    is_right = answers.among(question.key)
    answered = question.answered
    # Whoever loses the key gets what a wrong answer got, which may be negative. A blank loses nothing.
    for_wrong_answer = np.nanmin(exported[answered & ~was_right], initial=-question.penalty)
    partial_credit = answers.numbers(question.partial_credit.get)
    if_wrong = np.where(np.isnan(partial_credit), for_wrong_answer * answered, partial_credit)

    as_marked = np.where(np.isnan(exported), np.where(was_right, if_right, if_wrong), exported)
    if question.credits_everyone:
        present = if_right
    else:
        present = np.where(is_right == was_right, as_marked, np.where(is_right, if_right, if_wrong))
    shown = question.shown
    # Adding zero turns -0.0 into 0.0.
    present = np.where(shown, present, np.nan) + 0.0
    return _QuestionPoints(worth, np.where(shown, as_marked, np.nan), present)


def _rest_of_grade(draft: Draft, sum_as_marked: Floats, questions: list[Question]) -> tuple[Draft, Floats]:
    """Return the draft with any note, and what each row's total has beyond its questions' points."""
    totals = np.full(len(draft), np.nan)
    for column in draft.people.by_role(Role.GRADE):
        totals = np.fmax(totals, column.numbers())
    rest = np.nan_to_num(totals - sum_as_marked)
    # The total may be off by one rounding, and by half of one for each question.
    differs = np.abs(rest) > _ROUNDING * (1 + len(questions) / 2)
    if not differs.any():
        return draft, rest.round(9)

    if not any(question.earned for question in questions):
        message = (
            "The export has no points for each question, and its grades fit no one set of worths. The "
            f"questions are taken to be worth the same, with the difference under {REST_OF_GRADE}."
        )
        return draft.with_note("export", message), rest.round(9)
    # A bonus goes to a few people, or is the same for all. Otherwise the total is on another scale.
    if differs.mean() > 0.5 and np.ptp(rest[differs]) > _ROUNDING:
        message = (
            "The export's total is not the sum of its questions' points, so that sum is taken for the grade."
        )
        return draft.with_note("export", message), np.zeros(len(draft))
    message = f"Points that the export's total has beyond its questions' are under {REST_OF_GRADE}."
    return draft.with_note("points", message), rest.round(9)
