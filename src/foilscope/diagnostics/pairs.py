"""What the two-way table of each pair of items says: its entropies, and its fit to local independence.

Results run over the pairs in the order of `np.triu_indices`. Pairs that nobody answered cost next to nothing.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from foilscope.arrays import Floats, Ints
from foilscope.core.layout import Layout
from foilscope.core.pairs import pair_counts
from foilscope.curves import CurveModel, shares_of_nodes
from foilscope.diagnostics.strata import ability_model
from foilscope.parallel import block_threads

# The expected tables are smooth in ability, so about this many of a model's nodes are enough for them.
_N_NODES = 16
# Steps of iterative proportional fitting. The margins nearly agree from the start, so a few are enough.
_RAKING_STEPS = 4
_PERSONS_AT_ONCE = 20_000
# The multiples of this number, less their whole parts, fill (0, 1) as evenly as any sequence can.
_GOLDEN_RATIO = (1 + 5**0.5) / 2
# Added to a count before its logarithm, so that 0 log 0 is 0.
_TINY = 1e-30


class _Tables(NamedTuple):
    """One item's tables with those later items that have equally many options.

    later   (later,) their places
    rows    (their options, later) their options' rows in the layout
    pairs   (later,) each pair's place among all pairs
    counts  (its options, their options, later)
    """

    later: Ints
    rows: Ints
    pairs: Ints
    counts: Floats


def _tables_of(item: int, layout: Layout, counts: Floats) -> Iterator[_Tables]:
    """An item's tables with all later items that someone answered too, from `counts` (rows, rows)."""
    own = counts[layout.rows(item)]
    is_met = np.add.reduceat(own.sum(axis=0), layout.starts) > 0
    n_earlier_pairs = item * (2 * len(layout.items) - item - 1) // 2
    for group in layout.groups:
        kept = (group.items > item) & is_met[group.items]
        if kept.any():
            later, rows = group.items[kept], group.rows[kept].T
            yield _Tables(
                later, rows, n_earlier_pairs + later - item - 1, own.take(rows, axis=1).astype(float)
            )


def _n_pairs(layout: Layout) -> int:
    return len(layout.items) * (len(layout.items) - 1) // 2


def entropies(layout: Layout, counts: Floats) -> tuple[Floats, dict[str, np.ndarray]]:
    """Each item's entropy, and each pair's people, joint entropy and mutual information, in nats.

    `counts` (rows, rows) is the table of `pair_counts`. Counts c that sum to n have the entropy
    H = log n - sum(c log c) / n, and a pair's mutual information is H(first) + H(second) - H(joint).
    """
    sums = np.zeros((4, _n_pairs(layout)))

    def add_up(item: int) -> None:
        for tables in _tables_of(item, layout, counts):
            first, second = tables.counts.sum(axis=1), tables.counts.sum(axis=0)
            terms = (first, _c_log_c(tables.counts).sum(axis=0), _c_log_c(first), _c_log_c(second))
            sums[:, tables.pairs] = [term.sum(axis=0) for term in terms]

    with block_threads() as mapper:
        list(mapper(add_up, range(len(layout.items))))
    people = sums[0]
    joint, first, second = _entropy(people, sums[1:])
    mutual = np.maximum(first + second - joint, 0)
    choosers = counts.diagonal().astype(float)
    entropy = _entropy(layout.item_sums(choosers), layout.item_sums(_c_log_c(choosers)))
    return entropy, {"people": people.astype(int), "joint_entropy": joint, "mutual_information": mutual}


def _c_log_c(counts: Floats) -> Floats:
    return counts * np.log(counts + _TINY)


def _entropy(people: Floats, c_log_c: Floats) -> Floats:
    people = np.where(people > 0, people, np.nan)
    return np.maximum(np.log(people) - c_log_c / people, 0)


def deviances(
    model: CurveModel, codes: Ints, band: tuple[float, float], counts: Floats | None = None
) -> Floats:
    """(3, pairs): the people, the degrees of freedom, and G² against independence given ability.

    model   the curves, without blanks
    codes   (persons, items) the answers
    band    the percentiles of ability between which people count
    counts  the table of `pair_counts`, if it is at hand and the band holds everyone

    With N(q) the people at node q who answered both items, options a and b are expected together
    sum over q of N(q) P(a | q) P(b | q) times.
    """
    layout, stride = model.layout, max(len(model.nodes) // (_N_NODES - 1), 1)
    prior = model.weights[::stride] / model.weights[::stride].sum()
    curves = model.probabilities(model.nodes[::stride]).astype(np.float32)
    audiences = _audiences(layout, curves, prior, codes, band)
    observed = pair_counts(codes, layout.n_options, audiences.weights) if counts is None else counts
    found = np.zeros((3, _n_pairs(layout)))

    def compare(item: int) -> None:
        for tables in _tables_of(item, layout, observed):
            people = np.add(audiences.by_pair[:, item, tables.later].T, audiences.complete, order="C")
            choosers = curves.take(tables.rows, axis=0) * people
            expected = curves[layout.rows(item)] @ choosers.reshape(-1, len(prior)).T
            found[:, tables.pairs] = _deviance(tables.counts, expected.reshape(tables.counts.shape))

    with block_threads() as mapper:
        list(mapper(compare, range(len(layout.items))))
    return found


class _Audiences(NamedTuple):
    """How many people at each node answered both of two items: the sum of the first two arrays.

    complete  (nodes,) those who answered every item
    by_pair   (nodes, items, items) the others
    weights   (persons,) the chance of being in the band; None if it holds everyone
    """

    complete: Floats
    by_pair: Floats
    weights: Floats | None


def _audiences(
    layout: Layout, curves: Floats, prior: Floats, codes: Ints, band: tuple[float, float]
) -> _Audiences:
    """A person counts by the posterior chance of being inside the band.

    A band of estimated scores would select on the very answers being tested, and so make them look dependent.
    A person with gaps counts at one node, drawn from their posterior, which saves a sum over all nodes for
    each of their pairs of items.
    """
    model = ability_model(layout, curves, np.log(prior))
    inside = shares_of_nodes(prior, np.array(band) / 100)[:, 0].astype(np.float32)
    chances, drawn = np.empty(len(codes), np.float32), np.full(len(codes), -1, np.int8)

    def place_people(start: int) -> Floats:
        rows = slice(start, start + _PERSONS_AT_ONCE)
        posteriors = model.posterior(codes[rows]).probabilities * inside
        chances[rows] = posteriors @ np.ones_like(inside)
        has_gaps = codes[rows].min(axis=1) < 0
        drawn[rows][has_gaps] = _draw_nodes(posteriors[has_gaps])
        return ~has_gaps @ posteriors

    with block_threads() as mapper:
        complete = np.sum(list(mapper(place_people, range(0, len(codes), _PERSONS_AT_ONCE))), axis=0)
    weights = None if tuple(band) == (0, 100) else chances
    n_items = codes.shape[1]
    by_pair = np.zeros((len(prior), n_items, n_items), dtype=np.float32)
    for node in np.unique(drawn[drawn >= 0]):
        rows = np.flatnonzero(drawn == node)
        # As if each item had one option, which everyone chose who answered it.
        answered = np.minimum(codes[rows], 0)
        by_pair[node] = pair_counts(
            answered, np.ones(n_items, int), None if weights is None else weights[rows]
        )
    return _Audiences(complete, by_pair, weights)


def _draw_nodes(posteriors: Floats) -> Ints:
    """(persons,) a node from each posterior (persons, nodes), which need not sum to one.

    People of like ability take evenly spread quantiles. That leaves less noise than random draws would, and
    the order of the rows does not matter.
    """
    cumulative = posteriors.cumsum(axis=1)
    ranks = cumulative.sum(axis=1).argsort().argsort()
    quantiles = (0.5 + ranks * _GOLDEN_RATIO) % 1
    return (cumulative < quantiles[:, None] * cumulative[:, -1:]).sum(axis=1)


def _deviance(observed: Floats, expected: Floats) -> tuple[Floats, Floats, Floats]:
    """The people, degrees of freedom and G² = 2 sum(observed log(observed / expected)) of each table.

    Both arrays are (options, options, tables). Only the association is on trial, so the expected table is
    first scaled to the observed margins.
    """
    first, second = observed.sum(axis=1), observed.sum(axis=0)
    expected = np.add(expected, _TINY, dtype=float)
    second_scales = np.ones_like(second)
    for _ in range(_RAKING_STEPS):
        first_scales = first / np.einsum("abt,bt->at", expected, second_scales)
        second_scales = second / np.einsum("abt,at->bt", expected, first_scales)
    ratios = (observed + _TINY) / (expected * first_scales[:, None] * second_scales + _TINY)
    deviance = 2 * np.einsum("abt,abt->t", observed, np.log(ratios))
    freedom = ((first > 0).sum(axis=0) - 1) * ((second > 0).sum(axis=0) - 1)
    return first.sum(axis=0), freedom, np.maximum(deviance, 0)
