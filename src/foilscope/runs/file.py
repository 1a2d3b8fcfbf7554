"""run.toml: all that an analysis needs in order to be run again."""

import inspect
import os
import tomllib
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import tomli_w

from foilscope import __version__
from foilscope.analysis import Settings
from foilscope.diagnostics import Thresholds
from foilscope.errors import InputError, naming
from foilscope.notes import listing
from foilscope.readers import read
from foilscope.runs.decisions import Decisions, Named

FORMAT = 1
# The options whose values are files. A key may also be the answers themselves.
FILE_OPTIONS = {"reading": ("key", "forms", "people"), "settings": ("known", "anchor", "topics")}
# Columns are chosen under [reading]. The other two say how a run is carried out, not what it computes.
_NOT_SETTINGS = ("group", "occasion", "cluster", "shareable", "scheduler")
_HEADING = "# To run this again: foilscope analyze --run run.toml\n# Paths start from this file's folder.\n\n"


@dataclass(frozen=True)
class Gradebook:
    """How the grades appear in a gradebook file.

    column  their heading; the run's title by default
    out_of  the points that a perfect score is scaled to; by default grades are not scaled
    """

    column: str = ""
    out_of: float | None = None

    def __post_init__(self) -> None:
        if self.out_of is not None and not 0 < self.out_of < 1e9:
            raise InputError(f"Grades can be out of any positive number, not {self.out_of:g}.")


@dataclass(frozen=True)
class Run:
    """One analysis, as its run file describes it.

    title      the report's heading
    inputs     the files of answers
    reading    keywords of `read`; they give the test as it was first marked
    settings   keywords of `analyze`, with `thresholds` as a table
    decisions, misconceptions, gradebook  what the user has decided, named and chosen since
    checksums  of the files that it reads, as they were when the run was written

    In `reading` and `settings` a file is a `Path`, and any other text a `str`.
    """

    title: str
    inputs: Sequence[Path]
    reading: Mapping[str, Any] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    decisions: Decisions = field(default_factory=Decisions)
    misconceptions: Sequence[Named] = ()
    gradebook: Gradebook = field(default_factory=Gradebook)
    checksums: Mapping[Path, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        names = [entry.name for entry in self.misconceptions if entry.name]
        if twice := [name for name in names if names.count(name) > 1]:
            raise InputError(f"Two misconceptions are named {twice[0]}. Give each its own name.")

    @property
    def files(self) -> list[Path]:
        """Every file that the run reads."""
        options = [*self.reading.values(), *self.settings.values()]
        return [*self.inputs, *(value for value in options if isinstance(value, Path))]

    def with_reading(self, **changes: Any) -> "Run":
        """With these reading options changed. An empty value takes an option away."""
        kept = {name: value for name, value in self.reading.items() if name not in changes}
        return replace(self, reading=dict(sorted((kept | _given(changes)).items())))

    def to_toml(self, folder: Path) -> str:
        """The text of a run.toml that is to lie in `folder`."""

        def stored(value: Any) -> Any:
            if not isinstance(value, Path):
                return value
            try:
                return Path(os.path.relpath(value.resolve(), folder.resolve())).as_posix()
            except ValueError:
                # On Windows there is no way from one drive to another.
                return value.resolve().as_posix()

        document = {
            "format": FORMAT,
            "written_by": f"foilscope {__version__}",
            "title": self.title,
            "inputs": list(map(stored, self.inputs)),
            "reading": {name: stored(value) for name, value in self.reading.items()},
            "settings": {name: stored(value) for name, value in self.settings.items() if value is not None},
            "decisions": _given(asdict(self.decisions)),
            "checksums": {stored(path): digest for path, digest in self.checksums.items()},
            "gradebook": _given(asdict(self.gradebook)),
            "misconceptions": [_given(asdict(entry)) for entry in self.misconceptions],
        }
        return _HEADING + tomli_w.dumps(_given(document))


def load_run(path: Path) -> Run:
    """Read a run.toml. Whatever is misspelt or of the wrong kind is refused, with its place."""
    with naming(path):
        try:
            document = tomllib.loads(path.read_text("utf-8-sig"))
        except OSError as error:
            raise InputError(f"The file cannot be opened: {error.strerror}.") from error
        except ValueError as error:
            raise InputError(f"This is no run.toml: {error}.") from error
        if (version := document.pop("format", FORMAT)) != FORMAT:
            raise InputError(f"Its format is {version}, and this release reads {FORMAT}. Upgrade foilscope.")
        document.pop("written_by", None)
        return _from_document({"title": "Item analysis", **document}, path.parent)


def is_file_option(name: str, text: str, folder: Path) -> bool:
    """Whether the text of one of `FILE_OPTIONS` is a path from `folder`, and not a key such as BADC."""
    # Path.exists would raise for a key that is longer than a file's name can be.
    return name != "key" or bool(Path(text).suffix) or os.path.lexists(folder / text)


def _from_document(document: dict[str, Any], folder: Path) -> Run:
    """Check a parsed run.toml part by part, and turn its file names into paths from `folder`."""
    kinds = {"title": str, "inputs": list[str], "checksums": dict[str, str], "misconceptions": list[dict]}
    tables = ("reading", "settings", "decisions", "gradebook")
    _check(document, kinds | dict.fromkeys(tables, dict), "")
    reading, settings, decisions, gradebook = (document.get(name, {}) for name in tables)
    _check(reading, _keywords(read, "source", "expect"), "[reading] ")
    _check(settings, SETTINGS, "[settings] ")
    _check(settings.get("thresholds", {}), _keywords(Thresholds), "[settings.thresholds] ")
    _check(decisions, _keywords(Decisions), "[decisions] ")
    _check(gradebook, _keywords(Gradebook), "[gradebook] ")
    for entry in document.get("misconceptions", ()):
        _check(entry, _keywords(Named), "[[misconceptions]] ")
    for table, names in FILE_OPTIONS.items():
        for name in names:
            text = document.get(table, {}).get(name)
            if isinstance(text, str) and is_file_option(name, text, folder):
                document[table][name] = folder / text
    return Run(
        document["title"],
        [folder / name for name in document.get("inputs", ())],
        reading,
        settings,
        Decisions(**decisions),
        [Named(**{"options": (), **entry}) for entry in document.get("misconceptions", ())],
        Gradebook(**gradebook),
        {folder / name: digest for name, digest in document.get("checksums", {}).items()},
    )


def _keywords(function: Callable, *but: str) -> dict[str, Any]:
    """The type of each keyword, so that a new option of the library is at once an option of the file."""
    hints = typing.get_type_hints(function)
    return {name: hints[name] for name in inspect.signature(function).parameters if name not in but}


def _check(table: Mapping[str, Any], kinds: Mapping[str, Any], place: str) -> None:
    """Refuse an entry that `kinds` does not list, or one of another type. `place` starts the message."""
    for name, value in table.items():
        if name not in kinds:
            raise InputError(f"{place}{name} is unknown. Choose from {listing(kinds, 40)}.")
        if not _is_of(value, kinds[name]):
            raise InputError(f"{place}{name} cannot be {value!r}. Check its quotes and brackets.")


def _is_of(value: Any, kind: Any) -> bool:
    """Whether a TOML value fits a type annotation. Text is no sequence here, and a boolean no number."""
    origin, parts = typing.get_origin(kind) or kind, typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return any(_is_of(value, part) for part in parts)
    if origin is typing.Literal:
        return value in parts
    if origin is Any:
        return True
    if isinstance(value, str | bool):
        return origin is type(value)
    if not isinstance(value, int | float if origin is float else origin):
        return False
    members: Any = value.values() if isinstance(value, dict) else value
    return not parts or all(_is_of(member, parts[-1]) for member in members)


def _given(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that are not empty. The number zero counts as given, and False does not."""
    return {name: value for name, value in options.items() if value or (value == 0 and value is not False)}


SETTINGS = _keywords(Settings, *_NOT_SETTINGS) | {"thresholds": dict, "order": list[str] | str}
