"""Excel and OpenDocument workbooks."""

import io
from dataclasses import replace

from python_calamine import CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from foilscope.errors import InputError
from foilscope.notes import listing
from foilscope.readers.limits import refusing_damage
from foilscope.readers.sources.extent import check_packed
from foilscope.readers.sources.frames import cell_text
from foilscope.readers.sources.grid import Grid, gather
from foilscope.readers.text import Matcher, named, squash, words

SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_DAMAGED = "This cannot be opened as a workbook: it is damaged, has a password, or is an archive to unpack."
_KEY_SHEETS = {"key", "keys", "answerkey", "answerkeys"}
_ANSWER_SHEETS = {"responses", "answers", "data"}


def _opened(data: bytes) -> CalamineWorkbook:
    if data.startswith(b"PK"):
        check_packed(data)
    return CalamineWorkbook.from_filelike(io.BytesIO(data))


def key_sheet(data: bytes) -> str | None:
    with refusing_damage(_DAMAGED):
        names = _opened(data).sheet_names
    return next((name for name in names if squash(name) in _KEY_SHEETS), None) if len(names) > 1 else None


def read(data: bytes, sheet: str | None) -> Grid:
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
