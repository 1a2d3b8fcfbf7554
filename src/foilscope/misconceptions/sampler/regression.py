"""Laplace's method for the parameters of one option, with all the other options held fixed.

Choosing the option against the rest of its item is then a logistic regression. Its parameters are a change d
in the first coefficients of the option's curve and, if it is a member of the factor in hand, its slope a. The
person's level on that factor is summed out, so person j chooses the option with the chance

    p_j = sum_q w_qj logistic(log odds_qj + d · terms_j + a h_q)

where h_q is the value of level q, and w_qj is its chance given the person's other answers. Drawing a whole
curve is the case of one level and no slope.

The parameters have independent normal priors. Their posterior is taken to be normal about its mode, with the
Fisher information plus the priors' precision as its precision H. That gives both a draw and

    log marginal likelihood = log likelihood(mode) + log prior(mode) + log det(2π / H) / 2

In this module, places are those of the option's item, and a *point* (parameters,) holds d and then any a.
"""

from typing import NamedTuple

import numpy as np

from foilscope.arrays import Floats, Probabilities
from foilscope.core.answers import AnswersByItem
from foilscope.core.compiled import clip, dot, exp, f32, gather, kernel, kernel_step, log, normal
from foilscope.misconceptions.sampler.state import (
    CONSTANT,
    State,
    cells_of,
    options_of,
    places_of,
    sum_weights,
)

# The most steps of Fisher scoring. It mostly takes one to three, so after this many it will not converge.
_MOST_STEPS = 12
# The furthest that a parameter moves in one step, since Fisher scoring can overshoot from far away.
_LONGEST_STEP = 1.5
# The bounds on odds, and a floor under chances, which keep their products within single precision.
LEAST_ODDS = f32(1e-9)
MOST_ODDS = f32(1e9)
_TINY = f32(1e-12)
# The least pivot of a Cholesky factor, which rounding could otherwise make negative.
_LEAST_PIVOT = 1e-6


class Regression(NamedTuple):
    """The data of one option's regression.

    chose          (places,) 1 where the option was chosen, and otherwise 0
    worked         (places,) 1 where the answer was worked out, and otherwise 0
    terms          (terms, places) the terms of the curve whose coefficients may change
    odds           (levels, places) of the option against the rest of its item, with no change and no slope
    level_values   (levels,) h
    level_chances  (levels, places) w
    """

    chose: Floats
    worked: Floats
    terms: Floats
    odds: Floats
    level_values: Floats
    level_chances: Probabilities


class NormalApproximation(NamedTuple):
    """A normal posterior, as seen from a point where its log has the gradient g and the curvature -H.

    root             (parameters, parameters) in its lower triangle, the Cholesky factor L of H = L L'
    scaled_gradient  (parameters,) L⁻¹ g, half of whose squared length is the rise that is left to the mode
    """

    root: Floats
    scaled_gradient: Floats


@kernel
def regression_of(
    answers: AnswersByItem,
    state: State,
    option: int,
    terms: Floats,
    slopes: Floats,
    level_values: Floats,
    level_chances: Probabilities,
) -> Regression:
    """Set up the regression of an option. The factor in hand must have been taken out of the weights.

        odds_qj = weight_j / sum over the item's other options of (their weight_j) exp(their a h_q)

    terms          (terms, persons) the first rows of `state.terms`
    slopes         (options,) of the factor in hand
    level_values   (levels,)
    level_chances  (levels, places)
    """
    item = answers.item_of[option]
    places = places_of(answers, item)
    choice = answers.choice[places]
    n_places = len(choice)

    # The options that are no members weigh the same at every level.
    non_members = np.zeros(n_places, f32)
    for other in options_of(answers, item):
        if other != option and slopes[other] == 0:
            other_weight = state.weights[cells_of(answers, other)]
            for j in range(n_places):
                non_members[j] += other_weight[j]

    weight = state.weights[cells_of(answers, option)]
    odds = np.empty((len(level_values), n_places), f32)
    for q in range(len(level_values)):
        # The row holds the denominator until the last loop.
        row = odds[q]
        for j in range(n_places):
            row[j] = non_members[j]
        for other in options_of(answers, item):
            if other != option and slopes[other] != 0:
                other_weight = state.weights[cells_of(answers, other)]
                boost = exp(f32(slopes[other] * level_values[q]))
                for j in range(n_places):
                    row[j] += other_weight[j] * boost
        for j in range(n_places):
            row[j] = clip(weight[j] / row[j], LEAST_ODDS, MOST_ODDS)

    position = np.int8(option - answers.first_option[item])
    chose = np.empty(n_places, f32)
    for j in range(n_places):
        chose[j] = f32(1) if choice[j] == position else f32(0)
    item_terms = gather(terms, answers.person[places])
    return Regression(chose, state.worked[places], item_terms, odds, level_values, level_chances)


@kernel_step
def _multipliers(terms: Floats, point: Floats) -> Floats:
    """Return exp(d · terms), by which the change d multiplies the option's weight, as (places,)."""
    multiplier = np.zeros(terms.shape[1], f32)
    for term in range(len(terms)):
        change = f32(point[term])
        for j in range(len(multiplier)):
            multiplier[j] += change * terms[term, j]
    for j in range(len(multiplier)):
        multiplier[j] = exp(multiplier[j])
    return multiplier


@kernel
def log_likelihood(regression: Regression, point: Floats, gradient: Floats, information: Floats) -> float:
    """Return the log-likelihood of the worked answers at `point`, and write out its derivatives.

    With y_j = 1 for choosing the option, and p'_j the derivative of p_j in the parameters,

        gradient    = sum_j p'_j (y_j - p_j) / (p_j (1 - p_j))
        information = sum_j p'_j p'_jᵀ / (p_j (1 - p_j))

    gradient     (parameters,) is overwritten
    information  (parameters, parameters) is overwritten in its lower triangle
    """
    chose, worked, terms, odds, level_values, level_chances = regression
    n_terms, n_places = terms.shape
    n_parameters = len(point)
    slope = point[n_terms] if n_parameters > n_terms else 0.0
    multiplier = _multipliers(terms, point)

    # Sum over the levels: p, 1 - p, and the derivatives of p in the logit and in the slope.
    sums = np.zeros((4, n_places), f32)
    choosing, rejecting, by_logit, by_slope = sums[0], sums[1], sums[2], sums[3]
    for q in range(len(level_values)):
        value = f32(level_values[q])
        boost = exp(f32(slope * level_values[q]))
        level_chance, level_odds = level_chances[q], odds[q]
        for j in range(n_places):
            new_odds = level_odds[j] * multiplier[j] * boost
            against = f32(1) / (f32(1) + new_odds)
            rejects = level_chance[j] * against
            choosing[j] += rejects * new_odds
            rejecting[j] += rejects
            derivative = rejects * (new_odds * against)
            by_logit[j] += derivative
            by_slope[j] += derivative * value

    # Dividing residuals and derivatives by the answer's SD makes both results plain cross-products. Two
    # arrays that have served their purpose take the new values.
    log_chance, residual = multiplier, choosing
    for j in range(n_places):
        p, not_p = choosing[j] + _TINY, rejecting[j] + _TINY
        scale = worked[j] / np.sqrt(p * not_p)
        log_chance[j] = log(p if chose[j] > 0 else not_p)
        residual[j] = scale * (not_p if chose[j] > 0 else -p)
        by_logit[j] *= scale
        by_slope[j] *= scale

    derivatives = np.empty((n_parameters, n_places), f32)
    for parameter in range(n_parameters):
        row = derivatives[parameter]
        if parameter < n_terms:
            outer, inner = by_logit, terms[parameter]
        else:
            outer, inner = by_slope, terms[CONSTANT]
        for j in range(n_places):
            row[j] = outer[j] * inner[j]
        gradient[parameter] = dot(row, residual)
        for other in range(parameter + 1):
            information[parameter, other] = dot(row, derivatives[other])
    return dot(log_chance, worked)


@kernel
def factorise(precision: Floats, gradient: Floats) -> None:
    """Turn H and g into the L and L⁻¹ g of a `NormalApproximation`, in place.

    The matrices have at most four rows, so that a call to LAPACK would cost more than these loops.
    """
    for row in range(len(gradient)):
        for column in range(row + 1):
            value = precision[row, column]
            for m in range(column):
                value -= precision[row, m] * precision[column, m]
            if column < row:
                precision[row, column] = value / precision[column, column]
            else:
                precision[row, row] = np.sqrt(max(value, _LEAST_PIVOT))
        for m in range(row):
            gradient[row] -= gradient[m] * precision[row, m]
        gradient[row] /= precision[row, row]


@kernel
def newton_step(approximation: NormalApproximation, noise: float) -> Floats:
    """Return the step H⁻¹ g to the mode if `noise` is 0, and the step to a draw about the mode if it is 1.

    It solves L' step = L⁻¹ g + noise z, for a standard normal z.
    """
    root, scaled_gradient = approximation
    size = len(scaled_gradient)
    step = np.empty(size)
    for row in range(size - 1, -1, -1):
        value = scaled_gradient[row] + (normal() if noise else 0.0)
        for m in range(row + 1, size):
            value -= root[m, row] * step[m]
        step[row] = value / root[row, row]
    return step


@kernel_step
def laplace(
    regression: Regression, point: Floats, prior_mean: Floats, prior_precision: Floats, tolerance: float
) -> tuple[float, NormalApproximation]:
    """Move `point` near the mode by Fisher scoring. Return the log marginal likelihood and the posterior.

    prior_mean, prior_precision  (parameters,) further entries are ignored
    tolerance                    the rise in log posterior that may be left; the gradient estimates it
    """
    size = len(point)
    precision, gradient = np.empty((size, size)), np.empty(size)
    approximation = NormalApproximation(precision, gradient)
    step = np.zeros(size)
    highest = -np.inf
    log_marginal = 0.0
    for attempt in range(_MOST_STEPS):
        log_posterior = log_likelihood(regression, point, gradient, precision)
        for m in range(size):
            deviation = point[m] - prior_mean[m]
            log_posterior -= prior_precision[m] * deviation**2 / 2
            gradient[m] -= prior_precision[m] * deviation
            precision[m, m] += prior_precision[m]
        factorise(precision, gradient)

        log_marginal = log_posterior
        rise_left = 0.0
        for m in range(size):
            rise_left += approximation.scaled_gradient[m] ** 2 / 2
            log_marginal += np.log(np.sqrt(prior_precision[m]) / approximation.root[m, m])
        if rise_left < tolerance:
            return log_marginal + rise_left, approximation
        if attempt == _MOST_STEPS - 1:
            break

        if log_posterior < highest:
            # The last step overshot, so half of it is taken back.
            for m in range(size):
                step[m] /= 2
                point[m] -= step[m]
            continue
        highest = log_posterior
        step = newton_step(approximation, 0.0)
        longest = _LONGEST_STEP
        for m in range(size):
            longest = max(longest, abs(step[m]))
        for m in range(size):
            step[m] *= _LONGEST_STEP / longest
            point[m] += step[m]

    # The mode was not reached, so the approximation is centred on the point itself.
    for m in range(size):
        gradient[m] = 0
    return log_marginal, approximation


@kernel_step
def draw_parameters(
    answers: AnswersByItem,
    state: State,
    option: int,
    regression: Regression,
    point: Floats,
    approximation: NormalApproximation,
) -> Floats:
    """Move `point` to a draw from `approximation`, and apply its change d to the option's curve and weights.

    Returns what the weights were multiplied by, as (places,). Any slope is the caller's to store.
    """
    step = newton_step(approximation, 1.0)
    for m in range(len(point)):
        point[m] += step[m]
    for term in range(len(regression.terms)):
        state.coefficients[option, term] += point[term]

    multiplier = _multipliers(regression.terms, point)
    weight = state.weights[cells_of(answers, option)]
    for j in range(len(weight)):
        weight[j] *= multiplier[j]
    sum_weights(answers, state, answers.item_of[option])
    return multiplier
