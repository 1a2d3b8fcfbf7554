"""CSV tables that are safe to open in a spreadsheet, and quick to write for millions of people."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from foilscope.arrays import Floats, Ints
from foilscope.core.compiled import kernel
from foilscope.parallel import block_threads

# Significant digits. A person's measures have standard errors in the second digit, so six lose nothing.
# Grades keep all ten, so that they equal the gradebook's.
_DIGITS, _PERSON_DIGITS, _SINGLE_PRECISION_DIGITS = 10, 6, 7
_GRADES = ("points", "sum_score")

# A spreadsheet runs a cell that starts like this, unless it is a plain number or a lone sign.
_FORMULA = re.compile(r"(?![+-]?\d*[.,]?\d*\Z)(\s*[=+\-@]|[\t\r])")
_NEEDS_QUOTES = re.compile(r'[",\r\n]')

# A block's text stays in the processor's cache, and so many blocks are in memory at once.
_BLOCK_CELLS, _BLOCKS_AT_ONCE = 250_000, 8
# The most bytes of a number and what follows it, as in -1.234567891e-100 and a line's end.
_NUMBER_BYTES = 20
# _POWERS[_UNITS + k] is 10 to the k. Numbers below the first are written as 0.
_UNITS = 307
_POWERS = np.array([float(f"1e{k}") for k in range(-_UNITS, 310)])
_COMMA, _MINUS, _PLUS, _POINT, _ZERO, _E, _RETURN, _NEWLINE = b",-+.0e\r\n"
_I, _N, _F = b"inf"


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write `table`, without its index, to `path` in UTF-8.

    Text that a spreadsheet would take for a formula gets an apostrophe before it. Otherwise the file is that
    of `to_csv(float_format="%.10g")`, with six digits for the measures in a table whose first column is
    `person`.
    """
    is_of_persons = list(table.columns[:1]) == ["person"]
    digits = np.array([_digits(str(name), column, is_of_persons) for name, column in table.items()], np.int64)
    columns = [
        column.to_numpy(na_value=np.nan) if n_digits else column.array
        for (_, column), n_digits in zip(table.items(), digits, strict=True)
    ]
    n_rows = max(1, _BLOCK_CELLS // max(1, len(columns)))
    blocks = [slice(start, min(start + n_rows, len(table))) for start in range(0, len(table), n_rows)]
    with path.open("wb") as file:
        file.write((",".join(map(_field, table.columns)) + "\r\n").encode())
        if len(blocks) <= 1:
            file.writelines(_as_bytes(columns, digits, rows) for rows in blocks)
            return
        with block_threads() as in_threads:
            for first in range(0, len(blocks), _BLOCKS_AT_ONCE):
                batch = blocks[first : first + _BLOCKS_AT_ONCE]
                file.writelines(in_threads(partial(_as_bytes, columns, digits), batch))


def guarded(text: str) -> str:
    """`text`, with an apostrophe before it if a spreadsheet would run it as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def _field(cell: object) -> str:
    text = guarded(cell) if isinstance(cell, str) else str(cell)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _digits(name: str, column: pd.Series, is_of_persons: bool) -> int:
    """The significant digits of a column of floats, and 0 for any other, which is written as text."""
    if column.dtype.kind != "f":
        return 0
    if is_of_persons and not name.endswith(_GRADES):
        return _PERSON_DIGITS
    return _SINGLE_PRECISION_DIGITS if column.dtype.itemsize == 4 else _DIGITS


def _as_bytes(columns: Sequence, digits: Ints, rows: slice) -> memoryview:
    """The lines of some rows. Each distinct text is encoded once, and its cells hold its place in `texts`."""
    cells = np.empty((len(columns), rows.stop - rows.start))
    texts = [b""]
    for place, column in enumerate(columns):
        if digits[place]:
            cells[place] = column[rows]
        else:
            codes, values = pd.factorize(column[rows])
            cells[place] = np.where(codes < 0, 0, len(texts) + codes)
            texts += _encoded(np.asarray(values, dtype=object).tolist())
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    starts = np.append(0, np.cumsum(lengths))
    text_bytes = lengths[cells[digits == 0].astype(np.intp)].sum()
    line_bytes = np.empty(text_bytes + _NUMBER_BYTES * (cells.size + 1), np.uint8)
    size = _write_rows(cells, digits, np.frombuffer(b"".join(texts), np.uint8), starts, line_bytes)
    return line_bytes[:size].data


def _encoded(values: list) -> list[bytes]:
    """Ids are many and nearly always plain, which one search of them all together shows."""
    if set(map(type, values)) == {str}:
        starts_plainly = "".join({value[:1] for value in values}).isalnum()
        if starts_plainly and not _NEEDS_QUOTES.search("".join(values)):
            return list(map(str.encode, values))
    return [_field(value).encode() for value in values]


@kernel
def _write_rows(cells: Floats, digits: Ints, texts: Ints, starts: Ints, out: Ints) -> int:
    """Write (columns, rows) cells into `out` as lines of CSV, and return the number of bytes.

    In a column with `digits` a cell is a number, written as C's %g does, or NaN for an empty cell.
    In any other it is a place k, and stands for texts[starts[k] : starts[k + 1]].
    """
    at = 0
    for row in range(cells.shape[1]):
        for column in range(cells.shape[0]):
            value, n_digits = cells[column, row], digits[column]
            if n_digits == 0:
                for source in range(starts[int(value)], starts[int(value) + 1]):
                    out[at] = texts[source]
                    at += 1
            elif value == value:
                if value < 0:
                    out[at] = _MINUS
                    at += 1
                size = abs(value)
                if size == np.inf:
                    out[at], out[at + 1], out[at + 2] = _I, _N, _F
                    at += 3
                else:
                    at = _write_number(size, n_digits, out, at)
            out[at] = _COMMA
            at += 1
        out[at - 1], out[at] = _RETURN, _NEWLINE
        at += 1
    return at


@kernel
def _write_number(size: float, n_digits: int, out: Ints, at: int) -> int:
    """Write a finite number, not below zero, from out[at] on, and return the place after it."""
    if size < _POWERS[0]:
        out[at] = _ZERO
        return at + 1

    # Round to mantissa * 10^(exponent - n_digits + 1), with a mantissa of n_digits digits.
    exponent = 0
    while size < _POWERS[_UNITS + exponent]:
        exponent -= 1
    while size >= _POWERS[_UNITS + exponent + 1]:
        exponent += 1
    shift = n_digits - 1 - exponent
    scaled = size * _POWERS[_UNITS + shift // 2] * _POWERS[_UNITS + shift - shift // 2]
    mantissa = np.uint64(np.rint(scaled))
    if mantissa >= _POWERS[_UNITS + n_digits]:
        mantissa, exponent = mantissa // np.uint64(10), exponent + 1

    # Write the digits from the last to the first, with zeros before a small number and a point among them.
    is_plain = -4 <= exponent < n_digits
    n_decimals = n_digits - 1 - (exponent if is_plain else 0)
    point = at + max(1, n_digits - n_decimals)
    end = point + n_decimals + 1
    for place in range(end - 1, at - 1, -1):
        if place != point:
            rest = mantissa // np.uint64(10)
            out[np.uint64(place)] = mantissa - rest * np.uint64(10) + np.uint64(_ZERO)
            mantissa = rest
    out[point] = _POINT

    # Take back the zeros at the end, and the point if nothing follows it.
    while out[end - 1] == _ZERO:
        end -= 1
    if end == point + 1:
        end = point
    if is_plain:
        return end

    out[end], out[end + 1] = _E, _MINUS if exponent < 0 else _PLUS
    power = abs(exponent)
    end += 5 if power >= 100 else 4
    if power >= 100:
        out[end - 3] = _ZERO + power // 100
    out[end - 2], out[end - 1] = _ZERO + power // 10 % 10, _ZERO + power % 10
    return end
