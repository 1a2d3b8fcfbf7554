import html
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from canvas_quiz import RIGHT_ON_14, write_export

import foilscope as fs
from foilscope.demo import demo_responses, planted
from foilscope.errors import NotApplicable
from foilscope.plots.style import distinct, item_label
from foilscope.report.headlines import headlines
from foilscope.responses import Item, Missing, Responses


def written(responses, folder, **settings):
    fs.write_report(fs.analyze(responses, **settings), folder, title="Secret title")
    files = {path.name: path.read_bytes().decode(errors="replace") for path in folder.rglob("*.*")}
    files["report.html"] = html.unescape(files["report.html"].partition("</main>")[0])
    return files


def overview(files):
    return re.sub(r"\s+", " ", re.sub("<[^>]+>", "", files["report.html"].split("<section")[1]))


@pytest.fixture(scope="module")
def demo():
    return demo_responses(700, seed=5)


@pytest.mark.usefixtures("short_search")
def test_a_shareable_folder_holds_no_secret(demo, tmp_path):
    items = [
        replace(item, name=item.stem, options=item.texts, key=(item.text(item.key[0]),), texts=())
        for item in demo.items
    ]
    named = dict(zip(demo.item_names, items, strict=True))
    listed = [
        (named[name].name, demo.item(name).text(option)) for name, option in next(iter(planted().values()))
    ]
    persons = pd.Index([f"secret-{n}" for n in range(700)], name="person")
    responses = replace(demo, items=tuple(items), persons=persons)
    files = written(responses, tmp_path, shareable=True, group="section", known={"listed": listed})
    everything = "".join(files.values())
    secrets = [text[:20] for item in items for text in (item.name, *item.options) if len(text) > 11]
    assert [text for text in [*secrets, "secret-", "Secret title"] if text in everything] == []
    assert "model.zip" not in files
    assert "Item 14,wrong_key,foil 1" in files["flags.csv"]
    assert files["misconception_options.csv"].count("\nlisted,Item") == len(listed)


@pytest.mark.usefixtures("short_search")
def test_a_shareable_analysis_is_the_same_wherever_the_key_stands(demo):
    def turned(by):
        codes = np.where(demo.codes >= 0, (demo.codes + by) % demo.n_options, demo.codes).astype(np.int8)
        items = [replace(i, key=(i.options[(i.is_key.argmax() + by) % len(i.options)],)) for i in demo.items]
        return fs.analyze(replace(demo, codes=codes, items=tuple(items)), shareable=True).tables()

    first, second = turned(0), turned(2)
    for name in ("items", "options", "flags", "curves", "slopes"):
        pd.testing.assert_frame_equal(first[name], second[name])
    assert set(first["options"]["option"]) == {"key", "foil 1", "foil 2", "foil 3", "foil 4"}
    # The search sees the options in their own order, so its draws differ, and may tip a doubtful member.
    members = [set(", ".join(tables["misconceptions"]["options"]).split(", ")) for tables in (first, second)]
    assert len(members[0] & members[1]) >= 24
    assert len(members[0] ^ members[1]) <= 2


def test_a_small_class_is_told_what_it_cannot_show(demo, tmp_path):
    text = overview(written(demo.take(slice(30)), tmp_path))
    assert "No misconception was found" in text
    assert "four times as large” on" not in text.partition("The commonest wrong answers")[2]
    assert "only glaring faults" in text.partition("Misconceptions")[0]
    assert headlines(fs.analyze(demo.take(slice(30))))[-1].endswith("can easily hide one")


@pytest.mark.usefixtures("short_search")
def test_no_note_is_said_twice(demo, tmp_path):
    codes = demo.codes[:60].copy()
    codes[7], codes[:, 3] = Missing.BLANK, Missing.BLANK
    frame = replace(demo.take(slice(60)), codes=codes).to_frame()
    files = written(
        fs.read(frame, key={name: key for name, key in demo.key.items() if name != "Q4"}), tmp_path
    )
    notes = pd.read_csv(tmp_path / "tables" / "notes.csv")
    assert (notes["kind"] == "no_answers").sum() == 1
    assert [message for message in notes["message"] if files["report.html"].count(message) != 1] == []


def test_without_a_key_the_rest_goes_on(demo, tmp_path):
    bare = replace(demo.take(slice(200)), items=tuple(replace(item, key=()) for item in demo.items))
    files = written(bare, tmp_path)
    assert "There is no key" in overview(files)
    assert "slopes.csv" in files
    assert "misconceptions.csv" not in files


def test_an_undeclared_reversed_item_is_on_the_first_screen(tmp_path):
    rng = np.random.default_rng(0)
    ratings = np.digitize(rng.standard_normal((300, 1)) + rng.standard_normal((300, 8)) * 0.7, [-1, 0, 1])
    ratings[:, 5] = 3 - ratings[:, 5]
    items = [Item(f"R{n}", tuple("1234"), weights=(1, 2, 3, 4)) for n in range(8)]
    files = written(Responses.from_codes(ratings, items, scale=True), tmp_path)
    assert "run against the rest of the scale: R5" in overview(files)
    assert "R5 May need reversing" in overview(files)
    assert "--reverse R5" in files["report.html"]
    assert re.findall("key|right|question|strong|lank", overview(files) + files["methods.txt"]) == []
    assert "slopes.csv" not in files


@pytest.mark.usefixtures("short_search")
def test_occasions_are_compared(tmp_path):
    course = fs.simulate.planted_course(500, seed=3).responses
    files = written(course, tmp_path, occasion="occasion")
    assert "pre to post" in files["report.html"]
    assert re.search(r"% of sittings. Its answers went from \d+% \(pre\) to \d+% \(post\)", overview(files))
    assert "The mean total went from" in overview(files)
    assert "1,000 sittings of 500 people" in files["methods.txt"]
    assert "left out one person at a time" in files["methods.txt"]
    assert all(
        "among the 500 people with both sittings" in files[name] for name in ("report.html", "methods.txt")
    )
    assert ",matched," in files["misconception_changes.csv"]


@pytest.mark.usefixtures("short_search")
def test_an_unfair_item_is_on_the_first_screen(demo, tmp_path):
    codes = demo.codes.copy()
    favoured = (demo.people["section"] == "Morning").to_numpy() & (np.arange(700) % 3 > 0)
    codes[favoured, 4] = demo.items[4].is_key.argmax()
    files = written(replace(demo, codes=codes), tmp_path, group="section")
    assert re.search(r"of 24 questions may be unfair to a group.*? Q5 ", overview(files))
    assert "Mantel-Haenszel delta" in files["methods.txt"]


@pytest.mark.usefixtures("short_search")
def test_canvas_items_go_by_their_place_but_the_command_by_their_id(tmp_path):
    files = written(fs.read(write_export(tmp_path / "quiz.csv", 100)), tmp_path / "out")
    assert "Question 14 Key may be wrong" in overview(files)
    assert f'--rekey "114={RIGHT_ON_14}"' in files["report.html"]


def test_an_item_named_by_a_bare_number_is_called_a_question():
    labels = [item_label(Item(name, ("A", "B"))) for name in ("8", "Q8")]
    assert labels == ["Question 8", "Q8"]


def test_labels_that_begin_alike_stay_apart():
    labels = [f"The force on the truck is {end}" for end in ("larger", "larger, by far", "smaller")]
    cut = distinct([*labels, "None", "None"], 20)
    assert cut == ["…larger", "…larger, by far", "…smaller", "None", "None"]


def test_two_hundred_items_stay_under_twelve_megabytes(tmp_path, monkeypatch):
    def no_search(*_, **__):
        raise NotApplicable("The search would take most of this test's time.")

    monkeypatch.setattr("foilscope.analysis.find_misconceptions", no_search)
    drawn = fs.simulate.nominal(400, n_dims=7, n_items=200, seed=1).responses
    wordy = [
        replace(item, stem="Some question. " * 15, texts=("An option of usual length. " * 2,) * 5)
        for item in drawn.items
    ]
    page = fs.write_report(fs.analyze(replace(drawn, items=tuple(wordy))), tmp_path)
    assert page.read_text("utf-8").count('" id="item-') == 200
    # That leaves room for twenty misconceptions.
    assert page.stat().st_size < 12_000_000 - 20 * 15_000
