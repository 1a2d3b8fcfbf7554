"""The user's folder. All that the app knows is in it, so a restart loses nothing.

FOLDER/midterm/run.toml      the files, how to read them, and the decisions
               inputs/       copies of the uploads
               review.json   the evidence that the app shows, and what it was computed from
               report.html   with the rest of the results, as the command writes them
               shareable/    the same without secrets, once asked for
"""

import hashlib
import itertools
import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

from foilscope import __version__, files
from foilscope.errors import InputError
from foilscope.report import RUN, SUMMARY
from foilscope.runs import Decisions, Grades, Run, load_run
from foilscope.runs.file import FILE_OPTIONS, Gradebook

REVIEW, INPUTS, SHAREABLE = "review.json", "inputs", "shareable"
# What the shareable report was made from. It lies outside that folder, which holds nothing but the report.
SHAREABLE_STAMP = ".shareable.foilscope"
ROLES = {
    "answers": "Answers",
    "key": "Key",
    "forms": "Map of versions",
    "people": "More columns on people",
    "topics": "Topics of the questions",
    "known": "Misconceptions to test",
    "anchor": "Earlier model, for its scale",
}
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


class Workspace:
    """The folder that holds all analyses. It is made if need be."""

    def __init__(self, folder: Path) -> None:
        files.check_writable(folder)
        # Other users of the machine have no business with students' names.
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.folder = folder.resolve()

    def projects(self) -> list["Project"]:
        """All analyses. The one that was changed last comes first."""
        found = [Project(path.parent) for path in self.folder.glob(f"*/{RUN}")]
        return sorted(found, key=lambda project: project.changed, reverse=True)

    def project(self, name: str) -> "Project | None":
        """The analysis whose folder has this name, if there is one."""
        return next((project for project in self.projects() if project.name == name), None)

    def create(self, title: str) -> "Project":
        """A new analysis with no files, in a folder named after its title."""
        stem = _safe_name(re.sub(r"\W+", "-", title.lower()).strip("-"))
        for number in itertools.count(1):
            folder = self.folder / (stem if number == 1 else f"{stem}-{number}")
            with suppress(FileExistsError):
                folder.mkdir()
                break
        files.replace_file(folder / RUN, Run(title, ()).to_toml(folder))
        return Project(folder)


@dataclass(frozen=True)
class Project:
    """One analysis, with its inputs, decisions and results."""

    folder: Path

    @property
    def name(self) -> str:
        """The name of its folder."""
        return self.folder.name

    @property
    def changed(self) -> datetime:
        """When its run file was last written."""
        return datetime.fromtimestamp((self.folder / RUN).stat().st_mtime)

    def run(self) -> Run:
        """The run file as it now stands."""
        return load_run(self.folder / RUN)

    def change(self, how: Callable[[Run], Run]) -> None:
        """Apply a change to the run as it now stands, so that two tabs never undo each other."""
        with files.swapping(self.folder) as swap:
            earlier = self.run()
            run = how(earlier)
            # The uploads are the app's own copies, and are replaced only on purpose.
            swap.add(RUN, replace(run, checksums={}).to_toml(self.folder))
            swap.commit([RUN, *self._uploads(earlier) - self._uploads(run)])

    def add_file(self, name: str, content: files.Content, role: str) -> None:
        """Keep an upload under a harmless form of its name, which no earlier one has."""
        wanted = Path(_safe_name(re.split(r"[/\\]", name)[-1]))
        with files.swapping(self.folder / INPUTS) as swap:
            numbered = (f"{wanted.stem}-{number}{wanted.suffix}" for number in itertools.count(2))
            candidates = itertools.chain([wanted.name], numbered)
            free = next(one for one in candidates if not os.path.lexists(swap.folder / one))
            swap.add(free, content)
            same = [path for path in self.run().inputs if _checksum(path) == swap.checksums[free]]
            if same and role == "answers":
                raise InputError(
                    f"{name} is here already, as {same[0].name}. Its students would count twice."
                )
            swap.commit()
        self.change(lambda run: with_role(run, self.folder / INPUTS / free, role))

    def grades(self, run: Run) -> Grades:
        """The grades under `run`. The files are read again only if something has changed."""
        return replace(_grades(_Stamped(self.stamp(run, "grades"), run)), run=run)

    def stamp(self, run: Run, of: str) -> str:
        """A digest of all that a result rests on, by which one that is out of date is known.

        `of` is the result. The "evidence" rests on the files, their reading and the settings. The "grades"
        rest on the decisions too, and the "report" also on the title and the misconceptions' names.
        """
        named = [replace(entry, feedback="") for entry in run.misconceptions if entry.name]
        run = replace(run, misconceptions=named, gradebook=Gradebook(), checksums={})
        if of != "report":
            run = replace(run, title="", misconceptions=())
        if of == "evidence":
            run = replace(run, decisions=Decisions())
        run = replace(run, decisions=replace(run.decisions, keep=()))
        parts = [__version__, run.to_toml(self.folder), *map(_checksum, run.files)]
        return hashlib.sha256("\n".join(parts).encode()).hexdigest()

    def review(self, run: Run) -> dict[str, Any] | None:
        """The worker's evidence, unless the files or their reading have changed since."""
        with suppress(OSError, ValueError, KeyError):
            review = json.loads((self.folder / REVIEW).read_text("utf-8"))
            if review["evidence"] == self.stamp(run, "evidence"):
                return review
        return None

    def has_shareable(self, run: Run) -> bool:
        """Whether there is a shareable report that is up to date with `run`."""
        with suppress(OSError):
            is_current = (self.folder / SHAREABLE_STAMP).read_text("utf-8") == self.stamp(run, "report")
            return is_current and (self.folder / SHAREABLE / SUMMARY).is_file()
        return False

    def delete(self) -> bool:
        """Remove what foilscope put here. Says whether that was all; the user's own files stay."""
        uploads: set[str] = set()
        with suppress(InputError):
            uploads = self._uploads(self.run())
        for folder, more in ((self.folder / SHAREABLE, []), (self.folder, [*uploads, SHAREABLE_STAMP, RUN])):
            if folder.is_dir():
                listed = files.recorded(folder, SUMMARY)
                unedited = [
                    name for name, digest in listed.items() if files.checksum(folder / name) == digest
                ]
                with files.swapping(folder) as swap:
                    swap.commit([*unedited, *[SUMMARY] * bool(listed), *more])
        for folder in [*sorted(self.folder.rglob("*"), reverse=True), self.folder]:
            with suppress(OSError):
                folder.rmdir()
        return not self.folder.exists()

    def _uploads(self, run: Run) -> set[str]:
        """The run's files that are the app's own copies, as paths from the folder."""
        return {f"{INPUTS}/{path.name}" for path in run.files if path.parent == self.folder / INPUTS}


def roles_of(run: Run) -> list[tuple[Path, str]]:
    """Each of the run's files, with what it is for."""
    options = {**run.reading, **run.settings}
    others = [(options[role], role) for role in ROLES if isinstance(options.get(role), Path)]
    return [*((path, "answers") for path in run.inputs), *others]


def with_role(run: Run, path: Path, role: str) -> Run:
    """The run with a file put to this use and no other. The role "" takes it out."""
    if role and role not in ROLES:
        raise InputError(f"A file is one of {', '.join(ROLES)}, not {role}.")
    if role == "answers" and path in run.inputs:
        return run
    tables: dict[str, Any] = {}
    for table, names in FILE_OPTIONS.items():
        tables[table] = {name: value for name, value in getattr(run, table).items() if value != path}
        tables[table] |= {role: path} if role in names else {}
    inputs = [other for other in run.inputs if other != path] + [path] * (role == "answers")
    return replace(run, inputs=inputs, **tables)


def _safe_name(name: str) -> str:
    """A file name that every system takes, and that cannot lead out of its folder."""
    path = Path(re.sub(r"[^\w .()+-]", "_", name).strip(" .") or "answers")
    # A name may have 255 bytes, and a character up to four.
    short = path.stem[:50].rstrip(" .") + path.suffix[:8]
    return f"_{short}" if _WINDOWS_DEVICE.match(short) else short


def _checksum(path: Path) -> str:
    """A file's SHA-256, computed again only when it has changed; empty if it is gone."""
    try:
        status = path.stat()
    except OSError:
        return ""
    return _checksum_at(path, status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=64)
def _checksum_at(path: Path, size: int, modified: int) -> str:
    return files.checksum(path)


@dataclass(frozen=True)
class _Stamped:
    """A run that a cache knows by its stamp."""

    stamp: str
    run: Run = field(compare=False)


@lru_cache(maxsize=2)
def _grades(stamped: _Stamped) -> Grades:
    return Grades.of(stamped.run)
