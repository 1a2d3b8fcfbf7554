"""The key that an export holds, as right answers on each row or as points earned."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from foilscope.errors import InputError
from foilscope.notes import listing
from foilscope.readers.draft import KIND, Draft, Question
from foilscope.readers.marks import letters_in
from foilscope.readers.text import fold, natural


def own_key(draft: Draft) -> Draft:
    questions, found = [], defaultdict(list)
    for question in draft.questions:
        stated, (credited, uneven) = _stated(question), _credited(question)
        key = [*stated, *credited]
        if stated and {*map(fold, credited)} - {
            fold(part) for label in stated for part in [label, *letters_in(label)]
        }:
            found[
                "Options beyond the stated key earned full points on {items}, and count as right too."
            ].append(question.name)
        elif stated:
            found["The file states the key of {items}."].append(question.name)
        elif credited:
            found["The key of {items} is inferred from the points earned."].append(question.name)
        elif question.earned is not None and question.tally:
            found["Nobody earned points on {items}, so the key is unknown. Give it with --rekey."].append(
                question.name
            )
        if uneven:
            found["The same answer earned different points on {items}; the majority decides."].append(
                question.name
            )
        questions.append(replace(question, key=tuple(key)) if key else question)
    return draft.having(questions).noting_items("key", found)


def _stated(question: Question) -> list[str]:
    rights = (
        {fold(label): label for label in sorted(question.right.sample, reverse=True)}
        if question.right
        else {}
    )
    if len(rights) > 1:
        raise InputError(
            f"The key of item {question.name} differs between rows: {listing(sorted(rights.values()))}. "
            "Versions need a column that names them (--form) and a form map (--forms) that brings their keys together."
        )
    return list(rights.values())


def _credited(question: Question) -> tuple[list[str], bool]:
    """The options for which most people got the most points, and whether any option's points vary."""
    if question.earned is None:
        return [], False
    usual, uneven = {}, False
    for code, label in enumerate(question.answers.values):
        points = question.earned[(question.answers.codes == code) & ~np.isnan(question.earned)]
        if label not in KIND and len(points):
            usual[label] = np.quantile(points, 0.5, method="lower")
            uneven |= bool(points.min() < points.max())
    best = max(usual.values(), default=0)
    return sorted((label for label, points in usual.items() if points == best > 0), key=natural), uneven
