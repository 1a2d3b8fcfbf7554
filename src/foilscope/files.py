"""The one way in which foilscope writes: whole or not at all, and never over a file of the user's.

New files are written into a hidden folder beside their places, and swapped in under a lock:

    .foilscope-partial/new/    the files to come
    .foilscope-partial/old/    the files that they replace
    .foilscope-partial/shown   a link to one of the two

No system call replaces several files at once, but one call can replace a link. So each place first
becomes a link to its name under `shown`, which changes nothing that a reader sees. Then `shown` is turned
from `old` to `new`, and last the links give way to the files themselves. Wherever a kill comes, the folder
shows all of the old files or all of the new, and the next writer finishes the last step.

Where there are no links, as on Windows or a memory stick, the old files move out before the new move in.
A kill can then leave some missing, though never mixed, until the next writer puts them back.
"""

import errno
import hashlib
import json
import os
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from foilscope.errors import InputError
from foilscope.progress import Progress, silent

STAGE = ".foilscope-partial"
# A record can claim files only in its own folder, or one level down.
_RECORDED_NAME = re.compile(r"(\w+/)?(?!\.\.?\Z)[^/\\:]+")
# The errors by which a file system says that it has no links.
_NO_LINKS = (errno.EPERM, errno.ENOSYS, errno.EOPNOTSUPP, errno.ENOTSUP, errno.EXDEV, errno.EMLINK)
_ADVICE = "Move it, or write somewhere else."

# A file's text or bytes, or a function that writes it to the path given.
Content = str | bytes | Callable[[Path], object]


class Swap:
    """Files that appear in a folder together. `swapping` makes one."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.checksums: dict[str, str] = {}
        self._stage = folder / STAGE

    def add(self, name: str, content: Content) -> None:
        """Write a file aside. `name` is its place in the folder, such as tables/items.csv."""
        path = self._stage / "new" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            if callable(content):
                content(path)
            else:
                path.write_bytes(content.encode() if isinstance(content, str) else content)
            # Some disks report that they are full only now, and a power cut must not leave an empty file.
            with path.open("r+b") as file:
                os.fsync(file.fileno())
        except OSError as error:
            raise OSError(error.errno, error.strerror or str(error), str(self.folder / name)) from error
        self.checksums[name] = checksum(path)
        if (self.folder / name).is_file():
            # A file that its owner has made private stays private.
            with suppress(OSError):
                shutil.copymode(self.folder / name, path)

    def commit(self, replacing: Collection[str] = ()) -> None:
        """Put the added files in their places, and remove the others of `replacing`.

        Any other file in the way is refused, unless it is the same as the one that would replace it.
        """
        for name, digest in self.checksums.items():
            place = self.folder / name
            if name not in replacing and os.path.lexists(place) and checksum(place) != digest:
                raise InputError(f"{place} is already there and is left alone. {_ADVICE}")
        present = [name for name in replacing if (self.folder / name).exists()]
        names = list(dict.fromkeys([*self.checksums, *present]))
        for name in names:
            for base in (self.folder, self._stage / "old", self._stage / "new"):
                (base / name).parent.mkdir(parents=True, exist_ok=True)
        if len(names) == len(self.checksums) == 1:
            (self._stage / "new" / names[0]).replace(self.folder / names[0])
        elif self._link_places(names):
            self._link(Path("new"), self._stage / "shown")
        else:
            for name in names:
                with suppress(FileNotFoundError):
                    (self.folder / name).replace(self._stage / "old" / name)
            (self._stage / "new").replace(self._stage / "shown")

    def _link_places(self, names: list[str]) -> bool:
        """Turn each place into a link to its old file, if this file system can."""
        if os.name != "posix":
            return False
        try:
            for name in names:
                if (self.folder / name).exists():
                    os.link((self.folder / name).resolve(), self._stage / "old" / name)
            self._link(Path("old"), self._stage / "shown")
        except OSError as error:
            if error.errno not in _NO_LINKS:
                raise
            for name in names:
                (self._stage / "old" / name).unlink(missing_ok=True)
            return False
        for name in names:
            self._link(self._target(name), self.folder / name)
        return True

    def _target(self, name: str) -> Path:
        """Where a place links to. It is relative, so that a folder can be moved in the middle of a swap."""
        stage = os.path.relpath(self._stage.resolve(), (self.folder / name).parent.resolve())
        return Path(stage, "shown", name)

    def _link(self, target: Path, place: Path) -> None:
        """Put a link to `target` at `place`, in one step."""
        link = self._stage / "link"
        link.symlink_to(target)
        link.replace(place)

    def settle(self) -> None:
        """Give each place the file that it shows, and clear the stage. This also mends what a kill left."""
        if not self._stage.is_dir():
            return
        shown = self._stage / ("shown" if (self._stage / "shown").is_dir() else "old")
        sides = [side for side in (self._stage / "old", self._stage / "new", shown) if side.is_dir()]
        names = {path.relative_to(side) for side in sides for path in side.rglob("*") if path.is_file()}
        for name in sorted(names):
            place = self.folder / name
            is_linked = place.is_symlink() and place.readlink() == self._target(name.as_posix())
            if (shown / name).is_file() and (is_linked or not os.path.lexists(place)):
                (shown / name).replace(place)
            elif is_linked:
                place.unlink()
        for inner in {name.parent for name in names} - {Path()}:
            with suppress(OSError):
                (self.folder / inner).rmdir()
        # `shown` goes last, so that a kill in between cannot bring the discarded side back.
        for side in ("old", "new"):
            shutil.rmtree(self._stage / side, ignore_errors=True)
        shutil.rmtree(self._stage)


@contextmanager
def swapping(folder: Path) -> Iterator[Swap]:
    """Wait for other writers to `folder`, and begin a swap. Unless it is committed, nothing changes."""
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder):
        swap = Swap(folder)
        swap.settle()
        try:
            yield swap
        finally:
            swap.settle()


def replace_file(path: str | os.PathLike, content: Content) -> None:
    """Write one file, in place of whatever has that name. A failure leaves the earlier file whole."""
    place = Path(path).resolve()
    with swapping(place.parent) as swap:
        swap.add(place.name, content)
        swap.commit([place.name])


def append(path: Path, text: str) -> None:
    """Add to a journal, whose reader must pass over a last line that was cut short."""
    with path.open("ab") as file:
        file.write(text.encode())


def publish(
    folder: Path,
    contents: Mapping[str, Content],
    record: str,
    facts: Mapping[str, Any] | None = None,
    *,
    untouched: Collection[str] = (),
    forbidden: Collection[str] = (),
    progress: Progress = silent,
) -> None:
    """Replace the files of an earlier run with these.

    contents   each file's name within `folder`, and its text, its bytes or a function that writes it
    record     the name of a JSON file that holds `facts`, and lists the files with their checksums
    untouched  files that stay as they are, whether or not the user has edited them
    forbidden  files that must not be in the folder afterwards
    """
    with swapping(folder) as swap:
        earlier = _own_files(folder, record, forbidden, untouched)
        for done, (name, content) in enumerate(contents.items()):
            progress("Writing the results", done, len(contents))
            swap.add(name, content)
        kept = {name: digest for name, digest in recorded(folder, record).items() if name in untouched}
        listed = {"program": "foilscope", **(facts or {}), "files": swap.checksums | kept}
        swap.add(record, json.dumps(listed, indent=2, allow_nan=False) + "\n")
        # Writing can take minutes, in which a table may have been edited.
        swap.commit(_own_files(folder, record, forbidden, untouched) if earlier else ())


def check(folder: Path, record: str, names: Iterable[str], untouched: Collection[str] = ()) -> None:
    """Refuse now, before any long work, what `publish` would refuse if it were to write `names`."""
    names = list(names)
    for place in {folder, *((folder / name).parent for name in names)}:
        check_writable(place)
    if folder.is_dir():
        with swapping(folder):
            for name in _own_files(folder, record, names, untouched):
                if os.name == "nt":
                    # Windows cannot replace a table that a spreadsheet has open, nor open it for writing.
                    (folder / name).open("r+b").close()


def check_writable(folder: Path) -> None:
    """Refuse a folder that cannot be made or written to. It is not made here."""
    nearest = next(place for place in (folder, *folder.absolute().parents) if os.path.lexists(place))
    if not nearest.is_dir():
        raise InputError(f"{nearest} is a file, so results cannot go there. Choose another folder.")
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(
            f"{nearest} cannot be written to ({error.strerror}). Choose another folder."
        ) from error


def _own_files(folder: Path, record: str, needed: Iterable[str], untouched: Collection[str]) -> list[str]:
    """The files that an earlier run wrote. Refuses if one has changed, or if another has a `needed` name."""
    earlier = recorded(folder, record)
    own = [record] if earlier else []
    for name in dict.fromkeys([*earlier, *needed, record]):
        place = folder / name
        if name in (*own, *untouched) or not os.path.lexists(place):
            continue
        if name not in earlier:
            raise InputError(f"{place} is not on record as foilscope's, so it is left alone. {_ADVICE}")
        if checksum(place) != earlier[name]:
            raise InputError(f"{place} has changed since foilscope wrote it, so it is left alone. {_ADVICE}")
        own.append(name)
    return own


def recorded(folder: Path, record: str) -> dict[str, str]:
    """The checksums that a record lists, by file name; none if it is missing or is not foilscope's."""
    try:
        listed = json.loads((folder / record).read_text("utf-8"))
        names = listed["files"] if listed["program"] == "foilscope" else {}
        return {name: digest for name, digest in names.items() if _RECORDED_NAME.fullmatch(name) and digest}
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return {}


def checksum(path: Path) -> str:
    """SHA-256 in hexadecimal, or "" if there is no such file."""
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[None]:
    """Keep other threads and processes off a file or folder that exists. A kill frees it.

    Without `wait`, BlockingIOError says that another holds it.
    """
    if sys.platform == "win32":
        # Windows cannot lock a folder. It deletes a temporary file when its process ends, however it ends.
        marker = path / ".foilscope-lock" if path.is_dir() else path.with_name(f".{path.name}-lock")
        while True:
            try:
                handle = os.open(marker, os.O_CREAT | os.O_EXCL | os.O_TEMPORARY)
                break
            except FileExistsError as error:
                if not wait:
                    raise BlockingIOError from error
                time.sleep(0.05)
    else:
        import fcntl

        handle = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        if sys.platform != "win32":
            fcntl.flock(handle, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield
    finally:
        os.close(handle)
