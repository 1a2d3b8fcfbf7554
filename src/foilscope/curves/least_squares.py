"""The paper's surprisal smoothing: least squares on binned surprisals, through the zero-sum chart.

All items of one length go together. Surprisals are in nats, which scales each item's criterion by a constant.
"""

import numpy as np

from foilscope.arrays import Floats
from foilscope.curves.information import outer_products, spread_over_basis

MAX_STEPS = 30
RIDGE = 1e-4


def zero_sum_chart(size: int) -> Floats:
    """Z (M, M - 1), with Z'1 = 0 and Z'Z = I."""
    return np.linalg.qr(np.ones((size, 1)), mode="complete")[0][:, 1:]


def binned_surprisals(counts: Floats, blank_option: bool) -> Floats:
    """Minus the log share of each option in each bin, from counts (items, M, bins).

    An option that nobody in a bin chose gets the surprisal of half a person in the bin, or in the whole
    sample if nobody chose it at all. Blanks so rare that some bin has none are mostly that cap, and are
    replaced by their straight trend over the bins.
    """
    totals = counts.sum(axis=1, keepdims=True)
    surprisals = np.log(np.maximum(totals, 1) / np.maximum(counts, 0.5))
    unchosen = ~counts.any(axis=2, keepdims=True)
    surprisals = np.where(unchosen, np.log(2 * totals.sum(axis=2, keepdims=True) + 1), surprisals)
    if blank_option:
        line = np.vander(np.linspace(-1, 1, counts.shape[2]), 2).T
        rare = ((counts[:, -1] == 0) & (totals[:, 0] > 0)).any(axis=1)
        surprisals[rare, -1] = (_linear_fit(surprisals[:, -1:], _weights(counts), line) @ line)[rare, 0]
    return surprisals


def _linear_fit(targets: Floats, weights: Floats, design: Floats) -> Floats:
    weighted = design * weights
    return np.linalg.solve(weighted @ design.T + RIDGE * np.eye(len(design)), weighted @ targets.mT).mT


def _surprisals(coefficients: Floats, design: Floats) -> Floats:
    logits = coefficients @ design
    logits -= logits.max(axis=1, keepdims=True)
    return np.log(np.exp(logits).sum(axis=1, keepdims=True)) - logits


def _jacobian(surprisals: Floats, chart: Floats) -> Floats:
    """How each surprisal moves with each chart coordinate: (items, bins, M, M - 1)."""
    return (np.exp(-surprisals).transpose(0, 2, 1) @ chart)[:, :, None] - chart


def _normal_matrix(surprisals: Floats, chart: Floats, weights: Floats, design: Floats) -> Floats:
    """J'J. Because the chart's columns are orthonormal and sum to zero, a bin adds I + M (Z'p)(Z'p)'."""
    means = chart.T @ np.exp(-surprisals)
    by_bin = np.eye(chart.shape[1])[:, :, None] + len(chart) * means[:, :, None] * means[:, None]
    normal = spread_over_basis(by_bin * weights[:, None], outer_products(design))
    return normal + RIDGE * np.eye(normal.shape[1])


def _weights(counts: Floats) -> Floats:
    """A bin counts for an item by how many in it answered the item: (items, 1, bins), one on average."""
    totals = counts.sum(axis=1, keepdims=True)
    return totals / np.maximum(totals.mean(axis=2, keepdims=True), 1e-9)


def smooth(counts: Floats, design: Floats, blank_option: bool) -> Floats:
    """Gauss-Newton. Counts (items, M, bins) and the basis at the bins' centres give logits' coefficients."""
    chart, weights = zero_sum_chart(counts.shape[1]), _weights(counts)
    targets = binned_surprisals(counts, blank_option)
    charted = _linear_fit(-chart.T @ targets, weights, design)

    def loss(trial: Floats) -> Floats:
        errors = (targets - _surprisals(chart @ trial, design)) ** 2
        return (weights * errors).sum(axis=(1, 2)) + RIDGE * (trial**2).sum(axis=(1, 2))

    current, lengths = loss(charted), np.ones(len(counts))
    for _ in range(MAX_STEPS):
        fitted = _surprisals(chart @ charted, design)
        residuals = weights * (targets - fitted)
        pull = chart.T @ (np.exp(-fitted) * residuals.sum(axis=1, keepdims=True) - residuals)
        gradient = (pull @ design.T - RIDGE * charted).reshape(len(counts), charted[0].size, 1)
        step = np.linalg.solve(_normal_matrix(fitted, chart, weights, design), gradient)
        trial = charted + lengths[:, None, None] * step.reshape(charted.shape)
        after = loss(trial)
        better = after < current
        charted[better], current[better] = trial[better], after[better]
        lengths = np.where(better, 1, lengths / 3)
        if ((step * gradient).sum(axis=(1, 2)) < 1e-4 * current + 1e-9).all():
            break
    return chart @ charted


def smoothing_covariance(counts: Floats, design: Floats, coefficients: Floats) -> Floats:
    """The sandwich covariance (items, M K, M K) of the coefficients, taking people's bins as known."""
    chart, fitted = zero_sum_chart(counts.shape[1]), _surprisals(coefficients, design)
    totals = np.maximum(counts.sum(axis=1, keepdims=True), 1)
    # The log of a count has variance 1 / mean until the count is so rare that the cap on surprisal holds it.
    deviations = (_weights(counts) / np.sqrt(np.maximum(totals * np.exp(-fitted), 1))).mT[..., None]
    jacobian = _jacobian(fitted, chart)
    centred = jacobian - np.exp(-fitted).mT[..., None] * jacobian.sum(axis=2, keepdims=True)
    scaled = centred * deviations
    meat = spread_over_basis((scaled.mT @ scaled).transpose(0, 2, 3, 1), outer_products(design))
    normal = _normal_matrix(fitted, chart, _weights(counts), design)
    bread = np.kron(chart, np.eye(len(design))) @ np.linalg.inv(normal)
    # Where no bin holds anyone, only the ridge speaks, and the band is as wide as it allows.
    return bread @ (meat + RIDGE * np.eye(meat.shape[1])) @ bread.mT
