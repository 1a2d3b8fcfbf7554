"""The visit to a factor, which draws its shape, members, kind and strength, and then the people's levels.

The levels are summed out until the last step, so that each visit is one blocked Gibbs draw. An empty factor
is visited like any other, and a new set grows in it one option at a time. This module also removes a factor,
which gives its Bayes factor.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from foilscope.arrays import Floats, Indices, LogProbabilities, Mask
from foilscope.core.answers import AnswersByItem
from foilscope.core.compiled import draw_index, exp, f32, kernel, kernel_step
from foilscope.misconceptions.sampler.holdings import (
    POLARITY,
    SKEW,
    LevelPosterior,
    draw_levels,
    draw_loadings,
    draw_shape_from_prior,
    level_posterior,
    propose_form,
)
from foilscope.misconceptions.sampler.members import SCATTER, MemberPrior, draw_member, draw_members
from foilscope.misconceptions.sampler.state import Factors, State, apply_factor

# The fewest items of a factor that counts as one of its kind. Two cannot tell an idea from shared wording.
FEWEST_ITEMS = 3
# The fewest items of a factor that makes any answers go together. A smaller one is only a start.
PAIR = 2
# The values that a factor's strength can take, each about a tenth above the last.
STRENGTHS = np.geomspace(0.08, 4.5, 40)
# The prior weight of an option that another factor raises, relative to one that none does. A wrong option is
# mostly written for one idea.
_SHARED_OPTION = 0.3


class FactorPrior(NamedTuple):
    """The prior of each kind of factor, which `kinds` builds. A set of m members on n items has the log prior

        log_sizes[n] + sum of the members' log weights + (m - n) log_second + log_rates[number of others]

    where the last term counts only from three items up.

    log_raising    (kinds, options) the log weight of each option as a member with a positive slope
    log_lowering   (kinds, options) the same with a negative slope
    log_sizes      (kinds, items + 1) by span; at zero, the chance that an empty factor is of this kind
    log_second     (kinds,) the log weight of a further member on an item that has one
    log_rates      (kinds, factors) the log odds of one more factor, by the number of others of the kind
    log_strengths  (kinds, strengths) the log chances of STRENGTHS
    is_exclusive   (kinds,) whether it avoids the options that another factor of such a kind raises
    share_normal   the chance that a factor's holding is normal
    mean_sharing   the mean of the factors' loadings ρ on the common part
    """

    log_raising: LogProbabilities
    log_lowering: LogProbabilities
    log_sizes: LogProbabilities
    log_second: LogProbabilities
    log_rates: LogProbabilities
    log_strengths: LogProbabilities
    is_exclusive: Mask
    share_normal: float
    mean_sharing: float


class Visit(NamedTuple):
    """How much a visit draws.

    shape_steps     the Metropolis steps for σ and π; with none, the whole shape stays as it is
    draws_loadings  whether λ and ρ are drawn along with those
    share_open      the random share of the items on which options may join
    """

    shape_steps: int
    draws_loadings: bool
    share_open: float


@kernel
def visit_factors(
    answers: AnswersByItem, state: State, factors: Factors, prior: FactorPrior, visited: Indices, visit: Visit
) -> None:
    """Draw the unknowns of each factor in `visited` in turn, under the `prior`, as far as `visit` says."""
    n_empty = 0
    for k in visited:
        n_empty += factors.span[k] == 0

    for k in visited:
        slopes, shape = factors.slopes[k], factors.shape[k]
        apply_factor(answers, state, factors, k, -1.0)
        posterior = level_posterior(answers, state, slopes, shape)

        # The shape, given the members.
        if visit.shape_steps > 0 and factors.span[k] >= PAIR:
            if visit.draws_loadings:
                draw_loadings(state, shape, posterior, prior.mean_sharing)
                posterior = level_posterior(answers, state, slopes, shape)
            for _ in range(visit.shape_steps):
                proposed = shape.copy()
                gain_needed = propose_form(proposed, prior.share_normal)
                if gain_needed < np.inf:
                    if_accepted = level_posterior(answers, state, slopes, proposed)
                    if if_accepted.gain - posterior.gain > gain_needed:
                        posterior = if_accepted
                        shape[SKEW], shape[POLARITY] = proposed[SKEW], proposed[POLARITY]

        # The members and their slopes, given the shape, kind and strength.
        n_other_empty = n_empty - (factors.span[k] == 0)
        member_prior = _member_prior(factors, prior, k, n_other_empty)
        draw_members(answers, state, factors, k, posterior, member_prior, visit.share_open)
        n_empty = n_other_empty + (factors.span[k] == 0)

        # The kind and strength given the members, and at last the levels.
        draw_kind(factors, prior, k)
        if factors.span[k] > 0:
            draw_levels(factors, k, posterior)
            apply_factor(answers, state, factors, k, 1.0)
        else:
            draw_shape_from_prior(shape, prior.share_normal, prior.mean_sharing)


@kernel_step
def _member_prior(factors: Factors, prior: FactorPrior, k: int, n_other_empty: int) -> MemberPrior:
    """Return the prior of factor k's members, given its kind and strength and the other factors.

    The prior is on the sets that exist, and any of the empty factors could have become this one. The odds of
    being empty are therefore multiplied by their number, this one included.
    """
    kind = factors.kind[k]
    log_sizes = prior.log_sizes[kind].copy()
    log_sizes[0] += np.log(n_other_empty + 1)
    log_rate = _log_rate(factors, prior, k, kind)
    for span in range(FEWEST_ITEMS, len(log_sizes)):
        log_sizes[span] += log_rate

    log_raising = prior.log_raising[kind].copy()
    if prior.is_exclusive[kind]:
        _favour_free_options(log_raising, factors, prior.is_exclusive, k)
    log_lowering, log_second = prior.log_lowering[kind], prior.log_second[kind]
    return MemberPrior(log_raising, log_lowering, log_sizes, log_second, factors.strength[k])


@kernel_step
def _log_rate(factors: Factors, prior: FactorPrior, k: int, kind: int) -> float:
    """Return the log odds of one more factor of this kind, given how many there are besides factor k."""
    n_others = 0
    for other in range(len(factors.span)):
        n_others += other != k and factors.span[other] >= FEWEST_ITEMS and factors.kind[other] == kind
    return prior.log_rates[kind, n_others]


@kernel_step
def _favour_free_options(log_raising: LogProbabilities, factors: Factors, is_exclusive: Mask, k: int) -> None:
    """Move weight in `log_raising` (options,) from the options of the other factors to the rest, in place."""
    n_options = len(log_raising)
    is_taken = np.zeros(n_options, np.bool_)
    for other in range(len(factors.span)):
        if other != k and factors.span[other] >= FEWEST_ITEMS and is_exclusive[factors.kind[other]]:
            for option in range(n_options):
                is_taken[option] |= factors.slopes[other, option] > 0

    old_total = new_total = 0.0
    for option in range(n_options):
        weight = exp(f32(log_raising[option]))
        old_total += weight
        new_total += weight * (_SHARED_OPTION if is_taken[option] else 1.0)
    log_scale = np.log(old_total / new_total)
    for option in range(n_options):
        log_raising[option] += log_scale + np.log(_SHARED_OPTION) * is_taken[option]


@kernel
def draw_kind(factors: Factors, prior: FactorPrior, k: int) -> None:
    """Draw factor k's kind and strength μ together, from the table of their full conditional.

    That is prior(members | kind) × prior(μ | kind) × the product over the members of N(|a|; μ, (SCATTER μ)²).
    """
    slopes, span = factors.slopes[k], factors.span[k]
    n_kinds, n_strengths = prior.log_strengths.shape
    log_prior_of_set = np.empty(n_kinds)
    for kind in range(n_kinds):
        log_prior_of_set[kind] = prior.log_sizes[kind, span]
        if span >= FEWEST_ITEMS:
            log_prior_of_set[kind] += _log_rate(factors, prior, k, kind)

    n_members = 0
    sum_of_sizes = sum_of_squares = 0.0
    for option in range(len(slopes)):
        if slopes[option] != 0:
            n_members += 1
            sum_of_sizes += abs(slopes[option])
            sum_of_squares += slopes[option] ** 2
            log_weights = prior.log_raising if slopes[option] > 0 else prior.log_lowering
            for kind in range(n_kinds):
                log_prior_of_set[kind] += log_weights[kind, option]
    for kind in range(n_kinds):
        log_prior_of_set[kind] += (n_members - span) * prior.log_second[kind]

    log_joint = np.empty(n_kinds * n_strengths)
    for step in range(n_strengths):
        strength = STRENGTHS[step]
        squared_deviations = sum_of_squares - 2 * strength * sum_of_sizes + n_members * strength**2
        log_fit = -squared_deviations / (2 * (SCATTER * strength) ** 2) - n_members * np.log(strength)
        for kind in range(n_kinds):
            log_prior = log_prior_of_set[kind] + prior.log_strengths[kind, step]
            log_joint[kind * n_strengths + step] = log_prior + log_fit
    drawn = draw_index(log_joint)
    factors.kind[k] = drawn // n_strengths
    factors.strength[k] = STRENGTHS[drawn % n_strengths]


def is_of_kind(factors: Factors, kind: int) -> Mask:
    """Mark the `factors` that have this `kind`, and items enough to count as one of it; (factors,)."""
    return (factors.span >= FEWEST_ITEMS) & (factors.kind == kind)


def take_out(answers: AnswersByItem, state: State, factors: Factors, k: int, shape: Floats) -> LevelPosterior:
    """Take factor k out of the weights, and return the full conditional of its levels under `shape` (4,)."""
    apply_factor(answers, state, factors, k, -1.0)
    return level_posterior(answers, state, factors.slopes[k], shape)


def remove_factor(answers: AnswersByItem, state: State, factors: Factors, k: int) -> float:
    """Empty factor k, and return the log Bayes factor that it had, given the rest of the draw.

    The members leave one by one, and their curves adapt. By the chain rule, the sum of their log Bayes
    factors is that of the whole factor.
    """
    posterior = take_out(answers, state, factors, k, factors.shape[k])
    slopes = factors.slopes[k]
    factors.span[k] = 0
    evidence = []
    for option in np.flatnonzero(slopes).tolist():
        expected_slope = factors.strength[k] * np.sign(slopes[option])
        evidence.append(draw_member(answers, state, option, slopes, posterior, expected_slope, np.inf))
    return sum(evidence)


def log_bayes_factor(answers: AnswersByItem, state: State, factors: Factors, k: int) -> float:
    """Return the log Bayes factor of factor k, given the rest of the draw, which is left as it was."""
    restore = snapshot(answers, state, factors, k)
    evidence = remove_factor(answers, state, factors, k)
    restore()
    return evidence


def snapshot(answers: AnswersByItem, state: State, factors: Factors, k: int) -> Callable[[], None]:
    """Return a function that puts factor k, the curves, and the weights of its items back as they are now."""
    views: list[np.ndarray] = [state.coefficients]
    views += [field[k : k + 1] for field in factors]
    first_cell, first_place = answers.first_cell[answers.first_option], answers.first_place
    for item in np.unique(answers.item_of[factors.slopes[k] != 0]):
        views.append(state.weights[first_cell[item] : first_cell[item + 1]])
        views.append(state.totals[first_place[item] : first_place[item + 1]])
    copies = [view.copy() for view in views]

    def restore() -> None:
        for view, copy in zip(views, copies, strict=True):
            view[:] = copy

    return restore
