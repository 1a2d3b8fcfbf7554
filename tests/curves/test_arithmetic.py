"""The building blocks against SciPy and brute force."""

from functools import partial

import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.optimize import least_squares
from scipy.special import log_softmax, logsumexp

from foilscope.core.layout import Layout
from foilscope.curves import density, scoring
from foilscope.curves.answers import encode_answers
from foilscope.curves.basis import Basis, Grid
from foilscope.curves.cycle import binned_surprisals, smooth_surprisals
from foilscope.curves.em import newton_solver
from foilscope.curves.information import known_moments, posterior_covariance
from foilscope.curves.likelihood import POPULATION_PRIOR_SDS, Likelihood, Populations
from foilscope.curves.model import arc_lengths
from foilscope.curves.prior import keyed_prior
from foilscope.curves.result import singular_directions
from foilscope.responses import Item, Missing

NODES = np.linspace(-3, 3, 9)
GRID = Grid(NODES, np.full(9, 1 / 9), np.stack([np.ones(9), NODES, np.sin(NODES)]), np.eye(3))
ITEMS = tuple(Item(name, tuple("ABCD"[:size]), ("B",)) for name, size in zip("pqr", (4, 2, 4), strict=True))


@pytest.mark.parametrize("degree", [1, 3, 4])
def test_splines_go_on_straight_past_their_ends(degree):
    basis, at = Basis(np.array([0.0, 2, 3, 7, 10]), degree), np.array([-4, -1, 1, 5, 9.5, 11, 14])
    differences = (basis.values(at + 1e-6) - basis.values(at - 1e-6)) / 2e-6
    assert basis.values(at).sum(axis=0) == pytest.approx(1)
    assert basis.derivative(at) == pytest.approx(differences, abs=1e-6)
    assert differences[:, [0, -1]] == pytest.approx(differences[:, [1, -2]], abs=1e-6)


def brute_log_likelihood(codes, layout, blanks, weights, members, anchored, coefficients, parameters):
    means, sds = parameters[:, 0], np.exp(parameters[:, 1])
    if not anchored:
        means = means - np.average(means[members], weights=weights)
        unit = np.sqrt(np.average((means**2 + sds**2)[members], weights=weights))
        means, sds = means / unit, sds / unit
    total = -((parameters / POPULATION_PRIOR_SDS) ** 2).sum() / 2
    for row, weight, member in zip(codes, weights, members, strict=True):
        joint = log_softmax(-(((NODES - means[member]) / sds[member]) ** 2) / 2)
        for item, code in enumerate(row):
            logs = log_softmax(coefficients[layout.rows(item)] @ GRID.design, axis=0)
            if code >= 0 or (code == Missing.BLANK and blanks == "option"):
                joint = joint + logs[code]
            elif code == Missing.BLANK and blanks == "wrong":
                joint = joint + np.log1p(-np.exp(logs[1]))
        total += weight * logsumexp(joint)
    return total


@pytest.mark.parametrize("blanks", ["ignore", "option", "wrong"])
@pytest.mark.parametrize(("unseen", "anchored"), [(0.1, False), (0.7, True), ("booklets", False)])
def test_the_e_step_matches_brute_force(blanks, unseen, anchored):
    rng, layout = np.random.default_rng(0), Layout(ITEMS, blanks == "option")
    codes = rng.integers(-1, [4, 2, 4], (25, 3)).astype(np.int8)
    codes[(codes < 0).all(axis=1), 2] = 0
    hidden = (
        np.eye(3, dtype=bool)[np.arange(25) // 11] if unseen == "booklets" else rng.random((25, 3)) < unseen
    )
    codes[hidden] = Missing.NOT_SHOWN
    answers = encode_answers(codes, layout, weights=rng.uniform(1, 5, 25), blank_is_wrong=blanks == "wrong")
    members = np.arange(25) % 3
    coefficients, direction = rng.normal(size=(2, layout.n_rows, 3))
    parameters, move = rng.normal(0, 0.3, (2, 3, 2))
    likelihood = Likelihood(answers, GRID, Populations.from_members(members, answers.weights, anchored))
    e_step = likelihood.expect(coefficients, parameters)

    brute = partial(brute_log_likelihood, codes, layout, blanks, answers.weights, members, anchored)
    assert e_step.log_likelihood == pytest.approx(brute(coefficients, parameters), abs=1e-4)
    above, below = (brute(coefficients + h * direction, parameters) for h in (1e-5, -1e-5))
    assert np.vdot(e_step.gradient, direction) == pytest.approx((above - below) / 2e-5, abs=1e-3)
    above, below = (brute(coefficients, parameters + h * move) for h in (1e-5, -1e-5))
    assert np.vdot(e_step.population_gradient, move) == pytest.approx((above - below) / 2e-5, abs=1e-3)


def some_e_step(rng, layout):
    answers = encode_answers(rng.integers(0, layout.n_options, (40, 3)).astype(np.int8), layout)
    likelihood = Likelihood(answers, GRID, Populations.from_members(np.zeros(40, dtype=int), answers.weights))
    return likelihood.expect(rng.normal(size=(layout.n_rows, 3)), np.zeros((1, 2)))


def brute_information(e_step):
    """The whole matrix, from its definition."""
    blocks = []
    for item, totals in enumerate(e_step.item_counts):
        by_node = zip(totals, e_step.probabilities[e_step.layout.rows(item)].T, GRID.design.T, strict=True)
        blocks.append(sum(n * np.kron(np.diag(p) - np.outer(p, p), np.outer(b, b)) for n, p, b in by_node))
    return block_diag(*blocks)


def whole(covariance):
    size = covariance.diagonal[:, 0].size
    return (covariance @ np.eye(size).reshape(-1, 3, size)).reshape(size, size)


def test_the_covariance_inverts_information_and_prior():
    rng, layout = np.random.default_rng(1), Layout(ITEMS, False)
    e_step, prior = some_e_step(rng, layout), keyed_prior(layout.points, layout.is_rating, 1, None)
    information = brute_information(e_step)
    exact = np.linalg.inv(information + block_diag(*prior.row_precisions))
    covariance = posterior_covariance(e_step, known_moments(GRID.design), prior.row_precisions, 4)
    assert np.abs(whole(covariance) - exact).max() < 1e-3
    noise = covariance.less_sandwich(prior.row_precisions)
    assert np.abs(whole(noise) - exact @ information @ exact).max() < 1e-3

    rows = np.arange(4)[None]
    found = covariance.contrast_variances(rows, GRID.design, e_step.probabilities[rows])[0]
    for node, (p, b) in enumerate(zip(e_step.probabilities[:4].T, GRID.design.T, strict=True)):
        contrasts = np.kron(np.eye(4) - p, b)
        assert found[:, node] == pytest.approx(np.diag(contrasts @ exact[:12, :12] @ contrasts.T), rel=1e-3)


def test_a_newton_step_allows_for_the_priors_mean():
    """With two options to an item, the information is exact."""
    rng, layout = np.random.default_rng(1), Layout((ITEMS[1],) * 3, False)
    e_step, prior = some_e_step(rng, layout), keyed_prior(layout.points, layout.is_rating, 1, None)
    step = rng.normal(size=(layout.n_rows, 3))
    gradient = (brute_information(e_step) @ step.ravel()).reshape(step.shape) + prior.precision_times(step)
    assert newton_solver(e_step, GRID.design, prior)(gradient) == pytest.approx(step, abs=1e-3)


def test_surprisal_smoothing_finds_the_least_squares_curves():
    design = Basis(np.linspace(0, 1, 3), 3).values(np.linspace(0, 1, 20))
    counts = np.random.default_rng(2).multinomial(60, [0.6, 0.3, 0.1], 20).T[None].astype(float)
    targets = binned_surprisals(counts, blank_option=False)[0]

    def errors(flat):
        return (targets + log_softmax(flat.reshape(3, -1) @ design, axis=0)).ravel()

    best = least_squares(errors, np.zeros(15))
    assert errors(smooth_surprisals(counts, design, blank_option=False)) == pytest.approx(best.fun, abs=5e-3)


def test_arc_length_is_that_of_a_helix_under_any_index():
    for turn in (np.linspace(0, 6, 2001), 6 * np.linspace(0, 1, 2001) ** 3):
        helix = np.stack([np.cos(turn), np.sin(turn), turn])
        assert arc_lengths(helix) == pytest.approx(np.sqrt(2) * turn, rel=1e-5)


def test_singular_directions_keep_a_plane_curve_whole():
    turn = np.linspace(0, 2, 50)
    plane = np.linalg.qr(np.random.default_rng(3).normal(size=(12, 2)))[0]
    coordinates, explained = singular_directions(plane @ np.stack([np.cos(turn), np.sin(turn)]))
    assert explained[:2].sum() == pytest.approx(1)
    assert arc_lengths(coordinates.T)[-1] == pytest.approx(2, rel=1e-3)


def test_minima_are_found_between_nodes_and_at_the_ends():
    nodes = np.linspace(0, 100, 51)
    two = np.minimum((nodes - 20.7) ** 2 / 50 + 0.4, (nodes - 71.3) ** 2 / 50)
    found = scoring.find_minima(np.stack([two, -nodes, (nodes - 33.3) ** 2]), nodes)
    assert found.best == pytest.approx([71.3, 100, 33.3])
    assert found.rival == pytest.approx([20.7, np.nan, np.nan], nan_ok=True)
    assert scoring.is_close_rival(found.gap, abs(found.rival - found.best)).tolist() == [True, False, False]


def test_densities_recover_a_known_one():
    nodes = np.linspace(0, 100, 201)
    counts = density.tally(100 * np.random.default_rng(4).beta(2, 3, 50_000), nodes)
    true = 12 * (nodes / 100) * (1 - nodes / 100) ** 2 / 100
    design = Basis(np.linspace(0, 100, 4), 4).values(nodes)
    for weights in (density.kernel_weights(counts), density.log_spline_weights(counts, design)):
        assert density.heights(weights, nodes)[10:] == pytest.approx(true[10:], abs=1e-3)
        assert density.quantiles(weights, nodes, np.array([0.5])) == pytest.approx(38.57, abs=0.5)


def test_a_second_minimum_that_is_much_higher_or_close_by_is_no_rival():
    gaps, distances = np.array([0.5, 3, 0.5]), np.array([40, 40, 4])
    assert scoring.is_close_rival(gaps, distances).tolist() == [True, False, False]
