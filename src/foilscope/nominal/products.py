"""Compiled products of small matrices with arrays that have people on their last axis, in float32.

An item has only a few options, and for so thin a matrix BLAS spends more time on copying than on arithmetic.
These loops take five rows at a time, which keeps the processor's multipliers busy. They are fastest on arrays
from `zeros` whose width is a multiple of `VECTOR_LENGTH`.
"""

import numpy as np

from foilscope.arrays import Floats, Ints
from foilscope.core.compiled import f32, fast_kernel

# How many people a vectorised loop takes at a time. It would take any that are left over one by one.
VECTOR_LENGTH = 32


@fast_kernel
def zeros(n_rows: int, width: int) -> Floats:
    """Unlike NumPy's, Numba's arrays start on the boundary of a vector register, so they load much faster."""
    return np.zeros((n_rows, width), np.float32)


@fast_kernel
def add_product(matrix: Floats, values: Floats, total: Floats) -> None:
    """total += matrix @ values, for a small `matrix`."""
    last = len(values) - 1
    for k0 in range(0, len(values), 5):
        # Past the last row, that row is read again with a factor of zero.
        k1, k2, k3, k4 = min(k0 + 1, last), min(k0 + 2, last), min(k0 + 3, last), min(k0 + 4, last)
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
    """total += first @ second.T, for a small `total`."""
    last = len(second) - 1
    for k0 in range(0, len(second), 5):
        k1, k2, k3, k4 = min(k0 + 1, last), min(k0 + 2, last), min(k0 + 3, last), min(k0 + 4, last)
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
def symmetric_product(packed: Floats, vectors: Floats) -> Floats:
    """(size, persons): each person's symmetric matrix, packed as in `symmetric`, times their vector."""
    size, width = vectors.shape
    product = zeros(size, width)
    for d in range(size):
        row = d * (d + 1) // 2
        for s in range(width):
            product[d, s] = packed[row + d, s] * vectors[d, s]
        for e in range(d):
            for s in range(width):
                entry = packed[row + e, s]
                product[d, s] += entry * vectors[e, s]
                product[e, s] += entry * vectors[d, s]
    return product


@fast_kernel
def columns(values: Floats, persons: Ints, width: int) -> Floats:
    """values[:, persons], filled up to `width` with zeros."""
    taken = zeros(len(values), width)
    for row in range(len(values)):
        for s in range(len(persons)):
            taken[row, s] = values[row, persons[s]]
    return taken


@fast_kernel
def add_columns(part: Floats, persons: Ints, total: Floats) -> None:
    """total[:, persons] += part, without the columns that fill `part` up."""
    for row in range(len(part)):
        for s in range(len(persons)):
            total[row, persons[s]] += part[row, s]
