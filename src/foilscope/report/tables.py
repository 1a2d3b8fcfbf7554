"""CSV tables that are safe to open in a spreadsheet, and quick to write for millions of people.

Formatting numbers one by one in Python would take longer than fitting them. So a block of rows becomes one
array of floats, in which a text stands as its position in a list, and a compiled loop turns that into bytes.
"""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foilscope.arrays import Counts, Floats, Indices
from foilscope.core.compiled import kernel
from foilscope.parallel import block_threads

Bytes = NDArray[np.uint8]

# The significant digits of a number.
_DIGITS = 10
# Those of a person's measure, which is uncertain from its second digit on, so that six lose nothing.
_PERSON_DIGITS = 6
# Those of a number in single precision, which has no more.
_SINGLE_PRECISION_DIGITS = 7
# A person's columns that end like this are grades, which keep all digits so that they equal the gradebook's.
_GRADE_COLUMNS = ("points", "sum_score")

# A spreadsheet runs a cell that starts with = + - @, a tab or a return, unless it is a number or a lone sign.
_FORMULA = re.compile(r"(?![+-]?\d*[.,]?\d*\Z)(\s*[=+\-@]|[\t\r])")
_NEEDS_QUOTES = re.compile(r'[",\r\n]')

# The cells in a block, whose text then stays in the processor's cache.
_BLOCK_CELLS = 250_000
# The blocks that are in memory at once, for the threads to share.
_BLOCKS_AT_ONCE = 8
# The most bytes of a number and what follows it, as in -1.234567891e-100 and a line's end.
_NUMBER_BYTES = 20
# The powers of ten, each rounded correctly. 10^k stands at _EXPONENT_OFFSET + k, and the last is infinite.
_EXPONENT_OFFSET = 307
_POWERS_OF_TEN = np.array([float(f"1e{k}") for k in range(-_EXPONENT_OFFSET, 310)])
# The codes of the characters that the compiled loops write.
_COMMA, _MINUS, _PLUS, _POINT, _ZERO, _E, _RETURN, _NEWLINE = b",-+.0e\r\n"
_INFINITY = tuple(b"inf")


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write `table`, without its index, to `path` in UTF-8.

    The file is that of `to_csv(float_format="%.10g")` with CRLF line ends, but for three things. Text that a
    spreadsheet would take for a formula gets an apostrophe before it. Numbers in single precision have seven
    digits. In a table whose first column is `person`, all numbers but grades and counts have six.
    """
    is_person_table = list(table.columns[:1]) == ["person"]
    columns = []
    digits = []
    for name, column in table.items():
        n_digits = _significant_digits(str(name), column, is_person_table)
        digits.append(n_digits)
        columns.append(column.to_numpy(na_value=np.nan) if n_digits else column.array)
    encode_block = partial(_encode_block, columns, np.array(digits, np.int64))

    block_rows = max(1, _BLOCK_CELLS // max(1, len(columns)))
    starts = range(0, len(table), block_rows)
    blocks = [slice(start, min(start + block_rows, len(table))) for start in starts]

    header = ",".join(_text_field(name) for name in table.columns) + "\r\n"
    with path.open("wb") as file:
        file.write(header.encode())
        # Most tables are one block, for which starting threads would take longer than the writing.
        if len(blocks) <= 1:
            file.writelines(map(encode_block, blocks))
            return
        with block_threads() as map_in_threads:
            for first in range(0, len(blocks), _BLOCKS_AT_ONCE):
                file.writelines(map_in_threads(encode_block, blocks[first : first + _BLOCKS_AT_ONCE]))


def escape_formula(text: str) -> str:
    """Return `text`, with an apostrophe before it if a spreadsheet would run it as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def _text_field(cell: object) -> str:
    """Return a cell that is no float as a field of CSV, in quotes if it needs them."""
    text = escape_formula(cell) if isinstance(cell, str) else str(cell)
    if _NEEDS_QUOTES.search(text):
        return '"' + text.replace('"', '""') + '"'
    return text


def _significant_digits(name: str, column: pd.Series, is_person_table: bool) -> int:
    """Return the digits for a column of floats, and 0 for any other column, which is written as text."""
    if column.dtype.kind != "f":
        return 0
    if is_person_table and not name.endswith(_GRADE_COLUMNS):
        return _PERSON_DIGITS
    return _SINGLE_PRECISION_DIGITS if column.dtype.itemsize == 4 else _DIGITS


def _encode_block(columns: Sequence, digits: Counts, rows: slice) -> memoryview:
    """Return some rows as lines of CSV. Each distinct text of a column is encoded only once.

    columns  the values of each whole column
    digits   (columns,) the significant digits of each, or 0 for a column of text
    """
    cells = np.empty((len(columns), rows.stop - rows.start))
    # The first text is the empty one, for missing values.
    texts = [b""]
    for position, column in enumerate(columns):
        if digits[position]:
            cells[position] = column[rows]
        else:
            codes, distinct_values = pd.factorize(column[rows])
            cells[position] = np.where(codes < 0, 0, len(texts) + codes)
            texts += _encode_fields(np.asarray(distinct_values, dtype=object).tolist())

    text_lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    text_starts = np.append(0, np.cumsum(text_lengths))
    joined_texts = np.frombuffer(b"".join(texts), np.uint8)

    text_cells = cells[digits == 0].astype(np.intp)
    most_bytes = text_lengths[text_cells].sum() + _NUMBER_BYTES * (cells.size + 1)
    out = np.empty(most_bytes, np.uint8)
    n_bytes = _write_rows(cells, digits, joined_texts, text_starts, out)
    return out[:n_bytes].data


def _encode_fields(values: list) -> list[bytes]:
    """Return the values as fields of CSV in UTF-8."""
    # Ids are many and nearly never need an apostrophe or quotes, which one look at them all together shows.
    if set(map(type, values)) == {str}:
        first_characters = "".join({value[:1] for value in values})
        if first_characters.isalnum() and not _NEEDS_QUOTES.search("".join(values)):
            return list(map(str.encode, values))
    return [_text_field(value).encode() for value in values]


@kernel
def _write_rows(cells: Floats, digits: Counts, texts: Bytes, text_starts: Indices, out: Bytes) -> int:
    """Write cells into `out` as lines of CSV, and return the number of bytes.

    cells   (columns, rows). In a column with digits a cell is a number, or NaN for an empty cell. In any
            other it is a position k, and stands for texts[text_starts[k] : text_starts[k + 1]]
    digits  (columns,) the significant digits of each, or 0 for a column of text
    """
    n_columns, n_rows = cells.shape
    end = 0
    for row in range(n_rows):
        for column in range(n_columns):
            cell = cells[column, row]
            if digits[column] == 0:
                text = int(cell)
                for byte in range(text_starts[text], text_starts[text + 1]):
                    out[end] = texts[byte]
                    end += 1
            elif not np.isnan(cell):
                if cell < 0:
                    out[end] = _MINUS
                    end += 1
                if np.isinf(cell):
                    out[end], out[end + 1], out[end + 2] = _INFINITY
                    end += 3
                else:
                    end = _write_number(abs(cell), digits[column], out, end)
            out[end] = _COMMA
            end += 1

        # The line's end takes the place of its last comma.
        out[end - 1] = _RETURN
        out[end] = _NEWLINE
        end += 1
    return end


@kernel
def _write_number(number: float, n_digits: int, out: Bytes, start: int) -> int:
    """Write a finite number, not below zero, from out[start] on as C's %g does, and return where it ends."""
    if number < _POWERS_OF_TEN[0]:
        out[start] = _ZERO
        return start + 1
    mantissa, exponent = _round_to_digits(number, n_digits)

    # Like %g, use an exponent only for numbers under 0.0001, or with more whole digits than are significant.
    needs_exponent = exponent < -4 or exponent >= n_digits
    n_whole_digits = 1 if needs_exponent else exponent + 1
    n_decimals = n_digits - n_whole_digits
    point = start + max(1, n_whole_digits)
    end = point + 1 + n_decimals

    # Write from the last digit to the first. Once the mantissa is used up, this gives the leading zeros.
    # Unsigned arithmetic spares the compiled loop its checks for negative numbers.
    ten = np.uint64(10)
    for position in range(end - 1, start - 1, -1):
        if position != point:
            higher_digits = mantissa // ten
            last_digit = mantissa - higher_digits * ten
            out[np.uint64(position)] = np.uint64(_ZERO) + last_digit
            mantissa = higher_digits
    out[point] = _POINT

    # Take back the zeros at the end, and the point if nothing follows it.
    while out[end - 1] == _ZERO:
        end -= 1
    if end == point + 1:
        end = point
    if needs_exponent:
        end = _write_exponent(exponent, out, end)
    return end


@kernel
def _round_to_digits(number: float, n_digits: int) -> tuple[np.uint64, int]:
    """Return the mantissa m of n whole digits and the exponent e, so that number = m 10^(e - n + 1)."""
    exponent = 0
    while number < _POWERS_OF_TEN[_EXPONENT_OFFSET + exponent]:
        exponent -= 1
    while number >= _POWERS_OF_TEN[_EXPONENT_OFFSET + exponent + 1]:
        exponent += 1

    # The point is moved in two steps, since for a tiny number one power of ten would overflow.
    shift = n_digits - 1 - exponent
    first_factor = _POWERS_OF_TEN[_EXPONENT_OFFSET + shift // 2]
    second_factor = _POWERS_OF_TEN[_EXPONENT_OFFSET + shift - shift // 2]
    mantissa = np.uint64(np.rint(number * first_factor * second_factor))

    # Rounding up can add a digit, as when 9.9996 becomes 10.000.
    if mantissa >= _POWERS_OF_TEN[_EXPONENT_OFFSET + n_digits]:
        return mantissa // np.uint64(10), exponent + 1
    return mantissa, exponent


@kernel
def _write_exponent(exponent: int, out: Bytes, start: int) -> int:
    """Write an exponent with its sign and at least two digits, as in e-05, and return where it ends."""
    out[start] = _E
    out[start + 1] = _MINUS if exponent < 0 else _PLUS
    end = start + 2
    size = abs(exponent)
    if size >= 100:
        out[end] = _ZERO + size // 100
        end += 1
    out[end] = _ZERO + size // 10 % 10
    out[end + 1] = _ZERO + size % 10
    return end + 2
