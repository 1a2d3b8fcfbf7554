"""A file on the desktop that starts the app, so that the user never needs a terminal again."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from foilscope import files
from foilscope.errors import InputError

# Every launcher holds this comment, and only a file that holds it is ever replaced.
_SIGNATURE = "Made by foilscope app."


def make_launcher(folder: Path) -> Path:
    """Write a launcher that runs this Python on the analyses in `folder`, and return its path."""
    command = [sys.executable, "-P", "-m", "foilscope", "app", str(folder)]
    name, text = launcher_for(sys.platform, command)

    def write_executable(path: Path) -> None:
        path.write_bytes(text.encode())
        path.chmod(0o755)

    with files.swapping(_desktop()) as swap:
        launcher = swap.folder / name
        is_earlier_launcher = launcher.is_file() and _SIGNATURE.encode() in launcher.read_bytes()
        swap.add(name, write_executable)
        swap.commit(replacing=[name] if is_earlier_launcher else [])
    return launcher


def launcher_for(platform: str, command: list[str]) -> tuple[str, str]:
    """Return the name and the text of a file that runs `command` on this `sys.platform`."""
    if platform == "win32":
        return "foilscope.cmd", _batch_file(command)
    if platform == "darwin":
        return "foilscope.command", f"#!/bin/sh\n# {_SIGNATURE}\nexec {shlex.join(command)}\n"
    return "foilscope.desktop", _desktop_entry(command)


def _batch_file(command: list[str]) -> str:
    """Return a batch file for Windows. Code page 65001 is UTF-8, and a % would start a variable."""
    command_line = " ".join(f'"{word}"' for word in command).replace("%", "%%")
    lines = ["@echo off", f"rem {_SIGNATURE}", "chcp 65001 >nul", command_line]
    return "\r\n".join(lines) + "\r\n"


def _desktop_entry(command: list[str]) -> str:
    """Return a desktop entry for Linux. Its command is escaped twice: as quoted words, then as a string."""
    escaped_words = [re.sub(r'(["`$\\])', r"\\\1", word) for word in command]
    command_line = " ".join(f'"{word}"' for word in escaped_words)
    command_line = command_line.replace("\\", "\\\\").replace("\n", "\\n").replace("%", "%%")
    lines = [
        "[Desktop Entry]",
        f"# {_SIGNATURE}",
        "Type=Application",
        "Name=foilscope",
        f"Exec={command_line}",
        "Icon=x-office-spreadsheet",
        "Terminal=true",
    ]
    return "\n".join(lines) + "\n"


def _desktop() -> Path:
    """Return the user's desktop folder."""
    candidates = []
    # On Linux its name is in the user's language. This program knows it, or else names the home folder.
    with suppress(OSError, subprocess.CalledProcessError):
        answer = subprocess.check_output(["xdg-user-dir", "DESKTOP"], text=True)
        candidates.append(Path(answer.strip()))
    if sys.platform == "win32" and "ONEDRIVE" in os.environ:
        candidates.append(Path(os.environ["ONEDRIVE"], "Desktop"))
    candidates.append(Path.home() / "Desktop")

    for folder in candidates:
        if folder.is_dir() and folder != Path.home():
            return folder
    raise InputError(f"There is no desktop at {candidates[-1]}.")
