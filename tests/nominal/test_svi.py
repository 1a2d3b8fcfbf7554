import sys

import numpy as np
import pytest

import foilscope as fs
from foilscope import simulate
from foilscope.errors import ConvergenceWarning
from foilscope.responses import Item, Responses


@pytest.fixture(scope="module")
def responses():
    drawn = simulate.nominal(300, n_dims=2, n_items=14, n_options=4, seed=8).responses
    codes = drawn.codes.copy()
    codes[:, 0] = codes[:, 0] == drawn.items[0].is_key.argmax()
    codes[np.random.default_rng(0).random(codes.shape) < 0.05] = -1
    return Responses.from_codes(codes, [Item("two", ("wrong", "right"), ("right",)), *drawn.items[1:]])


def test_the_recipe_agrees_with_the_fast_engine(responses):
    recipe, fast = (fs.fit_nominal(responses, max_dims=4, engine=engine) for engine in ("svi", "newton"))
    assert recipe.converged
    assert recipe.n_dims == fast.n_dims == 2
    assert simulate.recovery(recipe, fast).r_squared.min() > 0.98
    assert np.abs(recipe.probabilities() - fast.probabilities()).to_numpy().mean() < 0.01
    assert np.allclose(recipe.ability_sds.mean(), fast.ability_sds.mean(), rtol=0.15)


def test_a_short_run_says_that_it_has_not_converged(responses):
    with pytest.warns(ConvergenceWarning):
        assert not fs.fit_nominal(responses, engine="svi", max_steps=50).converged


def test_a_missing_extra_is_named(responses, monkeypatch):
    monkeypatch.delitem(sys.modules, "foilscope.nominal.svi", raising=False)
    monkeypatch.delattr("foilscope.nominal.svi", raising=False)
    monkeypatch.setitem(sys.modules, "numpyro", None)
    with pytest.raises(fs.InputError, match=r"\[svi\]"):
        fs.fit_nominal(responses, engine="svi")
