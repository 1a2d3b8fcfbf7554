"""The key that an export holds, as right answers on each row or as points earned."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from foilscope.errors import InputError
from foilscope.notes import listing
from foilscope.readers.answers.marks import letters_in
from foilscope.readers.draft import KIND, Draft, Question
from foilscope.readers.text import fold, natural

_STATED = "The file states the key of {items}."
_INFERRED = "The key of {items} is inferred from the points earned."
_EXTENDED = "Options beyond the stated key earned full points on {items}, and count as right too."
_UNKNOWN = "The points earned show no key for {items}. Give one with --rekey."
_UNEVEN = "The same answer earned different points on {items}; the majority decides."


def own_key(draft: Draft) -> Draft:
    questions, found = [], defaultdict(list)
    worths = [np.nanmax(q.earned, initial=0) for q in draft.questions if q.earned is not None]
    usual_worth = float(np.median(worths)) if worths else 0.0
    for question in draft.questions:
        stated, (credited, uneven) = _stated(question), _credited(question, usual_worth)
        if stated:
            spelt = {fold(part) for part in [*stated, *letters_in(stated[0]), *stated[0].split("|")]}
            found[_STATED if {*map(fold, credited)} <= spelt else _EXTENDED].append(question.name)
        elif question.earned is not None:
            found[_INFERRED if credited else _UNKNOWN].append(question.name)
        if uneven:
            found[_UNEVEN].append(question.name)
        questions.append(
            replace(
                question,
                key=(*stated, *credited) or question.key,
                credited=tuple(c for c in credited if fold(c) not in map(fold, stated)),
            )
        )
    doubts = {message: found.pop(message, []) for message in (_EXTENDED, _UNKNOWN, _UNEVEN)}
    return draft.having(questions).noting_items("key", found).noting_items("key_doubt", doubts)


def _stated(question: Question) -> list[str]:
    given = [] if question.right is None else sorted(question.right.sample, reverse=True)
    rights = sorted({fold(label): label for label in given}.values())
    if len(rights) > 1:
        raise InputError(
            f"The key of item {question.name} differs between rows: {listing(rights)}. Versions need a "
            "column that names them (--form) and a form map (--forms) that brings their keys together."
        )
    return rights


def _credited(question: Question, usual_worth: float) -> tuple[list[str], bool]:
    """The options that usually earned the most points, and whether a few people got other points for one."""
    if question.earned is None:
        return [], False
    usual, exceptions = {}, 0
    for code, label in enumerate(question.answers.values):
        points = question.earned[(question.answers.codes == code) & ~np.isnan(question.earned)]
        if label not in KIND and len(points):
            usual[label] = np.quantile(points, 0.5, method="lower")
            exceptions += int((points != usual[label]).sum())
    if exceptions > max(2, sum(question.tally.values()) / 4):
        # The points do not follow from the answer: they may be totals, or the question may vary.
        return [], False
    best = max(usual.values(), default=0)
    if len(usual) > 1 and min(usual.values()) == best < usual_worth:
        # Everyone got a little for trying, and nobody chose the key.
        return [], False
    return sorted((label for label in usual if usual[label] == best > 0), key=natural), exceptions > 0
