"""Which options are members of a factor, and their slopes: a Gibbs scan with the people's levels summed out.

Summing the levels out is what lets the chain move. Given levels that were drawn with an option in the factor,
the option would never leave it.

An option's posterior odds of being a member are its prior odds times the Bayes factor

    B = marginal likelihood with (intercept, slope on ability, a) / that with (intercept, slope on ability)

both of which `regression` gives. Its slope a is normal about the factor's strength, and cut off below. To
draw with these odds, a logistic random number z is drawn first, and the option is a member if

    log B > z - log prior odds

The right side is the evidence that is *needed*. Most options fall so far short of it on a cheap score test
that B is never computed.

Throughout, the factor in hand has been taken out of the weights.
"""

import math
from typing import NamedTuple

import numpy as np

from foilscope.arrays import Floats, LogProbabilities
from foilscope.core.answers import AnswersByItem
from foilscope.core.compiled import (
    clip,
    dot,
    exp,
    f32,
    fast_kernel,
    gather,
    kernel,
    kernel_step,
    logistic,
    scatter,
    uniform,
)
from foilscope.misconceptions.sampler.holdings import LevelPosterior, level_means, normalise
from foilscope.misconceptions.sampler.regression import (
    LEAST_ODDS,
    MOST_ODDS,
    Regression,
    draw_parameters,
    laplace,
    newton_step,
    regression_of,
)
from foilscope.misconceptions.sampler.state import (
    ABILITY,
    CONSTANT,
    FREE,
    REQUIRED,
    Factors,
    State,
    options_of,
    places_of,
)

# The SD of a member's slope, as a share of its factor's strength.
SCATTER = 0.3
# The least slope of a member, as a share of the strength. A slope near zero would make a member in name only.
LEAST_SHARE = 0.35
# The same for an option that is required. It may well not belong, and its slope should then show that.
_LEAST_SHARE_IF_REQUIRED = 0.01

# A member whose slope lies this many posterior SDs above the least stays one, without its Bayes factor being
# computed, since its odds are overwhelming.
_CERTAIN_Z = 5.5
# The log odds of joining, by the score test, below which an option is passed over without a random number.
_HOPELESS = -11.0
# The rise in log posterior at which Laplace's method stops. Its quadratic estimate covers that much well.
_TOLERANCE = 1.0
# The c for which averaging over a normal of variance v shrinks a logit by about sqrt(1 + c v).
_LOGIT_SHRINKAGE = 0.346

# Four allowances keep the score test's evidence from falling below the exact one. A slope on an uncertain
# holding is shrunk like the logit above, with this c.
_SCORE_SHRINKAGE = 0.25
# The slope's prior SD is multiplied by this.
_SCORE_WIDENING = 1.2
# Evidence against the option is multiplied by this.
_SCORE_DISCOUNT = 0.85
# This is added to the log Bayes factor.
_SCORE_BONUS = 0.5

# A member's parameters are the changes in the first two terms of its curve, and then its slope.
_N_CHANGED_TERMS = _SLOPE = 2


class MemberPrior(NamedTuple):
    """The prior of one factor's members, given its kind and the other factors. See `FactorPrior`.

    log_raising   (options,) the log weight of each option as a member with a positive slope
    log_lowering  (options,) the same with a negative slope
    log_sizes     (items + 1,) the log weight of each span
    log_second    the log weight of a further member on an item that has one
    strength      the mean size of a member's slope
    """

    log_raising: LogProbabilities
    log_lowering: LogProbabilities
    log_sizes: LogProbabilities
    log_second: float
    strength: float


@kernel_step
def draw_members(
    answers: AnswersByItem,
    state: State,
    factors: Factors,
    k: int,
    posterior: LevelPosterior,
    prior: MemberPrior,
    share_open: float,
) -> None:
    """Draw every option's membership in factor k once, from a random item on, and set its slopes and span.

    posterior   of the levels, whose chances are kept up to date
    prior       of this factor's members
    share_open  the random share of the items on which options may join. They may leave anywhere, so the
                odds of membership are divided by this share, which restores detailed balance.
    """
    log_raising, log_lowering, log_sizes, log_second, strength = prior
    n_items = len(answers.first_place) - 1
    log_balance = -np.log(share_open)
    slopes = factors.slopes[k]
    constraint = factors.constraint[k]
    predictor = _predictor(state, posterior)
    score, information = np.zeros(len(slopes)), np.zeros(len(slopes))

    first_item = int(uniform() * n_items)
    for turn in range(n_items):
        item = (first_item + turn) % n_items
        options = options_of(answers, item)
        n_on_item = 0
        has_free_option = False
        for option in options:
            n_on_item += slopes[option] != 0
            has_free_option |= constraint[option] == FREE
        is_open = has_free_option and (share_open == 1 or uniform() < share_open)
        if is_open:
            _score_tests(answers, state, item, predictor, score, information)

        for option in options:
            for sign in (1.0, -1.0):
                if slopes[option] * sign < 0:
                    continue
                was_member = slopes[option] != 0
                n_others_on_item = n_on_item - was_member
                n_other_items = factors.span[k] - (n_on_item > 0)

                # The prior odds of this option as a member with this sign, given the other members.
                if constraint[option] == FREE and (was_member or is_open):
                    log_weight = log_raising[option] if sign > 0 else log_lowering[option]
                    log_growth = log_sizes[n_other_items + 1] - log_sizes[n_other_items]
                    log_odds = log_weight + (log_second if n_others_on_item else log_growth) + log_balance
                elif constraint[option] == REQUIRED and (was_member or sign > 0):
                    log_odds = np.inf
                else:
                    log_odds = -np.inf

                # A newcomer must first pass the score test.
                expected_slope = sign * strength
                at_most = np.inf
                if not was_member:
                    if log_odds == -np.inf:
                        continue
                    at_most = _optimistic_evidence(score[option], information[option], expected_slope)
                    if at_most + log_odds < _HOPELESS:
                        continue
                needed = logistic() - log_odds
                if at_most < needed:
                    continue

                draw_member(answers, state, option, slopes, posterior, expected_slope, needed)
                is_member = slopes[option] != 0
                if is_member != was_member:
                    n_on_item = n_others_on_item + is_member
                    factors.span[k] = n_other_items + (n_on_item > 0)
                    predictor = _predictor(state, posterior)


# The exact draw


@kernel
def draw_member(
    answers: AnswersByItem,
    state: State,
    option: int,
    slopes: Floats,
    posterior: LevelPosterior,
    expected_slope: float,
    needed: float,
) -> float:
    """Make the option a member if log B exceeds `needed`, and draw its slope and the line of its curve.

    Returns log B, or infinity where membership was certain without it.

    slopes          (options,) is changed in place
    posterior       of the levels, whose chances are kept up to date
    expected_slope  the prior mean of the slope, with its sign
    needed          -infinity keeps the option in; infinity takes it out, and B is then for an uncut prior
    """
    old_slope = slopes[option]
    was_member = old_slope != 0
    is_required, is_removed = needed == -np.inf, needed == np.inf

    # The regression needs the levels' chances given the person's other answers, so this one is divided out.
    persons = answers.person[places_of(answers, answers.item_of[option])]
    level_chances = gather(posterior.chances, persons)
    terms = state.terms[:_N_CHANGED_TERMS]
    regression = regression_of(answers, state, option, terms, slopes, posterior.values, level_chances)
    unchanged = regression.terms[CONSTANT]
    _apply_answers(regression, unchanged, old_slope, -1.0)

    prior_mean, prior_precision = np.empty(_SLOPE + 1), np.empty(_SLOPE + 1)
    for term in range(_N_CHANGED_TERMS):
        prior_mean[term] = state.prior_mean[option, term] - state.coefficients[option, term]
        prior_precision[term] = state.prior_precision[option, term]
    prior_mean[_SLOPE] = expected_slope
    prior_precision[_SLOPE] = 1 / (SCATTER * expected_slope) ** 2

    # One model starts from the present parameters, and the other from those that keep the option as popular.
    as_member, as_outsider = np.zeros(_SLOPE + 1), np.zeros(_N_CHANGED_TERMS)
    if was_member:
        as_member[_SLOPE] = old_slope
        as_outsider[CONSTANT] = -_intercept_shift(regression, old_slope)
    else:
        as_member[_SLOPE] = expected_slope
        as_member[CONSTANT] = _intercept_shift(regression, expected_slope)

    # Fit it as a member, and see by how many posterior SDs its slope then lies above the least allowed.
    log_with, approximation = laplace(regression, as_member, prior_mean, prior_precision, _TOLERANCE)
    modal_slope = as_member[_SLOPE] + newton_step(approximation, 0.0)[_SLOPE]
    margin = (modal_slope / expected_slope - LEAST_SHARE) * abs(expected_slope)
    z = margin * approximation.root[_SLOPE, _SLOPE]

    # Unless that settles the matter, fit it as an outsider too. Cutting off the prior multiplies B by Φ(z).
    point, is_member, log_bayes_factor = as_member, True, np.inf
    is_certain = is_required or (was_member and not is_removed and z > _CERTAIN_Z)
    if not is_certain:
        log_without, as_left_out = laplace(regression, as_outsider, prior_mean, prior_precision, _TOLERANCE)
        log_bayes_factor = log_with - log_without
        if not is_removed:
            log_bayes_factor += np.log(math.erfc(-z / np.sqrt(2)) / 2 + 1e-300)
        is_member = log_bayes_factor > needed
        if not is_member:
            point, approximation = as_outsider, as_left_out

    # Draw the parameters of the model that won, and multiply the answer back into the levels' chances.
    multiplier = unchanged
    if was_member or is_member:
        multiplier = draw_parameters(answers, state, option, regression, point, approximation)
    slopes[option] = 0.0
    if is_member:
        least_share = _LEAST_SHARE_IF_REQUIRED if is_required else LEAST_SHARE
        slopes[option] = expected_slope * max(point[_SLOPE] / expected_slope, least_share)
    _apply_answers(regression, multiplier, slopes[option], 1.0)
    scatter(level_chances, persons, posterior.chances)
    return log_bayes_factor


@kernel_step
def _apply_answers(regression: Regression, multiplier: Floats, slope: float, sign: float) -> None:
    """Multiply the levels' chances by that of choosing or rejecting the option, or with `sign` -1 divide.

    At level h, the option has the regression's odds times `multiplier` (places,) times exp(slope h).
    """
    chose, worked, _, odds, level_values, level_chances = regression
    divide = sign < 0
    for q in range(len(level_values)):
        boost = exp(f32(slope * level_values[q]))
        row, level_odds = level_chances[q], odds[q]
        for j in range(len(chose)):
            new_odds = clip(level_odds[j] * multiplier[j] * boost, LEAST_ODDS, MOST_ODDS)
            part = new_odds if chose[j] > 0 else f32(1)
            whole = f32(1) + new_odds
            ratio = (whole if divide else part) / (part if divide else whole)
            row[j] *= ratio if worked[j] > 0 else f32(1)
    normalise(level_chances)


@kernel_step
def _intercept_shift(regression: Regression, slope: float) -> float:
    """Return about the change of intercept that keeps an option as popular when it gains this slope.

    Averaging over a normal holding shrinks the option's logit. It moves that of a very rare or very common
    option by slope² / 2, which is the most that it can.
    """
    n_chose = dot(regression.chose, regression.worked)
    n_worked = dot(regression.worked, regression.worked)
    logit = np.log((n_chose + 0.5) / (n_worked - n_chose + 0.5))
    shrinkage = np.sqrt(1 + _LOGIT_SHRINKAGE * slope**2)
    most = slope**2 / 2
    return clip((shrinkage - 1) * logit, -most, most)


# The score test


@kernel_step
def _predictor(state: State, posterior: LevelPosterior) -> Floats:
    """Return each person's mean holding, less the line in θ that any curve could take up, as (1, persons)."""
    one, ability = state.terms[CONSTANT], state.terms[ABILITY]
    means = level_means(posterior.chances, posterior.values)
    intercept = f32(dot(means, one) / len(one))
    on_ability = f32(dot(means, ability) / dot(ability, ability))
    predictor = np.empty((1, len(one)), f32)
    for j in range(len(one)):
        predictor[0, j] = means[j] - intercept - on_ability * ability[j]
    return predictor


@fast_kernel
def _score_tests(
    answers: AnswersByItem, state: State, item: int, predictor: Floats, score: Floats, information: Floats
) -> None:
    """Write the score and information for a slope on the predictor x, at zero, of each of the item's options.

        score = sum_j x_j (y_j - P_j),    information = sum_j x_j² P_j (1 - P_j)

    score, information  (options,) are overwritten at the item's options
    """
    places = places_of(answers, item)
    total, worked, choice = state.totals[places], state.worked[places], answers.choice[places]
    item_predictor = gather(predictor, answers.person[places])
    weights = state.weights
    for option in options_of(answers, item):
        position = np.int8(option - answers.first_option[item])
        # This is the sampler's busiest loop. Unsigned positions spare it a slice and the check for negatives.
        first_cell = np.uint64(answers.first_cell[option])
        option_score = option_information = f32(0)
        for j in range(len(total)):
            chance = weights[first_cell + np.uint64(j)] / total[j]
            x = item_predictor[0, j] * worked[j]
            chose = f32(1) if choice[j] == position else f32(0)
            option_score += x * (chose - chance)
            option_information += x * x * chance * (f32(1) - chance)
        score[option] = option_score
        information[option] = option_information


@kernel_step
def _optimistic_evidence(score: float, information: float, expected_slope: float) -> float:
    """Return a rough log B from the score test, raised so that it seldom falls below the exact one.

    With the score S, the information I, and a normal prior on the slope of mean m and precision p,

        log B = ((S + p m)² / (I + p) - p m² - log(1 + I / p)) / 2
    """
    mean = expected_slope / np.sqrt(1 + _SCORE_SHRINKAGE * expected_slope**2)
    precision = 1 / (_SCORE_WIDENING * SCATTER * mean) ** 2
    fit = (score + precision * mean) ** 2 / (information + precision) - precision * mean**2
    evidence = (fit - np.log1p(information / precision)) / 2
    return _SCORE_BONUS + max(evidence, _SCORE_DISCOUNT * evidence)
