"""CSV tables that are safe to open in a spreadsheet."""

import re
from pathlib import Path

import pandas as pd

# A spreadsheet runs a cell that starts like this, unless it is a plain number or a lone sign.
_FORMULA = re.compile(r"(?![+-]?\d*[.,]?\d*\Z)(\s*[=+\-@]|[\t\r])")


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """UTF-8, with an apostrophe before any text that a spreadsheet would take for a formula."""
    safe = table.rename(columns=_inert)
    for place, dtype in enumerate(safe.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            safe.isetitem(place, safe.iloc[:, place].map(_inert))
    safe.to_csv(path, index=False, float_format="%.10g", lineterminator="\r\n")


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
