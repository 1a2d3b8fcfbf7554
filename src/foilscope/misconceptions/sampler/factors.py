"""One visit to a factor: its shape, members, kind and strength, and then the people's levels."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from foilscope.arrays import Floats, Ints, Mask
from foilscope.core.answers import AnswersByItem
from foilscope.core.compiled import draw_index, exp, f32, kernel, normal
from foilscope.misconceptions.sampler.holdings import (
    LINK,
    POLARITY,
    SHARING,
    SHARING_SD,
    SKEW,
    draw_correlations,
    draw_form,
    draw_levels,
    level_posterior,
    link_sd,
    propose_form,
)
from foilscope.misconceptions.sampler.members import SCATTER, draw_member, draw_members
from foilscope.misconceptions.sampler.state import Factors, Responding, apply_factor

# Two items cannot tell an idea from shared wording.
FEWEST_ITEMS = 3
# A factor's strength is drawn from this grid, whose steps are a tenth apart.
STRENGTHS = np.geomspace(0.08, 4.5, 40)
# A wrong option is mostly written for one idea, so a second factor takes it this much less readily.
_SHARED_OPTION = 0.3


class FactorPrior(NamedTuple):
    """The prior of each kind of factor. A set of members on n items has the log prior

        log_sizes[n] + sum of its members' log_weights + (members - n) * log_second

    log_weights    (kinds, 2, options) for raising an option, and for lowering it
    log_sizes      (kinds, items + 1); at zero, the chance that a new factor starts as this kind
    log_rates      (kinds, factors) added from three items up, by the number of other such factors
    log_second     (kinds,)
    log_strengths  (kinds, 40) over STRENGTHS
    shuns          (kinds,) whether it is less likely to take an option that another such factor has
    share_normal   the chance that a factor's holding is normal
    mean_sharing   the mean of the factors' loadings on their common part
    """

    log_weights: Floats
    log_sizes: Floats
    log_rates: Floats
    log_second: Floats
    log_strengths: Floats
    shuns: Mask
    share_normal: float
    mean_sharing: float


@kernel
def _log_rate(factors: Factors, prior: FactorPrior, k: int, kind: int) -> float:
    """The log odds of one more factor of this kind, given how many there are besides factor k."""
    count = 0
    for other in range(len(factors.span)):
        count += other != k and factors.span[other] >= FEWEST_ITEMS and factors.kind[other] == kind
    return prior.log_rates[kind, count]


@kernel
def draw_kind(factors: Factors, prior: FactorPrior, k: int) -> None:
    """Draw kind and strength together, given the members and their slopes."""
    slopes, span = factors.slopes[k], factors.span[k]
    n_kinds, n_members, total, squares = len(prior.log_sizes), 0, 0.0, 0.0
    by_kind = prior.log_sizes[:, span].copy()
    for kind in range(n_kinds if span >= FEWEST_ITEMS else 0):
        by_kind[kind] += _log_rate(factors, prior, k, kind)
    for o in range(len(slopes)):
        if slopes[o] != 0:
            n_members, total, squares = n_members + 1, total + abs(slopes[o]), squares + slopes[o] ** 2
            for kind in range(n_kinds):
                by_kind[kind] += prior.log_weights[kind, int(slopes[o] < 0), o]
    joint = np.empty(n_kinds * len(STRENGTHS))
    for j, strength in enumerate(STRENGTHS):
        deviations = squares - 2 * strength * total + n_members * strength**2
        fit = -deviations / (2 * (SCATTER * strength) ** 2) - n_members * np.log(strength)
        for kind in range(n_kinds):
            members = by_kind[kind] + (n_members - span) * prior.log_second[kind]
            joint[kind * len(STRENGTHS) + j] = members + prior.log_strengths[kind, j] + fit
    factors.kind[k], j = divmod(draw_index(joint), len(STRENGTHS))
    factors.strength[k] = STRENGTHS[j]


@kernel
def draw_new_factor(factors: Factors, prior: FactorPrior, k: int) -> None:
    """Give a factor without members a kind, a strength and a shape from the prior."""
    draw_kind(factors, prior, k)
    draw_form(factors.shape[k], prior.share_normal)
    factors.shape[k, LINK] = link_sd(factors.shape[k]) * normal()
    factors.shape[k, SHARING] = prior.mean_sharing + SHARING_SD * normal()


@kernel
def _favour_free_options(log_weights: Floats, factors: Factors, shuns: Mask, k: int) -> None:
    """Move prior weight from the options that another factor raises to the rest."""
    if not shuns[factors.kind[k]]:
        return
    before = after = 0.0
    taken = np.zeros(len(log_weights), np.bool_)
    for other in range(len(factors.span)):
        if other != k and factors.span[other] >= FEWEST_ITEMS and shuns[factors.kind[other]]:
            for o in range(len(taken)):
                taken[o] |= factors.slopes[other, o] > 0
    for o in range(len(taken)):
        weight = exp(f32(log_weights[o]))
        before, after = before + weight, after + weight * (_SHARED_OPTION if taken[o] else 1.0)
    gain = np.log(before / after)
    for o in range(len(taken)):
        log_weights[o] += gain + np.log(_SHARED_OPTION) * taken[o]


@kernel
def visit_factors(
    answers: AnswersByItem,
    state: Responding,
    factors: Factors,
    prior: FactorPrior,
    which: Ints,
    shape_steps: int,
    correlate: bool,
    share_open: float,
) -> None:
    """Draw all of each factor in `which`. With no `shape_steps`, the shapes stay as they are.

    The number of factors of each kind is Poisson. Any of the empty factors could have become this one, so
    the odds of being empty rise with their number.
    """
    n_empty = 0
    for k in which:
        n_empty += factors.span[k] == 0
    for k in which:
        slopes, holding, shape = factors.slopes[k], factors.holdings[k : k + 1], factors.shape[k]
        apply_factor(answers, state, slopes, holding, -1.0)
        levels, posterior, gain = level_posterior(answers, state, slopes, shape)
        if shape_steps > 0 and factors.span[k] >= 2:
            if correlate:
                draw_correlations(state, shape, posterior, prior.mean_sharing)
                levels, posterior, gain = level_posterior(answers, state, slopes, shape)
            for _ in range(shape_steps):
                proposed = shape.copy()
                needed = propose_form(proposed, prior.share_normal)
                if needed < np.inf:
                    trial = level_posterior(answers, state, slopes, proposed)
                    if trial[2] - gain > needed:
                        levels, posterior, gain = trial
                        shape[SKEW], shape[POLARITY] = proposed[SKEW], proposed[POLARITY]

        kind, rule, strength = factors.kind[k], factors.rule[k], factors.strength[k]
        n_empty += factors.span[k] > 0
        log_weights, log_sizes = prior.log_weights[kind].copy(), prior.log_sizes[kind].copy()
        _favour_free_options(log_weights[0], factors, prior.shuns, k)
        log_sizes[0] += np.log(n_empty)
        log_rate = _log_rate(factors, prior, k, kind)
        for size in range(FEWEST_ITEMS, len(log_sizes)):
            log_sizes[size] += log_rate
        factors.span[k] = draw_members(
            answers,
            state,
            slopes,
            rule,
            levels,
            posterior,
            strength,
            log_weights,
            log_sizes,
            prior.log_second[kind],
            share_open,
        )
        n_empty -= factors.span[k] > 0
        if factors.span[k] > 0:
            draw_kind(factors, prior, k)
            draw_levels(factors, k, levels, posterior)
            apply_factor(answers, state, slopes, holding, 1.0)
        else:
            draw_new_factor(factors, prior, k)


def snapshot(answers: AnswersByItem, state: Responding, factors: Factors, k: int) -> Callable[[], None]:
    """Returns a function that puts factor k and its items back as they are now."""
    items = np.unique(answers.item_of[factors.slopes[k] != 0])
    cells, places = answers.first_cell[answers.first_option], answers.first_place
    arrays = [state.coefficients, *(array[k : k + 1] for array in factors)]
    arrays += [state.weights[cells[item] : cells[item + 1]] for item in items]
    arrays += [state.totals[places[item] : places[item + 1]] for item in items]
    copies = [array.copy() for array in arrays]

    def restore() -> None:
        for array, copy in zip(arrays, copies, strict=True):
            array[:] = copy

    return restore


def log_bayes_factor(answers: AnswersByItem, state: Responding, factors: Factors, k: int) -> float:
    """The evidence for factor k, given the rest of the draw, which is left as it was."""
    restore = snapshot(answers, state, factors, k)
    evidence = remove_factor(answers, state, factors, k)
    restore()
    return evidence


def remove_factor(answers: AnswersByItem, state: Responding, factors: Factors, k: int) -> float:
    """Take the members out one by one. The sum of their log Bayes factors is that of the whole factor."""
    slopes, strength = factors.slopes[k], factors.strength[k]
    apply_factor(answers, state, slopes, factors.holdings[k : k + 1], -1.0)
    levels, posterior, _ = level_posterior(answers, state, slopes, factors.shape[k])
    factors.span[k] = 0
    return sum(
        draw_member(answers, state, o, slopes, levels, posterior, strength * np.sign(slopes[o]), np.inf)
        for o in np.flatnonzero(slopes).tolist()
    )
