"""A study's folder. Its journal only ever grows by a line, so a kill costs no more than that line.

After an opening line, each line of the journal is a JSON object with one of these keys:

settings  the plan, and the release of foilscope. A study that gains replications adds another such line.
fit       a finished fit, under "of", and its "outcome"
wrote     the checksum of a file that the study wrote beside the journal
"""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from foilscope import __version__, files
from foilscope.errors import InputError
from foilscope.studies.design import Fit, Outcome, Plan

NAME = "journal.jsonl"
_OPENING = b'{"journal": "foilscope study of simulated data"}'
_ADVICE = "Choose another folder with -o."


class Journal:
    """The record of the study in a folder, and the writer of its files."""

    def __init__(self, folder: str | os.PathLike) -> None:
        self.folder = Path(folder)
        self._path = self.folder / NAME
        files.check_writable(self.folder)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other studies out of the folder, or refuse if one is running there."""
        # Reading refuses a file that is no journal, before anything is written.
        self._lines()
        self.folder.mkdir(parents=True, exist_ok=True)
        files.append(self._path, "")
        with ExitStack() as stack:
            try:
                stack.enter_context(files.locked(self._path, wait=False))
            except BlockingIOError:
                raise InputError(f"A study is running in {self.folder}. Wait for it to end.") from None
            yield

    def resume(self, plan: Plan) -> dict[Fit, Outcome]:
        """Return the fits of `plan` that are done. Once there is one, a study may only gain replications."""
        # Through JSON, the plan's tuples become lists like those that are read back.
        settings = json.loads(json.dumps(asdict(plan)))
        outcomes = {}
        for entry in self._entries("fit"):
            with suppress(TypeError, KeyError):
                outcomes[Fit(**entry["of"])] = Outcome(**entry["outcome"])

        if outcomes:
            stored = (self._entries("settings") or [{}])[-1]
            self._check_settings(stored, settings)
            if stored["replications"] == plan.replications:
                return outcomes
        else:
            os.truncate(self._path, 0)
            files.append(self._path, _OPENING.decode())
        self._append("settings", {**settings, "version": __version__})
        return outcomes

    @property
    def first_version(self) -> str:
        """The release of foilscope that began the study."""
        return self._entries("settings")[0]["version"]

    def record(self, fit: Fit, outcome: Outcome) -> None:
        """Keep the `outcome` of a finished `fit`."""
        self._append("fit", {"of": fit._asdict(), "outcome": asdict(outcome)})

    def check(self, names: Iterable[str]) -> None:
        """Refuse if a file with any of these `names` is there, other than as this study wrote it."""
        written = self._entries("wrote")
        for name in names:
            path = self.folder / name
            if path.exists() and files.checksum(path) not in written:
                raise InputError(
                    f"{path} is not as this study wrote it, so it is left alone. Move it, or choose another "
                    "folder with -o."
                )

    def write(self, contents: Mapping[str, files.Content]) -> None:
        """Write the files in `contents`, by name, over the study's own earlier ones.

        The checksums go first, so that the files are known as the study's whenever a kill comes.
        """
        with files.swapping(self.folder) as swap:
            for name, content in contents.items():
                swap.add(name, content)
                self._append("wrote", swap.checksums[name])
            self.check(contents)
            swap.commit(list(contents))

    def _check_settings(self, stored: dict[str, Any], asked: dict[str, Any]) -> None:
        """Refuse settings that differ from the `stored` ones, other than by more replications."""
        differences = []
        for name, value in asked.items():
            allowed = value >= stored.get(name, 0) if name == "replications" else value == stored.get(name)
            if not allowed:
                differences.append(f"{name} {stored.get(name)}, not {value}")
        if differences:
            raise InputError(f"{self.folder} holds a study with {'; '.join(differences)}. {_ADVICE}")

    def _entries(self, key: str) -> list[Any]:
        """Return the values of the lines that have this `key`, oldest first."""
        entries = []
        for line in self._lines():
            # A line that was cut short is no JSON, and its fit runs again.
            with suppress(ValueError, TypeError, KeyError):
                entries.append(json.loads(line)[key])
        return entries

    def _lines(self) -> list[bytes]:
        """Return the journal's lines, or refuse if something else has its name."""
        if not os.path.lexists(self._path):
            return []
        if self._path.is_file():
            content = self._path.read_bytes()
            # A kill may have cut even the opening short.
            if _OPENING.startswith(content[: len(_OPENING)]):
                return content.splitlines()
        raise InputError(f"{self._path} is no journal of a study, so it is left alone. {_ADVICE}")

    def _append(self, key: str, entry: object) -> None:
        # The line break comes first, to part this line from one that was cut short.
        files.append(self._path, f"\n{json.dumps({key: entry})}")
