"""Each of the larger moves, on a chain that is put into the state from which it should help."""

import numpy as np
import pytest

import foilscope as fs
from foilscope.misconceptions.known import read_known
from foilscope.misconceptions.sample import sheets_to_search
from foilscope.misconceptions.sampler import burn_in
from foilscope.misconceptions.sampler.ability import draw_curve_prior
from foilscope.misconceptions.sampler.chain import Chain
from foilscope.misconceptions.sampler.holdings import GRADED, POLARITY, SKEW
from foilscope.misconceptions.sampler.kinds import Kind
from foilscope.misconceptions.sampler.starts import split_large_factors, start_factor
from foilscope.screening.endings import ONE_LETTER
from foilscope.simulate import planted
from foilscope.simulate.wrong_rule import class_with_rule


def chain_and_sets(n_persons, **design):
    """A chain with no factor yet, and the planted sets as masks of the categories."""
    truth = planted(n_persons, seed=1, strength=(1.4, 1.8), **design)
    searched = sheets_to_search(truth.responses)
    known = read_known({f"set {k}": sorted(own) for k, own in enumerate(truth.sets)}, truth.responses)
    chain = Chain(searched.sample(), seed=0)
    for _ in range(5):
        chain.sweep(tied=True)
    return chain, [searched.categories.mask_of(options) for options in known.values()]


def start(chain, *sets):
    """The members are held as given, so that only the move under test can change them."""
    for members in sets:
        start_factor(chain, members, Kind.MISCONCEPTION, 1.2)
    for _ in range(4):
        chain.sweep()


def sets_of(chain):
    return sorted(
        np.flatnonzero(slopes > 0).tolist() for slopes in chain.factors.slopes[chain.factors.span >= 3]
    )


def listed(*sets):
    return sorted(np.flatnonzero(members).tolist() for members in sets)


def test_two_factors_on_one_set_become_one():
    chain, (first, second) = chain_and_sets(1000, n_misconceptions=2)
    start(chain, first, first, second)
    assert len(sets_of(chain)) == 3
    burn_in._drop_duplicates(chain)
    assert sets_of(chain) == listed(first, second)


def test_two_sets_in_one_factor_are_parted():
    chain, (first, second) = chain_and_sets(1500, n_misconceptions=2, sizes=(4, 4), correlation=0.5)
    start(chain, first | second)
    split_large_factors(chain)
    assert sets_of(chain) == listed(first, second)


def test_the_pieces_of_one_set_are_joined():
    chain, (whole,) = chain_and_sets(1500, n_misconceptions=1, sizes=(10, 10))
    first_half = whole & (whole.cumsum() <= 5)
    start(chain, first_half, whole & ~first_half)
    burn_in._draw_correlation(chain)
    assert sets_of(chain) == listed(whole)


def test_how_much_the_sets_correlate_is_learnt_in_one_step():
    sharings = []
    for correlation in (0, 0.5):
        chain, sets = chain_and_sets(1500, n_misconceptions=4, correlation=correlation)
        start(chain, *sets)
        burn_in._draw_correlation(chain)
        sharings.append(chain.prior.mean_sharing)
    assert sharings[0] < burn_in.sharing_for(0.2) < burn_in.sharing_for(0.3) < sharings[1]


def test_what_only_more_people_show_is_started_after_the_move():
    chain, (members,) = chain_and_sets(3000, n_misconceptions=1)
    larger = Chain(chain.sample.thinned(4, 0), seed=0).moved_to(chain.sample)
    burn_in.settle(larger)
    assert max(members[own].sum() for own in sets_of(larger)) == pytest.approx(members.sum(), abs=1)


def burnt_in(responses, sets=(), n_chains=4):
    """Some chains after a short burn-in, and the `sets` as masks of the categories."""
    searched = sheets_to_search(responses)
    chains = []
    for seed in range(n_chains):
        chains.append(Chain(searched.sample(), seed))
        burn_in.burn_in(chains[-1], 30)
    known = read_known({f"set {k}": sorted(own) for k, own in enumerate(sets)} or None, responses)
    return chains, [searched.categories.mask_of(options) for options in known.values()]


def n_of_kind(chain, *kinds):
    return np.count_nonzero((chain.factors.span >= 3) & np.isin(chain.factors.kind, kinds))


def holds(chain, members):
    """Whether one factor raises nearly all of these distractors, and few others."""
    raised = (chain.factors.slopes > 0) & chain.sample.categories.is_distractor
    return ((raised & members).sum(axis=1) >= 0.8 * (raised | members).sum(axis=1)).any()


def test_ability_does_not_take_the_place_of_a_rule_on_most_of_a_short_test():
    # It does without the tied slopes, the first starts, or the abilities drawn from the other items.
    responses, rule, _ = class_with_rule(600, 8, n_items=12, share=0.4, link=0.6)
    chains, (members,) = burnt_in(responses, [rule], n_chains=24)
    assert sum(holds(chain, members) for chain in chains) >= 16


def test_likings_and_topics_are_started():
    chains, _ = burnt_in(planted(600, seed=2, n_misconceptions=0, letter_liking=0.4).responses, n_chains=1)
    assert n_of_kind(chains[0], *range(Kind.LIKING, Kind.LIKING + 5)) >= 4
    chains, _ = burnt_in(planted(600, seed=2, n_misconceptions=0, n_topics=4).responses)
    assert sum(n_of_kind(chain, Kind.TOPIC) for chain in chains) >= 12


def test_filled_endings_are_learnt_before_a_factor_can_take_them():
    chains, _ = burnt_in(planted(600, seed=2, n_misconceptions=0, hurried=0.4).responses, n_chains=8)
    assert sum(n_of_kind(chain, Kind.MISCONCEPTION) for chain in chains) <= 1
    assert np.mean([np.count_nonzero(chain.habits.states == ONE_LETTER) for chain in chains]) > 840


def test_a_long_set_is_not_split():
    chain, (members,) = chain_and_sets(1000, n_misconceptions=1, sizes=(16, 16))
    start(chain, members)
    for _ in range(5):
        split_large_factors(chain)
        chain.sweep(shape_steps=0)
    assert sets_of(chain) == listed(members)


def test_a_rule_held_outright_is_given_that_form():
    responses, rule, _ = class_with_rule(600, 6, n_items=12)
    chains, _ = burnt_in(responses, [rule], n_chains=12)
    polarities = [chain.factors.shape[chain.factors.span.argmax(), POLARITY] for chain in chains]
    assert np.count_nonzero(np.array(polarities) > GRADED) >= 4


def test_a_form_that_few_people_favoured_is_dropped_among_many():
    chain, (members,) = chain_and_sets(3000, n_misconceptions=1, sizes=(6, 6))
    shape = np.zeros(4)
    shape[[SKEW, POLARITY]] = -0.22, 3.0
    k = start_factor(chain, members, Kind.MISCONCEPTION, 1.2, shape)
    burn_in.settle(chain)
    assert chain.factors.shape[k, POLARITY] == 0


@pytest.mark.parametrize("seed", [14000, 14001, 14002])
def test_runs_of_linked_items_get_links_although_a_large_sample_could_give_each_answer_a_factor(seed):
    found = fs.find_misconceptions(planted(1000, seed=seed, n_misconceptions=0, n_linked=4).responses)
    assert found.options.empty
    runs = found.lookalikes["items"][found.lookalikes["kind"] == "linked items"]
    assert runs.str.count("Q").sum() >= 11


def test_a_link_does_not_replace_a_misconception_on_neighbouring_items():
    truth = planted(600, seed=1, n_misconceptions=1, sizes=(4, 4), strength=(1.4, 1.8))
    in_set = {name for name, _ in truth.sets[0]}
    items = sorted(truth.responses.items, key=lambda item: item.name not in in_set)
    chains, (members,) = burnt_in(truth.responses.conform(items), truth.sets)
    assert all(holds(chain, members) for chain in chains)
    assert all((chain.habits.links.source < 0).all() for chain in chains)


def test_distractors_keep_a_narrow_prior_however_their_slopes_on_ability_scatter():
    chain, _ = chain_and_sets(300, n_misconceptions=1)
    is_distractor = chain.sample.categories.is_distractor
    chain.state.coefficients[is_distractor, 1] = chain.rng.normal(0, 2, is_distractor.sum())
    draw_curve_prior(chain.sample, chain.state, False, chain.rng)
    assert chain.state.prior_precision[is_distractor, 1] ** -0.5 == pytest.approx(0.5)
