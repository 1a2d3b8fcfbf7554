"""A table of text, which is what every source gives and every layout takes.

A column holds each distinct text once, and a small integer for each cell. A rule about texts then runs once
for each value and not once for each cell, which is what makes a million rows quick to read.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property
from itertools import compress, count

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foilscope.arrays import Counts, Floats, Indices, Mask
from foilscope.notes import Note
from foilscope.readers.text import fold, mention, parse_number, squash, tidy, unique

# An array of Python strings.
Texts = NDArray[np.object_]
# So many of a column's distinct values are enough to tell what kind of column it is.
SAMPLE_SIZE = 300


class Role(Enum):
    """What a column that is no item holds. The value words it for the user."""

    ID = "ids"
    ID_WITH_UNIT = "ids, each with the college or course that gave it"
    ACCOUNT = "e-mail addresses or user names"
    PRIVATE = "names, addresses or locations"
    GROUP = "groups or background"
    OCCASION = "occasions"
    VERSION = "versions of the test"
    ATTEMPT = "attempt numbers"
    TIME = "dates or times"
    TOTAL = "scores or totals"
    GRADE = "the grade"
    COUNT = "counts"
    FILE = "the files' names"
    TEXT = "free text"
    RECORD = "the system's own records"
    IGNORED = "as asked"
    OTHER = "unlike the items, which --items can name"


# The roles of columns that name people, and of all those that tell one person from another.
NAMING_ROLES = (Role.ACCOUNT, Role.PRIVATE)
IDENTIFYING_ROLES = (Role.ID, *NAMING_ROLES)


@dataclass(frozen=True, eq=False)
class Column:
    """A column of text, whose cells are `values[codes]`.

    name          its heading, or "" if it has none
    codes         (rows,) each cell's position in `values`
    values        (values,) the distinct texts, each of which occurs
    counts        (values,) how often each occurs
    title         a longer heading, such as a statistics file or a second header row gives
    value_labels  what a statistics file calls each value
    order         the values that the file declares, in their order
    role          what the column holds, once it is known to be no item
    """

    name: str
    codes: Indices
    values: Texts
    counts: Counts
    title: str = ""
    value_labels: Mapping[str, str] = field(default_factory=dict)
    order: tuple[str, ...] = ()
    role: Role | None = None

    @classmethod
    def from_cells(cls, cells: Sequence[str] | Texts, name: str = "") -> "Column":
        """Return the column with these `cells`. Its values are in order of appearance."""
        positions = dict(zip(dict.fromkeys(cells), count()))
        codes = np.fromiter(map(positions.__getitem__, cells), int, len(cells))
        values = np.fromiter(positions, object, len(positions))
        return cls(name, narrowed(codes, len(values)), values, np.bincount(codes))

    @classmethod
    def from_codes(cls, codes: Indices, values: Sequence[str] | Texts, name: str = "") -> "Column":
        """Return the column whose cells are `values[codes]`, where values may repeat or go unused."""
        return cls.from_cells(values, name).take(codes)

    @classmethod
    def constant(cls, value: str, n_rows: int, name: str = "") -> "Column":
        """Return a column with `value` in each of `n_rows` rows."""
        return cls.from_codes(np.zeros(n_rows, dtype=np.int8), [value], name)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, row: int) -> str:
        return self.values[self.codes[row]]

    # What the column holds.

    @cached_property
    def filled(self) -> Mask:
        """Whether each row's cell holds more than spaces."""
        return self.where(str.strip)

    @cached_property
    def sample(self) -> list[str]:
        """Enough of the distinct values, tidied and not empty, to tell what kind they are."""
        return unique(filter(None, map(tidy, self.values[:SAMPLE_SIZE])))

    @property
    def n_distinct(self) -> int:
        """How many different values there are. Where they are few, empty ones do not count."""
        return len(self.sample) if len(self.values) <= SAMPLE_SIZE else len(self.values)

    @property
    def commonest(self) -> str:
        """The most frequent value."""
        return self.values[self.counts.argmax()] if len(self) else ""

    @cached_property
    def largest(self) -> float:
        """The largest number in the column, or 0 if none is larger."""
        numbers = filter(None, map(parse_number, self.values))
        return max([0.0, *numbers])

    @property
    def is_numeric(self) -> bool:
        """Whether all the filled cells seem to be numbers."""
        return None not in map(parse_number, self.sample)

    @property
    def has_single_characters(self) -> bool:
        """Whether all the filled cells seem to be one character long."""
        return all(len(value) == 1 for value in self.sample)

    def count_of(self, row: int) -> int:
        """Return how many cells are the same as that of `row`, itself included."""
        return int(self.counts[self.codes[row]])

    def tally(self) -> dict[str, int]:
        """Return how often each value occurs."""
        return dict(zip(self.values, self.counts.tolist(), strict=True))

    def cells(self) -> Texts:
        """Return the text of every row."""
        return self.values[self.codes]

    def where(self, test: Callable[[str], object]) -> Mask:
        """Return whether each row's cell passes `test`."""
        passes = np.fromiter(map(bool, map(test, self.values)), bool, len(self.values))
        return passes[self.codes]

    def among(self, texts: Iterable[str]) -> Mask:
        """Return whether each row's cell is one of `texts`."""
        return self.where(set(texts).__contains__)

    def numbers(self, parse: Callable[[str], float | None] = parse_number) -> Floats:
        """Return each row's cell as `parse` reads it, and NaN where that gives None."""
        return np.array([parse(value) for value in self.values], dtype=float)[self.codes]

    # Changed copies, which keep the column's name, role and labels.

    def with_cells(self, other: "Column") -> "Column":
        """Return the column with the cells of `other`."""
        return self._recoded(other.codes, other.values, other.counts)

    def _recoded(self, codes: Indices, values: Texts, counts: Counts) -> "Column":
        # This runs several times for each column and step, and `replace` would be much slower.
        return Column(self.name, codes, values, counts, self.title, self.value_labels, self.order, self.role)

    def map(self, change: Callable[[str], str]) -> "Column":
        """Return the column with `change` applied to every cell; the very same column if nothing changes."""
        changed = list(map(change, self.values))
        if changed == self.values.tolist():
            return self
        merged = Column.from_cells(changed)
        counts = np.bincount(merged.codes, self.counts).astype(int)
        return self._recoded(merged.codes[self.codes], merged.values, counts)

    def recode(self, changes: Mapping[str, str]) -> "Column":
        """Return the column with each value that `changes` lists replaced."""
        return self.map(lambda value: changes.get(value, value))

    def in_one_spelling(self, shortest: int = 0) -> "Column":
        """Return the column in which values that differ only in case, spaces or typography are one.

        They take their commonest spelling, or else the first in the alphabet, so the rows' order has no say.
        Values of fewer than `shortest` characters keep their case.
        """
        tidied = self.map(tidy)
        counts = tidied.tally()
        usual: dict[str, str] = {}
        for value in sorted(counts, key=lambda value: (-counts[value], value)):
            usual.setdefault(fold(value), value)
        return tidied.map(lambda value: usual[fold(value)] if len(value) >= shortest else value)

    def take(self, rows: Indices | Mask | slice) -> "Column":
        """Return some `rows`, in the order given, without the values that no longer occur."""
        codes = self.codes[rows]
        counts = np.bincount(codes, minlength=len(self.values))
        used = counts.nonzero()[0]
        if len(used) < len(counts):
            new_codes = narrowed(np.cumsum(counts > 0) - 1, len(used))
            codes = new_codes.take(codes)
        return self._recoded(codes, self.values[used], counts[used])

    def put(self, rows: Mask, value: str) -> "Column":
        """Return the column with `value` written over the cells of some `rows`."""
        if not rows.any():
            return self
        codes = np.where(rows, len(self.values), self.codes.astype(np.int32))
        return self.with_cells(Column.from_codes(codes, [*self.values, value]))


def narrowed(codes: Indices, n_values: int) -> Indices:
    """Return the codes in the smallest signed type that holds `n_values`."""
    return codes.astype(np.min_scalar_type(-n_values - 1))


def stack(columns: Sequence[Column]) -> Column:
    """Return the columns one below the other, under the name and role of the first."""
    codes = []
    n_values = np.int64(0)
    for column in columns:
        codes.append(column.codes + n_values)
        n_values += len(column.values)
    values = np.concatenate([column.values for column in columns])
    return columns[0].with_cells(Column.from_codes(np.concatenate(codes), values))


def group_rows(columns: Iterable[Column], n_rows: int) -> Indices:
    """Return a number for each of `n_rows` rows, the same for rows that agree in all the `columns`.

    The groups are numbered from zero, in order of appearance.
    """
    groups = np.zeros(n_rows, dtype=np.int64)
    for column in columns:
        groups = pd.factorize(groups * len(column.values) + column.codes)[0]
    return groups


def n_repeated_rows(columns: Sequence[Column]) -> int:
    """Return how many rows agree with an earlier one in all the `columns`."""
    n_rows = len(columns[0])
    return n_rows - int(group_rows(columns, n_rows).max(initial=-1) + 1)


def first_rows(groups: Indices) -> Indices:
    """Return the row on which each group first occurs, given each row's group, numbered from zero."""
    return np.unique(groups, return_index=True)[1]


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of equal length, with the account of how they were read.

    columns      named "" where there is no header; plain lines of text are one such column
    row_numbers  (rows,) the number that a spreadsheet would show beside each row, for messages
    notes        what has been left out, merged or inferred so far
    """

    columns: list[Column]
    row_numbers: Indices
    notes: tuple[Note, ...] = ()

    @classmethod
    def from_columns(cls, columns: list[Column], n_rows: int) -> "Table":
        """Return a table of these `columns`, with its `n_rows` rows numbered from 1."""
        return cls(columns, np.arange(1, n_rows + 1))

    def __len__(self) -> int:
        return len(self.row_numbers)

    # Finding columns.

    @property
    def names(self) -> list[str]:
        """The columns' headings."""
        return [column.name for column in self.columns]

    @cached_property
    def squashed(self) -> list[str]:
        """The headings in lower case, with only their letters and digits."""
        return [squash(name) for name in self.names]

    def find(self, *headings: str) -> Column | None:
        """Return the column with the first of these squashed `headings` that occurs, or None."""
        for heading in headings:
            if heading in self.squashed:
                return self.columns[self.squashed.index(heading)]
        return None

    def matching(self, pattern: str) -> list[Column]:
        """Return the columns whose whole squashed heading matches the regular expression `pattern`."""
        matches = map(re.compile(pattern).fullmatch, self.squashed)
        return list(compress(self.columns, matches))

    def numbered(self, pattern: str) -> dict[int, Column]:
        """Return the columns that match `pattern`, by the number that its `#` stands for, in rising order."""
        regex = re.compile(pattern.replace("#", r"(\d{1,6})"))
        by_number = {}
        for heading, column in zip(self.squashed, self.columns, strict=True):
            if match := regex.fullmatch(heading):
                by_number[int(match[1])] = column
        return dict(sorted(by_number.items()))

    def by_role(self, *roles: Role) -> list[Column]:
        """Return the columns that have any of these `roles`."""
        return [column for column in self.columns if column.role in roles]

    # Finding rows and notes.

    def row(self, position: int) -> list[str]:
        """Return the tidied cells of the row at `position`."""
        return [tidy(column[position]) for column in self.columns]

    def rows_where_all(self, test: Callable[[str], object]) -> Mask:
        """Return whether every cell of each row passes `test`."""
        rows = np.arange(len(self))
        # Columns of few values are quick to test, and seldom leave any row to test among the many ids.
        for column in sorted(self.columns, key=lambda column: len(column.values)):
            if len(rows):
                rows = rows[column.take(rows).where(test)]
        return np.bincount(rows, minlength=len(self)) > 0

    def empty_rows(self) -> Mask:
        """Return whether each row holds nothing but spaces."""
        return self.rows_where_all(lambda cell: not cell.strip())

    def void_rows(self) -> Mask:
        """Return whether each row holds nothing but spaces and dashes."""
        return self.rows_where_all(lambda cell: not cell.strip().strip("-–—"))

    def only_row(self, position: int) -> Mask:
        """Return the mask that is true on just the row at `position`."""
        return np.arange(len(self)) == position

    def mention_rows(self, rows: Indices | Mask) -> str:
        """Return `row 7` or `rows 7, 9` for a message, with the numbers that a spreadsheet shows."""
        return mention("row", self.row_numbers[rows])

    def has_note(self, kind: str) -> bool:
        """Return whether the account has a note of this `kind`."""
        return any(note.kind == kind for note in self.notes)

    # Changed copies.

    def with_columns(self, columns: Iterable[Column]) -> "Table":
        """Return the table with these `columns` in place of the present ones."""
        return replace(self, columns=list(columns))

    def replacing(self, changes: Mapping[Column, Column]) -> "Table":
        """Return the table with each column that `changes` lists replaced."""
        return self.with_columns(changes.get(column, column) for column in self.columns)

    def with_roles(self, roles: Mapping[Column, Role | None]) -> "Table":
        """Return the table with new roles for the columns listed in `roles`."""
        return self.replacing({column: replace(column, role=role) for column, role in roles.items()})

    def without(self, columns: Iterable[Column | None]) -> "Table":
        """Return the table without these `columns`."""
        unwanted = set(columns)
        return self.with_columns(column for column in self.columns if column not in unwanted)

    def take(self, rows: Indices | Mask | slice) -> "Table":
        """Return some `rows`, in the order given."""
        columns = [column.take(rows) for column in self.columns]
        return Table(columns, self.row_numbers[rows], self.notes)

    def with_note(self, kind: str, message: str) -> "Table":
        """Return the table with one more `Note`, of this `kind` and `message`."""
        return replace(self, notes=(*self.notes, Note(kind, message)))

    def leave_out(self, rows: Mask, reason: str) -> "Table":
        """Return the table without some `rows`, and with a note that names them and gives the `reason`."""
        if not rows.any():
            return self
        message = f"Left out {self.mention_rows(rows)}: {reason}."
        return self.take(~rows).with_note("rows_left_out", message)
