"""Starting values by the double SVD of Zhang, Chen and Li (2020), and a stratified sample of people."""

from typing import NamedTuple

import numpy as np

from foilscope.arrays import Floats, Ints
from foilscope.core.layout import Layout, person_blocks
from foilscope.nominal.items import centred

# Denoised shares are clipped this far from 0 and 1 before their logarithm is taken.
_CLIP = 0.01
# A matrix of more people times options would add little to a start, so a sample stands for everyone.
_MOST_CELLS = 15_000_000
_FEWEST_PERSONS = 2000
# With more options than this, a randomised SVD is faster than the exact one.
_MOST_OPTIONS_FOR_EXACT_SVD = 500


class Start(NamedTuple):
    """weights (options, dims + 1): the slopes, then the intercept. abilities (persons, dims)."""

    weights: Floats
    abilities: Floats


def starting_values(codes: Ints, layout: Layout, n_dims: int, rng: np.random.Generator) -> Start:
    """The SVD start, or a random one where the answers have too low a rank to give it.

    Args:
        codes: (persons, items) the answers; a negative code is no answer.
        layout: The options of those items.
        n_dims: The number of dimensions allowed.
        rng: For a random start, and for the randomised SVD.
    """
    most = max(_MOST_CELLS // layout.n_rows, _FEWEST_PERSONS)
    if len(codes) > most:
        weights = starting_values(codes[spread_rows(codes, most)], layout, n_dims, rng).weights
        return Start(weights, np.zeros((len(codes), n_dims), dtype=np.float32))
    return svd_start(codes, layout, n_dims, rng) or Start(
        0.1 * centred(layout, rng.standard_normal((layout.n_rows, n_dims + 1))),
        rng.standard_normal((len(codes), n_dims)),
    )


def one_hot(codes: Ints, layout: Layout) -> Floats:
    """(options, persons) in float32: one where the person chose the option."""
    positions = (np.arange(layout.n_rows) - layout.starts[layout.item_of]).astype(np.int8)
    answers = np.ascontiguousarray(codes.T)[layout.item_of]
    return (answers == positions[:, None]).astype(np.float32)


def svd_start(codes: Ints, layout: Layout, n_dims: int, rng: np.random.Generator) -> Start | None:
    """Denoise the one-hot answers by one SVD, take logarithms, and factor those by a second SVD.

    The first keeps the singular values over 1.01 sqrt(N (q + 3 q (1 - q))), for N people who gave a share q
    of the possible answers, and at least `n_dims + 1`. Returns None if the second has too low a rank.
    """
    chosen, n_persons = one_hot(codes, layout), len(codes)
    answered = max(np.count_nonzero(codes >= 0) / codes.size, 1e-6)
    values, vectors = _leading_singular(chosen, 2 * n_dims + 2, rng)
    threshold = 1.01 * np.sqrt(n_persons * (answered + 3 * answered * (1 - answered)))
    basis = vectors[:, : max(n_dims + 1, int((values > threshold).sum()))]

    logits = np.matmul(basis / np.float32(answered), basis.T @ chosen, out=chosen)
    np.log(logits.clip(_CLIP, 1 - _CLIP, out=logits), out=logits)
    for item in range(len(layout.items)):
        own = logits[layout.rows(item)]
        own -= own.mean(axis=0)
    intercepts = logits.mean(axis=1, keepdims=True)
    logits -= intercepts

    values, vectors = _leading_singular(logits, n_dims, rng)
    sizes = values / np.sqrt(n_persons)
    if not sizes[-1] > 1e-2:
        return None
    return Start(np.hstack([vectors * sizes, intercepts]), logits.T @ vectors / sizes)


def spread_rows(codes: Ints, count: int) -> Ints:
    """`count` rows, evenly spaced when all are ranked by how common their answers are.

    That is a stratified sample, and it holds the same answers whatever the order of rows, items and options.
    """
    # Each item has a cell for every value of a byte, so that a code of any sign finds its own.
    first_cells = 256 * np.arange(codes.shape[1], dtype=np.int32)
    blocks = [codes[rows].astype(np.int8, copy=False).view(np.uint8) for rows in person_blocks(codes)]
    counts = sum(
        np.bincount((block + first_cells).ravel(), minlength=256 * len(first_cells)) for block in blocks
    )
    # Whole numbers add up to the same in any order, and large ones seldom tie.
    commonness = np.round(1e8 * np.sqrt(counts))
    totals = np.concatenate([commonness.take(block + first_cells).sum(axis=1) for block in blocks])
    return np.argsort(totals)[np.linspace(0, len(codes) - 1, count).astype(int)]


def _leading_singular(matrix: Floats, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """The `count` largest singular values and their left vectors.

    A tall matrix is first projected on a random subspace, improved by power iterations (Halko et al., 2011).
    """
    basis = None
    if len(matrix) > _MOST_OPTIONS_FOR_EXACT_SVD:
        basis = rng.standard_normal((len(matrix), 2 * count), dtype=np.float32)
        for _ in range(3):
            basis = np.linalg.qr(matrix @ (basis.T @ matrix).T)[0]
        matrix = basis.T @ matrix
    squares, vectors = np.linalg.eigh((matrix @ matrix.T).astype(float))
    values = np.sqrt(squares[::-1][:count].clip(0))
    vectors = vectors[:, ::-1][:, :count].astype(np.float32)
    return values, vectors if basis is None else basis @ vectors
