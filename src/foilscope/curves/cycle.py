"""The paper's estimator: smooth the curves given the scores, then find the scores given the curves."""

from dataclasses import replace

import numpy as np

from foilscope.arrays import Floats, Ints
from foilscope.curves import density, scoring
from foilscope.curves.answers import Answers
from foilscope.curves.basis import Basis
from foilscope.curves.estimate import Estimate
from foilscope.curves.information import ItemBlocks
from foilscope.curves.least_squares import smooth, smoothing_covariance
from foilscope.curves.model import CurveModel
from foilscope.curves.start import centred_points, first_scores, has_points, percent_ranks
from foilscope.progress import Progress

NODES = np.linspace(0, 100, 201)
SPLINES = Basis(np.linspace(0, 100, 4), 4)
# How far the curves' errors widen a score's interval, per parameter fitted per person. The score itself is
# not moved.
TEMPERING = 1 / 4


def choose_n_bins(n_persons: int) -> int:
    """About 25 people a bin in a class and 50 in a larger sample, up to the 53 bins that the authors used."""
    return int(np.clip(max(min(n_persons // 25, 20), n_persons // 50), 4, 53))


def _basis(n_bins: int) -> Basis:
    """Seven splines of order five, or fewer if the bins are too few to hold them; three is the least."""
    size = int(np.clip(n_bins // 2, 3, SPLINES.size))
    degree = min(SPLINES.degree, size - 1)
    return Basis(np.linspace(0, 100, size - degree + 1), degree)


def jittered_ranks(answers: Answers, seed: int) -> Floats:
    """Percent ranks of the sum scores, with ties broken at random.

    Where people saw different items a sum would rank them by how many they saw, so it is prorated.
    A rating that runs against the rest is turned round.
    """
    if not has_points(answers):
        return 100 * percent_ranks(first_scores(answers), answers.weights)
    layout, points = answers.layout, centred_points(answers)
    falling = layout.item_sums(points * answers.option_sums(first_scores(answers))) < 0
    sums = answers.person_sums(np.where(layout.is_rating & falling[layout.item_of], -points, points))
    sums *= len(layout.items) / answers.person_sums(np.ones(layout.n_rows))
    return 100 * percent_ranks(
        sums + np.random.default_rng(seed).uniform(-1e-3, 1e-3, len(sums)), answers.weights
    )


def equal_bins(index: Floats, n_bins: int, case_weights: Floats) -> tuple[Ints, Floats]:
    """Each person's bin and the bins' centres, from a smooth density of the scores short of the ends."""
    counts = density.tally(index, NODES, case_weights * (index > 0) * (index < 100))
    weights = density.log_spline_weights(counts + 1 / len(NODES), SPLINES.values(NODES))
    edges = density.quantiles(weights, NODES, np.linspace(0, 1, n_bins + 1))
    return np.searchsorted(edges[1:-1], index), (edges[1:] + edges[:-1]) / 2


def bin_counts(answers: Answers, bins: Ints, n_bins: int) -> Floats:
    """(rows, bins)"""
    counts = np.zeros(answers.layout.n_rows * n_bins)
    for block, part in zip(answers.blocks, answers.split(bins), strict=True):
        cells = block.chosen.indices * n_bins + np.repeat(part, np.diff(block.chosen.indptr))
        counts += np.bincount(cells, np.repeat(block.weights, np.diff(block.chosen.indptr)), len(counts))
    return counts.reshape(-1, n_bins)


def _rescore(answers: Answers, model: CurveModel, index: Floats) -> tuple[Floats, float]:
    """Move each person downhill on their fit function. Also return the mean fit before the move, in M-bits.

    Jumps to the global minimum would let a few people gather at a chance wiggle and deepen it.
    """
    layout, design = model.layout, model.basis.values(NODES)
    nats = layout.nats_per("M-bits")[:, None]
    log_sums = layout.log_sums(model.coefficients @ design) / nats
    coefficients = model.coefficients / nats[layout.item_of]
    moved, total = [], 0.0
    for block, cells in zip(answers.blocks, answers.split(density.nearest(index, NODES)), strict=True):
        fits = block.over_items(log_sums).T - (block.chosen @ coefficients) @ design
        total += fits[np.arange(len(cells)), cells] @ block.weights
        moved.append(scoring.refine(fits, NODES, _downhill(fits, cells))[0])
    return np.concatenate(moved), total / answers.size


def _downhill(fits: Floats, cells: Ints) -> Ints:
    cells, moving = cells.copy(), np.arange(len(cells))
    while len(moving):
        nearby = np.clip(cells[moving, None] + [0, -1, 1], 0, fits.shape[1] - 1)
        choice = fits[moving[:, None], nearby].argmin(axis=1)
        cells[moving] = nearby[np.arange(len(moving)), choice]
        moving = moving[choice > 0]
    return cells


def fit_cycle(answers: Answers, index: Floats, n_cycles: int, progress: Progress) -> Estimate:
    layout, n_bins = answers.layout, choose_n_bins(answers.n_persons)
    basis, history, takers = _basis(n_bins), [], layout.item_sums(answers.counts)
    for cycle in range(n_cycles):
        bins, centres = equal_bins(index, n_bins, answers.weights)
        counts, design = bin_counts(answers, bins, n_bins), basis.values(centres)
        coefficients = np.zeros((layout.n_rows, basis.size))
        for _, rows in layout.groups:
            coefficients[rows] = smooth(counts[rows], design, layout.blank_option)
        model = CurveModel(
            "cycle", layout, basis, coefficients, answers.counts > 0, NODES, np.empty(0), takers
        )
        index, mean_fit = _rescore(answers, model, index)
        history.append((mean_fit, model.scope))
        progress("Fitting curves", cycle + 1, n_cycles)
    blocks = [smoothing_covariance(counts[rows], design, coefficients[rows]) for _, rows in layout.groups]
    covariance = ItemBlocks(layout, blocks)
    weights = density.kernel_weights(density.tally(index, NODES, answers.weights))
    tempering = 1 / (1 + TEMPERING * basis.size * layout.n_free / answers.size)
    return Estimate(
        model=replace(model, weights=weights, tempering=float(tempering)),
        history=history,
        to_splines=np.eye(basis.size),
        covariance=covariance,
        noise=covariance,
        scale_information=np.inf,
        flexibility=basis.size,
    )
