"""The options that several subcommands share, other than those of reading, and the parsing of values."""

from collections.abc import Callable, Iterable
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from foilscope.errors import InputError

if TYPE_CHECKING:
    from foilscope.diagnostics import Thresholds

FILE = click.Path(dir_okay=False, path_type=Path)


def choice_option(flag: str, choices: list[str], help_text: str) -> Callable:
    """Return a decorator that adds the option `flag`, which takes one of `choices`, the first by default."""
    kind = click.Choice(choices)
    return click.option(flag, type=kind, default=choices[0], show_default=True, help=help_text)


def folder_option(default: str, help_text: str = "The results' folder.") -> Callable:
    """Return a decorator that adds the option -o, for a folder to write to, with this `default`."""
    kind = click.Path(file_okay=False, path_type=Path)
    return click.option("-o", "--output", type=kind, default=default, show_default=True, help=help_text)


engine_option = choice_option("--engine", ["newton", "svi"], "The nominal model's engine.")
seed_option = click.option(
    "--seed", type=click.IntRange(0, 2**31 - 1), default=0, metavar="N", help="For the random draws."
)
threshold_option = click.option(
    "--threshold", "thresholds", metavar="NAME=VALUE", multiple=True, help="Adjust a flag's threshold."
)


def was_typed(name: str) -> bool:
    """Return whether the user gave the running subcommand's parameter `name`, even at its default value."""
    return click.get_current_context().get_parameter_source(name) != ParameterSource.DEFAULT


def parse_pairs(flag: str, texts: Iterable[str]) -> list[tuple[str, str]]:
    """Return the name and the value of each use of an option that is given as NAME=VALUE.

    flag   the option, as a message names it
    texts  what followed each use of it
    """
    pairs = []
    for text in texts:
        name, equals_sign, value = text.partition("=")
        if not (name and equals_sign):
            raise InputError(f"{flag} {text} is not of the form NAME=VALUE.")
        pairs.append((name.strip(), value))
    return pairs


def parse_thresholds(texts: Iterable[str]) -> "Thresholds":
    """Return the default thresholds, except for those that `texts` such as dead_share=0.1 set."""
    from foilscope.diagnostics import Thresholds

    known_names = [field.name for field in fields(Thresholds)]
    values = {}
    for name, text in parse_pairs("--threshold", texts):
        if name not in known_names:
            raise InputError(f"There is no threshold {name}. Choose from {', '.join(known_names)}.")
        try:
            values[name] = float(text)
        except ValueError as error:
            raise InputError(f"--threshold needs a number: {error}.") from error
    return Thresholds(**values)
