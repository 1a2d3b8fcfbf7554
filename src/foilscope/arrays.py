"""Names for the array types used in annotations, and the grouping of like rows."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]
Ints = NDArray[np.integer]
Mask = NDArray[np.bool_]


def row_patterns(mask: Mask) -> tuple[Mask, Ints]:
    """The distinct rows of `mask` (rows, columns), and for each row its place among them."""
    # Packed into one string of bytes each, rows sort far faster.
    packed = np.ascontiguousarray(np.packbits(mask, axis=1))
    strings = packed.view(f"V{packed.shape[1]}").ravel()
    _, first, which = np.unique(strings, return_index=True, return_inverse=True)
    return mask[first], which
