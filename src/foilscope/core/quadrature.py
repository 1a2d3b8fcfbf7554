"""Sums over the answers given, and the posterior of one ability on a grid (Bock and Aitkin, 1981).

With P_r(q) the chance of option r at node q, person j has

    posterior_j(q) = prior(q) * product over j's answers r of P_r(q) / marginal likelihood_j

and option r has the expected counts n_r(q), the sum of its choosers' posteriors.

Answers come as `codes` (persons, items) with a `lookup` such as `Layout.lookup`, which gives the row of a
table for each code of each item, or -1 if the cell does not count. `Choices` lists those rows, and from there
the work follows the answers given. People are handled one at a time and in strict arithmetic, so a person's
result does not depend on who else is in the block.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from foilscope.arrays import Floats, Ints
from foilscope.core.compiled import kernel
from foilscope.core.layout import N_MISSING_CODES, code_lookup, person_blocks
from foilscope.core.vectors import RUN, add, load, padded, padded_zeros, store

# A grid for a standard normal ability, where a coarse one is enough.
NODES = np.linspace(-3.6, 3.6, 25)
LOG_WEIGHTS = log_softmax(-(NODES**2) / 2)
# Nodes whose posterior is below this share of the highest are left out, in single and in double precision.
NEGLIGIBLE = {4: 1e-6, 8: 1e-12}


class Choices:
    """The rows that a block of people chose, from their `codes` and a `lookup`.

    Person j chose rows[starts[j] : starts[j + 1]].
    """

    def __init__(self, codes: Ints, lookup: Ints) -> None:
        # The kernels check no bounds, so shapes are checked before each is called.
        if codes.shape[1] != len(lookup):
            raise ValueError("the codes and the lookup differ in their items")
        self.n_persons, self._n_rows = len(codes), int(lookup.max(initial=-1)) + 1
        self.starts = np.zeros(len(codes) + 1, dtype=np.uint64)
        rows = np.empty(codes.size + 1, dtype=np.uint32)
        _list_rows(np.require(codes, np.int8, ["C", "W"]), lookup, self.starts, rows)
        n_answers = int(self.starts[-1])
        self.rows = rows[:n_answers].copy() if 2 * n_answers < len(rows) else rows

    def sum_by_person(self, table: Floats) -> Floats:
        """(persons, columns): the sum of the rows of `table` (rows, columns) that each person chose.

        The table is in single or double precision, and so is the result.
        """
        sums = np.zeros((self.n_persons, table.shape[1]), dtype=table.dtype)
        self.add_rows(padded(table), _whole_spans(sums), sums)
        return sums

    def add_rows(self, table: Floats, spans: Ints, sums: Floats) -> None:
        """Add the chosen rows of a `padded` table to `sums` (persons, columns), over each person's span."""
        if len(table) < self._n_rows or table.shape[1] < sums.shape[1] or len(sums) != self.n_persons:
            raise ValueError("the table does not fit these choices")
        _add_by_person(self.starts, self.rows, table, spans, _order(spans), sums)

    def sum_by_option(self, n_rows: int, values: Floats, spans: Ints | None = None) -> Floats:
        """(n_rows, columns): the sum of `values` (persons, columns) over the people who chose each row.

        The sum is in single precision. If the values are posteriors, the result is the expected counts, and
        their `spans` save adding the zeros.
        """
        if n_rows < self._n_rows or len(values) != self.n_persons:
            raise ValueError("the values do not fit these choices")
        sums = padded_zeros(n_rows, values.shape[1], np.float32)
        spans = _whole_spans(values) if spans is None else spans
        _add_by_option(
            self.starts, self.rows, np.require(values, np.float32, ["C", "W"]), spans, _order(spans), sums
        )
        return sums[:, : values.shape[1]]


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
        if not 0 < log_curves.shape[1] == log_priors.shape[-1]:
            raise ValueError("the curves and the prior differ in their nodes")
        self.lookup = lookup
        self._log_curves = padded(log_curves)
        self.log_priors = np.ascontiguousarray(np.atleast_2d(log_priors), dtype=log_curves.dtype)
        # A long test needs a fine grid, of which each posterior covers little. A first pass over a few
        # nodes finds that part, so an answer costs the same however fine the grid is.
        n_nodes = log_curves.shape[1]
        self._coarse = None
        if n_nodes > 2 * RUN:
            self._coarse_nodes = np.linspace(0, n_nodes - 1, RUN).round().astype(np.int64)
            tables = (table[:, self._coarse_nodes] for table in (log_curves, self.log_priors))
            self._coarse = GridModel(lookup, *tables)

    def posterior(self, answers: Ints | Choices, populations: Ints | None = None) -> Posterior:
        """For a block of people, given as codes or as choices. `populations` (persons,) picks priors."""
        choices = answers if isinstance(answers, Choices) else Choices(answers, self.lookup)
        if populations is None:
            populations = np.zeros(choices.n_persons, dtype=np.int64)
        joint = self.log_priors.take(populations, axis=0)
        if self._coarse is None:
            spans = _whole_spans(joint)
        else:
            coarse_spans = self._coarse.posterior(choices, populations).spans
            neighbours = np.clip(coarse_spans - np.array([1, 0]), 0, RUN - 1)
            spans = self._coarse_nodes[neighbours] + np.array([0, 1])
        choices.add_rows(self._log_curves, spans, joint)
        log_likelihoods = np.empty(choices.n_persons)
        _normalise(joint, spans, float(np.log(NEGLIGIBLE[joint.itemsize])), log_likelihoods)
        return Posterior(joint, log_likelihoods, spans)


def sum_by_person(codes: Ints, lookup: Ints, table: Floats) -> Floats:
    """`Choices.sum_by_person` for any number of people."""
    return np.concatenate(
        [Choices(codes[rows], lookup).sum_by_person(table) for rows in person_blocks(codes)]
    )


def sum_by_option(
    codes: Ints, lookup: Ints, n_rows: int, values: Floats, spans: Ints | None = None
) -> Floats:
    """`Choices.sum_by_option` for a block of people whose choices are needed only once."""
    return Choices(codes, lookup).sum_by_option(n_rows, values, spans)


def log_likelihoods(choices: Ints, log_curves: Floats) -> Floats:
    """(persons, nodes): the sum over answered items of the chosen option's log curve.

    `choices` is (persons, items), negative for no answer, and `log_curves` is (items, options, nodes).
    """
    n_items, n_options, n_nodes = log_curves.shape
    lookup = code_lookup(np.arange(n_items) * n_options, np.full(n_items, n_options))
    return sum_by_person(choices, lookup, log_curves.reshape(-1, n_nodes).astype(float, copy=False))


def _whole_spans(values: Floats) -> Ints:
    spans = np.zeros((len(values), 2), dtype=np.int64)
    spans[:, 1] = values.shape[1]
    return spans


def _order(spans: Ints) -> Ints:
    """People in order of ability, so that the part of a table in use stays in the cache."""
    return np.argsort(spans[:, 0].astype(np.int16), kind="stable")


# In the kernels, indices are unsigned. Numba then leaves out the test for a negative index, which would
# keep a loop from using vector registers.


@kernel
def _list_rows(codes: Ints, lookup: Ints, starts: Ints, rows: Ints) -> None:
    """Every cell's row is written, and overwritten if it does not count. That is faster than a branch."""
    n_answers, unknown_code = 0, np.uint64(lookup.shape[1] - 1)
    for person in range(len(codes)):
        for item in range(codes.shape[1]):
            column = np.uint64(codes[person, item] + N_MISSING_CODES)
            row = lookup[item, column if column < unknown_code else unknown_code]
            rows[np.uint64(n_answers)] = row
            n_answers += row >= 0
        starts[person + 1] = n_answers


@kernel
def _first_run(first: int, last: int, width: int) -> int:
    """Where the runs over a span of nodes start: at a multiple of 8, and early enough to end in `width`."""
    start = first // 8 * 8
    latest = width - (last - start + RUN - 1) // RUN * RUN
    return start if start < latest else latest


@kernel
def _add_by_person(starts: Ints, rows: Ints, table: Floats, spans: Ints, order: Ints, sums: Floats) -> None:
    # The first row stays zero, and the second takes one run of a person's sums.
    work = np.zeros((2, RUN), table.dtype)
    for person in order:
        first, last = spans[person, 0], spans[person, 1]
        for node in range(_first_run(first, last, table.shape[1]), last, RUN):
            total = load(work, 0, 0)
            for answer in range(starts[person], starts[person + 1]):
                total = add(total, load(table, rows[answer], node))
            store(work, 1, 0, total)
            for place in range(RUN if node + RUN < last else last - node):
                sums[person, np.uint64(node + place)] += work[1, place]


@kernel
def _add_by_option(starts: Ints, rows: Ints, values: Floats, spans: Ints, order: Ints, sums: Floats) -> None:
    work = np.zeros((2, RUN), np.float32)
    for person in order:
        first, last = spans[person, 0], spans[person, 1]
        for node in range(_first_run(first, last, sums.shape[1]), last, RUN):
            if node + RUN <= values.shape[1]:
                own = load(values, person, node)
            else:
                # A whole run would reach into the next person's values.
                store(work, 1, 0, load(work, 0, 0))
                for place in range(last - node):
                    work[1, place] = values[person, np.uint64(node + place)]
                own = load(work, 1, 0)
            for answer in range(starts[person], starts[person + 1]):
                store(sums, rows[answer], node, add(load(sums, rows[answer], node), own))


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
