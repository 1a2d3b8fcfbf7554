"""From the fitted model to the tables by which people are scored.

Scoring integrates over ability and one misconception at a time. The other factors are therefore averaged out
beforehand, over simulated people at each node of ability:

    P(c | node) = g / C + (1 - g) mean over people of softmax_c(f_c(node) + sum_k a_ck h_k)

Here g is the chance of a guess and C the item's number of categories. P(c | node, level) is the same with one
factor's holding h_k set to that level for everyone.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from foilscope.arrays import Floats, Indices, Mask, Probabilities
from foilscope.core.compiled import f32
from foilscope.core.quadrature import LOG_WEIGHTS, NODES
from foilscope.misconceptions.categories import Categories
from foilscope.misconceptions.model import SHARES_RIGHT, MisconceptionModel, share_right
from foilscope.misconceptions.refit import Estimates
from foilscope.misconceptions.sample import IMPOSSIBLE
from foilscope.misconceptions.sampler import N_LEVELS, ability_terms, level_prior
from foilscope.responses import Responses

# So many people are simulated at each node. They are stratified, so that a small number is enough.
_SIMULATED_PEOPLE = 96
# The bandwidth of the regression on the share right is this times n^(-1/5), which is Silverman's rule for a
# share with an SD of about a quarter.
_BANDWIDTH = 0.25


@dataclass(frozen=True)
class _Population:
    """Simulated people, and the distribution that they were drawn from.

    holdings  (factors, nodes, people) their values of h
    levels    (factors, levels) the values that h can take
    prior     (factors, nodes, levels) the chances of those values at each ability
    """

    holdings: Floats
    levels: Floats
    prior: Probabilities


def scoring_model(
    names: list[str], sets: list[Mask], estimates: Estimates, categories: Categories, responses: Responses
) -> MisconceptionModel:
    """Tabulate the model for each listed set.

    names       the sets' names
    sets        a (categories,) mask for each
    estimates   the refit, whose first factors are these sets
    categories  those that the sets refer to
    responses   the searched rows, for the shares that are expected at each total score
    """
    population = _simulate_holdings(estimates.shapes)
    curves = {item: _chances(estimates, population, categories.item == item) for item in categories.items}
    stacked_curves = np.concatenate(list(curves.values()))[:, :, 0]
    most_categories = categories.n_options.max()
    log_curves = np.zeros((responses.n_items, most_categories, len(NODES)))
    log_curves[categories.items] = categories.by_item(np.log(stacked_curves), IMPOSSIBLE)

    set_of_member, category = np.nonzero(np.reshape(sets, (len(sets), len(categories.item))))
    items = categories.item[category]
    options = categories.option[category]
    members = np.column_stack([set_of_member, items, options]).astype(np.int32)

    pairs = np.unique(members[:, :2], axis=0)
    ratios = np.ones((len(pairs), most_categories, len(NODES), N_LEVELS))
    for table, (k, item) in zip(ratios, pairs, strict=True):
        by_level = _chances(estimates, population, categories.item == item, fixed_factor=k)
        table[: len(by_level)] = by_level / curves[item]

    prior = population.prior[: len(sets)]
    return MisconceptionModel(
        names=np.array(names, dtype=str),
        categories=categories.of_option,
        log_curves=log_curves,
        members=members,
        levels=_in_sds_beyond_ability(population.levels[: len(sets)], prior),
        prior=prior,
        ratios=ratios,
        expected=_expected_by_score(responses, items, options),
    )


def _simulate_holdings(shapes: Floats) -> _Population:
    """Draw each factor's holding for people at every node, from the `shapes` (factors, 4)."""
    rng = np.random.default_rng(0)
    ability = np.repeat(NODES, _SIMULATED_PEOPLE).astype(f32)
    # The same people serve at every node, which keeps the curves smooth, and half mirror the other half.
    half = rng.standard_normal(_SIMULATED_PEOPLE // 2)
    standardised = np.concatenate([half, -half]) / np.sqrt((half**2).mean())
    common_part = np.tile(standardised, len(NODES)).astype(f32)

    holdings = np.empty((len(shapes), len(NODES), _SIMULATED_PEOPLE))
    levels = np.empty((len(shapes), N_LEVELS))
    prior = np.empty((len(shapes), len(NODES), N_LEVELS), dtype=f32)
    for k, shape in enumerate(shapes):
        levels[k], chances, _ = level_prior(shape, ability, common_part)
        chances = chances.reshape(N_LEVELS, len(NODES), _SIMULATED_PEOPLE)
        prior[k] = chances.mean(axis=2).T

        quantiles = (rng.permutation(_SIMULATED_PEOPLE) + 0.5) / _SIMULATED_PEOPLE
        cumulative = chances.cumsum(axis=0)[:-1]
        level = (cumulative < quantiles).sum(axis=0)
        holdings[k] = levels[k, level]
    return _Population(holdings, levels, prior)


def _chances(
    estimates: Estimates, population: _Population, of_item: Mask, fixed_factor: int | None = None
) -> Probabilities:
    """Return the module's P(c | node, level) for the categories `of_item`, as (categories, nodes, levels).

    Without a `fixed_factor` it is P(c | node), and the last axis has length one.
    """
    slopes = estimates.slopes[:, of_item].copy()
    n_categories = slopes.shape[1]
    fixed_logits = np.zeros((n_categories, 1))
    if fixed_factor is not None:
        fixed_logits = np.outer(slopes[fixed_factor], population.levels[fixed_factor])
        slopes[fixed_factor] = 0
    terms, _ = ability_terms(NODES)
    by_ability = estimates.coefficients[of_item] @ terms
    other_logits = by_ability[:, :, None] + np.tensordot(slopes.T, population.holdings, axes=1)

    # The exponential of a sum is a product, which spares an array over people and levels at once. The axes
    # are categories c, nodes n, people p and levels q.
    other_weights = softmax(other_logits, axis=0)
    fixed_weights = softmax(fixed_logits, axis=0)
    totals = np.einsum("cnp,cq->npq", other_weights, fixed_weights)
    sums_over_people = np.einsum("cnp,npq->cnq", other_weights, 1 / totals) * fixed_weights[:, None]
    worked_out = sums_over_people / _SIMULATED_PEOPLE
    return (1 - estimates.guessing) * worked_out + estimates.guessing / n_categories


def _in_sds_beyond_ability(levels: Floats, prior: Probabilities) -> Floats:
    """Divide `levels` (sets, levels) by the holding's SD among people of equal ability.

    `prior` is (sets, nodes, levels).
    """
    mean_at_node = prior @ levels[:, :, None]
    deviations = levels[:, None] - mean_at_node
    variance_at_node = (prior * deviations**2).sum(axis=2)
    variances = variance_at_node @ np.exp(LOG_WEIGHTS)
    return levels / np.sqrt(variances)[:, None]


def _expected_by_score(responses: Responses, items: Indices, options: Indices) -> Probabilities:
    """Return the chance of choosing each option at each x of `SHARES_RIGHT`, as (options, shares).

    It is (1 - x) r(x), so that a perfect score expects no wrong answer. The rate r is a regression with a
    Gaussian kernel K over the people j:

        r(x) = sum_j K(x - x_j) chose_j / sum_j K(x - x_j) answered_j (1 - x_j)

    items, options  (options,) the position of each option's item, and its position in that item
    """
    right = share_right(responses)
    bandwidth = _BANDWIDTH * len(right) ** -0.2
    distances = (SHARES_RIGHT[:, None] - right) / bandwidth
    # Far from every person, the floor makes the rate that of the whole sample.
    kernel = np.exp(-(distances**2) / 2) + 1e-9

    codes = responses.codes[:, items]
    chosen = codes == options
    share_wrong = (codes >= 0) * (1 - right)[:, None]
    rate = kernel @ chosen / (kernel @ share_wrong + 1e-12)
    return np.minimum(rate.T * (1 - SHARES_RIGHT), 1)
