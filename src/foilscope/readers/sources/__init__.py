"""From a file, a data frame or an array to a table of text."""

import io
import os
import re
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from foilscope.errors import InputError
from foilscope.readers.limits import MAX_FILE_BYTES, MAX_UNPACKED_BYTES, check_limit, refusing_damage
from foilscope.readers.sources import frames, workbook
from foilscope.readers.sources.grid import Grid
from foilscope.readers.sources.header import under_headers, without_rules
from foilscope.readers.table import Table
from foilscope.readers.text import tidy


def _is_file(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) or hasattr(source, "read")


def is_several(source: Any) -> bool:
    """Whether a list holds sources to pool, and not rows of answers or their strings."""
    if not isinstance(source, list | tuple) or not source:
        return False
    are_paths = all(re.search(r"\.[a-z]\w+$|/", each, re.I) for each in source if isinstance(each, str))
    return are_paths and all(_is_file(each) or hasattr(each, "columns") for each in source)


def describe(source: Any, otherwise: str) -> str:
    """What to call a source in an error: its path, or `otherwise` if it has none."""
    return str(source) if isinstance(source, str | os.PathLike) else otherwise


def load_tables(
    source: Any,
    sheet: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    lines: bool = False,
) -> list[Table]:
    """The cells under each of the source's headers: one table, unless exports were pasted together.

    `sheet`, `encoding` and `separator` are as for `read`. With `lines`, a text file is not split into cells.
    """
    loaded = _load(source, sheet, encoding, separator, lines)
    tables = under_headers(loaded) if isinstance(loaded, Grid) else [loaded]
    if not (tables := [table for table in tables if len(table) and table.columns]):
        raise InputError("There are no rows of data.")
    return tables


def load_people(source: Any) -> Table:
    """A table of people. If it has one column, a file's first line is that column's name."""
    table = load_tables(source)[0]
    if table.names != [""] or not _is_file(source):
        return table
    body = table.take(slice(1, None))
    return replace(body, columns=[replace(body.columns[0], name=table.row(0)[0])])


def load_rows(source: Any, sheet: str | None = None) -> list[list[str]]:
    """Every row of a small file, its header among them."""
    loaded = _load(source, sheet, None, None, False)
    table = without_rules(loaded.table) if isinstance(loaded, Grid) else loaded
    check_limit(len(table) * len(table.columns), 5_000_000, "cells in a file that should be small")
    rows = [[tidy(name) for name in table.names], *map(table.row, range(len(table)))]
    return [row for row in rows if any(row)]


def key_sheet(source: Any) -> str | None:
    """The name of a workbook's sheet that holds the key, if there is one."""
    if not isinstance(source, str | os.PathLike) or not Path(source).is_file():
        return None
    if not _contents(source, 8).startswith(workbook.SIGNATURES):
        return None
    data = _unzipped(_contents(source))
    return workbook.key_sheet(data) if data.startswith(workbook.SIGNATURES) else None


def _load(
    source: Any, sheet: str | None, encoding: str | None, separator: str | None, lines: bool
) -> Grid | Table:
    """A file's rows, among which the header is still to be found, or a table whose columns have names."""
    if not _is_file(source):
        return frames.from_object(source)
    data = _unzipped(_contents(source))
    # Contents decide, since an export named .xls is often text.
    if data.startswith(workbook.SIGNATURES):
        return workbook.read(data, sheet)
    if sheet is not None:
        raise InputError("A sheet was chosen, but this is no workbook.")
    if data.startswith((b"\x1f\x8b", b"%PDF", b"\x89PNG", b"\xff\xd8\xff")):
        raise InputError("This is a compressed file, a PDF or a picture. Unpack it, or export a CSV file.")
    if data.startswith(b"PAR1") and b"\x00" in data[:1000]:
        return frames.read_parquet(data)
    if data.startswith((b"$FL2", b"$FL3")):
        return frames.read_labelled(data, "sav")
    if data.startswith(b"<stata_dta>") or describe(source, "").lower().endswith(".dta"):
        return frames.read_labelled(data, "dta")
    # Its libraries take a third of a second to load, which a data frame need not wait for.
    from foilscope.readers.sources import delimited

    return delimited.read(data, encoding, separator, lines)


def _unzipped(data: bytes) -> bytes:
    """Google Forms and Qualtrics send their one CSV file in a zip archive."""
    if not data.startswith(b"PK\x03\x04"):
        return data
    with refusing_damage("The archive or workbook is damaged."), zipfile.ZipFile(io.BytesIO(data)) as archive:
        first, *others = archive.infolist()
        if others or not first.filename.lower().endswith((".csv", ".tsv")):
            return data
        check_limit(first.file_size, MAX_UNPACKED_BYTES, "bytes in the archive", "Unpack it first.")
        with archive.open(first) as member:
            return member.read(first.file_size + 1)


def _contents(source: Any, size: int = -1) -> bytes:
    if hasattr(source, "read"):
        data = source.read()
        return data.encode() if isinstance(data, str) else data
    path = Path(source).expanduser()
    try:
        check_limit(path.stat().st_size, MAX_FILE_BYTES, "bytes")
        with path.open("rb") as file:
            return file.read(size)
    except OSError as error:
        raise InputError(f"The file cannot be opened: {error.strerror}.") from error
