import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from canvas_quiz import RIGHT_ON_14, canvas_grades, count_grades, write_export
from click.testing import CliRunner

from foilscope.cli import main
from foilscope.errors import InputError
from foilscope.misconceptions import names_by_label
from foilscope.runs import Decisions, Named, Run, _analysis_keywords, load_run
from foilscope.simulate import planted_course


def run(*arguments):
    return CliRunner().invoke(main, ["analyze", *map(str, arguments)], catch_exceptions=False)


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*.*")}


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    home = tmp_path_factory.mktemp("course")
    options = ["--rekey", f"114={RIGHT_ON_14}", "--credit", "105", "--name", "M1=Impetus", "--seed", 3]
    export = write_export(home / "quiz.csv", 400)
    assert run(export, *options, "--grades", "canvas", "--feedback", "-o", home / "out").exit_code == 0
    return home


@pytest.fixture
def course(first, tmp_path):
    """A copy, so every use also shows that a run file can be moved along with its inputs."""
    return Path(shutil.copytree(first, tmp_path / "moved"))


def test_a_run_file_repeats_the_analysis(first, course):
    assert (
        run(
            "--run", course / "out/run.toml", "--grades", "canvas", "--feedback", "-o", course / "again"
        ).exit_code
        == 0
    )
    again, before = contents(course / "again"), contents(first / "out")
    assert again.keys() == before.keys()
    for name in ("run.toml", "feedback.html", "grades/new-grades-canvas.csv", "tables/curves.csv"):
        assert again[name] == before[name], name
    assert again["tables/scores.csv"] == before["tables/scores.csv"]
    assert b",Impetus_score," in again["tables/scores.csv"]


def test_only_the_files_that_were_asked_for_hold_names(first):
    naming = {name for name, content in contents(first / "out").items() if b"Quux" in content}
    assert naming == {"feedback.html", "grades/new-grades-canvas.csv", "grades/old-grades-canvas.csv"}
    counted = count_grades(first / "quiz.csv", {14: [RIGHT_ON_14]}, credited=[5])
    assert canvas_grades((first / "out/grades/new-grades-canvas.csv").read_text("utf-8"))[0] == counted
    assert pd.read_csv(first / "out/tables/scores.csv")["points"].tolist() == list(counted.values())


def test_an_edited_run_file_is_obeyed_and_never_replaced(course):
    path = course / "out/run.toml"
    named = {tuple(pair) for pair in load_run(path).misconceptions[0].options}
    write_export(course / "quiz.csv", 400, seed=1)
    text = path.read_text("utf-8").replace('"Impetus"', '"Mine"\nfeedback = "Think again."  # to polish')
    path.write_text(text, "utf-8")
    result = run("--run", path, "--feedback")
    assert "quiz.csv has changed" in result.stderr
    options = pd.read_csv(course / "out/tables/misconception_options.csv", dtype=str).query(
        "misconception == 'Mine'"
    )
    assert len(named & set(zip(options["item"], options["option"], strict=True))) >= 3
    assert "Think again." in (course / "out/feedback.html").read_text("utf-8")
    assert not list((course / "out").glob("grades/*"))
    assert "run.toml has changed" in run(course / "quiz.csv", "-o", course / "out").stderr
    assert path.read_text("utf-8") == text


def test_an_edited_table_stops_a_shareable_run_before_the_fits(course, monkeypatch):
    monkeypatch.setattr("foilscope.analysis.analyze", None)
    with (course / "out/tables/scores.csv").open("a") as file:
        file.write("mine")
    result = run(course / "quiz.csv", "--shareable", "-o", course / "out")
    assert (result.exit_code, "scores.csv has changed" in result.stderr) == (2, True)


def test_a_shareable_run_clears_what_is_private_and_names_what_is_not_its_own(course):
    (course / "out/tables/my-scores.csv").write_text("mine")
    result = run(write_export(course / "few.csv", 40), "--shareable", "-o", course / "out")
    assert "also holds tables/my-scores.csv, which" in result.stderr
    left = contents(course / "out")
    assert not {"run.toml", "model.zip", "feedback.html", "tables/scores.csv"} & set(left)
    assert not any(b"Quux" in content or RIGHT_ON_14.encode() in content for content in left.values())
    assert b"--rekey" not in left["report.html"]


def test_whatever_a_user_can_type_survives_the_file(tmp_path):
    odd = "a \"b\" \\ = [c]\n\x00 é # '''"
    (tmp_path / "key").touch()
    written = Run(
        odd,
        [tmp_path / "a b.csv"],
        {"key": tmp_path / "key", "only": {odd: [odd]}, "n_options": 4},
        {"seed": 0, "oblique": False, "thresholds": {"dead_share": 0.1}},
        Decisions(rekey={odd: [odd]}, credit=[odd]),
        [Named([[odd, odd]], odd, odd)],
    )
    (tmp_path / "run.toml").write_text(written.to_toml(tmp_path), "utf-8")
    assert load_run(tmp_path / "run.toml") == written


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("inputs = [", "no run.toml"),
        ("format = 2", "Upgrade foilscope"),
        ('inputs = "a.csv"', "inputs cannot be 'a.csv'"),
        ('[reading]\nlayuot = "wide"', r"\[reading\] layuot is unknown"),
        ('[settings]\nseed = "3"', "seed cannot be '3'"),
        ("[settings.thresholds]\nspeed = 1", "speed is unknown"),
        ('[decisions]\ndrop = "Q12"', "drop cannot be 'Q12'"),
        ('[[misconceptions]]\noptions = [["Q1"]]', "are pairs"),
        ("[gradebook]\nout_of = 0", "positive number"),
    ],
)
def test_a_slip_in_a_run_file_is_named(tmp_path, text, cause):
    (tmp_path / "run.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        load_run(tmp_path / "run.toml")


def test_options_beside_a_run_file_are_refused(first):
    result = run("--run", first / "out/run.toml", "--seed", 1)
    assert (result.exit_code, "--seed must be set in the run file" in result.stderr) == (2, True)


def test_a_name_goes_to_the_set_most_like_its_options():
    def options(*items):
        return [(str(item), "B") for item in items]

    sets = {"M1": options(1, 2, 8, 9), "M2": options(1, 2, 3, 4, 5), "M3": options(6, 10, 11, 12, 13, 14)}
    names = {"Impetus": options(1, 2, 3, 4), "Gone": options(6, 10, 20, 21, 22, 23)}
    assert names_by_label(names, sets) == {"M2": "Impetus"}
    assert names_by_label(names | {"M2": "Said"}, sets) == {"M2": "Said", "M1": "Impetus"}


def test_a_lasso_export_brings_its_occasions_and_an_empty_cluster_asks_for_none():
    course = planted_course(10, n_misconceptions=0).responses
    lasso = replace(course, layout="lasso")
    pretest = lasso.take((lasso.people["occasion"] == "pre").to_numpy())
    occasions = [_analysis_keywords(Run("", []), one).get("occasion") for one in (lasso, pretest, course)]
    assert occasions == ["occasion", None, None]
    assert _analysis_keywords(Run("", [], {"cluster": ""}), course)["cluster"] == ""


def test_a_name_that_is_a_label_is_not_passed_to_the_search():
    entries = [Named([["Q1", "A"]], name) for name in ("M2", "", "Impetus")]
    course = planted_course(10, n_misconceptions=0).responses
    assert list(_analysis_keywords(Run("", [], misconceptions=entries), course)["names"]) == ["Impetus"]
