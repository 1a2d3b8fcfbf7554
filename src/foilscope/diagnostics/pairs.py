"""The two-way tables of all pairs of items: their entropies, and their fit to independence given the score.

Results run over the pairs in the order of `np.triu_indices`. Pairs that nobody answered cost next to nothing.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from foilscope.arrays import Floats, Ints
from foilscope.core.layout import Layout
from foilscope.curves import CurveModel
from foilscope.curves.density import shares_of_nodes

PRODUCT_PEOPLE = 4_096
EXPOSURE_PEOPLE = 16_384
# With a smaller share of ones than this among the one-hot answers, counting them beats a dense product.
SPARSE_SHARE = 0.08
NEGLIGIBLE = 1e-4
MARGIN_SWEEPS = 4
TINY = 1e-30


def cross_counts(layout: Layout, codes: Ints, weights: Floats | None = None) -> Floats:
    """How many chose both of two options: (rows, rows), valid on and above the diagonal."""
    counts = np.zeros((layout.n_rows, layout.n_rows), dtype=np.float32 if len(codes) < 2**24 else float)
    is_sparse = np.count_nonzero(layout.counted(codes)) < SPARSE_SHARE * len(codes) * layout.n_rows
    size = EXPOSURE_PEOPLE if is_sparse else PRODUCT_PEOPLE
    for start in range(0, len(codes), size):
        chosen = layout.one_hot(codes[start : start + size], np.float32)
        scales = None if weights is None else weights[start : start + size].astype(np.float32)
        if is_sparse:
            _add_sparsely(counts, chosen, scales)
        else:
            dense = chosen.toarray() if scales is None else chosen.toarray() * np.sqrt(scales)[:, None]
            counts += dense.T @ dense
    return counts


def _add_sparsely(counts: Floats, chosen: sparse.csr_array, scales: Floats | None) -> None:
    """An option's row is the sum of its choosers' answers: laid end to end, `toarray` adds them up."""
    choosers, n_rows = chosen.tocsc(), len(counts)
    if scales is not None:
        chosen.data = scales.repeat(np.diff(chosen.indptr))
    for start in range(0, n_rows, 16):
        if start % 512 == 0:
            left, later = start, chosen[:, start:]
        ends = choosers.indptr[start : start + 17]
        sheets = later[choosers.indices[ends[0] : ends[-1]]]
        joined = (sheets.data, sheets.indices, sheets.indptr[ends - ends[0]])
        counts[start : start + 16, left:] += sparse.csr_array(
            joined, (len(ends) - 1, n_rows - left)
        ).toarray()


class _Strip(NamedTuple):
    """One item's `tables` (its M, their M, later) with `later` items, whose `rows` are (M, later)."""

    item: int
    later: Ints
    rows: Ints
    pairs: Ints
    tables: Floats


def _strips(layout: Layout, counts: Floats) -> Iterator[_Strip]:
    n_items = len(layout.items)
    for item in range(n_items - 1):
        own, earlier_pairs = counts[layout.rows(item)], item * (2 * n_items - item - 1) // 2
        met = np.add.reduceat(own.sum(axis=0), layout.starts) > 0
        for group in layout.groups:
            kept = (group.items > item) & met[group.items]
            if kept.any():
                later, rows = group.items[kept], group.rows[kept].T
                tables = own.take(rows, axis=1).astype(float)
                yield _Strip(item, later, rows, earlier_pairs + later - item - 1, tables)


def _n_pairs(layout: Layout) -> int:
    return len(layout.items) * (len(layout.items) - 1) // 2


def _log_terms(counts: Floats) -> Floats:
    return counts * np.log(counts + TINY)


def _entropy(people: Floats, terms: Floats) -> Floats:
    """From the total n and the sum of count x log count; missing if there is nobody."""
    people = np.where(people > 0, people, np.nan)
    return np.maximum(np.log(people) - terms / people, 0)


def entropies(layout: Layout, counts: Floats) -> tuple[Floats, dict[str, Floats]]:
    """Each item's entropy, and each pair's people, joint entropy and mutual information."""
    people, cells, firsts, seconds = sums = np.zeros((4, _n_pairs(layout)))
    for strip in _strips(layout, counts):
        first, second = strip.tables.sum(axis=1), strip.tables.sum(axis=0)
        terms = (first, _log_terms(strip.tables).sum(axis=0), _log_terms(first), _log_terms(second))
        sums[:, strip.pairs] = [part.sum(axis=0) for part in terms]
    joint = _entropy(people, cells)
    mutual = np.maximum(_entropy(people, firsts) + _entropy(people, seconds) - joint, 0)
    own = counts.diagonal().astype(float)
    entropy = _entropy(layout.item_sums(own), layout.item_sums(_log_terms(own)))
    return entropy, {"people": people.astype(int), "joint_entropy": joint, "mutual_information": mutual}


class _Exposure(NamedTuple):
    """The expected number at each node who answered both of two items; and each person's weight.

    Those who answered all are in `everywhere` (nodes,), and the rest in `by_pair` (nodes, items, items).
    """

    everywhere: Floats
    by_pair: Floats
    weights: Floats


def _exposure(model: CurveModel, codes: Ints, inside: Floats) -> _Exposure:
    """A person counts by the posterior chance of being `inside` the band.

    A band of estimated scores would select on the very answers being tested, and so make them look dependent.
    """
    by_pair = np.zeros((len(model.nodes), codes.shape[1], codes.shape[1]), dtype=np.float32)
    everywhere, weights = np.zeros(len(model.nodes)), []
    for start in range(0, len(codes), EXPOSURE_PEOPLE):
        block = codes[start : start + EXPOSURE_PEOPLE]
        posterior = np.concatenate([part for _, part in model.posteriors(block)]) * inside.astype(np.float32)
        weights.append(posterior.sum(axis=1))
        complete = (block >= 0).all(axis=1)
        everywhere += posterior[complete].sum(axis=0, dtype=float)
        answered = block[~complete] >= 0
        for node, shares in enumerate(posterior[~complete].T):
            if (near := shares > NEGLIGIBLE).any():
                weighted = answered[near] * np.sqrt(shares[near, None])
                by_pair[node] += weighted.T @ weighted
    return _Exposure(everywhere.astype(np.float32), by_pair, np.concatenate(weights))


def deviances(
    model: CurveModel, codes: Ints, band: tuple[float, float], counts: Floats | None = None
) -> Floats:
    """For each pair: people, degrees of freedom, and G² against independence given the score.

    `counts` may hand in `cross_counts` if the band holds everyone.
    """
    model = replace(model, nodes=model.nodes[::4], weights=model.weights[::4] / model.weights[::4].sum())
    layout, probabilities = model.layout, model.probabilities(model.nodes).astype(np.float32)
    exposure = _exposure(model, codes, shares_of_nodes(model.weights, np.array(band) / 100)[:, 0])
    found = np.zeros((3, _n_pairs(layout)))
    for strip in _strips(layout, cross_counts(layout, codes, exposure.weights) if counts is None else counts):
        choosers = probabilities.take(strip.rows, axis=0)
        choosers *= np.add(exposure.by_pair[:, strip.item, strip.later].T, exposure.everywhere, order="C")
        expected = probabilities[layout.rows(strip.item)] @ choosers.reshape(-1, len(model.nodes)).T
        found[:, strip.pairs] = _deviance(strip.tables, expected.reshape(strip.tables.shape).astype(float))
    return found


def _deviance(tables: Floats, expected: Floats) -> tuple[Floats, Floats, Floats]:
    first, second = tables.sum(axis=1), tables.sum(axis=0)
    expected, across = expected + TINY, np.ones_like(second)
    for _ in range(MARGIN_SWEEPS):  # Only the association is on trial, so the margins are made to agree.
        down = first / np.einsum("abl,bl->al", expected, across)
        across = second / np.einsum("abl,al->bl", expected, down)
    ratios = (tables + TINY) / (expected * down[:, None] * across + TINY)
    freedom = ((first > 0).sum(axis=0) - 1) * ((second > 0).sum(axis=0) - 1)
    return first.sum(axis=0), freedom, np.maximum(2 * np.einsum("abl,abl->l", tables, np.log(ratios)), 0)
