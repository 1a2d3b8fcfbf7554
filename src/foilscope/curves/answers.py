"""The answers as sparse blocks of people, and the marginal likelihood computed from them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from foilscope.arrays import Floats, Ints
from foilscope.curves.layout import Layout, indicator, person_blocks


@dataclass(frozen=True)
class Block:
    """`cells` (persons, items) marks the counted cells, or the others if `by_gaps`: whichever are fewer."""

    chosen: sparse.csr_array
    cells: sparse.csr_array
    by_gaps: bool

    def over_items(self, values: Floats) -> Floats:
        """Sum (items, points) over each person's counted items; the result may be one row for all."""
        if not self.by_gaps:
            return self.cells @ values
        total = values.sum(axis=0, keepdims=True)
        return total - self.cells @ values if self.cells.nnz else total

    def over_persons(self, values: Floats) -> Floats:
        """Sum (persons, points) over those counted on each item; the result may be one row for all."""
        if not self.by_gaps:
            return self.cells.T @ values
        total = np.ones((1, len(values)), values.dtype) @ values
        return total - self.cells.T @ values if self.cells.nnz else total


@dataclass(frozen=True)
class Answers:
    """`map` runs work on the blocks in order, perhaps on several threads."""

    layout: Layout
    blocks: list[Block]
    counts: Floats
    n_persons: int
    map: Callable

    def split(self, values: Floats) -> list[Floats]:
        """Cut values, one for each person, into the blocks' shares."""
        return np.split(values, np.cumsum([block.chosen.shape[0] for block in self.blocks])[:-1])

    def person_sums(self, values: Floats) -> Floats:
        """U @ values"""
        values = values.astype(np.float32)
        return np.concatenate([block.chosen @ values for block in self.blocks]).astype(float)

    def option_sums(self, values: Floats) -> Floats:
        """U' @ values"""
        total = np.zeros((self.layout.n_rows, *values.shape[1:]))
        for block, part in zip(self.blocks, self.split(values.astype(np.float32)), strict=True):
            total += block.chosen.T @ part
        return total


def encode(codes: Ints, layout: Layout, mapper: Callable = map) -> Answers:
    blocks = [_block(codes[rows], layout) for rows in person_blocks(codes)]
    counts = np.sum([np.bincount(block.chosen.indices, minlength=layout.n_rows) for block in blocks], axis=0)
    return Answers(layout, blocks, counts.astype(float), len(codes), mapper)


def _block(codes: Ints, layout: Layout) -> Block:
    counted = layout.counted(codes)
    by_gaps = bool(counted.mean() > 0.5)
    items = np.broadcast_to(np.arange(codes.shape[1], dtype=np.int32), codes.shape)
    cells = indicator(counted != by_gaps, items, codes.shape[1], np.float32)
    return Block(layout.one_hot(codes, np.float32), cells, by_gaps)


@dataclass(frozen=True)
class Quadrature:
    """`design` (functions, nodes) holds the basis at the nodes. Its first function is the constant one."""

    nodes: Floats
    weights: Floats
    design: Floats


@dataclass(frozen=True)
class Expectation:
    """The E step at `coefficients` (rows, functions).

    probabilities  (rows, nodes)
    totals         (items, nodes): the expected number of people at each node who answered the item
    means          (persons, functions): each person's posterior mean of the basis
    """

    coefficients: Floats
    log_likelihood: float
    gradient: Floats
    probabilities: Floats
    totals: Floats
    means: Floats


def expect(answers: Answers, grid: Quadrature, doubt: Floats, coefficients: Floats) -> Expectation:
    """A person's answers matter only through U @ coefficients, so no product has rows by nodes by people.

    `doubt` (items, nodes) is taken from the log-probabilities of each item's options alike.
    """
    layout = answers.layout
    logits = coefficients @ grid.design
    log_sums = layout.log_sums(logits)
    # Levels are added in double precision; what varies over the nodes is small enough for single.
    levels = log_sums @ grid.weights
    log_likelihood = answers.counts @ (coefficients[:, 0] - levels[layout.item_of])
    shapes, design = coefficients[:, 1:].astype(np.float32), grid.design.astype(np.float32)
    varying, log_weights = (
        (log_sums - levels[:, None] + doubt).astype(np.float32),
        np.log(grid.weights, dtype="f4"),
    )
    observed, totals, means = np.zeros_like(coefficients), np.zeros_like(log_sums), []
    work = partial(_expect_block, shapes, design, varying, log_weights)
    for evidence, block_means, block_observed, block_totals in answers.map(work, answers.blocks):
        log_likelihood += evidence
        means.append(block_means)
        observed[:, 1:] += block_observed
        totals += block_totals
    observed[:, 0] = answers.counts
    totals = np.maximum(totals, 0)
    probabilities = np.exp(logits - log_sums[layout.item_of])
    gradient = observed - (probabilities * totals[layout.item_of]) @ grid.design.T
    # A softmax's gradient sums to zero within an item; rounding must not push where only the prior holds.
    shares = (answers.counts + 1e-9) / layout.item_sums(answers.counts + 1e-9)[layout.item_of]
    gradient -= shares[:, None] * layout.item_sums(gradient)[layout.item_of]
    return Expectation(coefficients, log_likelihood, gradient, probabilities, totals, np.concatenate(means))


def _expect_block(
    shapes: Floats, design: Floats, log_sums: Floats, log_weights: Floats, block: Block
) -> tuple[float, Floats, Floats, Floats]:
    # Nodes first: reductions over them then run along whole rows of people.
    joint = design[1:].T @ (block.chosen @ shapes).T
    joint += (log_weights - block.over_items(log_sums)).T
    evidence = _normalise(joint)
    means = joint.T @ design.T
    return evidence, means, block.chosen.T @ means[:, 1:], block.over_persons(joint.T)


def _normalise(joint: Floats) -> float:
    """Turn log densities (nodes, persons) into posteriors in place, and return the summed log evidence."""
    top = joint.max(axis=0)
    joint -= top
    np.maximum(joint, -40, out=joint)  # Denormal numbers would slow every later product.
    np.exp(joint, out=joint)
    evidence = joint.sum(axis=0)
    joint /= evidence
    return float((top + np.log(evidence)).sum(dtype=float))
