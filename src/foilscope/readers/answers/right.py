"""The key that a file itself holds, as right answers on each row or as the points that they earned."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from foilscope.arrays import Floats
from foilscope.errors import InputError
from foilscope.readers.draft import KIND, Draft, Question
from foilscope.readers.privacy import FEW, is_code
from foilscope.readers.text import fold, named, natural, number, ticks

_STATED = "The file states the key of {items}."
_INFERRED = "The key of {items} is inferred from the points earned."
_EXTENDED = "Options beyond the stated key earned full points on {items}, and count as right too."
_UNKNOWN = "The points earned show no key for {items}. Give one with --rekey."
_UNEVEN = "The same answer earned different points on {items}; the majority decides."
# So many right answers of each of two kinds are needed to tell that the key changes down the file.
_FEWEST_IN_A_RUN = 8


def stated(question: Question) -> list[str]:
    """The different right answers on the file's rows. One that few rows have is a slip in those rows."""
    if question.right is None:
        return []
    tally = question.right.map(str.strip).tally()
    tally.pop("", None)
    common = [text for text, count in tally.items() if count > FEW or is_code(text)] or list(tally)
    same = ticks if question.is_set else fold
    return sorted({same(text): text for text in sorted(common, reverse=True)}.values())


def _shares(question: Question) -> Floats:
    """The points on each row, as a share of what it could earn there if that differs between rows."""
    assert question.earned is not None
    points = question.earned.numbers()
    if question.possible is None or question.possible.n_distinct < 2:
        return points
    possible = question.possible.numbers()
    return points / np.where(possible > 0, possible, np.nan) * np.nanmax(possible, initial=0)


def credited(question: Question, usual_worth: float = 0.0) -> tuple[list[str], bool]:
    """The answers that usually earned the most points, and whether a few people got other points for one."""
    if question.earned is None:
        return [], False
    shares = _shares(question)
    rows = ~np.isnan(shares) & ~question.answers.where(KIND.__contains__)
    answers, points = question.answers.take(rows), shares[rows]
    # Sorted by answer and then by points, each answer's median stands in the middle of its run.
    usual = points[np.lexsort((points, answers.codes))][np.cumsum(answers.counts) - answers.counts // 2 - 1]
    exceptions, best = int((points != usual[answers.codes]).sum()), usual.max(initial=0)
    # Points that do not follow from the answer may be totals, or the question may vary.
    unrelated = exceptions > max(2, len(points) / 4)
    worth = 0 if question.possible is None else np.nanmax(question.possible.numbers(), initial=0)
    # Where nobody chose the key, the best answers may have had a little for trying.
    partial = best < worth - 0.01 or (not worth and len(usual) > 1 and usual.min() == best < usual_worth)
    if unrelated or partial or best <= 0:
        return [], False
    return sorted(answers.values[usual == best], key=natural), exceptions > 0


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
