"""Real data, against TestGardener, R mirt and the paper."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import foilscope as fs

TABLE_1 = {"Item41": 0.754, "Item43": 0.235, "Item46": 0.685, "Item61": 0.621}


@pytest.fixture(scope="module")
def cycle(swesat):
    return fs.fit_curves(swesat, "cycle")


def test_the_cycle_follows_testgardener(cycle, shared):
    trace = pd.read_csv(shared / "reference" / "testgardener_cycles.csv", index_col="cycle")
    index = pd.read_csv(shared / "reference" / "testgardener_index.csv")["index"]
    assert len(cycle.history) == 20
    assert cycle.history["mean_fit"].to_numpy() == pytest.approx(trace["mean_fit"].to_numpy(), abs=0.2)
    assert cycle.history["scope"][1] == pytest.approx(trace["scope"][1], rel=0.15)
    assert cycle.history["mean_fit"][20] < 56.7
    assert index.corr(pd.Series(cycle.scores["index"].to_numpy()), method="spearman") > 0.95
    assert cycle.scores["index"].agg(["min", "max"]).tolist() == [0, 100]


def test_table_1_to_sampling_error(cycle):
    """An entropy among 1,076 people has a standard error near 0.03, and chance adds 0.007 to a pair."""
    matrix = fs.item_dependence(cycle, band=(80, 100)).matrix().loc[list(TABLE_1), list(TABLE_1)].to_numpy()
    assert matrix.diagonal() == pytest.approx(list(TABLE_1.values()), abs=0.075)
    assert matrix[np.triu_indices(4, 1)].max() < 0.02


@pytest.mark.parametrize("seed", [0, 1])
def test_the_nominal_model_matches_mirt_in_any_order_of_options(swesat, shared, seed):
    rng = np.random.default_rng(seed)
    shuffled = swesat.conform(
        [replace(i, options=tuple(rng.permutation(i.options).tolist()), texts=()) for i in swesat.items]
    )
    curves = fs.fit_curves(shuffled, "nominal", "ignore")
    mirt = pd.read_csv(shared / "reference" / "mirt_probabilities.csv", dtype={"option": str}).set_index(
        ["item", "option"]
    )
    ours = curves.probabilities(curves.model.index_at(np.arange(-2.0, 3))).loc[mirt.index]
    assert curves.log_likelihood().sum() == pytest.approx(-498_591, abs=2)
    assert ours.to_numpy() == pytest.approx(mirt.to_numpy(), abs=0.01)


def test_marginal_curves_predict_unseen_people(swesat):
    held = np.arange(swesat.n_persons) % 5 == 0
    seen, unseen = swesat.take(~held), swesat.take(held)

    def score(responses, method):
        return fs.fit_curves(responses, method, "ignore").log_likelihood(unseen).mean()

    few = seen.take(slice(None, None, 14))
    assert score(seen, "marginal") > -93.08
    assert score(few, "marginal") > score(few, "nominal") - 0.1


def test_central_scope_repeats_in_two_halves(swesat):
    first, second = (fs.fit_curves(swesat.take(slice(start, None, 2))).central_scope for start in (0, 1))
    assert first == pytest.approx(second, rel=0.1)


def test_item_39_has_two_preferred_answers(swesat):
    top = fs.fit_curves(swesat).probabilities(97.5).loc["Item39", 97.5]
    assert top[["3", "4"]].min() > 0.33
    assert top[["1", "2"]].max() < 0.15


def test_the_index_follows_reported_height(shared):
    folder = shared / "data" / "height_inventory"
    responses = fs.read(folder / "responses.csv", scale=True)
    height, curves = pd.read_csv(folder / "people.csv")["HeightCM"], fs.fit_curves(responses)
    rating = responses.to_frame().astype(float).mean(axis=1)
    ours, theirs = (
        height.corr(pd.Series(s.to_numpy()), method="spearman") for s in (curves.scores["index"], rating)
    )
    assert ours > theirs - 0.01
    assert "undeclared_reversed" not in [note.kind for note in curves.notes]


def test_the_refraction_twins_are_the_closest_pair(shared):
    folder = shared / "data" / "refraction"
    pairs = fs.item_dependence(fs.read(folder / "responses.csv", key=folder / "key.csv")).dependent
    assert pairs.loc[0, ["item_1", "item_2"]].tolist() == ["T2a1", "T2a2"]
