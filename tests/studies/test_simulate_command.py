import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import foilscope as fs
from foilscope.cli import main


def run(folder, *arguments):
    return CliRunner().invoke(main, ["simulate", "-o", str(folder), *arguments])


def read(folder):
    return fs.read(folder / "responses.csv", key=folder / "key.csv")


def test_the_papers_design_reads_back_with_its_truth(tmp_path):
    assert run(tmp_path, "--people", "80", "--dims", "2", "--gamma", "0.5", "--seed", "4").exit_code == 0
    truth, answers = fs.simulate.nominal(80, n_dims=2, gamma=0.5, seed=4), read(tmp_path)
    np.testing.assert_array_equal(answers.to_frame(), truth.responses.to_frame())
    assert answers.key == truth.responses.key
    slopes = pd.read_csv(tmp_path / "true_slopes.csv", index_col=["item", "option"])
    pd.testing.assert_frame_equal(slopes[["dim1", "dim2"]], truth.slopes, check_index_type=False)
    scores = pd.read_csv(tmp_path / "true_scores.csv", index_col="id")
    np.testing.assert_allclose(scores, truth.abilities, rtol=1e-5)
    assert list(scores.index) == list(answers.persons)
    assert answers.persons.str.startswith("simulated").all()
    record = json.loads((tmp_path / "simulation.json").read_text())
    assert (record["simulated"], record["gamma"], record["seed"]) == (True, 0.5, 4)


def test_planted_sets_are_found_in_the_files(tmp_path):
    assert run(tmp_path, "--design", "planted", "--people", "2000", "--misconceptions", "2").exit_code == 0
    planted = pd.read_csv(tmp_path / "true_misconceptions.csv").groupby("name")
    found = fs.find_misconceptions(read(tmp_path)).options.groupby("misconception")
    sets = [[set(zip(rows.item, rows.option, strict=True)) for _, rows in each] for each in (planted, found)]
    assert fs.simulate.match_planted(*sets) == (2, 0)


def test_nothing_need_be_planted(tmp_path):
    assert run(tmp_path, "--design", "planted", "--people", "30", "--misconceptions", "0").exit_code == 0
    assert pd.read_csv(tmp_path / "true_misconceptions.csv").empty
    assert read(tmp_path).n_persons == 30


def test_a_repeat_passes_and_nothing_else_is_replaced(tmp_path):
    run(tmp_path, "--people", "20")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert run(tmp_path, "--people", "20").exit_code == 0
    assert run(tmp_path, "--people", "21").exit_code == 2
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_users_file_stops_all_writing(tmp_path):
    (tmp_path / "responses.csv").write_text("mine")
    assert "responses.csv is already there" in run(tmp_path).stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"responses.csv": "mine"}
    assert run(tmp_path / "responses.csv" / "inside").exit_code == 2


@pytest.mark.parametrize(
    "arguments",
    [
        "--gamma nan",
        "--gamma 0",
        "--people 5",
        "--misconceptions 2",
        "--design planted --dims 2",
        "--design planted --items 3",
        "--people 2000000 --items 5000",
    ],
)
def test_impossible_settings_are_refused(tmp_path, arguments):
    assert run(tmp_path, *arguments.split()).exit_code == 2
    assert not list(tmp_path.iterdir())
