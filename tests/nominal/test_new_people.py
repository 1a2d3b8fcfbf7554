import numpy as np
import pytest
from scipy.special import logsumexp

import foilscope as fs
from foilscope.responses import Missing


@pytest.fixture(scope="module")
def fitted():
    return fs.fit_nominal(fs.simulate.nominal(600, n_dims=2, seed=3).responses, folds=3)


def test_the_fits_own_people_are_scored_as_the_fit_scored_them(fitted):
    for fit in (fitted, fitted.rotate("geomin")):
        scores = fit.score(fit.responses.take(slice(100)))
        np.testing.assert_allclose(scores.iloc[:, :2], fit.abilities[:100], atol=0.03)
        np.testing.assert_allclose(scores.iloc[:, 2:], fit.ability_sds[:100], atol=0.01)


def test_someone_with_no_answers_keeps_the_prior(fitted):
    nobody = fs.Responses.from_codes(np.full((1, 30), Missing.BLANK), fitted.responses.items)
    assert fitted.score(nobody).iloc[0].tolist() == pytest.approx([0, 0, 1, 1], abs=1e-5)
    assert fitted.log_likelihood(nobody).iloc[0] == pytest.approx(0, abs=0.02)


def test_log_likelihood_matches_a_sum_over_a_grid(fitted):
    axis, people = np.linspace(-5, 5, 61), fitted.responses.take(slice(50))
    grid = np.array(np.meshgrid(axis, axis)).reshape(2, -1).T
    logs = np.log(fitted.probabilities(grid).to_numpy())
    rows = people.codes + np.cumsum(people.n_options) - people.n_options
    prior = -(grid**2).sum(axis=1) / 2
    exact = logsumexp(logs[:, rows].sum(axis=2).T + prior, axis=1) - logsumexp(prior)
    np.testing.assert_allclose(fitted.log_likelihood(people), exact, atol=0.08)


def test_held_out_gains_end_at_the_true_number_of_dimensions(fitted):
    table = fitted.rotate().tables()["held_out"].set_index("dims")
    assert (table["gain"] > 2 * table["gain_se"] + 1e-3).tolist() == [False, True, True, False]
    assert table["log_likelihood"][2] < fitted.log_likelihood().mean()


def test_a_model_without_dimensions_still_gives_a_likelihood():
    items = fs.simulate.nominal(10, n_dims=1, seed=0).responses.items[:8]
    noise = fs.Responses.from_codes(np.random.default_rng(0).integers(4, size=(300, 8)), items)
    fit = fs.fit_nominal(noise)
    assert fit.score(noise).shape == (300, 0)
    assert fit.log_likelihood().mean() == pytest.approx(8 * np.log(1 / 4), abs=0.1)


@pytest.mark.parametrize("folds", [1, -2, 2.5, 21])
def test_impossible_folds_are_refused(fitted, folds):
    with pytest.raises(fs.InputError, match="from 2 to 20"):
        fs.fit_nominal(fitted.responses, folds=folds)


def test_a_set_of_options_is_tied_to_the_dimension_that_shows_it(fitted):
    rotated = fitted.rotate("geomin")
    distractors = rotated.slopes[(rotated.slopes != 0).all(axis=1)]
    strongest = distractors["sparse2"].nsmallest(30).index.to_frame(index=False)
    assert rotated.showing(strongest) == "sparse2"
    assert rotated.showing(distractors.index[::9].to_frame(index=False)) is None


def test_the_grids_of_a_fit_share_one_scale_and_label_rows_by_their_options(fitted):
    def area_per_slope(figure):
        dots = figure.data[0]
        largest = np.argmax(dots.marker.size)
        return dots.marker.size[largest] ** 2 / dots.customdata[largest]

    first, second = (fs.plots.dot_grid(fitted, dimension) for dimension in (0, 1))
    assert area_per_slope(first) == pytest.approx(area_per_slope(second), rel=0.05)
    assert first.layout.yaxis.ticktext == fitted.responses.items[0].options
    key_to_sizes = first.data[-1]
    assert key_to_sizes.marker.size**2 / float(key_to_sizes.name) == pytest.approx(
        area_per_slope(first), rel=0.05
    )
