"""Excel and OpenDocument workbooks."""

import io
import re
import zipfile
from collections.abc import Iterator
from dataclasses import replace

from python_calamine import CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from foilscope.errors import InputError
from foilscope.notes import listing
from foilscope.readers.limits import MAX_SHEET_CELLS, MAX_UNPACKED_BYTES, check_limit, refusing_damage
from foilscope.readers.sources.frames import cell_text
from foilscope.readers.sources.grid import Grid, gather
from foilscope.readers.text import Matcher, named, squash, words

SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_DAMAGED = "This cannot be opened as a workbook: it is damaged, has a password, or is an archive to unpack."
_KEY_SHEETS = {"key", "keys", "answerkey", "answerkeys"}
_ANSWER_SHEETS = {"responses", "answers", "data"}

_ADVICE = "Save the answers as CSV, which has higher limits."
_XLSX_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Z]{1,4})(\d{1,10})["'][^<>]*(?<!/)>""")
_ODS_TAG = re.compile(rb"<table:(table|table-row|(?:covered-)?table-cell)(?=[\s/>])([^<>]*)>")
_ODS_REPEATS = re.compile(rb"""number-(?:rows|columns)-repeated=["'](\d{1,12})""")


def _opened(data: bytes) -> CalamineWorkbook:
    if data.startswith(b"PK"):
        _check_packed(data)
    return CalamineWorkbook.from_filelike(io.BytesIO(data))


def key_sheet(data: bytes) -> str | None:
    """The name of the workbook's sheet that holds a key, if it has one beside others."""
    with refusing_damage(_DAMAGED):
        names = _opened(data).sheet_names
    return next((name for name in names if squash(name) in _KEY_SHEETS), None) if len(names) > 1 else None


def read(data: bytes, sheet: str | None) -> Grid:
    """The rows of `sheet`, given by name or number, or else of the sheet likeliest to hold the answers."""
    with refusing_damage(_DAMAGED):
        book = _opened(data)
        name, *others = _large_sheets(book) if sheet is None else [_chosen(book.sheet_names, sheet)]
        rows = _sheet(book, name).to_python(skip_empty_area=False)
    grid = gather([cell if type(cell) is str else cell_text(cell) for cell in row] for row in rows)
    if not others:
        return grid
    message = f"Read sheet {name}, not {named('sheet', others)}. Choose another with --sheet."
    return replace(grid, table=grid.table.noting("sheet", message))


def _sheet(book: CalamineWorkbook, name: str) -> CalamineSheet:
    return book.get_sheet_by_name(name, load_merged_cells=False)


def _chosen(names: list[str], sheet: str) -> str:
    if name := Matcher(names).find(sheet):
        return name
    if sheet.isdecimal() and 1 <= int(sheet) <= len(names):
        return names[int(sheet) - 1]
    raise InputError(f"There is no sheet {sheet}. The sheets are {listing(names)}.")


def _large_sheets(book: CalamineWorkbook) -> list[str]:
    """Those that may hold answers, the likeliest first: among the largest, and named for answers."""
    visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    names = [name for name in visible if squash(name) not in _KEY_SHEETS] or book.sheet_names
    if len(names) == 1:
        return names
    sizes = {name: (sheet := _sheet(book, name)).height * sheet.width for name in names}
    most = max(sizes.values())
    large = [name for name in names if 10 * sizes[name] >= most]
    return sorted(large, key=lambda name: (2 * sizes[name] < most, not _ANSWER_SHEETS & set(words(name))))


def _check_packed(data: bytes) -> None:
    """Refuse a zipped workbook that would take too much memory, without opening it.

    The workbook library holds a sheet as one rectangle, so one far-off cell costs as much as a full sheet.
    """
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        check_limit(unpacked, MAX_UNPACKED_BYTES, "bytes in the unpacked workbook", _ADVICE)
        for name in archive.namelist():
            measure = _ods_cells if name == "content.xml" else _xlsx_cells
            for cells in measure(_pieces(archive, name)):
                check_limit(cells, MAX_SHEET_CELLS, "cells between the corners of a sheet", _ADVICE)


def _pieces(archive: zipfile.ZipFile, name: str) -> Iterator[bytes]:
    """A member in pieces that end between tags. Reading it all also proves its declared size."""
    rest = b""
    with archive.open(name) as member:
        while block := member.read(1 << 22):
            whole, bracket, rest = (rest[-1000:] + block).rpartition(b">")
            yield whole + bracket


def _xlsx_cells(pieces: Iterator[bytes]) -> Iterator[int]:
    """The size of a sheet's rectangle so far, after each piece."""
    height = width = 0
    for piece in pieces:
        if cells := _XLSX_CELL.findall(piece):
            letters, rows = map(set, zip(*cells, strict=True))
            height = max(height, *map(int, rows))
            width = max(width, *map(_column_number, letters))
            yield height * width


def _column_number(letters: bytes) -> int:
    """A is 1, and AA is 27."""
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters)))


def _ods_cells(pieces: Iterator[bytes]) -> Iterator[int]:
    """The size of the rectangles so far, after each piece. All sheets are opened at once, so they add up."""
    earlier = row = column = height = width = 0
    for piece in pieces:
        for tag, attributes in _ODS_TAG.findall(piece):
            repeats = int(found[1]) if (found := _ODS_REPEATS.search(attributes)) else 1
            if tag == b"table":
                earlier, row, height, width = earlier + height * width, 0, 0, 0
            elif tag == b"table-row":
                row, column = row + repeats, 0
            else:
                column += repeats
                if b"value" in attributes:
                    height, width = row, max(width, column)
        yield earlier + height * width
