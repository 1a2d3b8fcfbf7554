"""A run of 32 neighbouring numbers of a table, which a kernel can load, add and store as one value.

Numba vectorises a plain loop, but checks its length and its arrays' overlap each time that it starts. For a
sum of many short rows those checks take twice as long as the additions. A run stays in vector registers
instead. Its arithmetic is exactly that of the loop.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model
from numpy.typing import DTypeLike

from foilscope.arrays import Floats

RUN = 32
CACHE_LINE_BYTES = 64
# Numba supplies the first argument of such a function, so its declared type is not the one that callers see.
intrinsic: Callable[[Callable], Callable[..., Any]] = extending.intrinsic


def padded_zeros(n_rows: int, n_columns: int, dtype: DTypeLike) -> Floats:
    """Return zeros of this `dtype`, in `n_rows` rows of whole runs that hold at least `n_columns`.

    Each row starts a cache line, which is faster.
    """
    width = math.ceil(n_columns / RUN) * RUN
    memory = np.zeros(n_rows * width + CACHE_LINE_BYTES, dtype)
    bytes_to_next_line = -memory.ctypes.data % CACHE_LINE_BYTES
    start = bytes_to_next_line // memory.itemsize
    return memory[start : start + n_rows * width].reshape(n_rows, width)


def padded(table: Floats) -> Floats:
    """Return a copy of `table` (rows, columns), laid out as by `padded_zeros`."""
    n_rows, n_columns = table.shape
    copy = padded_zeros(n_rows, n_columns, table.dtype)
    copy[:, :n_columns] = table
    return copy


class _Run(types.Type):
    """Numba's type for a run."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Run({dtype})")


@register_model(_Run)
class _RunModel(models.PrimitiveModel):
    """How a run is held in compiled code: as one of LLVM's vectors."""

    def __init__(self, manager: Any, run: _Run) -> None:
        element = manager.lookup(run.dtype).get_value_type()
        super().__init__(manager, run, ir.VectorType(element, RUN))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Emit a pointer to the run at table[row, column], which are the first three `arguments`."""
    table_type, row_type, column_type = signature.args[:3]
    table = context.make_array(table_type)(context, builder, arguments[0])
    row = context.cast(builder, arguments[1], row_type, types.intp)
    column = context.cast(builder, arguments[2], column_type, types.intp)
    first = cgutils.get_item_pointer(context, builder, table_type, table, [row, column])
    run_type = context.get_value_type(_Run(table_type.dtype))
    return builder.bitcast(first, run_type.as_pointer())


# Each function below is given its arguments' types. It returns its signature, and a function that emits its
# code.


@intrinsic
def load(_: Any, table: Any, row: Any, column: Any) -> Any:
    """Return `table`[`row`, `column` : column + RUN] of a C-ordered table. The bounds are not checked."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return _Run(table.dtype)(table, row, column), generate


@intrinsic
def store(_: Any, table: Any, row: Any, column: Any, run: Any) -> Any:
    """Set `table`[`row`, `column` : column + RUN] to a `run`. The bounds are not checked."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[3], _address(context, builder, signature, arguments), align=4)

    return types.none(table, row, column, run), generate


@intrinsic
def add(_: Any, first: Any, second: Any) -> Any:
    """Return the sum of two runs, `first` and `second`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fadd(*arguments)

    return first(first, second), generate
