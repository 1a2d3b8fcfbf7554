"""run.toml: all that an analysis needs in order to be run again. docs/run-file.md shows an example.

Which entries a table may hold, and of what types, is read off the annotations of the function or record that
takes them. A new keyword of `read` or `analyze` is thus at once an entry of the file.
"""

import inspect
import os
import tomllib
import types
import typing
from collections.abc import Callable, Collection, Mapping, Sequence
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

# The version of the file's format. Files of every earlier version must go on opening.
FORMAT = 1
# The options whose values are files, by their table. A key may also be the right answers themselves.
FILE_OPTIONS = {"reading": ("key", "forms", "people"), "settings": ("known", "anchor", "topics")}
_HEADING = "# To run this again: foilscope analyze --run run.toml\n# Paths start from this file's folder.\n\n"


def _keyword_types(function: Callable, without: Collection[str] = ()) -> dict[str, Any]:
    """Return the annotation of each parameter of a function or dataclass, except those named `without`."""
    hints = typing.get_type_hints(function)
    return {name: hints[name] for name in inspect.signature(function).parameters if name not in without}


# The entries of [reading], with their types.
READING = _keyword_types(read, without=("source", "expect"))
# The entries of [settings], with their types. Group, occasion and cluster are chosen under [reading]. The
# other two that are left out say how a run is carried out, and are given to `execute`.
SETTINGS = _keyword_types(Settings, without=("group", "occasion", "cluster", "shareable", "scheduler"))
# A file holds the thresholds as a table, and the order as a list or as one text with commas.
SETTINGS |= {"thresholds": dict, "order": list[str] | str}
# The entries and tables at the top of the file, with their types.
_TOP_LEVEL = {
    "title": str,
    "inputs": list[str],
    "checksums": dict[str, str],
    "misconceptions": list[dict],
    "reading": dict,
    "settings": dict,
    "decisions": dict,
    "gradebook": dict,
}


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

    title           the report's heading
    inputs          the files of answers, which are pooled
    reading         keywords of `read`, which give the test as it was first marked
    settings        keywords of `analyze`, with `thresholds` as a dict
    decisions       what the user has decided about items since
    misconceptions  the user's names and feedback
    gradebook       how the grades appear in a gradebook file
    checksums       the SHA-256 of each file that it reads, as it was when the run file was written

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
        for name in names:
            if names.count(name) > 1:
                raise InputError(f"Two misconceptions are named {name}. Give each its own name.")

    @property
    def files(self) -> list[Path]:
        """Every file that the run reads."""
        values = [*self.inputs, *self.reading.values(), *self.settings.values()]
        return [value for value in values if isinstance(value, Path)]

    def with_reading(self, **changes: Any) -> "Run":
        """Return the run with these reading options changed. An empty value takes an option away."""
        unchanged = {name: value for name, value in self.reading.items() if name not in changes}
        reading = unchanged | _without_empty(changes)
        return replace(self, reading=dict(sorted(reading.items())))

    def to_toml(self, folder: Path) -> str:
        """Return the text of a run.toml that is to lie in `folder`, from which its paths start."""

        def storable(value: Any) -> Any:
            return _path_from(folder, value) if isinstance(value, Path) else value

        document = {
            "format": FORMAT,
            "written_by": f"foilscope {__version__}",
            "title": self.title,
            "inputs": [storable(path) for path in self.inputs],
            "reading": {name: storable(value) for name, value in self.reading.items()},
            "settings": {name: storable(value) for name, value in self.settings.items()},
            "decisions": _without_empty(asdict(self.decisions)),
            "checksums": {storable(path): checksum for path, checksum in self.checksums.items()},
            "gradebook": _without_empty(asdict(self.gradebook)),
            "misconceptions": [_without_empty(asdict(entry)) for entry in self.misconceptions],
        }
        return _HEADING + tomli_w.dumps(_without_empty(document))


def _path_from(folder: Path, path: Path) -> str:
    """Return the way from `folder` to `path`, with forward slashes."""
    try:
        return Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix()
    except ValueError:
        # On Windows there is no way from one drive to another.
        return path.resolve().as_posix()


def _without_empty(entries: Mapping[str, Any]) -> dict[str, Any]:
    """Return the entries that say something, leaving out None, False, and empty texts, lists and dicts."""
    return {name: value for name, value in entries.items() if value}


def load_run(path: Path) -> Run:
    """Return the run that the file at `path` describes. An entry that is misspelt or mistyped is refused."""
    with naming(path):
        document = _parse(path)
        _check_document(document)
        return _run_from_document(document, path.parent)


def names_a_file(option: str, text: str, folder: Path) -> bool:
    """Return whether the value of one of `FILE_OPTIONS` is a path, and not a key such as BADC.

    option  the option's name
    text    its value
    folder  where a relative path starts
    """
    if option != "key" or Path(text).suffix:
        return True
    # Path.exists would raise an error for a key that is longer than a file's name can be.
    return os.path.lexists(folder / text)


def _parse(path: Path) -> dict[str, Any]:
    """Return the file's entries, without the two that say what wrote it. A later format is refused."""
    try:
        document = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"The file cannot be opened: {error.strerror}.") from error
    except ValueError as error:
        raise InputError(f"This is no run.toml: {error}.") from error

    document.pop("written_by", None)
    version = document.pop("format", FORMAT)
    if version != FORMAT:
        raise InputError(f"Its format is {version}, and this release reads {FORMAT}. Upgrade foilscope.")
    return document


def _check_document(document: dict[str, Any]) -> None:
    """Refuse the first entry of a parsed run.toml that is unknown or of the wrong type."""
    _check_table(document, _TOP_LEVEL, heading="")
    settings = document.get("settings", {})
    _check_table(document.get("reading", {}), READING, "[reading] ")
    _check_table(settings, SETTINGS, "[settings] ")
    _check_table(settings.get("thresholds", {}), _keyword_types(Thresholds), "[settings.thresholds] ")
    _check_table(document.get("decisions", {}), _keyword_types(Decisions), "[decisions] ")
    _check_table(document.get("gradebook", {}), _keyword_types(Gradebook), "[gradebook] ")
    for entry in document.get("misconceptions", ()):
        _check_table(entry, _keyword_types(Named), "[[misconceptions]] ")


def _check_table(table: Mapping[str, Any], annotations: Mapping[str, Any], heading: str) -> None:
    """Refuse an entry that `annotations` does not list, or of another type. `heading` starts the message."""
    for name, value in table.items():
        if name not in annotations:
            raise InputError(f"{heading}{name} is unknown. Choose from {listing(annotations, 40)}.")
        if not _fits(value, annotations[name]):
            raise InputError(f"{heading}{name} cannot be {value!r}. Check its quotes and brackets.")


def _fits(value: Any, annotation: Any) -> bool:
    """Return whether a TOML value fits a type annotation."""
    # For list[str], the outer type is list and the arguments are (str,).
    outer_type = typing.get_origin(annotation) or annotation
    arguments = typing.get_args(annotation)
    if outer_type is Any:
        return True
    if outer_type in (types.UnionType, typing.Union):
        return any(_fits(value, alternative) for alternative in arguments)
    if outer_type is typing.Literal:
        return value in arguments

    # Python takes a text for a sequence of letters and a boolean for a number, which would let slips pass.
    if isinstance(value, str | bool):
        return outer_type is type(value)
    if outer_type is float:
        return isinstance(value, int | float)
    if not isinstance(value, outer_type):
        return False
    if not arguments:
        return True

    # The last argument is the type of a list's members, and of a dict's values.
    members = value.values() if isinstance(value, dict) else value
    return all(_fits(member, arguments[-1]) for member in members)


def _run_from_document(document: dict[str, Any], folder: Path) -> Run:
    """Return the run in a checked document, with its names of files turned into paths from `folder`."""
    # An entry without options is allowed, and matches no finding.
    entries = [{"options": (), **entry} for entry in document.get("misconceptions", ())]
    checksums = document.get("checksums", {})
    return Run(
        title=document.get("title", "Item analysis"),
        inputs=[folder / name for name in document.get("inputs", ())],
        reading=_table_with_paths(document, "reading", folder),
        settings=_table_with_paths(document, "settings", folder),
        decisions=Decisions(**document.get("decisions", {})),
        misconceptions=[Named(**entry) for entry in entries],
        gradebook=Gradebook(**document.get("gradebook", {})),
        checksums={folder / name: checksum for name, checksum in checksums.items()},
    )


def _table_with_paths(document: dict[str, Any], table_name: str, folder: Path) -> dict[str, Any]:
    """Return [reading] or [settings], with a `Path` for each option that names a file."""
    table = dict(document.get(table_name, {}))
    for option in FILE_OPTIONS[table_name]:
        value = table.get(option)
        if isinstance(value, str) and names_a_file(option, value, folder):
            table[option] = folder / value
    return table
