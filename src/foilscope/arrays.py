"""The array types used in annotations, each named for what it holds. Docstrings give the shapes."""

import numpy as np
from numpy.typing import NDArray

# Answers: the position of the chosen option within its item, or a negative `Missing` value.
Codes = NDArray[np.int8]
# Positions along an axis of another array, or the numbers of groups.
Indices = NDArray[np.integer]
# How many there are of something, such as each item's options.
Counts = NDArray[np.integer]
# True where something holds.
Mask = NDArray[np.bool_]
# Chances or shares, from 0 to 1.
Probabilities = NDArray[np.floating]
# Natural logarithms of chances, densities or likelihoods.
LogProbabilities = NDArray[np.floating]
# Any other real numbers, such as slopes, abilities and weights.
Floats = NDArray[np.floating]


def row_patterns(mask: Mask) -> tuple[Mask, Indices]:
    """The distinct rows of `mask` (rows, columns), and for each row its position among them."""
    # Packed into one string of bytes each, rows sort far faster.
    packed = np.ascontiguousarray(np.packbits(mask, axis=1))
    strings = packed.view(f"V{packed.shape[1]}").ravel()
    _, first, which = np.unique(strings, return_index=True, return_inverse=True)
    return mask[first], which
