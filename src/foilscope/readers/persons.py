"""The columns that describe people: which is the id, which are kept, and which reach no output."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd

from foilscope.errors import InputError
from foilscope.notes import listing
from foilscope.readers.draft import Draft
from foilscope.readers.roles import is_numeric, role_of
from foilscope.readers.settings import Settings
from foilscope.readers.table import Column, Role, Table
from foilscope.readers.text import Matcher, fold, made_distinct, named, natural, select, squash, tidy, words

_PRIVATE = (Role.ACCOUNT, Role.PRIVATE)
_KEPT = (Role.GROUP, Role.OCCASION, Role.VERSION)
# The rows' numbers travel as a column, so that they still point into the file once rows are left out.
_SERIAL = "\ufdd0serial"


def find_name(names: list[str], asked: str) -> str | None:
    alike = [name for name in names if squash(name) == squash(asked)]
    return Matcher(names).find(asked) or (alike[0] if len(alike) == 1 else None)


def column_named(table: Table, asked: str) -> Column:
    names = [name for name in table.names if name != _SERIAL]
    if (name := find_name(names, asked)) is None:
        raise InputError(
            f"There is no column {asked}. Apart from the items there are: {listing(names, 20) or 'none'}."
        )
    return table.columns[table.names.index(name)]


def describe_people(draft: Draft, settings: Settings, extra: Table | None) -> Draft:
    """Give every column its role, with those of a file of people among them."""
    draft = _with_questions_about_people(draft, settings)
    names = made_distinct(
        column.name or f"no. {place}" for place, column in enumerate(draft.people.columns, 1)
    )
    columns = [_with_role(replace(c, name=name)) for c, name in zip(draft.people.columns, names, strict=True)]
    people = replace(draft.people, columns=columns)
    people = people if extra is None else _joined(people, extra, settings)
    roles = dict.fromkeys(select(people.names, settings.ignore, strict=False), Role.RECORD)
    if settings.form:
        roles |= {column.name: Role.GROUP for column in people.columns if column.role is Role.VERSION}
        roles[column_named(people, settings.form).name] = Role.VERSION
    for name in settings.person_columns:
        column_named(people, name)
    columns = [
        c
        if c.role in _PRIVATE and c.name not in (settings.form,)
        else replace(c, role=roles.get(c.name, c.role))
        for c in people.columns
    ]
    serial = Column(_SERIAL, np.arange(len(draft)), np.arange(1, len(draft) + 1), role=Role.RECORD)
    return replace(draft, people=replace(people, columns=[*columns, serial]))


def _with_questions_about_people(draft: Draft, settings: Settings) -> Draft:
    """A quiz may ask for the student's section, and the user may then choose that question as a column."""
    asked = [name for name in settings.person_columns if find_name(draft.people.names, name) is None]
    moved = {}
    for name in asked:
        for question in draft.questions:
            if fold(name) in (fold(question.name), fold(question.stem)):
                moved[question] = replace(
                    question.answers.map(lambda cell: "" if cell[:1] == "\ufdd0" else cell), name=name
                )
    people = replace(draft.people, columns=[*draft.people.columns, *moved.values()])
    return replace(draft, questions=[q for q in draft.questions if q not in moved], people=people)


def _with_role(column: Column) -> Column:
    return replace(column, role=role_of(column) or Role.OTHER)


def _joined(people: Table, extra: Table, settings: Settings) -> Table:
    """Matched by an id column that both files have, or else row by row."""
    own = [column_named(people, settings.id)] if settings.id and find_name(people.names, settings.id) else []
    own += [column for column in people.columns if column.role in (Role.ID, Role.ACCOUNT)]
    pairs = [(mine, theirs) for mine in own if (theirs := extra.find(squash(mine.name))) is not None]
    pairs += [(mine, theirs) for mine in own[:1] for theirs in extra.columns if role_of(theirs) is Role.ID]
    if pairs:
        people, extra = _matched(people, extra, *pairs[0])
    elif len(extra) != len(people):
        raise InputError(
            f"The file of people has {len(extra):,} rows for {len(people):,} people, and shares no id column with them."
        )
    added = [c for c in extra.columns if c.name not in people.names]
    roles = [role_of(column) for column in added]
    described = [
        replace(c, role=role or (Role.GROUP if is_numeric(c) else Role.OTHER))
        for c, role in zip(added, roles, strict=True)
    ]
    return replace(people, columns=[*people.columns, *described])


def _matched(people: Table, extra: Table, mine: Column, theirs: Column) -> tuple[Table, Table]:
    ids, wanted = theirs.map(str.strip).cells(), mine.map(str.strip).cells()
    others = extra.without([theirs])
    if np.array_equal(ids, wanted):
        return people, others
    listed = pd.Index(ids[theirs.filled])
    if listed.has_duplicates:
        raise InputError(
            f"The file of people repeats an id on {named('row', extra.rows[theirs.filled][listed.duplicated()])}."
        )
    found = listed.get_indexer(wanted)
    if (found < 0).all():
        raise InputError(f"No id in column {theirs.name} of the file of people occurs in column {mine.name}.")
    others = others.take(np.flatnonzero(theirs.filled)[found])
    if (found < 0).any():
        people = people.noting(
            "people", f"The file of people has nobody for {named('row', people.rows[found < 0])}."
        )
    return people, replace(others, columns=[column.put(found < 0, "") for column in others.columns])


def id_column(people: Table, settings: Settings) -> Column | None:
    if settings.id:
        return column_named(people, settings.id)
    taken = {column_named(people, name) for name in settings.person_columns}
    ids = [c for c in people.columns if c.role is Role.ID and c not in taken and c.sample]
    # An id that most people share is that of a test or a rater.
    ids = [
        column
        for column in ids
        if 8 * column.n_distinct >= column.filled.sum() and (column.n_distinct > 1 or len(column) < 3)
    ]
    return max(ids, key=lambda column: (not _counts_rows(column), column.filled.sum()), default=None)


def _counts_rows(column: Column) -> bool:
    return words(column.name) in (["index"], ["row"], ["no"], ["number"], ["nr"])


def label_people(draft: Draft, settings: Settings) -> tuple[Draft, pd.Index, pd.DataFrame]:
    """The label of each row and the columns that are kept, with the account of both."""
    people = draft.people
    serial, ids = people.columns[-1], id_column(people, settings)
    draft, persons = _labels(draft, ids, serial)
    chosen = {column_named(people, name) for name in settings.person_columns if name != settings.id}
    chosen |= {
        column_named(people, name) for name in (settings.group, settings.cluster, settings.occasion) if name
    }
    kept, left_out = {}, defaultdict(list)
    for column in people.without([serial]).columns:
        if column in chosen and (column.role in _PRIVATE or column is ids):
            kept[column.name] = _numbered(column).cells()
            draft = draft.noting(
                "people", f"The values of column {column.name} are replaced by numbers, in sorted order."
            )
        elif column in chosen or (column is not ids and _is_background(column)):
            kept[column.name] = column.map(tidy).recode(column.labels).cells()
        elif column is not ids:
            left_out[column.role.value if column.role and column.sample else "empty"].append(column.name)
    if kept:
        draft = draft.noting(
            "person_columns", f"Kept {named('column', kept)} as describing people, not as items."
        )
    for reason, names in left_out.items():
        draft = draft.noting("columns_left_out", f"Left out {named('column', names)}: {reason}.")
    return draft, persons, pd.DataFrame(kept, dtype=object)


def _labels(draft: Draft, ids: Column | None, serial: Column) -> tuple[Draft, pd.Index]:
    if ids is None:
        numbers = pd.Index(serial.cells(), name="person").astype(str)
        return draft.noting(
            "ids", "People are numbered from 1 in the file's order. To use a column, give --id."
        ), numbers
    labels = ids.map(str.strip).cells()
    draft = draft.noting("ids", f"People are labelled by column {ids.name}.")
    if not ids.filled.all():
        rows = draft.people.rows[~ids.filled]
        labels[~ids.filled] = [f"row {row}" for row in rows]
        draft = draft.noting(
            "ids", f"There is no id on {named('row', rows)}; the row's number stands in for it."
        )
    return draft, pd.Index(labels, name="person", dtype=str)


def _is_background(column: Column) -> bool:
    """An unknown column is kept only if its values are shared so widely that they identify nobody."""
    if column.role in _KEPT:
        return bool(column.sample)
    is_short = all(len(value) <= 30 for value in column.sample)
    return (
        column.role is Role.OTHER and is_short and 0 < column.n_distinct <= min(50, column.filled.sum() / 4)
    )


def _numbered(column: Column) -> Column:
    column = column.map(tidy)
    order = sorted(filter(None, column.values), key=natural)
    return column.recode({value: str(place) for place, value in enumerate(order, 1)})
