"""A key that stands among the answers, as a row of its own."""

import re
from dataclasses import replace
from itertools import product

import numpy as np

from foilscope.arrays import Ints, Mask
from foilscope.errors import InputError
from foilscope.readers.draft import Draft
from foilscope.readers.settings import Settings
from foilscope.readers.table import Column, Role, Table
from foilscope.readers.text import fold, named, number, tidy

KEY_ID = re.compile(
    r"[\W_]*((answer[ _-]?)?keys?|correct([ _-]?answers?)?|solutions?)([ _-]\w)?[\W_]*", re.IGNORECASE
)
# The label of a row that has each item's worth.
_POINTS = re.compile(r"\W*((possible |max )?points( possible)?|marks|weights?)\W*", re.IGNORECASE)
# Words that people write beside KEY on a key sheet, and which are no one's name.
_KEY_WORDS = re.compile(r"key|answer|master|test|exam|quiz|version|form", re.IGNORECASE)
_NAMING = (Role.PRIVATE, Role.ACCOUNT)


def with_key_rows(draft: Draft, first_row: bool = False) -> Draft:
    """The draft without the rows that are keys: those whose id says so, and the first if `first_row`."""
    draft = _with_points_row(draft)
    is_key = (np.arange(len(draft)) == 0) & first_row
    for column in draft.people.with_role(Role.ID, *_NAMING, Role.TEXT, Role.OTHER):
        for row in np.flatnonzero(column.where(KEY_ID.fullmatch)).tolist():
            is_key[row] |= column.role is Role.ID or not _names_a_person(draft.people, row)
    if not is_key.any():
        return draft
    source = _key_row_for_each(draft, is_key)
    questions = [replace(q, right=q.answers.take(source).map(tidy)) for q in draft.questions]
    return draft.having(questions).leave_out(is_key, "the key, not a person")


def _with_points_row(draft: Draft) -> Draft:
    """A row named Points, near the top or the end, has what each item is worth."""
    rows = range(len(draft))
    for column, row in product(draft.people.columns[:3], [*rows[:3], *rows[-3:]]):
        worths = [question.answers[row] for question in draft.questions if _POINTS.fullmatch(column[row])]
        if worths and None not in map(number, worths):
            pairs = zip(draft.questions, worths, strict=True)
            draft = draft.having(replace(q, possible=Column.constant(w, len(rows))) for q, w in pairs)
            return draft.leave_out(np.arange(len(rows)) == row, "each item's points, not a person")
    return draft


def _names_a_person(people: Table, row: int) -> bool:
    """Key is a surname too, but then comes with a first name or an address."""
    cells = [column[row] for column in people.with_role(*_NAMING) if 3 * column.n_distinct > len(column)]
    return any(re.search(r"[^\W\d_]{2}", cell) and not _KEY_WORDS.search(cell) for cell in cells)


def with_unmarked_key(draft: Draft, settings: Settings) -> Draft:
    """Settle whether a first line of answers that has no id is the key or a person.

    A scanner's key sheet has no id, and nor has a student's who forgot it. Where nobody has one, the key
    looks like the best student. Everyone would be regraded by a wrong guess, so it takes two signs.
    """
    if draft.questions[0].right is not None or not len(draft):
        return draft
    if settings.first_row_is_key:
        return with_key_rows(draft, first_row=True)
    first = [question.answers[0] for question in draft.questions]
    has_ids = bool(draft.people.columns)
    if not all(map(str.isalnum, first)) or (has_ids and any(draft.people.row(0))):
        return draft
    if settings.first_row_is_key is False or settings.expect:
        given = [entry.labels for entry in settings.key] or [list(item.key) for item in settings.expect]
        is_given = has_ids and given == [[label] for label in first]
        return draft.leave_out((np.arange(len(draft)) == 0) & is_given, "the key, not a person")
    n_closer, n_as_close = _rows_beating_first(draft)
    if has_ids and n_closer == 0 and draft.people.empty_rows().sum() == 1:
        return with_key_rows(draft, first_row=True)
    stands_out = len(draft) >= 20 and len(first) >= 5 and n_as_close <= 0.002 * len(draft)
    if stands_out and not has_ids and _answers_bear_out_first_row(draft):
        return with_key_rows(draft, first_row=True)
    if has_ids or stands_out:
        why = "has no id" if has_ids else "is closer to the commonest answers than nearly every other"
        raise InputError(
            f"Line {draft.people.rows[0]} {why}, so it may be the key or a person. "
            "Give --key first-row if it is the key; otherwise give the key, or --key none."
        )
    return draft.noting(
        "key_doubt", "The first line is read as a person. If it is the key, give --key first-row."
    )


def _rows_beating_first(draft: Draft) -> tuple[int, int]:
    """How many other rows are closer to the commonest answers, and how many at least as close."""
    agreement = np.zeros(len(draft), dtype=int)
    for question in draft.questions:
        agreement += question.answers.codes == question.answers.counts.argmax()
    return int((agreement[1:] > agreement[0]).sum()), int((agreement[1:] >= agreement[0]).sum())


def _answers_bear_out_first_row(draft: Draft) -> bool:
    """Whether it has, on every item, the option that goes best with the score on the other items.

    A strong student fails this by one slip. In a file sorted by score even a flawless one would come first.
    """
    columns = [question.answers.codes for question in draft.questions]
    scores = np.zeros(len(draft) - 1)
    for codes in columns:
        scores += codes[1:] == codes[0]
    if (np.diff(scores) > 0).mean() < 0.1:
        return False
    for codes in columns:
        rest = scores - (codes[1:] == codes[0])
        if np.bincount(codes[1:], rest - rest.mean()).argmax() != codes[0]:
            return False
    return True


def _key_row_for_each(draft: Draft, is_key: Mask) -> Ints:
    """For each row, the row of its key: the one key there is, or that of the row's version."""
    rows = np.flatnonzero(is_key).tolist()
    if len({tuple(fold(q.answers[row]) for q in draft.questions) for row in rows}) == 1:
        return np.full(len(draft), rows[0])
    if (versions := draft.versions) is not None:
        row_of = {fold(versions[row]): row for row in rows}
        if len(row_of) == len(rows) and all(fold(value) in row_of for value in versions.values):
            return np.array([row_of[fold(value)] for value in versions.values])[versions.codes]
    raise InputError(
        f"There are different keys on {named('row', draft.people.rows[rows])}. "
        "Several versions need a column named form, with one key row for each, and a form map (--forms)."
    )
