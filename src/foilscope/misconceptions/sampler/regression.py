"""One option against the rest of its item, as a logistic regression with a factor's level summed out.

With change d in the option's coefficients and slope a, person s chooses the option with chance

    p_s = sum over levels q of belief_qs * logistic(log odds_qs + d . terms_s + a * level_q)

where `belief` is what the person's other answers say of their level. An option's curve is the case of one
level and no slope. The posterior is taken as normal about its mode (Laplace's method), which gives both a
draw of the parameters and their marginal likelihood.
"""

from typing import NamedTuple

import numpy as np

from foilscope.arrays import Floats
from foilscope.core.answers import AnswersByItem
from foilscope.core.compiled import clip, dot, exp, f32, gather, kernel, log, normal
from foilscope.misconceptions.sampler.state import N_TERMS, Responding, sum_weights

# Fisher scoring mostly takes one to three steps. One that has taken this many is not converging.
_MOST_STEPS = 12
# No parameter moves further than this in one step of Fisher scoring, which can overshoot from far away.
_LONGEST_STEP = 1.5


class Regression(NamedTuple):
    """chose   (places,) 1 where the option was chosen
    worked  (places,) 1 where the answer counts
    terms   (4, places) the functions of ability
    belief  (levels, places) the chance of each level, from the person's other answers
    odds    (levels, places) of the option against the rest of its item, before any change
    levels  (levels,) their values
    """

    chose: Floats
    worked: Floats
    terms: Floats
    belief: Floats
    odds: Floats
    levels: Floats


@kernel
def regression_of(
    answers: AnswersByItem, state: Responding, option: int, slopes: Floats, levels: Floats, belief: Floats
) -> Regression:
    """Set up the regression. The factor with these `slopes` must have been taken out of the weights."""
    item = answers.item_of[option]
    start, stop = answers.first_place[item], answers.first_place[item + 1]
    first, n = answers.first_option[item], stop - start
    odds, rest = np.empty((len(levels), n), f32), np.zeros(n, f32)
    for other in range(first, answers.first_option[item + 1]):
        if other != option and slopes[other] == 0:
            weight = state.weights[answers.first_cell[other] : answers.first_cell[other + 1]]
            for s in range(n):
                rest[s] += weight[s]
    own = state.weights[answers.first_cell[option] : answers.first_cell[option + 1]]
    for q in range(len(levels)):
        row = odds[q]
        for s in range(n):
            row[s] = rest[s]
        for other in range(first, answers.first_option[item + 1]):
            if other != option and slopes[other] != 0:
                weight = state.weights[answers.first_cell[other] : answers.first_cell[other + 1]]
                raised = exp(f32(slopes[other] * levels[q]))
                for s in range(n):
                    row[s] += weight[s] * raised
        for s in range(n):
            row[s] = clip(own[s] / row[s], f32(1e-9), f32(1e9))
    choice, chose = answers.choice[start:stop], np.empty(n, f32)
    position = np.int8(option - first)
    for s in range(n):
        chose[s] = f32(1) if choice[s] == position else f32(0)
    terms = gather(state.terms, answers.person[start:stop])
    return Regression(chose, state.worked[start:stop], terms, belief, odds, levels)


@kernel
def multipliers(terms: Floats, change: Floats, n_terms: int) -> Floats:
    """(places,) exp(d . terms), for the first `n_terms` entries d of `change`."""
    result = np.zeros(terms.shape[1], f32)
    for j in range(n_terms):
        amount = f32(change[j])
        for s in range(len(result)):
            result[s] += amount * terms[j, s]
    for s in range(len(result)):
        result[s] = exp(result[s])
    return result


@kernel
def likelihood(problem: Regression, point: Floats, n_terms: int, system: Floats) -> float:
    """The log-likelihood at `point`, which holds `n_terms` changes and then the slope, if there is one.

    `system` (parameters + 1, parameters) receives the Fisher information, and in its last row the gradient.
    """
    chose, worked, terms, belief, odds, levels = problem
    n, size = len(chose), len(point)
    slope = point[n_terms] if size > n_terms else 0.0
    multiplier = multipliers(terms, point, n_terms)
    sums = np.zeros((4, n), f32)
    yes, no, by_logit, by_slope = sums[0], sums[1], sums[2], sums[3]
    for q in range(len(levels)):
        level, raised = f32(levels[q]), exp(f32(slope * levels[q]))
        share, base = belief[q], odds[q]
        for s in range(n):
            ratio = base[s] * multiplier[s] * raised
            against = f32(1) / (f32(1) + ratio)
            rejecting = share[s] * against
            yes[s] += rejecting * ratio
            no[s] += rejecting
            variance = rejecting * (ratio * against)
            by_logit[s] += variance
            by_slope[s] += variance * level

    # Dividing residuals and derivatives by the answer's SD makes the information a plain cross-product.
    logs, residual = multiplier, yes
    for s in range(n):
        p, not_p = yes[s] + f32(1e-12), no[s] + f32(1e-12)
        scale = worked[s] / np.sqrt(p * not_p)
        logs[s] = log(p if chose[s] > 0 else not_p)
        residual[s] = scale * (not_p if chose[s] > 0 else -p)
        by_logit[s] *= scale
        by_slope[s] *= scale
    derivatives = np.empty((size, n), f32)
    for j in range(size):
        row = derivatives[j]
        scaled, term = (by_logit, terms[j]) if j < n_terms else (by_slope, terms[0])
        for s in range(n):
            row[s] = scaled[s] * term[s]
        system[size, j] = dot(row, residual)
        for other in range(j + 1):
            system[j, other] = dot(row, derivatives[other])
    return dot(logs, worked)


@kernel
def cholesky(system: Floats) -> None:
    """Replace the information H by its lower factor L, and the gradient g in the last row by L^-1 g."""
    size = system.shape[1]
    for row in range(size + 1):
        for column in range(min(row + 1, size)):
            value = system[row, column]
            for j in range(column):
                value -= system[row, j] * system[column, j]
            system[row, column] = (
                np.sqrt(max(value, 1e-6)) if row == column else value / system[column, column]
            )


@kernel
def newton_step(system: Floats, noise: float) -> Floats:
    """H^-1 g from a factored system. With `noise` 1, a normal draw with that mean and precision H."""
    size = system.shape[1]
    step = np.empty(size)
    for row in range(size - 1, -1, -1):
        value = system[size, row] + (normal() if noise else 0.0)
        for j in range(row + 1, size):
            value -= system[j, row] * step[j]
        step[row] = value / system[row, row]
    return step


@kernel
def laplace(
    problem: Regression, point: Floats, mean: Floats, precision: Floats, n_terms: int, tolerance: float
) -> tuple[float, Floats]:
    """Move `point` by Fisher scoring until the mode is within `tolerance` of its log posterior.

    Returns the log marginal likelihood under independent normal priors, and the factored system.
    """
    size = len(point)
    system, step, best = np.empty((size + 1, size)), np.zeros(size), -np.inf
    evidence = 0.0
    for attempt in range(_MOST_STEPS):
        value = likelihood(problem, point, n_terms, system)
        for j in range(size):
            value -= precision[j] * (point[j] - mean[j]) ** 2 / 2
            system[size, j] -= precision[j] * (point[j] - mean[j])
            system[j, j] += precision[j]
        cholesky(system)
        evidence, remaining = value, 0.0
        for j in range(size):
            remaining += system[size, j] ** 2 / 2
            evidence += np.log(np.sqrt(precision[j]) / system[j, j])
        if remaining < tolerance:
            return evidence + remaining, system
        if attempt == _MOST_STEPS - 1:
            break
        if value < best:
            for j in range(size):
                step[j] /= 2
                point[j] -= step[j]
            continue
        best, step, longest = value, newton_step(system, 0.0), _LONGEST_STEP
        for j in range(size):
            longest = max(longest, abs(step[j]))
        for j in range(size):
            step[j] *= _LONGEST_STEP / longest
            point[j] += step[j]
    # The mode was not reached, so the draw is made about the point itself.
    for j in range(size):
        system[size, j] = 0
    return evidence, system


@kernel
def change_curve(
    answers: AnswersByItem, state: Responding, option: int, terms: Floats, change: Floats, n_terms: int
) -> Floats:
    """Add `change` to the option's first coefficients, and return what its weights were multiplied by."""
    multiplier = multipliers(terms, change, n_terms)
    weight = state.weights[answers.first_cell[option] : answers.first_cell[option + 1]]
    for s in range(len(weight)):
        weight[s] *= multiplier[s]
    for j in range(n_terms):
        state.coefficients[option, j] += change[j]
    sum_weights(answers, state.weights, state.totals, answers.item_of[option])
    return multiplier


@kernel
def draw_curves(answers: AnswersByItem, state: Responding) -> None:
    """Draw each option's curve in turn, given the people's abilities and holdings."""
    no_slopes, one_level = np.zeros(len(answers.item_of)), np.zeros(1)
    for option in range(len(answers.item_of)):
        certain = np.ones((1, answers.first_cell[option + 1] - answers.first_cell[option]), f32)
        problem = regression_of(answers, state, option, no_slopes, one_level, certain)
        change, mean = np.zeros(N_TERMS), np.empty(N_TERMS)
        for j in range(N_TERMS):
            mean[j] = state.prior_mean[option, j] - state.coefficients[option, j]
        # A draw lies two units of log posterior below the mode on average, so one step is mostly enough.
        _, system = laplace(problem, change, mean, state.prior_precision[option], np.int64(N_TERMS), 3.0)
        step = newton_step(system, 1.0)
        for j in range(N_TERMS):
            change[j] += step[j]
        change_curve(answers, state, option, problem.terms, change, np.int64(N_TERMS))
