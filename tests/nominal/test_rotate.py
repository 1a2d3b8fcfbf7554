import numpy as np
import pytest

import foilscope as fs
from foilscope import rotation, simulate
from foilscope.demo import demo_responses, planted

FORMS = [(name, oblique) for name in ("bigeomin", "biquartimin", "geomin") for oblique in (True, False)]


@pytest.fixture(scope="module")
def fit():
    return fs.fit_nominal(simulate.nominal(500, n_dims=4, gamma=0.9, seed=4).responses)


@pytest.mark.parametrize(("criterion", "oblique"), [*FORMS, ("quartimin", True), ("varimax", False)])
def test_rotation_keeps_probabilities_and_follows_the_rules(fit, criterion, oblique):
    rotated = fit.rotate(criterion, oblique=oblique)
    with_score = rotated.strength.score_correlation
    keys = [(item, key) for item, (key,) in fit.responses.key.items()]
    assert np.allclose(rotated.probabilities(), fit.probabilities())
    assert (with_score >= 0).all()
    assert with_score.argmax() == 0
    assert np.allclose(rotated.slopes.loc[keys], 0)
    assert np.allclose(rotated.abilities.var(ddof=0) + (rotated.ability_sds**2).mean(), 1, atol=1e-4)
    assert np.allclose(rotated.correlations, np.eye(4)) != oblique


def test_correlations_are_those_of_the_rotated_abilities(fit):
    rotated = fit.rotate("quartimin")
    mixing = np.linalg.lstsq(fit.abilities, rotated.abilities)[0]
    assert np.allclose(rotated.correlations, mixing.T @ mixing)


def test_rotating_twice_starts_from_the_principal_basis(fit):
    assert fit.rotate("varimax").rotate().slopes.equals(fit.rotate().slopes)


@pytest.mark.parametrize("n_dims", [1, 2])
def test_few_dimensions_are_ordinary(n_dims):
    fit = fs.fit_nominal(simulate.nominal(400, n_dims=n_dims, seed=1).responses)
    rotated = fit.rotate()
    assert list(rotated.slopes) == ["general", "sparse1"][:n_dims]
    assert np.allclose(rotated.probabilities(), fit.probabilities())
    assert not rotated.notes


def test_perturbed_restarts_find_a_lower_minimum_than_random_starts(monkeypatch):
    slopes = fs.fit_nominal(simulate.nominal(2000).responses).rotate("varimax").slopes
    distractors = slopes[slopes.any(axis=1)].to_numpy()
    searched = rotation.rotate(distractors, starts=10)
    monkeypatch.setattr("foilscope.rotation.search._MOST_ROUNDS", 0)
    assert searched.value < rotation.rotate(distractors, starts=10).value - 0.1


def test_sparse_vectors_lead_with_planted_misconceptions():
    leading = fs.fit_nominal(demo_responses(4000, seed=3)).rotate().leading(5)
    found = [set(zip(rows["item"], rows["option"], strict=True)) for _, rows in leading.groupby("dimension")]
    for options in planted().values():
        assert max(len(set(options) & vector) for vector in found) >= 4
