"""A table of text, held as each column's distinct values, so that rules run once a value, not once a cell."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property
from itertools import compress, count
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foilscope.arrays import Floats, Ints, Mask
from foilscope.notes import Note
from foilscope.readers.text import fold, named, number, squash, tidy, unique

# An array of Python strings.
Texts = NDArray[np.object_]
# So many of a column's distinct values are enough to tell what kind of column it is.
SAMPLE = 300


class Role(Enum):
    """What a column that is no item holds. The value words it for the user."""

    ID = "ids"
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


@dataclass(frozen=True, eq=False)
class Column:
    """`values[codes]` are the cells. Every value occurs, `counts` times, and none is listed twice.

    title, labels  what a statistics file calls the column, and each of its values
    order          the values that the file declares, in their order
    role           is set once the column is known to be no item
    """

    name: str
    codes: Ints
    values: Texts
    counts: Ints
    title: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)
    order: tuple[str, ...] = ()
    role: Role | None = None

    @classmethod
    def of(cls, name: str, cells: Sequence[str] | Texts) -> "Column":
        """From the cells themselves. The values are in order of appearance."""
        codes, values = _factorized(cells)
        return cls(name, codes, values, np.bincount(codes))

    @classmethod
    def constant(cls, value: str, n_rows: int, name: str = "") -> "Column":
        """`value` in each of `n_rows` rows."""
        return cls.coded(name, np.zeros(n_rows, dtype=np.int8), [value])

    @classmethod
    def coded(cls, name: str, codes: Ints, values: Sequence[str] | Texts) -> "Column":
        """From positions in `values`, which may repeat or go unused."""
        return cls.of(name, values).take(codes)

    def holding(self, cells: "Column") -> "Column":
        """The same column with the cells of another."""
        described = self.title, self.labels, self.order, self.role
        return Column(self.name, cells.codes, cells.values, cells.counts, *described)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, row: int) -> str:
        return self.values[self.codes[row]]

    @cached_property
    def filled(self) -> Mask:
        """The rows whose cell holds more than spaces."""
        return self.where(str.strip)

    @cached_property
    def sample(self) -> list[str]:
        """Enough of the distinct values, tidied and not empty, to tell what kind they are."""
        return unique(filter(None, map(tidy, self.values[:SAMPLE])))

    @property
    def n_distinct(self) -> int:
        """How many different values there are. Where they are few, empty ones do not count."""
        return len(self.sample) if len(self.values) <= SAMPLE else len(self.values)

    @property
    def commonest(self) -> str:
        """The most frequent value."""
        return self.values[self.counts.argmax()] if len(self) else ""

    @cached_property
    def largest(self) -> float:
        """The largest number in the column, or 0 if none is larger."""
        return max([0.0, *filter(None, map(number, self.values))])

    def count_of(self, row: int) -> int:
        """How many cells are the same as that of `row`, itself included."""
        return int(self.counts[self.codes[row]])

    def tally(self) -> dict[str, int]:
        """How often each value occurs."""
        return dict(zip(self.values, self.counts.tolist(), strict=True))

    def cells(self) -> Texts:
        """The text of every row."""
        return self.values[self.codes]

    def where(self, test: Callable[[str], Any]) -> Mask:
        """The rows whose cell passes `test`."""
        return np.fromiter(map(bool, map(test, self.values)), bool, len(self.values))[self.codes]

    def numbers(self, parse: Callable[[str], float | None] = number) -> Floats:
        """Each cell as `parse` reads it, and NaN where that gives None."""
        return np.array([parse(value) for value in self.values], dtype=float)[self.codes]

    def map(self, change: Callable[[str], str]) -> "Column":
        """With `change` applied to every cell."""
        changed = list(map(change, self.values))
        if changed == self.values.tolist():
            return self
        places, values = _factorized(changed)
        counts = np.bincount(places, self.counts).astype(int)
        return self.holding(Column("", places[self.codes], values, counts))

    def in_one_spelling(self) -> "Column":
        """Values that differ only in case, spaces or typography become one, whatever the rows' order."""
        spelling = {fold(value): tidy(value) for value in sorted(self.values, reverse=True)}
        return self.map(lambda value: spelling[fold(value)])

    def recode(self, changes: Mapping[str, str]) -> "Column":
        """With each value that `changes` lists replaced."""
        return self.map(lambda value: changes.get(value, value))

    def take(self, rows: Ints | Mask | slice) -> "Column":
        """Some of the rows, in the order given, without the values that no longer occur."""
        codes = self.codes[rows]
        counts = np.bincount(codes, minlength=len(self.values))
        used = counts.nonzero()[0]
        if len(used) < len(counts):
            new_codes = narrow(np.cumsum(counts > 0) - 1, len(used))
            codes = new_codes.take(codes)
        return self.holding(Column("", codes, self.values[used], counts[used]))

    def put(self, rows: Mask, value: str) -> "Column":
        """With one value written over the cells of some rows."""
        if not rows.any():
            return self
        codes = np.where(rows, len(self.values), self.codes.astype(np.int32))
        return self.holding(Column.coded("", codes, [*self.values, value]))


def narrow(codes: Ints, n_values: int) -> Ints:
    """The codes in the smallest signed type that holds `n_values`."""
    return codes.astype(np.min_scalar_type(-n_values - 1))


def _factorized(cells: Sequence[str] | Texts) -> tuple[Ints, Texts]:
    """Each cell's place among the distinct texts, and those texts in order of appearance."""
    places = dict(zip(dict.fromkeys(cells), count()))
    codes = np.fromiter(map(places.__getitem__, cells), int, len(cells))
    return narrow(codes, len(places)), np.fromiter(places, object, len(places))


def stack(columns: Sequence[Column]) -> Column:
    """One column below the other."""
    starts = np.cumsum([0, *(len(column.values) for column in columns)])
    codes = np.concatenate([column.codes + start for column, start in zip(columns, starts, strict=False)])
    joined = Column.coded("", codes, np.concatenate([column.values for column in columns]))
    return columns[0].holding(joined)


def combinations(columns: Iterable[Column], n_rows: int) -> Ints:
    """A number per row, the same for rows that agree in all the columns, counted in order of appearance."""
    codes = np.zeros(n_rows, dtype=np.int64)
    for column in columns:
        codes = pd.factorize(codes * len(column.values) + column.codes)[0]
    return codes


def first_rows(groups: Ints) -> Ints:
    """Where each group, numbered from zero, first occurs."""
    return np.unique(groups, return_index=True)[1]


@dataclass(frozen=True, eq=False)
class Table:
    """`rows` numbers the rows as a spreadsheet would, and `notes` is the account so far.

    A table without a header has columns named "". Plain lines of text are one such column.
    """

    columns: list[Column]
    rows: Ints
    notes: tuple[Note, ...] = ()

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def names(self) -> list[str]:
        """The columns' headings."""
        return [column.name for column in self.columns]

    @cached_property
    def squashed(self) -> list[str]:
        """The headings in lower case, with only their letters and digits."""
        return [squash(name) for name in self.names]

    def row(self, position: int) -> list[str]:
        """The tidied cells of one row."""
        return [tidy(column[position]) for column in self.columns]

    def find(self, *names: str) -> Column | None:
        """The column with the first of these squashed names that occurs."""
        present = (name for name in names if name in self.squashed)
        return next((self.columns[self.squashed.index(name)] for name in present), None)

    def with_role(self, *roles: Role) -> list[Column]:
        """The columns that have any of these roles."""
        return [column for column in self.columns if column.role in roles]

    def with_roles(self, roles: Mapping[Column, Role | None]) -> "Table":
        """With new roles for the columns listed."""
        return replace(self, columns=[replace(c, role=roles[c]) if c in roles else c for c in self.columns])

    def matching(self, pattern: str) -> list[Column]:
        """The columns whose whole squashed name matches a regular expression."""
        return list(compress(self.columns, map(re.compile(pattern).fullmatch, self.squashed)))

    def numbered(self, pattern: str) -> dict[int, Column]:
        """The columns whose squashed names match, by the number that `#` stands for."""
        matches = map(re.compile(pattern.replace("#", r"(\d{1,6})")).fullmatch, self.squashed)
        found = {int(match[1]): column for match, column in zip(matches, self.columns, strict=True) if match}
        return dict(sorted(found.items()))

    def rows_of(self, test: Callable[[str], Any]) -> Mask:
        """The rows in which every cell passes the test."""
        rows = np.arange(len(self))
        # Columns of few values are quick to test, and seldom leave a row for the ids.
        for column in sorted(self.columns, key=lambda column: len(column.values)):
            if len(rows):
                rows = rows[column.take(rows).where(test)]
        return np.bincount(rows, minlength=len(self)) > 0

    def empty_rows(self) -> Mask:
        """The rows that hold nothing but spaces."""
        return self.rows_of(lambda cell: not cell.strip())

    def take(self, rows: Ints | Mask | slice) -> "Table":
        """Some of the rows, in the order given."""
        return Table([column.take(rows) for column in self.columns], self.rows[rows], self.notes)

    def without(self, columns: Iterable[Column | None]) -> "Table":
        """With all the columns but these."""
        unwanted = set(columns)
        return replace(self, columns=[column for column in self.columns if column not in unwanted])

    def noting(self, kind: str, message: str) -> "Table":
        """With one more note."""
        return replace(self, notes=(*self.notes, Note(kind, message)))

    def leave_out(self, rows: Mask, reason: str, kind: str = "rows_left_out") -> "Table":
        """Without some rows, and with a note that names them and gives the reason."""
        if not rows.any():
            return self
        return self.take(~rows).noting(kind, f"Left out {named('row', self.rows[rows])}: {reason}.")
