from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from curves.simulated import cohort, truth
from scipy import stats

import foilscope as fs
from foilscope.gains import measure_gains
from foilscope.groups import read_cells
from foilscope.responses import Marks, Missing

TRUE = truth("lines", 1, n_items=20)


def before_and_after(n_persons=120):
    """The same seed gives the same people, 0.7 abler."""
    before, after = cohort(TRUE, n_persons, -0.5, 1), cohort(TRUE, n_persons, 0.2, 1)
    people = pd.DataFrame({"when": np.repeat(["pre", "post"], n_persons), "room": list("ab") * n_persons})
    codes, persons = np.vstack([before.codes, after.codes]), before.persons.append(after.persons)
    return replace(before, codes=codes, persons=persons, people=people)


def gains_of(responses, group=None, cluster=None):
    return measure_gains(responses, read_cells(responses, group, "when", cluster, None))


def test_the_figures_follow_the_textbook():
    responses = before_and_after()
    gains, (before, after) = gains_of(responses, "room"), responses.sum_scores.reshape(2, -1)
    row, gain = gains.changes.iloc[0], after.mean() - before.mean()
    assert gains.changes["group"].tolist() == ["(all)", "a", "b"]
    assert [row["gain_low"], row["gain_high"]] == pytest.approx(
        stats.ttest_rel(after, before).confidence_interval()
    )
    assert row["normalised_gain"] == pytest.approx(gain / (20 - before.mean()))
    assert row["effect_size"] == pytest.approx(gain / np.sqrt((before.var(ddof=1) + after.var(ddof=1)) / 2))
    assert gains.means["mean"][:2].tolist() == pytest.approx([before.mean(), after.mean()])

    right = (responses.codes[:, 0] == 0).reshape(2, -1)
    item = gains.items.set_index(["item", "occasion"]).loc["Q1"]
    assert item["difficulty"].tolist() == pytest.approx(right.mean(axis=1))
    assert item["change"]["post"] == pytest.approx(np.diff(right.mean(axis=1)).item())
    assert item["item_rest"]["pre"] == pytest.approx(np.corrcoef(right[0], before - right[0])[0, 1])


def test_those_who_stay_away_make_no_gain():
    responses = before_and_after()
    responses.codes[120:] = responses.codes[:120]
    weak = np.flatnonzero(responses.sum_scores[120:] < 8) + 120
    responses.codes[weak[::2]] = Missing.BLANK
    row = gains_of(responses.take(np.setdiff1d(np.arange(240), weak[1::2]))).changes.iloc[0]
    assert (row["students"], row["n_after"], row["gain"]) == ("matched", 120 - len(weak), 0)


def test_points_and_case_weights_count():
    responses = before_and_after()
    worth, weights = np.arange(1.0, 21), np.tile(np.arange(1.0, 121), 2)
    marks = Marks(tuple(responses.item_names), worth, (responses.codes == 0) * worth)
    row = gains_of(replace(responses, marks=marks, case_weights=weights)).changes.iloc[0]
    before, after = np.average(marks.earned.sum(axis=1).reshape(2, -1), axis=1, weights=weights[:120])
    assert row["normalised_gain"] == pytest.approx((after - before) / (210 - before))


def test_clusters_that_gain_unequally_widen_the_interval():
    responses = before_and_after()
    responses.codes[120:180] = responses.codes[:60]
    responses = replace(
        responses, people=responses.people.assign(course=np.tile(np.arange(120) // 15, 2).astype(str))
    )
    plain, clustered = (gains_of(responses, cluster=name).changes.iloc[0] for name in ("", "course"))
    assert clustered["gain_high"] - clustered["gain"] > 2 * (plain["gain_high"] - plain["gain"])


def test_figures_of_under_five_people_are_left_out():
    responses = before_and_after()
    responses.codes[124:, 0] = Missing.NOT_SHOWN
    rooms = np.tile(np.where(np.arange(120) < 4, "small", "large"), 2)
    gains = gains_of(replace(responses, people=responses.people.assign(room=rooms)), "room")
    assert set(gains.means["group"]) == set(gains.changes["group"]) == {"(all)", "large"}
    assert gains.items.query("item == 'Q1'")["occasion"].tolist() == ["pre"]


def test_occasions_with_different_items_are_warned_of():
    responses = before_and_after()
    assert not gains_of(responses).notes
    responses.codes[120:, 0] = Missing.NOT_SHOWN
    assert [note.kind for note in gains_of(responses).notes] == ["occasions_differ"]


def test_an_item_on_which_every_option_is_right_has_no_row():
    responses = before_and_after()
    credited = replace(responses.items[0], key=responses.items[0].options)
    gains = gains_of(replace(responses, items=(credited, *responses.items[1:])))
    assert set(gains.items["item"]) == set(responses.item_names[1:])


@pytest.mark.parametrize(
    "settings",
    [
        {"engine": "fast"},
        {"max_dims": 0},
        {"seed": "one"},
        {"misconceptions": "all"},
        {"colour": "red"},
        {"group": "school"},
        {"occasion": "room"},
        {"order": ["pre", "post"]},
        {"names": {"Impetus": "M1"}},
        {"topics": {"Q99": "a"}},
        {"anchor": "absent.zip"},
    ],
)
def test_a_bad_setting_is_refused_before_any_fit(settings):
    with pytest.raises(fs.InputError):
        fs.analyze(before_and_after(), progress=lambda *_: pytest.fail("a fit began"), **settings)
