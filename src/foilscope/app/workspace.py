"""The user's folder. All that the app knows is in it, so a restart loses nothing.

Each analysis, which the code calls a project to tell it from the library's `Analysis`, has a folder:

    FOLDER/midterm/run.toml      the files, how to read them, and the decisions
                   inputs/       copies of the uploads
                   review.json   the evidence that the app shows, and the stamps of what it was computed from
                   report.html   with the rest of the results, as the command writes them
                   shareable/    the same without secrets, once asked for

Results are never deleted when they go out of date. Each carries a stamp, a digest of all that it rests on,
and is shown only while that equals the stamp of the run as it now stands.
"""

import hashlib
import itertools
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Literal

from foilscope import __version__, files
from foilscope.app.controls import FILE_ROLES
from foilscope.errors import InputError
from foilscope.report import RUN, SUMMARY
from foilscope.report.review import Review
from foilscope.runs import Grades, Run, load_run
from foilscope.runs.file import FILE_OPTIONS

REVIEW = "review.json"
INPUTS = "inputs"
SHAREABLE = "shareable"
# The shareable report's stamp lies outside its folder, which is to hold nothing but the report.
SHAREABLE_STAMP = ".shareable.foilscope"

# The most characters of a file's stem and of its suffix. A name may have 255 bytes, and a character up to 4.
_LONGEST_STEM = 50
_LONGEST_SUFFIX = 8
# Windows takes these names for devices, whatever their suffix.
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


class StampedReview(Review):
    """The contents of review.json: the review, with two stamps from `Project.stamp`."""

    evidence_stamp: str
    report_stamp: str


class Workspace:
    """The folder that holds all analyses. It is made if need be."""

    def __init__(self, folder: Path) -> None:
        files.check_writable(folder)
        # Other users of the machine have no business with students' names.
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.folder = folder.resolve()

    def projects(self) -> list["Project"]:
        """Return all analyses, starting with the one that was changed last."""
        projects = [Project(path.parent) for path in self.folder.glob(f"*/{RUN}")]
        return sorted(projects, key=lambda project: project.changed, reverse=True)

    def project(self, name: str) -> "Project | None":
        """Return the analysis whose folder has this `name`, or None."""
        # The name comes from an address, so it is looked up and never joined to a path.
        for project in self.projects():
            if project.name == name:
                return project
        return None

    def create(self, title: str) -> "Project":
        """Return a new analysis with no files, in a folder that is named after its `title`."""
        words = re.sub(r"\W+", "-", title.lower()).strip("-")
        for name in _numbered_names(_safe_name(words)):
            folder = self.folder / name
            with suppress(FileExistsError):
                folder.mkdir()
                break
        files.replace_file(folder / RUN, Run(title, inputs=()).to_toml(folder))
        return Project(folder)


@dataclass(frozen=True)
class Project:
    """One analysis, whose `folder` holds its inputs, decisions and results."""

    folder: Path

    @property
    def name(self) -> str:
        """The name of its folder."""
        return self.folder.name

    @property
    def changed(self) -> datetime:
        """When its run file was last written."""
        return datetime.fromtimestamp((self.folder / RUN).stat().st_mtime)

    def load_run(self) -> Run:
        """Return the run as its file now stands."""
        return load_run(self.folder / RUN)

    def update(self, change: Callable[[Run], Run]) -> None:
        """Apply `change` to the run, and delete the uploads that it no longer uses.

        The run is read and written under the folder's lock, so that two tabs never undo each other.
        """
        with files.swapping(self.folder) as swap:
            earlier = self.load_run()
            # Checksums tell that an input has changed unnoticed, but the app's own copies never do.
            run = replace(change(earlier), checksums={})
            swap.add(RUN, run.to_toml(self.folder))
            unused_uploads = self._uploads(earlier) - self._uploads(run)
            swap.commit(replacing=[RUN, *unused_uploads])

    def add_file(self, name: str, content: files.Content, role: str) -> None:
        """Keep an upload, and put it to use in the run.

        name     what the browser calls it. It is kept under a harmless form of that, which no other has
        content  its bytes or text, or a function that writes it
        role     one of `FILE_ROLES`
        """
        without_folders = re.split(r"[/\\]", name)[-1]
        with files.swapping(self.folder / INPUTS) as swap:
            candidates = _numbered_names(_safe_name(without_folders))
            free_name = next(tried for tried in candidates if not os.path.lexists(swap.folder / tried))
            swap.add(free_name, content)
            if role == "answers":
                self._refuse_second_copy(name, swap.checksums[free_name])
            swap.commit()
        self.update(lambda run: with_file_role(run, self.folder / INPUTS / free_name, role))

    def _refuse_second_copy(self, name: str, checksum: str) -> None:
        """Refuse a file of answers with the same bytes as one that the run has already."""
        for path in self.load_run().inputs:
            if _checksum(path) == checksum:
                raise InputError(f"{name} is here already, as {path.name}. Its students would count twice.")

    def stamp(self, run: Run, result: Literal["evidence", "grades", "report"]) -> str:
        """Return a digest of all in `run` that a `result` rests on, and of the release and the files' bytes.

        evidence  the files, their reading and the settings
        grades    those, and the decisions that change anything
        report    those, and the title and the names of misconceptions
        """
        basis = Run(title="", inputs=run.inputs, reading=run.reading, settings=run.settings)
        if result in ("grades", "report"):
            basis = replace(basis, decisions=replace(run.decisions, keep=()))
        if result == "report":
            names = [replace(entry, feedback="") for entry in run.misconceptions if entry.name]
            basis = replace(basis, title=run.title, misconceptions=names)
        parts = [__version__, basis.to_toml(self.folder), *map(_checksum, run.files)]
        return hashlib.sha256("\n".join(parts).encode()).hexdigest()

    def grades(self, run: Run) -> Grades:
        """Return the grades under `run`. The files are read again only if the grades' stamp has changed."""
        grades = _cached_grades(_StampedRun(self.stamp(run, "grades"), run))
        # The cached grades may carry a run with an earlier title, feedback or gradebook.
        return replace(grades, run=run)

    def review(self, run: Run) -> StampedReview | None:
        """Return the worker's evidence, or None if there is none that is up to date with `run`."""
        with suppress(OSError, ValueError, KeyError):
            review = json.loads((self.folder / REVIEW).read_text("utf-8"))
            if review["evidence_stamp"] == self.stamp(run, "evidence"):
                return review
        return None

    def has_shareable(self, run: Run) -> bool:
        """Return whether there is a shareable report that is up to date with `run`."""
        try:
            stamp = (self.folder / SHAREABLE_STAMP).read_text("utf-8")
        except OSError:
            return False
        return stamp == self.stamp(run, "report") and (self.folder / SHAREABLE / SUMMARY).is_file()

    def delete(self) -> bool:
        """Remove what foilscope put here, and return whether that was all. The user's own files stay."""
        try:
            uploads = self._uploads(self.load_run())
        except InputError:
            uploads = set()
        _delete_results(self.folder / SHAREABLE)
        _delete_results(self.folder, also=[*uploads, SHAREABLE_STAMP, RUN])

        # In reverse order a folder comes after its contents. Removing fails for all but the empty folders.
        for path in [*sorted(self.folder.rglob("*"), reverse=True), self.folder]:
            with suppress(OSError):
                path.rmdir()
        return not self.folder.exists()

    def _uploads(self, run: Run) -> set[str]:
        """Return the run's files that are the app's own copies, as paths from the project's folder."""
        return {f"{INPUTS}/{path.name}" for path in run.files if path.parent == self.folder / INPUTS}


def file_roles(run: Run) -> list[tuple[Path, str]]:
    """Return each file of `run`, with the one of `FILE_ROLES` that it is for."""
    roles = [(path, "answers") for path in run.inputs]
    options = {**run.reading, **run.settings}
    for role in FILE_ROLES:
        if isinstance(options.get(role), Path):
            roles.append((options[role], role))
    return roles


def with_file_role(run: Run, path: Path, role: str) -> Run:
    """Return `run` with the file at `path` put to just this one of `FILE_ROLES`. The role "" removes it."""
    if role and role not in FILE_ROLES:
        raise InputError(f"A file is one of {', '.join(FILE_ROLES)}, not {role}.")
    # A file that stays among the answers keeps its place in their order.
    if role == "answers" and path in run.inputs:
        return run

    inputs = [other for other in run.inputs if other != path]
    reading = {name: value for name, value in run.reading.items() if value != path}
    settings = {name: value for name, value in run.settings.items() if value != path}
    if role == "answers":
        inputs.append(path)
    elif role in FILE_OPTIONS["reading"]:
        reading[role] = path
    elif role in FILE_OPTIONS["settings"]:
        settings[role] = path
    return replace(run, inputs=inputs, reading=reading, settings=settings)


def _delete_results(folder: Path, also: Iterable[str] = ()) -> None:
    """Delete the results that a folder's summary lists and that are unedited, and the files named `also`."""
    if not folder.is_dir():
        return
    checksums = files.recorded(folder, SUMMARY)
    names = [name for name, checksum in checksums.items() if files.checksum(folder / name) == checksum]
    if checksums:
        names.append(SUMMARY)
    # Replacing files with nothing removes them.
    with files.swapping(folder) as swap:
        swap.commit(replacing=[*names, *also])


def _safe_name(name: str) -> str:
    """Return a file name that every system takes, and that cannot lead out of its folder."""
    harmless = re.sub(r"[^\w .()+-]", "_", name).strip(" .")
    path = Path(harmless or "answers")
    shortened = path.stem[:_LONGEST_STEM].rstrip(" .") + path.suffix[:_LONGEST_SUFFIX]
    return f"_{shortened}" if _WINDOWS_DEVICE.match(shortened) else shortened


def _numbered_names(name: str) -> Iterator[str]:
    """Yield quiz.csv, quiz-2.csv, quiz-3.csv and so on without end."""
    yield name
    path = Path(name)
    for number in itertools.count(2):
        yield f"{path.stem}-{number}{path.suffix}"


def _checksum(path: Path) -> str:
    """Return a file's SHA-256, or "" if it is gone. It is computed again only when the file has changed."""
    try:
        status = path.stat()
    except OSError:
        return ""
    return _cached_checksum(path, status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=64)
def _cached_checksum(path: Path, size: int, modified: int) -> str:
    """Return a file's SHA-256. Its size and time of change are only part of the cache's key."""
    return files.checksum(path)


@dataclass(frozen=True)
class _StampedRun:
    """A run as the key of a cache: it is hashed and compared by its stamp alone."""

    stamp: str
    run: Run = field(compare=False)


@lru_cache(maxsize=2)
def _cached_grades(stamped: _StampedRun) -> Grades:
    return Grades.read(stamped.run)
