import numpy as np
import pytest
from scipy.special import log_softmax, logsumexp
from scipy.stats import binom
from simulated_class import hard_class, sound_class

from foilscope.core.layout import Layout
from foilscope.diagnostics import strata
from foilscope.diagnostics.keys import likelihood


def curve_logs(right, sizes, abilities, curves):
    """For one hypothesis about one item, with no floor under the curves (strata, curves)."""
    known = np.resize(curves.T, (len(likelihood.FLOORS), len(sizes))).T
    item, chance = np.zeros(1, dtype=int), np.zeros(1)
    return likelihood.curve_log_likelihoods(right, item, chance, sizes[None], abilities[None], known[None])[0]


def test_without_misfit_a_curves_likelihood_is_binomial(monkeypatch):
    monkeypatch.setattr(likelihood, "_MISFIT", 0.0)
    right, sizes = np.array([[0.0, 4, 9, 0]]), np.array([5.0, 10, 9, 0])
    expected = np.array([[0.2, 0.5], [0.5, 0.5], [0.8, 0.5], [0.3, 0.5]])
    logs = curve_logs(right, sizes, np.arange(4.0), expected)
    exact = binom.logpmf(right.T, sizes[:, None], expected).sum(axis=0)
    assert logs[0] - logs[1] == pytest.approx(exact[0] - exact[1], abs=1e-3)


def test_misfit_keeps_a_slight_bend_from_growing_into_certainty():
    shares, abilities = np.array([0.3, 0.55, 0.7]), np.array([-1.0, 0, 1])
    curves = np.column_stack([shares, [0.3, 0.5, 0.7]])
    sizes = np.full(3, 1e4)
    logs = curve_logs(shares[None] * sizes, sizes, abilities, curves)
    assert 0 < logs[0] - logs[1] < 2


def test_laplaces_evidence_matches_a_plain_average_over_the_prior():
    counts, abilities = np.array([[9.0, 3, 7, 1], [6, 8, 7, 2], [2, 9, 7, 0]]), np.array([-1.0, 0, 1.2])
    among, sds, offsets = (
        np.array([True, True, False, True]),
        np.array([0.8, 0.4, 0.15]),
        np.array([0, 0.7, 0, 0]),
    )
    precisions = np.diag(sds**-2)
    found = likelihood.choice_evidence(counts[None], among[None], abilities[None], precisions, offsets)
    draws = np.random.default_rng(0).normal(0, sds, (100_000, 3, 3))
    logits = draws @ np.array([np.ones(3), abilities, (abilities**2 - 1) / 2]) + offsets[among, None]
    logs = (log_softmax(logits, axis=1) * counts[:, among].T).sum(axis=(1, 2))
    assert found.evidence[0] == pytest.approx(logsumexp(logs, b=1 / len(logs)), abs=0.15)


def test_an_item_takes_no_part_in_its_own_strata():
    responses = sound_class(200, 8)
    layout = Layout(responses.items, blank_option=False)
    curves = layout.softmax(np.outer(layout.points, strata.NODES))[0]
    changed = responses.codes.copy()
    changed[:, 0] = 3 - changed[:, 0]
    first, second = (
        strata.stratify(strata.OptionCurves(layout, curves), strata.draw_sample(c, layout.n_options))
        for c in (responses.codes, changed)
    )
    np.testing.assert_array_equal(first.counts[0], second.counts[0, :, ::-1])
    np.testing.assert_allclose(first.densities[0], second.densities[0], atol=1e-5)
    assert not np.array_equal(first.counts[1], second.counts[1])


def test_the_sample_caps_common_items_and_keeps_every_answer_to_a_rare_one(monkeypatch):
    monkeypatch.setattr(strata, "_MOST_ANSWERS", 100)
    codes = np.zeros((9000, 2), dtype=np.int8)
    codes[60:, 1] = -5
    sample = strata.draw_sample(codes, np.array([2, 2]))
    assert np.add.reduceat(1 * (sample.answers.choice >= 0), sample.answers.first_place[:-1]).tolist() == [
        100,
        60,
    ]
    assert len(sample.codes) < 3000


def test_an_offset_far_from_thousands_of_answers_only_costs_its_prior():
    abilities = np.linspace(-2.5, 1.2, 9)[None]
    second = 1000 / (1 + np.exp(abilities))
    counts, both = np.stack([1000 - second, second], axis=2), np.ones((1, 2), dtype=bool)
    precisions = np.diag(np.array([0.3, 0.15, 0.15]) ** -2)
    plain, offset = (
        likelihood.choice_evidence(counts, both, abilities, precisions, np.array([0, lead])).evidence[0]
        for lead in (0, 3.0)
    )
    assert plain - offset == pytest.approx(3**2 / (2 * 2 * 0.3**2), rel=0.1)


@pytest.mark.parametrize(("n_persons", "least", "most"), [(16, 0.2, 0.45), (10_000, 0.04, 0.08)])
def test_the_strongest_people_are_a_third_of_a_class_and_a_twentieth_of_a_crowd(n_persons, least, most):
    responses = hard_class(n_persons, 0.5)
    layout = Layout(responses.items, blank_option=False)
    curves = strata.OptionCurves(layout, layout.softmax(np.outer(layout.points, strata.NODES))[0])
    counted = strata.stratify(curves, strata.draw_sample(responses.codes, layout.n_options))
    sizes = [counted.choices_of_strongest(item).sum() for item in range(25)]
    assert least < np.mean(sizes) / n_persons < most
