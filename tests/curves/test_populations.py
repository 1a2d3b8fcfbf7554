"""Who is put in which population."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from curves.simulated import cohort, truth

import foilscope as fs
from foilscope.curves.populations import find_membership
from foilscope.responses import Missing, Responses

TRUE = truth("lines", 22, n_items=120)


def on_forms(sizes, means=0):
    """Classes of these sizes and means. All see the first 15 items, and each one more item of its own."""
    classes = zip(sizes, np.broadcast_to(means, len(sizes)), strict=True)
    cohorts = [cohort(TRUE, size, mean, seed) for seed, (size, mean) in enumerate(classes)]
    for number, responses in enumerate(cohorts):
        is_shown = (np.arange(120) < 15) | (np.arange(120) == 15 + number)
        responses.codes[:, ~is_shown] = Missing.NOT_SHOWN
    return Responses.from_codes(np.vstack([responses.codes for responses in cohorts]), cohorts[0].items)


def with_column(responses, name, values):
    return replace(responses, people=pd.DataFrame({name: np.asarray(values).astype(str)}))


def labels(responses, group=None):
    return find_membership(responses, group, None).labels


def test_people_who_missed_a_page_join_the_nearest_form():
    responses = on_forms([50, 50])
    responses.codes[-3:, :5] = Missing.NOT_SHOWN
    assert np.bincount(find_membership(responses, None, None).members).tolist() == [50, 50]


def test_a_few_common_draws_from_an_item_bank_are_no_forms():
    assert labels(on_forms([10, 10, *[2] * 40])) == ["(all)"]


def test_two_small_classes_that_lie_apart_are_not_taken_for_routes():
    """Among 30 classes of ten, some two are often far apart."""
    for seed in range(4):
        means = np.random.default_rng(seed).normal(0, 0.7, 30)
        assert len(labels(on_forms([10] * 30, means))) == 30


def test_forms_are_named_by_a_column_that_tells_them_apart():
    responses = on_forms([30, 30])
    assert labels(responses) == ["form 1", "form 2"]
    assert labels(with_column(responses, "version", ["red"] * 30 + ["blue"] * 30)) == ["red", "blue"]


def test_pooled_files_are_populations_in_the_order_given():
    responses = with_column(on_forms([60]), "file", ["spring"] * 30 + ["autumn"] * 30)
    assert labels(responses) == ["spring", "autumn"]


def test_the_number_of_populations_is_limited():
    assert labels(on_forms([8] * 101)) == ["(all)"]
    responses = on_forms([101] * 4)
    assert labels(with_column(responses, "file", np.arange(404))) == [f"form {n}" for n in (1, 2, 3, 4)]
    with pytest.raises(fs.InputError, match="the limit is 100"):
        labels(with_column(responses, "school", np.arange(404)), "school")
    schools = with_column(responses, "school", np.arange(404) % 80)
    assert len(find_membership(schools, "school", None).reported) == 80


def test_a_saved_model_links_forms_that_share_no_item():
    responses = on_forms([30, 30])
    responses.codes[:30, :8] = responses.codes[30:, 8:15] = Missing.NOT_SHOWN
    assert labels(responses) == ["(all)"]
    assert find_membership(responses, None, anchors=np.arange(120) < 15).labels == ["form 1", "form 2"]


def test_a_group_of_five_like_people_keeps_a_spread():
    responses = cohort(truth("lines", 22, n_items=15), 200, 0, 1)
    middling = np.flatnonzero(responses.sum_scores == np.median(responses.sum_scores))[:5]
    responses = with_column(responses, "class", np.isin(np.arange(200), middling))
    assert fs.fit_curves(responses, group="class").populations["sd"]["True"] > 0.3
