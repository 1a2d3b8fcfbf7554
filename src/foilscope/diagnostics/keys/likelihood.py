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
from scipy.special import expit, xlogy

from foilscope.arrays import Floats, Ints, Mask
from foilscope.core.compiled import fast_kernel, log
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

# Newton's method moves no coefficient further than the longest step, and stops when its next step promises
# fewer nats than the tolerance.
_MOST_NEWTON_STEPS = 30
_LONGEST_STEP = 2.0
_TOLERANCE = 0.02


@cache
def logistic_curves(centre: float) -> Floats:
    """(nodes, grid): each curve before its floor, for answerers whose mean ability is `centre`."""
    return expit(SLOPES * (NODES[:, None] - centre) + INTERCEPTS).astype(np.float32)


def curve_log_likelihoods(
    right: Floats, item: Ints, chance: Floats, sizes: Floats, abilities: Floats, known: Floats
) -> Floats:
    """(hypotheses, grid): how well each curve explains the numbers of right answers.

    right      (hypotheses, strata) the right answers under each hypothesis
    item       (hypotheses,) the item that it is about
    chance     (hypotheses,) that a blind guess is right under it
    sizes      (items, strata) all answers
    abilities  (items, strata) their mean ability
    known      (items, strata, grid) each curve's share right before its floor

    With deviance residuals r, the binomial log-likelihood is the saturated model's less r'r / 2. A misfit d
    on the arcsine scale moves r by 2 sqrt(sizes) d. Integrating over a normal misfit with covariance S turns
    r'r into r' inverse(I + 4 sqrt(sizes) S sqrt(sizes)) r. The determinant that goes with it is left out,
    since it is the same for all hypotheses about the item.
    """
    gaps = abilities[:, :, None] - abilities[:, None]
    misfit = _MISFIT**2 * np.exp(-((gaps / _MISFIT_RANGE) ** 2) / 2)
    root_sizes = np.sqrt(sizes[:, :, None] * sizes[:, None])
    precisions = np.linalg.inv(np.eye(sizes.shape[1]) + 4 * root_sizes * misfit)

    wrong = np.maximum(sizes[item] - right, 0)
    shares = right / np.maximum(right + wrong, 1e-9)
    saturated = xlogy(right, shares) + xlogy(wrong, 1 - shares)
    floors = chance[:, None] * FLOORS
    arrays = (right, wrong, shares, saturated, floors, known, precisions)
    residuals = np.empty(known.shape[1:], dtype=np.float32)
    distances = np.zeros(floors.shape, dtype=np.float32)
    _squared_distances(item, *(np.ascontiguousarray(a, np.float32) for a in arrays), residuals, distances)
    return saturated.sum(axis=1, keepdims=True) - distances / 2


@fast_kernel
def _squared_distances(
    item: Ints,
    right: Floats,
    wrong: Floats,
    shares: Floats,
    saturated: Floats,
    floors: Floats,
    known: Floats,
    precisions: Floats,
    residuals: Floats,
    distances: Floats,
) -> None:
    """Fill `distances` (hypotheses, grid) with r' precision r. `residuals` (strata, grid) is work space."""
    one, two, least = np.float32(1), np.float32(2), np.float32(1e-5)
    n_strata, n_curves = residuals.shape
    for h in range(len(item)):
        place = item[h]
        for k in range(n_strata):
            n_right, n_wrong, share, best = right[h, k], wrong[h, k], shares[h, k], saturated[h, k]
            for g in range(n_curves):
                missed = (one - floors[h, g]) * (one - known[place, k, g]) + least
                fitted = n_right * log(one - missed + two * least) + n_wrong * log(missed)
                size = np.sqrt(two * abs(best - fitted))
                residuals[k, g] = size if share > one - missed else -size
            for other in range(k + 1):
                weight = precisions[place, k, other] * (two if other < k else one)
                for g in range(n_curves):
                    distances[h, g] += weight * residuals[k, g] * residuals[other, g]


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
    counts: Floats, among: Mask, abilities: Floats, precisions: Floats, offsets: Floats | float = 0.0
) -> Choices:
    """How well a multinomial logit explains the choices among some options, by Laplace's method.

    counts      (problems, strata, options)
    among       (problems, options) the options that take part
    abilities   (problems, strata)
    precisions  (problems, options, 3, 3) of the normal prior of an option's intercept, slope and bend
    offsets     (options,) the prior means of the intercepts; all other means are zero

    An option's logit is intercept + slope * theta + bend * (theta² - 1) / 2. At the posterior's mode b, with
    H the negative Hessian of the log posterior and Q the prior's precision, the evidence is

        log-likelihood(b) - b'Qb / 2 + log det(Q) / 2 - log det(H) / 2.
    """
    n_problems, _, n_options = counts.shape
    counts = counts * among[:, None]
    offsets = offsets + np.zeros(n_options)
    basis = np.stack([np.ones_like(abilities), abilities, (abilities**2 - 1) / 2], axis=2)
    precisions = np.broadcast_to(precisions, (n_problems, n_options, 3, 3)).copy()
    # Each problem's options come first in its row of `options`. They start at their shares of all answers.
    options, n_among = np.argsort(~among, axis=1, kind="stable"), among.sum(axis=1)
    log_counts = np.log(counts.sum(axis=1) + 1) - offsets
    modes = np.zeros((n_problems, n_options, 3))
    modes[:, :, 0] = among * (log_counts - log_counts.mean(axis=1, where=among, keepdims=True))

    evidence, log_likelihoods = np.empty((2, n_problems))
    covariances = np.zeros_like(precisions)
    work = np.empty((3 * n_options + 3, 3 * n_options))
    inputs = (np.ascontiguousarray(counts), options, n_among, basis, offsets, precisions)
    _find_modes(*inputs, work, modes, covariances, evidence, log_likelihoods)
    evidence += (among * np.linalg.slogdet(precisions)[1]).sum(axis=1) / 2
    moments = covariances + modes[:, :, :, None] * modes[:, :, None]

    sizes = counts.sum(axis=2)
    saturated = xlogy(counts, counts).sum(axis=(1, 2)) - xlogy(sizes, sizes).sum(axis=1)
    freedom = (np.count_nonzero(sizes, axis=1) - 3) * (n_among - 1)
    dispersion = np.where(freedom > 0, 2 * (saturated - log_likelihoods) / np.maximum(freedom, 1), 1)
    return Choices(evidence, moments, dispersion)


@fast_kernel
def _find_modes(
    counts: Floats,
    options: Ints,
    n_among: Ints,
    basis: Floats,
    offsets: Floats,
    precisions: Floats,
    work: Floats,
    modes: Floats,
    covariances: Floats,
    evidence: Floats,
    log_likelihoods: Floats,
) -> None:
    """Newton's method on each problem of `choice_evidence`, which fills the last four arrays.

    A problem's coefficients are laid end to end: number 3 c + d is term d of its option c.
    """
    gradient, step, terms, hessian = work[0], work[1], work[2], work[3:]
    for p in range(len(counts)):
        own, size, best = options[p], 3 * n_among[p], -np.inf
        for _ in range(_MOST_NEWTON_STEPS):
            # The prior's part of the log posterior, of its gradient and of its negative Hessian.
            log_prior = 0.0
            for i in range(size):
                option, gradient[i] = own[i // 3], 0.0
                for j in range(size):
                    hessian[i, j] = 0.0
                for d in range(3):
                    hessian[i, i - i % 3 + d] = precisions[p, option, i % 3, d]
                    gradient[i] -= precisions[p, option, i % 3, d] * modes[p, option, d]
                log_prior += gradient[i] * modes[p, option, i % 3] / 2

            # Each stratum adds n (diag(shares) - shares shares') to the information, for each pair of terms.
            log_likelihood = 0.0
            for k in range(counts.shape[1]):
                n_answers, total = 0.0, 0.0
                for c in range(n_among[p]):
                    logit = offsets[own[c]]
                    for d in range(3):
                        logit += basis[p, k, d] * modes[p, own[c], d]
                    terms[3 * c] = np.exp(logit)
                    total += terms[3 * c]
                    n_answers += counts[p, k, own[c]]
                    log_likelihood += counts[p, k, own[c]] * logit
                log_likelihood -= n_answers * np.log(total)
                for c in range(n_among[p]):
                    share = terms[3 * c] / total
                    for d in range(3):
                        terms[3 * c + d] = share * basis[p, k, d]
                        gradient[3 * c + d] += (counts[p, k, own[c]] - n_answers * share) * basis[p, k, d]
                        for e in range(3):
                            hessian[3 * c + d, 3 * c + e] += n_answers * terms[3 * c + d] * basis[p, k, e]
                for i in range(size):
                    weight = n_answers * terms[i]
                    for j in range(size):
                        hessian[i, j] -= weight * terms[j]

            # A step that overshot is taken half back.
            if not log_likelihood + log_prior >= best:
                for i in range(size):
                    step[i] /= 2
                    modes[p, own[i // 3], i % 3] -= step[i]
                continue

            best, log_likelihoods[p] = log_likelihood + log_prior, log_likelihood
            log_determinant = _invert(hessian, size)
            gain, longest = 0.0, _LONGEST_STEP
            for i in range(size):
                step[i] = 0.0
                for j in range(size):
                    step[i] += hessian[i, j] * gradient[j]
                gain += step[i] * gradient[i] / 2
                longest = abs(step[i]) if abs(step[i]) > longest else longest
            for i in range(size):
                step[i] *= _LONGEST_STEP / longest
                modes[p, own[i // 3], i % 3] += step[i]
                for d in range(3):
                    covariances[p, own[i // 3], i % 3, d] = hessian[i, i - i % 3 + d]
            evidence[p] = best + (gain if gain < _TOLERANCE else _TOLERANCE) - log_determinant / 2
            if gain < _TOLERANCE:
                break


@fast_kernel
def _invert(matrix: Floats, size: int) -> float:
    """Invert the positive definite matrix[:size, :size] in place by Gauss-Jordan, and return its log det."""
    determinant = 1.0
    for k in range(size):
        pivot, matrix[k, k] = matrix[k, k], 1.0
        determinant *= pivot
        for j in range(size):
            matrix[k, j] /= pivot
        for i in range(size):
            if i != k:
                factor, matrix[i, k] = matrix[i, k], 0.0
                for j in range(size):
                    matrix[i, j] -= factor * matrix[k, j]
    return np.log(determinant)
