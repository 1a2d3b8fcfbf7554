"""Every command and library call that writes, in processes that are killed, raced or left without room.

The fits and the page are made once, before the forks, so that each process spends its time on writing.
"""

import itertools
import multiprocessing
import os
import resource
import shutil
import signal
import sys
from types import SimpleNamespace

import pytest

import foilscope as fs
from foilscope import files, studies
from foilscope.analysis import Analysis
from foilscope.cli import main
from foilscope.demo import demo_responses
from foilscope.storage import Model

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
FORK = multiprocessing.get_context("fork")
STEPS = {"os.rename", "os.link", "os.symlink", "os.remove", "os.rmdir"}
OLD, NEW = 0, 1


def command(*arguments):
    main(list(map(str, arguments)), standalone_mode=False)


def write_by(name, made, version, out):
    """`version` is OLD or NEW, which give different files."""
    answers, analysis = made.answers[version], made.analyses[version]
    if name == "analyze":
        command("analyze", answers, "--key", made.key, "--seed", version, "-o", out)
    elif name == "demo":
        command("demo", "--seed", version, "-o", out)
    elif name == "write_report":
        fs.write_report(analysis, out)
    elif name == "save":
        analysis.model.save(out / "model.zip")
    elif name == "score":
        command("score", made.model, answers, "-o", out / "scores.csv")
    elif name == "study":
        part = ["--design", "one-dimension", "--people", 50, "--jobs", 1]
        command("study", *part, "--replications", 1 + version, "-o", out)
    elif version == NEW:
        # A simulation replaces nothing, so the state before it is an empty folder.
        command("simulate", "--people", 40, "--items", 10, "--dims", 1, "-o", out)


WRITERS = ["analyze", "demo", "write_report", "save", "score", "study", "simulate"]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    home, samples = tmp_path_factory.mktemp("made"), [demo_responses(n, seed=1) for n in (30, 40)]
    made = SimpleNamespace(answers=[home / "old.csv", home / "new.csv"], model=home / "model.zip")
    made.key = "".join(key for (key,) in samples[0].key.values())
    for sample, path in zip(samples, made.answers, strict=True):
        sample.to_frame().to_csv(path, index=False)
    made.analyses = [fs.analyze(sample, seed=seed) for seed, sample in enumerate(samples)]
    made.analyses[0].model.save(made.model)
    tables = {
        one: {name: one.tables()[name] for name in names}
        for one, names in zip(made.analyses, (["scores", "flags"], ["scores", "items"]), strict=True)
    }
    scores = {one.responses.n_persons: one.scores for one in made.analyses}
    outcome = studies.replicate(studies.Plan(("one-dimension",), (50,), 1, "newton", 0).fits[0], 0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("foilscope.analysis.analyze", lambda _, seed, **__: made.analyses[seed])
        patch.setattr(Analysis, "tables", lambda analysis: tables[analysis])
        patch.setattr("foilscope.report.report_page", lambda analysis, *_: f"page {analysis.settings.seed}")
        patch.setattr("foilscope.report.methods_text", lambda analysis: f"methods {analysis.settings.seed}")
        patch.setattr("foilscope.report.rendering.render", lambda *_, study, **__: repr(study) * 20)
        patch.setattr("foilscope.studies.replicate", lambda *_, **__: outcome)
        patch.setattr(Model, "score", lambda _, responses: scores[responses.n_persons])
        yield made


def shown(folder):
    """What a reader finds. A study's journal only grows, and has its own tests."""
    paths = [path for path in folder.rglob("*") if path.is_file() and files.STAGE not in path.parts]
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths if path.suffix != ".jsonl"}


@pytest.fixture(params=WRITERS)
def writer(request, made, tmp_path):
    out, backup = tmp_path / "out", tmp_path / "backup"
    out.mkdir()
    (out / "mine.txt").write_text("mine")
    write_by(request.param, made, OLD, out)
    shutil.copytree(out, backup)
    old = shown(out)
    write_by(request.param, made, NEW, out)

    def start(version, prepare):
        def work():
            sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: PTH123, SIM115
            prepare()
            write_by(request.param, made, version, out)

        process = FORK.Process(target=work)
        process.start()
        return process

    def reset():
        shutil.rmtree(out)
        shutil.copytree(backup, out)

    def runs_again():
        write_by(request.param, made, NEW, out)
        return shown(out) == new and not any(path.is_symlink() for path in out.rglob("*"))

    new = shown(out)
    assert new != old
    return SimpleNamespace(
        name=request.param, out=out, old=old, new=new, start=start, reset=reset, runs_again=runs_again
    )


def status(process):
    process.join(120)
    return process.exitcode


def test_a_kill_at_any_step_leaves_the_old_result_or_the_new(writer):
    def die_at(step):
        steps = itertools.count()
        sys.addaudithook(
            lambda event, _: event in STEPS and next(steps) == step and os.kill(os.getpid(), signal.SIGKILL)
        )

    # These two commands write by write_report, which is killed at every step.
    stride = 6 if writer.name in ("analyze", "demo") else 1
    left = []
    for step in itertools.count(0, stride):
        writer.reset()
        if (ended := status(writer.start(NEW, lambda step=step: die_at(step)))) == 0:
            break
        assert ended == -signal.SIGKILL
        left.append(shown(writer.out))
        assert left[-1] in (writer.old, writer.new), step
        assert writer.runs_again(), step
        assert not (writer.out / files.STAGE).exists()
    assert (left[0], left[-1]) == (writer.old, writer.new)


@pytest.mark.parametrize("share", [0, 0.95])
def test_a_full_disk_leaves_the_old_result(writer, share):
    room = int(share * max(map(len, writer.new.values())))
    writer.reset()
    assert status(writer.start(NEW, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)))) == 1
    assert shown(writer.out) == writer.old
    assert not (writer.out / files.STAGE).exists()
    assert writer.runs_again()


def test_simultaneous_runs_leave_the_result_of_one(writer):
    # A study cannot go back to fewer replications, and a second one in its folder is refused.
    versions = [NEW] * 4 if writer.name in ("study", "simulate") else [OLD, NEW] * 2
    for _ in range(2):
        writer.reset()
        together = FORK.Barrier(len(versions))
        ended = [status(process) for process in [writer.start(v, together.wait) for v in versions]]
        assert 0 in ended if writer.name == "study" else not any(ended)
        assert shown(writer.out) in (writer.old, writer.new)
        assert writer.runs_again()
