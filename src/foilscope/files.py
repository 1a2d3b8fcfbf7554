"""The one way in which foilscope writes: whole or not at all, and never over a file of the user's.

`publish` replaces the results in a folder, and `replace_file` one file. Both go through a `Swap`.

Whose file it is. A record, such as summary.json, lists each file that foilscope wrote with its checksum.
`publish` replaces or removes only the files that are on that list and still have their checksums.

How files are swapped. The new ones are first written into the stage, a hidden folder beside their places:

    .foilscope-partial/new/    the files to come
    .foilscope-partial/old/    the files that they replace
    .foilscope-partial/shown   the side that counts. Until it exists, that is `old`

No system call replaces several files at once, but one call can replace a link. So, under a lock:

    1. `Swap.add` writes each file into `new`.
    2. `Swap.commit` gives each old file a second name in `old`, and makes `shown` a link to `old`. Each place
       then becomes a link to its name under `shown`. None of this changes what a reader sees.
    3. It turns `shown` to `new`. This one step changes all the files.
    4. `Swap.settle` puts the files of the side that counts in place of the links, and removes the stage.

Wherever a kill comes, the folder shows all of the old files or all of the new. Every writer begins with step
4, which finishes or undoes the swap that was cut short.

Where there are no links, as on Windows or a memory stick, step 2 moves the old files into `old`, and step 3
renames `new` to `shown`. A kill can then leave some files missing, though never mixed, until the next writer
puts them back.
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
# The names that a record may list: in its own folder, or one level down. A record that was tampered with
# could otherwise have any file removed.
_RECORDED_NAME = re.compile(r"(\w+/)?(?!\.\.?\Z)[^/\\:]+")
# The errors by which a file system says that it has no links.
_NO_LINKS = (errno.EPERM, errno.ENOSYS, errno.EOPNOTSUPP, errno.ENOTSUP, errno.EXDEV, errno.EMLINK)
# The seconds between two tries at a lock on Windows, which cannot wait for one.
_RETRY_SECONDS = 0.05
_ADVICE = "Move it, or write somewhere else."

# A file's text or bytes, or a function that writes it to the path given.
Content = str | bytes | Callable[[Path], object]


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
    """Replace the files of an earlier run with these. It is refused if one of those has been edited.

    folder     where the files go; it is made if need be
    contents   each file's name within the folder, and its text, its bytes or a function that writes it
    record     the name of the JSON file that lists the files with their checksums
    facts      further entries for the record
    untouched  files that stay as they are, whether or not the user has edited them
    forbidden  files that must not be in the folder afterwards
    progress   is told of each file as it is written
    """
    with swapping(folder) as swap:
        replacing = _replaceable_files(folder, record, forbidden, untouched)
        for n_written, (name, content) in enumerate(contents.items()):
            progress("Writing the results", n_written, len(contents))
            swap.add(name, content)

        kept = {name: digest for name, digest in recorded(folder, record).items() if name in untouched}
        entries = {"program": "foilscope", **(facts or {}), "files": swap.checksums | kept}
        swap.add(record, json.dumps(entries, indent=2, allow_nan=False) + "\n")
        if replacing:
            # Writing can take minutes, in which a table may have been edited, so they are checked again.
            replacing = _replaceable_files(folder, record, forbidden, untouched)
        swap.commit(replacing)


def replace_file(path: str | os.PathLike, content: Content) -> None:
    """Write one file, in place of whatever has that name. A failure leaves the earlier file whole.

    path     the file. If it is a link, the file that it leads to is replaced
    content  its text, its bytes or a function that writes it
    """
    place = Path(path).resolve()
    with swapping(place.parent) as swap:
        swap.add(place.name, content)
        swap.commit([place.name])


def append(path: Path, text: str) -> None:
    """Add `text` to the journal at `path`, whose reader must pass over a last line that was cut short."""
    with path.open("ab") as file:
        file.write(text.encode())


def check(folder: Path, record: str, names: Iterable[str], untouched: Collection[str] = ()) -> None:
    """Refuse now, before any long work, what `publish` would refuse afterwards.

    folder, record, untouched  as for `publish`
    names                      the files that are to be written
    """
    names = list(names)
    parents = {(folder / name).parent for name in names}
    for parent in {folder, *parents}:
        check_writable(parent)
    if not folder.is_dir():
        return
    # An empty swap waits for other writers, and mends whatever a kill left.
    with swapping(folder):
        replacing = _replaceable_files(folder, record, names, untouched)
        if os.name == "nt":
            # Windows cannot replace a table that a spreadsheet has open, nor open it for writing.
            for name in replacing:
                (folder / name).open("r+b").close()


def check_writable(folder: Path) -> None:
    """Refuse a `folder` that cannot be made or written to. It is not made here."""
    upwards = (folder, *folder.absolute().parents)
    nearest = next(path for path in upwards if os.path.lexists(path))
    if not nearest.is_dir():
        raise InputError(f"{nearest} is a file, so results cannot go there. Choose another folder.")
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        message = f"{nearest} cannot be written to ({error.strerror}). Choose another folder."
        raise InputError(message) from error


def _replaceable_files(
    folder: Path, record: str, needed: Iterable[str], untouched: Collection[str]
) -> list[str]:
    """Return the files of an earlier run that are still there, its record among them.

    It is refused if one of them has changed, or if a file that is not on record has a `needed` name. The
    `untouched` files are neither checked nor returned.
    """
    digests = recorded(folder, record)
    replaceable = [record] if digests else []
    for name in dict.fromkeys([*digests, *needed, record]):
        place = folder / name
        if name in replaceable or name in untouched or not os.path.lexists(place):
            continue
        if name not in digests:
            raise InputError(f"{place} is not on record as foilscope's, so it is left alone. {_ADVICE}")
        if checksum(place) != digests[name]:
            raise InputError(f"{place} has changed since foilscope wrote it, so it is left alone. {_ADVICE}")
        replaceable.append(name)
    return replaceable


def recorded(folder: Path, record: str) -> dict[str, str]:
    """Return the checksums that a `record` in `folder` lists, by name; none if it is absent or not ours."""
    try:
        entries = json.loads((folder / record).read_text("utf-8"))
        if entries["program"] != "foilscope":
            return {}
        digests = entries["files"]
        return {name: digest for name, digest in digests.items() if _RECORDED_NAME.fullmatch(name) and digest}
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return {}


def checksum(path: Path) -> str:
    """Return the SHA-256 of the file at `path` in hexadecimal, or "" if there is no such file."""
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def swapping(folder: Path) -> Iterator["Swap"]:
    """Wait for other writers to `folder`, and begin a swap. Unless it is committed, nothing changes."""
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder):
        swap = Swap(folder)
        # An earlier writer may have been killed in the middle of its own swap.
        swap.settle()
        try:
            yield swap
        finally:
            swap.settle()


class Swap:
    """Files that appear in a folder together, by the module's four steps. `swapping` makes one.

    folder     where they appear
    checksums  those of the files added so far, by name
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.checksums: dict[str, str] = {}
        self._stage = folder / STAGE
        self._old = self._stage / "old"
        self._new = self._stage / "new"
        self._shown = self._stage / "shown"

    def add(self, name: str, content: Content) -> None:
        """Write a file into the stage (step 1).

        name     its place in the folder, such as tables/items.csv
        content  its text, its bytes or a function that writes it
        """
        place = self.folder / name
        staged = self._new / name
        staged.parent.mkdir(parents=True, exist_ok=True)
        try:
            _write_to_disk(staged, content)
        except OSError as error:
            # The user knows the file by its place, and not by its path in the stage.
            raise OSError(error.errno, error.strerror or str(error), str(place)) from error
        self.checksums[name] = checksum(staged)
        if place.is_file():
            # A file that its owner has made private stays private.
            with suppress(OSError):
                shutil.copymode(place, staged)

    def commit(self, replacing: Collection[str] = ()) -> None:
        """Make the added files the ones that count (steps 2 and 3).

        replacing  the files that may be replaced. Those for which nothing was added are removed. Any other
                   file in the way is refused, unless it is the same as the one that would replace it
        """
        for name, digest in self.checksums.items():
            place = self.folder / name
            if name not in replacing and os.path.lexists(place) and checksum(place) != digest:
                raise InputError(f"{place} is already there and is left alone. {_ADVICE}")

        present = [name for name in replacing if (self.folder / name).exists()]
        names = list(dict.fromkeys([*self.checksums, *present]))
        for name in names:
            for base in (self.folder, self._old, self._new):
                (base / name).parent.mkdir(parents=True, exist_ok=True)

        if len(names) == len(self.checksums) == 1:
            # One system call can replace a single file.
            (name,) = names
            (self._new / name).replace(self.folder / name)
        elif self._show_old_files_by_links(names):
            self._put_link(self._shown, target=Path("new"))
        else:
            for name in names:
                with suppress(FileNotFoundError):
                    (self.folder / name).replace(self._old / name)
            self._new.replace(self._shown)

    def _show_old_files_by_links(self, names: list[str]) -> bool:
        """Take step 2. Return False, with no place changed, if this file system has no links."""
        if os.name != "posix":
            return False
        try:
            for name in names:
                place = self.folder / name
                if place.exists():
                    os.link(place.resolve(), self._old / name)
            self._put_link(self._shown, target=Path("old"))
        except OSError as error:
            if error.errno not in _NO_LINKS:
                raise
            for name in names:
                (self._old / name).unlink(missing_ok=True)
            return False
        for name in names:
            self._put_link(self.folder / name, target=self._link_target(name))
        return True

    def _link_target(self, name: str) -> Path:
        """Return where a place links to. It is relative, so that a folder can be moved during a swap."""
        place = self.folder / name
        stage = os.path.relpath(self._stage.resolve(), place.parent.resolve())
        return Path(stage, "shown", name)

    def _put_link(self, path: Path, target: Path) -> None:
        """Make `path` a link to `target`, in one step, whatever was there."""
        link = self._stage / "link"
        link.symlink_to(target)
        link.replace(path)

    def settle(self) -> None:
        """Give each place its file from the side that counts, and remove the stage (step 4).

        All that it needs is on the disk, so it also mends what a killed writer left.
        """
        if not self._stage.is_dir():
            return
        counting = self._shown if self._shown.is_dir() else self._old
        names = _files_under(self._old) | _files_under(self._new) | _files_under(counting)
        for name in sorted(names):
            self._settle_place(name, counting / name)

        # A folder such as tables/ goes if it is left empty. Otherwise rmdir fails, which is as it should be.
        subfolders = {name.parent for name in names} - {Path()}
        for subfolder in subfolders:
            with suppress(OSError):
                (self.folder / subfolder).rmdir()

        # `shown` goes last, so that a kill in between cannot bring the discarded side back.
        shutil.rmtree(self._old, ignore_errors=True)
        shutil.rmtree(self._new, ignore_errors=True)
        shutil.rmtree(self._stage)

    def _settle_place(self, name: Path, staged: Path) -> None:
        """Move the `staged` file to its place. Without one, remove the link that was left there.

        A place that holds anything but this swap's link is settled already, or the user's, and stays.
        """
        place = self.folder / name
        is_our_link = place.is_symlink() and place.readlink() == self._link_target(name.as_posix())
        if staged.is_file() and (is_our_link or not os.path.lexists(place)):
            staged.replace(place)
        elif is_our_link:
            place.unlink()


def _write_to_disk(path: Path, content: Content) -> None:
    """Write a file, and wait until it is on the disk."""
    if callable(content):
        content(path)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    # Some disks report that they are full only now, and a power cut must not leave an empty file.
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def _files_under(folder: Path) -> set[Path]:
    """Return the paths within `folder` of all its files; none if there is no such folder."""
    if not folder.is_dir():
        return set()
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}


@contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[None]:
    """Keep other threads and processes off a file or folder. A kill frees it.

    path  the file or folder, which must exist
    wait  whether to wait for another holder. If not, BlockingIOError says that there is one
    """
    handle = _take_lock(path, wait)
    try:
        yield
    finally:
        os.close(handle)


if sys.platform == "win32":

    def _take_lock(path: Path, wait: bool) -> int:
        """Return a handle that holds the lock until it is closed.

        Windows cannot lock a folder, so the lock is a marker file that only one process can create. Windows
        deletes such a temporary file when its process ends, however it ends.
        """
        marker = path / ".foilscope-lock" if path.is_dir() else path.with_name(f".{path.name}-lock")
        while True:
            try:
                return os.open(marker, os.O_CREAT | os.O_EXCL | os.O_TEMPORARY)
            except FileExistsError as error:
                if not wait:
                    raise BlockingIOError from error
                time.sleep(_RETRY_SECONDS)

else:
    import fcntl

    def _take_lock(path: Path, wait: bool) -> int:
        """Return a handle that holds the lock until it is closed."""
        handle = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
        try:
            fcntl.flock(handle, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BaseException:
            os.close(handle)
            raise
        return handle
