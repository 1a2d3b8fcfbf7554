"""The options of all items stacked in one axis, with a blank as each item's last option if blanks count.

A place on that axis is called a *row*, since tables of the options have one row for each.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, TypeVar

import numpy as np

from foilscope.arrays import Floats, Ints, Mask
from foilscope.errors import InputError
from foilscope.responses import Item, Missing

Unit = Literal["M-bits", "2-bits", "nats"]
BLANK = "(blank)"
SPOILT = (Missing.BLANK, Missing.MULTIPLE, Missing.INVALID)
N_MISSING_CODES = len(Missing)
# A block of people has about this many cells, so that its work stays in the cache.
BLOCK_CELLS = 200_000
# Its most people are no power of two, at which transposing a block would thrash the cache. Its fewest keep
# Python's share of the time small.
BLOCK_PERSONS, FEWEST_BLOCK_PERSONS = 2_000, 500

Values = TypeVar("Values", Floats, Ints, Mask)


def is_spoilt(codes: Ints) -> Mask:
    """Which `codes` are a blank, several marks or an invalid one: an item that was met but not answered."""
    return (codes <= int(max(SPOILT))) & (codes >= int(min(SPOILT)))


def person_blocks(cells: np.ndarray) -> Iterator[slice]:
    """Runs of the rows of `cells` (persons, items). There is always one, even of no rows."""
    size = int(np.clip(BLOCK_CELLS // max(cells.shape[1], 1), FEWEST_BLOCK_PERSONS, BLOCK_PERSONS))
    return (slice(start, start + size) for start in range(0, max(len(cells), 1), size))


def code_lookup(starts: Ints, n_options: Ints, blank_rows: Ints | None = None) -> Ints:
    """(items, codes): the row that each code stands for, or -1 if it does not count.

    starts      (items,) the row of each item's first option
    n_options   (items,) the numbers of real options
    blank_rows  (items,) the row for each item's blank and spoilt answers, or -1; by default they do not count

    A code is in the column `code + N_MISSING_CODES`. The last column is -1, and serves for any unknown code.
    """
    codes = np.arange(-N_MISSING_CODES, n_options.max(initial=0) + 1)
    is_option = (codes >= 0) & (codes < n_options[:, None])
    lookup = np.where(is_option, starts[:, None] + codes, -1).astype(np.int32)
    if blank_rows is not None:
        lookup[:, is_spoilt(codes)] = blank_rows[:, None]
    return lookup


class Group(NamedTuple):
    """Items with equally many options, for batched linear algebra. `rows` is (items, M)."""

    items: Ints
    rows: Ints


@dataclass(frozen=True, eq=False)
class Layout:
    """The rows of `items`. With `blank_option`, each item has one more, for blank and spoilt answers."""

    items: tuple[Item, ...]
    blank_option: bool

    def labels(self, item: Item) -> tuple[str, ...]:
        """The labels of an item's rows."""
        # An item with no known options still gets a row, so that no item's run of rows is empty.
        if item.options and not self.blank_option:
            return item.options
        blank = BLANK
        while blank in item.options:
            blank = f"({blank})"
        return (*item.options, blank)

    @cached_property
    def n_options(self) -> Ints:
        """M, the number of rows of each item, the blank's included."""
        return np.array([len(self.labels(item)) for item in self.items])

    @cached_property
    def starts(self) -> Ints:
        """(items,) each item's first row."""
        return (self.n_options.cumsum() - self.n_options).astype(np.int32)

    @cached_property
    def item_of(self) -> Ints:
        """(rows,) each row's item."""
        return np.repeat(np.arange(len(self.items)), self.n_options)

    @cached_property
    def n_real_options(self) -> Ints:
        """(items,) the options that can be chosen, which leaves out the blank."""
        return np.array([len(item.options) for item in self.items])

    @cached_property
    def lookup(self) -> Ints:
        """The row of each code of each item, for the sums of `core.quadrature`; see `code_lookup`."""
        blank_rows = self.starts + self.n_real_options if self.blank_option else None
        return code_lookup(self.starts, self.n_real_options, blank_rows)

    @property
    def n_rows(self) -> int:
        """The number of options in all, with the blanks' rows if there are any."""
        return len(self.item_of)

    @property
    def n_free(self) -> int:
        """Options less one per item, since a constant added to an item's logits changes nothing."""
        return self.n_rows - len(self.items)

    @cached_property
    def points(self) -> Floats:
        """What each row adds to the sum score."""
        points = np.zeros(self.n_rows)
        for item, start in zip(self.items, self.starts, strict=True):
            points[start : start + len(item.options)] = item.points
        return points

    @cached_property
    def is_blank(self) -> Mask:
        """(rows,)"""
        return np.arange(self.n_rows) >= (self.starts + self.n_real_options)[self.item_of]

    @cached_property
    def without_blanks(self) -> Mask:
        """The rows that the same items have when blanks do not count."""
        return ~self.is_blank | (self.n_options == 1)[self.item_of]

    @cached_property
    def is_rating(self) -> Mask:
        """(rows,) the rows of items that have weights in place of a key."""
        return np.array([bool(item.weights) for item in self.items])[self.item_of]

    @cached_property
    def is_key(self) -> Mask:
        """(rows,) the right answers."""
        return (self.points > 0) & ~self.is_rating

    @cached_property
    def is_wrong(self) -> Mask:
        """The rows of keyed items that earn nothing."""
        return ~self.is_key & self.item_maxima(self.is_key)[self.item_of]

    @cached_property
    def groups(self) -> list[Group]:
        """The items, sorted into groups by their number of rows."""
        alike = {size: np.flatnonzero(self.n_options == size) for size in np.unique(self.n_options)}
        return [Group(items, self.starts[items, None] + np.arange(size)) for size, items in alike.items()]

    def rows(self, place: int) -> slice:
        """The rows of the item at `place`."""
        return slice(self.starts[place], self.starts[place] + self.n_options[place])

    def nats_per(self, unit: Unit) -> Floats:
        """(items,) the nats in one `unit`. An M-bit is log M nats, so it differs between items."""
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
        """The largest of `values` (rows, ...) within each item; for a mask, whether any holds."""
        return np.maximum.reduceat(values, self.starts, axis=0)

    def log_chance_wrong(self, probabilities: Floats) -> Floats:
        """(items, points): the log chance of any wrong answer, from `probabilities` (rows, points).

        It is zero for an item that has no wrong answers.
        """
        chances = self.item_sums(probabilities * self.is_wrong[:, None])
        return np.log(np.where(self.item_maxima(self.is_wrong)[:, None], chances.clip(min=1e-300), 1))

    def softmax(self, logits: Floats) -> tuple[Floats, Floats]:
        """From (rows, points): the probabilities, and each item's log of the summed exponentials."""
        probabilities, log_sums = np.empty_like(logits), np.empty((len(self.items), logits.shape[1]))
        for items, rows in self.groups:
            grouped = logits[rows.T]
            top = grouped.max(axis=0)
            grouped -= top
            sums = np.exp(grouped, out=grouped).sum(axis=0)
            grouped /= sums
            probabilities[rows.T], log_sums[items] = grouped, top + np.log(sums)
        return probabilities, log_sums

    def log_sums(self, logits: Floats) -> Floats:
        """From (rows, points) to (items, points): the log of each item's summed exponentials."""
        return self.softmax(logits)[1]

    def log_softmax(self, logits: Floats) -> Floats:
        """From `logits` (rows, points) to log probabilities."""
        return logits - self.log_sums(logits)[self.item_of]

    def wrong_blanks(self, codes: Ints) -> Mask:
        """The blank and spoilt cells of items that can be got wrong."""
        return is_spoilt(codes) & self.item_maxima(self.is_wrong)
