"""Which rows count, and for how many people: sittings, attempts, patterns with counts and weights."""

import re

import numpy as np
import pandas as pd

from foilscope.arrays import Floats, Ints, Mask
from foilscope.errors import InputError
from foilscope.notes import listing
from foilscope.readers.draft import Draft, check_size
from foilscope.readers.people import column_named, id_column
from foilscope.readers.privacy import quoted
from foilscope.readers.settings import Settings
from foilscope.readers.table import Column, Role, Table, combinations
from foilscope.readers.text import Matcher, named, squash

ATTEMPTS = ("first", "last", "all")
# Dates that cannot be read in two ways: the year first, or the month in words.
_PLAIN_DATE = re.compile(r"\d{4}[-/]\d\d?[-/]\d\d?.*|.*[A-Za-z]{3}.*\d{4}.*")
# The squashed headings of sampling weights, among them those of TIMSS and PISA.
_WEIGHT = r"(case|sampl\w*|survey|final|student|tot|sen|hou)?(weights?|wgt|wt)|wfstuwt"


def choose_rows(draft: Draft, settings: Settings) -> Draft:
    """Without the rows that the layout marked as no sitting, and those that `only` passes over."""
    reasons = [reason for reason, rows in draft.excluded.items() if rows.any()] or ["empty"]
    for reason in list(draft.excluded):
        draft = draft.leave_out(draft.excluded[reason], reason)
    for name, values in settings.only.items() if len(draft) else ():
        column = column_named(draft.people, name)
        rows = column.where(Matcher(values).find)
        private = column.role in (Role.ID, Role.ACCOUNT, Role.PRIVATE)
        if not rows.any():
            present = "" if private else f" It has {quoted(column, column.sample)}."
            raise InputError(f"No row has {listing(values)} in column {column.name}.{present}")
        draft = draft.leave_out(~rows, f"{column.name} is not {'as asked' if private else listing(values)}")
    if not len(draft):
        raise InputError(f"Every row is left out as {' or '.join(reasons)}.")
    return draft


def one_attempt(draft: Draft, settings: Settings) -> Draft:
    """Where rows are known to be attempts the first counts, since later ones follow feedback.

    Elsewhere an id that recurs may be two people or two occasions, so every row stays.
    """
    identity = _identity(draft.people, settings)
    if identity is None or len(identity.values) == len(identity):
        return draft
    sittings = _sittings(draft.people, identity, settings)
    repeated = np.bincount(sittings)[sittings] > 1
    if not repeated.any():
        return draft
    numbered = draft.people.with_role(Role.ATTEMPT)
    rule = settings.attempts or ("first" if draft.attempts or numbered else "all")
    if rule == "all" and (unit := _unit_of_ids(draft.people, sittings, settings)):
        message = (
            f"Ids recur under different values of column {unit.name}, so one id may stand for several "
            "people. Every row counts, but the number of people, the pairing of sittings and the intervals "
            f"take an id for one person. If each {unit.name} numbers its own, put its name before its ids."
        )
        return draft.noting("attempts", message)
    if rule == "all":
        rows = named("row", draft.people.rows[repeated])
        message = f"The same person is on {rows}. All count; to keep one, give --attempts first."
        return draft.noting("attempts", message)
    order = np.argsort(_times(draft, repeated), kind="stable")
    surplus = np.zeros(len(draft), dtype=bool)
    surplus[order] = pd.Series(sittings[order]).duplicated(keep=rule).to_numpy()
    reason = f"further attempts by the same person, whose {rule} counts (see --attempts)"
    return draft.leave_out(surplus, reason, kind="attempts")


def _unit_of_ids(people: Table, sittings: Ints, settings: Settings) -> Column | None:
    """The chosen group or cluster column, if it tells most of the repeated `sittings` apart."""
    n_repeats = pd.Index(sittings).duplicated().sum()
    for name in filter(None, (settings.cluster, settings.group)):
        column = column_named(people, name)
        if 2 * pd.MultiIndex.from_arrays([sittings, column.codes]).duplicated().sum() < n_repeats:
            return column
    return None


def _identity(people: Table, settings: Settings) -> Column | None:
    """An account before an id, which a student may have mistyped. Never a name, which two can share."""
    ids = id_column(people, settings)
    accounts = [c for c in people.with_role(Role.ACCOUNT) if 2 * c.n_distinct > 1 + len(c) / 4]
    found = list(filter(None, (ids, *accounts) if settings.id else (*accounts, ids)))
    return max(found, key=lambda column: column.filled.sum()).map(str.strip) if found else None


def _sittings(people: Table, identity: Column, settings: Settings) -> Ints:
    """A number for each row, the same for a person's rows on one occasion. Rows without an id all differ."""
    occasions = people.with_role(Role.OCCASION, Role.FILE)
    occasions += [column_named(people, settings.occasion)] if settings.occasion else []
    codes = combinations([identity, *(column.map(str.strip) for column in occasions)], len(people))
    return np.where(identity.filled, codes, len(codes) + np.arange(len(codes)))


def _times(draft: Draft, repeated: Mask) -> Floats:
    """What orders the attempts: their numbers, else their dates, else the file."""
    times = np.arange(len(draft), dtype=float) * (-1 if draft.attempts == "newest first" else 1)
    for role, read in ((Role.ATTEMPT, Column.numbers), (Role.TIME, _moments)):
        for column in draft.people.with_role(role):
            if not np.isnan(found := read(column.take(repeated))).any():
                times[repeated] = np.lexsort((times[repeated], found)).argsort()
                return times
    return times


def _moments(column: Column) -> Floats:
    """The rank of each cell's date, or NaN where it is no plain date."""
    # All rows of an export share a time zone, so its name can go.
    bare = [re.sub(r" (?![AP]M)[A-Z]{2,5}([+-][\d:]+)?$", "", value.strip()) for value in column.values]
    plain = pd.Series([value if _PLAIN_DATE.fullmatch(value) else None for value in bare], dtype=object)
    moments = pd.to_datetime(plain, format="mixed", errors="coerce", utc=True)
    return moments.rank(method="dense").to_numpy(float)[column.codes]


def expand_counts(draft: Draft, settings: Settings) -> Draft:
    """A table of patterns with counts, as a row for each person. Any other draft is returned as it is.

    In such a table no two rows are alike, none has an id, and one column counts the people with each pattern.
    """
    people = draft.people
    counted = [column for column in people.with_role(Role.COUNT) if column.name not in settings.ignore]
    if len(counted) != 1 or people.with_role(Role.ACCOUNT, Role.PRIVATE):
        return draft
    counts = counted[0].numbers()
    cells = [*(q.answers for q in draft.questions), *people.with_role(Role.GROUP, Role.OCCASION, Role.OTHER)]
    are_counts = np.all((counts >= 0) & (counts == counts.round()))
    is_named = squash(counted[0].name).startswith("freq") or not people.with_role(Role.ID)
    all_differ = combinations(cells, len(draft)).max() == len(draft) - 1
    if not (are_counts and is_named and counts.sum() and all_differ):
        return draft
    check_size(int(counts.sum()), len(draft.questions))
    draft = draft.take(np.repeat(np.arange(len(draft)), counts.astype(int)))
    draft = draft.with_people(draft.people.without(draft.people.with_role(Role.ID)))
    message = f"Column {counted[0].name} counts the people with each pattern: {len(draft):,} in all."
    return draft.noting("counts", message)


def case_weights(draft: Draft, settings: Settings) -> tuple[Draft, Floats | None]:
    """The chosen column's weights. One that only looks like weights is pointed out, not used."""
    if settings.case_weights is None:
        for column in draft.people.matching(_WEIGHT):
            if column.n_distinct > 1 and (column.numbers() > 0).all():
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
