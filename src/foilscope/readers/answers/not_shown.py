"""In a table with a column per item, tell empty cells that were never asked from those left blank."""

from dataclasses import replace

import numpy as np

from foilscope.arrays import Mask, row_patterns
from foilscope.readers.draft import KIND, NOT_SHOWN, Draft, Question
from foilscope.readers.table import Column, Role

_SMALLEST_GROUP = 10
_MOST_BOOKLETS = 500
_SHARE_IN_BOOKLETS = 0.95


def mark_not_shown(draft: Draft) -> Draft:
    empty = [question.answers.tally().get("", 0) for question in draft.questions]
    in_use = [count for count in empty if count < len(draft)]
    if 2 * sum(in_use) > len(draft) * len(in_use) and len(draft) >= 30:
        message = "Most cells are empty, so they count as not shown, unless you give --missing empty=blank."
        return draft.having(q.recode({"": NOT_SHOWN}) for q in draft.questions).noting("not_shown", message)
    for column in draft.people.columns:
        if column.role in (Role.VERSION, Role.GROUP, Role.OCCASION) and 1 < len(column.values) <= 1000:
            draft = _by_groups(draft, column)
    return _by_booklets(draft)


def groups_answering(question: Question, groups: Column) -> Mask:
    """For each value of `groups`, whether anyone with it chose an option."""
    answered = ~question.answers.where(KIND.__contains__)
    return np.bincount(groups.codes[answered], minlength=len(groups.values)) > 0


def _by_groups(draft: Draft, groups: Column) -> Draft:
    large = groups.counts >= (1 if groups.role is Role.VERSION else _SMALLEST_GROUP)
    questions, changed = list(draft.questions), []
    for place, question in enumerate(questions):
        if "" not in question.answers.values or not question.tally:
            continue
        unseen = large & ~groups_answering(question, groups)
        if (rows := unseen[groups.codes] & ~question.answers.filled).any():
            questions[place] = replace(question, answers=question.answers.put(rows, NOT_SHOWN))
            changed.append(question.name)
    message = f"Where a whole {groups.name} has no answer, the cells count as not shown: {{items}}."
    return draft.having(questions).noting_items("not_shown", {message: changed})


def _by_booklets(draft: Draft) -> Draft:
    """Booklets that no column names show as a few sets of empty items, one in nearly every row."""
    gapped = [
        place
        for place, q in enumerate(draft.questions)
        if "" in q.answers.values and len(q.answers.values) > 1
    ]
    if not gapped:
        return draft
    empty = np.column_stack([draft.questions[place].answers.where("".__eq__) for place in gapped])
    if empty.any(axis=1).mean() < _SHARE_IN_BOOKLETS or len(gaps := _common_gaps(empty)) < 2:
        return draft
    unseen = np.zeros_like(empty)
    for gap in gaps:
        unseen[empty[:, gap].all(axis=1)] = gap
    if unseen.any(axis=1).mean() < _SHARE_IN_BOOKLETS:
        return draft
    questions = list(draft.questions)
    for place, rows in zip(gapped, unseen.T, strict=True):
        questions[place] = replace(questions[place], answers=questions[place].answers.put(rows, NOT_SHOWN))
    message = (
        f"The empty cells fall into {len(gaps):,} patterns, like booklets, so those count as not shown, "
        "unless you give --missing empty=blank."
    )
    return draft.having(questions).noting("not_shown", message)


def _common_gaps(empty: Mask) -> list[Mask]:
    """The sets that many rows leave empty and that hold no smaller such set, the commonest last.

    Those who ran out of time leave sets that hold one another, and so count as one.
    """
    distinct, which = row_patterns(empty)
    sizes = np.bincount(which)
    commonest = np.argsort(sizes, kind="stable")[-_MOST_BOOKLETS:]
    gaps = distinct[commonest[sizes[commonest] >= _SMALLEST_GROUP]]
    return [gap for gap in gaps if (gaps <= gap).all(axis=1).sum() == 1]
