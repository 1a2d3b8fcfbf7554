"""Each part of the key model, and of the warnings about the whole key, on a test that needs it."""

import numpy as np
import pytest
from simulated_class import hard_class, note_kinds, sound_class, with_cells, with_item

import foilscope as fs
from foilscope.diagnostics.keys import posterior, slip_notes
from foilscope.diagnostics.keys.wrong_rules import answers_by_rule
from foilscope.responses import Missing
from foilscope.simulate.wrong_rule import class_with_rule


def doubts(responses):
    """Each item's probability of a fault in its key."""
    return 1 - fs.diagnose(responses).items["key_probability"].to_numpy()


def with_keys(responses, keys):
    """The first items get these keys."""
    for place, key in enumerate(keys):
        responses = with_item(responses, place, key=(key,))
    return responses


def rule_cells(responses):
    return answers_by_rule(responses.items, responses.codes, np.array(responses.counts))


def test_a_very_hard_test_is_learnt_to_be_hard_and_not_miskeyed():
    assert doubts(hard_class(100, 2.5, seed=2)).max() < 0.68
    assert doubts(hard_class(400, 2.5, seed=1)).sum() < 1.65
    assert doubts(hard_class(2000, 2)).max() < 0.8


def test_a_popular_distractor_on_every_item_is_learnt_to_be_usual():
    responses = hard_class(100, 1.2, seed=2)
    is_lured = (responses.codes > 0) & (np.random.default_rng(2).random(responses.codes.shape) < 0.6)
    assert doubts(with_cells(responses, is_lured, 1)).max() < 2 / 3


def test_many_wrong_keys_make_each_one_likelier_in_a_small_class():
    responses = sound_class(25, 30)
    for place in range(15, 27):
        responses = with_item(responses, place, key=("B",))
    assert doubts(responses)[15:27].mean() > 0.87


def test_two_options_that_say_the_same_thing_are_doubted_in_a_class_of_three_hundred():
    responses, rng = sound_class(300), np.random.default_rng(0)
    twins = responses.codes[:, :6]
    twins = np.where(twins <= 1, rng.integers(2, size=twins.shape), twins)
    assert doubts(with_cells(responses, np.s_[:, :6], twins))[:6].mean() > 0.7


def test_items_that_only_the_weakest_or_the_ablest_saw_are_judged_at_their_level():
    rng = np.random.default_rng(2)
    ability, level = rng.standard_normal((500, 1)), np.repeat([-2, 0, 2], 10)
    right = rng.logistic(size=(500, 30)) < 1.5 * (ability - level)
    codes = np.where(right, 0, rng.integers(1, 4, right.shape))
    codes[(level * ability < 2.4) & (level != 0)] = Missing.NOT_SHOWN
    responses, miskeyed = fs.Responses.from_codes(codes, sound_class(10, 30).items), [0, 1, 28, 29]
    for place in miskeyed:
        responses = with_item(responses, place, key=("B",))
    assert doubts(responses)[miskeyed].mean() > 0.6


def test_the_pools_of_typed_items_cast_little_doubt_on_their_keys(shared):
    folder = shared / "known-rules" / "fractions"
    responses = fs.read(folder / "responses.csv", key=folder / "key.csv")
    assert doubts(responses.take(np.random.default_rng(0).permutation(120)[:60])).sum() < 1.12


@pytest.mark.parametrize(("n_sources", "n_copies", "most_accused"), [(3, 15, 0), (5, 40, 3)])
def test_copied_sheets_make_few_sound_keys_look_surely_wrong(n_sources, n_copies, most_accused):
    rows = np.append(np.arange(300), np.repeat(np.arange(n_sources), n_copies))
    assert (doubts(hard_class(300, 0, seed=1).take(rows)) > 0.97).sum() <= most_accused


@pytest.mark.parametrize("seed", range(4))
def test_many_perfect_sheets_are_witnesses_against_wrong_keys_and_no_copies(seed):
    rng = np.random.default_rng(seed)
    chance_of_knowing = np.repeat([0.97, 0.2], 30)[:, None]
    codes = np.where(rng.random((60, 20)) < chance_of_knowing, 0, rng.integers(4, size=(60, 20)))
    items = [fs.Item(f"Q{number}", tuple("ABCD"), ("A",)) for number in range(20)]
    flags = fs.diagnose(with_keys(fs.Responses.from_codes(codes, items), "BCD")).flags
    assert flags.query("action == 'rekey'")[["item", "option"]].to_numpy().tolist() == [
        [item, "A"] for item in ("Q0", "Q1", "Q2")
    ]


def test_the_holders_of_a_second_wrong_rule_are_left_out_too():
    responses, rule, _ = class_with_rule(600, 8, share=0.65, seed=1)
    rng = np.random.default_rng(0)
    second = [place for place, name in enumerate(responses.item_names) if name not in dict(rule)][:8]
    holds = rng.random(600) < 0.65
    for place in second:
        option = (responses.items[place].is_key.argmax() + 1) % 4
        responses = with_cells(responses, np.s_[holds & (rng.random(600) < 0.85), place], option)
    assert rule_cells(responses).any(axis=0).sum() == 16


def test_no_wrong_rule_is_read_into_the_noise_of_a_small_class():
    assert not any(rule_cells(hard_class(30, 0, seed)).any() for seed in range(5))


def test_low_ability_is_no_wrong_rule():
    assert not rule_cells(sound_class(2000, 400)).any()


def pretest(difficulty, pull):
    """People differ in how often a wrong answer of theirs is the lure B, by up to `pull`."""
    responses, rng = hard_class(200, difficulty), np.random.default_rng(0)
    is_lured = rng.random(responses.codes.shape) < rng.uniform(*pull, (200, 1))
    return with_cells(responses, (responses.codes > 0) & is_lured, 1)


@pytest.mark.parametrize(
    "responses",
    [
        pytest.param(hard_class(15, 2.5), id="a hard test in a tiny class"),
        pytest.param(with_keys(sound_class(300, 8), "BB"), id="two wrong keys in a short quiz"),
        pytest.param(pretest(2, (0, 0.6)), id="a pretest"),
        pytest.param(pretest(2, (0.7, 1)), id="a pretest whose lures draw most people"),
        pytest.param(class_with_rule(200, 28, share=0.7)[0], id="a wrong rule on nearly every item"),
    ],
)
def test_a_key_that_belongs_to_the_test_is_not_doubted_as_a_whole(responses):
    assert "key_doubt" not in note_kinds(fs.diagnose(responses))


def test_a_key_that_is_wrong_on_half_the_items_is_doubted_as_a_whole():
    assert "key_doubt" in note_kinds(fs.diagnose(with_keys(sound_class(200, seed=1), "B" * 13)))


@pytest.mark.parametrize(
    ("like_the_next", "otherwise", "is_slip"),
    [([10, 11, 12, 14], [], True), ([2, 11, 20, 27], [], False), ([10, 12, 14, 16], [11, 13, 15], False)],
)
def test_only_a_dense_run_of_neighbours_keys_is_a_slip(like_the_next, otherwise, is_slip):
    items = with_keys(sound_class(10, 32), "ABCD" * 8).items
    new_keys = {items[place].name: items[place + 1].key[0] for place in like_the_next}
    new_keys |= {items[place].name: items[place + 2].key[0] for place in otherwise}
    assert len(list(slip_notes(items, new_keys))) == is_slip


def test_an_item_whose_shares_jump_from_score_to_score_counts_for_fewer_people(monkeypatch):
    responses = sound_class(3000)
    band = np.searchsorted(np.quantile(responses.sum_scores, np.arange(1, 6) / 6), responses.sum_scores)
    is_wrong = responses.codes[:, 0] > 0
    jagged = with_cells(responses, (is_wrong, 0), 1 + band[is_wrong] % 2)
    shares_kept, discounted_counts = [], posterior._discounted_counts

    def recording(hypotheses, strata):
        counts = discounted_counts(hypotheses, strata)
        shares_kept.append(counts.sum(axis=(1, 2)) / strata.counts.sum(axis=(1, 2)))
        return counts

    monkeypatch.setattr(posterior, "_discounted_counts", recording)
    fs.diagnose(jagged)
    assert shares_kept[-1][0] < 0.3
    assert np.median(shares_kept[-1][1:]) == pytest.approx(1)
