"""The likelihood of an item's answers, given which options are right: Suh and Bolt's nested logit model.

    P(right | theta)         = floor + (1 - floor) * logistic(slope * theta + intercept)
    P(option | wrong, theta) = softmax over the wrong options of a quadratic in theta

Two right options divide their answers in the same way as the wrong ones. Theta is measured from the mean of
those who answered the item, so that one prior serves an adaptive test too. The likelihood is the product of
these parts. The first is summed over a grid of curves, and the others are integrated by Laplace's method.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import expit, rel_entr, xlogy

from foilscope.arrays import Floats, Mask
from foilscope.diagnostics.strata import NODES

# A floor is a multiple of the chance of a blind guess. A strong lure pulls it far under that chance.
FLOOR_LEVELS = np.array([0.05, 0.5, 1.0])
SLOPE_LEVELS = np.array([0.1, 0.35, 0.6, 0.9, 1.3, 1.8, 2.5, 3.4])
_INTERCEPT_LEVELS = np.linspace(-5, 5, 21)
# The grid of curves: each array has an entry for every combination.
FLOORS, SLOPES, INTERCEPTS = (
    axis.ravel() for axis in np.meshgrid(FLOOR_LEVELS, SLOPE_LEVELS, _INTERCEPT_LEVELS, indexing="ij")
)
# How far a real curve departs from the nearest of the grid: a standard deviation on the scale of
# arcsin(sqrt(share)), or 6 points at a share of a half. Without it, thousands of answers would turn any
# slight bend into certainty. Departures are smooth, and correlate over about this distance in ability.
_MISFIT = 0.06
_MISFIT_RANGE = 0.9
_MOST_NEWTON_STEPS = 30
_LONGEST_STEP = 2.0
# Newton's method stops when its next step promises fewer nats than this.
_TOLERANCE = 0.02
# Problems whose Hessians are held at once.
_BATCH = 500


def grid_curves(centre: float, chance: float) -> Floats:
    """(nodes, grid): each curve's chance of a right answer, for answerers of this mean ability."""
    floors = (chance * FLOORS).astype(np.float32)
    return floors + (1 - floors) * _logistic_curves(round(centre, 1))


@cache
def _logistic_curves(centre: float) -> Floats:
    return expit(SLOPES * (NODES[:, None] - centre) + INTERCEPTS).astype(np.float32)


def curve_log_likelihoods(right: Floats, sizes: Floats, abilities: Floats, expected: Floats) -> Floats:
    """(hypotheses, grid): how well each curve explains the numbers of right answers to one item.

    right      (hypotheses, strata) the right answers under each hypothesis
    sizes      (strata,) all answers
    abilities  (strata,)
    expected   (strata, grid) each curve's share right

    With deviance residuals r, the binomial log-likelihood is the saturated model's less r'r / 2. A misfit d
    on the arcsine scale moves r by 2 sqrt(sizes) d. Integrating over a normal misfit with covariance S turns
    r'r into r' inverse(I + 4 sqrt(sizes) S sqrt(sizes)) r. The determinant that goes with it is left out,
    since it is the same for all hypotheses about the item.
    """
    shares: Floats = right / np.maximum(sizes, 1)
    saturated: Floats = xlogy(right, shares) + xlogy(sizes - right, 1 - shares)
    misfit = _MISFIT**2 * np.exp(-(((abilities[:, None] - abilities) / _MISFIT_RANGE) ** 2) / 2)
    precision = np.linalg.inv(np.eye(len(sizes)) + 4 * np.sqrt(np.outer(sizes, sizes)) * misfit)

    # From here on the arrays are (hypotheses, strata, grid), and single precision halves their cost.
    right, sizes, shares, best = (a.astype(np.float32)[..., None] for a in (right, sizes, shares, saturated))
    expected = expected.clip(1e-5, 1 - 1e-5)
    fitted = right * np.log(expected / (1 - expected)) + sizes * np.log(1 - expected)
    residuals = np.copysign(np.sqrt(2 * np.abs(best - fitted)), shares - expected)
    distances = np.einsum("hkg,hkg->hg", precision.astype(np.float32) @ residuals, residuals)
    return saturated.sum(axis=1, keepdims=True) - distances / 2


class Choices(NamedTuple):
    """The fit of a multinomial logit.

    evidence    (problems,) the log marginal likelihood
    moments     (problems, options, 3, 3) the posterior second moments of each option's coefficients
    dispersion  (problems,) the deviance over its degrees of freedom; about 1 where the model fits
    """

    evidence: Floats
    moments: Floats
    dispersion: Floats


def choice_evidence(
    counts: Floats, among: Mask, abilities: Floats, priors: Floats, offsets: Floats | float = 0.0
) -> Choices:
    """How well a multinomial logit explains the choices among some options, by Laplace's method.

    counts     (problems, strata, options)
    among      (problems, options) the options that take part
    abilities  (problems, strata)
    priors     (problems, options, 3, 3) the covariance of an option's intercept, slope and bend
    offsets    (options,) the prior means of the intercepts; all other means are zero

    An option's logit is intercept + slope * theta + bend * (theta² - 1) / 2.
    """
    # Offsets enter as the options' weights before any coefficient, and a zero keeps an option out.
    arrays, starts = (counts, among * np.exp(offsets), abilities, priors), range(0, len(counts), _BATCH)
    batches = [_laplace(*(array[start : start + _BATCH] for array in arrays)) for start in starts]
    return Choices(*map(np.concatenate, zip(*batches, strict=True)))


def _laplace(counts: Floats, base_weights: Floats, abilities: Floats, priors: Floats) -> Choices:
    (n_problems, n_options), among = base_weights.shape, base_weights > 0
    counts = counts * among[:, None]
    basis = np.stack([np.ones_like(abilities), abilities, (abilities**2 - 1) / 2], axis=2)
    precisions = np.linalg.inv(priors)
    log_counts = np.log((counts.sum(axis=1) + 1) / np.where(among, base_weights, 1))
    means = np.zeros((n_problems, n_options, 3))
    means[:, :, 0] = among * (log_counts - log_counts.mean(axis=1, where=among, keepdims=True))

    evidence, best = np.full((2, n_problems), -np.inf)
    hessians = np.empty((n_problems, 3 * n_options, 3 * n_options))
    steps, moving = np.zeros_like(means), np.arange(n_problems)
    for _ in range(_MOST_NEWTON_STEPS):
        parts = (array[moving] for array in (counts, base_weights, basis, precisions, means))
        value, gradient, hessian = _log_posterior(*parts)
        # A step that overshot is taken half back.
        rose = value >= best[moving]
        overshot, better = moving[~rose], moving[rose]
        steps[overshot] /= 2
        means[overshot] -= steps[overshot]

        step = np.linalg.solve(hessian[rose], gradient[rose, :, None])[:, :, 0]
        gain = (step * gradient[rose]).sum(axis=1) / 2
        best[better], hessians[better] = value[rose], hessian[rose]
        evidence[better] = value[rose] + np.minimum(gain, _TOLERANCE)
        step *= _LONGEST_STEP / np.maximum(np.abs(step).max(axis=1, keepdims=True), _LONGEST_STEP)
        steps[better] = step.reshape(-1, n_options, 3)
        means[better] += steps[better]
        moving = np.concatenate([overshot, better[gain > _TOLERANCE]])
        if not len(moving):
            break

    evidence -= (np.linalg.slogdet(hessians)[1] + np.linalg.slogdet(priors)[1].sum(axis=1)) / 2
    covariances = np.linalg.inv(hessians).reshape(n_problems, n_options, 3, n_options, 3)
    moments = np.einsum("pcdce->pcde", covariances) + means[..., None] * means[:, :, None]

    sizes = counts.sum(axis=2, keepdims=True)
    deviance = 2 * rel_entr(counts, sizes * _shares(base_weights, basis, means)).sum(axis=(1, 2))
    freedom = (np.count_nonzero(sizes, axis=(1, 2)) - 3) * (among.sum(axis=1) - 1)
    return Choices(evidence, moments, np.where(freedom > 0, deviance / np.maximum(freedom, 1), 1))


def _shares(base_weights: Floats, basis: Floats, means: Floats) -> Floats:
    weights = np.exp(basis @ means.swapaxes(1, 2)) * base_weights[:, None]
    return weights / weights.sum(axis=2, keepdims=True)


def _log_posterior(
    counts: Floats, base_weights: Floats, basis: Floats, precisions: Floats, means: Floats
) -> tuple[Floats, Floats, Floats]:
    """Its value, gradient and negative Hessian, over the coefficients of all options laid end to end."""
    n_problems, n_strata, n_options = counts.shape
    shares = _shares(base_weights, basis, means)
    sizes = counts.sum(axis=2, keepdims=True)
    pull = np.einsum("pcde,pce->pcd", precisions, means)
    value = xlogy(counts, shares).sum(axis=(1, 2)) - (pull * means).sum(axis=(1, 2)) / 2
    gradient = (counts - sizes * shares).swapaxes(1, 2) @ basis - pull

    # A multinomial's information is sizes * (diag(shares) - shares shares'), for each pair of basis terms.
    terms = (shares[:, :, :, None] * basis[:, :, None]).reshape(n_problems, n_strata, -1)
    weighted = (sizes * terms).swapaxes(1, 2)
    hessian = -weighted @ terms
    diagonal = np.einsum("pcdce->pcde", hessian.reshape(n_problems, n_options, 3, n_options, 3))
    diagonal += (weighted @ basis).reshape(precisions.shape) + precisions
    return value, gradient.reshape(n_problems, -1), hessian
