"""The command, and the real data."""

import inspect
import subprocess
import sys

import click
import pandas as pd
import pytest
from click.testing import CliRunner
from readers import quiz

import foilscope as fs
from foilscope.cli import main
from foilscope.cli.reading import read_from_options, reading_options


@pytest.fixture
def path(tmp_path):
    (tmp_path / "quiz.csv").write_bytes(quiz.as_csv(quiz.wide()).encode())
    return str(tmp_path / "quiz.csv")


def run(*arguments):
    return CliRunner().invoke(main, ["inspect", *map(str, arguments)])


def test_the_account(path):
    result = run(path, "--key", quiz.KEY, "--rekey", "Q1=B,C", "--drop", "Q6")
    assert result.exit_code == 0
    for part in (
        "wide",
        "People:  40",
        "Items:   5",
        "2 blank",
        "B | C",
        "column name: names",
        "item Q6: as asked",
    ):
        assert part in result.output
    assert "Student" not in result.output


@pytest.mark.parametrize(
    "arguments", [["--key", "ABC"], ["--rekey", "Q1"], ["--missing", "9=lost"], ["--key", "no.csv"]]
)
def test_mendable_input_ends_with_status_2(path, arguments):
    result = run(path, *arguments)
    assert result.exit_code == 2
    assert "Error: " in result.output


def test_a_column_may_be_named_loosely_and_other_options_are_passed_over(path):
    assert "section" in read_from_options([path], {"group": " SECTION", "output": "elsewhere"}).people


def test_the_command_has_every_keyword_of_read():
    command = click.command()(reading_options(lambda **options: None))
    keywords = set(inspect.signature(fs.read).parameters) - {"source", "expect"}
    assert {parameter.name for parameter in command.params} == keywords


def test_the_options_import_no_numerics():
    code = "import sys, foilscope.cli.inspect; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_real_data_reads_as_its_cells(shared):
    for folder in (shared / "data").glob("*/"):
        key, people = (
            file if (file := folder / name).exists() else None for name in ("key.csv", "people.csv")
        )
        cells = pd.read_csv(folder / "responses.csv", dtype=str, keep_default_na=False)
        for r in (
            fs.read(folder / "responses.csv"),
            fs.read(folder / "responses.csv", key, people=people, scale=not key),
        ):
            assert r.item_names == list(cells)
            assert (r.to_frame().fillna("").to_numpy() == cells.to_numpy()).all()
        assert r.scored


def test_published_swesat_files(shared):
    folder = shared / "data" / "swesat13b"
    answers, key = folder / "original" / "Quant_13B_sample.csv", folder / "original" / "Quant_13B_key.txt"
    assert "look like missing codes: 8 (1,691 cells), 9 (116 cells)" in " ".join(
        run(answers, "--key", key).output.split()
    )
    assert (
        fs.read(answers, key).sum_scores == fs.read(folder / "responses.csv", folder / "key.csv").sum_scores
    ).all()


def test_options_in_words_get_a_line_each(tmp_path):
    (tmp_path / "export.csv").write_bytes(quiz.as_csv(quiz.canvas()).encode())
    chose = sum(row[1] == "D" for row in quiz.ANSWERS)
    assert f" {chose} * gravity and the push\n" in run(tmp_path / "export.csv").output
