from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from simulated_class import flagged, hard_class, note_kinds, with_cells, with_item

import foilscope as fs
from foilscope.disguise import Disguise
from foilscope.screening.versions import check_versions
from foilscope.simulate.wrong_rule import class_with_rule


def shuffled(responses, rows, rng):
    """These people had each item's options in a random order."""
    codes = responses.codes.copy()
    for column in codes.T:
        column[rows] = rng.permutation(4)[column[rows]]
    return replace(responses, codes=codes)


def exam(n_persons=200, seed=0):
    """Thirty items whose keys are spread over the letters."""
    responses, rng = hard_class(n_persons, -0.4, seed, n_items=30), np.random.default_rng(seed)
    keys = rng.integers(4, size=30)
    items = [replace(item, key=(item.options[key],)) for item, key in zip(responses.items, keys, strict=True)]
    return fs.Responses.from_codes((responses.codes + keys) % 4, items)


def with_forms(responses):
    people = pd.DataFrame({"version": np.array(["A", "B"])[np.arange(responses.n_persons) % 2]})
    return replace(responses, people=people, form_column="version")


@pytest.mark.parametrize("n_moved", [30, 100, 140])
def test_people_on_another_version_are_listed_and_the_items_judged_without_them(n_moved):
    responses = shuffled(exam(), np.s_[:n_moved], np.random.default_rng(n_moved))
    diagnosis = fs.diagnose(responses)
    assert diagnosis.notes[0].kind == "other_version"
    assert diagnosis.notes[0].is_warning
    listed = diagnosis.tables()["other_version"]["person"].astype(int)
    assert (listed <= n_moved).sum() >= 0.8 * n_moved
    assert (listed > n_moved).sum() <= 8
    assert flagged(diagnosis, "wrong_key", "two_answers", "dependent_pair") == []
    assert diagnosis.mean == pytest.approx(responses.sum_scores.mean())


def test_two_other_versions_one_with_its_items_in_another_order():
    rng, responses = np.random.default_rng(1), exam(240)
    responses = with_cells(responses, np.s_[80:160], responses.codes[80:160, rng.permutation(30)])
    elsewhere = check_versions(shuffled(responses, np.s_[160:], rng)).elsewhere
    assert elsewhere[:80].mean() < 0.15 < 0.85 < min(elsewhere[80:160].mean(), elsewhere[160:].mean())


@pytest.mark.parametrize("habit", ["guessing", "one letter", "copying", "a wrong rule", "every lure"])
def test_other_things_that_weak_people_share_are_no_version(habit):
    rng, responses = np.random.default_rng(2), exam(300)
    keys = np.array([item.is_key.argmax() for item in responses.items])
    lures = [
        np.where(item.is_key, 0, counts).argmax()
        for item, counts in zip(responses.items, responses.counts, strict=True)
    ]
    sheets = {
        "guessing": rng.integers(4, size=(60, 30)),
        "one letter": np.full(30, 2),
        "copying": rng.integers(4, size=30),
        "a wrong rule": np.where(
            np.arange(30) < 22, (keys + rng.integers(1, 4, 30)) % 4, responses.codes[:60]
        ),
        "every lure": lures,
    }
    follows = rng.random((60, 30)) < (0.97 if habit == "copying" else 0.75)
    responses = with_cells(responses, np.s_[:60], np.where(follows, sheets[habit], responses.codes[:60]))
    assert check_versions(responses).notes == ()


def test_a_key_for_everyones_wrong_version_blames_the_key_and_not_the_people():
    diagnosis = fs.diagnose(shuffled(exam(), np.s_[:], np.random.default_rng(0)))
    assert note_kinds(diagnosis) == {"key_doubt", "keys_unchecked"}


def test_items_swapped_in_a_form_map_are_named_and_not_blamed():
    responses = with_forms(exam(120))
    assert check_versions(responses).notes == ()
    assert responses.items[2].key != responses.items[7].key
    codes = responses.codes.copy()
    codes[1::2, [2, 7]] = codes[1::2, [7, 2]]
    diagnosis = fs.diagnose(replace(responses, codes=codes))
    assert [note.kind for note in diagnosis.notes] == ["form_map_slip"]
    assert diagnosis.notes[0].message.startswith("On version B, Q3 and Q8 seem to be swapped.")
    assert flagged(diagnosis, "wrong_key", "two_answers", "no_discrimination") == []


def test_options_swapped_in_a_form_map_are_named():
    responses = with_forms(with_item(hard_class(300, -1), 0, name="First"))
    responses = with_cells(responses, np.s_[::2, 0], np.array([2, 1, 0, 3])[responses.codes[::2, 0]])
    (note,) = check_versions(responses).notes
    assert note.message.startswith("On version A, options A and C of First seem to be swapped.")


@pytest.mark.parametrize("seed", range(3))
def test_a_map_that_is_wrong_throughout_is_not_told_as_single_slips(seed):
    responses = with_forms(exam(600, seed))
    responses = with_cells(responses, np.s_[1::2, :14], (responses.codes[1::2, :14] + 1) % 4)
    (note,) = check_versions(responses).notes
    assert note.message.startswith("On version B, the keys of")


def test_a_form_with_abler_people_is_no_slip():
    responses = exam(3000)
    noisy = responses.sum_scores + np.random.default_rng(0).normal(0, 5, 3000)
    people = pd.DataFrame({"version": np.where(noisy > np.median(noisy), "A", "B")})
    assert check_versions(replace(responses, people=people, form_column="version")).notes == ()


def test_weak_people_who_escape_a_common_wrong_rule_are_no_version():
    responses, _, _ = class_with_rule(1000, 10, share=0.65, seed=2)
    assert check_versions(responses).notes == ()


def scanned(path, responses, n_short, *, trimmed=False):
    """As answer strings. The first lines have lost an early character, and the last ends in a blank."""
    answers = np.array(list("ABCD"))[responses.codes]
    answers[np.arange(n_short), np.arange(n_short) % 3] = ""
    answers[-1, -1] = "" if trimmed else " "
    path.write_text("".join(f"{10000 + row}{''.join(sheet)}\n" for row, sheet in enumerate(answers)))
    return fs.read(path, key="".join(item.key[0] for item in responses.items))


def warnings_of(*results):
    return [note.kind for result in results for note in result.notes if note.is_warning]


def test_lines_that_lost_a_character_get_one_warning_and_stay_out_of_the_checks(tmp_path):
    responses = scanned(tmp_path / "sheets.txt", exam(1000), 45)
    diagnosis = fs.diagnose(responses)
    assert warnings_of(responses, diagnosis) == ["short_lines"]
    assert diagnosis.other_version.empty
    left_out = ~check_versions(responses).usable(responses).answered
    assert left_out[:45].mean() > 0.7 > 0.01 > left_out[45:].mean()


def test_short_lines_do_not_hide_a_real_second_version(tmp_path):
    two_versions = shuffled(exam(1000), np.s_[700:], np.random.default_rng(0))
    responses = scanned(tmp_path / "sheets.txt", two_versions, 45)
    diagnosis = fs.diagnose(responses)
    assert warnings_of(responses, diagnosis) == ["short_lines", "other_version"]
    assert "lost a character" not in diagnosis.notes[0].message
    rows = diagnosis.other_version["person"].astype(int) - 10000
    assert (rows >= 700).sum() > 250
    assert (rows < 45).sum() <= 3


def test_shifted_answers_are_described_as_such_if_the_reader_could_not_tell(tmp_path):
    responses = scanned(tmp_path / "sheets.txt", exam(1000), 45, trimmed=True)
    versions = check_versions(responses)
    assert warnings_of(responses, versions) == ["other_version"]
    assert "have lost a character" in versions.notes[0].message


@pytest.mark.parametrize("habit", ["guessing", "one letter, else guessing", "three copiers"])
def test_a_large_share_of_guessers_or_a_few_copiers_are_no_version(habit):
    rng = np.random.default_rng(0)
    guesses = rng.integers(4, size=(80, 30))
    sheets = {
        "guessing": guesses,
        "one letter, else guessing": np.where(rng.random((20, 30)) < 0.6, 2, guesses[:20]),
        "three copiers": np.where(rng.random((3, 30)) < 0.75, guesses[-1], guesses[:3]),
    }[habit]
    responses = exam(60 if habit == "three copiers" else 200)
    assert check_versions(with_cells(responses, np.s_[: len(sheets)], sheets)).notes == ()


def test_the_weak_people_on_another_version_of_a_hard_test_are_listed_too():
    responses = shuffled(hard_class(200, 1.2, n_items=30), np.s_[:60], np.random.default_rng(0))
    assert (check_versions(responses).elsewhere[:60] > 0.5).sum() >= 52


def test_a_large_class_that_is_all_on_another_version_is_not_listed():
    assert check_versions(shuffled(exam(2000), np.s_[:], np.random.default_rng(0))).notes == ()


@pytest.mark.parametrize(
    ("name", "n_items", "n_persons", "seed"),
    [("sphere_fmce", 7, 250, 0), ("spm", 12, 250, 1), ("spm", 12, 200, 0)],
)
def test_short_real_tests_have_no_version(shared, name, n_items, n_persons, seed):
    whole = fs.read(shared / "data" / name / "responses.csv", key=shared / "data" / name / "key.csv")
    rows = np.random.default_rng(seed).permutation(whole.n_persons)[:n_persons]
    assert (
        check_versions(fs.Responses.from_codes(whole.codes[rows, :n_items], whole.items[:n_items])).notes
        == ()
    )


def test_an_effect_of_the_items_order_in_a_huge_sample_does_not_hide_a_slip():
    responses, rng = with_forms(exam(40_000)), np.random.default_rng(0)
    codes = responses.codes.copy()
    tired = rng.random(codes[1::2, :10].shape) < 0.15
    codes[1::2, :10] = np.where(tired, rng.integers(4, size=tired.shape), codes[1::2, :10])
    codes[1::2, [2, 7]] = codes[1::2, [7, 2]]
    (note,) = check_versions(replace(responses, codes=codes)).notes
    assert "Q3 and Q8 seem to be swapped" in note.message


@pytest.mark.parametrize(("n_items", "n_changed"), [(8, 1), (60, 4)])
def test_a_few_items_that_are_harder_on_one_form_do_not_condemn_its_map(n_items, n_changed):
    responses, rng = with_forms(hard_class(600, -1.5, n_items=n_items)), np.random.default_rng(0)
    responses = with_cells(responses, np.s_[1::2, :n_changed], rng.integers(4, size=(300, n_changed)))
    assert not any("the keys of" in note.message for note in check_versions(responses).notes)


def test_chance_differences_between_small_forms_do_not_condemn_a_map():
    assert check_versions(with_forms(hard_class(24, 1.5, n_items=40))).notes == ()


def test_lines_that_lost_a_character_are_no_version_in_a_shareable_analysis(tmp_path):
    hidden = Disguise.of(scanned(tmp_path / "sheets.txt", exam(1000), 45)).hidden
    assert warnings_of(hidden, fs.diagnose(hidden)) == ["short_lines"]
    assert (~check_versions(hidden).usable(hidden).answered)[:45].mean() > 0.7
