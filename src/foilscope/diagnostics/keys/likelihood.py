"""The likelihood of an item's answers, given which options are right: Suh and Bolt's nested logit model.

    P(knows | theta)         = logistic(slope * theta + intercept)
    P(right | theta)         = floor + (1 - floor) * P(knows | theta)
    P(option | wrong, theta) = softmax over the wrong options of a quadratic in theta

Two right options divide their answers in the same way as the wrong ones. Theta is measured from the mean of
those who answered the item, so that one prior serves an adaptive test too.

`curve_log_likelihoods` gives the likelihood of right and wrong on a grid of curves, for the posterior to sum
over. `choice_evidence` gives that of the choice among options, with the quadratics integrated out.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import expit, xlogy

from foilscope.arrays import Counts, Floats, Indices, LogProbabilities, Mask, Probabilities
from foilscope.core.compiled import fast_kernel, log
from foilscope.diagnostics.strata import NODES

# The floors of the grid, as multiples of the chance of a blind guess. A strong lure pulls a floor far down.
FLOOR_LEVELS = np.array([0.05, 0.5, 1.0])
# Its slopes and intercepts, in logits.
SLOPE_LEVELS = np.array([0.1, 0.35, 0.6, 0.9, 1.3, 1.8, 2.5, 3.4])
_INTERCEPT_LEVELS = np.linspace(-5, 5, 21)
# The grid has a curve for every combination of those, so each of these is (curves,).
FLOORS, SLOPES, INTERCEPTS = (
    axis.ravel() for axis in np.meshgrid(FLOOR_LEVELS, SLOPE_LEVELS, _INTERCEPT_LEVELS, indexing="ij")
)
# The standard deviation by which a real curve departs from the grid's, on the scale of arcsin(sqrt(share)).
# That is 6 percentage points at a share of a half. Without it, thousands of answers would turn any slight
# bend into certainty.
_MISFIT = 0.06
# The distance in ability over which those departures correlate, since real curves are smooth.
_MISFIT_RANGE = 0.9

_MOST_NEWTON_STEPS = 30
# The most that a coefficient moves in one step of Newton's method, which would overshoot from a poor start.
_LONGEST_STEP = 2.0
# Newton's method stops when its next step promises fewer nats than this.
_TOLERANCE = 0.02


@cache
def logistic_curves(centre: float) -> Probabilities:
    """Return P(knows | theta) as (nodes, curves), for answerers whose mean ability is `centre`."""
    return expit(SLOPES * (NODES[:, None] - centre) + INTERCEPTS).astype(np.float32)


def curve_log_likelihoods(
    n_right: Floats,
    item: Indices,
    chance: Probabilities,
    sizes: Floats,
    abilities: Floats,
    shares_knowing: Probabilities,
) -> LogProbabilities:
    """Return how well each curve explains the numbers of right answers, as (hypotheses, curves).

    n_right         (hypotheses, strata) the numbers of right answers under each hypothesis
    item            (hypotheses,) the item that it is about, as a position in the last three arrays
    chance          (hypotheses,) the chance that a blind guess is right under it
    sizes           (items, strata) the numbers of all answers
    abilities       (items, strata) the strata's mean abilities
    shares_knowing  (items, strata, curves) the mean of P(knows | theta) in each stratum

    With r the strata's deviance residuals, the binomial log-likelihood is the saturated model's less r'r / 2.
    A misfit d on the arcsine scale moves r by 2 sqrt(sizes) d. Integrating over a normal misfit with the
    covariance S gives

        saturated - r' inverse(I + 4 sqrt(sizes) S sqrt(sizes)) r / 2

    The determinant that goes with it is left out, since it is the same for all hypotheses about the item.
    """
    distances = abilities[:, :, None] - abilities[:, None]
    misfit_covariances = _MISFIT**2 * np.exp(-((distances / _MISFIT_RANGE) ** 2) / 2)
    root_sizes = np.sqrt(sizes[:, :, None] * sizes[:, None])
    precisions = np.linalg.inv(np.eye(sizes.shape[1]) + 4 * root_sizes * misfit_covariances)

    n_wrong = np.maximum(sizes[item] - n_right, 0)
    shares_right = n_right / np.maximum(n_right + n_wrong, 1e-9)
    saturated = xlogy(n_right, shares_right) + xlogy(n_wrong, 1 - shares_right)

    quadratic_forms = np.zeros((len(item), len(FLOORS)), dtype=np.float32)
    _fill_quadratic_forms(
        item=item,
        n_right=_single(n_right),
        n_wrong=_single(n_wrong),
        shares_right=_single(shares_right),
        saturated=_single(saturated),
        floors=_single(chance[:, None] * FLOORS),
        shares_knowing=_single(shares_knowing),
        precisions=_single(precisions),
        residuals=np.empty(shares_knowing.shape[1:], dtype=np.float32),
        forms=quadratic_forms,
    )
    return saturated.sum(axis=1, keepdims=True) - quadratic_forms / 2


def _single(array: Floats) -> Floats:
    return np.ascontiguousarray(array, np.float32)


@fast_kernel
def _fill_quadratic_forms(
    item: Indices,
    n_right: Floats,
    n_wrong: Floats,
    shares_right: Probabilities,
    saturated: LogProbabilities,
    floors: Probabilities,
    shares_knowing: Probabilities,
    precisions: Floats,
    residuals: Floats,
    forms: Floats,
) -> None:
    """Add r' precision r to `forms` (hypotheses, curves). `residuals` (strata, curves) is work space for r.

    The other arrays are those of `curve_log_likelihoods`. A stratum's deviance residual is
    sqrt(2 (saturated - fitted)), with the sign of its observed share right less the curve's.
    """
    # Plain numbers would widen the arithmetic to double precision, which is slower.
    one, two, tiny = np.float32(1), np.float32(2), np.float32(1e-5)
    n_strata, n_curves = residuals.shape
    for hypothesis in range(len(item)):
        index = item[hypothesis]
        for stratum in range(n_strata):
            right = n_right[hypothesis, stratum]
            wrong = n_wrong[hypothesis, stratum]
            observed_share = shares_right[hypothesis, stratum]
            best_possible = saturated[hypothesis, stratum]
            for curve in range(n_curves):
                guess_is_wrong = one - floors[hypothesis, curve]
                chance_wrong = guess_is_wrong * (one - shares_knowing[index, stratum, curve]) + tiny
                fitted = right * log(one - chance_wrong + two * tiny) + wrong * log(chance_wrong)
                size = np.sqrt(two * abs(best_possible - fitted))
                residuals[stratum, curve] = size if observed_share > one - chance_wrong else -size

            # The precision is symmetric, so each term below its diagonal counts twice.
            for lower in range(stratum + 1):
                weight = precisions[index, stratum, lower] * (two if lower < stratum else one)
                for curve in range(n_curves):
                    forms[hypothesis, curve] += weight * residuals[stratum, curve] * residuals[lower, curve]


class ChoiceFit(NamedTuple):
    """The fits of many multinomial logits, one to each table of counts.

    evidence    (tables,) the log marginal likelihood
    moments     (tables, options, 3, 3) the posterior second moments of each option's coefficients
    dispersion  (tables,) the deviance over its degrees of freedom; about 1 where the model fits
    """

    evidence: LogProbabilities
    moments: Floats
    dispersion: Floats


def choice_evidence(
    counts: Floats, among: Mask, abilities: Floats, precisions: Floats, offsets: Floats | float = 0.0
) -> ChoiceFit:
    """Return how well a multinomial logit explains the choices among some options, by Laplace's method.

    counts      (tables, strata, options) how many chose each option
    among       (tables, options) the options that take part
    abilities   (tables, strata) the strata's mean abilities, theta
    precisions  (tables, options, 3, 3) of the normal prior of an option's three coefficients, or one for all
    offsets     (options,) the prior means of the intercepts; all other means are zero

    An option's logit is intercept + slope * theta + bend * (theta² - 1) / 2. At the posterior's mode b, with
    H the negative Hessian of the log posterior and Q the prior's precision, the evidence is

        log-likelihood(b) - b'Qb / 2 + log det(Q) / 2 - log det(H) / 2
    """
    n_tables, _, n_options = counts.shape
    counts = np.ascontiguousarray(counts * among[:, None])
    offsets = offsets + np.zeros(n_options)
    precisions = np.broadcast_to(precisions, (n_tables, n_options, 3, 3)).copy()
    basis = np.stack([np.ones_like(abilities), abilities, (abilities**2 - 1) / 2], axis=2)
    n_among = among.sum(axis=1)

    # The search starts from flat curves at the options' shares of all answers.
    log_counts = np.log(counts.sum(axis=1) + 1) - offsets
    modes = np.zeros((n_tables, n_options, 3))
    modes[:, :, 0] = among * (log_counts - log_counts.mean(axis=1, where=among, keepdims=True))

    evidence, log_likelihoods = np.empty((2, n_tables))
    covariances = np.zeros_like(precisions)
    _find_modes(
        counts=counts,
        option_order=np.argsort(~among, axis=1, kind="stable"),
        n_among=n_among,
        basis=basis,
        offsets=offsets,
        precisions=precisions,
        work=np.empty((3 * n_options + 3, 3 * n_options)),
        modes=modes,
        covariances=covariances,
        evidence=evidence,
        log_likelihoods=log_likelihoods,
    )
    log_determinants = np.linalg.slogdet(precisions).logabsdet
    evidence += (among * log_determinants).sum(axis=1) / 2
    moments = covariances + modes[:, :, :, None] * modes[:, :, None]

    sizes = counts.sum(axis=2)
    saturated = xlogy(counts, counts).sum(axis=(1, 2)) - xlogy(sizes, sizes).sum(axis=1)
    deviances = 2 * (saturated - log_likelihoods)
    freedom = (np.count_nonzero(sizes, axis=1) - 3) * (n_among - 1)
    dispersion = np.where(freedom > 0, deviances / np.maximum(freedom, 1), 1)
    return ChoiceFit(evidence, moments, dispersion)


# In the kernels below, the coefficients of the options that take part are laid end to end: number 3 c + d is
# term d (intercept, slope or bend) of the c-th such option. "hessian" is the negative Hessian.


@fast_kernel
def _find_modes(
    counts: Floats,
    option_order: Indices,
    n_among: Counts,
    basis: Floats,
    offsets: Floats,
    precisions: Floats,
    work: Floats,
    modes: Floats,
    covariances: Floats,
    evidence: LogProbabilities,
    log_likelihoods: LogProbabilities,
) -> None:
    """Run Newton's method on each table of `choice_evidence`, and fill the last four arrays.

    option_order  (tables, options) each table's options, with the `n_among` that take part first
    basis         (tables, strata, 3) what each coefficient is multiplied by
    work          (3 options + 3, 3 options) work space
    modes         (tables, options, 3) the start, which is moved to the mode
    covariances   (tables, options, 3, 3) each option's block of the inverse of H
    evidence      (tables,) the evidence, but for its term log det(Q) / 2
    """
    gradient, step, scratch, hessian = work[0], work[1], work[2], work[3:]
    for table in range(len(counts)):
        options = option_order[table, : n_among[table]]
        size = 3 * len(options)
        mode = modes[table]
        best = -np.inf
        for _ in range(_MOST_NEWTON_STEPS):
            log_prior = _start_from_prior(mode, options, precisions[table], gradient, hessian)
            log_likelihood = _add_answers(
                mode, options, counts[table], basis[table], offsets, gradient, hessian, scratch
            )
            if not log_likelihood + log_prior >= best:
                # The last step overshot, so half of it is taken back.
                for i in range(size):
                    step[i] /= 2
                    mode[options[i // 3], i % 3] -= step[i]
                continue
            best = log_likelihood + log_prior
            log_likelihoods[table] = log_likelihood

            log_determinant = _invert(hessian, size)
            promised_gain = 0.0
            longest = _LONGEST_STEP
            for i in range(size):
                step[i] = 0.0
                for j in range(size):
                    step[i] += hessian[i, j] * gradient[j]
                promised_gain += step[i] * gradient[i] / 2
                longest = abs(step[i]) if abs(step[i]) > longest else longest

            for i in range(size):
                option, term = options[i // 3], i % 3
                step[i] *= _LONGEST_STEP / longest
                mode[option, term] += step[i]
                for d in range(3):
                    covariances[table, option, term, d] = hessian[i, i - term + d]

            # The last step is not evaluated, so the gain that it promises is added to the evidence.
            last_gain = promised_gain if promised_gain < _TOLERANCE else _TOLERANCE
            evidence[table] = best + last_gain - log_determinant / 2
            if promised_gain < _TOLERANCE:
                break


@fast_kernel
def _start_from_prior(
    mode: Floats, options: Indices, precisions: Floats, gradient: Floats, hessian: Floats
) -> float:
    """Set `gradient` to -Qb and `hessian` to Q, for the coefficients b in `mode`, and return -b'Qb / 2."""
    size = 3 * len(options)
    log_prior = 0.0
    for i in range(size):
        option, term = options[i // 3], i % 3
        gradient[i] = 0.0
        for j in range(size):
            hessian[i, j] = 0.0
        for d in range(3):
            hessian[i, i - term + d] = precisions[option, term, d]
            gradient[i] -= precisions[option, term, d] * mode[option, d]
        log_prior += gradient[i] * mode[option, term] / 2
    return log_prior


@fast_kernel
def _add_answers(
    mode: Floats,
    options: Indices,
    counts: Floats,
    basis: Floats,
    offsets: Floats,
    gradient: Floats,
    hessian: Floats,
    scratch: Floats,
) -> float:
    """Add one table's answers to `gradient` and `hessian`, and return their log-likelihood.

    A stratum with n answers, the fitted shares p and the basis x adds the Kronecker products

        (counts - n p) ⊗ x  to the gradient,  and  n (diag(p) - p p') ⊗ x x'  to the negative Hessian.

    `scratch` holds each option's exp(logit) at first, and then p ⊗ x.
    """
    size = 3 * len(options)
    log_likelihood = 0.0
    for stratum in range(len(counts)):
        n_answers = exp_sum = 0.0
        for c in range(len(options)):
            option = options[c]
            logit = offsets[option]
            for d in range(3):
                logit += basis[stratum, d] * mode[option, d]
            scratch[3 * c] = np.exp(logit)
            exp_sum += scratch[3 * c]
            n_answers += counts[stratum, option]
            log_likelihood += counts[stratum, option] * logit
        log_likelihood -= n_answers * np.log(exp_sum)

        for c in range(len(options)):
            share = scratch[3 * c] / exp_sum
            residual = counts[stratum, options[c]] - n_answers * share
            for d in range(3):
                i = 3 * c + d
                scratch[i] = share * basis[stratum, d]
                gradient[i] += residual * basis[stratum, d]
                for e in range(3):
                    hessian[i, 3 * c + e] += n_answers * scratch[i] * basis[stratum, e]
        for i in range(size):
            weight = n_answers * scratch[i]
            for j in range(size):
                hessian[i, j] -= weight * scratch[j]
    return log_likelihood


@fast_kernel
def _invert(matrix: Floats, size: int) -> float:
    """Invert the positive definite matrix[:size, :size] in place, and return its log determinant.

    This is Gauss-Jordan elimination. A positive definite matrix needs no exchange of rows.
    """
    determinant = 1.0
    for k in range(size):
        pivot = matrix[k, k]
        determinant *= pivot
        matrix[k, k] = 1.0
        for j in range(size):
            matrix[k, j] /= pivot
        for i in range(size):
            if i != k:
                factor = matrix[i, k]
                matrix[i, k] = 0.0
                for j in range(size):
                    matrix[i, j] -= factor * matrix[k, j]
    return np.log(determinant)
