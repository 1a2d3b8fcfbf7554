"""Small symmetric matrices, one per person, packed as lower triangles with persons on the last axis."""

from functools import cache

import numpy as np

from foilscope.arrays import Floats, Ints


@cache
def triangle(size: int) -> tuple[Ints, Ints]:
    """Row and column of each packed entry. A smaller matrix's entries come first."""
    rows, columns = np.tril_indices(size)
    return rows, columns


@cache
def places(size: int) -> Ints:
    """(size, size): each entry's packed position, so that `packed[places(size)]` unpacks."""
    rows, columns = triangle(size)
    index = np.empty((size, size), dtype=int)
    index[rows, columns] = index[columns, rows] = np.arange(len(rows))
    return index


def pack_form(matrices: Floats) -> Floats:
    """Pack the last two axes so that a dot product with a packed matrix is the trace of their product."""
    rows, columns = triangle(matrices.shape[-1])
    return matrices[..., rows, columns] * np.where(rows == columns, 1, 2).astype(matrices.dtype)


def invert(packed: Floats, size: int) -> tuple[Floats, Floats]:
    """The inverses (size, size, persons) of positive definite matrices, and the inverses' log determinants.

    Bordering adds a row at a time for all persons at once, which beats a LAPACK call per person.
    """
    inverse = np.zeros((size, size, packed.shape[1]), dtype=packed.dtype)
    pivots = np.empty((size, packed.shape[1]), dtype=packed.dtype)
    for k in range(size):
        row = packed[k * (k + 1) // 2 :][: k + 1]
        solved = np.einsum("ijn,jn->in", inverse[:k, :k], row[:k])
        # The matrices are an identity plus curvature, so only rounding can put a pivot under one.
        pivots[k] = 1 / np.maximum(row[k] - np.einsum("in,in->n", solved, row[:k]), 1)
        scaled = solved * pivots[k]
        inverse[:k, :k] += solved[:, None] * scaled
        inverse[k, :k] = inverse[:k, k] = -scaled
        inverse[k, k] = pivots[k]
    return inverse, np.log(pivots).sum(axis=0)
