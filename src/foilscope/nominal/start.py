"""Starting values by the double SVD of Zhang, Chen and Li (2020)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from foilscope.arrays import Floats, Ints
from foilscope.nominal.layout import Layout

_CLIP = 0.01
_BLOCK_CELLS = 1_000_000
# A larger matrix would add little to a start, so some of the people stand for all.
_MOST_CELLS = 15_000_000
_MOST_ROWS_FOR_EXACT_SVD = 1500

Blocks = Callable[[], Iterator[Floats]]


@dataclass(frozen=True, eq=False)
class Start:
    """weights (rows, dims + 1): slopes, then the intercept. abilities (persons, dims)."""

    weights: Floats
    abilities: Floats


def starting_values(codes: Ints, layout: Layout, n_dims: int, rng: np.random.Generator) -> Start:
    """The SVD start, or a random one where the answers have too low a rank to give it."""
    most = max(_MOST_CELLS // layout.n_rows, 2000)
    if len(codes) > most:
        weights = starting_values(codes[_spread_rows(codes, most)], layout, n_dims, rng).weights
        return Start(weights, np.zeros((len(codes), n_dims), dtype=np.float32))
    return svd_start(codes, layout, n_dims, rng) or Start(
        0.1 * layout.centre(rng.standard_normal((layout.n_rows, n_dims + 1))),
        rng.standard_normal((len(codes), n_dims)),
    )


def svd_start(codes: Ints, layout: Layout, n_dims: int, rng: np.random.Generator) -> Start | None:
    """Denoise the one-hot answers by one SVD, take logs, and factor those by a second."""
    n_persons, step = len(codes), max(64, _BLOCK_CELLS // layout.n_rows)
    observed = max(float((codes[:, layout.n_options > 1] >= 0).mean()), 1e-6)

    def one_hot() -> Iterator[Floats]:
        for start in range(0, n_persons, step):
            yield layout.one_hot(codes[start : start + step]).astype(np.float32)

    values, vectors = _leading_singular(one_hot, layout.n_rows, 2 * n_dims + 2, rng)
    threshold = 1.01 * np.sqrt(n_persons * (observed + 3 * observed * (1 - observed)))
    basis = vectors[:, : max(n_dims + 1, int((values > threshold).sum()))]

    def logits() -> Iterator[Floats]:
        for block in one_hot():
            yield layout.centre(np.log(np.clip((basis / observed) @ (basis.T @ block), _CLIP, 1 - _CLIP)))

    intercepts = sum(block.sum(axis=1, keepdims=True) for block in logits()) / np.float32(n_persons)

    def deviations() -> Iterator[Floats]:
        return (block - intercepts for block in logits())

    values, vectors = _leading_singular(deviations, layout.n_rows, n_dims, rng)
    spread = values / np.sqrt(n_persons)
    if not spread[-1] > 1e-2:
        return None
    abilities = np.concatenate([block.T @ vectors for block in deviations()]) / spread
    return Start(np.hstack([vectors * spread, intercepts]), abilities)


def _spread_rows(codes: Ints, count: int) -> Ints:
    """Rows evenly spaced by how common their answers are, whatever the order of rows and options."""
    commonness = np.zeros(len(codes))
    for column in codes.T:
        answers = column.clip(-1).astype(np.intp) + 1
        commonness += np.sqrt(np.bincount(answers))[answers]
    return np.argsort(commonness, kind="stable")[np.linspace(0, len(codes) - 1, count).astype(int)]


def _leading_singular(
    blocks: Blocks, n_rows: int, count: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """The largest singular values and left vectors of a matrix that comes in blocks of columns."""
    basis = None
    if n_rows > _MOST_ROWS_FOR_EXACT_SVD:
        basis = rng.standard_normal((n_rows, 2 * count), dtype=np.float32)
        for _ in range(4):
            basis = np.linalg.qr(sum(block @ (block.T @ basis) for block in blocks()))[0]
    reduced = blocks() if basis is None else (basis.T @ block for block in blocks())
    squares, vectors = np.linalg.eigh(sum((block @ block.T).astype(float) for block in reduced))
    vectors = vectors[:, ::-1][:, :count].astype(np.float32)
    return np.sqrt(squares[::-1][:count].clip(0)), vectors if basis is None else basis @ vectors
