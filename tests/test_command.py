import json
import subprocess
import sys

import pandas as pd
import pytest
from click.testing import CliRunner

import foilscope as fs
from foilscope.cli import main
from foilscope.demo import demo_responses


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def table(folder, name):
    return pd.read_csv(folder / "tables" / f"{name}.csv", dtype=str, keep_default_na=False)


@pytest.fixture
def quiz(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    responses = demo_responses(150, seed=4)
    frame = responses.to_frame().rename_axis("id")
    key = {item: option for item, (option,) in responses.key.items()}
    frame["Q1"] = key["Q1"]
    frame["Q2"] = frame["Q2"].replace(key["Q2"], "A" if key["Q2"] != "A" else "B")
    frame.iloc[9] = None
    frame.to_csv("quiz.csv")
    pd.Series(key, name="key").rename_axis("item").to_csv("key.csv")
    return tmp_path


def test_the_demo_finds_what_it_planted(tmp_path):
    result = run("demo", "-o", tmp_path)
    assert result.exit_code == 0
    assert "Q14 (key may be wrong)" in result.stdout
    assert "Nominal model" in result.stderr
    assert len(table(tmp_path, "misconceptions")) == 5
    assert "simulated" in (tmp_path / "report.html").read_text("utf-8").partition("</header>")[0]


@pytest.mark.usefixtures("short_search")
def test_awkward_data_get_named_notes_and_the_model_scores_them_again(quiz):
    result = run("analyze", "quiz.csv", "--key", "key.csv", "-o", "out", "--threshold", "dead_share=0.1")
    notes = table(quiz / "out", "notes").groupby("kind")["message"].first()
    assert result.exit_code == 0
    assert "Q1" in notes["all_correct"]
    assert "Q2" in notes["unchosen_option"]
    assert notes["no_answers"] in result.stderr
    assert json.loads((quiz / "out/summary.json").read_text())["settings"]["thresholds"]["dead_share"] == 0.1
    for _ in range(2):
        assert run("score", "out/model.zip", "quiz.csv", "-o", "new.csv").exit_code == 0
    assert (quiz / "new.csv").read_bytes() == (quiz / "out/tables/scores.csv").read_bytes()
    assert "left alone" in run("score", "out/model.zip", "quiz.csv", "-o", "key.csv").stderr
    edited = (quiz / "new.csv").read_bytes().replace(b"\r\n", b",mine\r\n")
    (quiz / "new.csv").write_bytes(edited)
    assert "new.csv has changed" in run("score", "out/model.zip", "quiz.csv", "-o", "new.csv").stderr
    assert (quiz / "new.csv").read_bytes() == edited


def test_check_tells_sittings_from_people(tmp_path):
    course = fs.simulate.planted_course(60, n_misconceptions=0).responses
    answers = course.to_frame().rename_axis("id").assign(occasion=course.people["occasion"].to_numpy())
    answers.to_csv(tmp_path / "both.csv")
    key = "".join(right for (right,) in course.key.values())
    result = run("check", tmp_path / "both.csv", "--key", key, "--occasion", "occasion")
    assert result.stdout.startswith("120 sittings of 60 people")


def test_check_names_the_wrong_key_and_writes_nothing(quiz):
    result = run("check", "quiz.csv", "--key", "key.csv")
    assert "Q14 (key may be wrong)" in result.stdout
    assert "Q14=D" in result.stdout
    assert sorted(path.name for path in quiz.iterdir()) == ["key.csv", "quiz.csv"]


@pytest.mark.usefixtures("short_search")
def test_a_model_fitted_through_a_form_map_asks_for_one(quiz):
    pd.read_csv("quiz.csv").assign(form=["A", "B"] * 75).to_csv("versions.csv", index=False)
    rows = [(form, place, f"Q{place}") for form in "AB" for place in range(1, 25)]
    pd.DataFrame(rows, columns=["form", "position", "item"]).to_csv("forms.csv", index=False)
    run("analyze", "versions.csv", "--key", "key.csv", "--forms", "forms.csv", "-o", "out")
    assert "give --forms here too" in run("score", "out/model.zip", "quiz.csv").stderr
    assert run("score", "out/model.zip", "quiz.csv", "--pool-forms").exit_code == 0
    assert run("score", "out/model.zip", "versions.csv", "--forms", "forms.csv").exit_code == 0


def test_a_console_that_lacks_a_character_still_gets_the_result(quiz):
    for name in ("quiz.csv", "key.csv"):
        (quiz / name).write_text((quiz / name).read_text().replace("Q14", "Ω14"), "utf-8")
    result = CliRunner(charset="cp1252").invoke(main, ["check", "quiz.csv", "--key", "key.csv"])
    assert "\\u03a914 (key may be wrong)" in result.stdout


@pytest.mark.usefixtures("short_search")
def test_a_fit_that_has_not_converged_says_so_everywhere(quiz):
    result = run("analyze", "quiz.csv", "--key", "key.csv", "-o", "out", "--max-steps", 2)
    assert "Warning: The nominal model had not converged" in result.stderr
    assert "Warning.</strong> The nominal model had not converged" in (quiz / "out/report.html").read_text(
        "utf-8"
    )
    assert json.loads((quiz / "out/summary.json").read_text())["converged"] is False


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["analyze", "absent.csv"], "absent.csv"),
        (["analyze", "quiz.csv", "--key", "key.csv", "--group", "college"], "college"),
        (["analyze", "quiz.csv", "--rotation", "varimax", "--oblique"], "no oblique form"),
        (["analyze", "quiz.csv", "--threshold", "speed=1"], "no threshold speed"),
        (["analyze", "quiz.csv", "--threshold", "dead_share=few"], "few"),
        (["analyze", "quiz.csv", "-o", "key.csv/out"], "key.csv is a file"),
        (["analyze", "quiz.csv", "--name", "M1"], "--name M1 is not of the form"),
        (["check", "quiz.csv"], "no key to check"),
        (["score", "key.csv", "quiz.csv"], "key.csv is damaged"),
    ],
)
def test_unusable_input_gets_one_message_and_status_2(quiz, arguments, cause):
    result = run(*arguments)
    assert result.exit_code == 2
    assert result.stderr.count("Error:") == 1
    assert cause in result.stderr
    assert sorted(path.name for path in quiz.iterdir()) == ["key.csv", "quiz.csv"]


def test_a_command_that_compares_nothing_also_takes_an_empty_cluster(quiz):
    assert run("inspect", "quiz.csv", "--key", "key.csv", "--cluster", "").exit_code == 0


def loaded_by(code, *packages):
    """Those of the packages that a fresh interpreter has imported after running the code."""
    code = f"import sys; from foilscope.cli import main; {code}; print(set({packages}) & set(sys.modules))"
    return subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()[-1]


def test_help_imports_no_numerics():
    every_help = "[main([*words, '--help'], standalone_mode=False) for words in [[], *zip(main.commands)]]"
    assert loaded_by(every_help, "numpy", "pandas", "numba") == "set()"


def test_an_analysis_starts_without_the_slow_parts_of_scipy():
    assert loaded_by("import foilscope.runs", "scipy.stats", "scipy.optimize") == "set()"


def test_inspect_never_waits_for_the_compiler(quiz):
    inspect = "main(['inspect', 'quiz.csv', '--key', 'key.csv'], standalone_mode=False)"
    assert loaded_by(inspect, "numba", "scipy", "plotly") == "set()"


@pytest.mark.parametrize(
    ("name", "flag"),
    [
        ("refraction", None),
        ("sat12", ["Item.32", "wrong_key", "3"]),
        ("sphere_fmce", None),
        ("swesat13b", ["Item39", "two_answers", "4"]),
    ],
)
@pytest.mark.usefixtures("short_search")
def test_real_data_are_analysed(shared, tmp_path, name, flag):
    folder = shared / "data" / name
    assert (
        run("analyze", folder / "responses.csv", "--key", folder / "key.csv", "-o", tmp_path).exit_code == 0
    )
    assert json.loads((tmp_path / "summary.json").read_text("utf-8"))["converged"]
    assert flag is None or flag in table(tmp_path, "flags").iloc[:, :3].to_numpy().tolist()
    if name == "swesat13b":  # its topics are strong, and are no misconceptions
        assert (table(tmp_path, "lookalikes")["kind"] == "topic").sum() >= 2
        # Its five-option items share a faint style of answering, which lies at the bar for a slope.
        assert (table(tmp_path, "misconceptions")["slope"].astype(float) < 0.8).all()


@pytest.mark.parametrize(
    "arguments", [["-o", "taken"], ["--order", "a,b", "--occasion", "id"], ["--name", "X=Y"]]
)
def test_a_refusal_comes_before_the_fits(quiz, monkeypatch, arguments):
    (quiz / "taken/tables").mkdir(parents=True)
    (quiz / "taken/tables/scores.csv").write_text("mine")
    monkeypatch.setattr("foilscope.analysis.fit_curves", None)
    assert run("analyze", "quiz.csv", "--key", "key.csv", *arguments).exit_code == 2
