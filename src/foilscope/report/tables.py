"""CSV tables that are safe to open in a spreadsheet."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

# A spreadsheet runs a cell that starts like this, unless it is a plain number or a lone sign.
_FORMULA = re.compile(r"(?![+-]?\d*[.,]?\d*\Z)(\s*[=+\-@]|[\t\r])")
_NEEDS_QUOTES = re.compile(r'[",\r\n]')
_BLOCK_CELLS = 200_000


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """UTF-8, with an apostrophe before any text that a spreadsheet would take for a formula.

    Otherwise the bytes are those of `to_csv(float_format="%.10g")`, which takes over three times as long.
    """
    block_rows = max(1, _BLOCK_CELLS // max(1, len(table.columns)))
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(",".join(map(_field, table.columns)) + "\r\n")
        for start in range(0, len(table), block_rows):
            columns = [_fields(column) for _, column in table.iloc[start : start + block_rows].items()]
            file.write("\r\n".join(map(",".join, zip(*columns, strict=True))) + "\r\n")


def _fields(column: pd.Series) -> list[str]:
    if column.dtype.kind == "f":
        text = "%.10g," * len(column) % tuple(column.to_numpy(float, na_value=np.nan).tolist())
        return text.replace("nan", "").split(",")[:-1]
    codes, values = pd.factorize(column)
    return np.array([*map(_field, values.tolist()), ""], dtype=object)[codes].tolist()


def guarded(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def _field(cell: object) -> str:
    text = guarded(cell) if isinstance(cell, str) else str(cell)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
