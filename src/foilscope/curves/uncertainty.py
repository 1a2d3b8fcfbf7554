"""Bands for the curves and intervals for arc lengths, by the delta method.

Two sources add. Each item's coefficients are uncertain on a given score scale. And the scale is itself
tied to this sample, whose percentiles differ from the population's by chance.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, ndtr, ndtri

from foilscope.arrays import Floats, Ints
from foilscope.curves.estimate import Estimate
from foilscope.curves.information import ItemBlocks, covariance_at
from foilscope.errors import InputError

SCOPE_POINTS = 31
BAND_ITEMS = 64
# Where an option is rare its surprisal follows the prior, whose errors all items share and the delta method
# misses. These standard deviations, as shares of the length between the outer markers and beyond them, are
# the size of that error over the simulated shapes of benchmarks/curves_accuracy.py.
TEST_ERRORS, RATING_ERRORS = (0.03, 0.2), (0.07, 0.2)


def _reach(level: float) -> float:
    if not 0 < level < 1:
        raise InputError(f"The level must lie between 0 and 1, not {level}.")
    return float(ndtri((1 + level) / 2))


@dataclass(frozen=True)
class Band:
    """Probabilities and their pointwise limits, each (options, points)."""

    probability: Floats
    low: Floats
    high: Floats


def band(estimate: Estimate, position: Floats, level: float, place: int | None = None) -> Band:
    """For all options, or for those of the item at `place`."""
    layout, reach = estimate.model.layout, _reach(level)
    span = slice(0, layout.n_rows) if place is None else layout.rows(place)
    found = np.ones((3, span.stop - span.start, len(position)))
    for (items, rows), covariance in zip(layout.groups, estimate.covariance.blocks, strict=True):
        wanted = np.arange(len(items)) if place is None else np.flatnonzero(items == place)
        if rows.shape[1] == 1:
            continue
        for start in range(0, len(wanted), BAND_ITEMS):
            part = wanted[start : start + BAND_ITEMS]
            odds, errors = _log_odds(estimate, rows[part], covariance[part], position)
            found[:, rows[part] - span.start] = expit([odds, odds - reach * errors, odds + reach * errors])
    return Band(*found)


def _log_odds(estimate: Estimate, rows: Ints, covariance: Floats, position: Floats) -> tuple[Floats, Floats]:
    """Each option's log odds against the rest, and their standard errors: (items, M, points).

    Limits that are symmetric in these stay inside (0, 1).
    """
    basis, coefficients = estimate.model.basis, estimate.model.coefficients[rows]
    values, own = basis.values(position), np.eye(rows.shape[1])
    logits = (coefficients @ values).mT
    others = logits[:, :, None] + np.where(own, -np.inf, 0)  # (items, points, option, logit)
    top = others.max(axis=3, keepdims=True)
    shares = np.exp(others - top)
    rest = shares.sum(axis=3, keepdims=True)
    contrasts = own - shares / rest
    of_logits = covariance_at(covariance, estimate.to_splines @ values).transpose(0, 3, 1, 2)
    variance = ((contrasts @ of_logits) * contrasts).sum(axis=3).mT
    slopes = np.einsum("ipab,ibp->iap", contrasts, coefficients @ basis.derivative(position))
    variance += slopes**2 * _scale_variance(estimate, position)
    return (logits - (top + np.log(rest))[..., 0]).mT, np.sqrt(np.maximum(variance, 0))


def _scale_variance(estimate: Estimate, theta: Floats) -> Floats:
    """The variance of a sample quantile of the normal. The cycle's index is no quantile of anything."""
    if estimate.model.method == "cycle":
        return np.zeros_like(theta)
    return 2 * np.pi * np.exp(theta**2) * ndtr(theta) * ndtr(-theta) / estimate.scale_information


def scope_interval(estimate: Estimate, start: float, stop: float, level: float) -> tuple[float, float]:
    """Limits for the arc length between two positions, in M-bits.

    Noise in the slopes lengthens a curve and smoothing shortens it. So the lower limit starts from the length
    with the noise taken out, and the upper from the length that curves drawn from the posterior would have.
    """
    model, layout = estimate.model, estimate.model.layout
    edges = np.linspace(start, stop, SCOPE_POINTS + 1)
    position, width = (edges[1:] + edges[:-1]) / 2, edges[1] - edges[0]
    slopes = model.surprisal_slopes(position) * model.chosen[:, None]
    squares = (slopes**2).sum(axis=0)
    length = float(np.diff(model.information_at(np.array([start, stop])))[0])
    noise, error = (
        _slope_variance(estimate, position, part) for part in (estimate.noise, estimate.covariance)
    )
    speed = np.sqrt(np.maximum(squares, 1e-12))
    shortest = length - width * (speed - np.sqrt(np.maximum(squares - noise, 0))).sum()
    longest = length + width * (np.sqrt(squares + error) - speed).sum()
    pull = slopes / speed / layout.nats_per("M-bits")[layout.item_of, None]
    pull = model.probabilities(position) * layout.item_sums(pull)[layout.item_of] - pull
    gradient = width * pull @ (estimate.to_splines @ model.basis.derivative(position)).T
    variance = np.vdot(gradient, estimate.covariance @ gradient) + length**2 / (
        2 * estimate.scale_information
    )
    inner = np.diff(model.information_at(np.clip(model.quantiles(np.array([0.05, 0.95])), start, stop)))[0]
    shared = RATING_ERRORS if layout.is_rating.any() else TEST_ERRORS
    variance += np.dot(shared, [inner, length - inner]) ** 2
    margin = _reach(level) * np.sqrt(max(variance, 0))
    return float(max(shortest - margin, 0)), float(longest + margin)


def _slope_variance(estimate: Estimate, position: Floats, covariance: ItemBlocks) -> Floats:
    """The summed variance of all surprisal slopes at each position, from the slopes of the logits."""
    model, layout = estimate.model, estimate.model.layout
    design = estimate.to_splines @ model.basis.derivative(position)
    probabilities = model.probabilities(position)
    weights = model.chosen / layout.nats_per("M-bits")[layout.item_of] ** 2
    total = np.zeros(len(position))
    for (_, rows), block in zip(layout.groups, covariance.blocks, strict=True):
        of_logits = covariance_at(block, design)
        with_mean = np.einsum("iabp,ibp->iap", of_logits, probabilities[rows])
        of_mean = (with_mean * probabilities[rows]).sum(axis=1, keepdims=True)
        variances = np.einsum("iaap->iap", of_logits) - 2 * with_mean + of_mean
        total += np.einsum("iap,ia->p", variances, weights[rows])
    return total
