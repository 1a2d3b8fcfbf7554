"""The columns that describe people, from the answers or a second file: the id, those kept, and the rest.

Names and a learning system's identifiers never enter `Responses`. Only `roster` gives them out.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd

from foilscope.errors import InputError
from foilscope.notes import counted, listing
from foilscope.readers.draft import KIND, Draft
from foilscope.readers.privacy import background, names_in, telling_ids
from foilscope.readers.roles import is_numeric, role_of
from foilscope.readers.settings import Settings
from foilscope.readers.table import Column, Role, Table
from foilscope.readers.text import (
    find_name,
    fold,
    made_distinct,
    named,
    natural,
    select,
    squash,
    tidy,
    unique,
)

_PRIVATE = (Role.ACCOUNT, Role.PRIVATE)
_KEPT = (Role.GROUP, Role.OCCASION, Role.VERSION, Role.FILE)

# Each field of a roster, with the squashed headings that hold it, the likeliest first.
_ROSTER_FIELDS = {
    "name": "name studentname fullname student player nombrecompleto",
    "first_name": "firstname studentfirstname givenname forename recipientfirstname vorname prenom nombre",
    "last_name": "lastname studentlastname surname familyname recipientlastname nachname apellidos nom",
    "id": "id userid",
    "sis_id": "sisid sisuserid idnumber orgdefinedid studentid aid externalid zipgradeid matrikelnummer",
    "username": "username login sisloginid netid benutzername",
    "email": "email emailaddress recipientemail",
    "section": "section sectionnames class quizclass group",
}


def column_named(table: Table, asked: str) -> Column:
    """The column that the user means by `asked`. If there is none, the message lists the others."""
    if (name := find_name(table.names, asked)) is None:
        others = listing(table.names, 20) or "none"
        raise InputError(f"There is no column {asked}. Apart from the items there are: {others}.")
    return table.columns[table.names.index(name)]


def describe_people(draft: Draft, settings: Settings) -> Draft:
    """Give every column its role, with those of a file of people among them."""
    draft = _with_questions_about_people(draft, settings)
    columns = draft.people.columns
    names = made_distinct(column.name or f"no. {place}" for place, column in enumerate(columns, 1))
    pairs = zip(columns, names, strict=True)
    columns = [replace(column, name=name, role=role_of(column) or Role.OTHER) for column, name in pairs]
    people = replace(draft.people, columns=columns)
    people = people if settings.people is None else _joined(people, settings.people, settings.id)
    for name in settings.person_columns:
        column_named(people, name)
    people = _with_one_spelling(_with_chosen_roles(people, settings), settings)
    return replace(draft, people=people, serials=np.arange(1, len(draft) + 1))


def _with_one_spelling(people: Table, settings: Settings) -> Table:
    """In a column chosen for comparisons, `Pre` and `pre` are one value, under its commonest spelling.

    Codes of one or two characters, and ids, stay as they are, since their case may tell them apart.
    """
    for name in unique(filter(None, (settings.group, settings.occasion, settings.cluster))):
        column = column_named(people, name)
        if column.role in (Role.ID, Role.FILE):
            continue
        tidied = column.map(tidy)
        rarest_first = sorted(zip(tidied.counts.tolist(), tidied.values.tolist(), strict=True))
        usual = {fold(value): value for _, value in rarest_first}
        changes = {value: usual[fold(value)] for value in tidied.values if len(value) > 2}
        merged = tidied.recode(changes)
        if len(merged.values) < len(tidied.values):
            people = replace(people, columns=[merged if own is column else own for own in people.columns])
            message = f"In column {column.name}, values that differ only in case or typography count as one."
            people = people.noting("people", message)
    return people


def _with_questions_about_people(draft: Draft, settings: Settings) -> Draft:
    """A quiz may ask for the student's section, and the user may then choose that question as a column."""
    asked = [name for name in settings.person_columns if find_name(draft.people.names, name) is None]
    moved = {
        question: replace(question.answers.recode(dict.fromkeys(KIND, "")), name=name, title=question.stem)
        for name in asked
        for question in draft.questions
        if fold(name) in (fold(question.name), fold(question.stem))
    }
    people = replace(draft.people, columns=[*draft.people.columns, *moved.values()])
    return replace(draft, questions=[q for q in draft.questions if q not in moved], people=people)


def _with_chosen_roles(people: Table, settings: Settings) -> Table:
    ignored = select(people.names, settings.ignore, strict=False)
    roles = {c: Role.IGNORED for c in people.columns if c.name in ignored and c.role not in _PRIVATE}
    if settings.form:
        roles |= dict.fromkeys(people.with_role(Role.VERSION), Role.GROUP)
        roles[column_named(people, settings.form)] = Role.VERSION
    return people.with_roles(roles)


def id_column(people: Table, settings: Settings) -> Column | None:
    """The column that the user chose, or else the fullest of those that look like ids."""
    if settings.id:
        return column_named(people, settings.id)
    taken = {column_named(people, name) for name in settings.person_columns}
    ids = [c for c in people.with_role(Role.ID) if c not in taken and _tells_people_apart(c)]
    return max(ids, key=lambda column: (not _counts_rows(column), column.filled.sum()), default=None)


def _tells_people_apart(column: Column) -> bool:
    """An id that most people share is that of a test or a rater."""
    return 8 * column.n_distinct >= column.filled.sum() and column.n_distinct > (len(column) > 2)


def _counts_rows(column: Column) -> bool:
    return squash(column.name) in ("index", "row", "no", "number", "nr")


def label_people(draft: Draft, settings: Settings) -> tuple[Draft, pd.Index]:
    """A label for each row: its id, or its number where it has none or where the id may hold a name."""
    ids = id_column(draft.people, settings)
    if ids is None:
        accounts = [f' "{column.name}"' for column in draft.people.with_role(Role.ACCOUNT) if column.sample]
        option = "--id" + "".join(accounts[:1])
        message = f"People are numbered from 1 in the file's order. To use a column, give {option}."
        return draft.noting("ids", message), pd.Index(draft.serials, name="person").astype(str)
    if not settings.id and (telling := telling_ids(ids)):
        ids = ids.recode(dict.fromkeys(telling, ""))
    labels, rows = ids.map(str.strip).cells(), draft.people.rows[~ids.filled]
    draft = draft.noting("ids", f"People are labelled by column {ids.name}.")
    if settings.occasion and (n_respelt := _n_respelt(ids.map(str.strip))):
        message = (
            f"Column {ids.name} has {counted(n_respelt, 'id')} differing from another only in case. Each "
            "counts as a person apart, whose sittings are not paired. If they are the same, spell them alike."
        )
        draft = draft.noting("ids_respelt", message)
    if len(rows):
        labels[~ids.filled] = [f"row {row}" for row in rows]
        draft = draft.noting("ids", f"There is no id on {named('row', rows)}; the row's number stands in.")
    return draft, pd.Index(labels, name="person", dtype=str)


def _n_respelt(ids: Column) -> int:
    """How many fewer ids there would be if case did not count."""
    return len(ids.values) - len({value.casefold() for value in ids.values})


def keep_columns(draft: Draft, settings: Settings, layout: str) -> tuple[Draft, pd.DataFrame]:
    """The columns that go into `Responses.people`, with the account of the others."""
    people, ids = draft.people, id_column(draft.people, settings)
    asked = [settings.group, settings.occasion, settings.cluster, settings.form]
    chosen = {column_named(people, name) for name in asked if name}
    kept, left_out, masked, known = {}, defaultdict(list), list[str](), names_in(people)
    for column in people.columns:
        if column in chosen and (column.role in _PRIVATE or column is ids):
            kept[column.name] = _numbered(column).cells()
            message = f"The values of column {column.name} are numbered, in sorted order."
            draft = draft.noting("people", message)
        elif column in chosen or (column is not ids and _is_background(column)):
            values = column.map(tidy).recode(column.labels)
            shown = values if column in chosen or column.role is Role.FILE else background(values, known)
            kept[column.name] = shown.cells()
            if shown is not values:
                masked.append(column.name)
        elif column is not ids:
            left_out[column.role.value if column.role and column.sample else "empty"].append(column.name)
    if kept:
        message = f"Kept {named('column', kept)} to describe people, not as items."
        draft = draft.noting("person_columns", message)
    if masked:
        message = f"In {named('column', masked)}, which you did not choose, possible names are numbered."
        draft = draft.noting("people", message)
    occasions = [c.name for c in people.with_role(Role.OCCASION) if c.name in kept and c.n_distinct > 1]
    if occasions and not (settings.occasion or settings.expect) and layout != "lasso":
        message = f'All occasions are analysed together. To compare them, give --occasion "{occasions[0]}".'
        draft = draft.noting("occasions", message)
    for reason, names in left_out.items():
        draft = draft.noting("columns_left_out", f"Left out {named('column', names)}: {reason}.")
    return draft, pd.DataFrame(kept, dtype=object)


def _is_background(column: Column) -> bool:
    """An unknown column is kept only if its values are shared so widely that they identify nobody."""
    if column.role in _KEPT:
        return bool(column.sample)
    is_shared = 0 < column.n_distinct <= min(50, column.filled.sum() / 4)
    return column.role is Role.OTHER and is_shared and all(len(value) <= 30 for value in column.sample)


def _numbered(column: Column) -> Column:
    """With each value replaced by its place in sorted order."""
    column = column.map(tidy)
    order = sorted(filter(None, column.values), key=natural)
    return column.recode({value: str(place) for place, value in enumerate(order, 1)})


def _joined(people: Table, extra: Table, id_name: str | None) -> Table:
    """With the columns of a file of people, matched by a shared id or else row by row."""
    if ids := _shared_ids(people, extra, id_name):
        people, extra = _matched(people, extra, *ids)
    elif len(extra) != len(people):
        raise InputError(
            f"The file of people has {len(extra):,} rows for {len(people):,} people, "
            "and shares no id column with them."
        )
    added = [
        replace(column, role=role_of(column) or (Role.GROUP if is_numeric(column) else Role.OTHER))
        for column in extra.columns
        if column.name not in people.names
    ]
    return replace(people, columns=[*people.columns, *added])


def _shared_ids(people: Table, extra: Table, id_name: str | None) -> tuple[Column, Column] | None:
    """A column of ids in each table, preferring `id_name` and columns of the same name."""
    chosen = find_name(people.names, id_name) if id_name else None
    own = [column for column in people.columns if column.name == chosen]
    own += people.with_role(Role.ID, Role.ACCOUNT)
    pairs = [(mine, theirs) for mine in own if (theirs := extra.find(squash(mine.name))) is not None]
    pairs += [(mine, theirs) for mine in own[:1] for theirs in extra.columns if role_of(theirs) is Role.ID]
    return pairs[0] if pairs else None


def _matched(people: Table, extra: Table, mine: Column, theirs: Column) -> tuple[Table, Table]:
    """Both tables, with the rows of `extra` put in the order of the ids in `mine`."""
    ids, wanted = theirs.map(str.strip).cells(), mine.map(str.strip).cells()
    others = extra.without([theirs])
    # Where the rows are in the same order, an id may recur, as it does on several occasions.
    if np.array_equal(ids, wanted):
        return people, others
    rows = np.flatnonzero(theirs.filled)
    listed = pd.Index(ids[rows])
    if listed.has_duplicates:
        repeats = named("row", extra.rows[rows][listed.duplicated()])
        raise InputError(f"The file of people repeats an id on {repeats}.")
    found = listed.get_indexer(wanted)
    absent = found < 0
    if absent.all():
        raise InputError(f"No id in column {theirs.name} of the file of people occurs in column {mine.name}.")
    if absent.any():
        message = f"The file of people has nobody for {named('row', people.rows[absent])}."
        people = people.noting("people", message)
    others = others.take(rows[found])
    return people, replace(others, columns=[column.put(absent, "") for column in others.columns])


def roster(people: Table) -> pd.DataFrame:
    """A row for each of the table's, with those of the roster's fields that the file has."""
    people = people.without(column for column in people.columns if not column.sample)
    found = {field: people.find(*names.split()) for field, names in _ROSTER_FIELDS.items()}
    addresses = [column for column in people.with_role(Role.ACCOUNT) if "@" in "".join(column.sample)]
    found["email"] = found["email"] or next(iter(addresses), None)
    cells = {field: column.map(str.strip).cells() for field, column in found.items() if column}
    return pd.DataFrame(cells, index=pd.RangeIndex(len(people)), dtype=object)
