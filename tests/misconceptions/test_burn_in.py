"""Each of the larger moves, on a chain that is put into the state from which it should help."""

import numpy as np
import pytest

from foilscope.misconceptions.known import read_known
from foilscope.misconceptions.sample import sheets_to_search
from foilscope.misconceptions.sampler import burn_in
from foilscope.misconceptions.sampler.chain import Chain
from foilscope.misconceptions.sampler.kinds import Kind
from foilscope.misconceptions.sampler.starts import split_large_factors, start_factor
from foilscope.simulate import planted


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
