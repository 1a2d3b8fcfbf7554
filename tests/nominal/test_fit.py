from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import foilscope as fs
from foilscope import simulate
from foilscope.errors import ConvergenceWarning
from foilscope.responses import Item, Missing, Responses


@pytest.fixture(scope="module")
def truth():
    return simulate.nominal(1500, n_dims=3, seed=11)


@pytest.fixture(scope="module")
def fit(truth):
    return fs.fit_nominal(truth.responses)


def test_recovers_the_dimensions_without_shrinking_them_much(truth, fit):
    recovered = simulate.recovery(truth, fit)
    assert fit.converged
    assert fit.n_dims == 3
    assert recovered.r_squared.min() > 0.9
    assert recovered.slope.between(0.88, 1.05).all()
    assert np.corrcoef(fit.intercepts, truth.intercepts)[0, 1] > 0.98


def test_standard_deviations_describe_the_errors(truth, fit):
    slope_errors = (fit.slopes - simulate.align(truth, fit)) / fit.slope_sds
    aligned = truth.abilities.to_numpy() @ simulate.procrustes(truth.abilities, fit.abilities)
    assert 0.85 < slope_errors.to_numpy().std() < 1.3
    assert 0.9 < ((fit.abilities - aligned) / fit.ability_sds).to_numpy().std() < 1.15


def test_the_result_is_identified(fit):
    assert np.allclose(fit.slopes.groupby(level="item").sum(), 0)
    assert np.allclose(fit.intercepts.groupby(level="item").sum(), 0)
    assert np.allclose(fit.abilities.mean(), 0)
    assert np.allclose(fit.abilities.var(ddof=0) + (fit.ability_sds**2).mean(), 1, atol=1e-4)
    assert fit.strength.slope_rms.is_monotonic_decreasing
    assert (fit.strength.score_correlation > 0).all()


@pytest.mark.parametrize("gamma", [0.8, 0.512])
@pytest.mark.parametrize("seed", [21, 22, 23])
def test_keeps_no_dimension_of_noise(gamma, seed):
    truth = simulate.nominal(600, gamma=gamma, seed=seed)
    recovered = simulate.recovery(truth, fs.fit_nominal(truth.responses))
    assert len(recovered) >= (6 if gamma == 0.8 else 2)
    assert recovered.r_squared.min() > 0.3


@pytest.mark.parametrize(("n_persons", "n_items", "n_options"), [(3000, 4, 3), (3000, 8, 3), (15_000, 6, 4)])
def test_a_very_short_test_keeps_no_dimension_of_single_items(n_persons, n_items, n_options):
    truth = simulate.nominal(n_persons, n_dims=1, n_items=n_items, n_options=n_options, seed=10)
    fit = fs.fit_nominal(truth.responses)
    assert fit.converged
    assert fit.n_dims == 1


def test_a_small_class_keeps_its_weakest_dimension_in_few_sweeps():
    fit = fs.fit_nominal(simulate.nominal(200).responses)
    assert fit.n_dims == 5
    assert len(fit.history) <= 16


def test_a_dimension_of_two_linked_items_stays():
    truth = simulate.nominal(2000, n_dims=1, n_items=8, n_options=3, seed=10)
    rng = np.random.default_rng(0)
    slopes = np.column_stack([truth.slopes, np.r_[1, 0, -1, 1, 0, -1, np.zeros(18)]])
    abilities = rng.standard_normal((2000, 2))
    responses = simulate.draw_responses(truth.responses.items, slopes, np.zeros(24), abilities, rng)
    assert fs.fit_nominal(responses).n_dims == 2


def test_random_answers_give_no_dimension():
    items = [Item(f"Q{i}", tuple("ABCD"), ("A",)) for i in range(20)]
    fit = fs.fit_nominal(Responses.from_codes(np.random.default_rng(3).integers(0, 4, (800, 20)), items))
    assert fit.converged
    assert fit.n_dims == fit.rotate().n_dims == 0
    assert np.allclose(fit.rotate().probabilities(), 0.25, atol=0.06)
    assert fit.leading().empty
    assert "0 dimensions" in repr(fit)


def test_allows_more_dimensions_only_by_default():
    responses = simulate.nominal(800, n_dims=14, gamma=0.97, n_items=40, seed=5).responses
    assert fs.fit_nominal(responses).n_dims == 14
    capped = fs.fit_nominal(responses, max_dims=4)
    assert capped.n_dims == 4
    assert [note.kind for note in capped.notes] == ["dimension_limit"]


def test_a_fit_cut_short_says_so(truth):
    with pytest.warns(ConvergenceWarning, match="after 3 steps"):
        fit = fs.fit_nominal(truth.responses, max_steps=3)
    assert not fit.converged
    assert "not converged" in repr(fit.rotate())


def test_stopping_leaves_little_to_go(truth, fit, monkeypatch):
    monkeypatch.setattr("foilscope.nominal.newton.TOLERANCE", 0.003)
    longer = fs.fit_nominal(truth.responses)
    assert len(longer.history) > len(fit.history)
    assert ((longer.slopes - fit.slopes) / fit.slope_sds).to_numpy().std() < 0.1


def test_rows_and_labels_change_nothing(truth, fit):
    responses = truth.responses
    assert fs.fit_nominal(responses).slopes.equals(fit.slopes)
    shuffled = responses.take(np.random.default_rng(0).permutation(responses.n_persons))
    backward = shuffled.conform([replace(item, options=item.options[::-1]) for item in responses.items[::-1]])
    other, rotated = fs.fit_nominal(backward, seed=9).rotate(), fit.rotate()
    assert np.allclose(other.slopes.loc[rotated.slopes.index], rotated.slopes, atol=0.01)
    assert np.allclose(other.abilities.loc[rotated.abilities.index], rotated.abilities, atol=0.01)


def test_booklets_give_the_same_fit_by_sparse_and_by_dense_cells(monkeypatch):
    truth = simulate.nominal(2500, n_dims=2, n_items=100, seed=7)
    shown = np.arange(100) % 10 < 1 + 2 * (np.random.default_rng(0).random((2500, 100)) < 0.5)
    shown = np.array([np.roll(row, 5 * n // 250) for n, row in enumerate(shown)]) | (np.arange(100) < 4)
    responses = replace(truth.responses, codes=np.where(shown, truth.responses.codes, -5).astype(np.int8))
    sparse = fs.fit_nominal(responses, max_dims=5)
    monkeypatch.setattr("foilscope.core.answers._NEARLY_ALL", 0)
    dense = fs.fit_nominal(responses, max_dims=5)
    assert simulate.recovery(truth, sparse).r_squared.gt(0.85).tolist() == [True, True]
    assert np.allclose(sparse.slopes, dense.slopes, atol=0.01)
    assert np.allclose(sparse.abilities, dense.abilities, atol=0.01)


def test_a_start_from_some_of_the_people_ends_at_the_same_fit(monkeypatch):
    responses = simulate.nominal(5000, n_dims=5, seed=12).responses
    full = fs.fit_nominal(responses)
    monkeypatch.setattr("foilscope.nominal.start._MOST_CELLS", 1)
    assert np.allclose(fs.fit_nominal(responses).slopes, full.slopes, atol=0.03)


def test_threads_change_nothing():
    responses = simulate.nominal(2500, n_dims=2, seed=12).responses
    fits = []
    for n_threads in (1, 3):
        with threadpool_limits(n_threads):
            fits.append(fs.fit_nominal(responses, max_dims=3))
    assert fits[0].slopes.equals(fits[1].slopes)
    assert fits[0].abilities.equals(fits[1].abilities)


def test_a_sample_and_one_pass_come_close_to_sweeping_everyone(monkeypatch):
    responses = simulate.nominal(24_000, n_dims=3, n_items=12, n_options=4, seed=13).responses
    codes = responses.codes.copy()
    codes[300:, 0] = Missing.NOT_SHOWN
    codes[-1] = codes[500]
    responses = replace(responses, codes=codes)
    full = fs.fit_nominal(responses, max_dims=4)
    monkeypatch.setattr("foilscope.nominal.large.FEWEST_PERSONS", 4000)
    monkeypatch.setattr("foilscope.nominal.large.PERSONS_AN_OPTION", 1)
    stages = set()
    sampled = fs.fit_nominal(responses, max_dims=4, progress=lambda stage, *_: stages.add(stage))
    assert "Nominal model: scoring everyone" in stages
    assert sampled.n_dims == full.n_dims == 3

    # The sample alone would be about 3 standard deviations away.
    turn = simulate.procrustes(sampled.slopes, full.slopes)
    errors = (sampled.slopes.to_numpy() @ turn - full.slopes) / full.slope_sds
    assert (errors**2).mean(axis=None) < 1.2**2
    assert errors.loc["Q1"].abs().max(axis=None) < 1
    assert np.allclose(sampled.slope_sds.mean(), full.slope_sds.mean(), rtol=0.1)
    assert (sampled.abilities.to_numpy() @ turn - full.abilities).std().max() < 0.1
    assert np.allclose(sampled.abilities.iloc[-1], sampled.abilities.iloc[500], atol=1e-5)

    shuffled = fs.fit_nominal(responses.take(np.random.default_rng(0).permutation(24_000)), max_dims=4)
    assert np.allclose(shuffled.slopes, sampled.slopes, atol=1e-3)


def test_the_samples_uncertainty_does_not_shrink_the_slopes_of_everyone(monkeypatch):
    responses = simulate.nominal(24_000, n_dims=3, n_items=12, n_options=4, seed=13).responses
    full = fs.fit_nominal(responses, max_dims=4)
    monkeypatch.setattr("foilscope.nominal.large.FEWEST_PERSONS", 4000)
    monkeypatch.setattr("foilscope.nominal.large.PERSONS_AN_OPTION", 1)
    sampled = fs.fit_nominal(responses, max_dims=4)
    assert sampled.strength.slope_rms["dim3"] == pytest.approx(full.strength.slope_rms["dim3"], rel=0.002)


def test_the_shortcut_for_well_known_items_changes_little(monkeypatch):
    responses = simulate.nominal(5000, n_dims=3, n_items=15, seed=14).responses
    short = fs.fit_nominal(responses, max_dims=4)
    monkeypatch.setattr("foilscope.nominal.newton._MANY_ANSWERS", 10**6)
    exact = fs.fit_nominal(responses, max_dims=4)
    assert not short.slopes.equals(exact.slopes)
    assert np.allclose(short.strength.slope_rms, exact.strength.slope_rms, rtol=0.01)


@pytest.mark.parametrize("seed", [1, 2, 6, 12, 18, 24, 31, 34])
def test_answers_that_follow_strict_rules_converge(seed):
    """Slopes are then very steep, and each of the engine's dampings is needed for one of these seeds."""
    rng = np.random.default_rng(seed)
    n_persons, n_items = rng.choice([60, 300, 800, 3000]), rng.choice([3, 4, 8, 20])
    slip_rate = rng.choice([0, 0.01, 0.04, 0.1])
    rule = rng.choice(3, size=(n_persons, 1), p=[0.65, 0.3, 0.05])
    slips = rng.random((n_persons, n_items)) < slip_rate
    codes = np.where(slips, rng.integers(3, size=slips.shape), rule)
    items = [Item(f"Q{i}", tuple("ABC"), ("A",)) for i in range(n_items)]
    fit = fs.fit_nominal(Responses.from_codes(codes, items))
    assert fit.converged
    assert fit.n_dims >= 1


def test_a_weak_dimension_that_the_start_misses_is_found():
    truth = simulate.nominal(10_000, seed=7002)
    recovered = simulate.recovery(truth, fs.fit_nominal(truth.responses))
    assert recovered.r_squared.gt(0.6).tolist() == [True] * 9


def test_a_lull_does_not_end_a_slow_fit(shared, monkeypatch):
    folder = shared / "data" / "sphere_fmce"
    responses = fs.read(folder / "responses.csv", key=folder / "key.csv")
    fit = fs.fit_nominal(responses)
    monkeypatch.setattr("foilscope.nominal.newton.TOLERANCE", 0.005)
    longer = fs.fit_nominal(responses)
    assert longer.converged
    assert longer.history.bound.iloc[-1] - fit.history.bound.iloc[-1] < 2


def test_awkward_items_and_people(truth):
    base = truth.responses.take(slice(400))
    codes = np.column_stack([base.codes, np.zeros((400, 2)), np.full((400, 2), Missing.NOT_SHOWN)]).astype(
        np.int8
    )
    codes[:, 0] = codes[:, 0] > 1
    codes[7] = Missing.BLANK
    items = [
        Item("two", ("yes", "no"), ("no",)),
        replace(base.items[1], options=(*"ABCDE", "unchosen"), key=("A", "B")),
        replace(base.items[2], key=()),
        *base.items[3:],
        Item("easy", ("A", "B"), ("A",)),
        Item("single", ("A",), ("A",)),
        Item("unseen", ("A", "B"), ("A",)),
        Item("no options", ()),
    ]
    fit = fs.fit_nominal(Responses.from_codes(codes, items))
    rotated = fit.rotate()
    assert fit.n_dims == 3
    assert np.isfinite(rotated.tables()["slopes"].iloc[:, 2:]).all().all()
    assert np.allclose(rotated.abilities.iloc[7], 0)
    assert np.allclose(rotated.ability_sds.iloc[7], 1, atol=1e-4)
    assert np.allclose(rotated.slopes.loc["Q2"].loc[["A", "B"]].sum(), 0)
    assert "unchosen" not in set(rotated.leading(200).option)
    assert "unseen" in fit.notes[0].message


@pytest.mark.parametrize(("n_persons", "n_items"), [(2, 1), (3, 3), (12, 30), (30, 3)])
def test_tiny_tests_fit(n_persons, n_items):
    responses = simulate.nominal(n_persons, n_dims=1, n_items=n_items, seed=2).responses
    fit = fs.fit_nominal(responses)
    assert fit.converged
    assert np.allclose(fit.rotate().probabilities().sum(axis=1), n_items)


def test_refusals(truth):
    with pytest.raises(fs.InputError, match="newton, svi"):
        fs.fit_nominal(truth.responses, engine="mcmc")
    with pytest.raises(fs.InputError, match="two people"):
        fs.fit_nominal(truth.responses.take(slice(1)))
    wide = Responses.from_codes(
        np.zeros((40, 2000)), [Item(str(i), tuple(map(str, range(50)))) for i in range(2000)]
    )
    with pytest.raises(fs.InputError, match="limit is 13 dimensions"):
        fs.fit_nominal(wide, max_dims=20)


def test_the_general_dimension_follows_the_sum_score(shared):
    folder = shared / "data" / "swesat13b"
    responses = fs.read(folder / "responses.csv", key=folder / "key.csv")
    rotated = fs.fit_nominal(responses).rotate()
    assert rotated.converged
    assert np.corrcoef(rotated.abilities["general"], responses.sum_scores)[0, 1] > 0.95
