"""The key that an export holds, as right answers on each row or as points earned."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from foilscope.errors import InputError
from foilscope.readers.answers.right import credited, stated
from foilscope.readers.draft import Draft
from foilscope.readers.text import fold, named, number, ticks

_STATED = "The file states the key of {items}."
_INFERRED = "The key of {items} is inferred from the points earned."
_EXTENDED = "Options beyond the stated key earned full points on {items}, and count as right too."
_UNKNOWN = "The points earned show no key for {items}. Give one with --rekey."
_UNEVEN = "The same answer earned different points on {items}; the majority decides."
# So many right answers of each of two kinds are needed to tell that the key changes down the file.
_FEWEST_IN_A_RUN = 8


def own_key(draft: Draft) -> Draft:
    """Each question with the key by which the file was marked. A key that the user gave takes its place."""
    if clashing := [question.name for question in draft.questions if len(stated(question)) > 1]:
        raise InputError(
            f"The key differs between rows on {named('item', clashing)}. Versions need a column that names "
            "them (--form), and a form map (--forms) has to bring their keys together."
        )
    worths = [np.nanmax(q.earned.numbers(), initial=0) for q in draft.questions if q.earned is not None]
    usual_worth = float(np.median(worths)) if worths else 0.0
    questions, found = [], defaultdict(list)
    for question in draft.questions:
        given, (earning, uneven) = stated(question), credited(question, usual_worth)
        assumed = question.key if question.earned is None else ()
        question = replace(question, marked_key=tuple(earning or given or assumed))
        if not question.is_keyed:
            spelt = {*map(ticks, given), *(ticks(part) for label in given for part in ticks(label))}
            further = [label for label in earning if ticks(label) not in spelt]
            if given:
                found[_EXTENDED if further and not question.typed else _STATED].append(question.name)
            elif question.earned is not None:
                found[_INFERRED if earning else _UNKNOWN].append(question.name)
            found[_UNEVEN] += [question.name] * uneven
            question = replace(question, key=(*given, *earning), credited=tuple(further))
        questions.append(question)
    doubts = {message: found.pop(message, []) for message in (_EXTENDED, _UNKNOWN, _UNEVEN)}
    return draft.having(questions).noting_items("key", found).noting_items("key_doubt", doubts)


def refuse_pasted(draft: Draft) -> None:
    """Exports pasted under one header show by right answers that change from one run of rows to the next."""
    if draft.versions and draft.versions.n_distinct > 1:
        return
    changing, starts = [], []
    for question in draft.questions:
        if question.earned is None or question.unusable:
            continue
        answers, points = question.answers, question.earned.numbers()
        rows = np.flatnonzero((points > 0) & (points == np.nanmax(points, initial=0)) & answers.filled)
        right = answers.take(rows).map(lambda text: str(number(text) or fold(text)))
        switches = np.flatnonzero(np.diff(right.codes))
        others = len(rows) - right.counts.max(initial=0)
        if others >= max(_FEWEST_IN_A_RUN, 5 * len(switches)):
            changing.append(question.name)
            starts.append(rows[switches[0] + 1])
    if changing:
        row = draft.people.rows[min(starts)]
        raise InputError(
            f"The right answer to {named('item', changing)} changes near row {row}, "
            "as if exports of different questions were pasted under one header. Give each as a file of its "
            "own, or leave these items out with --ignore."
        )
