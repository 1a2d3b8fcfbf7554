# ruff: noqa: F811
import numpy as np
import pandas as pd
import pytest
from cluster import cluster  # noqa: F401

import foilscope as fs
from foilscope.studies import Study
from foilscope.studies.design import DESIGNS, REPLICATIONS, SIZES, Fit, Outcome, Plan, estimate, replicate

SMALL = {"sizes": [50, 600], "replications": 2}


@pytest.fixture(scope="module")
def study():
    return fs.run_study(jobs=1, **SMALL)


def test_the_full_plan_is_the_papers():
    fits = pd.DataFrame(Plan(tuple(DESIGNS), SIZES, REPLICATIONS, "newton", 0).fits)
    assert not fits.duplicated().any()
    assert set(fits["people"]) == {50, 100, 200, 600, 2000, 10_000}
    assert fits.groupby(["design", "method"]).size().to_dict() == {
        ("gamma-0.8", "newton"): 600,
        ("gamma-0.512", "newton"): 600,
        ("one-dimension", "newton"): 600,
        ("one-dimension", "marginal"): 600,
    }


@pytest.mark.parametrize(
    ("design", "sds"),
    [("gamma-0.8", 0.8 ** np.arange(9)), ("gamma-0.512", 0.512 ** np.arange(9)), ("one-dimension", [1])],
)
def test_designs_draw_the_papers_slopes(design, sds):
    truth = Fit(design, 50, "newton", 1).draw(0)
    np.testing.assert_allclose(truth.slopes.std(ddof=0), sds)
    assert truth.responses.codes.shape == (50, 30)


def test_methods_share_data_and_nothing_else_does():
    fit = Fit("one-dimension", 50, "newton", 1)
    np.testing.assert_array_equal(
        fit.draw(0).responses.codes, fit._replace(method="marginal").draw(0).responses.codes
    )
    draws = [fit.draw(0), fit.draw(1), fit._replace(replication=2).draw(0), fit._replace(people=51).draw(0)]
    assert len({draw.intercepts.iloc[0] for draw in draws}) == 4


def test_more_people_recover_more_with_less_shrinkage(study):
    first = study.by_dimension.query("dimension == 1").set_index(["people", "design", "method"]).sort_index()
    measures = ["r_squared", "slope"]
    assert (first.loc[600, measures] > 0.8).all(axis=None)
    assert (first.loc[600, measures].mean() > first.loc[50, measures].mean() + 0.1).all()
    kept = study.by_size.query("method == 'newton'").set_index(["people", "design"])["kept"]
    assert kept[600, "gamma-0.8"] > kept[600, "gamma-0.512"] > kept[600, "one-dimension"] == 1
    assert kept[600, "gamma-0.8"] > kept[50, "gamma-0.8"]


def test_marginal_slopes_are_on_the_truths_scale():
    truth = Fit("one-dimension", 5000, "marginal", 1).draw(3)
    recovered = fs.simulate.recovery(truth, estimate(truth.responses, "marginal"))
    assert recovered["r_squared"].item() > 0.95
    assert recovered["slope"].item() == pytest.approx(1, abs=0.06)


def test_a_part_equals_the_same_rows_of_the_whole(study):
    part = fs.run_study(designs="gamma-0.512", sizes=[600], replications=1)
    rows = study.recovery.query("design == 'gamma-0.512' and people == 600 and replication == 1")
    pd.testing.assert_frame_equal(part.recovery, rows.reset_index(drop=True), check_exact=True)


def test_a_cluster_gives_the_same_tables(study, cluster):
    for name, table in fs.run_study(scheduler=cluster.address, **SMALL).tables().items():
        pd.testing.assert_frame_equal(table, study.tables()[name], check_exact=True)


def test_the_engine_is_passed_on_and_unconverged_fits_are_recorded(monkeypatch):
    engines = []

    def cut_short(responses, max_dims, engine):
        engines.append(engine)
        return fs.fit_nominal(responses, max_dims, "newton", max_steps=1)

    monkeypatch.setattr("foilscope.studies.design.fit_nominal", cut_short)
    done = fs.run_study(designs=["gamma-0.8"], sizes=[50], replications=2, engine="svi")
    assert engines == ["svi", "svi"]
    assert not done.fits["converged"].any()
    assert "not_converged" in [note.kind for note in done.notes]


def known_study(outcomes):
    plan = Plan(("gamma-0.8",), (50,), len(outcomes), "newton", 0)
    return Study(plan, dict(zip(plan.fits, outcomes, strict=True)))


def test_summaries_count_fits_that_kept_nothing():
    study = known_study(
        [Outcome(True, [0.95, 0.1], [0.9, 0.2]), Outcome(True, [0.75], [0.5]), Outcome(True, [], [])]
    )
    means = study.by_size.loc[0, ["fits", "kept", "precise", "usable", "spurious"]]
    assert means.tolist() == pytest.approx([3, 1, 1 / 3, 2 / 3, 1 / 3])
    np.testing.assert_allclose(
        study.by_dimension[["share_kept", "r_squared", "slope", "slope_low"]],
        [[2 / 3, 0.85, 0.7, 0.54], [1 / 3, 0.1, 0.2, 0.2]],
    )
    assert [(line.name, line.y) for line in fs.plots.study_recovery(study, "slope").data] == [
        ("Dimension 1", (0.7,))
    ]


def test_a_study_in_which_no_fit_kept_a_dimension_still_shows():
    study = known_study([Outcome(True, [], [])])
    assert study.by_dimension.empty
    assert not fs.plots.study_recovery(study).data
    assert fs.plots.study_dimensions(study).data[0].y == (0,)


@pytest.mark.parametrize("method", ["newton", "marginal"])
def test_the_smallest_size_runs(method):
    outcomes = [replicate(Fit("one-dimension", 10, method, replication), 0) for replication in range(5)]
    values = [value for outcome in outcomes for value in outcome.r_squared]
    assert values
    assert all(0 <= value <= 1 for value in values)


def test_figures_have_a_panel_per_design(study):
    chart = fs.plots.study_recovery(study)
    (marginal,) = [line for line in chart.data if line.name == "Marginal likelihood"]
    expected = study.by_dimension.query("method == 'marginal'")["r_squared"]
    assert (marginal.xaxis, marginal.x) == ("x3", (50, 600))
    np.testing.assert_allclose(marginal.y, expected, atol=5e-4)
    assert sum(line.showlegend for line in fs.plots.study_dimensions(study).data) == 3
    with pytest.raises(fs.InputError, match="measure"):
        fs.plots.study_recovery(study, "rmse")


@pytest.mark.parametrize(
    "settings",
    [{"designs": ["x"]}, {"designs": []}, {"sizes": [9]}, {"replications": 0}, {"engine": "x"}, {"seed": -1}],
)
def test_bad_settings_are_refused_before_anything_is_written(settings, tmp_path):
    with pytest.raises(fs.InputError):
        fs.run_study(tmp_path, **settings)
    assert not list(tmp_path.iterdir())
