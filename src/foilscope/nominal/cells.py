"""One group of items as answered by one block of people, and the three products that a sweep takes over it.

Cell arrays are (options or pairs, items, places). Dense cells have a place for every person. Sparse cells
have, for each item, places for just those who answered it, so that cost follows the answers given.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from foilscope.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class DenseCells:
    """codes (items, places). In the products, `by_row` is (rows, items, k) and `by_person` (k, persons)."""

    codes: Ints

    def combine(self, by_row: Floats, by_person: Floats) -> Floats:
        return (_flat(by_row) @ by_person).reshape(-1, *self.codes.shape)

    def sum_by_person(self, cells: Floats, by_row: Floats) -> Floats:
        return _flat(by_row).T @ _flat(cells)

    def sum_by_row(self, cells: Floats, by_person: Floats) -> Floats:
        return _flat(cells) @ by_person.T


@dataclass(frozen=True, eq=False)
class SparseCells:
    """`who` (items, places) names each place's person; `owners` (persons, all places) adds a person's up."""

    codes: Ints
    who: Ints
    owners: Any

    @classmethod
    def of(cls, codes: Ints) -> "SparseCells":
        answered = codes >= 0
        who = np.argsort(~answered, axis=1, kind="stable")[:, : max(1, answered.sum(axis=1).max())]
        packed = np.take_along_axis(codes, who, axis=1)
        places = np.flatnonzero(packed >= 0).astype(np.int32)
        entries = np.ones(len(places), dtype=np.float32), (who.ravel()[places].astype(np.int32), places)
        return cls(packed, who.astype(np.int32), csr_array(entries, shape=(codes.shape[1], who.size)))

    def combine(self, by_row: Floats, by_person: Floats) -> Floats:
        cells = by_row.swapaxes(0, 1) @ self._gather(by_person).swapaxes(1, 2)
        return np.ascontiguousarray(cells.swapaxes(0, 1))

    def sum_by_person(self, cells: Floats, by_row: Floats) -> Floats:
        return (self.owners @ _flat(cells.transpose(1, 2, 0) @ by_row.swapaxes(0, 1))).T

    def sum_by_row(self, cells: Floats, by_person: Floats) -> Floats:
        return _flat((cells.swapaxes(0, 1) @ self._gather(by_person)).swapaxes(0, 1))

    def _gather(self, by_person: Floats) -> Floats:
        return np.ascontiguousarray(by_person.T).take(self.who, axis=0)


Cells = DenseCells | SparseCells


def _flat(array: Floats) -> Floats:
    return array.reshape(array.shape[0] * array.shape[1], array.shape[2])
