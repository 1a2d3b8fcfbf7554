from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import foilscope as fs
from foilscope.jackknife import mean
from foilscope.misconceptions.comparison.contrasts import fit_adjustment
from foilscope.responses import Missing, Responses
from foilscope.simulate import planted, planted_course


def with_people(found, **columns):
    return replace(found, responses=replace(found.responses, people=found.responses.people.assign(**columns)))


def test_the_planted_change_shows_and_learning_alone_is_adjusted_away(course_found):
    changes = fs.compare_misconceptions(course_found, occasion="occasion").changes
    rows = changes[changes["students"] == "all"].set_index("misconception")
    assert (rows["from"].tolist(), rows["to"].tolist()) == (["pre"] * 2, ["post"] * 2)
    assert (rows["change"] < 0).all()
    assert rows["adjusted_high"]["changed"] < 0 < rows["adjusted_high"]["steady"]
    assert rows["gain"].to_numpy() == pytest.approx(1 - rows["after"] / rows["before"])
    assert (rows["gain_low"] < rows["gain"]).all()


def test_one_sitting_is_kept_and_the_matched_give_a_paired_t_interval(course_found):
    changes = fs.compare_misconceptions(course_found, occasion="occasion", cluster="").changes
    rows = changes[changes["misconception"] == "changed"].set_index("students")
    sittings = course_found.responses.people["occasion"].to_numpy()
    wide = course_found.shares.assign(occasion=sittings).pivot(columns="occasion", values="changed")
    paired = wide.dropna()
    assert rows.loc["all", ["n_before", "n_after"]].tolist() == wide.count()[["pre", "post"]].tolist()
    assert rows["n_before"].filter(like="third").sum() == rows.loc["matched", "n_before"] == len(paired)
    interval = stats.ttest_rel(paired["post"], paired["pre"]).confidence_interval()
    assert rows.loc["matched", ["change_low", "change_high"]].tolist() == pytest.approx(list(interval))


def test_two_groups_give_welchs_interval(course_found):
    first = course_found.responses.people["course"].isin(["1", "2", "3"]).to_numpy()
    halves = with_people(course_found, half=np.where(first, "a", "b"))
    compared = fs.compare_misconceptions(halves, group="half", occasion="occasion", cluster="")
    differences = compared.differences
    pre, shares = (halves.responses.people["occasion"] == "pre").to_numpy(), halves.shares["changed"]
    shares = shares.astype(float)
    interval = stats.ttest_ind(
        shares[pre & ~first], shares[pre & first], equal_var=False
    ).confidence_interval()
    assert differences.loc[0, ["group", "versus", "occasion"]].tolist() == ["b", "a", "pre"]
    assert differences.loc[0, ["difference_low", "difference_high"]].tolist() == pytest.approx(list(interval))
    change = compared.changes.query("misconception == 'changed' and students == 'matched'").set_index("group")
    assert differences["difference"][2] == pytest.approx(change["change"]["b"] - change["change"]["a"])


def test_dropouts_make_no_headline_change():
    course = planted_course(3000, change=0, learning=0, dropout=0.3, n_misconceptions=1, n_items=12)
    compared = fs.compare_misconceptions(fs.find_misconceptions(course.responses), occasion="occasion")
    (row,) = compared.headline.itertuples()
    assert compared.changes.query("students == 'all'")["change_high"].item() < 0
    assert row.change_low < 0 < row.change_high
    assert "among the 2,100 people with both sittings, of 3,000" in repr(compared)
    assert f"{row.change:+.3f} (" in repr(compared)


def test_where_few_ids_pair_up_the_headline_is_of_all(course_found):
    responses = course_found.responses
    kept = responses.people["course"].to_numpy() == "1"
    ids = pd.Index(np.where(kept, responses.persons, [f"row {row}" for row in range(len(kept))]))
    found = replace(course_found, responses=replace(responses, persons=ids))
    compared = fs.compare_misconceptions(found, group="course", occasion="occasion")
    assert (compared.headline["students"] == "matched").equals(compared.headline["group"] == "1")
    assert len(compared.headline) == 2 * 9
    assert "had both sittings; in 1, among those with both." in compared.basis[0]


def test_adjusted_differences_cover_when_the_groups_scores_differ():
    rng, group, person = np.random.default_rng(0), np.arange(400) % 2, np.arange(400)
    score = 0.15 * rng.standard_normal(400) + 0.25 * group
    values = score[:, None] ** 2 + 0.2 * rng.standard_normal((400, 1000))
    fit = fit_adjustment(values, score, group, person)
    one, two = (mean(fit.applied(values)[group == g], person[group == g]) for g in (0, 1))
    _, low, high = (one - two).interval(fit.variance(fit.mean_terms(group == 0) - fit.mean_terms(group == 1)))
    assert (low * high < 0).mean() == pytest.approx(0.95, abs=0.02)


def test_groups_that_are_the_clusters_have_intervals_of_their_own(course_found):
    both, unclustered, ungrouped = (
        fs.compare_misconceptions(
            course_found, occasion="occasion", **{"cluster": ""} | dict.fromkeys(roles, "course")
        )
        for roles in (["group", "cluster"], ["group"], ["cluster"])
    )
    everyone, low = both.changes["group"] == "(all)", both.changes["change_low"]
    assert low[everyone].tolist() == pytest.approx(ungrouped.changes["change_low"].tolist())
    assert low[everyone].tolist() != pytest.approx(unclustered.changes["change_low"][everyone].tolist())
    assert low[~everyone].equals(unclustered.changes["change_low"][~everyone])
    assert set(both.differences["versus"]) == {"(the rest)"}
    assert f"{both.headline['adjusted_low'][0]:+.3f} to" in repr(both)


def test_a_group_within_one_cluster_has_no_interval(course_found):
    people = course_found.responses.people
    people = people.assign(method=np.where(people["course"] == "1", "new", "old"))
    found = replace(course_found, responses=replace(course_found.responses, people=people))
    compared = fs.compare_misconceptions(found, group="method", cluster="course")
    assert compared.levels["share_low"].isna().tolist() == (compared.levels["group"] == "new").tolist()
    assert [note.kind for note in compared.notes] == ["one_cluster"]


def test_recurrence_tells_where_a_misconception_is_at_work():
    held = planted(600, n_misconceptions=1, sizes=(5, 5), strength=(1.8, 2.2))
    rng, items = np.random.default_rng(0), held.responses.items
    # Shuffling each item's answers among people of one total score keeps ability and removes the rest.
    free = (
        pd.DataFrame(held.responses.codes).groupby(held.responses.sum_scores // 3).transform(rng.permutation)
    )
    both = Responses.from_codes(np.r_[held.responses.codes, free, held.responses.codes[:3, ::-1]], items)
    people = pd.DataFrame({"college": np.repeat(["held", "free", "tiny"], [600, 600, 3])})
    compared = fs.compare_misconceptions(
        fs.find_misconceptions(replace(both, people=people)), group="college"
    )
    verdicts = compared.recurrence.set_index("group")["verdict"].to_dict()
    assert verdicts == {"held": "recurs", "free": "absent", "tiny": "cannot tell"}
    assert compared.levels.set_index("group")["share"].isna()["tiny"]


def test_sittings_without_common_ids_and_rows_without_a_group(course_found):
    responses = course_found.responses
    anonymous = replace(responses, persons=pd.RangeIndex(responses.n_persons).astype(str))
    found = with_people(
        replace(course_found, responses=anonymous), course=responses.people["course"].replace("1", "")
    )
    compared = fs.compare_misconceptions(found, group="course", occasion="occasion", cluster="")
    assert [note.kind for note in compared.notes] == ["empty_cells", "unmatched"]
    assert compared.groups == list("2345678")


def test_with_nothing_found_the_tables_are_empty():
    responses = fs.simulate.planted_course(80, n_misconceptions=0).responses
    compared = fs.compare_misconceptions(fs.find_misconceptions(responses), occasion="occasion")
    assert [len(table) for table in compared.tables().values()] == [0, 0, 0, 0]
    assert "no misconception to compare" in repr(compared)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "needs a group column"),
        ({"group": "college"}, "no person column college"),
        ({"group": "course", "occasion": "course"}, "cannot be both"),
        ({"occasion": "occasion", "order": ["pre"]}, "each occasion once"),
        ({"group": "same"}, "has 1 different"),
    ],
)
def test_refusals(course_found, arguments, cause):
    with pytest.raises(fs.InputError, match=cause):
        fs.compare_misconceptions(with_people(course_found, same="x"), **arguments)


def test_a_change_allows_for_a_course_column_unasked(course_found):
    unasked, asked, undone = (
        fs.compare_misconceptions(course_found, occasion="occasion", cluster=name)
        for name in (None, "course", "")
    )
    assert (unasked.cluster, undone.cluster) == ("course", None)
    pd.testing.assert_frame_equal(unasked.changes, asked.changes)
    assert not unasked.changes["change_low"].equals(undone.changes["change_low"])
    assert "clustered" in [note.kind for note in unasked.notes]


def test_a_misconception_that_vanishes_has_a_gain_of_one(course_found):
    scores = course_found.person_scores.copy()
    scores.loc[(course_found.responses.people["occasion"] == "post").to_numpy(), "changed_share"] = 0
    compared = fs.compare_misconceptions(replace(course_found, person_scores=scores), occasion="occasion")
    changes = compared.changes.query("misconception == 'changed'")
    assert (changes["after"] == 0).all()
    assert (changes["gain"] == 1).all()


def test_thirds_go_by_the_other_items_and_are_not_adjusted(course_found):
    changes = fs.compare_misconceptions(course_found, occasion="occasion").changes
    thirds = changes[(changes["misconception"] == "changed") & changes["students"].str.endswith("third")]
    assert thirds["adjusted"].isna().all()

    responses = course_found.responses
    its_items = course_found.options.query("misconception == 'changed'")["item"]
    is_right = responses.codes == [item.is_key.argmax() for item in responses.items]
    scores = is_right[:, ~np.isin(responses.item_names, its_items)].sum(axis=1)
    table = course_found.shares.assign(score=scores)
    is_pre = (responses.people["occasion"] == "pre").to_numpy()
    first = table[is_pre & table.index.duplicated(keep=False)]
    third = 3 * (first["score"].rank() - 0.5) // len(first)
    assert thirds["before"].tolist() == pytest.approx(first["changed"].groupby(third).mean().tolist())


def test_a_long_comparison_prints_every_misconception_for_everyone(course_found):
    compared = fs.compare_misconceptions(course_found, group="course", occasion="occasion")
    long = replace(compared, headline=pd.concat([compared.headline] * 2))
    assert set(compared._summary()[1]["group"]) == {"(all)", *compared.groups}
    assert set(long._summary()[1]["group"]) == {"(all)"}


def test_a_student_who_skipped_the_items_once_is_not_among_the_matched(course_found):
    scores = course_found.person_scores.copy()
    scores.loc[np.arange(len(scores)) % 7 == 0, "changed_share"] = np.nan
    compared = fs.compare_misconceptions(replace(course_found, person_scores=scores), occasion="occasion")
    counts = compared.headline.set_index("misconception")
    assert counts["n_before"].tolist() == counts["n_after"].tolist()
    assert counts["n_before"]["changed"] < counts["n_before"]["steady"]


@pytest.mark.usefixtures("short_search")
@pytest.mark.parametrize("n_other_items", [0, 1, 2])
def test_thirds_need_other_items_enough_to_cut_them_by(n_other_items):
    responses = planted_course(80, n_misconceptions=0, n_items=8).responses
    its_items = responses.items[: 8 - n_other_items]
    known = {"all": [(item.name, item.options[item.is_key.argmin()]) for item in its_items]}
    compared = fs.compare_misconceptions(fs.find_misconceptions(responses, known=known), occasion="occasion")
    thirds = (
        compared.changes.query("misconception == 'all'").set_index("students").filter(like="third", axis=0)
    )
    has_thirds = n_other_items == 2
    assert thirds["n_before"].sum() == 80 * has_thirds
    assert thirds["gain"].notna().tolist() == [has_thirds] * 3
    assert len(fs.plots.gain_by_band(compared, "all").layout.yaxis.ticktext) == 1 + 3 * has_thirds


def test_someone_who_was_shown_no_other_item_is_in_no_third(course_found):
    responses = course_found.responses
    is_other = ~np.isin(
        responses.item_names, course_found.options.query("misconception == 'changed'")["item"]
    )
    codes = responses.codes.copy()
    codes[::4, is_other] = Missing.NOT_SHOWN
    found = replace(course_found, responses=replace(responses, codes=codes))
    changes = fs.compare_misconceptions(found, occasion="occasion").changes
    sizes = changes.query("misconception == 'changed'").set_index("students")["n_before"]
    assert sizes.filter(like="third").sum() == pytest.approx(0.75 * sizes["matched"], rel=0.05)
