"""The shape with a row per person and a column per item."""

from collections import Counter
from dataclasses import replace

import numpy as np

from foilscope.arrays import Mask
from foilscope.errors import InputError
from foilscope.notes import listing
from foilscope.readers.draft import Draft, Question
from foilscope.readers.layouts.columns import assign_roles
from foilscope.readers.layouts.key_rows import KEY_ID, with_key_rows
from foilscope.readers.layouts.layout import Layout
from foilscope.readers.roles import is_numeric, role_by_name
from foilscope.readers.settings import Settings
from foilscope.readers.table import Role, Table
from foilscope.readers.text import squash, tidy


def read(table: Table, layout: Layout, settings: Settings) -> Draft:
    has_header = any(table.names)
    table = _without_question_row(table) if has_header else table
    table = assign_roles(_with_stray_columns_marked(table, has_header), settings)
    table = table if has_header else _numbered(table)
    draft = from_columns(table, bool(settings.first_row_is_key))
    return _with_details(draft) if has_header else replace(draft, naming="none")


def from_columns(table: Table, first_row_is_key: bool = False) -> Draft:
    """The columns without a role are the items."""
    table = table.leave_out(_spacer_rows(table), "empty")
    items = [column for column in table.columns if column.role is None]
    if repeated := [name for name, count in Counter(column.name for column in items).items() if count > 1]:
        raise InputError(f"Two columns have the same name: {listing(repeated)}. Give each item its own.")
    questions = [Question(c.name, c, stem=c.title, options=c.order, texts=c.labels) for c in items]
    return with_key_rows(Draft(questions, table.without(items)), first_row_is_key)


def _with_details(draft: Draft) -> Draft:
    """Columns such as Q1_score and Q1_correct, if every item has one, hold its points or its key."""
    details = {squash(column.name): column for column in draft.people.with_role(Role.TOTAL)}
    for suffix in ("score", "points", "mark", "correct"):
        columns = [details.get(squash(question.name) + suffix) for question in draft.questions]
        if len(found := [column for column in columns if column]) == len(columns) > 0:
            are_points = all(map(is_numeric, found))
            are_keys = all(column.n_distinct == 1 for column in found) and suffix == "correct"
            pairs = zip(draft.questions, found, strict=True)
            if are_keys or are_points:
                draft = draft.having(
                    replace(q, right=c) if are_keys else replace(q, earned=c) for q, c in pairs
                )
    return draft


def _with_stray_columns_marked(table: Table, has_header: bool) -> Table:
    """A first column of distinct values without a name holds ids; other nameless columns are remarks."""
    columns = list(table.columns)
    for place, column in enumerate(columns):
        if column.name or column.role:
            continue
        distinct = column.n_distinct >= column.filled.sum() > 1
        if place == 0 and distinct and (has_header or max(map(len, column.sample)) > 1):
            columns[place] = replace(column, name="id" if has_header else "", role=Role.ID)
        elif has_header:
            columns[place] = replace(column, name=f"no. {place + 1} (no name)", role=Role.OTHER)
    return replace(table, columns=columns)


def _numbered(table: Table) -> Table:
    columns, n_items = [], 0
    for place, column in enumerate(table.columns, 1):
        n_items += column.role is None
        name = column.name or (str(n_items) if column.role is None else f"column {place}")
        columns.append(replace(column, name=name))
    message = "There is no header, so the items are numbered from 1."
    return replace(table, columns=columns).noting("no_header", message)


def _without_question_row(table: Table) -> Table:
    """A second header row holds the questions' texts, or units: words that nobody gave as an answer."""
    if len(table) < 4 or any(map(KEY_ID.fullmatch, table.row(0))):
        return table
    columns = [column for column in table.columns if tidy(column[0]) and role_by_name(column.name) is None]
    alone = [
        c for c in columns if c.counts[c.codes[0]] == 1 and len(tidy(c[0])) > 1 and len(c.values) < len(c)
    ]
    coded = [column for column in alone if sum(len(value) > 1 for value in column.sample) == 1]
    if len(columns) < 3 or len(alone) < len(columns) or (len(coded) < len(alone) / 2 and len(table) < 12):
        return table
    titled = [
        replace(column, title=tidy(column[0])) if column in alone else column for column in table.columns
    ]
    return replace(table, columns=titled).leave_out(np.arange(len(table)) == 0, "a second header, with texts")


def is_void(cell: str) -> bool:
    return not cell.strip().strip("-–—")


def _spacer_rows(table: Table) -> Mask:
    """Without ids an empty row is a person who answered nothing, unless several end the file."""
    empty = table.rows_of(is_void)
    if not empty.any() or any(column.role and column.filled[~empty].all() for column in table.columns):
        return empty
    trailing = np.logical_and.accumulate(table.empty_rows()[::-1])[::-1]
    return trailing & (trailing.sum() > 1)
