"""The options of all items stacked in one axis, with a blank as each item's last option if blanks count.

A position on that axis is called a *row*, since tables of the options have one row for each.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, TypeVar

import numpy as np

from foilscope.arrays import Codes, Counts, Floats, Indices, LogProbabilities, Mask, Probabilities
from foilscope.errors import InputError
from foilscope.responses import SPOILT, Item, Missing

Unit = Literal["M-bits", "2-bits", "nats"]
Values = TypeVar("Values", Floats, Indices, Mask)

# The label of the row for an item's blank and spoilt answers.
BLANK = "(blank)"
N_MISSING_CODES = len(Missing)

# A block of people has about this many answers, so that its work stays in the cache.
_BLOCK_ANSWERS = 200_000
# A block has at most this many people. With a power of two, transposing a block would thrash the cache.
BLOCK_PERSONS = 2_000
# A block has at least this many, which keeps Python's share of the time small.
_FEWEST_BLOCK_PERSONS = 500


def is_spoilt(codes: Codes) -> Mask:
    """Mark the `codes` that stand for a blank, several marks or an invalid one."""
    return (codes <= int(max(SPOILT))) & (codes >= int(min(SPOILT)))


def person_blocks(table: np.ndarray) -> Iterator[slice]:
    """Cut the rows of a `table` (persons, items) into blocks. There is always one, even of no rows."""
    n_persons, n_items = table.shape[:2]
    fitting = _BLOCK_ANSWERS // max(n_items, 1)
    size = int(np.clip(fitting, _FEWEST_BLOCK_PERSONS, BLOCK_PERSONS))
    for start in range(0, max(n_persons, 1), size):
        yield slice(start, start + size)


def code_lookup(starts: Indices, n_options: Counts, blank_rows: Indices | None = None) -> Indices:
    """Return the row that each code of each item stands for, or -1 if it does not count; as (items, codes).

    starts      (items,) the row of each item's first option
    n_options   (items,) the numbers of real options
    blank_rows  (items,) the row for each item's blank and spoilt answers, or -1; by default they do not count

    A code is in the column `code + N_MISSING_CODES`. The last column is -1, and serves for any unknown code.
    """
    codes = np.arange(-N_MISSING_CODES, n_options.max(initial=0) + 1)
    is_option = (codes >= 0) & (codes < n_options[:, None])
    lookup = np.where(is_option, starts[:, None] + codes, -1).astype(np.int32)
    if blank_rows is not None:
        lookup[:, np.isin(codes, SPOILT)] = blank_rows[:, None]
    return lookup


class EqualItems(NamedTuple):
    """Items with the same number M of rows, whose linear algebra can be done in one batch.

    items  (items,) their positions in the test
    rows   (items, M) their rows
    """

    items: Indices
    rows: Indices


@dataclass(frozen=True, eq=False)
class Layout:
    """The rows of `items`. With `blank_option`, each item has one more, for blank and spoilt answers."""

    items: tuple[Item, ...]
    blank_option: bool

    def labels(self, item: Item) -> tuple[str, ...]:
        """Return the labels of an `item`'s rows."""
        # An item with no known options still gets a row, so that no item's run of rows is empty.
        if item.options and not self.blank_option:
            return item.options
        blank = BLANK
        while blank in item.options:
            blank = f"({blank})"
        return (*item.options, blank)

    @cached_property
    def n_options(self) -> Counts:
        """M, the number of rows of each item, the blank's included; (items,)."""
        return np.array([len(self.labels(item)) for item in self.items])

    @cached_property
    def n_real_options(self) -> Counts:
        """The number of options that can be chosen, which leaves out the blank; (items,)."""
        return np.array([len(item.options) for item in self.items])

    @cached_property
    def starts(self) -> Indices:
        """Each item's first row; (items,)."""
        return (self.n_options.cumsum() - self.n_options).astype(np.int32)

    @cached_property
    def item_of(self) -> Indices:
        """Each row's item; (rows,)."""
        return np.repeat(np.arange(len(self.items)), self.n_options)

    @cached_property
    def option_of(self) -> Indices:
        """Each row's position among the options of its item; (rows,)."""
        return np.arange(self.n_rows) - self.starts[self.item_of]

    @cached_property
    def lookup(self) -> Indices:
        """The row of each code of each item, for the sums of `core.quadrature`; see `code_lookup`."""
        blank_rows = self.starts + self.n_real_options if self.blank_option else None
        return code_lookup(self.starts, self.n_real_options, blank_rows)

    @property
    def n_rows(self) -> int:
        """The number of options in all, with the blanks' rows if there are any."""
        return len(self.item_of)

    @property
    def n_free(self) -> int:
        """The rows less one per item, since a constant added to an item's logits changes nothing."""
        return self.n_rows - len(self.items)

    @cached_property
    def points(self) -> Floats:
        """What each row adds to the sum score; (rows,)."""
        points = np.zeros(self.n_rows)
        for item, start in zip(self.items, self.starts, strict=True):
            points[start : start + len(item.options)] = item.points
        return points

    @cached_property
    def is_blank(self) -> Mask:
        """Which rows stand for a blank; (rows,)."""
        return self.option_of >= self.n_real_options[self.item_of]

    @cached_property
    def without_blanks(self) -> Mask:
        """Which rows the same items have when blanks do not count; (rows,)."""
        is_only_row = (self.n_options == 1)[self.item_of]
        return ~self.is_blank | is_only_row

    @cached_property
    def is_rating(self) -> Mask:
        """Which rows belong to items that have weights in place of a key; (rows,)."""
        has_weights = np.array([bool(item.weights) for item in self.items])
        return has_weights[self.item_of]

    @cached_property
    def is_key(self) -> Mask:
        """Which rows are right answers; (rows,)."""
        return (self.points > 0) & ~self.is_rating

    @cached_property
    def is_wrong(self) -> Mask:
        """Which rows of keyed items earn nothing; (rows,)."""
        has_key = self.item_maxima(self.is_key)
        return ~self.is_key & has_key[self.item_of]

    @cached_property
    def groups(self) -> list[EqualItems]:
        """The items, sorted into groups by their number of rows."""
        groups = []
        for size in np.unique(self.n_options):
            items = np.flatnonzero(self.n_options == size)
            rows = self.starts[items, None] + np.arange(size)
            groups.append(EqualItems(items, rows))
        return groups

    def rows(self, item: int) -> slice:
        """Return the rows of the `item` at this position."""
        start = self.starts[item]
        return slice(start, start + self.n_options[item])

    def nats_per(self, unit: Unit) -> Floats:
        """Return the nats in one `unit`, as (items,). An M-bit is log M nats, so it differs between items."""
        bases: dict[str, Floats | float] = {
            "M-bits": np.maximum(self.n_options, 2),
            "2-bits": 2,
            "nats": np.e,
        }
        if unit not in bases:
            raise InputError(f"The unit must be one of {', '.join(bases)}, not {unit!r}.")
        return np.broadcast_to(np.log(bases[unit]), self.n_options.shape)

    def item_sums(self, values: Floats) -> Floats:
        """Add `values` (rows, ...) within each item, to (items, ...)."""
        return np.add.reduceat(values, self.starts, axis=0)

    def item_maxima(self, values: Values) -> Values:
        """Return the largest of `values` (rows, ...) within each item; for a mask, whether any holds."""
        return np.maximum.reduceat(values, self.starts, axis=0)

    def log_chance_wrong(self, probabilities: Probabilities) -> LogProbabilities:
        """Return the log chance of any wrong answer as (items, points), from `probabilities` (rows, points).

        It is zero for an item that has no wrong answers.
        """
        chances = self.item_sums(probabilities * self.is_wrong[:, None])
        can_be_wrong = self.item_maxima(self.is_wrong)[:, None]
        return np.log(np.where(can_be_wrong, chances.clip(min=1e-300), 1))

    def softmax(self, logits: Floats) -> tuple[Probabilities, Floats]:
        """Turn `logits` (rows, points) into probabilities within each item: P_r = exp(z_r) / sum exp(z).

        Returns those, and log sum exp(z) as (items, points).
        """
        probabilities = np.empty_like(logits)
        log_sums = np.empty((len(self.items), logits.shape[1]))
        for items, rows in self.groups:
            # This is a copy, (M, items, points), which is turned into the probabilities in place.
            values = logits[rows.T]
            largest = values.max(axis=0)
            values -= largest
            sums = np.exp(values, out=values).sum(axis=0)
            values /= sums
            probabilities[rows.T] = values
            log_sums[items] = largest + np.log(sums)
        return probabilities, log_sums

    def log_sums(self, logits: Floats) -> Floats:
        """Return each item's log sum exp(z) as (items, points), from `logits` (rows, points)."""
        _, log_sums = self.softmax(logits)
        return log_sums

    def log_softmax(self, logits: Floats) -> LogProbabilities:
        """Turn `logits` (rows, points) into log probabilities within each item."""
        return logits - self.log_sums(logits)[self.item_of]

    def wrong_blanks(self, codes: Codes) -> Mask:
        """Mark the blank and spoilt `codes` (persons, items) of the items that can be got wrong."""
        return is_spoilt(codes) & self.item_maxima(self.is_wrong)
