"""Many small symmetric matrices, each packed as its lower triangle, row after row.

An array of them is (packed, count), so that a loop over the matrices reads consecutive memory.
"""

from functools import cache

import numpy as np

from foilscope.arrays import Floats, Ints
from foilscope.core.compiled import f32, fast_kernel, log


@cache
def triangle(size: int) -> tuple[Ints, Ints]:
    """The row and the column of each packed entry. The entries of a smaller matrix come first."""
    rows, columns = np.tril_indices(size)
    return rows, columns


@cache
def places(size: int) -> Ints:
    """(size, size): each entry's packed position, so that `packed[places(size)]` unpacks."""
    rows, columns = triangle(size)
    index = np.empty((size, size), dtype=int)
    index[rows, columns] = index[columns, rows] = np.arange(len(rows))
    return index


def multiplicities(size: int) -> Floats:
    """(packed,): 1 on the diagonal and 2 off it, so that trace(A B) = sum(multiplicities * a * b)."""
    rows, columns = triangle(size)
    return np.where(rows == columns, f32(1), f32(2))


def outer(vectors: Floats) -> Floats:
    """v v' for each column v of `vectors`, from (size, count) to (packed, count)."""
    rows, columns = triangle(len(vectors))
    return vectors[rows] * vectors[columns]


def congruence(matrix: Floats) -> Floats:
    """The matrix that takes a packed S to the packed `matrix @ S @ matrix.T`."""
    new_rows, new_columns = triangle(matrix.shape[0])
    rows, columns = triangle(matrix.shape[1])
    left, right = matrix[new_rows], matrix[new_columns]
    both_orders = left[:, rows] * right[:, columns] + left[:, columns] * right[:, rows]
    return both_orders * multiplicities(matrix.shape[1]) / 2


@fast_kernel
def sweep_operator(packed: Floats, size: int, n_pivots: int) -> float:
    """Apply Goodnight's (1979) sweep operator, in place, to the first `n_pivots` rows of each matrix.

    It turns [[A, b], [b', c]] into [[-inv(A), inv(A) b], ...]. Each A must be an identity plus a positive
    semi-definite matrix. `packed` is float32. Returns the sum of the log determinants of the A.
    """
    count = packed.shape[1]
    column = np.empty((size + 1, count), np.float32)
    reciprocal = column[size]
    log_determinant = 0.0
    for k in range(n_pivots):
        for i in range(size):
            entry = max(i, k) * (max(i, k) + 1) // 2 + min(i, k)
            for s in range(count):
                column[i, s] = packed[entry, s]
                packed[entry, s] = 0
        log_pivots = f32(0)
        for s in range(count):
            # Only rounding can put a pivot under one.
            pivot = max(column[k, s], f32(1))
            log_pivots += log(pivot)
            reciprocal[s] = f32(1) / pivot
            # With -1 here, and zeros in row k of the matrix, one update serves every entry.
            column[k, s] = -1
        log_determinant += float(log_pivots)
        entry = 0
        for i in range(size):
            for j in range(i + 1):
                for s in range(count):
                    packed[entry, s] -= column[i, s] * column[j, s] * reciprocal[s]
                entry += 1
    return log_determinant
