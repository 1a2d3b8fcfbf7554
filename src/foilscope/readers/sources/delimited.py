"""Text files: CSV, TSV and plain lines."""

import csv
import io
import re

import chardet
import clevercsv
import numpy as np

from foilscope.errors import InputError
from foilscope.readers.limits import MAX_PEOPLE, check_limit, check_shape
from foilscope.readers.sources.grid import Grid, gather
from foilscope.readers.sources.header import without_rules
from foilscope.readers.table import Column, Table

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]
# The start of the file is enough to find its separator, and the search is slow on more.
_SAMPLE_CHARACTERS, _SAMPLE_LINES, _SAMPLE_WIDTH = 500_000, 16, 120
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
# Essays with pictures pasted in pass the csv module's own limit.
_LONGEST_CELL = 50_000_000


def read(data: bytes, encoding: str | None, separator: str | None, lines: bool) -> Grid | Table:
    """The rows of a text file. An `encoding` or a `separator` that is None is detected.

    With `lines`, or where there is no separator, the result is a table of one column.
    """
    if encoding is None:
        # Any byte outside ASCII can decide, however late it comes.
        n_bytes = _SAMPLE_CHARACTERS if data.isascii() else len(data) + 1
        encoding = chardet.detect(data, max_bytes=n_bytes, include_encodings=_ENCODINGS)["encoding"]
    codec = re.sub(r"(?i)^utf.?8$", "utf-8-sig", encoding or "utf-8")
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    try:
        text = io.TextIOWrapper(io.BytesIO(data), codec, newline="")
        sample = text.read(_SAMPLE_CHARACTERS)
        text.seek(0)
        if re.match(r"\s*<(!doctype|html|table|\?xml)", sample, re.IGNORECASE):
            raise InputError("This is a web page or XML. Open it in a spreadsheet and save it as CSV.")
        if sample.count("\x00") > len(sample) / 4:
            raise InputError("This is no text, or UTF-16 without its mark: try --encoding utf-16-le.")
        # What quoted cells hold says nothing of the table around them.
        head = list(filter(str.strip, re.sub(r'"[^"]*"', "text", sample).splitlines()))[:_SAMPLE_LINES]
        separator = "" if lines else _SEPARATOR_NAMES.get(separator or "", separator) or _separator(head)
        if len(separator) > 1 or separator in ('"', "\n", "\r"):
            raise InputError(f"The separator must be one character, or tab or space, not {separator}.")
        _check_size(data, sample, max((line.count(separator or "\n") for line in head), default=0) + 1)
        return _cells(text, separator, sample) if separator else _lines(text)
    except (UnicodeError, LookupError) as error:
        raise InputError(f"This is no workbook, and no text in {encoding}. Name its --encoding.") from error


def _separator(head: list[str]) -> str:
    """Empty for plain lines. A space parts cells only under a row of names, since it is also a blank."""
    # Only the pattern of digits and separators matters, so each text shrinks to one letter.
    sample = "\n".join(re.sub(r"[^\d,;\t|][^,;\t|]*", "a", line)[:_SAMPLE_WIDTH] for line in head)
    dialect = clevercsv.Detector().detect(sample, delimiters=list(",;\t|"), method="consistency")
    is_spaced = head and re.fullmatch(r" *((text|id|[A-Za-z_.]+\d\w*)( +|$)){3,}", head[0])
    return (dialect and dialect.delimiter) or (" " if is_spaced else "")


def _check_size(data: bytes, sample: str, width: int) -> None:
    """Refuse too large a file before parsing it. Where cells are quoted, lines need not be rows."""
    n_lines = data.count(b"\n" if "\n" in sample else b"\r")
    check_shape(0 if '"' in sample else n_lines, width)
    # Only a table with a row per answer may have more rows than there may be people.
    if not re.search(r"(?i)\b(item|question|qid)\D{0,8}\W", sample[:2000]):
        check_limit(n_lines - 1, MAX_PEOPLE, "rows of people")


def _lines(text: io.TextIOWrapper) -> Table:
    # Spaces are answers here, so only line ends, DOS's end mark and enclosing quotes go.
    lines = (line.rstrip("\r\n\x1a") for line in text)
    column = Column.of("", [line[1:-1] if line[:1] == line[-1:] == '"' else line for line in lines])
    return without_rules(Table([column], np.arange(1, len(column) + 1)))


def _cells(text: io.TextIOWrapper, separator: str, sample: str) -> Grid:
    """Spaces after a separator are skipped where they pad the cells, which may be quoted."""
    padded = separator == " " or f'{separator} "' in sample.replace(f'{separator} "{separator}', "")
    reader = csv.reader(text, delimiter=separator, skipinitialspace=padded, strict=True)
    try:
        return gather(reader)
    except csv.Error as error:
        raise InputError(
            f"A quotation mark on or before line {reader.line_num} is not closed, or is inside a cell."
        ) from error
