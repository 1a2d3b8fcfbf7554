"""The model again with the listed sets held fixed: their slopes, evidence and scoring tables."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, softmax

from foilscope.arrays import Floats, Mask
from foilscope.core.compiled import f32, seed_kernels
from foilscope.core.quadrature import LOG_WEIGHTS, NODES
from foilscope.misconceptions.categories import Categories
from foilscope.misconceptions.sampler import (
    BARRED,
    FEWEST_ITEMS,
    LEAST_SLOPE,
    N_LEVELS,
    REQUIRED,
    USUAL_SHARING,
    Chain,
    ability_terms,
    level_prior,
    log_bayes_factor,
    remove_factor,
    start_factor,
)

# A Bayes factor of 20.
STRONG_EVIDENCE = 3.0
NORMAL_SHAPE = np.array([0.0, 0.0, 0.0, USUAL_SHARING])
# The sets start near their posterior, so a few sweeps are discarded. As in the search, the number of draws
# is then a budget over the number of cells, within bounds.
_SWEEPS_TO_SETTLE, _BUDGET, _FEWEST_DRAWS, _MOST_DRAWS = 4, 6e6, 12, 60
# A Bayes factor costs as much as several sweeps, and is taken at this many of the draws.
_DRAWS_OF_EVIDENCE = 4
# The other factors are averaged out of the scoring tables over this many simulated people at each ability.
_SIMULATED_PEOPLE = 96


@dataclass(frozen=True, eq=False)
class Estimates:
    """Posterior means. The listed sets are the first factors, in their order, and the look-alikes follow.

    slopes, slope_errors  (factors, categories)
    shapes                (factors, 4)
    coefficients          (categories, 4)
    mean_slopes           (draws, sets) the mean of each listed set's slopes, weighted by their precision
    log_bayes_factors     (sets,) against the model without the set
    """

    slopes: Floats
    slope_errors: Floats
    shapes: Floats
    coefficients: Floats
    guessing: float
    mean_slopes: Floats
    log_bayes_factors: Floats

    def reordered(self, order: list[int]) -> "Estimates":
        """With the listed sets in another order."""
        factors = [*order, *range(len(order), len(self.slopes))]
        by_factor = self.slopes[factors], self.slope_errors[factors], self.shapes[factors]
        by_set = self.mean_slopes[:, order], self.log_bayes_factors[order]
        return Estimates(*by_factor, self.coefficients, self.guessing, *by_set)


def is_supported(log_bayes_factor: float, slope: float) -> bool:
    """Whether the answers bear out a set that was named beforehand."""
    return bool(log_bayes_factor >= STRONG_EVIDENCE and slope >= LEAST_SLOPE)


def estimate(chain: Chain, sets: Sequence[Mask], shapes: Sequence[Floats]) -> Estimates:
    """Carry `chain` on with these `sets` (categories,) in place of the factors that resemble them."""
    seed_kernels(0)
    factors = chain.factors
    for k in np.flatnonzero(factors.span).tolist():
        raised = (factors.slopes[k] > 0) & chain.sample.categories.is_distractor
        is_replaced = any(2 * (raised & own).sum() >= max(raised.sum(), FEWEST_ITEMS) for own in sets)
        if factors.span[k] < 2 or is_replaced:
            remove_factor(chain.answers, chain.state, factors, k)
    chain.stop_searching(room=len(sets))
    others, listed = np.flatnonzero(factors.span), []
    for members, shape in zip(sets, shapes, strict=True):
        listed.append(start_factor(chain, members, kind=0, strength=1.2, shape=shape))
    factors.rule[:] = np.where(factors.slopes != 0, REQUIRED, BARRED)
    order = np.r_[listed, others].astype(int)

    for _ in range(_SWEEPS_TO_SETTLE if sets else 0):
        chain.sweep(shape_steps=0)
    n_draws = int(np.clip(_BUDGET / chain.answers.first_cell[-1], _FEWEST_DRAWS, _MOST_DRAWS))
    n_draws = n_draws if sets else _DRAWS_OF_EVIDENCE
    slopes, coefficients, guessing, evidence = [], [], [], []
    for draw in range(n_draws):
        chain.sweep(shape_steps=0)
        slopes.append(factors.slopes[order])
        coefficients.append(chain.state.coefficients.copy())
        guessing.append(chain.habits.guessing)
        if (draw + 1) % (n_draws // _DRAWS_OF_EVIDENCE) == 0:
            evidence.append(
                [log_bayes_factor(chain.answers, chain.state, factors, k) for k in order[: len(sets)]]
            )

    drawn = np.array(slopes)
    errors = drawn.std(axis=0, ddof=1)
    weights = np.divide(1, errors**2, out=np.zeros_like(errors), where=errors > 0)[: len(sets)]
    mean_slopes = (drawn[:, : len(sets)] * weights).sum(axis=2) / weights.sum(axis=1)
    # Each Bayes factor is conditional on a draw made with the set in the model, so they combine by their
    # harmonic mean.
    log_bayes_factors = np.log(len(evidence)) - logsumexp(-np.array(evidence), axis=0)
    means = np.mean(coefficients, axis=0), float(np.mean(guessing))
    return Estimates(drawn.mean(axis=0), errors, factors.shape[order], *means, mean_slopes, log_bayes_factors)


@dataclass(frozen=True, eq=False)
class Tables:
    """The model as tables over the nodes of ability, for each set with the other factors averaged out.

    curves  (categories, nodes) the chance of each category
    levels  (sets, 6) the values of the holding, in SDs among people of equal ability
    prior   (sets, nodes, 6) their chances
    ratios  (pairs, most categories, nodes, 6): for each set and each of its items, the chances at each level
            over the curves
    """

    curves: Floats
    levels: Floats
    prior: Floats
    ratios: Floats


def tabulate(fit: Estimates, n_sets: int, categories: Categories) -> Tables:
    """Average the chances of the answers over simulated holdings, for the first `n_sets` factors in turn."""
    rng, shape = np.random.default_rng(0), (len(NODES), _SIMULATED_PEOPLE)
    ability = np.repeat(NODES, _SIMULATED_PEOPLE).astype(f32)
    # The same people serve at every node, which keeps the curves smooth, and half mirror the other half.
    half = rng.standard_normal(_SIMULATED_PEOPLE // 2)
    common = np.tile(np.r_[half, -half] / np.sqrt((half**2).mean()), len(NODES)).astype(f32)
    levels, priors, holdings = [], [], np.zeros((len(fit.shapes), *shape))
    for own, holding in zip(fit.shapes, holdings, strict=True):
        values, chances, _ = level_prior(own, ability, common)
        chances = chances.reshape(-1, *shape)
        quantiles = (rng.permutation(_SIMULATED_PEOPLE) + 0.5) / _SIMULATED_PEOPLE
        holding[:] = values[(chances.cumsum(axis=0)[:-1] < quantiles).sum(axis=0)]
        levels.append(values)
        priors.append(chances.mean(axis=2).T)

    def chances_on(item: int, pinned: int = -1) -> Floats:
        """(categories of the item, nodes, levels of the pinned factor or 1)"""
        own = categories.item == item
        slopes, moves = fit.slopes[:, own].copy(), np.zeros((own.sum(), 1))
        if pinned >= 0:
            moves, slopes[pinned] = np.outer(slopes[pinned], levels[pinned]), 0
        by_ability = fit.coefficients[own] @ ability_terms(NODES)[0]
        logits = by_ability[:, :, None] + np.tensordot(slopes.T, holdings, 1)
        weights, raised = softmax(logits, axis=0), softmax(moves, axis=0)
        inverse_totals = 1 / np.einsum("cnp,cq->npq", weights, raised)
        worked = np.einsum("cnp,npq->cnq", weights, inverse_totals) * raised[:, None] / _SIMULATED_PEOPLE
        return (1 - fit.guessing) * worked + fit.guessing / own.sum()

    curves = np.concatenate([chances_on(item)[:, :, 0] for item in categories.items])
    pairs = [(k, item) for k in range(n_sets) for item in np.unique(categories.item[fit.slopes[k] != 0])]
    ratios = np.ones((len(pairs), categories.n_options.max(), len(NODES), N_LEVELS))
    for table, (k, item) in zip(ratios, pairs, strict=True):
        own = curves[categories.item == item]
        table[: len(own)] = chances_on(item, k) / own[:, :, None]
    values = np.reshape(levels[:n_sets], (-1, N_LEVELS))
    prior = np.reshape(priors[:n_sets], (-1, len(NODES), N_LEVELS))
    beyond_ability = values[:, None] - prior @ values[:, :, None]
    variances = (prior * beyond_ability**2).sum(axis=2) @ np.exp(LOG_WEIGHTS)
    return Tables(curves, values / np.sqrt(variances)[:, None], prior, ratios)
