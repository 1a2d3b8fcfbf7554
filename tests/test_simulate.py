import numpy as np
from scipy.special import softmax

from foilscope import simulate


def test_the_papers_design_is_identified():
    truth = simulate.nominal(200, gamma=0.512, seed=1)
    assert np.allclose(truth.slopes.T @ truth.slopes / 150, np.diag(0.512 ** (2 * np.arange(9))))
    assert np.allclose(truth.slopes.groupby(level="item").sum(), 0)
    assert np.allclose(truth.abilities.cov(ddof=0), np.eye(9))
    assert np.isclose(truth.intercepts.std(ddof=0), 1.5)
    assert truth.responses.notes[0].kind == "simulated"


def test_answers_follow_the_model():
    truth = simulate.nominal(20_000, n_dims=2, n_items=3, seed=2)
    tendencies = (truth.abilities @ truth.slopes.T + truth.intercepts).to_numpy().reshape(-1, 3, 5)
    assert np.allclose(
        np.array(truth.responses.counts) / 20_000, softmax(tendencies, axis=2).mean(axis=0), atol=0.01
    )


def test_recovery_forgives_a_turn_and_reports_shrinkage():
    truth = simulate.nominal(100, n_dims=4, seed=3)
    turn = np.linalg.qr(np.random.default_rng(0).standard_normal((4, 3)))[0]
    estimate = simulate.Simulation(
        truth.responses, truth.slopes @ turn / 2, truth.intercepts, truth.abilities @ turn
    )
    assert np.allclose(simulate.procrustes(truth.abilities, estimate.abilities), turn)
    assert np.allclose(simulate.recovery(truth, estimate), [1, 0.5])


def test_r_squared_is_pearsons():
    x, y = np.random.default_rng(0).standard_normal((2, 30, 1)) + 5
    assert np.isclose(simulate.r_squared(x, y)[0], np.corrcoef(x.T, y.T)[0, 1] ** 2)
