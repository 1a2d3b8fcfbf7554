"""Arithmetic on many small matrices at once, in single precision.

A symmetric matrix is *packed* as its lower triangle, row after row, in size (size + 1) / 2 entries. The
kernels take arrays with people on the last axis, such as (packed, persons), so that the innermost loop reads
consecutive memory and runs in vector registers.

NumPy can do all of this, but several times more slowly. It calls LAPACK once for each small matrix, and for a
matrix with one row per option BLAS spends more time on copying than on arithmetic.
"""

import math
from functools import cache

import numpy as np

from foilscope.arrays import Floats, Indices
from foilscope.core.compiled import f32, fast_kernel, log

# The people whom a vectorised loop takes at a time. It takes any that are left over one by one, so the
# kernels are fastest on arrays whose width is a multiple of this.
VECTOR_LENGTH = 32


@cache
def triangle(size: int) -> tuple[Indices, Indices]:
    """Return the row and the column of each packed entry. The entries of a smaller matrix come first."""
    rows, columns = np.tril_indices(size)
    return rows, columns


@cache
def positions(size: int) -> Indices:
    """Return the packed position of each entry of a symmetric matrix, as (size, size)."""
    rows, columns = triangle(size)
    index = np.empty((size, size), dtype=int)
    index[rows, columns] = index[columns, rows] = np.arange(len(rows))
    return index


def n_packed(size: int) -> int:
    """Return the number of entries in a packed matrix with `size` rows."""
    return size * (size + 1) // 2


def pack(matrices: Floats) -> Floats:
    """Return symmetric `matrices` (..., size, size) as (..., packed)."""
    return matrices[..., *triangle(matrices.shape[-1])]


def unpack(packed: Floats) -> Floats:
    """Return the matrices `packed` (..., packed) as (..., size, size)."""
    size = math.isqrt(2 * packed.shape[-1])
    return packed[..., positions(size)]


def multiplicities(size: int) -> Floats:
    """Return how often each packed entry occurs in its matrix, so that trace(A B) = sum(that * a * b)."""
    rows, columns = triangle(size)
    return np.where(rows == columns, f32(1), f32(2))


def outer(vectors: Floats) -> Floats:
    """Return v v' for each column v of `vectors` (size, count), as (packed, count)."""
    rows, columns = triangle(len(vectors))
    return vectors[rows] * vectors[columns]


def congruence(matrix: Floats) -> Floats:
    """Return the linear map (new packed, packed) that takes a packed S to the packed M S M'.

        (M S M')[i, j] = sum over k >= l of (M[i, k] M[j, l] + M[i, l] M[j, k]) S[k, l], halved where k = l

    matrix  (new size, size) M
    """
    new_size, size = matrix.shape
    new_rows, new_columns = triangle(new_size)
    rows, columns = triangle(size)
    left = matrix[new_rows]
    right = matrix[new_columns]
    one_order = left[:, rows] * right[:, columns]
    other_order = left[:, columns] * right[:, rows]
    return (one_order + other_order) * multiplicities(size) / 2


@fast_kernel
def position(row: int, column: int) -> int:
    """Return the packed position of an entry on or below the diagonal."""
    return row * (row + 1) // 2 + column


@fast_kernel
def zeros(n_rows: int, width: int) -> Floats:
    """Return zeros that start on the boundary of a vector register, and so load faster than NumPy's."""
    return np.zeros((n_rows, width), np.float32)


@fast_kernel
def add_product(matrix: Floats, values: Floats, total: Floats) -> None:
    """Add `matrix @ values` to `total`, for a small `matrix` and `values` (rows, persons).

    Five rows of `values` are taken at a time, which keeps the processor's multipliers busy. Past the last
    row, that row is read again with a factor of zero.
    """
    last = len(values) - 1
    for k0 in range(0, len(values), 5):
        k1, k2, k3, k4 = _next_four(k0, last)
        for row in range(len(total)):
            a0 = matrix[row, k0]
            a1 = matrix[row, k1] * f32(k1 > k0)
            a2 = matrix[row, k2] * f32(k2 > k1)
            a3 = matrix[row, k3] * f32(k3 > k2)
            a4 = matrix[row, k4] * f32(k4 > k3)
            for s in range(values.shape[1]):
                first_two = total[row, s] + a0 * values[k0, s] + a1 * values[k1, s]
                total[row, s] = first_two + a2 * values[k2, s] + a3 * values[k3, s] + a4 * values[k4, s]


@fast_kernel
def add_inner_products(first: Floats, second: Floats, total: Floats) -> None:
    """Add `first @ second.T` to `total`, for two arrays (rows, persons). The loop is as in `add_product`."""
    last = len(second) - 1
    for k0 in range(0, len(second), 5):
        k1, k2, k3, k4 = _next_four(k0, last)
        for row in range(len(first)):
            sum0 = sum1 = sum2 = sum3 = sum4 = f32(0)
            for s in range(first.shape[1]):
                value = first[row, s]
                sum0 += value * second[k0, s]
                sum1 += value * second[k1, s]
                sum2 += value * second[k2, s]
                sum3 += value * second[k3, s]
                sum4 += value * second[k4, s]
            total[row, k0] += sum0
            total[row, k1] += sum1 * f32(k1 > k0)
            total[row, k2] += sum2 * f32(k2 > k1)
            total[row, k3] += sum3 * f32(k3 > k2)
            total[row, k4] += sum4 * f32(k4 > k3)


@fast_kernel
def _next_four(row: int, last: int) -> tuple[int, int, int, int]:
    return min(row + 1, last), min(row + 2, last), min(row + 3, last), min(row + 4, last)


@fast_kernel
def symmetric_product(packed: Floats, vectors: Floats) -> Floats:
    """Return each person's matrix in `packed` (packed, persons) times their `vectors` (size, persons)."""
    size, width = vectors.shape
    product = zeros(size, width)
    for d in range(size):
        row = position(d, 0)
        for s in range(width):
            product[d, s] = packed[row + d, s] * vectors[d, s]
        for e in range(d):
            for s in range(width):
                entry = packed[row + e, s]
                product[d, s] += entry * vectors[e, s]
                product[e, s] += entry * vectors[d, s]
    return product


@fast_kernel
def sweep_operator(packed: Floats, size: int, n_pivots: int) -> float:
    """Invert and solve in place by Goodnight's (1979) sweep operator, and return the sum of log det A.

        [[A, b], [b', c]]   becomes   [[-inv(A), inv(A) b], [b' inv(A), c - b' inv(A) b]]

    packed    (packed, count) the matrices. Each A must be the identity plus a positive semi-definite matrix.
    size      the rows of each matrix
    n_pivots  the rows of A
    """
    count = packed.shape[1]
    scratch = np.empty((size + 1, count), np.float32)
    column = scratch[:size]
    reciprocal = scratch[size]
    log_determinant = 0.0
    for k in range(n_pivots):
        for i in range(size):
            entry = position(max(i, k), min(i, k))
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

        for i in range(size):
            for j in range(i + 1):
                entry = position(i, j)
                for s in range(count):
                    packed[entry, s] -= column[i, s] * column[j, s] * reciprocal[s]
    return log_determinant
