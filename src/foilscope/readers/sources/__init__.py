"""The first stage of reading: from a file, a data frame or an array to a `Table` of text.

This module tells the format from a file's first bytes, and reads text files itself. `workbook` and `frames`
read the other formats. Text files and workbooks give a `Sheet` of rows, in which `sheet` finds the header.
"""

import csv
import io
import os
import re
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from foilscope.errors import InputError
from foilscope.readers.limits import (
    MAX_FILE_BYTES,
    MAX_PEOPLE,
    MAX_UNPACKED_BYTES,
    check_limit,
    check_table_size,
    refusing_damage,
)
from foilscope.readers.sources import frames, workbook
from foilscope.readers.sources.sheet import Sheet, without_ruled_lines
from foilscope.readers.table import Column, Table
from foilscope.readers.text import tidy

# A path, an open file, a data frame, a dict of columns, an array or a list of rows.
Source = Any

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]
_SEPARATORS = [",", ";", "\t", "|"]
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
# So many characters from the start of a text file are enough to show how it is written.
_SAMPLE_CHARACTERS = 500_000
# The separator is sought in so many lines, and so many characters of each, since the search is slow on more.
_SAMPLE_LINES = 16
_SAMPLE_WIDTH = 120
# The most characters in a cell. Essays with pictures pasted in pass the csv module's own limit.
_LONGEST_CELL = 50_000_000
# The most cells in a key or another file that is read row by row.
_MOST_CELLS_IN_SMALL_FILE = 5_000_000

# The first bytes of each format. Parquet's are taken with the byte after them, since PAR1 may head a column.
_PARQUET = b"PAR1\x15"
_SPSS = (b"$FL2", b"$FL3")
_STATA = b"<stata_dta>"
# Those of gzip, PDF, PNG and JPEG files.
_NOT_TABLES = (b"\x1f\x8b", b"%PDF", b"\x89PNG", b"\xff\xd8\xff")
_WEB_PAGE = re.compile(r"\s*<(!doctype|html|table|\?xml)", re.IGNORECASE)
# A row of names with spaces between them, in which each quoted name has been replaced by "text".
_SPACED_HEADER = re.compile(r" *((text|id|[A-Za-z_.]+\d\w*)( +|$)){3,}")
# A heading that a table with a row for each answer has, such as item or question_id, but not question_12.
_ITEM_HEADING = re.compile(r"\b(item|question|qid)\D{0,8}\W", re.IGNORECASE)


def load_tables(
    source: Source,
    sheet: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    as_lines: bool = False,
) -> list[Table]:
    """Return the cells under each of the source's headers: one table, unless exports were pasted together.

    source     a file, a data frame or an array
    sheet      a workbook's sheet, by name or number; by default the likeliest
    encoding   that of a text file; by default it is detected
    separator  that of a text file; by default it is detected
    as_lines   whether to keep the lines of a text file whole, as one column
    """
    loaded = _load(source, sheet, encoding, separator, as_lines)
    tables = loaded.tables() if isinstance(loaded, Sheet) else [loaded]
    tables = [table for table in tables if len(table) and table.columns]
    if not tables:
        raise InputError("There are no rows of data.")
    return tables


def load_people(source: Source) -> Table:
    """Return the table of people in `source`. In a file of one column, the first line is its heading."""
    table = load_tables(source)[0]
    if table.names != [""] or not _is_file(source):
        return table
    body = table.take(slice(1, None))
    return body.with_columns([replace(body.columns[0], name=table.row(0)[0])])


def load_rows(source: Source, sheet: str | None = None) -> list[list[str]]:
    """Return every row of a small `source` that holds anything, tidied, with the header among them."""
    loaded = _load(source, sheet)
    table = without_ruled_lines(loaded.table) if isinstance(loaded, Sheet) else loaded
    n_cells = len(table) * len(table.columns)
    check_limit(n_cells, _MOST_CELLS_IN_SMALL_FILE, "cells in a file that should be small")
    rows = [[tidy(name) for name in table.names]]
    rows += [table.row(position) for position in range(len(table))]
    return [row for row in rows if any(row)]


def key_sheet(source: Source) -> str | None:
    """Return the name of the sheet that holds the key, if `source` is the path of a workbook with one."""
    if not _is_path(source) or not Path(source).is_file():
        return None
    # The signature is read first, so that a large text file is not read twice.
    if not _read_bytes(source, most=8).startswith(workbook.SIGNATURES):
        return None
    data = _unzipped(_read_bytes(source))
    return workbook.key_sheet(data) if data.startswith(workbook.SIGNATURES) else None


def is_several(source: Source) -> bool:
    """Return whether `source` is a list of files or frames to pool, and not of rows or answer strings."""
    if not isinstance(source, list | tuple) or not source:
        return False
    return all(map(_is_file_or_frame, source))


def describe(source: Source, otherwise: str) -> str:
    """Return what to call a `source` in an error: its path, or `otherwise` if it has none."""
    return str(source) if _is_path(source) else otherwise


def _is_path(source: Source) -> bool:
    return isinstance(source, str | os.PathLike)


def _is_file(source: Source) -> bool:
    return _is_path(source) or hasattr(source, "read")


def _is_file_or_frame(entry: object) -> bool:
    """Return whether a list's entry is a whole source. A text is one only if it has a suffix or a folder."""
    if isinstance(entry, str):
        return bool(re.search(r"\.[a-z]\w+$|/", entry, re.IGNORECASE))
    return _is_file(entry) or hasattr(entry, "columns")


def _load(
    source: Source,
    sheet: str | None,
    encoding: str | None = None,
    separator: str | None = None,
    as_lines: bool = False,
) -> Sheet | Table:
    """Return a file's rows, among which the header is still to be found, or a table that needs no search."""
    if not _is_file(source):
        return frames.from_object(source)

    # The contents decide the format, since an export named .xls is often text.
    data = _unzipped(_read_bytes(source))
    if data.startswith(workbook.SIGNATURES):
        return workbook.read(data, sheet)
    if sheet is not None:
        raise InputError("A sheet was chosen, but this is no workbook.")
    if data.startswith(_NOT_TABLES):
        raise InputError("This is a compressed file, a PDF or a picture. Unpack it, or export a CSV file.")
    if data.startswith(_PARQUET):
        return frames.read_parquet(data)
    if data.startswith(_SPSS):
        return frames.read_labelled(data, "sav")
    # Older Stata files have no signature.
    if data.startswith(_STATA) or describe(source, "").lower().endswith(".dta"):
        return frames.read_labelled(data, "dta")

    if encoding is None:
        encoding = _detect_encoding(data)
    try:
        return _read_text(data, encoding or "utf-8", separator, as_lines)
    except (UnicodeError, LookupError) as error:
        raise InputError(f"This is no workbook, and no text in {encoding}. Name its --encoding.") from error


def _read_bytes(source: Source, most: int = -1) -> bytes:
    """Return the contents of an open file, or the first `most` bytes at a path; by default all of them."""
    if hasattr(source, "read"):
        data = source.read()
        return data.encode() if isinstance(data, str) else data
    path = Path(source).expanduser()
    try:
        check_limit(path.stat().st_size, MAX_FILE_BYTES, "bytes")
        with path.open("rb") as file:
            return file.read(most)
    except OSError as error:
        raise InputError(f"The file cannot be opened: {error.strerror}.") from error


def _unzipped(data: bytes) -> bytes:
    """Return the one CSV file in a zip archive, as Google Forms and Qualtrics send it, or else `data`."""
    if not data.startswith(workbook.ZIP_SIGNATURE):
        return data
    with refusing_damage("The archive or workbook is damaged."), zipfile.ZipFile(io.BytesIO(data)) as archive:
        first, *others = archive.infolist()
        if others or not first.filename.lower().endswith((".csv", ".tsv")):
            return data
        check_limit(first.file_size, MAX_UNPACKED_BYTES, "bytes in the archive", "Unpack it first.")
        with archive.open(first) as member:
            return member.read(first.file_size + 1)


# Text files. The two detectors take a third of a second to load, so they are imported only when needed.


def _detect_encoding(data: bytes) -> str | None:
    """Return the encoding of a text file, or None if it has none of the usual ones."""
    import chardet

    # Any byte outside ASCII can decide, however late it comes.
    n_bytes = _SAMPLE_CHARACTERS if data.isascii() else len(data) + 1
    return chardet.detect(data, max_bytes=n_bytes, include_encodings=_ENCODINGS)["encoding"]


def _detect_separator(first_lines: list[str]) -> str:
    """Return the character between the cells of these lines, or "" if they are plain lines."""
    import clevercsv

    # Only the pattern of digits and separators matters, so each text shrinks to one letter.
    patterns = [re.sub(r"[^\d,;\t|][^,;\t|]*", "a", line)[:_SAMPLE_WIDTH] for line in first_lines]
    dialect = clevercsv.Detector().detect("\n".join(patterns), delimiters=_SEPARATORS, method="consistency")
    if dialect and dialect.delimiter:
        return dialect.delimiter
    # A space is also a blank in answer strings, so it parts cells only under a row of names.
    return " " if first_lines and _SPACED_HEADER.fullmatch(first_lines[0]) else ""


def _read_text(data: bytes, encoding: str, separator: str | None, as_lines: bool) -> Sheet | Table:
    """Return the rows of a text file, or its lines as a table of one column if it has no separator."""
    # The codec utf-8-sig reads UTF-8 with or without a byte order mark.
    codec = re.sub(r"(?i)^utf.?8$", "utf-8-sig", encoding)
    text = io.TextIOWrapper(io.BytesIO(data), codec, newline="")
    sample = text.read(_SAMPLE_CHARACTERS)
    text.seek(0)
    if _WEB_PAGE.match(sample):
        raise InputError("This is a web page or XML. Open it in a spreadsheet and save it as CSV.")
    if sample.count("\x00") > len(sample) / 4:
        raise InputError("This is no text, or UTF-16 without its mark: try --encoding utf-16-le.")

    # What quoted cells hold says nothing of the table around them.
    unquoted = re.sub(r'"[^"]*"', "text", sample)
    first_lines = list(filter(str.strip, unquoted.splitlines()))[:_SAMPLE_LINES]
    if as_lines:
        separator = ""
    elif separator:
        separator = _SEPARATOR_NAMES.get(separator, separator)
    else:
        separator = _detect_separator(first_lines)
    if len(separator) > 1 or separator in ('"', "\n", "\r"):
        raise InputError(f"The separator must be one character, or tab or space, not {separator}.")

    if not separator:
        _check_text_size(data, sample, n_columns=1)
        return _split_into_lines(text)
    n_separators = max((line.count(separator) for line in first_lines), default=0)
    _check_text_size(data, sample, n_columns=n_separators + 1)
    return _split_into_cells(text, separator, sample)


def _check_text_size(data: bytes, sample: str, n_columns: int) -> None:
    """Refuse too large a text file before it is parsed, given a `sample` from its start."""
    n_lines = data.count(b"\n")
    # Quoted cells may hold line breaks, so that lines need not be rows.
    check_table_size(0 if '"' in sample else n_lines, n_columns)
    # Only a table with a row per answer may have more rows than there may be people.
    if not _ITEM_HEADING.search(sample[:2000]):
        check_limit(n_lines - 1, MAX_PEOPLE, "rows of people")


def _split_into_lines(text: io.TextIOWrapper) -> Table:
    """Return the lines as one nameless column. Spaces are answers here, so they stay."""
    lines = []
    for line in text:
        # DOS ends a file with the character 1A.
        line = line.rstrip("\r\n\x1a")
        # R puts quotes around the texts of a table of one column.
        is_quoted = line[:1] == line[-1:] == '"'
        lines.append(line[1:-1] if is_quoted else line)
    return without_ruled_lines(Table.from_columns([Column.from_cells(lines)], len(lines)))


def _split_into_cells(text: io.TextIOWrapper, separator: str, sample: str) -> Sheet:
    """Return the rows of a delimited file, given a `sample` from its start."""
    # A space between a separator and an opening quote is padding, unless the quote closes a cell.
    is_padded = f'{separator} "' in sample.replace(f'{separator} "{separator}', "")
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    reader = csv.reader(
        text, delimiter=separator, skipinitialspace=is_padded or separator == " ", strict=True
    )
    try:
        return Sheet.from_rows(reader)
    except csv.Error as error:
        raise InputError(
            f"A quotation mark on or before line {reader.line_num} is not closed, or is inside a cell."
        ) from error
