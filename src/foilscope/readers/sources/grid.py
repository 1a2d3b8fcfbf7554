"""Rows of text, gathered into columns before anything is known of a header."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np
import pandas as pd

from foilscope.arrays import Ints
from foilscope.readers.limits import check_shape
from foilscope.readers.table import SAMPLE, Column, Table, narrow

# Rows are taken in blocks of about so many cells, which stay in the processor's cache.
_BLOCK_CELLS = 20_000
# The empty text and the characters of ASCII, each at the place of its code.
_SHORT_TEXTS = ["", *map(chr, range(1, 128))]


@dataclass(frozen=True)
class Grid:
    """`widths` counts the cells that each row had before it was padded."""

    table: Table
    widths: Ints


def gather(rows: Iterable[Sequence[str]]) -> Grid:
    """The rows as a table of nameless columns, with empty cells after the end of a short row.

    Each distinct text is stored once, and each cell as that text's number.
    """
    numbers = defaultdict(count(len(_SHORT_TEXTS)).__next__, zip(_SHORT_TEXTS, count()))
    packed, row_widths, block = bytearray(), array("q"), list[str]()
    for row in rows:
        row_widths.append(len(row))
        block += row
        if len(block) > _BLOCK_CELLS:
            packed += _numbered(block, numbers).data
            block.clear()
    packed += _numbered(block, numbers).data
    flat, widths = np.frombuffer(packed, np.int32), np.asarray(row_widths)
    texts = np.fromiter(numbers, object, len(numbers))
    numbers.clear()
    check_shape(len(widths), int(widths.max(initial=0)))

    starts, columns = np.cumsum(widths) - widths, []
    for place in range(widths.max(initial=0)):
        own = flat[place:].take(starts, mode="clip") * (widths > place)
        codes, used = pd.factorize(own, size_hint=SAMPLE)
        columns.append(Column("", narrow(codes, len(used)), texts[used], np.bincount(codes)))
    return Grid(Table(columns, np.arange(1, len(widths) + 1)), widths)


def _numbered(cells: list[str], numbers: dict[str, int]) -> Ints:
    """Each cell's number in `numbers`. Most cells are one letter or digit, and need no look-up."""
    # Every cell is followed by a zero byte, and a character outside ASCII becomes a question mark.
    joined = np.frombuffer(f"\0{chr(0).join(cells)}\0".encode("ascii", "replace"), np.uint8)
    bounds = np.flatnonzero(joined == 0)
    if len(bounds) != len(cells) + 1:
        # There is no cell, or one holds a zero byte of its own.
        return np.fromiter(map(numbers.__getitem__, cells), np.int32, len(cells))
    found = joined[1:].take(bounds[:-1]).astype(np.int32)
    others = np.flatnonzero((np.diff(bounds) > 2) | (found == ord("?")))
    texts = map(cells.__getitem__, others.tolist())
    found[others] = np.fromiter(map(numbers.__getitem__, texts), np.int32, len(others))
    return found
