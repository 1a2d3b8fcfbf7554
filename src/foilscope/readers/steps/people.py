"""The columns that describe people, from the answers or a second file: the id, those kept, and the rest.

One column labels the people. No other id enters `Responses`, and no name unless the user chooses it as the
id. Only `roster` gives those out.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd

from foilscope.errors import InputError
from foilscope.notes import counted, listing
from foilscope.readers.draft import MISSING_KIND, Draft
from foilscope.readers.privacy import name_words, revealing_ids, with_names_numbered
from foilscope.readers.roles import name_asked_for, role_of
from foilscope.readers.settings import Settings
from foilscope.readers.table import NAMING_ROLES, Column, Role, Table
from foilscope.readers.text import (
    find_name,
    fold,
    made_distinct,
    mention,
    natural_order,
    select,
    squash,
    tidy,
)

# A group's label of fewer characters than this is a code, in which case may tell two groups apart.
SHORTEST_WORD = 3
# The most rows that one person's id or account is on, on average. One on more is a test's or a teacher's.
MOST_ROWS_PER_ID = 8
# The most values in a column of unknown meaning that is kept as background. More could identify people.
_MOST_GROUPS = 50
# The fewest people who share each of those values on average, for the same reason.
_SMALLEST_GROUP = 4
# The most characters in such a value. A longer one is a remark.
_LONGEST_GROUP_NAME = 30

_BACKGROUND_ROLES = (Role.GROUP, Role.OCCASION, Role.VERSION, Role.FILE)
# The squashed headings of columns that only count the rows.
_ROW_COUNTERS = ("index", "row", "no", "number", "nr")
# Each field of a roster, with the squashed headings that hold it, the likeliest first.
_ROSTER_FIELDS = {
    "name": "name studentname fullname firstandlastname student player nombrecompleto",
    "first_name": "firstname studentfirstname givenname forename recipientfirstname vorname prenom nombre",
    "last_name": "lastname studentlastname surname familyname recipientlastname nachname apellidos nom",
    "id": "id userid",
    "sis_id": "sisid sisuserid idnumber orgdefinedid studentid aid externalid zipgradeid matrikelnummer",
    "username": "username login sisloginid netid benutzername",
    "email": "email emailaddress recipientemail",
    "section": "section sectionnames class quizclass group",
}


def column_named(people: Table, asked: str) -> Column:
    """Return the column of `people` that the user means by `asked`. If there is none, list the others."""
    name = find_name(people.names, asked)
    if name is None:
        others = listing(people.names, 20) or "none"
        raise InputError(f"There is no column {asked}. Apart from the items there are: {others}.")
    return people.columns[people.names.index(name)]


def columns_named(people: Table, *asked: str | None) -> list[Column]:
    """Return the columns of `people` that the user means by those of the names `asked` that are given."""
    return [column_named(people, name) for name in asked if name]


# What each column holds.


def assign_roles(draft: Draft, settings: Settings) -> Draft:
    """Return the `draft` with a name and a role for every column on people, as the `settings` choose them."""
    draft = _move_chosen_questions(draft, settings)
    people = draft.people
    names = made_distinct(name or f"no. {position}" for position, name in enumerate(people.names, 1))
    people = people.with_columns(
        replace(column, name=name, role=role_of(column) or Role.OTHER)
        for column, name in zip(people.columns, names, strict=True)
    )
    if settings.people is not None:
        people = _join_people_file(people, settings.people, settings.id)

    # Every column that the user names must exist.
    for name in settings.person_columns:
        column_named(people, name)
    people = _with_chosen_roles(people, settings)
    people = _with_one_spelling(people, settings)
    return replace(draft, people=people, person_numbers=np.arange(1, len(draft) + 1))


def _move_chosen_questions(draft: Draft, settings: Settings) -> Draft:
    """Return the draft with a question among the people's columns if it is chosen, such as the section."""
    moved = {}
    for name in settings.person_columns:
        if find_name(draft.people.names, name) is not None:
            continue
        for question in draft.questions:
            if fold(name) in (fold(question.name), fold(question.stem)):
                answers = question.merge(MISSING_KIND, "").answers
                moved[question] = replace(answers, name=name, title=question.stem)
    return replace(
        draft,
        questions=[question for question in draft.questions if question not in moved],
        people=draft.people.with_columns([*draft.people.columns, *moved.values()]),
    )


def _with_chosen_roles(people: Table, settings: Settings) -> Table:
    """Return the table with the columns that the user ignores, and the one chosen for versions, marked."""
    ignored = select(people.names, settings.ignore, strict=False)
    roles = {}
    for column in people.columns:
        # Names keep their role, since they are needed to find names in other columns.
        if column.name in ignored and column.role not in NAMING_ROLES:
            roles[column] = Role.IGNORED
    if settings.form:
        roles |= dict.fromkeys(people.by_role(Role.VERSION), Role.GROUP)
        roles[column_named(people, settings.form)] = Role.VERSION
    return people.with_roles(roles)


def _with_one_spelling(people: Table, settings: Settings) -> Table:
    """Return the table in which `Pre` and `pre` are one value of any column chosen for comparisons."""
    for name in filter(None, (settings.group, settings.occasion, settings.cluster)):
        column = column_named(people, name)
        # Case may be all that tells two ids, or two files, apart.
        if column.role in (Role.ID, Role.FILE):
            continue
        merged = column.in_one_spelling(SHORTEST_WORD)
        if len(merged.values) < len(column.map(tidy).values):
            message = f"In column {column.name}, values that differ only in case or typography count as one."
            people = people.replacing({column: merged}).with_note("people", message)
    return people


# A second file of people.


def _join_people_file(people: Table, people_file: Table, id_name: str | None) -> Table:
    """Return the table with the further columns of a file of people, matched by an id or else row by row."""
    if ids := _shared_ids(people, people_file, id_name):
        people, people_file = _match_by_id(people, people_file, *ids)
    elif len(people_file) != len(people):
        raise InputError(
            f"The file of people has {len(people_file):,} rows for {len(people):,} people, "
            "and shares no id column with them."
        )
    columns = list(people.columns)
    for column in people_file.columns:
        if column.name not in people.names:
            role = role_of(column) or (Role.GROUP if column.is_numeric else Role.OTHER)
            columns.append(replace(column, role=role))
    return people.with_columns(columns)


def _shared_ids(people: Table, people_file: Table, id_name: str | None) -> tuple[Column, Column] | None:
    """Return a column of ids in each table, preferring the chosen `id_name` and columns of the same name."""
    chosen = find_name(people.names, id_name) if id_name else None
    candidates = [column for column in people.columns if column.name == chosen]
    candidates += people.by_role(Role.ID, Role.ACCOUNT)
    for ids in candidates:
        if file_ids := people_file.find(squash(ids.name)):
            return ids, file_ids
    for file_ids in people_file.columns:
        if candidates and role_of(file_ids) is Role.ID:
            return candidates[0], file_ids
    return None


def _match_by_id(people: Table, people_file: Table, ids: Column, file_ids: Column) -> tuple[Table, Table]:
    """Return `people` with any note, and the file's other columns with their rows in the order of `ids`."""
    wanted = ids.map(str.strip).cells()
    listed = file_ids.map(str.strip).cells()
    people_file = people_file.without([file_ids])
    # Where the rows are in the same order, an id may recur, as it does on several occasions.
    if np.array_equal(listed, wanted):
        return people, people_file

    rows_with_id = np.flatnonzero(file_ids.filled)
    index = pd.Index(listed[rows_with_id])
    if index.has_duplicates:
        repeats = people_file.mention_rows(rows_with_id[index.duplicated()])
        raise InputError(f"The file of people repeats an id on {repeats}.")
    positions = index.get_indexer(wanted)
    is_absent = positions < 0
    if is_absent.all():
        raise InputError(
            f"No id in column {file_ids.name} of the file of people occurs in column {ids.name}."
        )
    if is_absent.any():
        people = people.with_note(
            "people", f"The file of people has nobody for {people.mention_rows(is_absent)}."
        )
    matched = people_file.take(rows_with_id[positions])
    return people, matched.with_columns(column.put(is_absent, "") for column in matched.columns)


# The labels of people.


def id_column(people: Table, settings: Settings) -> Column | None:
    """Return the column of `people` that says who each row is, under these `settings`, or None."""
    if with_units := people.by_role(Role.ID_WITH_UNIT):
        return with_units[0]
    for ids in id_candidates(people, settings):
        if settings.id or _tells_people_apart(ids):
            return ids
    return None


def id_candidates(people: Table, settings: Settings) -> list[Column]:
    """Return the column that the `settings` choose for ids, or else those that look so, the fullest first."""
    if settings.id:
        return [column_named(people, settings.id)]
    chosen_for_other_use = columns_named(people, *settings.person_columns)
    candidates = [column for column in people.by_role(Role.ID) if column not in chosen_for_other_use]
    return sorted(candidates, key=lambda ids: (squash(ids.name) in _ROW_COUNTERS, -ids.filled.sum()))


def showable_ids(ids: Column, settings: Settings) -> Column:
    """Return the `ids` stripped. Unless the `settings` choose them, those that may hold a name are empty."""
    if ids.role is Role.ID and not settings.id and (revealing := revealing_ids(ids)):
        ids = ids.recode(dict.fromkeys(revealing, ""))
    return ids.map(str.strip)


def _tells_people_apart(ids: Column) -> bool:
    """Return whether a column has enough different ids for them to be those of people."""
    # Two rows with one id may be one new person's two sittings.
    fewest_ids = 2 if len(ids) > 2 else 1
    return ids.n_distinct >= max(fewest_ids, ids.filled.sum() / MOST_ROWS_PER_ID)


def label_people(draft: Draft, settings: Settings) -> tuple[Draft, pd.Index]:
    """Return the draft with its notes, and each row's id; or its number, if it has no id or a name in it."""
    ids = id_column(draft.people, settings)
    if ids is None:
        accounts = [column.name for column in draft.people.by_role(Role.ACCOUNT) if column.sample]
        option = f'--id "{accounts[0]}"' if accounts else "--id"
        message = f"People are numbered from 1 in the file's order. To use a column, give {option}."
        return draft.with_note("ids", message), pd.Index(draft.person_numbers, name="person").astype(str)

    ids = showable_ids(ids, settings)
    draft = draft.with_note("ids", f"People are labelled by column {ids.name}.")
    if settings.occasion:
        draft = _note_ids_in_other_case(draft, ids)

    labels = ids.cells()
    has_no_id = ids.among([""])
    if has_no_id.any():
        labels[has_no_id] = [f"row {number}" for number in draft.people.row_numbers[has_no_id]]
        rows = draft.people.mention_rows(has_no_id)
        draft = draft.with_note("ids", f"There is no id on {rows}; the row's number stands in.")
    return draft, pd.Index(labels, name="person", dtype=str)


def _note_ids_in_other_case(draft: Draft, ids: Column) -> Draft:
    """Return the draft with a warning if ids differ only in case, since their sittings are not paired."""
    n_respelt = len(ids.values) - len({value.casefold() for value in ids.values})
    if not n_respelt:
        return draft
    return draft.with_note(
        "ids_respelt",
        f"Column {ids.name} has {counted(n_respelt, 'id')} differing from another only in case. Each "
        "counts as a person apart, whose sittings are not paired. If they are the same, spell them alike.",
    )


# The columns that are given out.


def choose_columns(draft: Draft, settings: Settings, layout: str) -> tuple[Draft, pd.DataFrame]:
    """Return the draft with an account of all columns on people, and those for `Responses.people`.

    draft     has a role for each column on people
    settings  may choose columns, which are then kept whatever their role
    layout    the name of the layout that made the draft
    """
    people = draft.people
    ids = id_column(people, settings)
    chosen = _chosen_columns(people, settings)
    identifying = [*people.by_role(*NAMING_ROLES), *columns_named(people, settings.id)]
    known_names = name_words(people)

    kept: dict[str, Column] = {}
    with_hidden_names = []
    left_out = defaultdict(list)
    for column in people.columns:
        if column in chosen and column in identifying:
            kept[column.name] = _numbered(column)
            message = f"The values of column {column.name} are numbered, in sorted order."
            draft = draft.with_note("people", message)
        elif column in chosen:
            kept[column.name] = _labelled(column)
        elif column is ids:
            continue
        elif is_background(column):
            labelled = _labelled(column)
            kept[column.name] = with_names_numbered(labelled, known_names)
            if kept[column.name] is not labelled:
                with_hidden_names.append(column.name)
        else:
            reason = column.role.value if column.role and column.sample else "empty"
            left_out[reason].append(column.name)

    if kept:
        message = f"Kept {mention('column', kept)} to describe people, not as items."
        draft = draft.with_note("person_columns", message)
    if with_hidden_names:
        columns = mention("column", with_hidden_names)
        draft = draft.with_note(
            "people", f"In {columns}, which you did not choose, possible names are numbered."
        )
    occasions = [column.name for column in people.by_role(Role.OCCASION) if column.n_distinct > 1]
    # LASSO's sittings are compared without being asked for.
    if occasions and occasions[0] in kept and not (settings.occasion or settings.expect or layout == "lasso"):
        message = f'All occasions are analysed together. To compare them, give --occasion "{occasions[0]}".'
        draft = draft.with_note("occasions", message)
    for reason, names in left_out.items():
        draft = draft.with_note("columns_left_out", f"Left out {mention('column', names)}: {reason}.")
    return draft, pd.DataFrame({name: column.cells() for name, column in kept.items()}, dtype=object)


def showable_groups(groups: Column, people: Table, settings: Settings) -> Column:
    """Return a column of `people` as `choose_columns` would give it out under these `settings`."""
    if groups.role in NAMING_ROLES:
        return _numbered(groups)
    if groups in _chosen_columns(people, settings):
        return _labelled(groups)
    return with_names_numbered(_labelled(groups), name_words(people))


def _chosen_columns(people: Table, settings: Settings) -> list[Column]:
    """Return the columns whose values the user has asked for. The files' names are the user's own too."""
    chosen = columns_named(people, settings.group, settings.occasion, settings.cluster, settings.form)
    return [*chosen, *people.by_role(Role.FILE)]


def is_background(column: Column) -> bool:
    """Return whether a column that the user did not choose is worth keeping, and identifies nobody."""
    if not column.sample:
        return False
    if column.role is Role.OTHER:
        is_widely_shared = column.n_distinct <= min(_MOST_GROUPS, column.filled.sum() / _SMALLEST_GROUP)
        return bool(is_widely_shared) and max(map(len, column.sample)) <= _LONGEST_GROUP_NAME
    return column.role in _BACKGROUND_ROLES


def _labelled(column: Column) -> Column:
    """Return the column tidied, and with a statistics file's labels in place of its codes."""
    return column.map(tidy).recode(column.value_labels)


def _numbered(column: Column) -> Column:
    """Return the column with each value replaced by its place in sorted order."""
    column = column.map(tidy)
    in_order = sorted(filter(None, column.values), key=natural_order)
    return column.recode({value: str(number) for number, value in enumerate(in_order, 1)})


def roster(people: Table) -> pd.DataFrame:
    """Return a frame with a row for each of the table's, and those of the roster's fields that it has."""
    # A form heads a name with its question, such as "What is your first name?".
    people = people.with_columns(
        replace(column, name=name_asked_for(column.name) or column.name)
        for column in people.columns
        if column.sample
    )
    columns = {field: people.find(*headings.split()) for field, headings in _ROSTER_FIELDS.items()}
    # Addresses are known by their values under any heading, such as Google's Username.
    for accounts in people.by_role(Role.ACCOUNT):
        if "@" in "".join(accounts.sample):
            columns["email"] = columns["email"] or accounts
    cells = {field: column.map(str.strip).cells() for field, column in columns.items() if column}
    return pd.DataFrame(cells, index=pd.RangeIndex(len(people)), dtype=object)
