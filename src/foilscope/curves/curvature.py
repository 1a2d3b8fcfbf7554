"""Matrices with one block per item, over the item's options x basis functions."""

from dataclasses import dataclass

import numpy as np

from foilscope.arrays import Floats
from foilscope.curves.layout import Layout


@dataclass(frozen=True)
class ItemBlocks:
    """`blocks` runs parallel to `layout.groups`, each of shape (items, M K, M K)."""

    layout: Layout
    blocks: list[Floats]

    def __matmul__(self, coefficients: Floats) -> Floats:
        product = np.empty_like(coefficients)
        for rows, block in zip(self.layout.groups, self.blocks, strict=True):
            product[rows] = (block @ coefficients[rows].reshape(len(rows), -1, 1)).reshape(*rows.shape, -1)
        return product

    def diagonal(self) -> Floats:
        """(rows, functions)"""
        parts = [
            np.einsum("ijj->ij", block).reshape(rows.size, -1)
            for rows, block in zip(self.layout.groups, self.blocks, strict=True)
        ]
        order = np.concatenate([rows.ravel() for rows in self.layout.groups]).argsort()
        return np.concatenate(parts)[order]

    def inverse(self, precision: Floats) -> "ItemBlocks":
        """Invert after adding a prior's precision, one value for each basis function, to the diagonal."""
        ridges = [np.diag(np.resize(precision, block.shape[1])) for block in self.blocks]
        return ItemBlocks(
            self.layout, [np.linalg.inv(b + r) for b, r in zip(self.blocks, ridges, strict=True)]
        )

    def of(self, position: int) -> Floats:
        """One item's block."""
        sizes = self.layout.sizes
        group = np.searchsorted(np.unique(sizes), sizes[position])
        return self.blocks[group][np.count_nonzero(sizes[:position] == sizes[position])]


def outer_products(design: Floats) -> Floats:
    """(functions, nodes) to (nodes, functions, functions)"""
    return design.T[:, :, None] * design.T[:, None, :]


def spread_over_basis(by_node: Floats, moments: Floats) -> Floats:
    """Sum the Kronecker products of (items, M, M, nodes) with (nodes, K, K) over the nodes."""
    n_items, size, _, n_nodes = by_node.shape
    width = moments.shape[1]
    product = (by_node.reshape(-1, n_nodes) @ moments.reshape(n_nodes, -1)).reshape(
        -1, size, size, width, width
    )
    return product.transpose(0, 1, 3, 2, 4).reshape(n_items, size * width, size * width)


def multinomial_information(
    layout: Layout, probabilities: Floats, totals: Floats, moments: Floats
) -> ItemBlocks:
    """Sum over nodes of n (diag p - p p') ⊗ moments."""
    blocks = []
    for rows in layout.groups:
        shares = probabilities[rows]
        expected = shares * totals[layout.item_of[rows[:, 0]], None]
        by_node = expected[:, :, None] * (np.eye(rows.shape[1])[:, :, None] - shares[:, None])
        blocks.append(spread_over_basis(by_node, moments))
    return ItemBlocks(layout, blocks)
