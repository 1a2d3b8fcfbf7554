from dataclasses import replace

import numpy as np
import pytest
from simulated_class import flagged, hard_class, note_kinds, sound_class, with_cells, with_item

import foilscope as fs
from foilscope.demo import demo_responses, miskeyed
from foilscope.diagnostics import FLAGS, Thresholds
from foilscope.report.headlines import items_to_check, suggestion
from foilscope.report.page import report_page
from foilscope.responses import Missing
from foilscope.screening import find_routing
from foilscope.simulate.wrong_rule import class_with_rule

KEY_FLAGS = ("wrong_key", "two_answers")


def real(shared, name):
    return fs.read(shared / "data" / name / "responses.csv", key=shared / "data" / name / "key.csv")


def accusations(responses):
    return flagged(fs.diagnose(responses), *KEY_FLAGS)


@pytest.mark.parametrize("n_persons", [30, 600, 20_000])
def test_a_sound_test_has_no_flags(n_persons):
    assert fs.diagnose(sound_class(n_persons)).flags.empty


def test_wrong_key_names_the_right_option_and_the_scores_that_would_change():
    sound = sound_class(200)
    spoilt = with_item(sound, 4, key=("C",), name="Q 5")
    diagnosis = fs.diagnose(spoilt)
    assert flagged(diagnosis, *KEY_FLAGS, "no_discrimination") == [("Q 5", "wrong_key", "A")]
    change = sound.sum_scores - spoilt.sum_scores
    counts = f"{(change != 0).sum()} people's scores ({(change > 0).sum()} up, {(change < 0).sum()} down)"
    assert f"Changing the key would change {counts}" in diagnosis.flags["detail"][0]
    assert diagnosis.flags["action"][0] == "rekey"
    probabilities = diagnosis.items["key_probability"]
    assert probabilities["Q 5"] < 0.01 < 0.9 < probabilities.drop("Q 5").min()
    assert diagnosis.options.loc["Q 5", "right_probability"].idxmax() == "A"
    assert diagnosis.items.loc["Q 5", ["key", "flags"]].tolist() == ["C", "wrong_key"]


def test_an_easy_item_with_a_wrong_key_shows_in_a_class_of_thirty():
    responses = with_item(with_cells(sound_class(30), np.s_[:, 2], 0), 2, key=("D",))
    assert accusations(responses) == [("Q3", "wrong_key", "A")]


def test_a_key_that_slipped_for_a_third_of_the_test():
    responses = sound_class(400, 30)
    for place in range(20, 30):
        responses = with_item(responses, place, key=("B",))
    assert accusations(responses) == [(f"Q{place + 1}", "wrong_key", "A") for place in range(20, 30)]


def test_a_key_for_another_test_is_called_into_question():
    responses = sound_class(300)
    for place in range(25):
        responses = with_item(responses, place, key=("BCD"[place % 3],))
    assert any("belongs to this version" in note.message for note in fs.diagnose(responses).notes)


def test_another_versions_key_is_the_first_warning_and_no_item_is_blamed():
    responses = sound_class(150)
    for place, key in enumerate(np.random.default_rng(0).choice(list("ABCD"), 25)):
        responses = with_item(responses, place, key=(str(key),))
    diagnosis = fs.diagnose(responses)
    assert diagnosis.notes[0].is_warning
    assert diagnosis.notes[0].message.startswith("The key seems not to belong to these answers.")
    assert flagged(diagnosis, *KEY_FLAGS, "no_discrimination") == []


def test_a_deserted_key_comes_first_on_a_test_too_hard_to_check_the_others():
    n_flagged = 0
    for seed in range(4):
        choices = np.random.default_rng(seed).choice(4, 400, p=[0.01, 0.02, 0.93, 0.04])
        responses = with_cells(hard_class(400, 3, seed), np.s_[:, 2], choices)
        diagnosis = fs.diagnose(responses)
        accused = diagnosis.flags[diagnosis.flags["flag"].isin(KEY_FLAGS)]
        n_flagged += len(accused)
        first = (accused if len(accused) else diagnosis.worth_a_look).iloc[0]
        assert first[["item", "flag", "option"]].tolist() == ["Q3", "wrong_key", "C"]
        assert len(accused) <= 1
        assert "misconception that most people share" in first["detail"]
        assert note_kinds(diagnosis) == {"keys_unchecked"}
        assert "key could not be checked" in " ".join(items_to_check(responses, diagnosis))
    assert n_flagged >= 2


def test_a_lure_that_only_the_ablest_escape_is_not_taken_for_the_key():
    ability = np.random.default_rng(1).standard_normal(400)
    responses = with_cells(sound_class(ability=ability - 2), np.s_[:, 2], np.where(ability > 2.2, 0, 2))
    assert accusations(responses) == []


@pytest.mark.parametrize(("n_rule_items", "link", "seed"), [(10, 0, 0), (10, 0, 3), (3, 0, 0), (10, 0.7, 0)])
def test_a_wrong_rule_that_most_people_hold_casts_no_doubt_on_right_keys(n_rule_items, link, seed):
    responses, _, _ = class_with_rule(1000, n_rule_items, share=0.65, link=link, seed=seed)
    assert fs.diagnose(responses).items["key_probability"].min() > 0.6


def test_a_flag_on_an_option_that_most_people_chose_says_that_it_may_be_a_misconception():
    responses = sound_class(300)
    rng = np.random.default_rng(0)
    for place in (3, 4):
        responses = with_cells(responses, np.s_[:, place], rng.choice(4, 300, p=[0.2, 0.7, 0.05, 0.05]))
    responses = with_item(responses, 0, key=("C",))
    details = fs.diagnose(responses).flags.query("action != ''").set_index("item")["detail"]
    assert details[["Q1", "Q4", "Q5"]].str.contains("misconception that most people share").all()


def test_wrong_keys_are_found_on_a_wrong_rules_items_and_beside_them():
    responses, rule, _ = class_with_rule(1000, 10, share=0.65, seed=1)
    by_rule, expected = dict(rule), []
    easiest_first = np.argsort(
        [-counts @ item.points for item, counts in zip(responses.items, responses.counts, strict=True)]
    )
    for on_the_rule in (True, False):
        place = next(p for p in easiest_first if (responses.items[p].name in by_rule) == on_the_rule)
        item = responses.items[place]
        wrong = next(c for c in item.options if c not in (*item.key, by_rule.get(item.name)))
        responses = with_item(responses, place, key=(wrong,))
        expected.append((item.name, "wrong_key", item.key[0]))
    assert set(accusations(responses)) == set(expected)


def test_a_key_that_follows_the_class_in_its_wrong_rule_is_named_and_links_no_items():
    responses, rule, _ = class_with_rule(600, 10, share=0.55, seed=1)
    by_rule = dict(rule)
    places = [place for place, name in enumerate(responses.item_names) if name in by_rule]
    place = max(places, key=lambda place: responses.counts[place] @ responses.items[place].points)
    item = responses.items[place]
    spoilt = with_item(responses, place, key=(by_rule.pop(item.name),))
    diagnosis = fs.diagnose(spoilt, together=[set(by_rule)])
    assert flagged(diagnosis, *KEY_FLAGS, "dependent_pair") == [(item.name, "wrong_key", item.key[0])]


@pytest.mark.parametrize(("step", "neighbour"), [(1, "before"), (-1, "after"), (0, "")])
def test_a_key_that_has_slipped_by_one_item_is_told_from_as_many_separate_faults(step, neighbour):
    sound = sound_class(400, 30)
    right = np.tile([0, 2, 1, 3, 1, 0], 5)
    keyed = right.copy()
    keyed[20:28] = right[20 + step : 28 + step] if step else (right[20:28] + 1) % 4
    items = [replace(item, key=(item.options[key],)) for item, key in zip(sound.items, keyed, strict=True)]
    diagnosis = fs.diagnose(fs.Responses.from_codes((sound.codes + right) % 4, items))
    slips = [note.message for note in diagnosis.notes if note.kind == "key_slip"]
    assert len(flagged(diagnosis, "wrong_key")) > 5
    assert [f"the item {neighbour}" in message for message in slips] == [True] * abs(step)


def test_a_class_on_several_versions_is_as_small_as_one_versions_share():
    hidden = np.arange(160)[:, None] % 2 == np.arange(40) % 2
    diagnosis = fs.diagnose(with_cells(sound_class(160, 40), hidden, Missing.NOT_SHOWN))
    assert any(note.message.startswith("With 80 answers") for note in diagnosis.notes)


def test_very_hard_items_are_seldom_accused():
    assert sum(len(accusations(hard_class(2000, 1.5, seed))) for seed in range(3)) <= 1


def test_a_routed_test_is_judged_as_if_everyone_had_seen_each_item():
    unrelated = np.random.default_rng(0).choice(4, 2000, p=[0.55, 0.15, 0.15, 0.15])
    responses = with_cells(hard_class(2000, 0, n_items=45), np.s_[:, 20], unrelated)
    stage = np.digitize((responses.codes[:, :9] == 0).sum(axis=1), [5, 7])
    hidden = (np.arange(45) >= 9) & ((np.arange(45) - 9) % 3 != stage[:, None])
    diagnosis = fs.diagnose(with_cells(responses, hidden, Missing.NOT_SHOWN))
    assert flagged(diagnosis, *KEY_FLAGS, "no_discrimination", "dependent_pair") == [
        ("Q21", "no_discrimination", "")
    ]
    pairs = diagnosis.dependence.pairs.set_index(["item_1", "item_2"])["p_value"]
    assert pairs[[("Q1", "Q10"), ("Q1", "Q2"), ("Q10", "Q13")]].isna().tolist() == [True, False, False]
    assert diagnosis.forms_differ


def test_an_adaptive_test_has_no_weak_items_and_a_failed_fit_is_admitted():
    rng = np.random.default_rng(0)
    ability, difficulty = rng.standard_normal(1500), np.linspace(-2, 2, 40)
    right = rng.logistic(size=(1500, 40)) < 1.5 * (ability[:, None] - difficulty)
    estimate, codes, rows = np.zeros(1500), np.full((1500, 40), Missing.NOT_SHOWN), np.arange(1500)
    for step in range(14):
        given = (
            abs(difficulty - estimate[:, None]) + rng.random(codes.shape) / 2 + 99 * (codes >= 0)
        ).argmin(1)
        codes[rows, given] = np.where(right[rows, given], 0, rng.integers(1, 4, 1500))
        estimate += (right[rows, given] - 0.5) * 3 / (step + 2)
    responses = fs.Responses.from_codes(codes, sound_class(10, 40).items)
    curves = fs.fit_curves(responses)
    diagnosis = fs.diagnose(responses, curves)
    assert diagnosis.items["item_rest"].min() < 0
    assert flagged(diagnosis, *KEY_FLAGS, "no_discrimination") == []
    assert not any(note.is_warning for note in diagnosis.notes)
    assert np.corrcoef(curves.scores["theta"], ability)[0, 1] > 0.85
    few = fs.fit_curves(responses.take(slice(200)))
    assert np.corrcoef(few.scores["theta"], ability[:200])[0, 1] > 0.85
    miskeyed_twice = with_item(with_item(responses, 20, key=("B",)), 28, key=("B",))
    doubted = flagged(fs.diagnose(miskeyed_twice), *KEY_FLAGS, "no_discrimination")
    assert {item for item, *_ in doubted} == {"Q21", "Q29"}
    curves.scores["theta"] = rng.standard_normal(1500)
    lost = fs.diagnose(responses, curves)
    assert lost.notes[0].is_warning
    assert np.isnan(lost.reliability)


def test_the_verdict_on_reliability_follows_its_interval():
    analysis = fs.analyze(sound_class(40, 8), max_dims=1)

    def page(**figures):
        return report_page(replace(analysis, diagnosis=replace(analysis.diagnosis, **figures)), "Test")

    assert "there is no telling whether" in page(alpha=0.75, alpha_interval=(0.4, 0.9))
    assert "enough for most uses" in page(alpha=0.75, alpha_interval=(0.72, 0.78))
    assert "Alpha is" not in page(forms_differ=True)


def test_two_answers_until_both_are_accepted():
    responses = sound_class(1000)
    pooled = np.flatnonzero(responses.codes[:, 6] <= 1)
    responses = with_cells(responses, np.s_[pooled, 6], np.arange(len(pooled)) % 2)
    diagnosis = fs.diagnose(responses)
    assert flagged(diagnosis, *KEY_FLAGS) == [("Q7", "two_answers", "B")]
    assert "a very hard one can look the same" in diagnosis.flags["detail"][0]
    assert f"accepting it would raise {len(pooled) // 2} people's" in diagnosis.flags["detail"][0]
    assert diagnosis.flags["action"][0] == "accept"
    assert diagnosis.rewrite[["item", "reasons"]].to_numpy().tolist() == [["Q7", "two_answers"]]
    assert accusations(with_item(responses, 6, key=("A", "B"))) == []


@pytest.mark.parametrize("n_persons", [1000, 20_000])
def test_a_hard_item_whose_lure_rises_with_ability_is_not_accused(n_persons):
    rng = np.random.default_rng(1)
    ability = rng.standard_normal(n_persons)
    tendencies = np.outer(ability, [1.8, 0.7, 0, 0]) + np.array([0, 1.8, 0, 0])
    choices = (tendencies + rng.gumbel(size=tendencies.shape)).argmax(axis=1)
    assert np.corrcoef(choices == 1, ability)[0, 1] > -0.1
    assert accusations(with_cells(sound_class(ability=ability), np.s_[:, 0], choices)) == []


def test_wrong_key_is_found_when_each_person_sees_a_few_items():
    responses = with_item(sound_class(3000, 60), 0, key=("B",))
    hidden = np.random.default_rng(1).random(responses.codes.shape) < 0.8
    assert accusations(with_cells(responses, hidden, Missing.NOT_SHOWN)) == [("Q1", "wrong_key", "A")]


def test_no_discrimination_needs_enough_people():
    responses = with_cells(sound_class(1000), np.s_[:, 8], np.random.default_rng(1).integers(4, size=1000))
    assert flagged(fs.diagnose(responses), "no_discrimination", *KEY_FLAGS) == [
        ("Q9", "no_discrimination", "")
    ]
    few = fs.diagnose(responses.take(np.s_[:30]))
    assert flagged(few, "no_discrimination") == []
    assert "few_people_for_flags" in note_kinds(few)


def test_an_item_that_everyone_got_right_is_one_flag():
    diagnosis = fs.diagnose(with_cells(sound_class(), np.s_[:, 0], 0))
    assert diagnosis.flags["flag"].tolist() == ["no_discrimination"]
    assert "All 600 people got it right" in diagnosis.flags["detail"][0]


def test_dead_distractor_follows_sample_size_and_threshold():
    responses = with_item(sound_class(), 3, options=tuple("ABCDE"))
    assert flagged(fs.diagnose(responses), "dead_distractor") == [("Q4", "dead_distractor", "E")]
    assert flagged(fs.diagnose(responses.take(np.s_[:40])), "dead_distractor") == []
    assert flagged(fs.diagnose(responses, thresholds=Thresholds(dead_share=0)), "dead_distractor") == []


def test_rating_scale_has_no_key_flags_and_a_contrary_item_is_named():
    rng = np.random.default_rng(2)
    codes = np.digitize(rng.standard_normal((400, 1)) + rng.standard_normal((400, 8)), [-1, 0, 1])
    codes[:, 7] = 3 - codes[:, 7]
    codes[:50, 0] = Missing.BLANK
    items = [fs.Item(f"S{number}", tuple("12345"), weights=(1, 2, 3, 4, 5)) for number in range(8)]
    diagnosis = fs.diagnose(fs.Responses.from_codes(codes, items, scale=True))
    assert diagnosis.flags[["item", "flag"]].to_numpy().tolist() == [["S7", "no_discrimination"]]
    assert diagnosis.flags["action"][0] == "reverse"
    assert diagnosis.rewrite.empty
    assert diagnosis.items.loc["S0", "mean"] == pytest.approx(codes[50:, 0].mean() + 1)


def test_row_order_and_option_order_change_nothing():
    responses = demo_responses(300)
    turned = [replace(item, options=item.options[::-1], texts=()) for item in responses.items]
    shuffled = responses.conform(turned).take(np.random.default_rng(0).permutation(300))
    first, second = (fs.diagnose(one, group="section") for one in (responses, shuffled))
    assert sorted(flagged(first, *FLAGS)) == sorted(flagged(second, *FLAGS))
    np.testing.assert_allclose(first.items["key_probability"], second.items["key_probability"], atol=0.01)
    assert {item: option for item, _, option in flagged(first, *KEY_FLAGS)} == miskeyed()


@pytest.mark.parametrize("setting", [{"significance": 0}, {"group_odds": 0.5}, {"dead_share": 5}])
def test_thresholds_out_of_range_are_refused(setting):
    with pytest.raises(fs.InputError, match=next(iter(setting))):
        Thresholds(**setting)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("sat12", [("Item.32", "wrong_key", "3")]),
        ("swesat13b", [("Item39", "two_answers", "4")]),
        ("swesat22b_quant", []),
        ("sphere_fci", []),
        ("sphere_fmce", []),
        ("refraction", []),
        ("spm", []),
    ],
)
def test_real_data_show_their_known_faults_and_no_others(shared, name, expected):
    diagnosis = fs.diagnose(real(shared, name))
    assert flagged(diagnosis, *KEY_FLAGS) == expected
    assert not any(note.is_warning for note in diagnosis.notes)
    assert ("Item55" in set(diagnosis.worth_a_look["item"])) == (name == "swesat13b")


def test_three_spoilt_keys_among_two_hundred_people(shared):
    whole, rng = real(shared, "swesat22b_quant"), np.random.default_rng(11)
    named = accused = 0
    for _ in range(4):
        responses, truth = whole.take(rng.permutation(5000)[:200]), {}
        for place in rng.choice(80, 3, replace=False):
            item = whole.items[place]
            truth[item.name] = item.key[0]
            responses = with_item(responses, place, key=(rng.choice(np.array(item.options)[~item.is_key]),))
        for item, flag, option in accusations(responses):
            named += flag == "wrong_key" and truth.get(item) == option
            accused += item not in truth
    assert named >= 10
    assert accused <= 2


def test_an_item_that_gives_another_away_flags_both():
    responses = sound_class()
    responses = with_cells(responses, np.s_[::2, 11], responses.codes[::2, 2])
    flags = fs.diagnose(responses).flags
    assert flags[["item", "flag"]].to_numpy().tolist() == [
        ["Q3", "dependent_pair"],
        ["Q12", "dependent_pair"],
    ]
    assert "those on Q12 " in flags["detail"][0]
    assert fs.diagnose(responses, thresholds=Thresholds(dependence=0.9)).flags.empty
    assert fs.diagnose(responses, together=[{"Q3", "Q12", "Q20"}]).flags.empty
    assert len(fs.diagnose(responses, together=[{"Q3", "Q5"}, {"Q12", "Q20"}]).flags) == 2


def test_word_options_are_quoted_and_the_hint_is_safe_in_a_shell():
    options = ("It costs $5", "None of these", "C", "D")
    spoilt = with_item(sound_class(200), 4, options=options, key=("None of these",))
    flag = fs.diagnose(spoilt).flags.iloc[0]
    detail = flag["detail"]
    assert detail.startswith('The right answer may be option "It costs $5" (probability')
    assert 'chose the key, "None of these".' in detail
    assert suggestion(flag) == "--rekey 'Q5=It costs $5'"


def test_a_small_class_is_always_shown_where_to_look():
    diagnosis = fs.diagnose(sound_class(30))
    assert diagnosis.flags.empty
    assert diagnosis.worth_a_look["probability"].is_monotonic_decreasing
    assert diagnosis.worth_a_look["item"][0] == diagnosis.items["key_probability"].idxmin()
    assert fs.diagnose(sound_class(2000)).worth_a_look.empty


def test_the_thresholds_move_a_key_from_flagged_to_worth_a_look():
    responses = with_item(sound_class(25, seed=1), 4, key=("C",))
    curves = fs.fit_curves(responses)
    (probability,) = fs.diagnose(responses, curves).flags["probability"]
    too_strict = 0.01 * (1 - probability) / probability
    diagnosis = fs.diagnose(responses, curves, thresholds=Thresholds(significance=too_strict))
    assert diagnosis.flags.empty
    assert diagnosis.worth_a_look.loc[0, ["item", "option", "action"]].tolist() == ["Q5", "A", "rekey"]

    twins = with_cells(sound_class(1000), np.s_[::2, 6], np.maximum(sound_class(1000).codes[::2, 6], 1))
    assert flagged(fs.diagnose(twins, thresholds=Thresholds(rival_share=0.8)), *KEY_FLAGS) == []
    assert accusations(twins) == [("Q7", "two_answers", "B")]


def test_the_pool_of_a_typed_items_rare_answers_is_never_proposed():
    spoilt = with_item(sound_class(300), 4, key=("C",), pooled="A")
    diagnosis = fs.diagnose(spoilt)
    assert diagnosis.options.loc[("Q5", "A"), "right_probability"] == 0
    assert "A" not in {*diagnosis.flags["option"], *diagnosis.worth_a_look["option"]}


def test_a_wrong_key_is_found_among_many_options():
    responses = sound_class(400)
    rare = np.where(
        responses.codes[:, 0] > 1, np.random.default_rng(0).integers(2, 60, 400), responses.codes[:, 0]
    )
    responses = with_item(
        with_cells(responses, np.s_[:, 0], rare), 0, options=tuple(map(str, range(60))), key=("1",)
    )
    assert accusations(responses) == [("Q1", "wrong_key", "0")]


def test_a_scale_with_half_its_items_unreversed_names_one_half():
    rng = np.random.default_rng(2)
    codes = np.digitize(rng.standard_normal((400, 1)) + rng.standard_normal((400, 10)), [-1, 0, 1])
    codes[:, 6:] = 3 - codes[:, 6:]
    items = [fs.Item(f"S{number}", tuple("1234"), weights=(1, 2, 3, 4)) for number in range(10)]
    flags = fs.diagnose(fs.Responses.from_codes(codes, items, scale=True)).flags
    assert dict(zip(flags["item"], flags["action"], strict=True)) == {
        f"S{n}": "reverse" for n in range(6, 10)
    }


def rating_scale(codes):
    items = [fs.Item(f"S{number}", tuple("1234"), weights=(1, 2, 3, 4)) for number in range(codes.shape[1])]
    return fs.Responses.from_codes(codes, items, scale=True)


def ratings(n_persons, loadings, seed=0):
    rng = np.random.default_rng(seed)
    tendencies = rng.standard_normal((n_persons, 1)) * loadings + rng.standard_normal(
        (n_persons, len(loadings))
    )
    return rating_scale(np.digitize(tendencies, [-1, 0, 1]))


def test_an_evenly_split_scale_does_not_call_its_other_half_weak():
    flags = fs.diagnose(ratings(400, [1] * 5 + [-1] * 5)).flags
    assert flags["action"].tolist() == ["reverse"] * 5


def test_reversing_is_advised_only_if_it_would_help_and_the_class_can_show_that():
    barely_contrary = fs.diagnose(ratings(1000, [1] * 8 + [-0.1])).flags
    assert barely_contrary["action"].tolist() == ["drop"]
    assert fs.diagnose(ratings(12, [1] * 8 + [0] * 8)).flags.empty


def test_a_flag_on_a_key_needs_higher_odds_to_take_points_away_and_on_a_hard_test():
    assert Thresholds().key_bar("wrong_key", mastery=0.9) == pytest.approx(2 / 3)
    assert Thresholds().key_bar("two_answers", mastery=0.9) == pytest.approx(3 / 5)
    diagnosis = fs.diagnose(hard_class(2000, 2))
    assert diagnosis.worth_a_look["probability"].max() > 3 / 5
    assert flagged(diagnosis, *KEY_FLAGS) == []


def test_an_item_that_a_small_class_all_got_right_is_no_fault():
    assert fs.diagnose(with_cells(sound_class(30), np.s_[:, 0], 0)).flags.empty


def test_a_sound_item_is_not_called_weak_for_being_very_easy():
    rng = np.random.default_rng(0)
    ability = rng.standard_normal(5000)
    right = rng.logistic(size=5000) < 0.7 * ability + 5
    responses = with_cells(
        sound_class(ability=ability), np.s_[:, 0], np.where(right, 0, rng.integers(1, 4, 5000))
    )
    diagnosis = fs.diagnose(responses)
    assert diagnosis.items.loc["Q1", "item_rest"] < 0.1
    assert flagged(diagnosis, "no_discrimination") == []


def test_the_items_of_an_unreliable_quiz_are_not_each_called_weak():
    diagnosis = fs.diagnose(ratings(3000, [0.24] * 4))
    assert diagnosis.items["item_rest"].min() < 0.1
    assert diagnosis.flags.empty


def test_a_weak_item_in_a_table_of_scores_blames_no_option():
    rng = np.random.default_rng(0)
    right = sound_class(600, 12).codes == 0
    right[:, 0] = rng.random(600) < np.where(right[:, 1:].mean(axis=1) < 0.5, 0.4, 0.15)
    right[:, 1] = rng.random(600) < 0.99
    items = [fs.Item(f"Q{number + 1}", ("0", "1"), ("1",), pooled="0") for number in range(12)]
    flags = fs.diagnose(fs.Responses.from_codes(right, items)).flags
    assert set(flags["flag"]) == {"no_discrimination"}
    assert flags["detail"][0].startswith("Weaker people got it right more often")
    assert "misconception" not in flags["detail"][0]


def test_only_a_misfit_that_is_sure_and_large_asks_for_a_rewrite(shared):
    assert not fs.diagnose(sound_class(60)).rewrite["reasons"].str.contains("misfit").any()
    diagnosis = fs.diagnose(real(shared, "swesat13b"))
    reasons = diagnosis.rewrite.set_index("item")["reasons"]
    assert "close_rival" in reasons["Item55"]
    assert diagnosis.items["fit_p"].min() < 1e-4
    assert not reasons.str.contains("misfit").any()


def routed(responses):
    """The score on the first nine items decides which third of the others a person sees."""
    stage = np.digitize((responses.codes[:, :9] == 0).sum(axis=1), [5, 7])
    places = np.arange(responses.n_items)
    return with_cells(responses, (places >= 9) & (places % 3 != stage[:, None]), Missing.NOT_SHOWN)


def test_a_routed_items_correlation_is_corrected_to_what_everyone_would_show():
    ability = np.random.default_rng(0).standard_normal(3000)
    whole = sound_class(n_items=45, ability=ability)
    responses = routed(whole)
    middle_stage = range(10, 45, 3)
    unrestricted = find_routing(fs.fit_curves(responses)).unrestricted
    corrected = [unrestricted[place].correlation for place in middle_stage]
    truth = [np.corrcoef(whole.codes[:, place] == 0, ability)[0, 1] for place in middle_stage]
    assert np.mean(corrected) == pytest.approx(np.mean(truth), abs=0.06)
    assert unrestricted[10].people < 0.5 * (responses.codes[:, 10] >= 0).sum()


def test_a_first_stage_that_a_few_missed_still_routes_and_is_all_that_a_failed_fit_judges():
    responses = with_cells(routed(sound_class(600, 45)), np.s_[:5, :9], Missing.NOT_SHOWN)
    curves = fs.fit_curves(responses)
    pairs = fs.diagnose(responses, curves).dependence.pairs.set_index(["item_1", "item_2"])
    assert pairs.loc["Q1", "p_value"].count() == 8
    curves.scores["theta"] = np.random.default_rng(0).standard_normal(600)
    assert fs.diagnose(responses, curves).items["key_probability"].count() == 9
