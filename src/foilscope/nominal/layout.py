"""Where each option and each pair of options sits in the engines' arrays.

Items with the same number of options, and a like number of answers, form a group. Its rows run option by
option, then item by item, so that they reshape to (options, items, ...) without a copy. Pairs run likewise.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from foilscope.arrays import Floats, Ints, Mask

_MOST_ITEMS_IN_A_GROUP = 48
# Under this share of people, skipping those who did not answer pays for the gathering that it takes.
_SPARSE_SHARE = 0.3


@dataclass(frozen=True, eq=False)
class Group:
    """`share` is 1, or for sparse items the share of people who answered each, rounded up."""

    n_options: int
    items: Ints
    rows: slice
    pair_rows: slice
    share: float

    @property
    def sparse(self) -> bool:
        return self.share <= _SPARSE_SHARE

    def options_of(self, array: Floats) -> Floats:
        return array[self.rows].reshape(self.n_options, len(self.items), *array.shape[1:])

    def pairs_of(self, array: Floats) -> Floats:
        return array[self.pair_rows].reshape(-1, len(self.items), *array.shape[1:])

    def gaps(self) -> Iterator[tuple[int, slice]]:
        """Pairs (c, c + gap) lie together, so that each gap is one product of two slices."""
        start = 0
        for gap in range(1, self.n_options):
            yield gap, slice(start, start := start + self.n_options - gap)

    @cached_property
    def pairs(self) -> tuple[Ints, Ints]:
        first = np.concatenate([np.arange(self.n_options - gap) for gap in range(1, self.n_options)])
        second = np.concatenate([np.arange(gap, self.n_options) for gap in range(1, self.n_options)])
        return first, second

    def difference_covariances(self, covariances: Floats) -> Floats:
        """(pairs, items, k, k) of two options' difference, from (items, options, k, options, k)."""
        first, second = self.pairs
        own = np.einsum("icdce->cide", covariances)
        shared = covariances[:, first, :, second]
        return own[first] + own[second] - shared - shared.swapaxes(2, 3)


@dataclass(frozen=True, eq=False)
class Layout:
    """`natural` gives each row's place among all options listed item after item."""

    groups: tuple[Group, ...]
    natural: Ints
    n_pairs: int
    n_options: Ints

    @classmethod
    def of(cls, n_options: Ints, answer_shares: Floats | float = 1.0) -> "Layout":
        """Items with a single option tell nothing and get no rows."""
        starts = np.cumsum(n_options) - n_options
        groups, natural, row, pair = [], [np.zeros(0, dtype=int)], 0, 0
        halvings = np.ceil(np.log2(_SPARSE_SHARE / np.maximum(answer_shares, 1e-3))).clip(0)
        for items, size, share in _alike(n_options, np.broadcast_to(halvings, n_options.shape)):
            rows = slice(row, row := row + size * len(items))
            pair_rows = slice(pair, pair := pair + size * (size - 1) // 2 * len(items))
            groups.append(Group(size, items, rows, pair_rows, share))
            natural.append((np.arange(size)[:, None] + starts[items]).ravel())
        return cls(tuple(groups), np.concatenate(natural), pair, n_options)

    @property
    def n_rows(self) -> int:
        return len(self.natural)

    @property
    def n_cells(self) -> float:
        """About how many rows a sweep visits for each person."""
        return sum(group.n_options * len(group.items) * group.share for group in self.groups)

    @property
    def sparse(self) -> bool:
        return any(group.sparse for group in self.groups)

    @property
    def n_free(self) -> int:
        """Options less one per item, since a constant added to an item's tendencies changes nothing."""
        return sum((group.n_options - 1) * len(group.items) for group in self.groups)

    def one_hot(self, codes: Ints) -> Mask:
        """(rows, persons) from codes of shape (persons, items)."""
        chosen = np.empty((self.n_rows, len(codes)), dtype=bool)
        for group in self.groups:
            options = np.arange(group.n_options, dtype=np.int8)[:, None, None]
            np.equal(np.ascontiguousarray(codes[:, group.items].T), options, out=group.options_of(chosen))
        return chosen

    def centre(self, array: Floats) -> Floats:
        """Subtract, in place, each item's mean over its options."""
        for group in self.groups:
            view = group.options_of(array)
            view -= view.mean(axis=0)
        return array

    def by_item(self, array: Floats) -> list[Floats]:
        """Split rows into an array per item, in the items' own order; zeros for items without rows."""
        ordered = np.zeros((self.n_options.sum(), *array.shape[1:]))
        ordered[self.natural] = array
        return np.split(ordered, np.cumsum(self.n_options)[:-1])

    def pair_differences(self, array: Floats) -> Floats:
        """For each pair, its first option's row less its second's."""
        differences = np.empty((self.n_pairs, array.shape[1]))
        for group in self.groups:
            first, second = group.pairs
            group.pairs_of(differences)[:] = group.options_of(array)[first] - group.options_of(array)[second]
        return differences


def _alike(n_options: Ints, halvings: Floats) -> Iterator[tuple[Ints, int, float]]:
    for size, halved in sorted({(n, h) for n, h in zip(n_options, halvings, strict=True) if n > 1}):
        items = np.flatnonzero((n_options == size) & (halvings == halved))
        for part in np.array_split(items, -(-len(items) // _MOST_ITEMS_IN_A_GROUP)):
            yield part, int(size), _SPARSE_SHARE * 2 ** (1 - halved) if halved else 1
