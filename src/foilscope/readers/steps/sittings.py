"""Which rows count, and for how many people: sittings, attempts, patterns with counts, and weights.

A sitting is one person's taking of the test on one occasion. Several rows with one id on one occasion are
either attempts, or different people at colleges that each number their own students.
"""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from foilscope.arrays import Floats, Indices, Mask
from foilscope.errors import InputError
from foilscope.notes import counted, listing
from foilscope.readers.draft import Draft
from foilscope.readers.limits import check_test_size
from foilscope.readers.privacy import quote
from foilscope.readers.roles import is_teaching_unit
from foilscope.readers.settings import Settings
from foilscope.readers.steps.people import (
    SHORTEST_WORD,
    column_named,
    columns_named,
    id_candidates,
    id_column,
    is_background,
    showable_groups,
    showable_ids,
)
from foilscope.readers.table import (
    IDENTIFYING_ROLES,
    NAMING_ROLES,
    Column,
    Role,
    Table,
    group_rows,
    n_repeated_rows,
)
from foilscope.readers.text import Matcher, squash

# It takes so many ids that are in two groups at once to show different people. One or two may be students who
# were entered twice, or who mistyped their section.
_FEWEST_SHARED_IDS = 3
# The most rows that one student's account is on, on average. One on more is a teacher's, or "anonymous".
_MOST_ROWS_PER_ACCOUNT = 8

# Dates that cannot be read in two ways: the year first, or the month in words.
_UNAMBIGUOUS_DATE = re.compile(r"\d{4}[-/]\d\d?[-/]\d\d?.*|.*[A-Za-z]{3}.*\d{4}.*")
_TIME_ZONE = re.compile(r" (?![AP]M)[A-Z]{2,5}([+-][\d:]+)?$")
# The squashed headings of sampling weights, among them those of TIMSS and PISA.
_WEIGHT_HEADINGS = r"(case|sampl\w*|survey|final|student|tot|sen|hou)?(weights?|wgt|wt)|wfstuwt"


def choose_rows(draft: Draft, settings: Settings) -> Draft:
    """Return the `draft` without the rows that are no sitting, and those that `settings.only` passes over."""
    reasons = [reason for reason, rows in draft.excluded.items() if rows.any()]
    for reason in reasons:
        draft = draft.leave_out(draft.excluded[reason], reason)
    if not len(draft):
        raise InputError(f"Every row is left out as {' or '.join(reasons) or 'empty'}.")

    for name, values in settings.only.items():
        column = column_named(draft.people, name)
        is_wanted = column.where(Matcher(values).find)
        is_private = column.role in IDENTIFYING_ROLES
        if not is_wanted.any():
            present = "" if is_private else f" It has {quote(column, column.sample)}."
            raise InputError(f"No row has {listing(values)} in column {column.name}.{present}")
        wanted = "as asked" if is_private else listing(values)
        draft = draft.leave_out(~is_wanted, f"{column.name} is not {wanted}")
    return draft


# One id for several people.


def separate_shared_ids(draft: Draft, settings: Settings) -> Draft:
    """Return the `draft` with ids such as `17 (North)` and `17 (South)`, if colleges or the like share ids.

    The sign is that ids repeat within one occasion, and that one column tells the repeats apart. A student
    who changes section between occasions repeats within none, and so stays one person.
    """
    people = draft.people
    # An id that many colleges use is on too many rows to pass for a person's until they are told apart.
    candidates = id_candidates(people, settings)
    ids = id_column(people, settings) or max(candidates, key=lambda column: column.n_distinct, default=None)
    if ids is None or len(ids.values) == len(ids):
        return draft
    ids = showable_ids(ids, settings)
    occasions = people.by_role(Role.OCCASION) + columns_named(people, settings.occasion)
    has_occasions = any(column.n_distinct > 1 for column in occasions)
    # Without a column of occasions, each file may be one.
    times = [*(occasions if has_occasions else people.by_role(Role.FILE)), *people.by_role(Role.ATTEMPT)]
    units = _column_telling_apart(ids, times, people, settings)
    if units is None:
        return draft
    # A column that is not known for a college or the like may be the occasion itself, or number the attempts.
    is_known_unit = is_teaching_unit(units) or units in columns_named(people, settings.cluster)
    if not is_known_unit and (not has_occasions or settings.attempts or draft.attempt_order):
        return draft

    units = showable_groups(units, people, settings).in_one_spelling(SHORTEST_WORD)
    is_shared = _ids_in_several_units(ids, units, times)
    if is_shared.sum() < _FEWEST_SHARED_IDS:
        return draft
    # If most ids that occur in two units do so at one time, the units number their own. An id seen before
    # teaching in one and afterwards in another is then two people too, and otherwise one who moved.
    is_in_several = _ids_in_several_units(ids, units, [])
    if is_shared.sum() > is_in_several.sum() / 2:
        is_shared = is_in_several

    labels = ids.cells()
    rows = is_shared[ids.codes] & units.filled
    labels[rows] = labels[rows] + " (" + units.cells()[rows] + ")"
    column = replace(Column.from_cells(labels, f"{ids.name} with {units.name}"), role=Role.ID_WITH_UNIT)
    return draft.with_people(people.with_columns([*people.columns, column])).with_note(
        "attempts",
        f"{counted(int(is_shared.sum()), 'id')} recur under different values of column {units.name}, and are "
        "taken for a different person under each. If they are the same people, ignore that column.",
    )


def _column_telling_apart(
    ids: Column, times: list[Column], people: Table, settings: Settings
) -> Column | None:
    """Return the column that best tells apart the rows which agree in their id, if it does so for most.

    ids     who each row is said to be
    times   the columns in which rows of one person may differ, such as the occasion
    people  the table in which to look, with any columns that the `settings` choose
    """
    n_repeats = _n_repeats(ids, times)
    if n_repeats == 0:
        return None
    # Rows that have the same account too are one person's, whatever else differs.
    accounts = _personal_accounts(people)
    if accounts and _n_repeats(ids, [*times, *accounts]) >= n_repeats / 2:
        return None

    candidates = columns_named(people, settings.cluster, settings.group)
    candidates += filter(is_background, people.by_role(Role.GROUP, Role.FILE, Role.OTHER))
    ranks = {}
    for column in candidates:
        n_left = _n_repeats(ids, [*times, column])
        if n_left < n_repeats / 2 and column.n_distinct <= len(column) / 2:
            # Of a college and its sections, which both tell them apart, the college splits fewer people.
            ranks[column] = (n_left, not is_teaching_unit(column), -_n_repeats(ids, [column]))
    return min(ranks, key=ranks.__getitem__, default=None)


def _n_repeats(ids: Column, columns: list[Column]) -> int:
    """Return how many rows have the id of an earlier one, and agree with it in the `columns`."""
    return int(pd.Index(_group_by_person(ids, columns)).duplicated().sum())


def _ids_in_several_units(ids: Column, units: Column, times: list[Column]) -> Mask:
    """Return for each value of `ids` whether it is in several `units` on rows that agree in the `times`."""
    rows = np.flatnonzero(units.filled)
    n_units = pd.Series(units.codes[rows]).groupby(_group_by_person(ids, times)[rows]).transform("nunique")
    return np.bincount(ids.codes[rows], weights=n_units > 1, minlength=len(ids.values)) > 0


# Attempts.


def choose_attempts(draft: Draft, settings: Settings) -> Draft:
    """Return the `draft` with one row for each sitting, where its rows are known to be attempts.

    The first then counts, since later ones follow feedback. Elsewhere an id that recurs may be two people or
    two occasions, so every row stays. `settings.attempts` overrides both.
    """
    identity = _identity_column(draft.people, settings)
    if identity is None or len(identity.values) == len(identity):
        return draft
    occasions = draft.people.by_role(Role.OCCASION, Role.FILE)
    occasions += columns_named(draft.people, settings.occasion)
    sittings = _group_by_person(identity, occasions)
    is_repeated = np.bincount(sittings)[sittings] > 1
    if not is_repeated.any():
        return draft

    are_attempts = draft.attempt_order or draft.people.by_role(Role.ATTEMPT)
    rule = settings.attempts or ("first" if are_attempts else "all")
    if rule == "all":
        rows = draft.people.mention_rows(is_repeated)
        column = _column_telling_apart(identity, occasions, draft.people, settings)
        return draft.with_note("attempts", _describe_repeats(rows, column))

    in_order = _in_order_of_time(draft, is_repeated)
    is_surplus = np.zeros(len(draft), dtype=bool)
    is_surplus[in_order] = pd.Index(sittings[in_order]).duplicated(keep=rule)
    reason = f"further attempts by the same person, whose {rule} counts (see --attempts)"
    return draft.leave_out(is_surplus, reason, kind="attempts")


def _describe_repeats(rows: str, telling_apart: Column | None) -> str:
    """Return the warning on some `rows` that repeat an id and all stay, with the column that may say why."""
    if telling_apart is None:
        return (
            f"The same person is on {rows}. All count; to keep one, give --attempts first. If different "
            "people share an id, add a column that tells them apart, such as their college."
        )
    name = telling_apart.name
    return (
        f"Ids recur under different values of column {name}, so one id may stand for several people. Every "
        "row counts, but the number of people, the pairing of sittings and the intervals take an id for one "
        f"person. If each {name} numbers its own, put its name before its ids."
    )


def _identity_column(people: Table, settings: Settings) -> Column | None:
    """Return the fullest column by which to know a person again. Names do not serve: two may share one."""
    ids = id_column(people, settings)
    accounts = _personal_accounts(people)
    # An account goes before an id, which a student may have mistyped, unless the user chose that id.
    candidates = [ids, *accounts] if settings.id else [*accounts, ids]
    fullest = max(filter(None, candidates), key=lambda column: column.filled.sum(), default=None)
    return fullest.map(str.strip) if fullest else None


def _personal_accounts(people: Table) -> list[Column]:
    """Return the columns of user names or addresses that differ from person to person."""
    fewest = 0.5 + len(people) / _MOST_ROWS_PER_ACCOUNT
    return [column for column in people.by_role(Role.ACCOUNT) if column.n_distinct > fewest]


def _group_by_person(identity: Column, columns: list[Column]) -> Indices:
    """Return a number for each row, the same for rows of one person that agree in the `columns`."""
    n_rows = len(identity)
    groups = group_rows([identity, *(column.map(str.strip) for column in columns)], n_rows)
    # Rows without an id all differ.
    return np.where(identity.filled, groups, n_rows + np.arange(n_rows))


def _in_order_of_time(draft: Draft, is_repeated: Mask) -> Indices:
    """Return the repeated rows, oldest first: by the attempts' numbers, else by date, else as in the file."""
    rows = np.flatnonzero(is_repeated)
    if draft.attempt_order == "newest first":
        rows = rows[::-1]
    for column in [*draft.people.by_role(Role.ATTEMPT), *draft.people.by_role(Role.TIME)]:
        cells = column.take(rows)
        times = cells.numbers() if column.role is Role.ATTEMPT else _date_ranks(cells)
        if not np.isnan(times).any():
            return rows[np.argsort(times, kind="stable")]
    return rows


def _date_ranks(column: Column) -> Floats:
    """Return the rank of each cell's date, or NaN where it is no date or an ambiguous one."""
    dates = []
    for value in column.values:
        # All the rows of an export share a time zone, so its name can go.
        date = _TIME_ZONE.sub("", value.strip())
        dates.append(date if _UNAMBIGUOUS_DATE.fullmatch(date) else None)
    moments = pd.to_datetime(pd.Series(dates, dtype=object), format="mixed", errors="coerce", utc=True)
    return moments.rank(method="dense").to_numpy(float)[column.codes]


# Rows that stand for several people.


def expand_counts(draft: Draft, settings: Settings) -> Draft:
    """Return a table of patterns with counts as a row for each person, and any other `draft` as it is.

    In such a table no two rows are alike, none names a person, and one column counts the people with each
    pattern. The user can overrule this by ignoring that column in the `settings`.
    """
    people = draft.people
    count_columns = [column for column in people.by_role(Role.COUNT) if column.name not in settings.ignore]
    if len(count_columns) != 1 or people.by_role(*NAMING_ROLES):
        return draft
    name = count_columns[0].name
    # Beside an id, which then numbers the patterns, only the heading Freq is proof enough.
    if people.by_role(Role.ID) and not squash(name).startswith("freq"):
        return draft
    counts = count_columns[0].numbers()
    if not np.all((counts >= 0) & (counts == counts.round())) or not counts.any():
        return draft
    pattern_columns = [question.answers for question in draft.questions]
    pattern_columns += people.by_role(Role.GROUP, Role.OCCASION, Role.OTHER)
    if n_repeated_rows(pattern_columns):
        return draft

    check_test_size(int(counts.sum()), len(draft.questions))
    draft = draft.with_people(people.without(people.by_role(Role.ID)))
    draft = draft.take(np.repeat(np.arange(len(draft)), counts.astype(int)))
    return draft.with_note(
        "counts", f"Column {name} counts the people with each pattern: {len(draft):,} in all."
    )


def case_weights(draft: Draft, settings: Settings) -> tuple[Draft, Floats | None]:
    """Return the draft with its note, and each row's weight if the `settings` choose a column of them.

    A column that only looks like weights is pointed out, and not used.
    """
    if settings.case_weights is None:
        for column in draft.people.matching(_WEIGHT_HEADINGS):
            if column.n_distinct > 1 and (column.numbers() > 0).all():
                message = f'Everyone counts alike. To weight people, give --case-weights "{column.name}".'
                return draft.with_note("case_weights_unused", message), None
        return draft, None

    column = column_named(draft.people, settings.case_weights)
    # Counts that have been expanded into rows must not be applied a second time.
    if column.role is Role.COUNT and draft.people.has_note("counts"):
        return draft, None
    weights = column.numbers()
    is_faulty = ~(np.isfinite(weights) & (weights > 0))
    if is_faulty.any():
        rows = draft.people.mention_rows(is_faulty)
        raise InputError(
            f"A weight must be a number above zero. In column {column.name}, that of {rows} is not."
        )
    return draft.with_note("case_weights", f"People are weighted by column {column.name}."), weights
