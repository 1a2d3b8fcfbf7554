"""A file on the desktop that starts the app."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from foilscope import files
from foilscope.errors import InputError

_MARK = "Made by foilscope app."


def make_launcher(folder: Path) -> Path:
    """Write one for this Python and this folder of analyses, in place of an earlier one of ours."""
    name, text = launcher_for(sys.platform, [sys.executable, "-P", "-m", "foilscope", "app", str(folder)])

    def write(path: Path) -> None:
        path.write_bytes(text.encode())
        path.chmod(0o755)

    with files.swapping(_desktop()) as swap:
        place = swap.folder / name
        swap.add(name, write)
        swap.commit([name] if place.is_file() and _MARK.encode() in place.read_bytes() else [])
    return place


def launcher_for(platform: str, command: list[str]) -> tuple[str, str]:
    """The name and the text of a file that runs `command` on this `sys.platform`."""
    if platform == "win32":
        line = " ".join(f'"{word}"'.replace("%", "%%") for word in command)
        return "foilscope.cmd", f"@echo off\r\nrem {_MARK}\r\nchcp 65001 >nul\r\n{line}\r\n"
    if platform == "darwin":
        return "foilscope.command", f"#!/bin/sh\n# {_MARK}\nexec {shlex.join(command)}\n"
    # A desktop entry is unescaped twice: as a string, and then as quoted arguments.
    quoted = " ".join('"' + re.sub(r'(["`$\\])', r"\\\1", word) + '"' for word in command)
    line = quoted.replace("\\", "\\\\").replace("\n", "\\n").replace("%", "%%")
    entry = ["[Desktop Entry]", f"# {_MARK}", "Type=Application", "Name=foilscope", f"Exec={line}"]
    return "foilscope.desktop", "\n".join([*entry, "Icon=x-office-spreadsheet", "Terminal=true", ""])


def _desktop() -> Path:
    """The user's desktop folder."""
    places = [Path.home() / "Desktop"]
    if sys.platform == "win32" and "ONEDRIVE" in os.environ:
        places.insert(0, Path(os.environ["ONEDRIVE"], "Desktop"))
    # On Linux its name is translated.
    with suppress(OSError, subprocess.CalledProcessError):
        places.insert(0, Path(subprocess.check_output(["xdg-user-dir", "DESKTOP"], text=True).strip()))
    for place in places:
        if place.is_dir() and place != Path.home():
            return place
    raise InputError(f"There is no desktop at {places[-1]}.")
