"""The fits run in a process of their own, so that the pages stay alive and a cancel is a plain kill.

`Workers` and `Job` are the app's side, and `work` is the program of the worker. The worker says how it is
getting on in lines of JSON on its standard output, each of one of two forms:

    {"stage": "Fitting the curves", "share": 0.4}    the share of the stage that is done, or null if unknown
    {"message": "..."}                               why it is about to fail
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
from typing import Any, Literal

from foilscope import files, runs
from foilscope.analysis import Analysis
from foilscope.app.workspace import REVIEW, SHAREABLE, SHAREABLE_STAMP, Project
from foilscope.errors import InputError, explained
from foilscope.report.review import review_for_app

# A worker that the system has killed could leave no message.
_KILLED = "The analysis stopped before its end, perhaps for lack of memory. Your decisions are kept."


class Workers:
    """The latest job of each project."""

    def __init__(self) -> None:
        self._jobs: dict[Project, Job] = {}
        self._lock = Lock()

    def close(self) -> None:
        """Stop all jobs that still run."""
        for project in list(self._jobs):
            self.cancel(project)

    def job(self, project: Project) -> "Job | None":
        """Return the latest job of `project` since the app started, or None."""
        return self._jobs.get(project)

    def start(self, project: Project, shareable: bool) -> None:
        """Start the fits of `project`, in place of any that still run. `shareable` asks for that report."""
        with self._lock:
            self.cancel(project)
            self._jobs[project] = Job(project, shareable)

    def cancel(self, project: Project) -> None:
        """Stop the fits of `project`, if any are running."""
        if job := self._jobs.get(project):
            job.cancel()


class Job:
    """One worker process, which starts at once.

    shareable  whether it makes the shareable report, rather than the evidence and the full report
    state      whether it is running, or how it ended
    message    why it failed, or ""
    stages     those that it has reached so far
    share      how much of the last stage is done, or None if that is unknown
    """

    def __init__(self, project: Project, shareable: bool) -> None:
        self.shareable = shareable
        self.state: Literal["running", "done", "cancelled", "failed"] = "running"
        self.message = ""
        self.stages = ["Starting"]
        self.share: float | None = None

        # With -P, a script that lies in the current folder is never taken for a module.
        command = [sys.executable, "-P", "-c", f"from {__name__} import work; work()", str(project.folder)]
        if shareable:
            command.append(SHAREABLE)
        # In a session of its own, the worker does not get the Ctrl+C that is meant for the app.
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, start_new_session=True
        )
        Thread(target=self._follow, daemon=True).start()

    def cancel(self) -> None:
        """Kill the worker, if it is still running."""
        if self.state == "running":
            self.state = "cancelled"
            self._process.kill()
            self._process.wait()

    def _follow(self) -> None:
        """Read the worker's output to its end, and then record how it ended."""
        with self._process as process:
            for line in process.stdout or ():
                # A library may print lines that are not JSON.
                with suppress(ValueError):
                    self._record(json.loads(line))
            exit_status = process.wait()

        if self.state == "cancelled":
            return
        if exit_status == 0:
            self.state = "done"
        else:
            self.message = self.message or _KILLED
            self.state = "failed"

    def _record(self, update: dict[str, Any]) -> None:
        """Take in one line of the worker's output."""
        self.message = update.get("message", "")
        self.share = update.get("share")
        if "stage" in update and update["stage"] != self.stages[-1]:
            self.stages.append(update["stage"])


def work() -> None:
    """Run as the worker. The arguments are a project's folder and, for that report, the word "shareable"."""
    Thread(target=_end_with_the_app, daemon=True).start()
    # A result's notes say the same as its warnings.
    warnings.simplefilter("ignore")
    logging.getLogger("foilscope").addHandler(_LogAsStage())

    project = Project(Path(sys.argv[1]))
    try:
        _analyse(project, shareable=SHAREABLE in sys.argv[2:])
    except (InputError, OSError) as error:
        _send(message=explained(error))
        sys.exit(2)
    except Exception as error:
        message = f"The analysis failed through a fault in foilscope: {error!r}. Your decisions are kept."
        _send(message=message)
        raise


def _analyse(project: Project, shareable: bool) -> None:
    """Execute the project's run file, and stamp the results with what they rest on."""
    run = project.load_run()
    # The stamps are taken before the fits, during which the user may change the run or its files.
    evidence_stamp = project.stamp(run, "evidence")
    report_stamp = project.stamp(run, "report")

    def review_file(analysis: Analysis) -> dict[str, str]:
        review = {**review_for_app(analysis), "evidence_stamp": evidence_stamp, "report_stamp": report_stamp}
        return {REVIEW: json.dumps(review, default=lambda array: array.tolist())}

    if shareable:
        runs.execute(run, project.folder / SHAREABLE, shareable=True, progress=_send_progress)
        files.replace_file(project.folder / SHAREABLE_STAMP, report_stamp)
    else:
        runs.execute(
            run, project.folder, keep_run_file=True, extra_files=review_file, progress=_send_progress
        )


def _send(**update: Any) -> None:
    print(json.dumps(update), flush=True)


def _send_progress(stage: str, done: int, total: int | None) -> None:
    _send(stage=stage, share=done / total if total else None)


class _LogAsStage(logging.Handler):
    """Shows what the library logs, which is that it is compiling, as a stage on the page."""

    def emit(self, record: logging.LogRecord) -> None:
        _send(stage=record.getMessage())


def _end_with_the_app() -> None:
    """Wait until standard input closes, and exit. The app holds its other end, however the app ends."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)
