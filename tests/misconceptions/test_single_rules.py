"""Single rules of the search, each on constructed input and without a whole search."""

import copy
from types import SimpleNamespace

import numpy as np
import pytest

from foilscope.core.answers import by_item
from foilscope.core.quadrature import NODES
from foilscope.misconceptions import MisconceptionModel, likeness, lookalikes
from foilscope.misconceptions.categories import categorise
from foilscope.misconceptions.discovery import Discovery
from foilscope.misconceptions.known import read_known
from foilscope.misconceptions.model import SHARES_RIGHT
from foilscope.misconceptions.posterior import Pattern
from foilscope.misconceptions.refit import measure
from foilscope.misconceptions.sample import sheets_to_search
from foilscope.misconceptions.sampler import Chain, Kind, factors, members, starts
from foilscope.misconceptions.sampler.ability import draw_item_shifts
from foilscope.misconceptions.sampler.kinds import KindPriors, log_prior_odds
from foilscope.misconceptions.sampler.state import chances_of_answers, compute_weights, empty_factors
from foilscope.responses import Item, Responses
from foilscope.screening.endings import AT_RANDOM, ONE_LETTER, has_stretch
from foilscope.simulate import planted


@pytest.fixture(scope="module")
def lone():
    """A simulated test with one strong misconception: its searched sheets, and the set as a mask."""
    truth = planted(1500, seed=1, n_items=12, n_misconceptions=1, sizes=(5, 5), strength=(1.5, 1.5))
    searched = sheets_to_search(truth.responses)
    known = read_known({"set": sorted(truth.sets[0])}, truth.responses)
    return searched, searched.categories.mask_of(known["set"])


def chain_with(searched, members_of_set):
    """A chain whose factor 0 has these members."""
    chain = Chain(searched.sample(), seed=0)
    for _ in range(5):
        chain.sweep(tied=True)
    starts.start_factor(chain, members_of_set, Kind.MISCONCEPTION, 1.2)
    for _ in range(4):
        chain.sweep()
    return chain


def take_out(chain):
    return factors.take_out(chain.answers, chain.state, chain.factors, 0, chain.factors.shape[0])


def unrelated(categories, planted_set):
    """The commonest distractors of the items outside the set."""
    is_outside = ~categories.items_of(planted_set)[categories.modelled_item]
    return np.flatnonzero(is_outside & (categories.position == 1))


def pattern_of(members_of_set):
    ones = members_of_set * 1.0
    return Pattern(members_of_set, 0.7, 0.7, 0.7 * ones, ones, 0.1 * ones, 1.0, np.zeros(4))


# The prior


def prior_of(categories):
    shares = 1 / categories.n_options[categories.modelled_item]
    no_factors = empty_factors(len(shares), n_persons=1)
    return KindPriors(categories, shares).draw(no_factors, np.random.default_rng(0))


def test_a_test_has_no_misconception_with_a_prior_chance_of_045(lone):
    log_rates = prior_of(lone[0].categories).log_rates[Kind.MISCONCEPTION]
    ratios = np.exp(log_rates) / np.arange(1, len(log_rates) + 1)
    relative_chances = np.r_[1, ratios.cumprod()]
    assert relative_chances[0] / relative_chances.sum() == pytest.approx(0.45, abs=0.01)
    assert log_rates[0] < log_rates[1:8].min() - 1


def test_a_set_on_a_shortlist_is_as_improbable_as_in_the_whole_test():
    responses = planted(300, n_items=40, n_misconceptions=0).responses
    odds = []
    for categories in (categorise(responses), categorise(responses, items=range(10))):
        first_four = (categories.position == 1) & (categories.item < 4)
        odds.append(log_prior_odds(prior_of(categories), first_four, n_items=4, n_others=0))
    assert odds[1] == pytest.approx(odds[0], abs=0.3)


def test_the_only_wrong_option_of_an_item_can_join_no_misconception():
    items = [Item(f"Q{i}", tuple("ABCD"[:n]), ("A",)) for i, n in enumerate([2, 4, 4, 4])]
    codes = np.random.default_rng(0).integers([2, 4, 4, 4], size=(50, 4))
    categories = categorise(Responses.from_codes(codes, items))
    log_weights = prior_of(categories).log_raising[Kind.MISCONCEPTION, categories.is_distractor]
    assert np.isfinite(log_weights).tolist() == [False] + [True] * 9


def test_an_option_of_one_misconception_is_less_likely_in_another(lone):
    searched, planted_set = lone
    prior = prior_of(searched.categories)
    existing = empty_factors(len(planted_set), n_persons=1)
    existing.slopes[1] = planted_set
    existing.span[1] = 5
    weights = np.exp(factors._member_prior(existing, prior, 0, n_other_empty=0).log_raising)
    free = unrelated(searched.categories, planted_set)
    assert weights[planted_set].mean() < weights[free].mean() / 2
    assert weights.sum() == pytest.approx(np.exp(prior.log_raising[Kind.MISCONCEPTION]).sum(), rel=1e-4)


# The draws


def test_item_shifts_bring_the_curves_back_to_their_prior_and_change_no_chance(lone):
    chain = chain_with(*lone)
    answers, state = chain.answers, chain.state
    compute_weights(answers, state, chain.factors.slopes, chain.factors.holdings)
    before = chances_of_answers(answers, state)
    state.coefficients[:, 0] += 5
    draw_item_shifts(answers, state, chain.rng)
    compute_weights(answers, state, chain.factors.slopes, chain.factors.holdings)
    assert chances_of_answers(answers, state) == pytest.approx(before, abs=1e-4)
    assert abs((state.coefficients - state.prior_mean)[:, 0].mean()) < 0.5


def test_a_firm_member_stays_without_the_bayes_factor_that_would_have_kept_it(lone):
    chain = chain_with(*lone)
    option = np.flatnonzero(lone[1])[0]
    results = []
    for needed in (0.0, np.inf):
        trial = copy.deepcopy(chain)
        slopes = trial.factors.slopes[0]
        results.append(
            members.draw_member(trial.answers, trial.state, option, slopes, take_out(trial), 1.5, needed)
        )
    skipped, exact = results
    assert skipped == np.inf
    assert 20 < exact < np.inf


def test_a_required_option_that_does_not_belong_gets_a_slope_that_shows_it(lone):
    chain = chain_with(*lone)
    posterior, slopes = take_out(chain), chain.factors.slopes[0]
    outsiders = unrelated(lone[0].categories, lone[1])
    for option in outsiders:
        members.draw_member(chain.answers, chain.state, option, slopes, posterior, 1.5, -np.inf)
    assert 0 < slopes[outsiders].min() <= slopes[outsiders].mean() < 0.3


def test_hopeless_options_cost_no_random_number_and_a_missing_member_still_joins(lone, monkeypatch):
    searched, planted_set = lone
    chain = chain_with(searched, planted_set & (planted_set.cumsum() > 1))
    chain.release()
    prior = factors._member_prior(chain.factors, chain.prior, 0, n_other_empty=0)
    # Members are as improbable as on a test of some thousands of items.
    prior = prior._replace(log_raising=prior.log_raising - 6, log_lowering=prior.log_lowering - 6)
    posterior = take_out(chain)

    # Called from here, the scan runs as plain Python, and so sees the replacement.
    drawn = []
    monkeypatch.setattr(members, "logistic", lambda: drawn.append(0.0) or 0.0)
    members.draw_members(chain.answers, chain.state, chain.factors, 0, posterior, prior, 1.0)
    assert (chain.factors.slopes[0] > 0).tolist() == planted_set.tolist()
    assert len(drawn) < len(planted_set) / 2


@pytest.mark.parametrize(("n_options", "is_split"), [(8, True), (16, False)])
def test_a_small_set_is_split_on_weaker_signs_than_a_large_one(n_options, is_split):
    camp = np.resize([1, -1], n_options)
    # The leading eigenvalue is twice the root of the number of options, which noise alone can give.
    z = 2 * np.outer(camp, camp) / np.sqrt(n_options)
    assert (starts._two_camps(z) is not None) == is_split


# What is reported


@pytest.mark.parametrize(("state", "shortest"), [(ONE_LETTER, 4), (AT_RANDOM, 7)])
def test_a_few_guesses_are_no_filled_stretch(state, shortest):
    answers = by_item(np.zeros((10, 10), np.int8), np.full(10, 4))
    # Person j filled in the last j items.
    is_filled = np.arange(10)[::-1, None] < np.arange(10)
    has = has_stretch(answers, (is_filled * state).ravel(), n_persons=10)
    assert np.flatnonzero(has).tolist() == list(range(shortest, 10))


@pytest.mark.parametrize(
    ("n_sheets", "n_filled", "is_reported"),
    [(50, 2, False), (50, 3, True), (1000, 9, False), (1000, 10, True)],
)
def test_the_few_sheets_that_look_filled_by_chance_are_not_reported(lone, n_sheets, n_filled, is_reported):
    draws = SimpleNamespace(filling=(np.arange(n_sheets) < n_filled) * 1.0)
    assert bool(lookalikes.filled_endings(draws, lone[0].categories)) == is_reported


@pytest.mark.parametrize(("slope", "is_reported"), [(0.15, False), (0.4, True)])
def test_a_certain_but_slight_liking_is_not_reported(lone, slope, is_reported):
    categories = lone[0].categories
    slopes = slope * categories.likings["A"][None]
    draws = SimpleNamespace(n_draws=1, draw=np.array([0]), kind=np.array([Kind.LIKING]), slopes=slopes)
    assert bool(lookalikes.likings(draws, categories)) == is_reported


@pytest.mark.parametrize(
    ("n_suspects", "n_copies", "is_copied"), [(6, 2, False), (6, 3, True), (40, 9, False), (40, 10, True)]
)
def test_a_set_is_not_put_down_to_a_few_copies_among_its_holders(
    lone, monkeypatch, n_suspects, n_copies, is_copied
):
    searched, planted_set = lone
    monkeypatch.setattr(likeness.Likeness, "_suspects", lambda *_: np.arange(n_suspects))
    monkeypatch.setattr(likeness, "is_handful_alike", lambda *_: False)
    monkeypatch.setattr(likeness, "copy_group", lambda *_, others_copied: np.arange(n_copies))
    assert bool(likeness.Likeness(searched).find_copies([pattern_of(planted_set)])) == is_copied


def test_a_finding_whose_slopes_turn_out_small_is_listed_as_a_small_effect(lone):
    searched, planted_set = lone
    noise = np.isin(np.arange(len(planted_set)), unrelated(searched.categories, planted_set))
    findings = [pattern_of(noise), pattern_of(planted_set)]
    discovery = Discovery(findings, [], [], None, None, chain_with(*lone), is_full=False)
    (listed,), estimates, (small,) = measure(discovery, [], searched.categories)
    assert listed.members is planted_set
    assert (estimates.slopes[0] > 0).tolist() == planted_set.tolist()
    assert small.members is noise
    assert small.reason == "small effect"


def test_someone_who_gives_all_the_rare_answers_of_an_idea_holds_it():
    # On each of six items, its option has a chance from 0.3% at the lowest level to 15% at the highest.
    prior = np.array([0.05, 0.15, 0.3, 0.3, 0.15, 0.05])
    chosen = np.geomspace(0.003, 0.15, 6)
    by_level = np.array([1 - chosen, chosen])
    overall = by_level @ prior
    model = MisconceptionModel(
        names=np.array(["rare"]),
        categories=np.tile(np.int8([0, 1]), (6, 1)),
        log_curves=np.tile(np.log(overall)[:, None], (6, 1, len(NODES))),
        members=np.array([(0, item, 1) for item in range(6)]),
        levels=np.linspace(-2.5, 2.5, 6)[None],
        prior=np.tile(prior, (1, len(NODES), 1)),
        ratios=np.tile((by_level / overall[:, None])[:, None], (6, 1, len(NODES), 1)),
        expected=np.zeros((6, len(SHARES_RIGHT))),
    )
    items = [Item(f"Q{i}", ("A", "B"), ("A",)) for i in range(6)]
    holds = model.score(Responses.from_codes(np.array([[0] * 6, [1] * 6]), items))["rare_holds"]
    assert holds.iloc[0] < 0.05
    assert holds.iloc[1] > 0.8
