"""The unknowns of the model as plain arrays, and the options' weights that follow from them."""

from typing import NamedTuple

import numpy as np

from foilscope.arrays import Floats, Ints
from foilscope.core.answers import AnswersByItem
from foilscope.core.compiled import exp, f32, gather, kernel

N_TERMS = 4
# Room for the 40 known sets that a user may name, and for what the search adds to them.
MOST_FACTORS = 64
# What `Factors.rule` says of an option's membership.
FREE, REQUIRED, BARRED = 0, 1, -1


class Responding(NamedTuple):
    """How people answer apart from the factors, and the weights with the factors included.

    coefficients     (options, 4) each option's curve: intercept, slope on ability and two bends
    prior_mean, prior_precision  (options, 4) the coefficients' normal priors
    terms            (4, persons) the functions of ability that the coefficients multiply; row 1 is ability
    common           (persons,) the part that the factors share, through which they correlate
    worked           (places,) 1 for an answer that was worked out, 0 for a guess, a filled mark or none
    weights          (cells,) exp(logit) of each option at each place
    totals           (places,) the sum of the item's weights
    """

    coefficients: Floats
    prior_mean: Floats
    prior_precision: Floats
    terms: Floats
    common: Floats
    worked: Floats
    weights: Floats
    totals: Floats


class Factors(NamedTuple):
    """A fixed number of factors, of which those without members do not exist.

    slopes    (factors, options) zero but for the members; negative where a factor lowers a key
    rule      (factors, options) FREE, REQUIRED or BARRED
    span      (factors,) the number of items that have a member
    kind      (factors,) a row of `FactorPrior`
    strength  (factors,) the mean about which the members' slopes scatter
    shape     (factors, 4) the distribution of the holding; see `holdings.level_prior`
    level     (factors, persons) which of its levels each person is at
    holdings  (factors, persons) the value of that level, in SDs
    """

    slopes: Floats
    rule: Ints
    span: Ints
    kind: Ints
    strength: Floats
    shape: Floats
    level: Ints
    holdings: Floats


def ability_terms(ability: Floats) -> tuple[Floats, Floats]:
    """The four terms of a curve and their derivatives, each (4, persons).

    They are 1, the ability t, and the bends sqrt(1 + t^2) and t / sqrt(1 + t^2), shifted and scaled to be
    orthonormal when t is standard normal. The bends straighten out, so that no curve runs wild in a tail.
    """
    root = np.sqrt(1 + ability**2)
    one = np.ones_like(ability)
    terms = [one, ability, 2.460 * (root - 1.3545), 3.557 * ability - 6.297 * ability / root]
    derivatives = [0 * one, one, 2.460 * ability / root, 3.557 - 6.297 / root**3]
    return np.array(terms, dtype=f32), np.array(derivatives, dtype=f32)


@kernel
def sum_weights(answers: AnswersByItem, weights: Floats, totals: Floats, item: int) -> None:
    total = totals[answers.first_place[item] : answers.first_place[item + 1]]
    for s in range(len(total)):
        total[s] = 0
    for o in range(answers.first_option[item], answers.first_option[item + 1]):
        weight = weights[answers.first_cell[o] : answers.first_cell[o + 1]]
        for s in range(len(total)):
            total[s] += weight[s]


@kernel
def compute_weights(answers: AnswersByItem, state: Responding, slopes: Floats, holdings: Floats) -> None:
    """Set every weight to exp(coefficients . terms + slopes . holdings), and the totals to match."""
    for item in range(len(answers.first_place) - 1):
        rows = answers.person[answers.first_place[item] : answers.first_place[item + 1]]
        terms = gather(state.terms, rows)
        for o in range(answers.first_option[item], answers.first_option[item + 1]):
            weight = state.weights[answers.first_cell[o] : answers.first_cell[o + 1]]
            c = state.coefficients[o]
            c0, c1, c2, c3 = f32(c[0]), f32(c[1]), f32(c[2]), f32(c[3])
            for s in range(len(weight)):
                weight[s] = c0 + c1 * terms[1, s] + c2 * terms[2, s] + c3 * terms[3, s]
            for k in range(len(slopes)):
                if slopes[k, o] != 0:
                    slope, holding = f32(slopes[k, o]), gather(holdings[k : k + 1], rows)
                    for s in range(len(weight)):
                        weight[s] += slope * holding[0, s]
            for s in range(len(weight)):
                weight[s] = exp(weight[s])
        sum_weights(answers, state.weights, state.totals, item)


@kernel
def apply_factor(
    answers: AnswersByItem, state: Responding, slopes: Floats, holding: Floats, sign: float
) -> None:
    """Put one factor into the weights (sign 1) or take it out (-1). `holding` is (1, persons)."""
    for o in range(len(slopes)):
        if slopes[o] != 0:
            item, slope = answers.item_of[o], f32(sign * slopes[o])
            own = gather(holding, answers.person[answers.first_place[item] : answers.first_place[item + 1]])
            weight = state.weights[answers.first_cell[o] : answers.first_cell[o + 1]]
            for s in range(len(weight)):
                weight[s] *= exp(slope * own[0, s])
            sum_weights(answers, state.weights, state.totals, item)
