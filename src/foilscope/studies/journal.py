"""A study's folder. Its journal only ever grows by a line, so a kill costs no more than that line."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from foilscope import __version__, files
from foilscope.errors import InputError
from foilscope.studies.design import Fit, Plan
from foilscope.studies.replication import Outcome

NAME = "journal.jsonl"
_OPENING = b'{"journal": "foilscope study of simulated data"}'
_ADVICE = "Choose another folder with -o."


class Journal:
    """Lines of JSON: the settings, each finished fit, and the checksum of each file written beside it."""

    def __init__(self, folder: str | os.PathLike) -> None:
        self.folder = Path(folder)
        self._path = self.folder / NAME
        files.check_writable(self.folder)

    @contextmanager
    def held(self) -> Iterator[None]:
        """One study at a time may use a folder."""
        self._entries("settings")
        self.folder.mkdir(parents=True, exist_ok=True)
        files.append(self._path, "")
        with ExitStack() as stack:
            try:
                stack.enter_context(files.locked(self._path, wait=False))
            except BlockingIOError:
                raise InputError(f"A study is running in {self.folder}. Wait for it to end.") from None
            yield

    def resume(self, plan: Plan) -> dict[Fit, Outcome]:
        """The fits already done. Once there is one, a study may gain replications, and nothing else."""
        wanted = json.loads(json.dumps(asdict(plan)))
        done = {}
        for entry in self._entries("fit"):
            with suppress(TypeError, KeyError):
                done[Fit(**entry["of"])] = Outcome(**entry["outcome"])
        held = (self._entries("settings") or [{}])[-1]
        if done:
            self._check_settings(held, wanted)
        else:
            os.truncate(self._path, 0)
            files.append(self._path, _OPENING.decode())
        if not done or held["replications"] != plan.replications:
            self._append("settings", {**wanted, "version": __version__})
        return done

    @property
    def first_version(self) -> str:
        """The release of foilscope that began the study."""
        return self._entries("settings")[0]["version"]

    def record(self, fit: Fit, outcome: Outcome) -> None:
        """Keep the `outcome` of a finished `fit`."""
        self._append("fit", {"of": fit._asdict(), "outcome": asdict(outcome)})

    def check(self, names: Iterable[str]) -> None:
        """Refuse if any of these files is there, other than as this study wrote it."""
        written = self._entries("wrote")
        for path in (self.folder / name for name in names):
            if path.exists() and files.checksum(path) not in written:
                raise InputError(
                    f"{path} is not as this study wrote it, so it is left alone. Move it, or choose another "
                    "folder with -o."
                )

    def write(self, contents: Mapping[str, files.Content]) -> None:
        """The checksums go first, so that the files are known as the study's whenever a kill comes."""
        with files.swapping(self.folder) as swap:
            for name, content in contents.items():
                swap.add(name, content)
                self._append("wrote", swap.checksums[name])
            self.check(contents)
            swap.commit(list(contents))

    def _check_settings(self, held: dict[str, Any], wanted: dict[str, Any]) -> None:
        differing = [
            f"{name} {held.get(name)}, not {value}"
            for name, value in wanted.items()
            if (value < held.get(name, 0) if name == "replications" else value != held.get(name))
        ]
        if differing:
            raise InputError(f"{self.folder} holds a study with {'; '.join(differing)}. {_ADVICE}")

    def _entries(self, kind: str) -> list[Any]:
        if not os.path.lexists(self._path):
            return []
        content = self._path.read_bytes() if self._path.is_file() else None
        if content is None or not _OPENING.startswith(content[: len(_OPENING)]):
            raise InputError(f"{self._path} is no journal of a study, so it is left alone. {_ADVICE}")
        entries = []
        for line in content.splitlines():
            # A line that was cut short is no JSON, and its fit runs again.
            with suppress(ValueError, TypeError, KeyError):
                entries.append(json.loads(line)[kind])
        return entries

    def _append(self, kind: str, entry: object) -> None:
        # The line break comes first, to part this line from one that was cut short.
        files.append(self._path, f"\n{json.dumps({kind: entry})}")
