"""Data frames and arrays that are already in memory."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from foilscope.errors import InputError
from foilscope.readers.limits import check_shape
from foilscope.readers.table import Column, Table
from foilscope.readers.text import tidy


def cell_text(value: Any) -> str:
    """A number stored as 3.0 is the label 3."""
    if isinstance(value, str):
        return str(value)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    return "" if pd.isna(value) is True else str(value)


def from_object(source: Any) -> Table:
    if isinstance(source, np.ndarray | list | tuple):
        return _from_array(source)
    if isinstance(source, pd.DataFrame | pd.Series | dict):
        return from_pandas(pd.DataFrame(source))
    return _from_other_frame(source)


def from_pandas(frame: pd.DataFrame) -> Table:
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
    return from_pandas(pd.DataFrame(array))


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
            column = replace(column, order=tuple(map(tidy, series.cat.get_categories().to_list())))
        columns.append(column)
    return Table(columns, np.arange(1, len(frame) + 1))
