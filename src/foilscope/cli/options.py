"""Options that several commands share, other than those of reading."""

from collections.abc import Callable, Iterable
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING

import click

from foilscope.errors import InputError

if TYPE_CHECKING:
    from foilscope.diagnostics import Thresholds

FILE = click.Path(dir_okay=False, path_type=Path)

seed_option = click.option(
    "--seed", type=click.IntRange(0, 2**31 - 1), default=0, metavar="N", help="For all random draws."
)
threshold_option = click.option(
    "--threshold", "thresholds", metavar="NAME=VALUE", multiple=True, help="Adjust a flag's threshold."
)


def choice_option(name: str, choices: list[str], text: str) -> Callable:
    """An option that takes one of `choices`, the first by default. `text` is its help."""
    return click.option(name, type=click.Choice(choices), default=choices[0], show_default=True, help=text)


engine_option = choice_option("--engine", ["newton", "svi"], "The nominal model's engine.")


def folder_option(default: str, text: str = "The results' folder.") -> Callable:
    """The option -o, for a folder to write to."""
    kind = click.Path(file_okay=False, path_type=Path)
    return click.option("-o", "--output", type=kind, default=default, show_default=True, help=text)


def pairs(option: str, texts: Iterable[str]) -> list[tuple[str, str]]:
    """The names and values of an option that is given as NAME=VALUE."""
    found = []
    for text in texts:
        name, equals, value = text.partition("=")
        if not (name and equals):
            raise InputError(f"{option} {text} is not of the form NAME=VALUE.")
        found.append((name.strip(), value))
    return found


def read_thresholds(texts: Iterable[str]) -> "Thresholds":
    """The default thresholds, but for those that texts such as dead_share=0.1 set."""
    from foilscope.diagnostics import Thresholds

    given, names = dict(pairs("--threshold", texts)), [field.name for field in fields(Thresholds)]
    if unknown := [name for name in given if name not in names]:
        raise InputError(f"There is no threshold {unknown[0]}. Choose from {', '.join(names)}.")
    try:
        values = {name: float(value) for name, value in given.items()}
    except ValueError as error:
        raise InputError(f"--threshold needs a number: {error}.") from error
    return Thresholds(**values)
