"""Rows that stand for more than one person: patterns with counts, and sampling weights."""

import re

import numpy as np

from foilscope.arrays import Floats
from foilscope.errors import InputError
from foilscope.readers.draft import Draft, check_size
from foilscope.readers.people.columns import column_named
from foilscope.readers.settings import Settings
from foilscope.readers.table import Role, combinations
from foilscope.readers.text import named, squash

_WEIGHT = re.compile(r"(case|sampl\w*|survey|final|student|tot|sen|hou)?(weights?|wgt|wt)|wfstuwt")


def expand_counts(draft: Draft, settings: Settings) -> Draft:
    """In a table of patterns no two rows are alike, none has an id, and a column counts each one's people."""
    people = draft.people
    counted = [column for column in people.with_role(Role.COUNT) if column.name not in settings.ignore]
    if len(counted) != 1 or people.with_role(Role.ACCOUNT, Role.PRIVATE):
        return draft
    counts = counted[0].numbers()
    cells = [*(q.answers for q in draft.questions), *people.with_role(Role.GROUP, Role.OCCASION, Role.OTHER)]
    are_counts = np.all((counts >= 0) & (counts == counts.round()))
    is_named = squash(counted[0].name).startswith("freq") or not people.with_role(Role.ID)
    if (
        not (are_counts and is_named and counts.sum())
        or combinations(cells, len(draft)).max() < len(draft) - 1
    ):
        return draft
    check_size(int(counts.sum()), len(draft.questions))
    draft = draft.take(np.repeat(np.arange(len(draft)), counts.astype(int)))
    draft = draft.with_people(draft.people.without(draft.people.with_role(Role.ID)))
    message = f"Column {counted[0].name} counts the people with each pattern: {len(draft):,} in all."
    return draft.noting("counts", message)


def case_weights(draft: Draft, settings: Settings) -> tuple[Draft, Floats | None]:
    """The chosen column's weights. One that only looks like weights is pointed out, not used."""
    if settings.case_weights is None:
        for column in draft.people.columns:
            if (
                _WEIGHT.fullmatch(squash(column.name))
                and column.n_distinct > 1
                and (column.numbers() > 0).all()
            ):
                message = f'Everyone counts alike. To weight people, give --case-weights "{column.name}".'
                return draft.noting("case_weights_unused", message), None
        return draft, None
    column = column_named(draft.people, settings.case_weights)
    if column.role is Role.COUNT and any(note.kind == "counts" for note in draft.people.notes):
        return draft, None
    weights = column.numbers()
    if (faulty := ~(np.isfinite(weights) & (weights > 0))).any():
        rows = named("row", draft.people.rows[faulty])
        raise InputError(
            f"A weight must be a number above zero. In column {column.name}, that of {rows} is not."
        )
    return draft.noting("case_weights", f"People are weighted by column {column.name}."), weights
