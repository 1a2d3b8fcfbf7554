"""What every estimator hands to the result, and the bands and intervals that follow by the delta method.

Two sources of error add. Each item's coefficients are uncertain on a given score scale. And the scale is
itself tied to this sample, whose percentiles differ from the population's by chance.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtr, ndtri, softmax

from foilscope.arrays import Floats, Ints
from foilscope.core.layout import Layout
from foilscope.curves.information import Covariance
from foilscope.curves.model import CurveModel
from foilscope.errors import InputError

# The points over which a scope's error is integrated.
SCOPE_POINTS = 31
# Variances are computed for about this many options at a time, which keeps their arrays in the cache.
OPTIONS_AT_ONCE = 64
# Where an option is rare its surprisal follows the prior, whose errors all items share and the delta method
# misses. These are standard deviations of that error, as shares of the length between the 5th and 95th
# percentiles and of the length beyond them. They come from the simulations of benchmarks/curves_accuracy.py.
TEST_ERRORS, RATING_ERRORS = (0.03, 0.2), (0.07, 0.2)


@dataclass(frozen=True)
class Bins:
    """The points drawn beside the curves: `counts` (rows, bins) of people, and the bins' mean positions."""

    counts: Floats
    positions: Floats


def choose_n_bins(n_persons: int) -> int:
    """About 25 people a bin in a class and 50 in a larger sample, up to the 53 bins of Ramsay et al."""
    for_a_class = min(n_persons // 25, 20)
    return int(np.clip(max(for_a_class, n_persons // 50), 4, 53))


@dataclass(frozen=True)
class Estimate:
    """A fitted model, with what is known of its errors and of how it was reached.

    history            a row per cycle: mean fit and scope, in M-bits
    to_splines         (K, splines): the functions that were fitted, in terms of the model's basis
    covariance         of the error in each item's coefficients on those functions, given the score scale
    noise              the part of `covariance` that is sampling noise; the rest is the bias of smoothing
    scale_information  how many people's worth of information ties the score scale to the population
    flexibility        effective parameters per curve; a well-measured straight line has two
    bins               None for the cycle, whose bins follow from the final scores
    populations        as `Curves.populations`, or None for the cycle
    anchors            as `Curves.anchors`, or None without an anchor
    tightened          whether the prior had to be tightened towards the key
    """

    model: CurveModel
    history: list[tuple[float, float]]
    to_splines: Floats
    covariance: Covariance
    noise: Covariance
    scale_information: float
    flexibility: float
    bins: Bins | None = None
    populations: pd.DataFrame | None = None
    anchors: pd.DataFrame | None = None
    converged: bool = True
    tightened: bool = False


@dataclass(frozen=True)
class Band:
    """Probabilities and their pointwise limits, each (options, points)."""

    probability: Floats
    low: Floats
    high: Floats


def band(estimate: Estimate, position: Floats, level: float, place: int | None = None) -> Band:
    """Limits at `position` (points,) and confidence `level`, for all options or the item at `place`.

    The limits are symmetric in each option's log odds against the rest, so they stay inside (0, 1). The
    standard error of those log odds is that of log p, over 1 - p.
    """
    model, layout, critical = estimate.model, estimate.model.layout, _critical_value(level)
    span = slice(0, layout.n_rows) if place is None else layout.rows(place)
    batches = _batches(layout) if place is None else [np.arange(span.start, span.stop)[None]]
    values, derivatives = model.basis.values(position), model.basis.derivative(position)
    found = np.empty((3, span.stop - span.start, len(position)))
    for rows in batches:
        chances = softmax(model.coefficients[rows] @ values, axis=1)
        variances = estimate.covariance.contrast_variances(rows, estimate.to_splines @ values, chances)
        logit_slopes = model.coefficients[rows] @ derivatives
        log_slopes = logit_slopes - (chances * logit_slopes).sum(axis=1, keepdims=True)
        variances += log_slopes**2 * _scale_variance(estimate, position)

        # Where an option is all but certain, its variance is lost in rounding, and its band has no width.
        errors = np.sqrt(np.maximum(variances, 0)) / np.maximum(1 - chances, 1e-6)
        log_odds = logit(chances)
        limits = expit([log_odds - critical * errors, log_odds + critical * errors])
        found[:, rows - span.start] = [chances, *limits]
    return Band(*found)


def scope_interval(estimate: Estimate, start: float, stop: float, level: float) -> tuple[float, float]:
    """Limits at confidence `level` for the arc length between the positions `start` and `stop`, in M-bits.

    Noise in the slopes lengthens a curve and smoothing shortens it. So the lower limit starts from the length
    with the noise taken out, and the upper from the length that curves drawn from the posterior would have.
    Both then move out by the errors of the coefficients, of the scale and of the prior.
    """
    model, layout = estimate.model, estimate.model.layout
    edges = np.linspace(start, stop, SCOPE_POINTS + 1)
    position, width = (edges[1:] + edges[:-1]) / 2, edges[1] - edges[0]
    slopes = model.surprisal_slopes(position) * model.chosen[:, None]
    squares = (slopes**2).sum(axis=0)
    speed = np.sqrt(np.maximum(squares, 1e-12))
    length = float(np.ptp(model.information_at(np.array([start, stop]))))

    noise = _slope_variance(estimate, position, estimate.noise)
    error = _slope_variance(estimate, position, estimate.covariance)
    shortest = length - width * (speed - np.sqrt(np.maximum(squares - noise, 0))).sum()
    longest = length + width * (np.sqrt(np.maximum(squares + error, 0)) - speed).sum()

    # The length's gradient, through the surprisals' slopes in nats, the logits' slopes and the coefficients.
    by_surprisal = slopes / speed / layout.nats_per("M-bits")[layout.item_of, None]
    by_logit = model.probabilities(position) * layout.item_sums(by_surprisal)[layout.item_of] - by_surprisal
    gradient = width * by_logit @ (estimate.to_splines @ model.basis.derivative(position)).T
    of_coefficients = np.vdot(gradient, estimate.covariance @ gradient)
    of_scale = length**2 / (2 * estimate.scale_information)
    central_ends = np.clip(model.quantiles(np.array([0.05, 0.95])), start, stop)
    central = np.ptp(model.information_at(central_ends))
    prior_errors = RATING_ERRORS if layout.is_rating.any() else TEST_ERRORS
    of_prior = np.dot(prior_errors, [central, length - central]) ** 2

    margin = _critical_value(level) * np.sqrt(max(of_coefficients + of_scale + of_prior, 0))
    return float(max(shortest - margin, 0)), float(longest + margin)


def _critical_value(level: float) -> float:
    if not 0 < level < 1:
        raise InputError(f"The level must lie between 0 and 1, not {level}.")
    return float(ndtri((1 + level) / 2))


def _batches(layout: Layout) -> Iterator[Ints]:
    """The rows (items, M) of a few items of equal length at a time."""
    for _, rows in layout.groups:
        n_items = max(OPTIONS_AT_ONCE // rows.shape[1], 1)
        for start in range(0, len(rows), n_items):
            yield rows[start : start + n_items]


def _scale_variance(estimate: Estimate, theta: Floats) -> Floats:
    """The variance of a sample quantile of the normal, Phi (1 - Phi) / (n phi²). The cycle has none."""
    if estimate.model.method == "cycle":
        return np.zeros_like(theta)
    return 2 * np.pi * np.exp(theta**2) * ndtr(theta) * ndtr(-theta) / estimate.scale_information


def _slope_variance(estimate: Estimate, position: Floats, covariance: Covariance) -> Floats:
    """(points,) the summed variance of all chosen options' surprisal slopes, in M-bits."""
    model, layout = estimate.model, estimate.model.layout
    design = estimate.to_splines @ model.basis.derivative(position)
    probabilities = model.probabilities(position)
    weights = model.chosen / layout.nats_per("M-bits")[layout.item_of] ** 2
    total = np.zeros(len(position))
    for rows in _batches(layout):
        variances = covariance.contrast_variances(rows, design, probabilities[rows])
        total += np.tensordot(weights[rows], variances, 2)
    return total
