"""Which answers a file itself counts as right, by stating them or by the points that they earned."""

import numpy as np

from foilscope.arrays import Floats
from foilscope.readers.draft import KIND, Question
from foilscope.readers.privacy import FEW, is_code
from foilscope.readers.text import fold, natural, ticks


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
