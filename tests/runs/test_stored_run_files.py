"""Run files as users have stored them. The files in format-1/ are simulated. Never regenerate them."""

import tomllib
from pathlib import Path

import pandas as pd

from foilscope.runs import Decisions, execute, load_run

STORED = Path(__file__).with_name("format-1")


def test_a_stored_run_file_opens_whole_and_gives_its_grades(tmp_path):
    run = load_run(STORED / "run.toml")
    assert run.decisions == Decisions(["Q1"], {"Q3": ["C"]}, {"Q4": ["A"]}, ["Q9"], ["Q10"])
    assert [(one.name, one.feedback, len(one.options)) for one in run.misconceptions] == [
        ("Impetus", "A body needs no force to keep moving.", 3)
    ]
    assert set(run.checksums) == set(run.files) == {STORED / "answers.csv", STORED / "key.csv"}

    analysis = execute(run, tmp_path, gradebooks=["moodle"])
    assert (analysis.settings.seed, analysis.settings.group) == (1, "section")
    assert analysis.diagnosis.thresholds.dead_share == 0.05
    answers = pd.read_csv(STORED / "answers.csv", index_col="student")
    right = {"Q1": "B", "Q2": "A", "Q3": "C", "Q4": "AC", "Q5": "A", "Q6": "B", "Q7": "D", "Q8": "C"}
    points = 1 + sum(answers[item].isin(list(options)) for item, options in right.items())
    grades = pd.read_csv(tmp_path / "grades/new-grades-moodle.csv", index_col="ID number")
    assert grades["Quiz 3"].to_dict() == (points * 18 / 9).to_dict()


def test_every_option_that_a_run_file_could_hold_still_opens():
    stored = tomllib.loads((STORED / "every-option.toml").read_text("utf-8"))
    run = load_run(STORED / "every-option.toml")
    for table in ("reading", "settings"):
        options = getattr(run, table)
        opened = {name: value.name if isinstance(value, Path) else value for name, value in options.items()}
        assert opened == stored[table]
