"""Names for the array types used in annotations, and the grouping of like rows."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]
Ints = NDArray[np.integer]
Mask = NDArray[np.bool_]


def row_patterns(mask: Mask) -> tuple[Mask, Ints]:
    """The distinct rows, and which of them each row is. Packed into bytes, rows sort far faster."""
    packed = np.ascontiguousarray(np.packbits(mask, axis=1))
    _, first, which = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), True, True)
    return mask[first], which
