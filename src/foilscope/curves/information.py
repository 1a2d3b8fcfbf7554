"""Fisher information of the coefficients, as one block per item.

A block is square over the item's M options x K basis functions.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from foilscope.arrays import Floats
from foilscope.core.layout import Layout
from foilscope.curves.expectation import Expectation
from foilscope.curves.prior import Prior


@dataclass(frozen=True)
class ItemBlocks:
    """`blocks` runs parallel to `layout.groups`, each of shape (items, M K, M K)."""

    layout: Layout
    blocks: list[Floats]

    def __matmul__(self, coefficients: Floats) -> Floats:
        product = np.empty_like(coefficients)
        for (_, rows), block in zip(self.layout.groups, self.blocks, strict=True):
            product[rows] = (block @ coefficients[rows].reshape(len(rows), -1, 1)).reshape(*rows.shape, -1)
        return product

    def by_option(self) -> Floats:
        """The blocks on the diagonal, one for each option: (rows, K, K)."""
        width = self.blocks[0].shape[1] // self.layout.groups[0].rows.shape[1]
        found = np.empty((self.layout.n_rows, width, width))
        for (_, rows), block in zip(self.layout.groups, self.blocks, strict=True):
            found[rows] = _option_blocks(block, rows.shape[1])
        return found

    def plus(self, prior: Prior) -> "ItemBlocks":
        """With a prior's precision added."""
        blocks = [block.copy() for block in self.blocks]
        for (_, rows), block in zip(self.layout.groups, blocks, strict=True):
            _option_blocks(block, rows.shape[1])[:] += prior.row_precisions[rows]
        return ItemBlocks(self.layout, blocks)

    def inverse(self, prior: Prior) -> "ItemBlocks":
        """Invert after adding a prior's precision."""
        return ItemBlocks(self.layout, [np.linalg.inv(block) for block in self.plus(prior).blocks])

    def around(self, middle: "ItemBlocks") -> "ItemBlocks":
        """self @ middle @ self"""
        return ItemBlocks(self.layout, [a @ b @ a for a, b in zip(self.blocks, middle.blocks, strict=True)])


def preconditioner(inverse: ItemBlocks, prior: Prior) -> Callable[[Floats], Floats]:
    """Multiply by the inverse of information plus prior precision, the prior's fitted mean allowed for.

    With C the `inverse` that takes the mean as known, and U = P Z (see `Prior`), Woodbury's identity gives
    C + C U (Z' P Z + P0 - U' C U)^-1 U' C.
    """
    columns = prior.mean_columns  # (K, rows, K)
    solved = np.stack([inverse @ column for column in columns])
    middle = np.linalg.inv(prior.mean_information - np.tensordot(columns, solved, ((1, 2), (1, 2))))

    def multiply(gradient: Floats) -> Floats:
        return inverse @ gradient + np.tensordot(middle @ np.tensordot(solved, gradient, 2), solved, 1)

    return multiply


def _option_blocks(block: Floats, size: int) -> Floats:
    """A writable view (items, M, K, K)."""
    width = block.shape[1] // size
    return np.einsum("iakal->iakl", block.reshape(-1, size, width, size, width))


def outer_products(design: Floats) -> Floats:
    """(functions, nodes) to (nodes, functions, functions)"""
    return design.T[:, :, None] * design.T[:, None, :]


def spread_over_basis(by_node: Floats, moments: Floats) -> Floats:
    """Sum the Kronecker products of (items, M, M, nodes) with (nodes, K, K) over the nodes."""
    n_items, size, _, n_nodes = by_node.shape
    width = moments.shape[1]
    product = (by_node.reshape(-1, n_nodes) @ moments.reshape(n_nodes, -1)).reshape(
        n_items, size, size, width, width
    )
    return product.transpose(0, 1, 3, 2, 4).reshape(n_items, size * width, size * width)


def information(point: Expectation, moments: Floats) -> ItemBlocks:
    """The sum over nodes of n (diag p - p p') ⊗ moments."""
    blocks = [
        spread_over_basis(covariances * point.totals[group.items, None, None], moments)
        for group, covariances in zip(point.layout.groups, point.choice_covariances, strict=True)
    ]
    return ItemBlocks(point.layout, blocks)


def observed_moments(means: Floats, nodes: Floats) -> Floats:
    """Moments for the information that is left when scores are known only as well as the answers tell them.

    The basis then enters through people's posterior `means`, whose products are averaged around each node.
    """
    thetas = means[:, 1].astype(float)
    cells = np.rint(thetas * 20).astype(np.int8)
    order = np.argsort(cells, kind="stable")
    parts = np.split(means.take(order, axis=0).astype(float), np.flatnonzero(np.diff(cells[order] + 0.0)) + 1)
    sums = np.stack([part.T @ part for part in parts], axis=-1)
    # The first function is the constant one, and the second is theta.
    people, error = sums[0, 0], max(1 - (thetas**2).mean(), 0.02)
    nearness = -((nodes[:, None] - sums[0, 1] / people) ** 2) / (2 * error)
    kernel = np.exp(nearness - nearness.max(axis=1, keepdims=True))
    return (sums @ kernel.T / (kernel @ people)).T


def covariance_at(block: Floats, design: Floats) -> Floats:
    """From coefficients' covariance (items, M K, M K) to that of their functions, (items, M, M, points)."""
    width, size = len(design), block.shape[1] // len(design)
    by_pair = block.reshape(-1, size, width, size, width).transpose(0, 1, 3, 2, 4).reshape(-1, width**2)
    return (by_pair @ outer_products(design).reshape(-1, width**2).T).reshape(len(block), size, size, -1)
