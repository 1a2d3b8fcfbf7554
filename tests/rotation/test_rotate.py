import json
from pathlib import Path

import numpy as np
import pytest

from foilscope import InputError
from foilscope.rotation import CRITERIA, rotate
from foilscope.rotation.search import MAX_INFLATION, Objective

# A simulated matrix, and the best of 200 starts in R's GPArotation.
REFERENCE = json.loads(Path(__file__).with_name("gparotation.json").read_text())
INPUT = np.array(REFERENCE["input"])
FORMS = {
    "bifactorT": ("biquartimin", False),
    "bifactorQ": ("biquartimin", True),
    "bigeominT": ("bigeomin", False),
    "bigeominQ": ("bigeomin", True),
    "geominT": ("geomin", False),
    "geominQ": ("geomin", True),
    "quartimin": ("quartimin", True),
    "Varimax": ("varimax", False),
}


def planted(rng, n_rows=120, n_groups=8, noise=0.08):
    truth = np.zeros((n_rows, n_groups + 1))
    truth[:, 0] = rng.uniform(0.6, 2, n_rows)
    for group, rows in enumerate(rng.permutation(n_rows)[: 5 * n_groups].reshape(n_groups, 5), 1):
        truth[rows, group] = rng.uniform(0.9, 1.6, 5)
    turn = np.linalg.qr(rng.standard_normal((n_groups + 1,) * 2))[0]
    return truth, (truth + rng.normal(0, noise, truth.shape)) @ turn


@pytest.mark.parametrize("form", FORMS)
def test_matches_gparotation(form):
    result = rotate(INPUT, *FORMS[form])
    expected = np.array(REFERENCE[form]["loadings"])
    congruence = result.loadings.T @ expected / np.linalg.norm(result.loadings, axis=0)[:, None]
    match = np.abs(congruence).argmax(axis=0)
    aligned = result.loadings[:, match] * np.sign(congruence[match, range(6)])
    np.testing.assert_allclose(aligned, expected, atol=1e-3)
    assert result.value == pytest.approx(REFERENCE[form]["criterion"], abs=1e-5)
    assert result.converged
    if form.startswith("bi"):
        assert match[0] == 0


@pytest.mark.parametrize("form", FORMS)
def test_keeps_the_implied_covariances(form):
    result = rotate(INPUT, *FORMS[form], starts=5)
    np.testing.assert_allclose(result.loadings, INPUT @ result.transform)
    np.testing.assert_allclose(np.diag(result.correlations), 1)
    implied = result.loadings @ result.correlations @ result.loadings.T
    np.testing.assert_allclose(implied, INPUT @ INPUT.T, atol=1e-10)
    assert np.allclose(result.correlations, np.eye(6)) != FORMS[form][1]


@pytest.mark.parametrize("form", FORMS)
def test_gradient_matches_finite_differences(form):
    name, oblique = FORMS[form]
    rng = np.random.default_rng(0)
    objective = Objective(INPUT.T, CRITERIA[name], oblique)
    axes = objective.retract(np.eye(6) + rng.normal(0, 0.2, (1, 6, 6)))
    nudge = rng.normal(0, 1e-6, axes.shape)
    ahead, behind = objective.retract(axes + nudge), objective.retract(axes - nudge)
    rise = objective.evaluate(ahead)[0] - objective.evaluate(behind)[0]
    assert rise[0] == pytest.approx((objective.evaluate(axes)[1] * (ahead - behind)).sum(), rel=1e-4)


def test_recovers_planted_groups_beside_an_uncorrelated_general_column():
    truth, loadings = planted(np.random.default_rng(1))
    result = rotate(loadings)
    unit = result.loadings / np.linalg.norm(result.loadings, axis=0)
    congruence = unit.T @ truth / np.linalg.norm(truth, axis=0)
    assert congruence[0, 0] > 0.99
    assert congruence.max(axis=0).min() > 0.9
    np.testing.assert_allclose(result.correlations[0, 1:], 0, atol=1e-12)


def test_seed_row_order_and_orientation_do_not_matter():
    rng = np.random.default_rng(2)
    loadings = planted(rng)[1]
    rows, turn = rng.permutation(120), np.linalg.qr(rng.standard_normal((9, 9)))[0]
    again = rotate(loadings[rows] @ turn, seed=5)
    np.testing.assert_allclose(again.loadings, rotate(loadings).loadings[rows], atol=1e-4)


@pytest.mark.parametrize("criterion", ["bigeomin", "biquartimin", "geomin", "quartimin"])
def test_empty_dimensions_do_not_collapse_the_axes(criterion):
    rng = np.random.default_rng(3)
    loadings = np.hstack([planted(rng, 40, 3)[1], rng.normal(0, 1e-3, (40, 2))])
    result = rotate(loadings, criterion, starts=10)
    # The search ends against the limit, which a second inversion reproduces only to rounding.
    assert np.diag(np.linalg.inv(result.correlations)).max() <= MAX_INFLATION + 1e-6
    assert not result.converged


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("shape", [(40, 0), (40, 1), (0, 3)])
def test_nothing_to_rotate(criterion, shape):
    loadings = INPUT[: shape[0], : shape[1]]
    result = rotate(loadings, criterion)
    np.testing.assert_allclose(np.abs(result.loadings), np.abs(loadings))
    np.testing.assert_allclose(result.correlations, np.eye(shape[1]))
    assert result.converged


@pytest.mark.parametrize("criterion", ["bi-geomin", "Bi-Quartimin"])
def test_two_bifactor_columns_are_the_principal_axes(criterion):
    left, values, _ = np.linalg.svd(INPUT[:, :2], full_matrices=False)
    np.testing.assert_allclose(np.abs(rotate(INPUT[:, :2], criterion).loadings), np.abs(left * values))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((INPUT, "promax"), "no rotation promax"),
        ((INPUT, "varimax", True), "no oblique form"),
        ((INPUT * np.nan,), "finite"),
        ((INPUT, "geomin", True, 0), "one start"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(InputError, match=message):
        rotate(*arguments)
