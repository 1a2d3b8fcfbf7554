"""The option by which a command is told where to write its folder."""

from collections.abc import Callable
from pathlib import Path

import click


def folder_option(default: str, text: str = "The results' folder.") -> Callable:
    kind = click.Path(file_okay=False, path_type=Path)
    return click.option("-o", "--output", type=kind, default=default, show_default=True, help=text)
