"""Each person's ability, and the common part of their factors."""

import numpy as np

from foilscope.arrays import Floats
from foilscope.core.answers import AnswersByItem
from foilscope.core.compiled import f32, gather, kernel, log, scatter
from foilscope.misconceptions.sampler.holdings import SHARING, log_prior_of_levels
from foilscope.misconceptions.sampler.state import Factors, Responding, ability_terms, compute_weights


@kernel
def chances_of_answers(answers: AnswersByItem, state: Responding) -> Floats:
    """(places,) the chance of the answer given, were it worked out; 1 where there is none."""
    chances = np.ones(len(answers.choice), f32)
    for o in range(len(answers.item_of)):
        item = answers.item_of[o]
        start, stop = answers.first_place[item], answers.first_place[item + 1]
        own, total, choice = chances[start:stop], state.totals[start:stop], answers.choice[start:stop]
        weight = state.weights[answers.first_cell[o] : answers.first_cell[o + 1]]
        position = np.int8(o - answers.first_option[item])
        for s in range(len(own)):
            own[s] *= weight[s] / total[s] if choice[s] == position else f32(1)
    return chances


@kernel
def _ability_likelihood(answers: AnswersByItem, state: Responding, derivatives: Floats) -> Floats:
    """(3, persons): the log-likelihood of the worked answers, its derivative in ability, and the information.

    With d the derivative of an option's logit, an item adds d(chosen) - E[d] to the second and Var[d] to the
    third.
    """
    sums, chances = np.zeros((3, derivatives.shape[1]), f32), chances_of_answers(answers, state)
    for item in range(len(answers.first_place) - 1):
        start, stop = answers.first_place[item], answers.first_place[item + 1]
        rows, choice = answers.person[start:stop], answers.choice[start:stop]
        slopes, moments = gather(derivatives, rows), np.zeros((3, stop - start), f32)
        chosen, first, second = moments[0], moments[1], moments[2]
        for o in range(answers.first_option[item], answers.first_option[item + 1]):
            weight = state.weights[answers.first_cell[o] : answers.first_cell[o + 1]]
            c, position = state.coefficients[o], np.int8(o - answers.first_option[item])
            c1, c2, c3 = f32(c[1]), f32(c[2]), f32(c[3])
            for s in range(len(weight)):
                d = c1 + c2 * slopes[2, s] + c3 * slopes[3, s]
                chosen[s] += d if choice[s] == position else f32(0)
                first[s] += weight[s] * d
                second[s] += weight[s] * d * d
        own = gather(sums, rows)
        total, worked, chance = state.totals[start:stop], state.worked[start:stop], chances[start:stop]
        value, gradient, information = own[0], own[1], own[2]
        for s in range(len(total)):
            value[s] += worked[s] * log(chance[s])
        for s in range(len(total)):
            mean = first[s] / total[s]
            gradient[s] += worked[s] * (chosen[s] - mean)
            information[s] += worked[s] * (second[s] / total[s] - mean * mean)
        scatter(own, rows, sums)
    return sums


def draw_abilities(
    answers: AnswersByItem, state: Responding, factors: Factors, rng: np.random.Generator
) -> None:
    """A Metropolis-Hastings step for everyone, with a normal proposal about one Newton step."""
    existing = np.flatnonzero(factors.slopes.any(axis=1))

    def posterior_at(ability: Floats) -> tuple[Floats, Floats, Floats]:
        """The log posterior, and the mean and precision of the proposal made from there."""
        state.terms[:], derivatives = ability_terms(ability)
        if ability is not before:
            compute_weights(answers, state, factors.slopes, factors.holdings)
        value, gradient, information = _ability_likelihood(answers, state, derivatives)
        value += log_prior_of_levels(factors, existing, ability, state.common) - ability**2 / 2
        precision = np.maximum(information, 0) + 1
        return value, ability + np.clip((gradient - ability) / precision, -1, 1), precision

    before = state.terms[1].copy()
    value, mean, precision = posterior_at(before)
    noise = rng.standard_normal(len(before), dtype=f32)
    proposed = mean + noise / np.sqrt(precision)
    new_value, way_back, new_precision = posterior_at(proposed)
    log_forward = (np.log(precision) - noise**2) / 2
    log_backward = (np.log(new_precision) - new_precision * (before - way_back) ** 2) / 2
    accepted = np.log(rng.random(len(before))) < new_value - value + log_backward - log_forward
    state.terms[:], _ = ability_terms(np.where(accepted, proposed, before))
    compute_weights(answers, state, factors.slopes, factors.holdings)


def draw_common(state: Responding, factors: Factors, rng: np.random.Generator) -> None:
    """A Metropolis-Hastings step, which proposes the normal that would be exact for normal holdings."""
    existing, ability = np.flatnonzero(factors.slopes.any(axis=1)), state.terms[1]
    sharing = factors.shape[existing, SHARING]
    precision = 1 + (sharing**2 / (1 + sharing**2 / 2)).sum()
    mean = sharing @ factors.holdings[existing] / precision
    proposed = (mean + rng.standard_normal(len(ability)) / np.sqrt(precision)).astype(f32)

    def log_weight(common: Floats) -> Floats:
        log_posterior = log_prior_of_levels(factors, existing, ability, common) - common**2 / 2
        return log_posterior + precision * (common - mean) ** 2 / 2

    accepted = np.log(rng.random(len(ability))) < log_weight(proposed) - log_weight(state.common)
    state.common[accepted] = proposed[accepted]
