"""Accidents of scanned answer strings, on simulated sheets."""

import re

import numpy as np
import pandas as pd
import pytest

import foilscope as fs

LETTERS = np.array(list("ABCD"))
POSITIONS = "id=1-5,form=6,answers=7-46"


def sheets(n_persons, keys, seed=0):
    """People know an answer with a chance of their own, and otherwise guess. A tenth favour one letter."""
    rng = np.random.default_rng(seed)
    version = rng.integers(len(keys), size=n_persons)
    knows = rng.random((n_persons, keys.shape[1])) < rng.beta(3, 3, (n_persons, 1))
    answers = np.where(knows, keys[version], rng.integers(4, size=knows.shape))
    favours = (rng.random((n_persons, 1)) < 0.1) & (rng.random(knows.shape) < 0.9)
    return LETTERS[np.where(favours, rng.integers(4, size=(n_persons, 1)), answers)], version


def write(path, answers, version=None):
    marks = [""] * len(answers) if version is None else version + 1
    lines = [f"{10000 + row}{marks[row]}{''.join(sheet)}\n" for row, sheet in enumerate(answers)]
    path.write_text("".join(lines))
    return path


def warning(responses, kind):
    return "".join(note.message for note in responses.notes if note.kind == kind and note.is_warning)


def read_versions(path, keys, mapped):
    rows = [(form + 1, place + 1, key) for form, row in enumerate(keys) for place, key in enumerate(row)]
    key = pd.DataFrame(rows, columns=["form", "item", "key"]).assign(key=LETTERS[keys.ravel()])
    if not mapped:
        return fs.read(path, key=key, positions=POSITIONS)
    forms = pd.DataFrame(
        [(f, p, f"Q{p}", LETTERS[(k + c) % 4], LETTERS[c]) for f, p, k in rows for c in range(4)],
        columns=["form", "position", "item", "letter", "option"],
    )
    return fs.read(path, key="A" * 40, forms=forms, positions=POSITIONS)


@pytest.mark.parametrize("mapped", [True, False])
@pytest.mark.parametrize(("n_persons", "n_wrong", "n_named"), [(90, 4, 1), (2000, 30, 15)])
def test_sheets_with_the_wrong_version_are_named(tmp_path, n_persons, n_wrong, n_named, mapped):
    keys = np.random.default_rng(1).integers(4, size=(3, 40))
    answers, version = sheets(n_persons, keys)
    version[:n_wrong] = (version[:n_wrong] + 1) % 3
    responses = read_versions(write(tmp_path / "sheets.txt", answers, version), keys, mapped)
    listed = re.findall(r"version (\d) on rows? ([\d, ]+)", warning(responses, "wrong_version"))
    named = {int(row): int(fits) for fits, rows in listed for row in rows.split(",")}
    assert len(named) >= n_named
    assert all(row <= n_wrong and fits == (version[row - 1] - 1) % 3 + 1 for row, fits in named.items())


@pytest.mark.parametrize("n_persons", [12, 90, 20_000])
def test_guessers_and_lovers_of_one_letter_are_not_put_on_another_version(tmp_path, n_persons):
    keys = np.random.default_rng(2).integers(4, size=(3, 40))
    keys[0, :12] = 2
    path = write(tmp_path / "sheets.txt", *sheets(n_persons, keys))
    assert not warning(read_versions(path, keys, mapped=True), "wrong_version")


@pytest.mark.parametrize("is_trimmed", [False, True])
def test_a_line_that_lost_a_character_is_named_unless_the_file_trims_its_lines(tmp_path, is_trimmed):
    answers, _ = sheets(100, np.zeros((1, 40), dtype=int))
    answers[[20, 30], -1] = "" if is_trimmed else " "
    answers[6, 10] = ""
    responses = fs.read(write(tmp_path / "sheets.txt", answers), key="A" * 40)
    assert ("fewer on row 7." in warning(responses, "short_lines")) != is_trimmed


def test_a_key_says_which_of_a_models_items_the_strings_hold(tmp_path):
    names = [f"M{number:03}" for number in range(40)]
    answers, _ = sheets(50, np.zeros((1, 40), dtype=int))
    bank = fs.read(write(tmp_path / "bank.txt", answers), key=dict.fromkeys(names, "A"))
    for places in (np.arange(40)[::-1], np.arange(15, 40)):
        form = write(tmp_path / "form.txt", answers[:, places])
        new = fs.read(form, key={names[place]: "A" for place in places}, expect=bank.items)
        assert (new.conform(bank.items).codes[:, places] == bank.codes[:, places]).all()
    with pytest.raises(fs.InputError, match="25 unnamed positions, but the model has 40 items"):
        fs.read(form, expect=bank.items)
