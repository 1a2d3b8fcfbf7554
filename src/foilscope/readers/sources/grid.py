"""Rows of text, gathered into columns before anything is known of a header."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count

import numpy as np
import pandas as pd

from foilscope.arrays import Ints
from foilscope.readers.limits import check_shape
from foilscope.readers.table import Column, Table, narrow


@dataclass(frozen=True)
class Grid:
    """`widths` counts the cells that each row had before it was padded."""

    table: Table
    widths: Ints


def gather(rows: Iterable[Sequence[str]]) -> Grid:
    # Each text is stored once and each cell as a number, which keeps a million rows small and quick.
    numbers: dict[str, int] = defaultdict(count(1).__next__, {"": 0})
    lengths = array("i")
    cells = chain([""], chain.from_iterable(_measured(rows, lengths)))
    flat = np.fromiter(map(numbers.__getitem__, cells), np.int32)
    texts = np.array(list(numbers), dtype=object)
    widths = np.array(lengths, dtype=np.int64)
    check_shape(len(widths), int(widths.max(initial=0)))
    starts = 1 + np.cumsum(widths) - widths
    columns = []
    for place in range(widths.max(initial=0)):
        codes, used = pd.factorize(flat[np.where(widths > place, starts + place, 0)])
        columns.append(Column("", narrow(codes, len(used)), texts[used]))
    return Grid(Table(columns, np.arange(1, len(widths) + 1)), widths)


def _measured(rows: Iterable[Sequence[str]], lengths: array) -> Iterator[Sequence[str]]:
    for row in rows:
        lengths.append(len(row))
        yield row
