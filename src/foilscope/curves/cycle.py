"""The estimator of Ramsay, Li, Wallmark and Wiberg: curves and scores are fitted in turn.

One cycle has three steps:

1. People are put in bins of equal frequency by their scores.
2. Each item's surprisal curves are fitted to its binned surprisals by least squares ("surprisal smoothing").
3. Each person's score moves to a minimum of their summed surprisal under those curves.

The smoothing handles all items of M options together, as arrays (items, M, bins). Its surprisals are in nats,
which scales each item's criterion by a constant.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import helmert
from scipy.special import log_softmax

from foilscope.arrays import Floats, Ints
from foilscope.curves import density, scoring
from foilscope.curves.answers import Answers
from foilscope.curves.basis import Basis
from foilscope.curves.estimate import Bins, Estimate, choose_n_bins
from foilscope.curves.information import Covariance, outer_products
from foilscope.curves.model import CurveModel
from foilscope.curves.start import centred_points, first_scores, has_points, percent_ranks
from foilscope.progress import Progress

# The grid of the index, and the paper's seven splines of order five.
NODES = np.linspace(0, 100, 201)
SPLINES = Basis(np.linspace(0, 100, 4), 4)
# How much each parameter per person widens a score's interval. The score itself is not moved.
ERROR_PER_PARAMETER = 1 / 4
# Gauss-Newton stops after this many steps, or when no item's promises this share of its squared error.
MOST_STEPS, TOLERANCE = 30, 1e-4
# A penalty on the squared coefficients, which keeps a curve finite where no bin holds anyone.
RIDGE = 1e-4


def fit_cycle(answers: Answers, index: Floats, n_cycles: int, progress: Progress) -> Estimate:
    """Run `n_cycles` on `answers`, from the first scores `index` (persons,), and tell `progress` of each."""
    layout, n_bins = answers.layout, choose_n_bins(answers.n_persons)
    basis, takers = _basis(n_bins), layout.item_sums(answers.counts)
    history = []
    for cycle in range(n_cycles):
        bins = equal_bins(answers, index, n_bins)
        design = basis.values(bins.positions)
        coefficients = np.zeros((layout.n_rows, basis.size))
        for _, rows in layout.groups:
            coefficients[rows] = smooth(bins.counts[rows], design, layout.blank_option)
        model = CurveModel(
            "cycle", layout, basis, coefficients, answers.counts > 0, NODES, np.empty(0), takers
        )
        index, mean_fit = _rescore(answers, model, index)
        history.append((mean_fit, model.scope))
        progress("Fitting curves", cycle + 1, n_cycles)

    blocks = [
        _smoothing_covariance(bins.counts[rows], design, coefficients[rows]) for _, rows in layout.groups
    ]
    covariance = Covariance.of_blocks(layout, blocks, basis.size)
    weights = density.kernel_weights(density.tally(index, NODES, answers.weights))
    tempering = 1 / (1 + ERROR_PER_PARAMETER * basis.size * layout.n_free / answers.size)
    return Estimate(
        model=replace(model, weights=weights, tempering=float(tempering)),
        history=history,
        to_splines=np.eye(basis.size),
        covariance=covariance,
        noise=covariance,
        scale_information=np.inf,
        flexibility=basis.size,
    )


def _basis(n_bins: int) -> Basis:
    """The paper's splines, or fewer if there are not two bins for each; three is the least."""
    size = int(np.clip(n_bins // 2, 3, SPLINES.size))
    degree = min(SPLINES.degree, size - 1)
    return Basis(np.linspace(0, 100, size - degree + 1), degree)


def jittered_ranks(answers: Answers, seed: int) -> Floats:
    """(persons,) from 0 to 100: percent ranks of the sum scores, with ties broken at random by `seed`.

    Where people saw different items a sum would rank them by how many they saw, so it is prorated.
    A rating that runs against the rest is turned round.
    """
    if not has_points(answers):
        return 100 * percent_ranks(first_scores(answers), answers.weights)
    layout, points = answers.layout, centred_points(answers)
    falls = layout.item_sums(points * answers.option_sums(first_scores(answers))) < 0
    sums = answers.person_sums(np.where(layout.is_rating & falls[layout.item_of], -points, points))
    prorated = sums * len(layout.items) / answers.person_sums(np.ones(layout.n_rows))
    jitter = np.random.default_rng(seed).uniform(-1e-3, 1e-3, len(sums))
    return 100 * percent_ranks(prorated + jitter, answers.weights)


def equal_bins(answers: Answers, index: Floats, n_bins: int) -> Bins:
    """Count `answers` in `n_bins` of equal frequency, by a smooth density of the `index` inside (0, 100)."""
    inside = (index > 0) & (index < 100)
    counts = density.tally(index, NODES, answers.weights * inside)
    weights = density.log_spline_weights(counts + 1 / len(NODES), SPLINES.values(NODES))
    edges = density.quantiles(weights, NODES, np.linspace(0, 1, n_bins + 1))
    bin_of_person = np.searchsorted(edges[1:-1], index)
    return Bins(answers.cross_table(bin_of_person, n_bins), (edges[1:] + edges[:-1]) / 2)


def _rescore(answers: Answers, model: CurveModel, index: Floats) -> tuple[Floats, float]:
    """Move each person downhill on their fit function. Also return the mean fit before the move, in M-bits.

    Jumps to the global minimum would let a few people gather at a chance wiggle and deepen it.
    """
    surprisals, nearest = model.surprisals(NODES), density.nearest(index, NODES)

    def of_block(block: slice) -> tuple[Floats, float]:
        fits = answers.choices(block).sum_by_person(surprisals)
        cells = nearest[block]
        total_fit = float(fits[np.arange(len(cells)), cells] @ answers.weights[block])
        return scoring.refine_minimum(fits, NODES, _downhill(fits, cells))[0], total_fit

    moved, total_fits = zip(*answers.map(of_block, answers.blocks), strict=True)
    return np.concatenate(moved), sum(total_fits) / answers.size


def _downhill(fits: Floats, cells: Ints) -> Ints:
    """The local minimum of `fits` (persons, nodes) that is reached from each person's node in `cells`."""
    cells, moving = cells.copy(), np.arange(len(cells))
    while len(moving):
        nearby = np.clip(cells[moving, None] + np.array([0, -1, 1]), 0, fits.shape[1] - 1)
        choice = fits[moving[:, None], nearby].argmin(axis=1)
        cells[moving] = nearby[np.arange(len(moving)), choice]
        moving = moving[choice > 0]
    return cells


def binned_surprisals(counts: Floats, blank_option: bool) -> Floats:
    """Minus the log share of each option in each bin, from `counts` (items, M, bins).

    An option that nobody in a bin chose gets the surprisal of half a person in the bin, or in the whole
    sample if nobody chose it at all. With `blank_option` the last option is the blank. Blanks so rare that
    some bin has none are mostly that cap, and are replaced by their straight trend over the bins.
    """
    totals = counts.sum(axis=1, keepdims=True)
    surprisals = np.log(np.maximum(totals, 1) / np.maximum(counts, 0.5))
    unchosen = ~counts.any(axis=2, keepdims=True)
    surprisals = np.where(unchosen, np.log(2 * totals.sum(axis=2, keepdims=True) + 1), surprisals)
    if blank_option:
        line = np.vander(np.linspace(-1, 1, counts.shape[2]), 2).T
        trends = _linear_fit(surprisals[:, -1:], _bin_weights(counts), line) @ line
        is_rare = ((counts[:, -1] == 0) & (totals[:, 0] > 0)).any(axis=1)
        surprisals[is_rare, -1] = trends[is_rare, 0]
    return surprisals


def smooth(counts: Floats, design: Floats, blank_option: bool) -> Floats:
    """By Gauss-Newton, the coefficients (items, M, K) whose surprisals are nearest to the binned ones.

    counts        (items, M, bins)
    design        (K, bins) the basis at the bins' centres
    blank_option  whether the last option is the blank

    As in the paper, the logits are Z B design, where the M - 1 orthonormal columns of Z each sum to zero.
    The B (items, M - 1, K) of all items are found at once, which SciPy's solvers would do one by one.
    """
    contrasts, weights = helmert(counts.shape[1]).T, _bin_weights(counts)
    targets = binned_surprisals(counts, blank_option)

    def loss(trial: Floats) -> Floats:
        errors = (targets - _surprisals(contrasts @ trial, design)) ** 2
        return (weights * errors).sum(axis=(1, 2)) + RIDGE * (trial**2).sum(axis=(1, 2))

    found = _linear_fit(-contrasts.T @ targets, weights, design)
    losses, lengths = loss(found), np.ones(len(counts))
    for _ in range(MOST_STEPS):
        fitted = _surprisals(contrasts @ found, design)
        residuals = weights * (targets - fitted)
        by_logit = np.exp(-fitted) * residuals.sum(axis=1, keepdims=True) - residuals
        gradient = (contrasts.T @ by_logit @ design.T - RIDGE * found).reshape(len(counts), found[0].size, 1)
        step = np.linalg.solve(_normal_matrix(fitted, contrasts, weights, design), gradient)

        # An item whose step fails stays where it is, and tries a third of the length next time.
        trial = found + lengths[:, None, None] * step.reshape(found.shape)
        trial_losses = loss(trial)
        better = trial_losses < losses
        found[better], losses[better] = trial[better], trial_losses[better]
        lengths = np.where(better, 1, lengths / 3)
        if ((step * gradient).sum(axis=(1, 2)) < TOLERANCE * losses + 1e-9).all():
            break
    return contrasts @ found


def _bin_weights(counts: Floats) -> Floats:
    """A bin counts for an item by how many in it answered the item: (items, 1, bins), one on average."""
    totals = counts.sum(axis=1, keepdims=True)
    return totals / np.maximum(totals.mean(axis=2, keepdims=True), 1e-9)


def _linear_fit(targets: Floats, weights: Floats, design: Floats) -> Floats:
    """Weighted ridge regression of `targets` (items, curves, bins) on `design`, giving (items, curves, K)."""
    weighted = design * weights
    return np.linalg.solve(weighted @ design.T + RIDGE * np.eye(len(design)), weighted @ targets.mT).mT


def _surprisals(coefficients: Floats, design: Floats) -> Floats:
    return -log_softmax(coefficients @ design, axis=1)


def _sum_of_kronecker_products(by_bin: Floats, design: Floats) -> Floats:
    """The sum over bins of `by_bin` (items, C, C, bins) ⊗ design design', as (items, C K, C K)."""
    (n_items, size, _, n_bins), n_functions = by_bin.shape, len(design)
    products = by_bin.reshape(-1, n_bins) @ outer_products(design).reshape(n_bins, -1)
    products = products.reshape(n_items, size, size, n_functions, n_functions).swapaxes(2, 3)
    return products.reshape(n_items, size * n_functions, size * n_functions)


def _normal_matrix(surprisals: Floats, contrasts: Floats, weights: Floats, design: Floats) -> Floats:
    """J'J plus the ridge. With orthonormal columns of Z that sum to zero, a bin adds I + M (Z'p)(Z'p)'."""
    n_options, n_contrasts = contrasts.shape
    means = contrasts.T @ np.exp(-surprisals)
    by_bin = np.eye(n_contrasts)[:, :, None] + n_options * means[:, :, None] * means[:, None]
    normal = _sum_of_kronecker_products(by_bin * weights[:, None], design)
    return normal + RIDGE * np.eye(normal.shape[1])


def _smoothing_covariance(counts: Floats, design: Floats, coefficients: Floats) -> Floats:
    """The sandwich covariance (items, M K, M K) of the coefficients, taking people's bins as known."""
    contrasts, weights = helmert(counts.shape[1]).T, _bin_weights(counts)
    fitted = _surprisals(coefficients, design)
    probabilities = np.exp(-fitted)
    # How each surprisal moves with each contrast: (items, bins, M, M - 1).
    jacobian = (probabilities.mT @ contrasts)[:, :, None] - contrasts
    centred = jacobian - probabilities.mT[..., None] * jacobian.sum(axis=2, keepdims=True)
    # The log of a count has variance 1 / mean until the count is so rare that the cap on surprisal holds it.
    expected_counts = np.maximum(counts.sum(axis=1, keepdims=True), 1) * probabilities
    scaled = centred * (weights / np.sqrt(np.maximum(expected_counts, 1))).mT[..., None]

    meat = _sum_of_kronecker_products((scaled.mT @ scaled).transpose(0, 2, 3, 1), design)
    normal = _normal_matrix(fitted, contrasts, weights, design)
    bread = np.kron(contrasts, np.eye(len(design))) @ np.linalg.inv(normal)
    # Where no bin holds anyone, only the ridge speaks, and the band is as wide as it allows.
    return bread @ (meat + RIDGE * np.eye(meat.shape[1])) @ bread.mT
