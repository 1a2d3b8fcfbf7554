"""Starting values for either engine, by the double SVD of Zhang, Chen and Li (2020).

The one-hot answers (options, persons) are a noisy copy of the matrix of probabilities. A first singular value
decomposition (SVD) removes most of the noise. The logarithms of what is left, centred within each item,
estimate the tendencies, and a second SVD factors those into slopes and abilities.
"""

from typing import NamedTuple

import numpy as np

from foilscope.arrays import Codes, Floats, Indices
from foilscope.core.layout import Layout, person_blocks
from foilscope.nominal.items import centred

# Denoised probabilities are clipped this far from 0 and 1 before their logarithm is taken.
_CLIP = 0.01
# A dimension whose slopes have no larger a norm is absent from the start, and could never grow from there.
_LEAST_SLOPE_NORM = 0.01
# The standard deviation of the weights in a random start.
_RANDOM_WEIGHT_SD = 0.1
# More people times options than this would add little to a start, so a sample then stands for everyone.
_MOST_CELLS = 15_000_000
# That sample has at least this many people, however long the test.
_FEWEST_PERSONS = 2000
# With more options than this, a randomised SVD is faster than the exact one.
_MOST_OPTIONS_FOR_EXACT_SVD = 500
_POWER_ITERATIONS = 3


class Start(NamedTuple):
    """Where an engine begins.

    weights    (options, dims + 1) the slopes, then the intercept
    abilities  (persons, dims)
    """

    weights: Floats
    abilities: Floats


def starting_values(codes: Codes, layout: Layout, n_dims: int, rng: np.random.Generator) -> Start:
    """Return the SVD start, or a random one where the answers have too low a rank to give it.

    codes   (persons, items) the answers; a negative code is no answer
    layout  the options of those items
    n_dims  the number of dimensions allowed
    rng     for a random start, and for the randomised SVD
    """
    most_persons = max(_MOST_CELLS // layout.n_rows, _FEWEST_PERSONS)
    if len(codes) > most_persons:
        sample = codes[stratified_rows(codes, most_persons)]
        weights = starting_values(sample, layout, n_dims, rng).weights
        return Start(weights, np.zeros((len(codes), n_dims), dtype=np.float32))

    start = svd_start(codes, layout, n_dims, rng)
    if start is not None:
        return start
    weights = _RANDOM_WEIGHT_SD * centred(layout, rng.standard_normal((layout.n_rows, n_dims + 1)))
    return Start(weights, rng.standard_normal((len(codes), n_dims)))


def svd_start(codes: Codes, layout: Layout, n_dims: int, rng: np.random.Generator) -> Start | None:
    """Return the double SVD's start, or None if its rank is too low. See `starting_values` for the arguments.

    The tendencies less their means over people, the intercepts, are U diag(s) V'. For N people the slopes are
    then U diag(s) / sqrt(N), and the abilities V sqrt(N).
    """
    tendencies = _denoised_log_probabilities(codes, layout, n_dims, rng)
    for item in range(len(layout.items)):
        item_tendencies = tendencies[layout.rows(item)]
        item_tendencies -= item_tendencies.mean(axis=0)
    intercepts = tendencies.mean(axis=1, keepdims=True)
    tendencies -= intercepts

    values, vectors = _leading_singular(tendencies, n_dims, rng)
    slope_norms = values / np.sqrt(len(codes))
    if not slope_norms[-1] > _LEAST_SLOPE_NORM:
        return None
    weights = np.hstack([vectors * slope_norms, intercepts])
    return Start(weights, tendencies.T @ vectors / slope_norms)


def _denoised_log_probabilities(
    codes: Codes, layout: Layout, n_dims: int, rng: np.random.Generator
) -> Floats:
    """Project the one-hot answers on their leading singular vectors, and return the logs (options, persons).

    For N people who gave a share q of the possible answers, the singular values that are kept are those over
    1.01 sqrt(N (q + 3 q (1 - q))), and at least n_dims + 1.
    """
    chosen = one_hot(codes, layout)
    share_answered = max(np.count_nonzero(codes >= 0) / codes.size, 1e-6)
    noise_variance = share_answered + 3 * share_answered * (1 - share_answered)
    threshold = 1.01 * np.sqrt(len(codes) * noise_variance)

    values, vectors = _leading_singular(chosen, 2 * n_dims + 2, rng)
    rank = max(n_dims + 1, int((values > threshold).sum()))
    basis = vectors[:, :rank]

    # The matrix is large, so each result overwrites it.
    probabilities = np.matmul(basis / np.float32(share_answered), basis.T @ chosen, out=chosen)
    probabilities.clip(_CLIP, 1 - _CLIP, out=probabilities)
    return np.log(probabilities, out=probabilities)


def _leading_singular(matrix: Floats, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Return the `count` largest singular values of `matrix`, and their left vectors as columns.

    A tall matrix is first projected on a random subspace, improved by power iterations (Halko et al., 2011).
    """
    if len(matrix) <= _MOST_OPTIONS_FOR_EXACT_SVD:
        return _exact_leading_singular(matrix, count)
    basis = rng.standard_normal((len(matrix), 2 * count), dtype=np.float32)
    for _ in range(_POWER_ITERATIONS):
        basis = np.linalg.qr(matrix @ (basis.T @ matrix).T).Q
    values, vectors = _exact_leading_singular(basis.T @ matrix, count)
    return values, basis @ vectors


def _exact_leading_singular(matrix: Floats, count: int) -> tuple[Floats, Floats]:
    """Do the same through the eigenvectors of M M', which for a wide M is far faster than an SVD."""
    squares, vectors = np.linalg.eigh((matrix @ matrix.T).astype(float))
    values = np.sqrt(squares[::-1][:count].clip(0))
    return values, vectors[:, ::-1][:, :count].astype(np.float32)


def one_hot(codes: Codes, layout: Layout) -> Floats:
    """Return a matrix (options, persons) with a one where `codes` (persons, items) choose the option."""
    answers = np.ascontiguousarray(codes.T)[layout.item_of]
    return (answers == layout.option_of.astype(np.int8)[:, None]).astype(np.float32)


def stratified_rows(codes: Codes, count: int) -> Indices:
    """Return `count` rows of `codes`, evenly spaced when all are ranked by how common their answers are.

    The sample holds the same answers whatever the order of the rows, the items and the options.
    """
    # Each item has a cell for every value of a byte, so that a code of any sign finds its own.
    first_cells = 256 * np.arange(codes.shape[1], dtype=np.int32)
    blocks = [codes[rows].astype(np.int8, copy=False).view(np.uint8) for rows in person_blocks(codes)]
    counts = np.zeros(256 * len(first_cells), dtype=int)
    for block in blocks:
        counts += np.bincount((block + first_cells).ravel(), minlength=len(counts))

    # Whole numbers add up to the same in any order, and large ones seldom tie.
    commonness = np.round(1e8 * np.sqrt(counts))
    totals = [commonness.take(block + first_cells).sum(axis=1) for block in blocks]
    ranked = np.argsort(np.concatenate(totals))
    return ranked[np.linspace(0, len(codes) - 1, count).astype(int)]
