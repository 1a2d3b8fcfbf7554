"""A run of 32 neighbouring numbers of a table, which a kernel can load, add and store as one value.

Numba vectorises a plain loop, but checks its length and its arrays' overlap each time that it starts. For a
sum of many short rows those checks take twice as long as the additions. A run stays in vector registers
instead. Its arithmetic is exactly that of the loop.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

from foilscope.arrays import Floats

RUN = 32
CACHE_LINE_BYTES = 64
# Numba supplies the first argument of such a function, so its declared type is not the one that callers see.
intrinsic: Callable[[Callable], Callable[..., Any]] = extending.intrinsic


def padded_zeros(n_rows: int, n_columns: int, dtype: Any) -> Floats:
    """Zeros with at least `n_columns`, in whole runs. Each row starts a cache line, which is faster."""
    width, item_bytes = -(-n_columns // RUN) * RUN, np.dtype(dtype).itemsize
    memory = np.zeros(n_rows * width + CACHE_LINE_BYTES, dtype)
    start = -memory.ctypes.data % CACHE_LINE_BYTES // item_bytes
    return memory[start : start + n_rows * width].reshape(n_rows, width)


def padded(table: Floats) -> Floats:
    """A copy of `table` (rows, columns), laid out as by `padded_zeros`."""
    copy = padded_zeros(table.shape[0], table.shape[1], table.dtype)
    copy[:, : table.shape[1]] = table
    return copy


class _Run(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Run({dtype})")


@register_model(_Run)
class _RunModel(models.PrimitiveModel):
    def __init__(self, manager: Any, run: _Run) -> None:
        super().__init__(manager, run, ir.VectorType(manager.lookup(run.dtype).get_value_type(), RUN))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """A pointer to the run at table[row, column], which are the first three arguments."""
    table_type = signature.args[0]
    table = context.make_array(table_type)(context, builder, arguments[0])
    place = [context.cast(builder, arguments[k], signature.args[k], types.intp) for k in (1, 2)]
    first = cgutils.get_item_pointer(context, builder, table_type, table, place)
    return builder.bitcast(first, context.get_value_type(_Run(table_type.dtype)).as_pointer())


@intrinsic
def load(_: Any, table: Any, row: Any, column: Any) -> Any:
    """table[row, column : column + RUN] of a C-ordered table. The bounds are not checked."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return _Run(table.dtype)(table, row, column), generate


@intrinsic
def store(_: Any, table: Any, row: Any, column: Any, run: Any) -> Any:
    """table[row, column : column + RUN] = run. The bounds are not checked."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[3], _address(context, builder, signature, arguments), align=4)

    return types.none(table, row, column, run), generate


@intrinsic
def add(_: Any, first: Any, second: Any) -> Any:
    """The sum of two runs."""
    return first(first, second), lambda context, builder, signature, arguments: builder.fadd(*arguments)
