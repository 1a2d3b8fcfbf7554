import io
import json
import warnings
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import foilscope as fs
from foilscope.demo import demo_responses
from foilscope.responses import Missing

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def analysis():
    return fs.analyze(demo_responses(600, seed=1))


@pytest.fixture(scope="module")
def saved(analysis, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.zip"
    analysis.model.save(path)
    return path


def assert_same(scores, expected):
    pd.testing.assert_frame_equal(scores.reset_index(drop=True), expected.reset_index(drop=True), atol=1e-5)


@pytest.mark.parametrize("name", ["version-1", "version-2"])
def test_every_format_scores_as_it_did_when_it_was_written(name):
    """These files, made from simulated answers, are never to be regenerated."""
    scores = fs.load(HERE / f"{name}.zip").score(HERE / f"{name}-answers.csv")
    expected = pd.read_csv(HERE / f"{name}-scores.csv", dtype={"person": str}).set_index("person")
    assert "M1_score" in expected
    pd.testing.assert_frame_equal(scores[expected.columns], expected, check_dtype=False, atol=1e-4)


def test_a_loaded_model_gives_the_analysis_scores(analysis, saved):
    model, rng = fs.load(saved), np.random.default_rng(0)
    assert {"index_se", "M1_score", "M1_se"} <= set(analysis.scores)
    pd.testing.assert_frame_equal(model.score(analysis.responses), analysis.scores)
    rows, frame = rng.permutation(600), analysis.responses.to_frame()
    for part in (rows, rows[:30], rows[:1]):
        assert_same(model.score(frame.iloc[part, rng.permutation(24)]), analysis.scores.iloc[part])


@pytest.mark.filterwarnings("error:Blind guessing")
@pytest.mark.parametrize(("method", "blanks"), [("cycle", "option"), ("nominal", "ignore")])
def test_every_estimator_is_stored(method, blanks, tmp_path):
    analysis = fs.analyze(demo_responses(200, seed=2), curves=method, blanks=blanks)
    analysis.model.save(tmp_path / "m.zip")
    assert_same(fs.load(tmp_path / "m.zip").score(analysis.responses), analysis.scores)


def test_absent_items_widen_the_error(analysis, saved):
    scores = fs.load(saved).score(analysis.responses.to_frame().iloc[:, :8])
    assert scores["answered"].max() == 8
    assert scores["theta_se"].mean() > 1.2 * analysis.scores["theta_se"].mean()


def test_another_versions_answers_are_told_from_weak_ones(analysis, saved):
    frame, model = analysis.responses.to_frame(), fs.load(saved)
    with warnings.catch_warnings(action="error"):
        model.score(frame.iloc[analysis.responses.sum_scores.argsort()[:100]])
    with pytest.warns(UserWarning, match="same version"):
        model.score(frame.head(30).replace({"A": "B", "B": "C", "C": "D", "D": "A"}))


def test_one_weak_sheet_or_many_blanks_are_no_sign_of_another_version(analysis):
    responses, model = analysis.responses, analysis.model
    unfinished = replace(responses, codes=responses.codes.copy())
    unfinished.codes[:, 4:] = Missing.BLANK
    with warnings.catch_warnings(action="error"):
        assert model.score(unfinished)["answered"].max() == 4
        for row in responses.sum_scores.argsort()[:20]:
            model.score(responses.take([row]))


def test_a_part_does_not_score_an_item_whose_key_has_changed():
    model = fs.load(HERE / "version-2.zip")
    (part,) = model.parts_of("misconceptions")
    responses = model.conformed(fs.read(HERE / "version-2-answers.csv", expect=model.items))
    rekeyed = [replace(item, key=(item.options[item.is_key.argmin()],)) for item in model.items]
    responses_rekeyed = replace(responses, items=tuple(rekeyed))
    assert part.score(responses)["M1_share"].notna().any()
    assert part.score(responses_rekeyed)["M1_share"].isna().all()
    assert [note.kind for note in model.differences(responses_rekeyed)] == ["other_key"]


def test_a_bank_adds_no_second_model_of_the_same_misconceptions():
    model = fs.load(HERE / "version-2.zip")
    assert model.extended(model).parts_of("misconceptions") == model.parts_of("misconceptions")


def test_unknown_items_and_options_are_named(analysis, saved):
    frame, model = analysis.responses.to_frame(), fs.load(saved)
    with pytest.raises(fs.InputError, match="Q99"):
        model.score(frame.rename(columns={"Q3": "Q99"}))
    with pytest.raises(fs.InputError, match=r"Q2 .* Z"):
        model.score(frame.assign(Q2=frame["Q2"].replace("A", "Z")))


def test_the_file_holds_plain_arrays_and_no_rows_of_people(saved):
    with zipfile.ZipFile(saved) as archive:
        assert json.loads(archive.read("manifest.json"))["format_version"] == 2
        arrays = [np.load(io.BytesIO(archive.read(name))) for name in archive.namelist()[1:]]
    assert arrays
    assert not any(600 in array.shape for array in arrays)


def rewritten(saved, target, name, change):
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(target, "w") as new:
        for member in old.namelist():
            new.writestr(member, change(old.read(member)) if member == name else old.read(member))
    return target


def test_a_newer_format_asks_for_an_upgrade(saved, tmp_path):
    newer = rewritten(
        saved, tmp_path / "m.zip", "manifest.json", lambda b: b.replace(b'version": 2', b'version": 3')
    )
    with pytest.raises(fs.InputError, match=r"version 3, is newer .* Upgrade"):
        fs.load(newer)


@pytest.mark.parametrize("array", [np.array([{"pickled": 1}]), np.ones(3), np.array("text")])
def test_a_foreign_array_is_refused(saved, tmp_path, array):
    np.save(buffer := io.BytesIO(), array)
    with pytest.raises(fs.InputError, match=r"m\.zip"):
        fs.load(rewritten(saved, tmp_path / "m.zip", "curves/weights.npy", lambda _: buffer.getvalue()))


def test_damage_gives_a_message_or_changes_nothing(analysis, saved, tmp_path):
    content, rng, some, refused = (
        saved.read_bytes(),
        np.random.default_rng(0),
        analysis.responses.take(slice(5)),
        0,
    )
    for trial in range(150):
        place = rng.integers(len(content)) if trial % 3 else len(content) - rng.integers(1, 1200)
        damaged = content[:place] + (rng.bytes(1) + content[place + 1 :] if trial % 10 else b"")
        (tmp_path / "m.zip").write_bytes(damaged)
        try:
            assert_same(fs.load(tmp_path / "m.zip").score(some), analysis.scores.iloc[:5])
        except fs.InputError:
            refused += 1
    assert refused > 100


def test_a_huge_archive_is_refused_unread(saved, monkeypatch):
    monkeypatch.setattr("foilscope.storage.MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(fs.InputError, match="unpacks to more than"):
        fs.load(saved)


def test_a_version_1_model_anchors_a_new_form_and_keeps_its_misconceptions(tmp_path):
    old = fs.load(HERE / "version-1.zip")
    known = fs.read(HERE / "version-1-answers.csv", expect=old.items).conform(old.items)
    new_item = replace(old.items[0], name="New", stem="")
    responses = replace(known, codes=np.c_[known.codes, known.codes[:, 0]], items=(*old.items, new_item))
    analysis, before = fs.analyze(responses, anchor=HERE / "version-1.zip"), old.score(known)
    assert analysis.scores["theta"].to_numpy() == pytest.approx(before["theta"], abs=0.4)
    carried = [name for name in before if name.startswith("M")]
    assert_same(analysis.scores[carried], before[carried])

    analysis.model.save(tmp_path / "bank.zip")
    bank = fs.load(tmp_path / "bank.zip")
    assert len(bank.items) == len(old.items) + 1
    assert_same(bank.score(responses), analysis.scores)


def test_a_shareable_analysis_is_put_on_the_same_scale(saved):
    later = demo_responses(100, seed=3)
    plain, hidden = (fs.analyze(later, anchor=saved, shareable=flag).curves for flag in (False, True))
    assert hidden.populations["mean"].item() == pytest.approx(plain.populations["mean"].item(), abs=0.01)
    assert hidden.options(hidden.anchors.index[0])[0] == "key"


def test_a_misconception_found_again_keeps_its_name_and_its_scale(analysis, saved):
    later = demo_responses(600, seed=4)
    anchored, old = fs.analyze(later, anchor=saved), fs.load(saved).score(later)
    before, after = (
        own.misconceptions.options.groupby("misconception")["item"].agg(set) for own in (analysis, anchored)
    )
    again = before.index.intersection(after.index)
    assert len(again) >= 3
    assert all(len(before[name] & after[name]) >= 2 for name in again)
    assert_same(anchored.scores[["M1_score"]], old[["M1_score"]])
