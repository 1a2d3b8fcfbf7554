"""Excel and OpenDocument workbooks: choose the sheet, after making sure that it will fit into memory."""

import io
import re
import zipfile
from collections.abc import Iterator
from dataclasses import replace

from python_calamine import CalamineWorkbook, SheetVisibleEnum

from foilscope.errors import InputError
from foilscope.notes import listing
from foilscope.readers.limits import MAX_SHEET_CELLS, MAX_UNPACKED_BYTES, check_limit, refusing_damage
from foilscope.readers.sources.sheet import Sheet
from foilscope.readers.text import Matcher, cell_text, mention, squash, words

# The first bytes of xlsx and ods files, which are zip archives, and then also those of xls files.
ZIP_SIGNATURE = b"PK\x03\x04"
SIGNATURES = (ZIP_SIGNATURE, b"\xd0\xcf\x11\xe0")

# A sheet with less than this share of the largest one's cells is a summary, and is passed over in silence.
_SMALL_SHEET = 0.1
# A sheet with this share of the largest one's cells is as likely to hold the answers, so its name decides.
_RIVAL_SHEET = 0.5
_KEY_SHEETS = {"key", "keys", "answerkey", "answerkeys"}
_ANSWER_SHEET_WORDS = {"responses", "answers", "data"}

_DAMAGED = "This cannot be opened as a workbook: it is damaged, has a password, or is an archive to unpack."
_SAVE_AS_CSV = "Save the answers as CSV, which has higher limits."

# The bytes of XML that are searched at a time, and the most that a tag cut off at their end may have.
_BLOCK_BYTES = 1 << 22
_LONGEST_TAG = 1000
# A cell that holds something, with its column's letters and its row's number.
_XLSX_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Z]{1,4})(\d{1,10})["'][^<>]*(?<!/)>""")
# The start of a sheet, a row or a cell, with its attributes.
_ODS_TAG = re.compile(rb"<table:(table|table-row|(?:covered-)?table-cell)(?=[\s/>])([^<>]*)>")
_ODS_REPEATS = re.compile(rb"""number-(?:rows|columns)-repeated=["'](\d{1,12})""")


def read(data: bytes, chosen: str | None) -> Sheet:
    """Return the rows of one sheet, with a note if others could have held the answers.

    data    the bytes of the workbook
    chosen  the sheet's name or number, or None for the likeliest
    """
    with refusing_damage(_DAMAGED):
        book = _open(data)
        name, *passed_over = _likely_sheets(book) if chosen is None else [_sheet_named(book, chosen)]
        rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
    sheet = Sheet.from_rows(map(_row_of_text, rows))
    if not passed_over:
        return sheet
    message = f"Read sheet {name}, not {mention('sheet', passed_over)}. Choose another with --sheet."
    return replace(sheet, table=sheet.table.with_note("sheet", message))


def key_sheet(data: bytes) -> str | None:
    """Return the name of the sheet that holds a key, if the workbook in `data` has one beside others."""
    with refusing_damage(_DAMAGED):
        names = _open(data).sheet_names
    key_sheets = [name for name in names if squash(name) in _KEY_SHEETS]
    return key_sheets[0] if key_sheets and len(names) > 1 else None


def _open(data: bytes) -> CalamineWorkbook:
    if data.startswith(ZIP_SIGNATURE):
        _check_unpacked_size(data)
    return CalamineWorkbook.from_filelike(io.BytesIO(data))


def _row_of_text(row: list) -> list[str]:
    # Most cells are text already, and the call would double the time.
    return [cell if type(cell) is str else cell_text(cell) for cell in row]


def _sheet_named(book: CalamineWorkbook, chosen: str) -> str:
    """Return the name of the sheet that the user means by a name, or by a number counted from 1."""
    names = book.sheet_names
    if name := Matcher(names).find(chosen):
        return name
    if chosen.isdecimal() and 1 <= int(chosen) <= len(names):
        return names[int(chosen) - 1]
    raise InputError(f"There is no sheet {chosen}. The sheets are {listing(names)}.")


def _likely_sheets(book: CalamineWorkbook) -> list[str]:
    """Return the sheets that may hold answers, first those that are among the largest and named for them."""
    visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    names = [name for name in visible if squash(name) not in _KEY_SHEETS] or book.sheet_names
    if len(names) == 1:
        return names

    n_cells = {}
    for name in names:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        n_cells[name] = sheet.height * sheet.width
    most_cells = max(n_cells.values())

    def rank(name: str) -> tuple[bool, bool]:
        return n_cells[name] < _RIVAL_SHEET * most_cells, _ANSWER_SHEET_WORDS.isdisjoint(words(name))

    large = [name for name in names if n_cells[name] >= _SMALL_SHEET * most_cells]
    return sorted(large, key=rank)


def _check_unpacked_size(data: bytes) -> None:
    """Refuse a zipped workbook that would take too much memory, without opening it.

    The workbook library holds a sheet as one rectangle, so one far-off cell costs as much as a full sheet.
    """
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        n_bytes = sum(member.file_size for member in archive.infolist())
        check_limit(n_bytes, MAX_UNPACKED_BYTES, "bytes in the unpacked workbook", _SAVE_AS_CSV)
        for name in archive.namelist():
            running_sizes = _ods_sizes if name == "content.xml" else _xlsx_sizes
            for n_cells in running_sizes(_xml_blocks(archive, name)):
                check_limit(n_cells, MAX_SHEET_CELLS, "cells between the corners of a sheet", _SAVE_AS_CSV)


def _xml_blocks(archive: zipfile.ZipFile, name: str) -> Iterator[bytes]:
    """Yield a member of the archive in blocks that end between tags. Reading it all also proves its size."""
    cut_tag = b""
    with archive.open(name) as member:
        while block := member.read(_BLOCK_BYTES):
            whole_tags, bracket, cut_tag = (cut_tag[-_LONGEST_TAG:] + block).rpartition(b">")
            yield whole_tags + bracket


def _xlsx_sizes(blocks: Iterator[bytes]) -> Iterator[int]:
    """Yield the cells in an xlsx sheet's rectangle so far, after each block of its XML."""
    height = width = 0
    for block in blocks:
        if cells := _XLSX_CELL.findall(block):
            column_letters, row_numbers = map(set, zip(*cells, strict=True))
            height = max(height, *map(int, row_numbers))
            width = max(width, *map(_column_number, column_letters))
            yield height * width


def _column_number(letters: bytes) -> int:
    """Return the number of a spreadsheet's column: A is 1, and AA is 27."""
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number


def _ods_sizes(blocks: Iterator[bytes]) -> Iterator[int]:
    """Yield the cells in an ods file's rectangles so far. All sheets are opened at once, so they add up."""
    in_earlier_sheets = row = column = height = width = 0
    for block in blocks:
        for tag, attributes in _ODS_TAG.findall(block):
            repeats = _ODS_REPEATS.search(attributes)
            step = int(repeats[1]) if repeats else 1
            if tag == b"table":
                in_earlier_sheets += height * width
                row = height = width = 0
            elif tag == b"table-row":
                row += step
                column = 0
            else:
                column += step
                if b"value" in attributes:
                    height = row
                    width = max(width, column)
        yield in_earlier_sheets + height * width
