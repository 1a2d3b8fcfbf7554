"""Populations and anchors. The full study, over many seeds, is benchmarks/scores.py."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from curves.simulated import cohort, columns, kinds, truth, two_forms

import foilscope as fs
from foilscope.curves.anchors import extend_bank
from foilscope.responses import Missing

TRUE = truth("guessing", 21, n_items=40)


def forms(drifts=None, n_persons=1_000):
    """Q1 to Q25 for people of mean 0, and Q16 to Q40 for people of mean 0.8."""
    return two_forms(cohort(TRUE, n_persons, 0, 1), cohort(TRUE, n_persons, 0.8, 2, drifts), 10)


@pytest.fixture(scope="module")
def saved():
    return fs.fit_curves(forms()[0])


@pytest.mark.parametrize("method", ["marginal", "nominal"])
def test_forms_get_their_own_populations_unasked(method):
    curves = fs.fit_curves(forms()[2], method)
    table = curves.populations
    assert table["n"].to_dict() == {"1": 1_000, "2": 1_000}
    assert table["effect_size"].tolist() == pytest.approx([0, 0.8], abs=0.1)
    assert 0.05 < table["effect_size_se"].iloc[1] < 0.09
    assert table["mean"].mean() == pytest.approx(0, abs=1e-6)
    assert (table["sd"] ** 2 + table["mean"] ** 2).mean() == pytest.approx(1)
    assert "populations" in curves.tables()


def test_a_chain_of_booklets_keeps_its_gaps(shared):
    folder = shared / "cases" / "grading"
    responses = fs.read(folder / "linked-booklets.csv", key=folder / "linked-booklets.key.csv", group="grade")
    means = fs.fit_curves(responses, group="grade").populations["mean"]
    assert means.to_dict() == pytest.approx({"3": -1.05, "4": -0.5, "5": 0.05, "6": 0.47, "7": 1.03}, abs=0.1)


def test_real_cohorts_keep_the_gap_that_they_show_on_all_items(swesat):
    """Left to the prior's pull on the populations, the gap comes out a tenth short."""
    ratios = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        items = rng.permutation(80)
        strong = columns(swesat, items[60:]).sum_scores + rng.normal(0, 4.5, swesat.n_persons) > 9
        cohorts = (
            columns(swesat, items[:60]).take(np.flatnonzero(side)[:1_000]) for side in (~strong, strong)
        )
        pooled = two_forms(*cohorts, 10)[2]
        splines, lines = (
            fs.fit_curves(pooled, m).populations["effect_size"].iloc[1] for m in ("marginal", "nominal")
        )
        ratios.append(splines / lines)
    assert np.mean(ratios) == pytest.approx(1, abs=0.07)


def test_groups_that_cross_forms_are_reported_and_the_link_holds():
    pooled = forms()[2]
    mixed = np.where((np.arange(2_000) % 4 == 0) ^ (np.arange(2_000) >= 1_000), "10", "9")
    table = fs.fit_curves(replace(pooled, people=pd.DataFrame({"year": mixed})), group="year").populations
    assert list(table.index) == ["9", "10"]
    assert table["mean"].diff().iloc[1] == pytest.approx(0.4 / np.sqrt(1.16), abs=0.1)


def test_a_score_does_not_depend_on_the_group():
    whole = forms(n_persons=200)[3]
    whole.codes[-1] = whole.codes[0]
    scores = fs.fit_curves(whole, group="cohort").scores
    assert scores["theta"].iloc[0] == scores["theta"].iloc[-1]


def test_a_group_of_two_is_not_reported():
    whole = forms(n_persons=100)[3]
    whole.people.loc[:1, "cohort"] = "0"
    table = fs.fit_curves(whole, group="cohort").populations
    assert table["n"].to_dict() == {"1": 98, "2": 100}
    assert table["effect_size"]["1"] == 0


def test_routes_of_a_multistage_test_are_no_populations():
    responses = cohort(TRUE, 1_000, 0, 3)
    high = (responses.codes[:, :10] == 0).sum(axis=1) > 5
    responses.codes[high, 10:25] = responses.codes[~high, 25:] = Missing.NOT_SHOWN
    assert len(fs.fit_curves(responses).populations) == 1


def test_forms_with_no_common_item_are_taken_as_equal():
    apart = two_forms(cohort(TRUE, 100, 0, 1), cohort(TRUE, 100, 0.8, 2), 0)[2]
    curves = fs.fit_curves(apart, group="cohort")
    assert list(curves.populations.index) == ["(all)"]
    assert "unlinked" in kinds(curves)


def test_an_anchor_carries_its_scale(saved):
    curves = fs.fit_curves(forms()[1], anchor=saved)
    row = curves.populations.iloc[0]
    assert row["mean_low"] < 0.8 < row["mean_high"] < row["mean_low"] + 0.3
    assert row["sd"] == pytest.approx(1, abs=0.15)
    assert curves.anchors["held"].tolist() == [True] * 10
    shared = list(curves.anchors.index)
    pd.testing.assert_frame_equal(curves.probabilities().loc[shared], saved.probabilities().loc[shared])


def test_an_anchor_that_drifted_is_set_free(saved):
    curves = fs.fit_curves(forms({17: -0.6, 22: -1.0})[1], anchor=saved)
    freed = curves.anchors.query("not held")
    assert freed["drift"].to_dict() == pytest.approx({"Q18": -0.6, "Q23": -1.0}, abs=0.35)
    assert curves.populations["mean"].item() == pytest.approx(0.8, abs=0.12)
    assert "anchors_drifted" in kinds(curves)


def test_anchors_that_all_move_widen_the_interval_instead(saved):
    drifts = dict(zip(range(15, 25), np.linspace(-0.8, 0.8, 10), strict=True))
    curves = fs.fit_curves(forms(drifts)[1], anchor=saved)
    assert curves.anchors["held"].all()
    assert curves.populations["mean_se"].item() > 0.14
    assert "weak_link" in kinds(curves)


def test_the_same_form_again_scores_as_the_saved_model_does(saved):
    """In any order of options, though a small class leaves some unchosen."""
    small = columns(cohort(TRUE, 12, 2, 4), range(25))
    items = [
        replace(
            item,
            options=tuple(label for label, n in zip(item.options, counts, strict=True) if n or label == "A")[
                ::-1
            ],
        )
        for item, counts in zip(small.items, small.counts, strict=True)
    ]
    curves = fs.fit_curves(small.conform(items), anchor=saved)
    assert curves.scores["theta"].to_numpy() == pytest.approx(saved.model.score(small)["theta"], abs=1e-6)


def test_a_bank_grows_and_anchors_a_form_that_has_none_of_the_first_items(saved):
    second = forms()[1]
    second.codes[::7, 3] = Missing.BLANK
    curves = fs.fit_curves(second, anchor=saved)
    bank = extend_bank(saved.model, curves.model)
    assert [item.name for item in bank.items] == [f"Q{number}" for number in range(1, 41)]
    assert bank.score(second.conform(bank.items))["theta"].to_numpy() == pytest.approx(
        curves.scores["theta"], abs=1e-6
    )
    third = fs.fit_curves(columns(cohort(TRUE, 1_000, 0.4, 5), range(25, 40)), anchor=bank)
    assert third.populations["mean"].item() == pytest.approx(0.4, abs=0.15)


def test_an_item_with_another_key_is_no_anchor(saved):
    new = forms(n_persons=100)[1]
    curves = fs.fit_curves(
        replace(new, items=(replace(new.items[0], key=("B",)), *new.items[1:])), anchor=saved
    )
    assert "Q16" not in curves.anchors.index
    assert "anchors_changed" in kinds(curves)


def test_unfit_anchors_are_refused(saved):
    old, new, *_ = forms(n_persons=100)
    another_test = replace(old, items=tuple(replace(item, key=("B",)) for item in old.items))
    refusals = {
        "shares no item": lambda: fs.fit_curves(columns(new, range(10, 25)), anchor=saved),
        "another key": lambda: fs.fit_curves(another_test, anchor=saved),
        "needs the marginal": lambda: fs.fit_curves(new, "cycle", anchor=saved),
        "cannot be an anchor": lambda: fs.fit_curves(new, anchor=fs.fit_curves(old, "cycle", cycles=1)),
        "must be a saved model": lambda: fs.fit_curves(new, anchor=3),
        "no person column": lambda: fs.fit_curves(new, group="year"),
    }
    for message, call in refusals.items():
        with pytest.raises(fs.InputError, match=message):
            call()


def test_an_anchor_whose_distractors_were_reordered_is_named(saved):
    new = forms()[1]
    assert "distractors_moved" not in kinds(fs.fit_curves(new, anchor=saved))
    # The anchor whose distractors differ most in popularity has its rarest and commonest exchanged.
    place = int(np.argmax([np.ptp(counts[1:]) / counts[1:].sum() for counts in new.counts[:10]]))
    rarest, *_, commonest = 1 + new.counts[place][1:].argsort()
    codes, column = new.codes.copy(), new.codes[:, place]
    codes[column == rarest, place], codes[column == commonest, place] = commonest, rarest
    curves = fs.fit_curves(replace(new, codes=codes), anchor=saved)
    assert list(curves.anchors.query("distractors_moved").index) == [new.item_names[place]]
    assert "distractors_moved" in kinds(curves)
