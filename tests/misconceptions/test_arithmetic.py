"""The sampler's compiled pieces against plain sums."""

import copy

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax

from foilscope.core import compiled
from foilscope.misconceptions.categories import categorise
from foilscope.misconceptions.sample import usable_rows, with_curves
from foilscope.misconceptions.sampler import holdings, members, regression
from foilscope.misconceptions.sampler.chain import Chain
from foilscope.misconceptions.sampler.state import ABILITY, ability_terms
from foilscope.simulate import planted

SHAPE = np.array([-0.3, 1.5, -0.2, 0.4])


@pytest.fixture(scope="module", params=[1.0, 0.4], ids=["all shown", "few shown"])
def chain(request):
    responses = planted(150, n_items=8, n_options=4, n_misconceptions=1, seen=request.param).responses
    categories = categorise(responses)
    choices = categories.recode(responses.codes)
    drawn = with_curves(categories, usable_rows(choices, responses.persons)[0], choices, responses.persons)
    chain = Chain(drawn.sample(), seed=0)
    for _ in range(3):
        chain.sweep()
    return chain


def log_likelihood(chain, coefficients, slopes):
    """Of the worked answers, with one factor summed out, straight from the model's formula."""
    state, answers = chain.state, chain.answers
    levels, prior, _ = holdings.level_prior(SHAPE, state.terms[ABILITY], state.common)
    logits = (coefficients @ state.terms)[:, None] + np.outer(slopes, levels)[:, :, None]
    joint = np.log(prior.astype(float))
    for item in range(8):
        chances = softmax(logits[answers.item_of == item], axis=0)
        places = np.arange(*answers.first_place[item : item + 2])
        places = places[state.worked[places] > 0]
        persons = answers.person[places]
        joint[:, persons] += np.log(chances[answers.choice[places], :, persons]).T
    return logsumexp(joint, axis=0).sum()


def some_slopes(chain):
    """Two distractors of one item, one of another, and a lowered key."""
    slopes, first = np.zeros(len(chain.answers.item_of)), chain.answers.first_option
    slopes[[first[0] + 1, first[0] + 2, first[3] + 1, first[5]]] = 1.4, 0.8, 1.1, -0.9
    return slopes


def test_the_fast_exponential_and_logarithm_have_single_precision():
    for x in np.linspace(-24, 24, 97, dtype=np.float32):
        assert compiled.exp(x) == pytest.approx(np.exp(float(x)), rel=5e-6)
        assert compiled.log(np.exp(x)) == pytest.approx(float(x), abs=5e-6)


def test_the_terms_of_a_curve_are_orthonormal_and_their_derivatives_right():
    nodes, weights = np.polynomial.hermite_e.hermegauss(80)
    terms, derivatives = ability_terms(nodes)
    assert terms * (weights / weights.sum()) @ terms.T == pytest.approx(np.eye(4), abs=2e-3)
    assert (ability_terms(nodes + 0.01)[0] - ability_terms(nodes - 0.01)[0]) / 0.02 == pytest.approx(
        derivatives, abs=2e-3
    )


@pytest.mark.parametrize("shape", [np.zeros(4), SHAPE, np.array([-0.5, 4, 0.3, 0.8])], ids=str)
def test_a_holding_has_mean_zero_and_sd_one_whatever_its_shape(shape):
    ability, common = np.random.default_rng(0).standard_normal((2, 50_000), dtype=np.float32)
    levels, prior, _ = holdings.level_prior(shape, ability, common)
    assert [(levels**power @ prior).mean() for power in (1, 2)] == pytest.approx([0, 1], abs=0.04)


def test_a_factors_gain_is_that_of_the_formula(chain):
    slopes, coefficients = some_slopes(chain), chain.state.coefficients
    gain = holdings.level_posterior(chain.answers, chain.state, slopes, SHAPE).gain
    expected = log_likelihood(chain, coefficients, slopes) - log_likelihood(chain, coefficients, 0 * slopes)
    assert gain == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("item", [0, 6], ids=["beside other members", "on a new item"])
def test_a_members_bayes_factor_is_the_integral_over_its_parameters(chain, item):
    state, slopes, option = (
        copy.deepcopy(chain.state),
        some_slopes(chain),
        chain.answers.first_option[item] + 3,
    )
    nodes, weights = np.polynomial.hermite_e.hermegauss(5)

    def log_marginal(new_slopes):
        """By the trapezium rule in the intercept, and by Gauss and Hermite's in the slope on ability."""
        values, (mean, sd) = [], (state.prior_mean[option], state.prior_precision[option] ** -0.5)
        for intercept in state.coefficients[option, 0] + np.linspace(-2.4, 1.8, 15):
            for node, weight in zip(nodes, weights, strict=True):
                coefficients = state.coefficients.copy()
                coefficients[option, :2] = intercept, mean[1] + sd[1] * node
                log_prior = np.log(weight) - ((intercept - mean[0]) / sd[0]) ** 2 / 2
                values.append(log_likelihood(chain, coefficients, new_slopes) + log_prior)
        return logsumexp(values)

    own = np.arange(len(slopes)) == option
    # The midpoint rule in the slope, as a share of the factor's strength, from the least that is allowed.
    shares = members.LEAST_SHARE + 0.15 * (np.arange(9) + 0.5)
    inside = [log_marginal(slopes + 2 * own * share) for share in shares]
    expected = logsumexp(inside, b=0.15 * stats.norm.pdf(shares, 1, members.SCATTER)) - log_marginal(slopes)
    posterior = holdings.level_posterior(chain.answers, state, slopes, SHAPE)
    found = members.draw_member(chain.answers, state, option, slopes, posterior, 2.0, -1e9)
    assert found == pytest.approx(expected, abs=0.6)
    assert posterior.chances == pytest.approx(
        holdings.level_posterior(chain.answers, state, slopes, SHAPE).chances, abs=1e-3
    )


def test_the_regressions_gradient_is_that_of_its_likelihood(chain):
    slopes, option = some_slopes(chain), chain.answers.first_option[0] + 3
    levels, posterior, _ = holdings.level_posterior(chain.answers, chain.state, slopes, SHAPE)
    chances = compiled.gather(posterior, chain.answers.person[: chain.answers.first_place[1]])
    terms = chain.state.terms[:2]
    problem = regression.regression_of(chain.answers, chain.state, option, terms, slopes, levels, chances)
    point, gradient, information = np.array([0.2, -0.1, 0.7]), np.zeros(3), np.zeros((3, 3))

    def value_at(point):
        return regression.log_likelihood(problem, point, gradient, information)

    differences = [(value_at(point + step) - value_at(point - step)) / 0.02 for step in 0.01 * np.eye(3)]
    value_at(point)
    assert gradient == pytest.approx(differences, abs=0.02)


def test_levels_are_drawn_with_their_posterior_chances(chain):
    factors, levels = copy.deepcopy(chain.factors), np.linspace(-2, 3, 6)
    chances = np.array([0.05, 0.1, 0.4, 0.0, 0.25, 0.2], dtype=np.float32)
    posterior, counts = np.repeat(chances[:, None], factors.level.shape[1], axis=1), np.zeros(6)
    for _ in range(200):
        holdings.draw_levels(factors, 0, holdings.LevelPosterior(levels, posterior, 0.0))
        counts += np.bincount(factors.level[0], minlength=6)
    assert counts / counts.sum() == pytest.approx(chances, abs=0.01)
    assert factors.holdings[0] == pytest.approx(levels[factors.level[0]])
