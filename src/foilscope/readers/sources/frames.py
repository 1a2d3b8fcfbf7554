"""Data frames and arrays: in memory, or from Parquet, SPSS and Stata files, each of which needs an extra."""

import io
from dataclasses import replace
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from foilscope.errors import InputError
from foilscope.readers.draft import MISSING_TEXT, missing_kind_named
from foilscope.readers.limits import check_table_size, refusing_damage
from foilscope.readers.table import Column, Table
from foilscope.readers.text import cell_text, parse_number, tidy
from foilscope.responses import Missing

# So many of a column's values are compared with its declared missing codes. An item has far fewer.
_VALUES_SEARCHED = 1000


def from_object(source: Any) -> Table:
    """Return the table of a data frame of any library, a dict of columns, an array or a list of rows."""
    if isinstance(source, list | tuple):
        source = np.array(source, dtype=object)
    if isinstance(source, np.ndarray) and source.ndim not in (1, 2):
        raise InputError("An array needs a row for each person and a column for each item.")
    if isinstance(source, np.ndarray | pd.DataFrame | pd.Series | dict):
        return _from_pandas(pd.DataFrame(source))
    return _from_other_frame(source)


def _from_pandas(frame: pd.DataFrame) -> Table:
    """Return a frame's table. Its index comes first, unless it only numbers the rows."""
    n_rows, n_columns = frame.shape
    check_table_size(n_rows, n_columns)
    columns = []
    index = frame.index
    if any(index.names) or not index.equals(pd.RangeIndex(n_rows)):
        for level in range(index.nlevels):
            labels = index.get_level_values(level)
            columns.append(_as_column(labels.name or "index", labels))

    has_names = not frame.columns.equals(pd.RangeIndex(n_columns))
    for name, cells in frame.items():
        column = _as_column(name, cells)
        columns.append(column if has_names else replace(column, name=""))
    return Table.from_columns(columns, n_rows)


def _as_column(name: object, cells: pd.Series | pd.Index | np.ndarray) -> Column:
    """Return cells of any type as a column of text. Ordered categories declare its order."""
    try:
        codes, values = pd.factorize(cells)
    except (TypeError, NotImplementedError) as error:
        raise InputError(f"Column {name} holds lists or other objects, not labels.") from error
    # A missing cell has the code -1, which picks the last text.
    texts = [*map(cell_text, values.tolist()), ""]
    column = Column.from_codes(codes, texts, name=tidy(cell_text(name)))
    if isinstance(cells.dtype, pd.CategoricalDtype) and cells.dtype.ordered:
        order = tuple(tidy(cell_text(label)) for label in cells.dtype.categories)
        return replace(column, order=order)
    return column


def _from_other_frame(source: Any) -> Table:
    """Return the table of a frame of Polars, Arrow or another library that narwhals knows."""
    import narwhals as nw

    frame = nw.from_native(source, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, nw.DataFrame):
        raise InputError(f"A {type(source).__name__} cannot be read. Give a path, a data frame or an array.")
    check_table_size(*frame.shape)
    # narwhals does not tell the order of Arrow's categories, but pandas keeps it.
    if frame.implementation is nw.Implementation.PYARROW:
        return _from_pandas(frame.to_pandas())

    columns = []
    for name in frame.columns:
        series = frame[name]
        column = _as_column(name, np.fromiter(series.to_list(), object, len(frame)))
        if isinstance(series.dtype, nw.Enum):
            column = replace(column, order=tuple(map(tidy, series.dtype.categories)))
        columns.append(column)
    return Table.from_columns(columns, len(frame))


def read_parquet(data: bytes) -> Table:
    """Return the table in the bytes of a Parquet file."""
    parquet = _import_extra("pyarrow.parquet", extra="parquet", formats="Parquet")
    with refusing_damage("The Parquet file is damaged."):
        file = parquet.ParquetFile(io.BytesIO(data))
        check_table_size(file.metadata.num_rows, file.metadata.num_columns)
        return _from_pandas(file.read().to_pandas())


def read_labelled(data: bytes, suffix: str) -> Table:
    """Return the table in the bytes of an SPSS file (`suffix` "sav") or a Stata file ("dta"), with labels."""
    pyreadstat = _import_extra("pyreadstat", extra="stats", formats="SPSS and Stata")
    read = getattr(pyreadstat, f"read_{suffix}")
    with refusing_damage("The SPSS or Stata file is damaged."):
        _, metadata = read(io.BytesIO(data), metadataonly=True)
        check_table_size(metadata.number_rows or 0, metadata.number_columns)
        frame, metadata = read(io.BytesIO(data), user_missing=True)
    table = _from_pandas(frame)
    return table.with_columns(_with_labels(column, metadata) for column in table.columns)


def _import_extra(module: str, extra: str, formats: str) -> ModuleType:
    """Import a module that is installed only with an `extra`, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f'To read {formats} files, run this in the foilscope folder: pip install ".[{extra}]"'
        ) from error


def _with_labels(column: Column, metadata: Any) -> Column:
    """Return a column with the labels in pyreadstat's `metadata`, and its missing codes as missing answers.

    A code is missing if the file declares it so, or if its label names a kind, as "Not reached" does.
    """
    declared = metadata.variable_value_labels.get(column.name, {})
    labels = {tidy(cell_text(code)): tidy(str(label)) for code, label in declared.items()}

    missing = {}
    for code in {*labels, *column.values[:_VALUES_SEARCHED]}:
        kind = missing_kind_named(labels.get(code, ""))
        if kind or _is_declared_missing(code, column.name, metadata):
            missing[code] = MISSING_TEXT[kind or Missing.BLANK]
            labels.pop(code, None)

    title = tidy(metadata.column_names_to_labels.get(column.name) or "")
    return replace(column.recode(missing), title=title, value_labels=labels, order=tuple(labels))


def _is_declared_missing(code: str, column_name: str, metadata: Any) -> bool:
    """Return whether a statistics file declares a code to be missing in a column."""
    # SPSS gives ranges, of numbers or of texts.
    for span in metadata.missing_ranges.get(column_name, ()):
        value = code if isinstance(span["lo"], str) else parse_number(code)
        if value is not None and span["lo"] <= value <= span["hi"]:
            return True
    # Stata lists the codes.
    return code in metadata.missing_user_values.get(column_name, ())
