"""Which options belong to a factor: a Gibbs scan over all of them, with the people's levels summed out.

Summing the levels out is what lets the chain move. Given levels that were drawn with an option in the factor,
the option would never leave it.
"""

import math

import numpy as np

from foilscope.arrays import Floats
from foilscope.core.answers import AnswersByItem
from foilscope.core.compiled import (
    clip,
    dot,
    exp,
    f32,
    fast_kernel,
    gather,
    kernel,
    logistic,
    scatter,
    uniform,
)
from foilscope.misconceptions.sampler.holdings import level_means, normalise
from foilscope.misconceptions.sampler.regression import (
    Regression,
    change_curve,
    laplace,
    newton_step,
    regression_of,
)
from foilscope.misconceptions.sampler.state import FREE, REQUIRED, Responding

# A member's slope is normal about its factor's strength, with this share of the strength as SD.
SCATTER = 0.3
# It is at least this share of the strength. A slope near zero would make a member in name only.
LEAST_SHARE = 0.35
# A slope this many SDs above that is kept without computing the odds, which would be overwhelming.
_CERTAIN_Z = 5.5
# Laplace's method stops this near the mode, in log posterior. Its quadratic estimate covers the rest.
_TOLERANCE = 1.0
# An option whose log odds of joining are below this is passed over.
_HOPELESS = -11.0


@kernel
def _weigh_answers(problem: Regression, multiplier: Floats, slope: float, divide: bool) -> None:
    """Multiply the belief by the chance of the person's answer at each level, or divide by it."""
    chose, worked, _, belief, odds, levels = problem
    for q in range(len(levels)):
        raised, row, base = exp(f32(slope * levels[q])), belief[q], odds[q]
        for s in range(len(chose)):
            ratio = clip(base[s] * multiplier[s] * raised, f32(1e-9), f32(1e9))
            part, whole = ratio if chose[s] > 0 else f32(1), f32(1) + ratio
            chance = (whole if divide else part) / (part if divide else whole)
            row[s] *= chance if worked[s] > 0 else f32(1)
    normalise(belief)


@kernel
def _intercept_shift(problem: Regression, slope: float) -> float:
    """About the change of intercept that keeps an option as popular when it gains this slope.

    Averaging over a normal holding shrinks a logit by sqrt(1 + 0.346 slope^2), and raises a very rare
    option's by slope^2 / 2.
    """
    n_chose, n_worked = dot(problem.chose, problem.worked), dot(problem.worked, problem.worked)
    logit = np.log((n_chose + 0.5) / (n_worked - n_chose + 0.5))
    return clip((np.sqrt(1 + 0.346 * slope**2) - 1) * logit, -(slope**2) / 2, slope**2 / 2)


@kernel
def draw_member(
    answers: AnswersByItem,
    state: Responding,
    option: int,
    slopes: Floats,
    levels: Floats,
    posterior: Floats,
    expected_slope: float,
    needed: float,
) -> float:
    """Make the option a member if its log Bayes factor exceeds `needed`, and draw its slope and curve.

    The Bayes factor is the ratio of two marginal likelihoods of `regression`: over the option's intercept,
    its slope on ability and a slope on the factor about `expected_slope`; and over the first two alone.
    `posterior` (6, persons) is kept up to date. Returns its logarithm, or infinity if none was needed.
    """
    item, before = answers.item_of[option], slopes[option]
    rows = answers.person[answers.first_place[item] : answers.first_place[item + 1]]
    belief = gather(posterior, rows)
    problem = regression_of(answers, state, option, slopes, levels, belief)
    unchanged = problem.terms[0]
    _weigh_answers(problem, unchanged, before, np.bool_(True))

    mean, precision = np.empty(3), np.empty(3)
    for j in range(2):
        mean[j] = state.prior_mean[option, j] - state.coefficients[option, j]
        precision[j] = state.prior_precision[option, j]
    mean[2], precision[2] = expected_slope, 1 / (SCATTER * expected_slope) ** 2
    inside, outside, two = np.zeros(3), np.zeros(2), np.int64(2)
    if before == 0:
        inside[0], inside[2] = _intercept_shift(problem, expected_slope), expected_slope
    else:
        outside[0], inside[2] = -_intercept_shift(problem, before), before

    log_bayes_factor, system = laplace(problem, inside, mean, precision, two, _TOLERANCE)
    point, is_member = inside, True
    # How many posterior SDs the slope lies above the least that a member may have.
    share = (inside[2] + newton_step(system, 0.0)[2]) / expected_slope
    z = (share - LEAST_SHARE) * abs(expected_slope) * system[2, 2]
    if needed == -np.inf or (needed < np.inf and before != 0 and z > _CERTAIN_Z):
        log_bayes_factor = np.inf
    else:
        without, other_system = laplace(problem, outside, mean, precision, two, _TOLERANCE)
        log_bayes_factor -= without
        if needed < np.inf:
            log_bayes_factor += np.log(math.erfc(-z / np.sqrt(2)) / 2 + 1e-300)
        if not log_bayes_factor > needed:
            point, system, is_member = outside, other_system, False

    if before == 0 and not is_member:
        _weigh_answers(problem, unchanged, 0.0, np.bool_(False))
    else:
        step = newton_step(system, 1.0)
        for j in range(len(point)):
            point[j] += step[j]
        # An option that is required may well not belong, and its slope should then show that.
        least = 0.01 if needed == -np.inf else LEAST_SHARE
        slopes[option] = expected_slope * max(point[2] / expected_slope, least) if is_member else 0.0
        multiplier = change_curve(answers, state, option, problem.terms, point, two)
        _weigh_answers(problem, multiplier, slopes[option], np.bool_(False))
    scatter(belief, rows, posterior)
    return log_bayes_factor


@kernel
def _predictor(state: Responding, levels: Floats, posterior: Floats) -> Floats:
    """(1, persons): the mean level, less the line in ability that any option's own curve could take up."""
    means, one, ability = level_means(posterior, levels), state.terms[0], state.terms[1]
    centre, slope = f32(dot(means, one) / len(one)), f32(dot(means, ability) / dot(ability, ability))
    predictor = np.empty((1, len(one)), f32)
    for s in range(len(one)):
        predictor[0, s] = means[s] - centre - slope * ability[s]
    return predictor


@fast_kernel
def _score_tests(
    answers: AnswersByItem, state: Responding, item: int, predictor: Floats, tests: Floats
) -> None:
    """Set `tests` (options, 2) to the score and information of each option's slope on the predictor."""
    start, stop = answers.first_place[item], answers.first_place[item + 1]
    total, worked, choice = state.totals[start:stop], state.worked[start:stop], answers.choice[start:stop]
    own, weights, first = (
        gather(predictor, answers.person[start:stop]),
        state.weights,
        answers.first_option[item],
    )
    for o in range(first, answers.first_option[item + 1]):
        position, cell = np.int8(o - first), np.uint64(answers.first_cell[o])
        score = information = f32(0)
        for s in range(len(total)):
            chance, x = weights[cell + np.uint64(s)] / total[s], own[0, s] * worked[s]
            score += x * ((f32(1) if choice[s] == position else f32(0)) - chance)
            information += x * x * chance * (f32(1) - chance)
        tests[o, 0], tests[o, 1] = score, information


@kernel
def _optimistic_evidence(score: float, information: float, expected_slope: float) -> float:
    """A rough log Bayes factor from the score test, raised so that it seldom falls below the exact one.

    The regression on the mean level has a slope flattened by the uncertainty of the level.
    """
    mean = expected_slope / np.sqrt(1 + 0.25 * expected_slope**2)
    precision = 1 / (1.2 * SCATTER * mean) ** 2
    fitted = (score + precision * mean) ** 2 / (information + precision) - precision * mean**2
    evidence = (fitted - np.log1p(information / precision)) / 2
    return 0.5 + max(evidence, 0.85 * evidence)


@kernel
def items_spanned(answers: AnswersByItem, slopes: Floats) -> int:
    count, last_item = 0, -1
    for o in range(len(slopes)):
        if slopes[o] != 0 and answers.item_of[o] != last_item:
            count, last_item = count + 1, answers.item_of[o]
    return count


@kernel
def draw_members(
    answers: AnswersByItem,
    state: Responding,
    slopes: Floats,
    rule: Floats,
    levels: Floats,
    posterior: Floats,
    strength: float,
    log_weights: Floats,
    log_sizes: Floats,
    log_second: float,
    share_open: float,
) -> int:
    """Visit every option once, and return the number of items spanned.

    `log_weights`, `log_sizes` and `log_second` are the prior of the factor's kind. Options may join only
    on a random `share_open` of the items, but leave anywhere. Dividing the odds of membership by that share
    restores the balance.

    An option's fate is decided by a logistic random number. Most fall so far short of it on the score test
    that the exact odds need not be computed.
    """
    n_items, span = len(answers.first_place) - 1, items_spanned(answers, slopes)
    predictor, first_item = _predictor(state, levels, posterior), int(uniform() * n_items)
    tests, allowance = np.zeros((len(slopes), 2)), -np.log(share_open)
    for turn in range(n_items):
        item = (first_item + turn) % n_items
        first, last = answers.first_option[item], answers.first_option[item + 1]
        n_here, is_open = 0, False
        for o in range(first, last):
            n_here += slopes[o] != 0
            is_open |= rule[o] == FREE
        is_open = is_open and (share_open == 1 or uniform() < share_open)
        if is_open:
            _score_tests(answers, state, item, predictor, tests)
        for candidate in range(2 * first, 2 * last):
            o, side = candidate // 2, candidate % 2
            expected, was_member = strength * (1 - 2 * side), slopes[o] != 0
            if slopes[o] * expected < 0:
                continue
            others_here, other_items = n_here - was_member, span - (n_here > 0)
            by_size = log_second if others_here else log_sizes[other_items + 1] - log_sizes[other_items]
            log_odds = log_weights[side, o] + by_size + allowance
            if rule[o] != FREE:
                log_odds = np.inf if rule[o] == REQUIRED and (was_member or side == 0) else -np.inf
            if not was_member and (log_odds == -np.inf or (rule[o] == FREE and not is_open)):
                continue
            at_most = np.inf if was_member else _optimistic_evidence(tests[o, 0], tests[o, 1], expected)
            if at_most + log_odds < _HOPELESS:
                continue
            needed = logistic() - log_odds
            if at_most < needed:
                continue
            draw_member(answers, state, o, slopes, levels, posterior, expected, needed)
            if was_member != (slopes[o] != 0):
                n_here = others_here + (slopes[o] != 0)
                span = other_items + (n_here > 0)
                predictor = _predictor(state, levels, posterior)
    return span
