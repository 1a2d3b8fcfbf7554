"""The engine's pieces against brute force."""

import numpy as np
import pytest
from scipy.special import logsumexp, softmax
from scipy.stats import spearmanr

from foilscope import simulate
from foilscope.core.layout import Layout
from foilscope.nominal import dimensions, items, matrices, newton, orient, persons, start
from foilscope.nominal.matrices import positions, triangle
from foilscope.nominal.posterior import Normals, Posterior
from foilscope.responses import Item

N_OPTIONS = np.array([3, 2, 1, 7, 3])
LAYOUT = Layout(tuple(Item(f"Q{i}", tuple("ABCDEFG"[:n])) for i, n in enumerate(N_OPTIONS)), False)


def random_covariances(rng, count, size):
    roots = rng.standard_normal((count, size, size))
    return roots @ roots.mT / size


def test_the_sweep_operator_inverts_and_solves():
    square = np.eye(5) + random_covariances(np.random.default_rng(0), 7, 5)
    packed = np.ascontiguousarray(square[:, *triangle(5)].T, dtype=np.float32)
    log_determinant = matrices.sweep_operator(packed, 5, 4)
    swept, inverses = packed.T[:, positions(5)], np.linalg.inv(square[:, :4, :4])
    assert np.allclose(-swept[:, :4, :4], inverses, atol=1e-5)
    assert np.allclose(swept[:, :4, 4:], inverses @ square[:, :4, 4:], atol=1e-5)
    assert log_determinant == pytest.approx(-np.linalg.slogdet(inverses)[1].sum(), rel=1e-5)


@pytest.mark.parametrize("n_rows", [1, 4, 5, 13])
def test_products_match_numpy(n_rows):
    rng = np.random.default_rng(n_rows)
    matrix, values, other = (rng.standard_normal(s, np.float32) for s in [(3, n_rows), (n_rows, 45), (3, 45)])
    product, inner = other.copy(), matrix.copy()
    matrices.add_product(matrix, values, product)
    matrices.add_inner_products(other, values, inner)
    assert np.allclose(product, other + matrix @ values, atol=1e-4)
    assert np.allclose(inner, matrix + other @ values.T, atol=1e-4)


def settled(codes, weights, covariances=None):
    covariances = np.zeros((len(weights), 6)) if covariances is None else covariances[:, *triangle(3)]
    terms = persons.ItemTerms.from_normals(weights, covariances)
    block, sums = persons.Block(codes, N_OPTIONS, np.zeros((len(codes), 2))), items.Sums.zeros(terms)
    for _ in range(60):
        block.step(terms)
    sums.step_and_add(block, terms)
    return block, sums


def random_test(seed, n_persons=40, shown=1.0, steepness=1.0):
    rng = np.random.default_rng(seed)
    codes = rng.integers(-1, N_OPTIONS, (n_persons, 5)).astype(np.int8)
    codes[rng.random(codes.shape) > shown] = -5
    return codes, steepness * items.centred(LAYOUT, rng.standard_normal((LAYOUT.n_rows, 3)))


def bound_less_the_items_divergence(sums):
    divergence = (sums.moments[positions(2).diagonal()].sum() - 2 * sums.n_persons - sums.log_determinant) / 2
    return sums.log_likelihood - divergence


@pytest.mark.parametrize(("n_persons", "shown"), [(64, 1.0), (40, 1.0), (64, 0.4)])
def test_persons_match_quadrature(n_persons, shown):
    codes, weights = random_test(1, n_persons, shown)
    block, sums = settled(codes, weights)
    grid = np.stack(np.meshgrid(*[np.linspace(-5, 5, 81)] * 2), axis=-1).reshape(-1, 2)
    log_chances = LAYOUT.log_softmax(weights[:, :2] @ grid.T + weights[:, 2:])
    joint = start.one_hot(codes, LAYOUT).T @ log_chances + np.log(softmax(-(grid**2).sum(axis=1) / 2))
    posterior = softmax(joint, axis=1)
    means, (found_means, found_covariances) = posterior @ grid, block.normals()
    assert np.allclose(found_means.T, means, atol=0.06)
    # After so few answers a posterior is skewed, and a normal understates its variance a little.
    errors = found_covariances[positions(2).diagonal()].T - (posterior @ grid**2 - means**2)
    assert np.abs(errors).max() < 0.1
    assert np.abs(errors).mean() < 0.025
    assert bound_less_the_items_divergence(sums) == pytest.approx(logsumexp(joint, axis=1).sum(), rel=0.01)


def test_the_items_sums_give_the_derivatives_of_the_bound():
    codes, weights = random_test(2, 64, shown=0.7)
    rng = np.random.default_rng(0)
    covariances = 0.2 * random_covariances(rng, LAYOUT.n_rows, 3)
    _, sums = settled(codes, weights, covariances)
    gradient = sums.linear - np.einsum("cde,ce->cd", sums.share_moments[:, positions(3)], weights)

    def slope(on_weights, on_covariances):
        ends = [
            settled(codes, weights + h * on_weights, covariances + h * on_covariances) for h in (-0.01, 0.01)
        ]
        return np.diff([bound_less_the_items_divergence(sums) for _, sums in ends])[0] / 0.02

    direction, wider = rng.standard_normal(weights.shape), random_covariances(rng, LAYOUT.n_rows, 3)
    assert slope(direction, 0) == pytest.approx((gradient * direction).sum(), rel=0.01)
    assert slope(0, wider) == pytest.approx(-(sums.hessians[:, positions(3)] * wider).sum() / 2, rel=0.01)


def test_persons_settle_on_very_steep_items():
    block, _ = settled(*random_test(3, 200, steepness=4))
    assert np.abs(block.moves).max() < 0.01


def test_independent_options_give_the_exact_covariance_if_all_have_the_same_chances():
    rng = np.random.default_rng(2)
    shares, moments = np.array([0.3, 0.25, 0.2, 0.1, 0.1, 0.05]), 500 * random_covariances(rng, 1, 3)[0]
    layout, prior = Layout((Item("Q", tuple("ABCDEF")),), False), np.full(3, 1e4)
    sums = items.Sums.zeros(persons.ItemTerms.from_normals(np.zeros((6, 3)), np.zeros((6, 6))))
    sums.hessians[:] = (shares * (1 - shares))[:, None] * moments[triangle(3)]
    sums.linear[:] = items.centred(layout, 0.3 * rng.standard_normal((6, 3)))
    sums.moments[-1] = 1
    step = items.step(layout, np.zeros((6, 3)), sums, prior, lengthenings=0)

    precision = np.kron(np.diag(shares) - np.outer(shares, shares), moments)
    covariance = np.linalg.pinv(precision, hermitian=True, rtol=1e-9)
    difference = np.kron(np.eye(6)[0] - np.eye(6)[4], np.eye(3))
    found = (step.covariances[0] + step.covariances[4])[positions(3)]
    assert np.allclose(found, difference @ covariance @ difference.T, rtol=0.01)
    assert np.allclose(step.weights.ravel(), covariance @ sums.linear.ravel(), atol=0.01)
    assert step.log_determinant == pytest.approx(np.log(np.linalg.eigvalsh(covariance)[3:]).sum(), abs=0.05)


def test_support_follows_dimensions_that_change_places():
    codes, weights = random_test(2, 64)
    weights[:, :2] *= [0.3, 2]
    _, sums = settled(codes, weights)
    state, measures = newton.update_items(LAYOUT, newton.State.at_rest(LAYOUT, weights), sums, 0)
    assert abs(np.corrcoef(state.weights[:, 0], weights[:, 1])[0, 1]) > 0.9
    assert measures.support.signals[0] > measures.support.signals[1]


def test_identification_keeps_probabilities_and_counts_posterior_variance():
    rng = np.random.default_rng(3)
    spreads = random_covariances(rng, 50, 2)
    abilities = rng.standard_normal((50, 2)) @ [[2, 1], [0, 1]] + 3
    raw = Posterior.from_normals(
        LAYOUT,
        rng.standard_normal((LAYOUT.n_rows, 3)),
        random_covariances(rng, LAYOUT.n_rows, 3),
        Normals(abilities.T, spreads[:, *triangle(2)].T),
    )
    done = raw.identified()
    before, after = (LAYOUT.log_softmax(p.slopes @ p.abilities.T + p.weights[:, 2:]) for p in (raw, done))
    assert np.allclose(before, after)
    uncertainty = done.basis.T @ spreads.mean(axis=0) @ done.basis
    assert np.allclose(np.cov(done.abilities.T, ddof=0) + uncertainty, np.eye(2))
    moment = done.slopes.T @ done.slopes + done.weight_covariances.sum(axis=0)[:2, :2]
    assert moment[0, 1] == pytest.approx(0, abs=1e-9)
    assert moment[0, 0] > moment[1, 1]


def test_ranks_by_counting_give_spearmans_correlation():
    rng = np.random.default_rng(4)
    scores = rng.integers(12, size=500)
    abilities = scores + 3 * rng.standard_normal(500)
    found = orient.unit_ranks(scores) @ orient.unit_ranks(abilities)
    assert found == pytest.approx(spearmanr(scores, abilities).statistic, abs=1e-4)


@pytest.mark.parametrize("most_for_exact", [1500, 10])
def test_the_svd_start_is_near_the_truth(most_for_exact, monkeypatch):
    monkeypatch.setattr(start, "_MOST_OPTIONS_FOR_EXACT_SVD", most_for_exact)
    truth = simulate.nominal(2000, n_dims=2, seed=6)
    found = start.svd_start(
        truth.responses.codes, Layout(truth.responses.items, False), 2, np.random.default_rng(0)
    )
    aligned = truth.abilities.to_numpy() @ simulate.procrustes(truth.abilities, found.abilities)
    assert simulate.r_squared(aligned, found.abilities).min() > 0.7


def test_identical_sheets_fall_back_to_a_random_start():
    codes, layout, rng = np.zeros((20, 5), dtype=np.int8), LAYOUT, np.random.default_rng(0)
    assert start.svd_start(codes, layout, 2, rng) is None
    assert start.starting_values(codes, layout, 2, rng).abilities.std() > 0.5


@pytest.mark.parametrize(
    ("n_persons", "gains", "signal", "settled", "goes"),
    [
        pytest.param(10_000, [200] * 3, 70, False, False, id="supported"),
        pytest.param(10_000, [-10] * 3, 7, True, False, id="within the allowed loss"),
        pytest.param(10_000, [-25] * 3, 7, False, True, id="stalled"),
        pytest.param(10_000, [-45, -35, -25], 7, False, False, id="still rising"),
        pytest.param(10_000, [-45, -35, -25], 7, True, True, id="short at the end"),
        pytest.param(10_000, [-150, -100], 7, False, False, id="emerging late"),
        pytest.param(10_000, [-1], 1, False, True, id="fading"),
        pytest.param(1_000_000, [200] * 3, 70, False, True, id="faint in a huge sample"),
        pytest.param(1_000_000, [200, 400, 700], 70, False, False, id="faint but growing"),
    ],
)
def test_which_weak_dimensions_go(n_persons, gains, signal, settled, goes):
    sweeps = [dimensions.Support(np.array([1e5, gain]), np.array([900.0, signal])) for gain in gains]
    assert dimensions.unsupported(sweeps, n_persons, 180, settled=settled).tolist() == [False, goes]


@pytest.mark.parametrize(
    ("second", "share"),
    [
        pytest.param([0.3, -0.3] * 4, 7 / 8, id="all items"),
        pytest.param([0.3, 0, 0, 0, 0, 0, 0, 0], 0, id="one item"),
    ],
)
def test_the_share_of_evidence_between_items(second, share):
    slopes = np.column_stack([np.ones(8), second])
    information = 1000 * slopes[:, :, None] * slopes[:, None, :]
    weakest, found = dimensions._share_between_items(information)
    assert weakest == 1
    assert found == pytest.approx(share, abs=0.02)


@pytest.mark.parametrize(
    ("changes", "stops"),
    [
        pytest.param([0.4, 0.2, 0.1, 0.03, 0.015, 0.01], True, id="shrinking fast"),
        pytest.param([0.1, 0.05, 0.01, 0.01], False, id="too few sweeps to tell"),
        pytest.param([3, 1, 0.3, 0.03, 0.03, 0.03], False, id="a slow direction behind a fast one"),
        pytest.param([0.01] * 12, False, id="a steady drift"),
        pytest.param([1e-5] * 12, True, id="only rounding is left"),
        pytest.param([0.3, 0.01], False, id="one small move"),
        pytest.param([0.4, 0.3, 0.2, 0.1, 0.08, 0.001], False, id="a lull in the last sweep"),
    ],
)
def test_when_the_sweeps_stop(changes, stops):
    assert (newton._distance_left(changes) < newton.TOLERANCE) == stops
