from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import foilscope as fs
from foilscope import demo
from foilscope.errors import NotApplicable
from foilscope.misconceptions import sample
from foilscope.responses import Item, Missing, Responses
from foilscope.simulate import match_planted, planted, planted_course
from foilscope.simulate.wrong_rule import class_with_rule


def test_planted_sets_are_found_with_their_slopes(truth, found, option_sets):
    assert match_planted(truth.sets, list(option_sets(found).values())) == (4, 0)
    assert found.summary["misconception"].tolist() == ["M1", "M2", "M3", "M4"]
    assert found.summary["evidence"].is_monotonic_decreasing
    # The true slopes are drawn from 0.9 to 1.6, and a set's mean has a standard error of about 0.1.
    assert found.summary["slope"].between(0.8, 1.8).all()
    assert found.summary["slope"].mean() == pytest.approx(1.25, abs=0.2)
    assert (found.options["slope_low"] > 0).all()
    assert (found.summary["probability"] > 0.95).all()
    assert found.lookalikes.empty


def test_a_few_hundred_people_are_enough_for_most(option_sets):
    totals = np.zeros(2)
    for seed in range(4):
        truth = planted(300, seed=seed)
        totals += match_planted(
            truth.sets, list(option_sets(fs.find_misconceptions(truth.responses)).values())
        )
    assert totals[0] >= 20
    assert totals[1] <= 1


@pytest.mark.parametrize(
    "design",
    [{"correlation": 0.5}, {"doubled": 1, "n_topics": 3}, {"overlap": 0.3, "seen": 0.7}],
    ids=str,
)
def test_harder_designs_are_resolved_with_enough_people(design, option_sets):
    truth = planted(1500, seed=1, **design)
    sets = option_sets(fs.find_misconceptions(truth.responses))
    n_found, n_false = match_planted(truth.sets, list(sets.values()))
    assert (n_found >= 7, n_false) == (True, 0)


def test_the_demos_misconceptions_are_found(option_sets):
    sets = option_sets(fs.find_misconceptions(demo.demo_responses()))
    assert match_planted(list(demo.planted().values()), list(sets.values())) == (5, 0)


def test_rotation_finds_nothing_that_sparse_misses(option_sets):
    responses = planted(2000, seed=2, n_misconceptions=4, sizes=(4, 6)).responses
    rotation, sparse = (
        list(option_sets(fs.find_misconceptions(responses, method)).values())
        for method in ("rotation", "sparse")
    )
    assert len(rotation) == 4
    assert match_planted(rotation, sparse) == (4, 0)


@pytest.mark.parametrize("n_persons", [100, 1500])
@pytest.mark.parametrize("design", [{}, {"guessing": 0.25, "skew": 1.5}, {"careless": 0.1}], ids=str)
def test_nothing_is_reported_where_nothing_is_planted(design, n_persons):
    found = fs.find_misconceptions(planted(n_persons, seed=5, n_misconceptions=0, **design).responses)
    assert found.options.empty
    assert found.scores.shape == (n_persons, 0)
    assert [note.kind for note in found.notes] == ["nothing_found"]


@pytest.mark.parametrize(
    ("design", "kind"),
    [
        ({"n_topics": 3}, "topic"),
        ({"n_linked": 3}, "linked items"),
        ({"letter_liking": 0.5}, "letter preference"),
        ({"copied": 0.2}, "similar sheets"),
        ({"copied": 0.15, "fidelity": 0.7, "n_sources": 2}, "similar sheets"),
    ],
    ids=str,
)
def test_lookalikes_are_reported_apart(design, kind):
    found = fs.find_misconceptions(planted(600, seed=2, n_misconceptions=0, **design).responses)
    assert found.options.empty
    assert found.lookalikes["kind"].mode()[0] == kind


@pytest.mark.parametrize("seed", [7700, 7701, 7704])
def test_a_few_copies_of_a_strong_students_sheet_are_no_misconception(seed):
    assert fs.find_misconceptions(
        planted(100, seed=seed, n_misconceptions=0, copied=0.2).responses
    ).options.empty


def test_random_answers_when_time_runs_out_are_no_misconception():
    rng, responses = np.random.default_rng(0), planted(2000, n_misconceptions=0).responses
    stop = np.where(rng.random((2000, 1)) < 0.25, rng.integers(18, 30, (2000, 1)), 30)
    codes = np.where(np.arange(30) >= stop, rng.integers(5, size=(2000, 30)), responses.codes)
    found = fs.find_misconceptions(Responses.from_codes(codes, responses.items))
    assert found.options.empty
    assert "filled endings" in found.lookalikes["kind"].tolist()


def test_repeated_sheets_add_no_evidence_and_are_listed_only_in_a_person_table(truth, found):
    weakest = np.argsort(truth.responses.sum_scores)[:40]
    rows = np.r_[np.arange(900), weakest, weakest]
    persons = pd.Index([f"Student {row}" for row in range(len(rows))], name="person")
    copied = fs.find_misconceptions(replace(truth.responses.take(rows), persons=persons))
    groups = copied.sheet_groups.to_numpy()
    assert (groups[900:940] == groups[weakest]).all()
    assert 120 <= np.count_nonzero(groups) <= 124
    assert copied.summary["evidence"].sum() < 1.1 * found.summary["evidence"].sum()
    naming = {name for name, table in copied.tables().items() if "Student" in table.to_csv()}
    assert naming == {"misconception_scores", "similar_sheets", "similar_pairs"}


def test_a_second_sitting_that_repeats_the_first_is_no_new_evidence(truth, found):
    twice = fs.find_misconceptions(truth.responses.take(np.tile(np.arange(900), 2)))
    assert not twice.sheet_groups.any()
    assert twice.summary["evidence"].sum() == pytest.approx(found.summary["evidence"].sum(), rel=0.15)


def test_an_independent_second_sitting_is(option_sets):
    both = planted_course(400, seed=0, n_misconceptions=1, sizes=(5, 5), change=0, learning=0).responses
    one, two = (fs.find_misconceptions(r).summary["evidence"][0] for r in (both.take(slice(400)), both))
    assert two > 1.25 * one


def test_row_order_changes_nothing(truth, found):
    order = np.random.default_rng(0).permutation(900)
    shuffled = fs.find_misconceptions(truth.responses.take(order))
    pd.testing.assert_frame_equal(shuffled.summary, found.summary)
    pd.testing.assert_frame_equal(shuffled.leads, found.leads)
    pd.testing.assert_frame_equal(shuffled.scores, found.scores.iloc[order])


def test_the_order_of_options_changes_no_conclusion(truth, found, option_sets):
    items = [replace(item, options=item.options[::-1]) for item in truth.responses.items]
    turned = fs.find_misconceptions(truth.responses.conform(items))
    assert option_sets(turned) == option_sets(found)
    assert turned.summary["evidence"].to_numpy() == pytest.approx(found.summary["evidence"])


def test_a_misconception_that_happens_to_lie_on_one_letter_is_no_liking_for_it(option_sets):
    responses, rule, _ = class_with_rule(600, n_rule_items=6, one_letter=True)
    assert list(option_sets(fs.find_misconceptions(responses)).values()) == [rule]


@pytest.mark.parametrize(
    "design",
    [
        {"n_rule_items": 10},
        {"n_rule_items": 6, "n_items": 12},
        {"n_rule_items": 10, "share": 0.65},
        {"n_rule_items": 6, "link": 0.7},
    ],
    ids=str,
)
def test_a_strong_rule_is_not_taken_for_ability_and_its_holders_are_known(design, option_sets):
    responses, rule, holds = class_with_rule(600, **design)
    found = fs.find_misconceptions(responses)
    chances = found.holders["M1"].to_numpy()
    assert list(option_sets(found).values()) == [rule]
    assert found.summary["holders"][0] == pytest.approx(holds.mean(), abs=0.04)
    assert ((chances - holds) ** 2).mean() < 0.03
    assert not found.sheet_groups.any()


@pytest.mark.parametrize(
    ("wording", "n_items", "name"),
    [
        ("None of the above", 5, '"none of the above"'),
        ("a much longer answer than the rest", 24, "the longest option"),
    ],
)
def test_a_liking_for_a_kind_of_option_is_reported_apart(wording, n_items, name):
    rng, n_persons = np.random.default_rng(0), 1000
    key, liked = rng.integers(4, size=24), np.zeros((24, 4))
    liked[rng.permutation(24)[:n_items], rng.integers(4, size=n_items)] = 1
    ability, liking = rng.standard_normal((2, n_persons, 1))
    knows = rng.random((n_persons, 24)) < expit(1.2 * ability - rng.normal(0.5, 0.8, 24))
    picked = (2 * liking[:, :, None] * liked + rng.gumbel(size=(n_persons, 24, 4))).argmax(axis=2)
    items = [
        Item(
            f"Q{i}",
            tuple("ABCD"),
            ("ABCD"[key[i]],),
            texts=tuple(wording if on else f"t{c}" for c, on in enumerate(own)),
        )
        for i, own in enumerate(liked)
    ]
    found = fs.find_misconceptions(Responses.from_codes(np.where(knows, key, picked), items))
    assert found.options.empty
    assert name in found.lookalikes["options"].tolist()


def test_what_misses_the_bar_is_a_lead(truth):
    found = fs.find_misconceptions(truth.responses.take(slice(110)))
    assert list(found.leads) == [*found.options, "probability"]
    assert len(found.leads)
    assert found.leads["probability"].between(0.1, 0.6, inclusive="left").all()
    assert (found.leads.groupby("misconception")["item"].nunique() >= 3).all()


def test_a_class_of_thirty_has_common_errors_that_can_be_counted_by_hand(truth):
    few = truth.responses.take(slice(30))
    errors, frame = fs.find_misconceptions(few).common_errors, few.to_frame()
    wrong = frame != pd.Series({name: key[0] for name, key in few.key.items()})
    assert errors["share"].is_monotonic_decreasing
    assert errors["share"][0] == max(frame[item][wrong[item]].value_counts().max() for item in frame) / 30
    for row in errors.itertuples():
        assert row.share == pytest.approx((frame[row.item] == row.option).mean())
        assert row.share_of_errors == pytest.approx(
            (frame[row.item] == row.option).sum() / wrong[row.item].sum()
        )


def test_another_versions_key_is_no_misconception():
    responses = planted(300, n_misconceptions=0).responses
    codes = responses.codes.copy()
    codes[:100] = codes[:100, np.random.default_rng(0).permutation(30)]
    assert fs.find_misconceptions(replace(responses, codes=codes)).options.empty


def test_a_code_for_blanks_read_as_an_option_is_no_misconception():
    rng, responses = np.random.default_rng(0), planted(2000, n_misconceptions=0).responses
    blank = rng.random((2000, 30)) < 0.01
    blank[:, [11, 20, 29]] |= (rng.random((2000, 1)) < 0.1) & (rng.random((2000, 3)) < 0.5)
    items = [replace(item, options=(*item.options, "8")) for item in responses.items]
    found = fs.find_misconceptions(Responses.from_codes(np.where(blank, 5, responses.codes), items))
    assert found.options.empty
    assert set(found.lookalikes["kind"]) == {"letter preference"}


def test_stability_falls_with_the_evidence(truth, found):
    fewer = fs.find_misconceptions(truth.responses.take(slice(160))).summary
    assert found.summary["stability"].min() > 0.9
    assert fewer["stability"].min() < 0.85


def test_a_lone_strong_misconception_of_three_options_is_stable():
    responses = planted(1000, n_misconceptions=1, sizes=(3, 3), strength=(1.5, 1.5)).responses
    assert fs.find_misconceptions(responses).summary["stability"][0] > 0.9


def test_more_people_could_detect_less():
    few, many = (
        fs.find_misconceptions(planted(n, n_misconceptions=0).responses).detectable for n in (200, 2000)
    )
    assert (many["least_slope"] < few["least_slope"]).all()
    assert many["people_needed"].to_numpy() == pytest.approx(few["people_needed"], rel=0.3)


def test_a_large_file_is_searched_in_a_sample_and_scored_in_full(truth, option_sets, monkeypatch):
    monkeypatch.setattr(sample, "MOST_PEOPLE", 800)
    found = fs.find_misconceptions(truth.responses)
    assert match_planted(truth.sets, list(option_sets(found).values())) == (4, 0)
    assert found.scores.notna().all(axis=None)
    assert [note.kind for note in found.notes] == ["sampled"]
    pd.testing.assert_frame_equal(fs.find_misconceptions(truth.responses, seed=1).options, found.options)


def test_more_people_are_drawn_where_each_sees_few_items(monkeypatch):
    monkeypatch.setattr(sample, "MOST_PEOPLE", 100)
    answers, persons = np.zeros((400, 40), dtype=np.int8), pd.RangeIndex(400)
    for n_seen, n_drawn in ((40, 100), (20, 100), (10, 160), (4, 250)):
        answers[:, n_seen:] = -1
        rows, told = sample.usable_rows(answers, persons)
        assert len(rows) == told == n_drawn


def test_awkward_items_and_people_are_coped_with(truth, option_sets):
    rng, responses = np.random.default_rng(0), truth.responses
    many = tuple(f"o{c}" for c in range(25))
    extra = {
        Item("all right", ("A", "B"), ("A",)): np.zeros(900),
        Item("all wrong", ("A", "B"), ("A",)): np.ones(900),
        Item("unseen", ("A", "B"), ("A",)): np.full(900, Missing.NOT_SHOWN),
        Item("no key", ("A", "B")): rng.integers(2, size=900),
        Item("two keys", ("A", "B", "C", "D"), ("A", "C")): rng.integers(3, size=900),
        Item("many", many, ("o3",)): rng.integers(25, size=900),
    }
    codes = np.column_stack([responses.codes, *extra.values()])
    codes[0] = Missing.BLANK
    found = fs.find_misconceptions(Responses.from_codes(codes, [*responses.items, *extra]))
    assert match_planted(truth.sets, list(option_sets(found).values())) == (4, 0)
    assert found.scores.iloc[0].isna().all()
    assert found.scores.iloc[1:].notna().all(axis=None)


@pytest.mark.parametrize("method", ["sparse", "rotation"])
@pytest.mark.parametrize(
    ("n_persons", "n_items", "n_options"), [(30, 3, 4), (3, 20, 5), (200, 2, 3), (300, 20, 2)]
)
def test_tiny_tests_report_nothing(method, n_persons, n_items, n_options):
    responses = planted(n_persons, n_items=n_items, n_options=n_options, n_misconceptions=0).responses
    found = fs.find_misconceptions(responses, method)
    assert found.options.empty
    assert "No misconception was found" in repr(found)


def test_refusals(truth):
    responses = truth.responses
    with pytest.raises(NotApplicable, match="needs a key"):
        fs.find_misconceptions(replace(responses, items=tuple(replace(i, key=()) for i in responses.items)))
    with pytest.raises(NotApplicable, match="two people"):
        fs.find_misconceptions(responses.take(slice(1)))
    with pytest.raises(NotApplicable, match="limit is 7,000"):
        fs.find_misconceptions(planted(60, n_items=2000).responses)
    with pytest.raises(fs.InputError, match="no method"):
        fs.find_misconceptions(responses, "dense")
