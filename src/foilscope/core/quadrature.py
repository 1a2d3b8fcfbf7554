"""Sums over the answers given, and the posterior of one ability on a grid (Bock and Aitkin, 1981).

With P_r(q) the chance of option r at node q, person j has

    posterior_j(q) = prior(q) * product over j's answers r of P_r(q) / marginal likelihood_j

and option r has the expected counts n_r(q), the sum of its choosers' posteriors.

Every function reads `codes` (persons, items) through a `lookup` such as `Layout.lookup`, which gives the row
of a table for each code of each item, or -1 if the cell does not count. Such a cell costs one look-up, and
the rest of the work follows the answers given. People are handled one at a time and in strict arithmetic, so
a person's result does not depend on who else is in the block.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_softmax

from foilscope.arrays import Floats, Ints
from foilscope.core.compiled import kernel
from foilscope.core.layout import N_MISSING_CODES, code_lookup

# A grid for a standard normal ability, where a coarse one is enough.
NODES = np.linspace(-3.6, 3.6, 25)
LOG_WEIGHTS = log_softmax(-(NODES**2) / 2)
# The nodes that one turn of a compiled loop handles. A run of nodes is fastest as a multiple of this.
VECTOR_NODES = 32


class Posterior(NamedTuple):
    """The posteriors of a block of people.

    probabilities    (persons, nodes)
    log_likelihoods  (persons,) the log of each marginal likelihood, in nats
    spans            (persons, 2) the first node and the one past the last; outside them the posterior is zero
    """

    probabilities: Floats
    log_likelihoods: Floats
    spans: Ints


class GridModel:
    """Option curves on a grid, ready to give posteriors.

    lookup      (items, codes) the row of `log_curves` for each code
    log_curves  (rows, nodes) log P_r(q). Its type, single or double precision, is that of the posteriors.
    log_priors  (nodes,), or (populations, nodes)
    """

    def __init__(self, lookup: Ints, log_curves: Floats, log_priors: Floats) -> None:
        self.lookup = lookup
        self.log_curves = np.ascontiguousarray(log_curves)
        self.log_priors = np.ascontiguousarray(np.atleast_2d(log_priors), dtype=log_curves.dtype)
        # A long test needs a fine grid, of which each posterior covers little. A first pass over a few
        # nodes finds that part, so an answer costs the same however fine the grid is.
        n_nodes = log_curves.shape[1]
        self._coarse = None
        if n_nodes > 2 * VECTOR_NODES:
            self._coarse_nodes = np.linspace(0, n_nodes - 1, VECTOR_NODES).round().astype(np.int64)
            tables = (table[:, self._coarse_nodes] for table in (self.log_curves, self.log_priors))
            self._coarse = GridModel(lookup, *tables)

    def posterior(self, codes: Ints, populations: Ints | None = None) -> Posterior:
        """For a block of `codes` (persons, items). `populations` (persons,) picks each person's prior."""
        codes = _as_codes(codes)
        if populations is None:
            populations = np.zeros(len(codes), dtype=np.int64)
        joint = self.log_priors.take(populations, axis=0)
        if self._coarse is None:
            spans = _whole_spans(joint)
        else:
            coarse_spans = self._coarse.posterior(codes, populations).spans
            neighbours = np.clip(coarse_spans - [1, 0], 0, VECTOR_NODES - 1)
            spans = self._coarse_nodes[neighbours] + [0, 1]
        _add_by_person(codes, self.lookup, self.log_curves, spans, joint)
        log_likelihoods = np.empty(len(codes))
        _normalise(joint, spans, float(np.log(np.finfo(joint.dtype).eps)), log_likelihoods)
        return Posterior(joint, log_likelihoods, spans)


def sum_by_person(codes: Ints, lookup: Ints, table: Floats) -> Floats:
    """(persons, columns): the sum of the rows of `table` (rows, columns) that each person chose.

    The table is in single or double precision, and so is the result.
    """
    sums = np.zeros((len(codes), table.shape[1]), dtype=table.dtype)
    _add_by_person(_as_codes(codes), lookup, np.require(table, None, "CW"), _whole_spans(sums), sums)
    return sums


def sum_by_option(
    codes: Ints, lookup: Ints, n_rows: int, values: Floats, spans: Ints | None = None
) -> Floats:
    """(n_rows, columns): the sum of `values` (persons, columns) over the people who chose each option.

    The sum is in single precision, so give it a block of people at a time. If the values are posteriors,
    the result is the expected counts, and their `spans` save adding the zeros.
    """
    sums = np.zeros((n_rows, values.shape[1]), dtype=np.float32)
    values = np.require(values, np.float32, "CW")
    _add_by_option(_as_codes(codes), lookup, values, _whole_spans(values) if spans is None else spans, sums)
    return sums


def log_likelihoods(choices: Ints, log_curves: Floats) -> Floats:
    """(persons, nodes): the sum over answered items of the chosen option's log curve.

    `choices` is (persons, items), negative for no answer, and `log_curves` is (items, options, nodes).
    """
    n_items, n_options, n_nodes = log_curves.shape
    lookup = code_lookup(np.arange(n_items) * n_options, np.full(n_items, n_options))
    return sum_by_person(choices, lookup, log_curves.reshape(-1, n_nodes).astype(float, copy=False))


def _as_codes(codes: Ints) -> Ints:
    """One memory layout, so that each kernel is compiled once."""
    return np.require(codes, np.int8, "CW")


def _whole_spans(values: Floats) -> Ints:
    spans = np.zeros((len(values), 2), dtype=np.int64)
    spans[:, 1] = values.shape[1]
    return spans


# In the kernels, indices are unsigned. Numba then leaves out the test for a negative index, which would keep
# a loop from using vector registers.


@kernel
def _chosen_rows(codes: Ints, person: int, lookup: Ints, rows: Ints) -> int:
    """Write the rows of one person's answers to the start of `rows`, and return their number."""
    n_answers, unknown_code = 0, np.uint64(lookup.shape[1] - 1)
    for item in range(codes.shape[1]):
        column = np.uint64(codes[np.uint64(person), item] + N_MISSING_CODES)
        row = lookup[item, column if column < unknown_code else unknown_code]
        rows[np.uint64(n_answers)] = row
        n_answers += row >= 0
    return n_answers


@kernel
def _widened(first: int, last: int, n_nodes: int) -> tuple[Any, Any]:
    """A span of nodes, grown to a multiple of `VECTOR_NODES` as far as the grid allows."""
    width = (last - first + VECTOR_NODES - 1) // VECTOR_NODES * VECTOR_NODES
    last = first + width if first + width < n_nodes else n_nodes
    return np.uint64(last - width if last > width else 0), np.uint64(last)


@kernel
def _add_by_person(codes: Ints, lookup: Ints, table: Floats, spans: Ints, sums: Floats) -> None:
    rows = np.empty(codes.shape[1], np.uint32)
    for person in range(len(codes)):
        n_answers = _chosen_rows(codes, person, lookup, rows)
        first, last = _widened(spans[person, 0], spans[person, 1], table.shape[1])
        # Four answers at a time save three of every four trips to the sums.
        for four in range(n_answers // 4):
            a, b, c, d = rows[4 * four], rows[4 * four + 1], rows[4 * four + 2], rows[4 * four + 3]
            for node in range(first, last):
                sums[person, node] += (table[a, node] + table[b, node]) + (table[c, node] + table[d, node])
        for answer in range(n_answers // 4 * 4, n_answers):
            row = rows[answer]
            for node in range(first, last):
                sums[person, node] += table[row, node]


@kernel
def _add_by_option(codes: Ints, lookup: Ints, values: Floats, spans: Ints, sums: Floats) -> None:
    rows = np.empty(codes.shape[1], np.uint32)
    for person in range(len(codes)):
        n_answers = _chosen_rows(codes, person, lookup, rows)
        first, last = _widened(spans[person, 0], spans[person, 1], values.shape[1])
        for answer in range(n_answers):
            row = rows[answer]
            for node in range(first, last):
                sums[row, node] += values[person, node]


@kernel
def _exp(x: float) -> float:
    """e^x for -40 < x <= 0, to about 1e-13, as (e^(x / 256))^256. Unlike the C library's, it vectorises."""
    r = x * (1 / 256)
    series = 1 / 120 + r * (1 / 720 + r * (1 / 5040 + r * (1 / 40320 + r * (1 / 362880))))
    power = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * series))))
    for _ in range(8):
        power *= power
    return power


@kernel
def _normalise(joint: Floats, spans: Ints, log_negligible: float, log_likelihoods: Floats) -> None:
    """Turn log densities into posteriors in place, and narrow each span to the nodes that matter."""
    heights = np.empty(joint.shape[1])
    for person in range(len(joint)):
        first, last = spans[person, 0], spans[person, 1]
        top = joint[person, first]
        for node in range(np.uint64(first), np.uint64(last)):
            top = joint[person, node] if joint[person, node] > top else top
        while joint[person, first] < top + log_negligible:
            first += 1
        while joint[person, last - 1] < top + log_negligible:
            last -= 1
        spans[person, 0], spans[person, 1] = first, last

        for node in range(np.uint64(first), np.uint64(last)):
            below_top = np.float64(joint[person, node] - top)
            heights[node] = _exp(below_top if below_top > log_negligible else log_negligible)
        total = 0.0
        for node in range(np.uint64(first), np.uint64(last)):
            total += heights[node]
        for node in range(joint.shape[1]):
            joint[person, node] = 0
        scale = 1 / total
        for node in range(np.uint64(first), np.uint64(last)):
            joint[person, node] = heights[node] * scale
        log_likelihoods[person] = top + np.log(total)
