"""The fits run in a process of their own, so that the pages stay alive and a cancel is a plain kill.

The worker says how it is getting on in lines of JSON on its standard output.
"""

import json
import logging
import os
import subprocess
import sys
import warnings
from contextlib import suppress
from pathlib import Path
from threading import Lock, Thread
from typing import Any

from foilscope import files, runs
from foilscope.analysis import Analysis
from foilscope.app.workspace import REVIEW, SHAREABLE, SHAREABLE_STAMP, Project
from foilscope.errors import InputError, explained
from foilscope.report import review

_STOPPED = "The analysis stopped before its end, perhaps for lack of memory. Your decisions are kept."


class Job:
    """One worker process, started at once.

    state    "running", "done", "cancelled" or "failed", with `message` saying why
    stages   those that it has reached so far
    share    how much of the last stage is done, if that is known
    """

    def __init__(self, project: Project, shareable: bool) -> None:
        self.state, self.message = "running", ""
        self.share: float | None = None
        self.stages, self.shareable = ["Starting"], shareable
        # With -P, a script that lies in the current folder is never taken for a module.
        command = [sys.executable, "-P", "-c", f"from {__name__} import work; work()", str(project.folder)]
        self._process = subprocess.Popen(
            command + [SHAREABLE] * shareable,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        Thread(target=self._listen, daemon=True).start()

    def cancel(self) -> None:
        """Stop the analysis, if it is still running."""
        if self.state == "running":
            self.state = "cancelled"
            self._process.kill()
            self._process.wait()

    def _listen(self) -> None:
        """Follow the worker's output to its end."""
        with self._process as process:
            for line in process.stdout or ():
                with suppress(ValueError):
                    self._hear(json.loads(line))
            status = process.wait()
        if self.state == "running":
            self.message = self.message or (_STOPPED if status else "")
            self.state = "failed" if status else "done"

    def _hear(self, said: dict[str, Any]) -> None:
        self.message, self.share = said.get("message", ""), said.get("share")
        if said.get("stage", self.stages[-1]) != self.stages[-1]:
            self.stages.append(said["stage"])


class Workers:
    """The latest job of each project. Leaving the context ends those that still run."""

    def __init__(self) -> None:
        self._jobs: dict[Project, Job] = {}
        self._lock = Lock()

    def __enter__(self) -> "Workers":
        return self

    def __exit__(self, *_: object) -> None:
        for project in list(self._jobs):
            self.cancel(project)

    def job(self, project: Project) -> Job | None:
        """The project's latest job since the app started, if any."""
        return self._jobs.get(project)

    def start(self, project: Project, shareable: bool = False) -> None:
        """Start the fits, in place of any that still run. `shareable` asks for that form of the report."""
        with self._lock:
            self.cancel(project)
            self._jobs[project] = Job(project, shareable)

    def cancel(self, project: Project) -> None:
        """Stop the analysis of this `project`, if there is one."""
        if job := self._jobs.get(project):
            job.cancel()


class _StageHandler(logging.Handler):
    """Shows what the library logs, which is that it is compiling, as a stage on the page."""

    def emit(self, record: logging.LogRecord) -> None:
        _say(stage=record.getMessage())


def work() -> None:
    """The worker's program. Its arguments are a project's folder and, for that form, "shareable"."""
    Thread(target=_end_with_the_app, daemon=True).start()
    # A result's notes say the same as its warnings.
    warnings.simplefilter("ignore")
    logging.getLogger("foilscope").addHandler(_StageHandler())
    try:
        _analyse(Project(Path(sys.argv[1])), SHAREABLE in sys.argv[2:])
    except (InputError, OSError) as error:
        _say(message=explained(error))
        sys.exit(2)
    except Exception as error:
        _say(message=f"The analysis failed through a fault in foilscope: {error!r}. Your decisions are kept.")
        raise


def _analyse(project: Project, shareable: bool) -> None:
    """Run the project's run file. The results are stamped with what they rest on."""
    run = project.run()
    stamps = {of: project.stamp(run, of) for of in ("evidence", "report")}

    def progress(stage: str, done: int, total: int | None) -> None:
        _say(stage=stage, share=done / total if total else None)

    def evidence(analysis: Analysis) -> dict[str, files.Content]:
        return {
            REVIEW: json.dumps(stamps | review.everything(analysis), default=lambda array: array.tolist())
        }

    if shareable:
        runs.execute(run, project.folder / SHAREABLE, shareable=True, progress=progress)
        files.replace_file(project.folder / SHAREABLE_STAMP, stamps["report"])
    else:
        runs.execute(run, project.folder, stored=True, more=evidence, progress=progress)


def _say(**said: Any) -> None:
    print(json.dumps(said), flush=True)


def _end_with_the_app() -> None:
    """The app holds the other end of standard input, which closes however the app ends."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)
