"""General ability: each option's curve f_ic, the curves' prior, and each person's θ.

    f_ic(θ) = coefficients_ic · terms(θ)

The terms are a constant, θ and two bends. Each coefficient is normal, with one mean and SD for all keys and
another for all distractors, which are learnt. A distractor's coefficients have a mean of zero, and but for
the intercept a small SD. Ability thus says whether someone is right, and little about which wrong answer
they give, which keeps it from taking the place of a strong misconception.
"""

from typing import NamedTuple

import numpy as np

from foilscope.arrays import Floats, LogProbabilities, Mask
from foilscope.core.answers import AnswersByItem
from foilscope.core.compiled import f32, gather, kernel, log, scatter
from foilscope.misconceptions.sampler.holdings import log_prior_of_levels
from foilscope.misconceptions.sampler.regression import draw_parameters, laplace, regression_of
from foilscope.misconceptions.sampler.state import (
    ABILITY,
    N_TERMS,
    Factors,
    Sample,
    State,
    ability_terms,
    cells_of,
    chances_of_answers,
    compute_weights,
    options_of,
    places_of,
)

# What is expected beforehand of the intercept, the slope on ability and the two bends. A key is the more
# popular option and rises with ability. A pool of rare answers keeps its wide prior, which is not learnt.
_KEY_MEANS = np.array([1.0, 1.0, 0.0, 0.0])
_KEY_SDS = np.array([1.2, 0.45, 0.08, 0.05])
_DISTRACTOR_SDS = np.array([1.0, 0.25, 0.05, 0.03])
_POOL_SDS = np.array([2.0, 0.6, 0.1, 0.1])
# The number of options that an expected SD counts for, which is few enough for any test to overrule it.
_WEIGHT_OF_EXPECTED_SD = 4
# The largest SDs of the distractors' slopes and bends, beyond which ability could explain which is chosen.
_MOST_DISTRACTOR_SDS = np.array([0.5, 0.2, 0.2])
# The precision of the distractors' slopes and bends while they are *tied*, as they are while the first
# factors start. It holds them all near zero.
_TIED_PRECISION = 1e4
# What is added to an option's log share for its first intercept, to bring the distractors' to about zero.
_INTERCEPT_OFFSET = 2
# The tolerance of Laplace's method for a curve. The last draw lies two units of log posterior below the mode
# on average, so that one evaluation is mostly enough.
_CURVE_TOLERANCE = 3.0
# The furthest that the centre of a proposal lies from a person's ability, in SDs, since Newton can overshoot.
_LONGEST_STEP = 1


def starting_state(sample: Sample, rng: np.random.Generator) -> State:
    """Return the state of a new chain: curves at their prior means, and every answer worked out.

    Only the intercepts come from the answers. The weights are left for `compute_weights` to fill.
    """
    answers = sample.answers
    is_key = sample.categories.is_key[:, None]
    is_distractor = sample.categories.is_distractor[:, None]
    prior_mean = np.where(is_key, _KEY_MEANS, 0.0)
    prior_sd = np.select([is_key, is_distractor], [_KEY_SDS, _DISTRACTOR_SDS], _POOL_SDS)
    coefficients = prior_mean.copy()
    coefficients[:, 0] = np.log(sample.shares) + _INTERCEPT_OFFSET
    return State(
        coefficients=coefficients,
        prior_mean=prior_mean,
        prior_precision=prior_sd**-2,
        terms=ability_terms(sample.ability)[0],
        common=rng.standard_normal(len(sample.rows), dtype=f32),
        worked=(answers.choice >= 0).astype(f32),
        weights=np.empty(sample.n_cells, f32),
        totals=np.empty(len(answers.choice), f32),
    )


def draw_item_shifts(answers: AnswersByItem, state: State, rng: np.random.Generator) -> None:
    """Draw the amount that all of an item's options share in each coefficient.

    Adding it changes no chance, so it is drawn from the prior alone, which makes it normal:

        precision = sum_c precision_c,    mean = sum_c precision_c (mean_c - coefficient_c) / precision

    Drawing one option at a time could hardly move it, since the likelihood holds each against the others. The
    weights are left off by a multiple that is common to the item, and so cancels.
    """
    first_options = answers.first_option[:-1]
    precision = np.add.reduceat(state.prior_precision, first_options)
    pulls = state.prior_precision * (state.prior_mean - state.coefficients)
    mean = np.add.reduceat(pulls, first_options) / precision
    shift = mean + rng.standard_normal(precision.shape) / np.sqrt(precision)
    state.coefficients[:] += shift[answers.item_of]


def draw_curve_prior(sample: Sample, state: State, tied: bool, rng: np.random.Generator) -> None:
    """Draw the keys' means, and the precisions of the keys and of the distractors, given the coefficients.

    The prior on the keys' means has the weight of one key. With `tied`, the distractors get no slopes or
    bends of their own.
    """
    is_key, is_distractor = sample.categories.is_key, sample.categories.is_distractor
    key_precision = _draw_precision(state, is_key, _KEY_SDS, rng)
    state.prior_precision[is_key] = key_precision

    n_counted = np.count_nonzero(is_key) + 1
    centre = (state.coefficients[is_key].sum(axis=0) + _KEY_MEANS) / n_counted
    state.prior_mean[is_key] = centre + rng.standard_normal(N_TERMS) / np.sqrt(n_counted * key_precision)

    precision = _draw_precision(state, is_distractor, _DISTRACTOR_SDS, rng)
    least = _TIED_PRECISION if tied else _MOST_DISTRACTOR_SDS**-2
    precision[1:] = np.maximum(precision[1:], least)
    state.prior_precision[is_distractor] = precision


def _draw_precision(state: State, options: Mask, expected_sds: Floats, rng: np.random.Generator) -> Floats:
    """Draw the precision (4,) of these options' coefficients from its conjugate posterior.

    It is χ²(n + ν) / (sum of squared deviations + ν SD²), for n options and an expected SD of weight ν.
    """
    deviations = state.coefficients[options] - state.prior_mean[options]
    squares = (deviations**2).sum(axis=0) + _WEIGHT_OF_EXPECTED_SD * expected_sds**2
    return rng.chisquare(len(deviations) + _WEIGHT_OF_EXPECTED_SD, N_TERMS) / squares


@kernel
def draw_curves(answers: AnswersByItem, state: State) -> None:
    """Draw each option's four coefficients in turn by Laplace's method, given abilities and holdings.

    The factors stay in the weights, so that the `regression` has one level and no slope.
    """
    n_options = len(answers.item_of)
    no_slopes, one_level = np.zeros(n_options), np.zeros(1)
    for option in range(n_options):
        n_places = answers.first_cell[option + 1] - answers.first_cell[option]
        certain = np.ones((1, n_places), f32)
        regression = regression_of(answers, state, option, state.terms, no_slopes, one_level, certain)

        change, prior_mean = np.zeros(N_TERMS), np.empty(N_TERMS)
        for term in range(N_TERMS):
            prior_mean[term] = state.prior_mean[option, term] - state.coefficients[option, term]
        prior_precision = state.prior_precision[option]
        _, approximation = laplace(regression, change, prior_mean, prior_precision, _CURVE_TOLERANCE)
        draw_parameters(answers, state, option, regression, change, approximation)


class _Proposal(NamedTuple):
    """Each person's log posterior at some ability, and the normal proposal from there; each (persons,)."""

    log_posterior: LogProbabilities
    mean: Floats
    precision: Floats


def draw_abilities(answers: AnswersByItem, state: State, factors: Factors, rng: np.random.Generator) -> None:
    """Draw everyone's θ by a Metropolis-Hastings step, whose proposal is normal about one Newton step.

    The full conditional is N(θ; 0, 1) × the chances of the worked answers × the chances of the levels.
    """
    current = state.terms[ABILITY].copy()
    forth = _proposal_from(current, answers, state, factors, is_current=True)
    noise = rng.standard_normal(len(current), dtype=f32)
    proposed = forth.mean + noise / np.sqrt(forth.precision)
    back = _proposal_from(proposed, answers, state, factors, is_current=False)

    log_forth = (np.log(forth.precision) - noise**2) / 2
    log_back = (np.log(back.precision) - back.precision * (current - back.mean) ** 2) / 2
    log_ratio = back.log_posterior - forth.log_posterior + log_back - log_forth
    accepted = np.log(rng.random(len(current))) < log_ratio

    state.terms[:], _ = ability_terms(np.where(accepted, proposed, current))
    compute_weights(answers, state, factors.slopes, factors.holdings)


def _proposal_from(
    ability: Floats, answers: AnswersByItem, state: State, factors: Factors, is_current: bool
) -> _Proposal:
    """Move the state to `ability` (persons,), and return the log posterior there and the proposal from there.

    If the ability `is_current`, the weights are already right and are not computed again.
    """
    state.terms[:], derivatives = ability_terms(ability)
    if not is_current:
        compute_weights(answers, state, factors.slopes, factors.holdings)
    chances = chances_of_answers(answers, state)
    log_likelihood, gradient, information = _ability_likelihood(answers, state, chances, derivatives)

    log_prior = log_prior_of_levels(factors, ability, state.common) - ability**2 / 2
    precision = np.maximum(information, 0) + 1
    step = np.clip((gradient - ability) / precision, -_LONGEST_STEP, _LONGEST_STEP)
    return _Proposal(log_likelihood + log_prior, ability + step, precision)


@kernel
def _ability_likelihood(answers: AnswersByItem, state: State, chances: Floats, derivatives: Floats) -> Floats:
    """Return each person's log-likelihood, its derivative in θ and the information, as (3, persons).

    With f' the derivative of an option's curve, and moments taken over the item's chances, a worked answer
    adds

        log P(chosen),    f'(chosen) - E[f'],    Var[f']

    chances      (places,) of the answers
    derivatives  (4, persons) of the terms
    """
    sums = np.zeros((3, derivatives.shape[1]), f32)
    for item in range(len(answers.first_place) - 1):
        places = places_of(answers, item)
        persons, choice = answers.person[places], answers.choice[places]
        term_derivatives = gather(derivatives, persons)

        moments = np.zeros((3, len(persons)), f32)
        of_chosen, first_moment, second_moment = moments[0], moments[1], moments[2]
        for option in options_of(answers, item):
            position = np.int8(option - answers.first_option[item])
            weight = state.weights[cells_of(answers, option)]
            curve = state.coefficients[option]
            on_ability, even_bend, odd_bend = f32(curve[1]), f32(curve[2]), f32(curve[3])
            for j in range(len(weight)):
                slope = on_ability + even_bend * term_derivatives[2, j] + odd_bend * term_derivatives[3, j]
                of_chosen[j] += slope if choice[j] == position else f32(0)
                first_moment[j] += weight[j] * slope
                second_moment[j] += weight[j] * slope * slope

        item_sums = gather(sums, persons)
        log_likelihood, gradient, information = item_sums[0], item_sums[1], item_sums[2]
        total, worked, chance = state.totals[places], state.worked[places], chances[places]
        for j in range(len(total)):
            log_likelihood[j] += worked[j] * log(chance[j])
        for j in range(len(total)):
            mean = first_moment[j] / total[j]
            gradient[j] += worked[j] * (of_chosen[j] - mean)
            information[j] += worked[j] * (second_moment[j] / total[j] - mean * mean)
        scatter(item_sums, persons, sums)
    return sums
