"""Which rows count, and for how many people: sittings, attempts, patterns with counts, and weights.

A sitting is one person's taking of the test on one occasion. Several rows with one id on one occasion are
either attempts, or different people in different units. A unit is a college, course, section, term or
teacher, which may number its own students.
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
from foilscope.readers.roles import is_teaching_unit, is_term
from foilscope.readers.settings import Settings
from foilscope.readers.steps.people import (
    MOST_ROWS_PER_ID,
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
from foilscope.readers.text import Matcher, mention, squash

# It takes so many ids that are in two units at once to show different people. One or two may be students who
# were entered twice, or who mistyped their section.
_FEWEST_SHARED_IDS = 3
# Units that number their own students make this share of the rows repeat an id, or more. Fewer repeats are
# more likely students who sat a make-up test in another section.
_LEAST_SHARE_REPEATING = 0.1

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

    The sign is that ids repeat within one occasion, and that the units tell most of the repeats apart. A
    student who changes section between occasions repeats within none, and so stays one person.
    """
    people = draft.people
    # An id that many colleges use is on too many rows to pass for a person's until they are told apart.
    candidates = id_candidates(people, settings)
    ids = id_column(people, settings) or max(candidates, key=lambda column: column.n_distinct, default=None)
    if ids is None or len(ids.values) == len(ids):
        return draft
    ids = showable_ids(ids, settings)
    units = _unit_columns(people, settings)
    # Files that are no units may be occasions.
    files = [column for column in people.by_role(Role.FILE) if column not in units]
    times = _time_columns(people, settings) + files
    n_repeats = _n_doubtful_repeats(ids, times, people)
    if n_repeats < _LEAST_SHARE_REPEATING * len(ids):
        return draft

    # Ids may start again in each section of each college, so one column after another is added to them.
    labels = ids
    used = []
    for column in sorted(units, key=lambda column: _cost_of_parting(ids, times, column)):
        shown = showable_groups(column, people, settings).in_one_spelling(SHORTEST_WORD)
        longer_labels = _with_unit(labels, shown, times)
        if longer_labels is not labels:
            labels = longer_labels
            used.append(column.name)
    if _n_repeats(labels, times) > n_repeats / 2:
        return draft

    n_shared = ids.take(labels.cells() != ids.cells()).n_distinct
    labels = replace(labels, name=f"{ids.name} with {' and '.join(used)}", role=Role.ID_WITH_UNIT)
    return draft.with_people(people.with_columns([*people.columns, labels])).with_note(
        "attempts",
        f"{counted(n_shared, 'id')} recur under different values of {mention('column', used)}, and are "
        f'taken for a different person under each. If they are the same people, give --ignore "{used[-1]}".',
    )


def _time_columns(people: Table, settings: Settings) -> list[Column]:
    """Return the columns in which one person's rows are expected to differ: occasions and attempts."""
    return people.by_role(Role.OCCASION, Role.ATTEMPT) + columns_named(people, settings.occasion)


def _unit_columns(people: Table, settings: Settings) -> list[Column]:
    """Return the columns that may name units. Others, such as the age, can differ within one person."""
    units = [*columns_named(people, settings.cluster), *filter(is_teaching_unit, people.columns)]
    occasions = people.by_role(Role.OCCASION) + columns_named(people, settings.occasion)
    # A term, a file or the chosen group may be the occasion itself, unless another column is that.
    if any(column.n_distinct > 1 for column in occasions):
        units += filter(is_term, people.columns)
        units += people.by_role(Role.FILE) + columns_named(people, settings.group)
    return [column for column in units if column.role is not Role.IGNORED]


def _cost_of_parting(ids: Column, times: list[Column], units: Column) -> tuple[int, int]:
    """Return a sort key that is lowest for the `units` that leave the fewest people and repeated rows.

    A college and its sections both tell repeats apart, but the sections also split whoever changed section.
    """
    n_people = len(ids) - _n_repeats(ids, [units])
    n_left = _n_repeats(ids, [*times, units])
    return n_people + n_left, n_left


def _with_unit(ids: Column, units: Column, times: list[Column]) -> Column:
    """Return the `ids` with the unit added to the shared ones, or the very same column if few are shared."""
    is_shared = _ids_in_several_units(ids, units, times)
    if is_shared.sum() < _FEWEST_SHARED_IDS:
        return ids
    # If most ids that occur in two units do so at one time, the units number their own. An id seen before
    # teaching in one and afterwards in another is then two people too, and otherwise one who moved.
    is_in_several = _ids_in_several_units(ids, units, [])
    if is_shared.sum() > is_in_several.sum() / 2:
        is_shared = is_in_several

    labels = ids.cells()
    rows = is_shared[ids.codes] & units.filled
    labels[rows] = labels[rows] + " (" + units.cells()[rows] + ")"
    return Column.from_cells(labels)


def _ids_in_several_units(ids: Column, units: Column, times: list[Column]) -> Mask:
    """Return for each value of `ids` whether it is in several `units` on rows that agree in the `times`."""
    rows = np.flatnonzero(units.filled)
    n_units = pd.Series(units.codes[rows]).groupby(_group_by_person(ids, times)[rows]).transform("nunique")
    return np.bincount(ids.codes[rows], weights=n_units > 1, minlength=len(ids.values)) > 0


def _n_repeats(ids: Column, columns: list[Column]) -> int:
    """Return how many rows have the id of an earlier one, and agree with it in the `columns`."""
    return int(pd.Index(_group_by_person(ids, columns)).duplicated().sum())


def _n_doubtful_repeats(ids: Column, times: list[Column], people: Table) -> int:
    """Return how many rows repeat an id at one time, or 0 if most also repeat a name or an account."""
    n_repeats = _n_repeats(ids, times)
    for names in _personal_columns(people, *NAMING_ROLES):
        if n_repeats and _n_repeats(names, [ids, *times]) >= n_repeats / 2:
            return 0
    return n_repeats


def _column_telling_apart(people: Table, settings: Settings) -> Column | None:
    """Return a column in which most of the rows that still repeat an id differ, if there is one."""
    ids = id_column(people, settings)
    if ids is None or len(ids.values) == len(ids):
        return None
    ids = ids.map(str.strip)
    times = _time_columns(people, settings)
    n_repeats = _n_doubtful_repeats(ids, times, people)
    if not n_repeats:
        return None
    candidates = list(filter(is_background, people.by_role(Role.GROUP, Role.FILE, Role.OTHER)))
    candidates += people.by_role(Role.ACCOUNT)
    telling_apart = [column for column in candidates if _n_repeats(ids, [*times, column]) < n_repeats / 2]
    return min(telling_apart, key=lambda column: _cost_of_parting(ids, times, column), default=None)


# Attempts.


def choose_attempts(draft: Draft, settings: Settings) -> Draft:
    """Return the `draft` with one row for each sitting, where its rows are known to be attempts.

    The first then counts, since later ones follow feedback. Elsewhere an id that recurs may be two people or
    two occasions, so every row stays, with a warning. `settings.attempts` overrides both.
    """
    people = draft.people
    telling_apart = _column_telling_apart(people, settings)
    if telling_apart:
        draft = draft.with_note(
            "attempts",
            f"Ids recur under different values of column {telling_apart.name}, so one id may stand for "
            "several people. The number of people, the pairing of sittings and the intervals take an id for "
            "one person. Give each an id of their own, or name the column of occasions with --occasion.",
        )

    identity = _identity_column(people, settings)
    if identity is None or len(identity.values) == len(identity):
        return draft
    occasions = people.by_role(Role.OCCASION, Role.FILE) + columns_named(people, settings.occasion)
    sittings = _group_by_person(identity, occasions)
    is_repeated = np.bincount(sittings)[sittings] > 1

    are_attempts = draft.attempt_order or people.by_role(Role.ATTEMPT)
    rule = settings.attempts or ("first" if are_attempts else "all")
    if rule != "all":
        in_order = _in_order_of_time(draft, is_repeated)
        is_surplus = np.zeros(len(draft), dtype=bool)
        is_surplus[in_order] = pd.Index(sittings[in_order]).duplicated(keep=rule)
        reason = f"further attempts by the same person, whose {rule} counts (see --attempts)"
        return draft.leave_out(is_surplus, reason, kind="attempts")
    if telling_apart or not is_repeated.any():
        return draft
    return draft.with_note(
        "attempts",
        f"The same person is on {people.mention_rows(is_repeated)}. All count; to keep one, give --attempts "
        "first. If different people share an id, add a column that tells them apart, such as their college.",
    )


def _identity_column(people: Table, settings: Settings) -> Column | None:
    """Return the fullest column by which to know a person again. Names do not serve: two may share one."""
    ids = id_column(people, settings)
    accounts = _personal_columns(people, Role.ACCOUNT)
    # An account goes before an id, which a student may have mistyped, unless the user chose that id.
    candidates = [ids, *accounts] if settings.id else [*accounts, ids]
    fullest = max(filter(None, candidates), key=lambda column: column.filled.sum(), default=None)
    return fullest.map(str.strip) if fullest else None


def _personal_columns(people: Table, *roles: Role) -> list[Column]:
    """Return the columns with these `roles` that differ from person to person, unlike a teacher's name."""
    fewest = 0.5 + len(people) / MOST_ROWS_PER_ID
    return [column for column in people.by_role(*roles) if column.n_distinct > fewest]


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
    if not np.all((counts >= 0) & (counts == counts.round())):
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
