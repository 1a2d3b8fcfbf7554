import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner
from cluster import wait_until

import foilscope as fs
from foilscope.cli import main
from foilscope.studies import journal
from foilscope.studies.design import replicate

PART = ["--design", "one-dimension", "--people", "50", "--jobs", "1"]
RESULTS = ["by_dimension.csv", "by_size.csv", "fits.csv", "recovery.csv", "study.html"]


def run(folder, *more):
    return CliRunner().invoke(main, ["study", "-o", str(folder), *PART, "--replications", "3", *more])


def contents(folder, names=RESULTS):
    return {name: (folder / name).read_bytes() for name in names}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    assert run(folder).exit_code == 0
    return folder


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy")


def test_the_folder_holds_tables_and_an_offline_page(finished):
    assert sorted(path.name for path in finished.iterdir()) == sorted([*RESULTS, journal.NAME])
    page = (finished / "study.html").read_text("utf-8")
    assert "All data are simulated" in page
    assert page.count("<figure ") == 3
    assert "<script src" not in page


def test_an_interrupt_keeps_the_finished_fits(finished, tmp_path, monkeypatch):
    calls = []

    def interrupted(fit, seed, replicate=replicate):
        calls.append(fit)
        if len(calls) == 5:
            raise KeyboardInterrupt
        return replicate(fit, seed)

    monkeypatch.setattr("foilscope.studies.replicate", interrupted)
    stopped = run(tmp_path)
    assert stopped.exit_code == 1
    assert "The same command resumes" in stopped.stderr
    assert run(tmp_path).exit_code == 0
    assert len(calls) == 7
    assert contents(tmp_path) == contents(finished)


def test_a_killed_process_resumes(tmp_path):
    command = [sys.executable, "-m", "foilscope", "study", "-o", str(tmp_path), *PART, "--replications", "20"]
    file = tmp_path / journal.NAME
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        wait_until(lambda: file.exists() and file.read_text().count('"fit"') >= 3)
        process.kill()
    steps = []
    settings = {"designs": ["one-dimension"], "sizes": [50], "replications": 20, "jobs": 1}
    resumed = fs.run_study(tmp_path, progress=lambda stage, done, total: steps.append(done), **settings)
    assert steps[0] >= 2
    assert resumed.recovery.head(6).equals(fs.run_study(**settings | {"replications": 3}).recovery)
    assert len(resumed.fits) == 40


@pytest.mark.parametrize("length", [0, 7, 48, 90, 260, 500])
def test_a_journal_cut_anywhere_resumes(finished, tmp_path, length):
    (tmp_path / journal.NAME).write_bytes((finished / journal.NAME).read_bytes()[:length])
    assert run(tmp_path).exit_code == 0
    assert contents(tmp_path) == contents(finished)
    assert "Running" not in run(tmp_path).stderr


def test_more_replications_extend_a_study(finished, tmp_path):
    run(tmp_path, "--replications", "1")
    assert "Running 4 of 6 fits" in run(tmp_path).stderr
    assert contents(tmp_path) == contents(finished)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (["--seed", "1"], "seed 0, not 1"),
        (["--engine", "svi"], "engine newton, not svi"),
        (["--people", "60"], "sizes"),
        (["--design", "gamma-0.8"], "designs"),
        (["--replications", "2"], "replications 3, not 2"),
    ],
)
def test_other_settings_are_refused(finished, copy, change, named):
    refused = run(copy, *change)
    assert refused.exit_code == 2
    assert named in refused.stderr
    assert contents(copy, [*RESULTS, journal.NAME]) == contents(finished, [*RESULTS, journal.NAME])


def test_a_study_of_an_earlier_release_goes_on_and_says_so(copy):
    file = copy / journal.NAME
    file.write_text(file.read_text().replace(f'"version": "{fs.__version__}"', '"version": "0.0.1"'))
    resumed = run(copy, "--replications", "4")
    assert "Running 2 of 8 fits" in resumed.stderr
    assert "begun with foilscope 0.0.1" in resumed.stdout
    assert "begun with foilscope 0.0.1" in (copy / "study.html").read_text("utf-8")


def test_a_folder_that_release_0_2_0_wrote_opens_and_goes_on(tmp_path):
    """The stored folder, which lacks only its page, is never to be regenerated."""
    stored = Path(__file__).with_name("written-by-0.2.0")
    folder = shutil.copytree(stored, tmp_path / "study")
    plan = ["--design", "gamma-0.8", "--people", "100", "--jobs", "1", "--replications", "3"]
    resumed = CliRunner().invoke(main, ["study", "-o", str(folder), *plan])
    assert resumed.exit_code == 0
    assert "Running 1 of 3 fits" in resumed.stderr
    before, after = (pd.read_csv(place / "recovery.csv") for place in (stored, folder))
    pd.testing.assert_frame_equal(after.head(len(before)), before)
    assert after["replication"].max() == 3


def test_a_failed_start_does_not_claim_the_folder(tmp_path):
    assert run(tmp_path, "--seed", "1", "--scheduler", "nowhere").exit_code == 2
    assert run(tmp_path).exit_code == 0


@pytest.mark.parametrize("name", [journal.NAME, "fits.csv", "study.html"])
def test_others_files_are_left_alone(tmp_path, name):
    (tmp_path / name).write_text("mine")
    assert run(tmp_path).exit_code == 2
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "mine"}


def test_an_edited_table_is_left_alone(copy):
    (copy / "fits.csv").write_text("edited")
    assert run(copy).exit_code == 2
    assert (copy / "fits.csv").read_text() == "edited"


def test_a_file_in_the_folders_place_is_refused(tmp_path):
    (tmp_path / "file").touch()
    assert run(tmp_path / "file" / "study").exit_code == 2
