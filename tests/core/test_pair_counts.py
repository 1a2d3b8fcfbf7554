import numpy as np
import pytest

from foilscope.core import pairs


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("shown", [0.12, 0.9])
def test_pair_counts_are_the_product_of_the_one_hot_answers(shown, weighted, monkeypatch):
    monkeypatch.setattr(pairs, "_PEOPLE_AT_ONCE", 70)
    rng, n_options = np.random.default_rng(0), 1 + np.arange(170) % 6
    codes = rng.integers(0, n_options, (900, 170)).astype(np.int8)
    codes[rng.random(codes.shape) > shown] = -5
    chosen = np.hstack([codes[:, [item]] == np.arange(size) for item, size in enumerate(n_options)])
    weights = rng.random(900) if weighted else None
    expected = (chosen.T * (weights if weighted else 1.0)) @ chosen
    np.testing.assert_allclose(pairs.pair_counts(codes, n_options, weights), expected, rtol=1e-5)
