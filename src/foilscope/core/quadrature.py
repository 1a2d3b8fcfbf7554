"""Sums over the answers given, and the posterior of one ability on a grid (Bock and Aitkin, 1981).

With P_r(q) the chance of option r at node q, person j has

    posterior_j(q) = prior(q) * product over j's answers r of P_r(q) / marginal likelihood_j

and option r has the expected counts n_r(q), the sum of its choosers' posteriors.

Answers come as `codes` (persons, items) with a `lookup` such as `Layout.lookup`, which gives the row of a
table for each code of each item, or -1 if the cell does not count. `Choices` lists those rows, and from there
the work follows the answers given. People are handled one at a time and in strict arithmetic, so a person's
result does not depend on who else is in the block.

A person's *span* is the range of nodes outside which their posterior is negligible. Sums cover only the span,
a *run* of nodes at a time; see `vectors`.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from foilscope.arrays import Codes, Floats, Indices, LogProbabilities, Probabilities
from foilscope.core.compiled import kernel
from foilscope.core.layout import N_MISSING_CODES, code_lookup, person_blocks
from foilscope.core.vectors import RUN, add, load, padded, padded_zeros, store

# A grid for a standard normal ability, where a coarse one is enough.
NODES = np.linspace(-3.6, 3.6, 25)
LOG_WEIGHTS = log_softmax(-(NODES**2) / 2)
# Nodes whose posterior is below this share of the highest are left out. The keys are the bytes of a number,
# for single and for double precision.
_NEGLIGIBLE = {4: 1e-6, 8: 1e-12}
# A run of nodes starts at a multiple of this, where it is loaded fastest.
_ALIGNMENT = 8


class Choices:
    """The rows that a block of people chose. Person j chose rows[starts[j] : starts[j + 1]].

    codes   (persons, items) their answers
    lookup  (items, codes) the row of each code, or -1
    """

    def __init__(self, codes: Codes, lookup: Indices) -> None:
        # The kernels check no bounds, so shapes are checked before each is called.
        if codes.shape[1] != len(lookup):
            raise ValueError("the codes and the lookup differ in their items")
        self.n_persons = len(codes)
        self._n_rows = int(lookup.max(initial=-1)) + 1
        self.starts = np.zeros(len(codes) + 1, dtype=np.uint64)
        self.rows = np.empty(codes.size + 1, dtype=np.uint32)
        _list_rows(np.require(codes, np.int8, ["C", "W"]), lookup, self.starts, self.rows)

        # Where most cells are empty, a copy gives their memory back.
        n_answers = int(self.starts[-1])
        if n_answers < len(self.rows) / 2:
            self.rows = self.rows[:n_answers].copy()

    def sum_by_person(self, table: Floats) -> Floats:
        """Add up the rows of `table` (rows, columns) that each person chose, to (persons, columns).

        The table is in single or double precision, and so is the result.
        """
        sums = np.zeros((self.n_persons, table.shape[1]), dtype=table.dtype)
        self.add_rows(padded(table), _whole_spans(sums), sums)
        return sums

    def add_rows(self, table: Floats, spans: Indices, sums: Floats) -> None:
        """Add the chosen rows of a `padded` `table` to `sums` (persons, columns), over each one's `spans`."""
        if len(table) < self._n_rows or table.shape[1] < sums.shape[1] or len(sums) != self.n_persons:
            raise ValueError("the table does not fit these choices")
        _add_by_person(self.starts, self.rows, table, spans, _by_ability(spans), sums)

    def sum_by_option(self, n_rows: int, values: Floats, spans: Indices | None = None) -> Floats:
        """Add up some values over the people who chose each row, to (rows, columns) in single precision.

        n_rows  the number of rows in all
        values  (persons, columns). If they are posteriors, the result is the expected counts
        spans   (persons, 2) the columns outside which a person's values are zero, which saves adding those
        """
        if n_rows < self._n_rows or len(values) != self.n_persons:
            raise ValueError("the values do not fit these choices")
        if spans is None:
            spans = _whole_spans(values)
        n_columns = values.shape[1]
        sums = padded_zeros(n_rows, n_columns, np.float32)
        values = np.require(values, np.float32, ["C", "W"])
        _add_by_option(self.starts, self.rows, values, spans, _by_ability(spans), sums)
        return sums[:, :n_columns]


class Posterior(NamedTuple):
    """The posteriors of a block of people.

    probabilities    (persons, nodes)
    log_likelihoods  (persons,) the log of each marginal likelihood, in nats
    spans            (persons, 2) the first node and the one past the last; outside them the posterior is zero
    """

    probabilities: Probabilities
    log_likelihoods: LogProbabilities
    spans: Indices


class GridModel:
    """Option curves on a grid, ready to give posteriors.

    lookup      (items, codes) the row of `log_curves` for each code
    log_curves  (rows, nodes) log P_r(q). Its type, single or double precision, is that of the posteriors.
    log_priors  (nodes,), or (populations, nodes)
    """

    def __init__(self, lookup: Indices, log_curves: LogProbabilities, log_priors: LogProbabilities) -> None:
        n_nodes = log_curves.shape[1]
        if not n_nodes or log_priors.shape[-1] != n_nodes:
            raise ValueError("the curves and the prior differ in their nodes")
        self.lookup = lookup
        self.log_priors = np.ascontiguousarray(np.atleast_2d(log_priors), dtype=log_curves.dtype)
        self._log_curves = padded(log_curves)

        # A long test needs a fine grid, of which each posterior covers little. A first pass over a few
        # nodes finds that part, so an answer costs the same however fine the grid is.
        self._coarse = None
        if n_nodes > 2 * RUN:
            nodes = np.linspace(0, n_nodes - 1, RUN).round().astype(np.int64)
            self._coarse_nodes = nodes
            self._coarse = GridModel(lookup, log_curves[:, nodes], self.log_priors[:, nodes])

    def posterior(self, answers: Codes | Choices, populations: Indices | None = None) -> Posterior:
        """Return the module's posterior_j(q) for a block of people.

        answers      their codes (persons, items), or their choices
        populations  (persons,) each one's row of the priors, by default the first
        """
        choices = answers if isinstance(answers, Choices) else Choices(answers, self.lookup)
        if populations is None:
            populations = np.zeros(choices.n_persons, dtype=np.int64)
        densities = self.log_priors.take(populations, axis=0)
        spans = _whole_spans(densities)
        if self._coarse is not None:
            # The fine span reaches to the first coarse node on either side that is negligible.
            first, past_last = self._coarse.posterior(choices, populations).spans.T
            spans[:, 0] = self._coarse_nodes[np.maximum(first - 1, 0)]
            spans[:, 1] = self._coarse_nodes[np.minimum(past_last, RUN - 1)] + 1

        choices.add_rows(self._log_curves, spans, densities)
        log_likelihoods = np.empty(choices.n_persons)
        log_negligible = float(np.log(_NEGLIGIBLE[densities.itemsize]))
        _normalise(densities, spans, log_negligible, log_likelihoods)
        return Posterior(densities, log_likelihoods, spans)


def sum_by_person(codes: Codes, lookup: Indices, table: Floats) -> Floats:
    """Return `Choices(codes, lookup).sum_by_person(table)`, working in blocks of people to bound memory."""
    by_block = [Choices(codes[rows], lookup).sum_by_person(table) for rows in person_blocks(codes)]
    return np.concatenate(by_block)


def log_likelihoods(choices: Codes, log_curves: LogProbabilities) -> LogProbabilities:
    """Return the sum over answered items of the chosen option's log curve, as (persons, nodes).

    choices     (persons, items) negative for no answer
    log_curves  (items, options, nodes)
    """
    n_items, n_options, n_nodes = log_curves.shape
    starts = np.arange(n_items) * n_options
    lookup = code_lookup(starts, np.full(n_items, n_options))
    table = log_curves.reshape(-1, n_nodes).astype(float, copy=False)
    return sum_by_person(choices, lookup, table)


def _whole_spans(values: Floats) -> Indices:
    """Return spans that cover all the columns of `values` (persons, columns)."""
    spans = np.zeros((len(values), 2), dtype=np.int64)
    spans[:, 1] = values.shape[1]
    return spans


def _by_ability(spans: Indices) -> Indices:
    """Order people by where their spans start, so that the part of a table in use stays in the cache."""
    return np.argsort(spans[:, 0].astype(np.int16), kind="stable")


# In the kernels, indices are unsigned. Numba then leaves out the test for a negative index, which would
# keep a loop from using vector registers.


@kernel
def _list_rows(codes: Codes, lookup: Indices, starts: Indices, rows: Indices) -> None:
    """Fill the `starts` and `rows` of `Choices`."""
    unknown_code = np.uint64(lookup.shape[1] - 1)
    n_answers = 0
    for person in range(len(codes)):
        for item in range(codes.shape[1]):
            column = np.uint64(codes[person, item] + N_MISSING_CODES)
            row = lookup[item, column if column < unknown_code else unknown_code]
            # Every cell's row is written, and overwritten if it does not count. That is faster than a branch.
            rows[np.uint64(n_answers)] = row
            n_answers += row >= 0
        starts[person + 1] = n_answers


@kernel
def _first_run(first: int, last: int, width: int) -> int:
    """Return where the runs over a span of nodes start: aligned, and early enough to end within `width`."""
    start = first // _ALIGNMENT * _ALIGNMENT
    n_runs = (last - start + RUN - 1) // RUN
    latest = width - n_runs * RUN
    return start if start < latest else latest


@kernel
def _add_by_person(
    starts: Indices, rows: Indices, table: Floats, spans: Indices, order: Indices, sums: Floats
) -> None:
    """Add each person's rows of the `table` to their `sums`, a run of nodes at a time."""
    # The first row stays zero, and the second takes one run of a person's sums.
    buffer = np.zeros((2, RUN), table.dtype)
    for person in order:
        first = spans[person, 0]
        last = spans[person, 1]
        for node in range(_first_run(first, last, table.shape[1]), last, RUN):
            total = load(buffer, 0, 0)
            for answer in range(starts[person], starts[person + 1]):
                total = add(total, load(table, rows[answer], node))
            store(buffer, 1, 0, total)
            for offset in range(RUN if node + RUN < last else last - node):
                sums[person, np.uint64(node + offset)] += buffer[1, offset]


@kernel
def _add_by_option(
    starts: Indices, rows: Indices, values: Floats, spans: Indices, order: Indices, sums: Floats
) -> None:
    """Add each person's `values` to the `sums` of the rows that they chose, a run of nodes at a time."""
    buffer = np.zeros((2, RUN), np.float32)
    for person in order:
        first = spans[person, 0]
        last = spans[person, 1]
        for node in range(_first_run(first, last, sums.shape[1]), last, RUN):
            if node + RUN <= values.shape[1]:
                run = load(values, person, node)
            else:
                # A whole run would reach into the next person's values, so it is padded with zeros.
                store(buffer, 1, 0, load(buffer, 0, 0))
                for offset in range(last - node):
                    buffer[1, offset] = values[person, np.uint64(node + offset)]
                run = load(buffer, 1, 0)
            for answer in range(starts[person], starts[person + 1]):
                row = rows[answer]
                store(sums, row, node, add(load(sums, row, node), run))


@kernel
def _exp(x: float) -> float:
    """Return e^x for -40 < x <= 0, to about 1e-13, as the Taylor series of e^(x / 256) squared eight times.

    Unlike the C library's, it vectorises.
    """
    r = x * (1 / 256)
    series = 1 / 40320 + r * (1 / 362880)
    series = 1 / 720 + r * (1 / 5040 + r * series)
    series = 1 / 24 + r * (1 / 120 + r * series)
    series = 1 / 2 + r * (1 / 6 + r * series)
    power = 1 + r * (1 + r * series)
    for _ in range(8):
        power *= power
    return power


@kernel
def _normalise(
    densities: Floats, spans: Indices, log_negligible: float, log_likelihoods: LogProbabilities
) -> None:
    """Turn log `densities` (persons, nodes) into posteriors in place, and fill in their `log_likelihoods`.

    Each of the `spans` is narrowed to the nodes within `log_negligible` of the person's highest.
    """
    heights = np.empty(densities.shape[1])
    for person in range(len(densities)):
        first = spans[person, 0]
        last = spans[person, 1]
        highest = densities[person, first]
        for node in range(np.uint64(first), np.uint64(last)):
            density = densities[person, node]
            highest = density if density > highest else highest
        while densities[person, first] < highest + log_negligible:
            first += 1
        while densities[person, last - 1] < highest + log_negligible:
            last -= 1
        spans[person, 0] = first
        spans[person, 1] = last

        # The sum has a loop of its own, since its fixed order would keep the exponentials from vectorising.
        for node in range(np.uint64(first), np.uint64(last)):
            log_height = np.float64(densities[person, node] - highest)
            heights[node] = _exp(log_height if log_height > log_negligible else log_negligible)
        total = 0.0
        for node in range(np.uint64(first), np.uint64(last)):
            total += heights[node]

        for node in range(densities.shape[1]):
            densities[person, node] = 0
        scale = 1 / total
        for node in range(np.uint64(first), np.uint64(last)):
            densities[person, node] = heights[node] * scale
        log_likelihoods[person] = highest + np.log(total)
