"""Data frames and arrays: in memory, or from Parquet, SPSS and Stata files, each of which needs an extra."""

import io
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from foilscope.errors import InputError
from foilscope.readers.draft import MARK, kind_named
from foilscope.readers.limits import check_shape, refusing_damage
from foilscope.readers.table import Column, Table
from foilscope.readers.text import number, tidy
from foilscope.responses import Missing


def cell_text(value: Any) -> str:
    """A cell of any type as text. A number stored as 3.0 is the label 3, and a missing value is empty."""
    if isinstance(value, str):
        return str(value)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    return "" if pd.isna(value) is True else str(value)


def from_object(source: Any) -> Table:
    """The table of a data frame, a dict of columns, an array or a list of rows."""
    if isinstance(source, np.ndarray | list | tuple):
        return _from_array(source)
    if isinstance(source, pd.DataFrame | pd.Series | dict):
        return _from_pandas(pd.DataFrame(source))
    return _from_other_frame(source)


def _from_pandas(frame: pd.DataFrame) -> Table:
    """An index other than the row numbers becomes the first column, and numbered columns have no names."""
    check_shape(*frame.shape)
    columns = [_column(name, series) for name, series in frame.items()]
    if frame.columns.equals(pd.RangeIndex(frame.shape[1])):
        columns = [replace(column, name="") for column in columns]
    index = frame.index
    if any(index.names) or not index.equals(pd.RangeIndex(len(frame))):
        levels = [index.get_level_values(level) for level in range(index.nlevels)]
        columns = [*(_column(level.name or "index", level) for level in levels), *columns]
    return Table(columns, np.arange(1, len(frame) + 1))


def _column(name: Any, cells: Any) -> Column:
    try:
        codes, values = pd.factorize(cells)
    except (TypeError, NotImplementedError) as error:
        raise InputError(f"Column {name} holds lists or other objects, not labels.") from error
    # A missing cell has the code -1, which picks the last value.
    column = Column.coded(tidy(cell_text(name)), codes, [*map(cell_text, values.tolist()), ""])
    if isinstance(cells.dtype, pd.CategoricalDtype) and cells.dtype.ordered:
        return replace(column, order=tuple(tidy(cell_text(label)) for label in cells.dtype.categories))
    return column


def _from_array(source: Any) -> Table:
    array = source if isinstance(source, np.ndarray) else np.array(source, dtype=object)
    if array.ndim not in (1, 2):
        raise InputError("An array needs a row for each person and a column for each item.")
    return _from_pandas(pd.DataFrame(array))


def _from_other_frame(source: Any) -> Table:
    import narwhals as nw

    frame = nw.from_native(source, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, nw.DataFrame):
        raise InputError(f"A {type(source).__name__} cannot be read. Give a path, a data frame or an array.")
    check_shape(*frame.shape)
    columns = []
    for name in frame.columns:
        series = frame[name]
        column = _column(name, np.fromiter(series.to_list(), object, len(frame)))
        if nw.is_ordered_categorical(series):
            order = (
                series.dtype.categories if isinstance(series.dtype, nw.Enum) else series.cat.get_categories()
            )
            column = replace(column, order=tuple(map(tidy, order)))
        columns.append(column)
    return Table(columns, np.arange(1, len(frame) + 1))


def _need(module: str, extra: str, kind: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f'To read {kind} files, run this in the foilscope folder: pip install ".[{extra}]"'
        ) from error


def read_parquet(data: bytes) -> Table:
    """The table in a Parquet file."""
    parquet = _need("pyarrow.parquet", "parquet", "Parquet")
    with refusing_damage("The Parquet file is damaged."):
        file = parquet.ParquetFile(io.BytesIO(data))
        check_shape(file.metadata.num_rows, file.metadata.num_columns)
        return _from_pandas(file.read().to_pandas())


def read_labelled(data: bytes, suffix: str) -> Table:
    """The table in an SPSS file (`suffix` "sav") or a Stata file ("dta"), with its labels."""
    read = getattr(_need("pyreadstat", "stats", "SPSS and Stata"), f"read_{suffix}")
    with refusing_damage("The SPSS or Stata file is damaged."):
        _, meta = read(io.BytesIO(data), metadataonly=True)
        check_shape(meta.number_rows or 0, meta.number_columns)
        frame, meta = read(io.BytesIO(data), user_missing=True)
    table = _from_pandas(frame)
    return replace(table, columns=[_described(column, meta) for column in table.columns])


def _described(column: Column, meta: Any) -> Column:
    """With its labels, and each declared missing code as the kind of missing answer that its label names."""
    given = meta.variable_value_labels.get(column.name, {})
    labels = {tidy(cell_text(code)): tidy(str(label)) for code, label in given.items()}
    missing = {
        code: MARK[kind_named(labels.get(code, "")) or Missing.BLANK]
        for code in {*labels, *column.values[:1000]}
        if _is_declared_missing(code, column.name, meta) or kind_named(labels.get(code, ""))
    }
    labels = {code: label for code, label in labels.items() if code not in missing}
    title = tidy(meta.column_names_to_labels.get(column.name) or "")
    return replace(column.recode(missing), title=title, labels=labels, order=tuple(labels))


def _is_declared_missing(code: str, name: str, meta: Any) -> bool:
    """Stata lists a column's missing codes. SPSS gives ranges, which for a text hold that one text."""
    value = number(code)
    for span in meta.missing_ranges.get(name, ()):
        is_text = isinstance(span["lo"], str)
        if code == span["lo"] if is_text else value is not None and span["lo"] <= value <= span["hi"]:
            return True
    return code in meta.missing_user_values.get(name, ())
