"""The E step: the marginal likelihood of the answers, and its gradient.

For person j of population g, with case weight w_j,

    log L = sum over j of w_j log sum over nodes q of density_g(q) * product over items i of P_i,choice(q)

A blank that counts as wrong contributes 1 - P_i,key(q), the chance of any wrong answer.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from foilscope.arrays import Floats, Ints
from foilscope.core.layout import Layout
from foilscope.curves.answers import Answers, Block
from foilscope.curves.populations import Populations
from foilscope.curves.scoring import normalise


@dataclass(frozen=True)
class Quadrature:
    """`design` (K, nodes) holds the basis functions at the nodes: first the constant, then theta."""

    nodes: Floats
    weights: Floats
    design: Floats

    def project(self, logits: Floats) -> Floats:
        """The coefficients (..., K) nearest to `logits` (..., nodes), with some weight on the tails."""
        emphasis = self.weights**0.25
        return (logits * emphasis) @ np.linalg.pinv(self.design * emphasis)


@dataclass(frozen=True)
class Expectation:
    """The E step at `coefficients` (rows, K) and the populations' `parameters` (populations, 2).

    log_likelihood  less the populations' penalty; `gradient` and `population_gradient` are its derivatives
    probabilities   (rows, nodes)
    totals          (items, nodes): the expected number of people at each node who count on the item
    people          (populations, nodes): the same for each population
    means           (persons, K): each person's posterior mean of the basis functions
    """

    layout: Layout
    coefficients: Floats
    parameters: Floats
    log_likelihood: float
    gradient: Floats
    population_gradient: Floats
    probabilities: Floats
    totals: Floats
    people: Floats
    means: Floats

    @cached_property
    def choice_covariances(self) -> list[Floats]:
        """diag p - p p' for each of the layout's groups, as (items, M, M, nodes)."""
        covariances = []
        for group in self.layout.groups:
            shares = self.probabilities[group.rows]
            covariances.append(-shares[:, :, None] * shares[:, None])
            np.einsum("iaan->ian", covariances[-1])[:] += shares
        return covariances

    def moments(self, values: Floats) -> tuple[Floats, Floats]:
        """The mean and variance (items, nodes) of the chosen option's value, from `values` (rows,)."""
        means = self.layout.item_sums(values[:, None] * self.probabilities)
        return means, self.layout.item_sums(values[:, None] ** 2 * self.probabilities) - means**2


class _Tables(NamedTuple):
    """What all blocks need, in single precision. Terms that are the same at every node are left out."""

    shapes: Floats  # (rows, K): the coefficients, with the intercepts set to zero
    design: Floats  # (K, nodes)
    log_sums: Floats  # (items, nodes): the softmax's log denominators
    log_wrong: Floats  # (items, nodes): its log numerators for any wrong answer
    log_weights: Floats  # (nodes, populations)


class _Sums(NamedTuple):
    """One block's share of the sums over people."""

    log_likelihood: float
    observed: Floats
    totals: Floats
    blanks: Floats
    people: Floats


@dataclass(frozen=True)
class Likelihood:
    """The marginal likelihood of these answers, as a function of the coefficients and the populations.

    `tilt` (items, nodes) is taken from the log-likelihood of everyone who counts on an item; see em.py.
    """

    answers: Answers
    grid: Quadrature
    populations: Populations
    tilt: Floats | float = 0.0

    def expect(self, coefficients: Floats, parameters: Floats) -> Expectation:
        layout, counts, design = self.answers.layout, self.answers.counts, self.grid.design
        probabilities, tables, constant = self._tabulate(coefficients, parameters)
        shares = list(self.answers.map(partial(_expect_block, tables), self._parts))
        sums = _Sums(
            *(np.sum(terms, axis=0, dtype=float) for terms in zip(*(s for s, _ in shares), strict=True))
        )

        sums.observed[:, 0] = counts
        totals = np.maximum(sums.totals, 0)
        expected = probabilities * totals[layout.item_of]
        if self._has_blanks:
            # A blank is shared among its item's distractors in proportion to their chances.
            per_chance = sums.blanks * np.exp(-layout.log_chance_wrong(probabilities))
            expected -= probabilities * layout.is_wrong[:, None] * per_chance[layout.item_of]
        gradient = sums.observed - expected @ design.T
        # A softmax's gradient sums to zero within an item; rounding must not push where only the prior holds.
        popularity = (counts + 1e-9) / layout.item_sums(counts + 1e-9)[layout.item_of]
        gradient -= popularity[:, None] * layout.item_sums(gradient)[layout.item_of]
        return Expectation(
            layout=layout,
            coefficients=coefficients,
            parameters=parameters,
            log_likelihood=constant + sums.log_likelihood - self.populations.penalty(parameters),
            gradient=gradient,
            population_gradient=self.populations.gradient(parameters, self.grid.nodes, sums.people),
            probabilities=probabilities,
            totals=totals,
            people=sums.people,
            means=np.vstack([means for _, means in shares]),
        )

    def posteriors(self, point: Expectation) -> Iterator[Floats]:
        """For each block, (persons, nodes): the posteriors, multiplied by the case weights."""
        tables = self._tabulate(point.coefficients, point.parameters)[1]
        for block, members in self._parts:
            yield _posterior(tables, block, members)[0] * block.weights[:, None]

    @cached_property
    def _parts(self) -> list[tuple[Block, Ints]]:
        return list(zip(self.answers.blocks, self.answers.split(self.populations.members), strict=True))

    @cached_property
    def _has_blanks(self) -> bool:
        return any(block.blanks.nnz for block in self.answers.blocks)

    def _tabulate(self, coefficients: Floats, parameters: Floats) -> tuple[Floats, _Tables, float]:
        """The probabilities, the tables, and the part of the log-likelihood that the tables leave out.

        That part is large, and is added in double precision.
        """
        layout, grid = self.answers.layout, self.grid
        probabilities, log_sums = layout.softmax(coefficients @ grid.design)
        levels = log_sums @ grid.weights
        constant = self.answers.counts @ (coefficients[:, 0] - levels[layout.item_of])
        log_sums -= levels[:, None]
        log_wrong = layout.log_chance_wrong(probabilities) + log_sums if self._has_blanks else log_sums
        log_sums = log_sums + self.tilt
        shapes = coefficients * (np.arange(len(grid.design)) > 0)
        log_weights = self.populations.log_weights(parameters, grid.nodes).T
        tables = (
            table.astype(np.float32) for table in (shapes, grid.design, log_sums, log_wrong, log_weights)
        )
        return probabilities, _Tables(*tables), float(constant)


def _used(tables: _Tables) -> slice:
    """The constant adds nothing, but SciPy multiplies one column, or eight, faster than two or seven."""
    return slice(1 if len(tables.design) == 2 else 0, None)


def _posterior(tables: _Tables, block: Block, members: Ints) -> tuple[Floats, Floats]:
    """(persons, nodes), and each person's log-likelihood.

    A person's answers matter only through their summed coefficients, which spares a product per node.
    Nodes lie first in memory, so that reductions over them run along whole rows of people.
    """
    used = _used(tables)
    joint = np.dot(tables.design[used].T, (block.chosen @ tables.shapes[:, used]).T)
    joint -= block.over_items(tables.log_sums)
    if block.blanks.nnz:
        joint += (block.blanks @ tables.log_wrong).T
    several = tables.log_weights.shape[1] > 1
    joint += tables.log_weights.take(members, axis=1) if several else tables.log_weights
    return normalise(joint.T)


def _expect_block(tables: _Tables, part: tuple[Block, Ints]) -> tuple[_Sums, Floats]:
    block, members = part
    posterior, log_likelihoods = _posterior(tables, block, members)
    means = posterior @ tables.design.T
    posterior *= block.weights[:, None]
    observed, used = np.zeros_like(tables.shapes), _used(tables)
    observed[:, used] = block.choosers @ (means[:, used] * block.weights[:, None])
    blanks = block.blanks.T @ posterior if block.blanks.nnz else np.zeros_like(tables.log_sums)
    people = _by_population(posterior, members, tables.log_weights.shape[1])
    log_likelihood = (log_likelihoods * block.weights).sum(dtype=float)
    return _Sums(log_likelihood, observed, block.over_persons(posterior), blanks, people), means


def _by_population(posterior: Floats, members: Ints, n_populations: int) -> Floats:
    if n_populations == 1:
        return posterior.sum(axis=0, keepdims=True)
    ones, ends = np.ones(len(members), dtype=np.float32), np.arange(len(members) + 1)
    return sparse.csc_array((ones, members, ends), shape=(n_populations, len(members))) @ posterior
