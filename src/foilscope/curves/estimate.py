"""What every estimator hands to the result, and the bands and intervals that follow by the delta method.

Two sources of error add. Each item's coefficients are uncertain on a given score scale. And the scale is
itself tied to this sample, whose percentiles differ from the population's by chance.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtr, ndtri, softmax

from foilscope.arrays import Floats, Indices, Probabilities
from foilscope.core.layout import Layout
from foilscope.curves.basis import Grid
from foilscope.curves.information import Covariance, observed_moments, posterior_covariance
from foilscope.curves.likelihood import Expectation
from foilscope.curves.model import CurveModel
from foilscope.curves.prior import Prior
from foilscope.errors import InputError

# The number of terms J in the information (see information.py) behind the errors that are reported. They are
# then exact for items of up to four options.
ERROR_TERMS = 4
# The number of points over which a scope's error is integrated.
SCOPE_POINTS = 31
# Variances are computed for about this many options at a time, which keeps their arrays in the cache.
OPTIONS_AT_ONCE = 64
# Where an option is rare, its surprisal follows the prior, whose errors all items share and the delta method
# misses. These are standard deviations of that error, from the simulations of benchmarks/curves_accuracy.py.
# The first two are shares of the central scope, for a test and for a rating scale. The third is a share of
# the length beyond it.
TEST_PRIOR_ERROR = 0.03
RATING_PRIOR_ERROR = 0.07
TAIL_PRIOR_ERROR = 0.2

# The number of people in a bin of the plotted points, after Ramsay et al.
BIN_PEOPLE = 50
# A class would then have too few points to show a curve, so its bins hold fewer, until there are this many.
CLASS_BIN_PEOPLE = 25
MOST_CLASS_BINS = 20
# The limits on the number of bins. The most is near the 50 that Ramsay et al. give for large samples.
FEWEST_BINS = 4
MOST_BINS = 53


@dataclass(frozen=True)
class Bins:
    """The points that are drawn beside the curves.

    counts     (rows, bins) the number of people in each bin who chose each option
    positions  (bins,) where the bins lie
    """

    counts: Floats
    positions: Floats


def choose_n_bins(n_persons: int) -> int:
    """Return the number of bins of equal frequency into which `n_persons` are sorted."""
    for_a_class = min(n_persons // CLASS_BIN_PEOPLE, MOST_CLASS_BINS)
    n_bins = max(for_a_class, n_persons // BIN_PEOPLE)
    return int(np.clip(n_bins, FEWEST_BINS, MOST_BINS))


@dataclass(frozen=True)
class Estimate:
    """A fitted model, with what is known of its errors and of how it was reached.

    model              the curves
    history            the mean fit and the scope after each cycle or step, in M-bits
    to_splines         (K, splines) the functions that were fitted, in terms of the model's basis
    covariance         of the error in each item's coefficients on those functions, given the score scale
    noise              the part of `covariance` that is sampling noise. The remainder is smoothing's bias.
    scale_information  how many people's worth of information ties the score scale to the population
    flexibility        effective parameters per curve; a well-measured straight line has two
    bins               the plotted points, or None for the cycle, whose bins follow from the final scores
    populations        as `Curves.populations`, or None for the cycle
    anchors            as `Curves.anchors`, or None without an anchor
    converged          whether the fit met its stopping rule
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


class CoefficientErrors(NamedTuple):
    """The `covariance` and the `noise` of an `Estimate`, and each item's effective number of parameters."""

    covariance: Covariance
    noise: Covariance
    n_parameters: Floats


def coefficient_errors(e_step: Expectation, grid: Grid, used: Prior, learnt: Prior) -> CoefficientErrors:
    """Return the errors of the coefficients that were fitted under a prior.

    e_step  the fit, with its expected counts
    grid    on which it was made
    used    the prior under which it was made, with the precision P
    learnt  the prior that the data chose, with the covariance S

    With H the information and C = (H + P)^-1,

        noise = C H C = C - C P C        bias of smoothing = C P S P C        effective parameters = tr(C H)

    An anchor is treated as if it were not fixed, so its bands show what these people alone could tell of it.
    """
    precisions = replace(used, fixed=np.zeros_like(used.fixed)).row_precisions
    moments = observed_moments(e_step.function_means, grid.nodes)
    inverse = posterior_covariance(e_step, moments, precisions, ERROR_TERMS)
    bias_by_kind = used.precisions @ np.linalg.solve(learnt.precisions, used.precisions)
    # C H = I - C P, so an option has K parameters less those that the prior sets.
    set_by_prior = (inverse.by_option() * precisions).sum(axis=(1, 2))
    return CoefficientErrors(
        covariance=inverse.less_sandwich(precisions - bias_by_kind[used.kinds]),
        noise=inverse.less_sandwich(precisions),
        n_parameters=e_step.layout.item_sums(len(grid.design) - set_by_prior),
    )


@dataclass(frozen=True)
class Band:
    """Options' chances, with pointwise lower and upper limits. Each field is (options, points)."""

    probability: Probabilities
    low: Probabilities
    high: Probabilities


def confidence_band(estimate: Estimate, position: Floats, level: float, item: int | None = None) -> Band:
    """Return the curves with their pointwise confidence limits.

    estimate  the fit
    position  (points,) where the curves are wanted
    level     the confidence level
    item      the position of one item, or None for the options of all items

    The limits are symmetric in each option's log odds against the others, so they stay inside (0, 1). The
    standard error of those log odds is that of log p, over 1 - p, and

        var(log p) = its variance from the coefficients + (d log p / d theta)² * the variance of the scale
    """
    model, layout = estimate.model, estimate.model.layout
    critical_value = _critical_value(level)
    if item is None:
        wanted = np.arange(layout.n_rows)
        batches = list(_batches(layout))
    else:
        wanted = np.arange(layout.n_options[item]) + layout.starts[item]
        batches = [wanted[None]]
    values = model.basis.values(position)
    derivatives = model.basis.derivative(position)
    design = estimate.to_splines @ values
    scale_variance = _scale_variance(estimate, position)

    probability, low, high = np.empty((3, len(wanted), len(position)))
    for rows in batches:
        chances = softmax(model.coefficients[rows] @ values, axis=1)
        logit_slopes = model.coefficients[rows] @ derivatives
        log_slopes = logit_slopes - (chances * logit_slopes).sum(axis=1, keepdims=True)
        variances = estimate.covariance.contrast_variances(rows, design, chances)
        variances += log_slopes**2 * scale_variance

        # Where an option is all but certain, its variance is lost in rounding, and its band has no width.
        log_errors = np.sqrt(np.maximum(variances, 0))
        errors = log_errors / np.maximum(1 - chances, 1e-6)
        log_odds = logit(chances)
        result_rows = rows - wanted[0]
        probability[result_rows] = chances
        low[result_rows] = expit(log_odds - critical_value * errors)
        high[result_rows] = expit(log_odds + critical_value * errors)
    return Band(probability, low, high)


def _scale_variance(estimate: Estimate, theta: Floats) -> Floats:
    """Return the variance of a sample quantile of the normal at each `theta`: Phi (1 - Phi) / (n phi²).

    The cycle takes its scores as known, and has none.
    """
    if estimate.model.method == "cycle":
        return np.zeros_like(theta)
    inverse_squared_density = 2 * np.pi * np.exp(theta**2)
    return inverse_squared_density * ndtr(theta) * ndtr(-theta) / estimate.scale_information


def scope_interval(estimate: Estimate, start: float, stop: float, level: float) -> tuple[float, float]:
    """Return confidence limits for the length of the test curve between two positions, in M-bits.

    estimate     the fit
    start, stop  the positions
    level        the confidence level

    The length is the integral of the speed, which is the root of the summed squared slopes of the surprisals.
    Noise in the slopes lengthens a curve, and smoothing shortens it. So the lower limit starts from the
    length with the noise taken out, and the upper from the length that curves drawn from the posterior would
    have. Both then move out by the errors of the coefficients, of the scale and of the prior.
    """
    model = estimate.model
    length = _length_between(model, np.array([start, stop]))
    edges = np.linspace(start, stop, SCOPE_POINTS + 1)
    position = (edges[1:] + edges[:-1]) / 2
    width = edges[1] - edges[0]
    slopes = model.surprisal_slopes(position) * model.chosen[:, None]
    squared_speed = (slopes**2).sum(axis=0)
    speed = np.sqrt(np.maximum(squared_speed, 1e-12))

    noise = _slope_variance(estimate, position, estimate.noise)
    error = _slope_variance(estimate, position, estimate.covariance)
    lowest_speed = np.sqrt(np.maximum(squared_speed - noise, 0))
    highest_speed = np.sqrt(np.maximum(squared_speed + error, 0))
    shortest = length - width * (speed - lowest_speed).sum()
    longest = length + width * (highest_speed - speed).sum()

    gradient = _length_gradient(estimate, position, slopes / speed, width)
    coefficient_variance = np.vdot(gradient, estimate.covariance @ gradient)
    # The length grows with the spread of the n people who set the scale, whose log has the variance 1 / 2n.
    scale_variance = length**2 / (2 * estimate.scale_information)
    central = _length_between(model, np.clip(model.central_range, start, stop))
    central_error = RATING_PRIOR_ERROR if model.layout.is_rating.any() else TEST_PRIOR_ERROR
    prior_error = np.dot([central_error, TAIL_PRIOR_ERROR], [central, length - central])

    variance = max(coefficient_variance + scale_variance + prior_error**2, 0)
    margin = _critical_value(level) * np.sqrt(variance)
    return float(max(shortest - margin, 0)), float(longest + margin)


def _length_between(model: CurveModel, ends: Floats) -> float:
    return float(np.ptp(model.information_at(ends)))


def _slope_variance(estimate: Estimate, position: Floats, covariance: Covariance) -> Floats:
    """Return the summed variance of all chosen options' surprisal slopes, in M-bits, as (points,)."""
    model, layout = estimate.model, estimate.model.layout
    design = estimate.to_splines @ model.basis.derivative(position)
    probabilities = model.probabilities(position)
    weights = model.chosen / layout.nats_per("M-bits")[layout.item_of] ** 2
    total = np.zeros(len(position))
    for rows in _batches(layout):
        variances = covariance.contrast_variances(rows, design, probabilities[rows])
        total += np.tensordot(weights[rows], variances, 2)
    return total


def _length_gradient(estimate: Estimate, position: Floats, tangents: Floats, width: float) -> Floats:
    """Return the derivatives (rows, K) of the length by the coefficients, through the slopes alone.

    `tangents` (rows, points) are the curve's unit directions, in the middle of cells of this `width`. They
    are the speed's derivatives by the surprisals' slopes, S'_m = sum over n of P_n x'_n - x'_m.
    """
    model, layout = estimate.model, estimate.model.layout
    by_surprisal = tangents / layout.nats_per("M-bits")[layout.item_of, None]
    item_sums = layout.item_sums(by_surprisal)[layout.item_of]
    by_logit = model.probabilities(position) * item_sums - by_surprisal
    design = estimate.to_splines @ model.basis.derivative(position)
    return width * by_logit @ design.T


def _critical_value(level: float) -> float:
    if not 0 < level < 1:
        raise InputError(f"The level must lie between 0 and 1, not {level}.")
    return float(ndtri((1 + level) / 2))


def _batches(layout: Layout) -> Iterator[Indices]:
    """Yield the rows (items, M) of a few items with equally many options at a time."""
    for _, rows in layout.groups:
        n_items = max(OPTIONS_AT_ONCE // rows.shape[1], 1)
        for start in range(0, len(rows), n_items):
            yield rows[start : start + n_items]
