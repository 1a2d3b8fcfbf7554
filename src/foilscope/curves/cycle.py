"""The estimator of Ramsay, Li, Wallmark and Wiberg ("the paper"): curves and scores are fitted in turn.

People start at the percent ranks of their sum scores. One cycle then has three steps:

1. People are put in bins of equal frequency by their scores.
2. Each item's surprisal curves are fitted to its binned surprisals by least squares ("surprisal smoothing").
3. Each person's score moves to a minimum of their summed surprisal under those curves.

The smoothing handles all items of M options together, as arrays (items, M, bins). Its surprisals are in nats,
which scales each item's criterion by a constant. Here the K functions are the B-splines themselves.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import helmert
from scipy.special import log_softmax, softmax

from foilscope.arrays import Floats, Indices
from foilscope.curves import density
from foilscope.curves.answers import Answers
from foilscope.curves.basis import Basis
from foilscope.curves.estimate import Bins, Estimate, choose_n_bins
from foilscope.curves.information import Covariance, known_moments
from foilscope.curves.model import CurveModel
from foilscope.curves.scoring import refine_minimum
from foilscope.curves.start import (
    centred_points,
    first_scores,
    has_points,
    percent_ranks,
    points_fall,
    routed_abilities,
)
from foilscope.progress import Progress

# The grid of the index, and the paper's seven splines of order five.
NODES = np.linspace(0, 100, 201)
SPLINES = Basis(np.linspace(0, 100, 4), degree=4)
# A small sample gets one spline for so many bins, so that its curves do not pass through every point. The
# fewest splines make a parabola.
BINS_PER_SPLINE = 2
FEWEST_SPLINES = 3
# The most that is added to a sum score at random. It is small enough to do nothing but break ties.
JITTER = 1e-3
# An option that nobody in a bin chose counts as this many people, which keeps its surprisal finite.
EMPTY_CELL = 0.5
# A bin is filled in if it holds under this part of an item's usual share of answers. Where items are handed
# out at random, chance seldom leaves so few.
THIN_BIN = 0.5
# How much each parameter per person widens a score's interval. It is three times the marginal method's, as
# these curves have no prior and were fitted to the scores themselves. The score is not moved.
ERROR_PER_PARAMETER = 1 / 4

# Gauss-Newton stops after this many steps, or when no item's step promises this share of its squared error.
MOST_STEPS = 30
TOLERANCE = 1e-4
# A penalty on the squared coefficients, which keeps a curve finite where no bin holds anyone.
RIDGE = 1e-4


def fit_cycle(answers: Answers, index: Floats, n_cycles: int, progress: Progress) -> Estimate:
    """Fit the curves by the paper's cycle.

    answers   with rows for blanks if they count
    index     (persons,) the first scores, from 0 to 100
    n_cycles  how many cycles are run. The scope never settles, so there is no other stopping rule.
    progress  is told of each cycle
    """
    layout = answers.layout
    n_bins = choose_n_bins(answers.n_persons)
    basis = _choose_basis(n_bins)
    history = []
    for cycle in range(n_cycles):
        bins = equal_bins(answers, index, n_bins)

        design = basis.values(bins.positions)
        bin_sizes = layout.item_sums(bins.counts).max(axis=0)
        coefficients = np.zeros((layout.n_rows, basis.size))
        for _, rows in layout.groups:
            counts = _with_thin_bins_filled(bins.counts[rows], bin_sizes, layout.blank_option)
            coefficients[rows] = smooth_surprisals(counts, design, layout.blank_option)
        model = CurveModel(
            method="cycle",
            layout=layout,
            basis=basis,
            coefficients=coefficients,
            chosen=answers.counts > 0,
            nodes=NODES,
            weights=np.empty(0),  # The scores' distribution is needed only at the end.
            takers=layout.item_sums(answers.counts),
        )

        index, mean_fit = _rescore(answers, model, index)
        history.append((mean_fit, model.scope))
        progress("Fitting curves", cycle + 1, n_cycles)

    matrices = [_covariances(bins.counts[rows], design, coefficients[rows]) for _, rows in layout.groups]
    covariance = Covariance.from_matrices(layout, matrices, basis.size)
    weights = density.kernel_weights(density.tally(index, NODES, answers.weights))
    extra_variance = ERROR_PER_PARAMETER * basis.size * layout.n_free / answers.effective_size
    return Estimate(
        model=replace(model, weights=weights, tempering=1 / (1 + extra_variance)),
        history=history,
        to_splines=np.eye(basis.size),
        covariance=covariance,
        noise=covariance,
        scale_information=np.inf,
        flexibility=basis.size,
    )


def _choose_basis(n_bins: int) -> Basis:
    """Return the paper's splines, or fewer if there are too few bins for them."""
    size = int(np.clip(n_bins // BINS_PER_SPLINE, FEWEST_SPLINES, SPLINES.size))
    degree = min(SPLINES.degree, size - 1)
    return Basis(np.linspace(0, 100, size - degree + 1), degree)


def jittered_ranks(answers: Answers, seed: int) -> Floats:
    """Return the paper's first scores (persons,): the percent ranks of the sum scores, from 0 to 100.

    answers  the people's answers. With no key or weights, or on an adaptive test, the sum says little, and
             `first_scores` stand in for it.
    seed     breaks the ties at random
    """
    layout = answers.layout
    scores = first_scores(answers)
    if not has_points(answers) or routed_abilities(answers) is not None:
        return 100 * percent_ranks(scores, answers.weights)

    points = centred_points(answers)
    is_reversed = layout.is_rating & points_fall(answers, answers.sum_over_choosers(scores))
    sums = answers.sum_over_choices(np.where(is_reversed, -points, points))
    # Where people saw different numbers of items, those who saw more would have the more extreme sums.
    n_answered = answers.sum_over_choices(np.ones(layout.n_rows))
    prorated = sums * len(layout.items) / n_answered
    jitter = np.random.default_rng(seed).uniform(-JITTER, JITTER, len(sums))
    return 100 * percent_ranks(prorated + jitter, answers.weights)


def equal_bins(answers: Answers, index: Floats, n_bins: int) -> Bins:
    """Count the answers in bins of about equal frequency. As in the paper, a smooth density gives the edges.

    answers  the people's answers
    index    (persons,) their scores, from 0 to 100
    n_bins   how many bins there are to be
    """
    # People gather at the two ends, in spikes that no smooth density could follow.
    is_inside = (index > 0) & (index < 100)
    counts = density.tally(index, NODES, answers.weights * is_inside)
    # One more person, spread evenly, leaves something to fit if nobody is inside.
    weights = density.log_spline_weights(counts + 1 / len(NODES), SPLINES.values(NODES))
    edges = density.quantiles(weights, NODES, np.linspace(0, 1, n_bins + 1))
    bin_of_person = np.searchsorted(edges[1:-1], index)
    centres = (edges[1:] + edges[:-1]) / 2
    return Bins(counts=answers.cross_table(bin_of_person, n_bins), positions=centres)


def _with_thin_bins_filled(counts: Floats, bin_sizes: Floats, blank_option: bool) -> Floats:
    """Return the `counts` (items, M, bins), with answers added where few of a bin's people met an item.

    An adaptive or multistage test shows an item only to people of one level. At other levels nothing would
    hold its splines, which have no penalty. The added answers follow straight logits through the real ones.

    bin_sizes     (bins,) how many in each bin answered its most answered item
    blank_option  whether the last option is the blank
    """
    totals = counts.sum(axis=1, keepdims=True)
    usual_shares = totals.sum(axis=2, keepdims=True) / bin_sizes.sum()
    n_added = np.maximum(THIN_BIN * usual_shares * bin_sizes - totals, 0)
    trends = _straight_trends(binned_surprisals(counts, blank_option), _bin_weights(counts))
    is_chosen = counts.any(axis=2, keepdims=True)
    return counts + n_added * softmax(-trends, axis=1) * is_chosen


def smooth_surprisals(counts: Floats, design: Floats, blank_option: bool) -> Floats:
    """Return the coefficients (items, M, K) of the curves whose surprisals are nearest to the binned ones.

    counts        (items, M, bins)
    design        (K, bins) the splines at the bins' centres
    blank_option  whether the last option is the blank

    As in the paper, an item's logits are Z B design, where the M - 1 orthonormal columns of Z each sum to
    zero. With w the bins' weights and S = -log softmax(logits), the matrix B (M - 1, K) minimises

        sum over options and bins of w (binned surprisal - S)²  +  ridge * sum of B²

    Gauss-Newton finds the B of all items at once, which SciPy's solvers would do one by one.
    """
    n_items, n_options, _ = counts.shape
    contrasts = helmert(n_options).T
    weights = _bin_weights(counts)
    targets = binned_surprisals(counts, blank_option)

    def losses_at(trial: Floats) -> Floats:
        errors = targets - _surprisals(contrasts @ trial, design)
        penalties = RIDGE * (trial**2).sum(axis=(1, 2))
        return (weights * errors**2).sum(axis=(1, 2)) + penalties

    # Surprisals are minus the logits plus a constant, which the contrasts remove. So the start is linear.
    best = _ridge_regression(-contrasts.T @ targets, weights, design)
    losses = losses_at(best)
    step_lengths = np.ones(n_items)
    for _ in range(MOST_STEPS):
        fitted = _surprisals(contrasts @ best, design)
        residuals = weights * (targets - fitted)
        by_logit = np.exp(-fitted) * residuals.sum(axis=1, keepdims=True) - residuals
        descent = contrasts.T @ by_logit @ design.T - RIDGE * best
        descent = descent.reshape(n_items, best[0].size, 1)
        step = np.linalg.solve(_normal_matrix(fitted, contrasts, weights, design), descent)

        # An item whose step fails stays where it is, and tries a third of the length next time.
        trial = best + step_lengths[:, None, None] * step.reshape(best.shape)
        trial_losses = losses_at(trial)
        is_better = trial_losses < losses
        best[is_better] = trial[is_better]
        losses[is_better] = trial_losses[is_better]
        step_lengths = np.where(is_better, 1, step_lengths / 3)

        promised = (step * descent).sum(axis=(1, 2))
        if (promised < TOLERANCE * losses + 1e-9).all():
            break
    return contrasts @ best


def binned_surprisals(counts: Floats, blank_option: bool) -> Floats:
    """Return minus the log share of each option in each bin, as (items, M, bins).

    counts        (items, M, bins)
    blank_option  whether the last option is the blank

    An option that nobody in a bin chose gets the surprisal of half a person in the bin, or in the whole
    sample if nobody chose it at all. Blanks so rare that some bin has none would be mostly that cap, and are
    replaced by their straight trend over the bins.
    """
    bin_totals = counts.sum(axis=1, keepdims=True)
    surprisals = np.log(np.maximum(bin_totals, 1) / np.maximum(counts, EMPTY_CELL))
    is_unchosen = ~counts.any(axis=2, keepdims=True)
    item_totals = bin_totals.sum(axis=2, keepdims=True)
    surprisals = np.where(is_unchosen, np.log(item_totals / EMPTY_CELL + 1), surprisals)
    if blank_option:
        trends = _straight_trends(surprisals[:, -1:], _bin_weights(counts))
        has_no_blank = (counts[:, -1] == 0) & (bin_totals[:, 0] > 0)
        is_rare = has_no_blank.any(axis=1)
        surprisals[is_rare, -1] = trends[is_rare, 0]
    return surprisals


def _bin_weights(counts: Floats) -> Floats:
    """Weigh each bin by how many in it answered the item, as (items, 1, bins) with a mean of one.

    Otherwise an empty bin would pull the curves towards equal chances.
    """
    totals = counts.sum(axis=1, keepdims=True)
    return totals / np.maximum(totals.mean(axis=2, keepdims=True), 1e-9)


def _straight_trends(surprisals: Floats, weights: Floats) -> Floats:
    """Return the straight lines over the bins that are nearest to `surprisals` (items, options, bins)."""
    line = np.vander(np.linspace(-1, 1, surprisals.shape[2]), 2).T
    return _ridge_regression(surprisals, weights, line) @ line


def _ridge_regression(targets: Floats, weights: Floats, design: Floats) -> Floats:
    """Regress `targets` (items, curves, bins) on `design` (K, bins), giving (items, curves, K)."""
    weighted = design * weights
    normal = weighted @ design.T + RIDGE * np.eye(len(design))
    return np.linalg.solve(normal, weighted @ targets.mT).mT


def _surprisals(coefficients: Floats, design: Floats) -> Floats:
    return -log_softmax(coefficients @ design, axis=1)


def _normal_matrix(surprisals: Floats, contrasts: Floats, weights: Floats, design: Floats) -> Floats:
    """Return Gauss-Newton's J'J plus the ridge, as (items, (M - 1) K, (M - 1) K).

    The columns of Z are orthonormal and sum to zero. So a bin with the chances p and the splines b adds

        w (I + M (Z'p)(Z'p)') ⊗ b b'
    """
    n_options, n_contrasts = contrasts.shape
    means = contrasts.T @ np.exp(-surprisals)
    by_bin = np.eye(n_contrasts)[:, :, None] + n_options * means[:, :, None] * means[:, None]
    normal = _sum_of_kronecker_products(by_bin * weights[:, None], design)
    return normal + RIDGE * np.eye(normal.shape[1])


def _sum_of_kronecker_products(by_bin: Floats, design: Floats) -> Floats:
    """Return the sum over bins of `by_bin` (items, C, C, bins) ⊗ design design', as (items, C K, C K)."""
    n_items, n_contrasts, _, n_bins = by_bin.shape
    n_functions = len(design)
    products = by_bin.reshape(-1, n_bins) @ known_moments(design).reshape(n_bins, -1)
    products = products.reshape(n_items, n_contrasts, n_contrasts, n_functions, n_functions)
    size = n_contrasts * n_functions
    return products.swapaxes(2, 3).reshape(n_items, size, size)


def _rescore(answers: Answers, model: CurveModel, index: Floats) -> tuple[Floats, float]:
    """Move each person downhill on their fit function. Return the new index, and the mean fit at the old one.

    Jumps to the global minimum would let a few people gather at a chance wiggle and deepen it.
    """
    surprisals = model.surprisals(NODES)
    nearest_nodes = density.nearest(index, NODES)

    def rescore_block(block: slice) -> tuple[Floats, float]:
        fits = answers.choices(block).sum_by_person(surprisals)
        cells = nearest_nodes[block]
        present_fits = fits[np.arange(len(cells)), cells]
        new_index, _ = refine_minimum(fits, NODES, _walk_downhill(fits, cells))
        return new_index, float(present_fits @ answers.weights[block])

    new_indices, total_fits = zip(*answers.map(rescore_block, answers.blocks), strict=True)
    return np.concatenate(new_indices), sum(total_fits) / answers.effective_size


def _walk_downhill(fits: Floats, cells: Indices) -> Indices:
    """Return the local minimum of `fits` (persons, nodes) that each person reaches from their node."""
    # Staying comes first, so that it wins a tie.
    stay_left_right = np.array([0, -1, 1])
    cells = cells.copy()
    moving = np.arange(len(cells))
    while len(moving):
        nearby = np.clip(cells[moving, None] + stay_left_right, 0, fits.shape[1] - 1)
        lowest = fits[moving[:, None], nearby].argmin(axis=1)
        cells[moving] = nearby[np.arange(len(moving)), lowest]
        moving = moving[lowest > 0]
    return cells


def _covariances(counts: Floats, design: Floats, coefficients: Floats) -> Floats:
    """Return the sandwich covariance (items, M K, M K) of the smoothing, taking people's bins as known.

        (J'J)^-1 J' V J (J'J)^-1

    J'J is the `_normal_matrix`, and V the multinomial covariance of the binned surprisals. The arguments are
    those of `smooth_surprisals` and its result.
    """
    contrasts = helmert(counts.shape[1]).T
    weights = _bin_weights(counts)
    fitted = _surprisals(coefficients, design)
    probabilities = np.exp(-fitted)
    # How each surprisal moves with each contrast, as (items, bins, M, M - 1).
    jacobian = (probabilities.mT @ contrasts)[:, :, None] - contrasts
    # A bin's shares add up to one, so their errors are those of independent counts less the total's.
    centred = jacobian - probabilities.mT[..., None] * jacobian.sum(axis=2, keepdims=True)
    # The log of a count has the variance 1 / mean, until it is so rare that the cap on surprisal holds it.
    expected_counts = np.maximum(counts.sum(axis=1, keepdims=True), 1) * probabilities
    weighted_errors = weights / np.sqrt(np.maximum(expected_counts, 1))
    scaled = centred * weighted_errors.mT[..., None]

    meat = _sum_of_kronecker_products((scaled.mT @ scaled).transpose(0, 2, 3, 1), design)
    # Where no bin holds anyone, only the ridge speaks, and the band is as wide as it allows.
    meat = meat + RIDGE * np.eye(meat.shape[1])
    to_options = np.kron(contrasts, np.eye(len(design)))
    bread = to_options @ np.linalg.inv(_normal_matrix(fitted, contrasts, weights, design))
    return bread @ meat @ bread.mT
