"""How much memory a zipped workbook would take, found without opening it.

The workbook library holds a sheet as one rectangle, so a single far-off cell costs as much as a full sheet.
"""

import io
import re
import zipfile
from collections.abc import Iterator

from foilscope.readers.limits import MAX_SHEET_CELLS, MAX_UNPACKED_BYTES, check_limit

_ADVICE = "Save the answers as CSV, which has higher limits."
_XLSX_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Z]{1,4})(\d{1,10})["'][^<>]*(?<!/)>""")
_ODS_TAG = re.compile(rb"<table:(table|table-row|(?:covered-)?table-cell)(?=[\s/>])([^<>]*)>")
_ODS_REPEATS = re.compile(rb"""number-(?:rows|columns)-repeated=["'](\d{1,12})""")


def check_packed(data: bytes) -> None:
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
    height = width = 0
    for piece in pieces:
        if cells := _XLSX_CELL.findall(piece):
            letters, rows = map(set, zip(*cells, strict=True))
            height = max(height, *map(int, rows))
            width = max(width, *map(_column_number, letters))
            yield height * width


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters)))


def _ods_cells(pieces: Iterator[bytes]) -> Iterator[int]:
    """Every sheet is opened at once, so their cells add up."""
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
