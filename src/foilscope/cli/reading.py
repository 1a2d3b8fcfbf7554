"""The options by which every subcommand reads a file of answers."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import click

from foilscope.cli.options import FILE, parse_pairs

if TYPE_CHECKING:
    from foilscope.responses import Responses

Command = TypeVar("Command", bound=Callable[..., Any])

# This repeats the readers' own list, since importing that would make --help wait for NumPy.
LAYOUTS = [
    "wide",
    "long",
    "strings",
    "canvas",
    "canvas-new",
    "moodle",
    "moodle-offline",
    "blackboard",
    "brightspace",
    "open-edx",
    "google-forms",
    "microsoft-forms",
    "kahoot",
    "amc",
    "qualtrics",
    "zipgrade",
    "gradescope",
    "lasso",
    "enem",
]


class _Option(NamedTuple):
    """A reading option. The fields are keywords of `click.option`."""

    metavar: str | None
    help: str
    multiple: bool = False
    type: Any = None
    is_flag: bool | None = None


# The options, by the keyword of `foilscope.read` that each sets, in the order of --help.
_OPTIONS = {
    "key": _Option("FILE", "The right answers: a file, a string such as BADC, first-row or none."),
    "layout": _Option("NAME", f"Override the layout: {', '.join(LAYOUTS)}.", type=click.Choice(LAYOUTS)),
    "sheet": _Option("NAME", "The workbook's sheet, by name or number."),
    "encoding": _Option("NAME", "The text's encoding, if not UTF-8, UTF-16 or Windows-1252."),
    "separator": _Option("CHARACTER", "What stands between a text file's cells, as in ; or tab."),
    "columns": _Option(
        "PART=NAME",
        'Describe an unknown export, as in "answer=Resp *,key=Key *,points=Pts *".',
        multiple=True,
    ),
    "id": _Option("COLUMN", "Label people by this column."),
    "group": _Option("COLUMN", "Compare the groups in this column."),
    "occasion": _Option("COLUMN", "The column that tells sittings apart, such as pre and post."),
    "cluster": _Option("COLUMN", "The column of classes or schools."),
    "case_weights": _Option("COLUMN", "The column of sampling weights."),
    "people": _Option("FILE", "More columns on people, matched by id or row by row.", type=FILE),
    "items": _Option("NAMES", "Just these are items: Q1,Q2 or Q1:Q30 or Q*.", multiple=True),
    "ignore": _Option("NAMES", "These columns are no items.", multiple=True),
    "only": _Option("COLUMN=VALUE", "Read just the rows with this value.", multiple=True),
    "attempts": _Option(
        None, "Which of a person's attempts count.", type=click.Choice(["first", "last", "all"])
    ),
    "missing": _Option(
        "CODE[=KIND]",
        "Codes for no answer, as in 8,9. Kinds: blank, multiple, invalid, not-reached, not-shown.",
        multiple=True,
    ),
    "n_options": _Option("N", "Options per item; codes beyond them are invalid.", type=int),
    "forms": _Option(
        "FILE", "A form map (form,position,item[,letter,option]) for several versions.", type=FILE
    ),
    "form": _Option("COLUMN", "The column that names each person's version."),
    "pool_forms": _Option(None, "All versions have the same item in each column.", is_flag=True),
    "positions": _Option("RANGES", "Characters in answer strings, as in id=1-9,answers=11-55."),
    "area": _Option("AREA", "ENEM's test: CN, CH, LC or MT."),
    "scale": _Option(None, "A rating scale, which has no key.", is_flag=True),
    "weights": _Option("LABELS", "A scale's options from low to high, or LABEL=POINTS, with commas."),
    "reverse": _Option("NAMES", "A scale's items whose points are turned round.", multiple=True),
    "rekey": _Option("ITEM=OPTION", "Replace an item's key; several options with commas.", multiple=True),
    "accept": _Option("ITEM=OPTION", "Count this option as right too.", multiple=True),
    "drop": _Option("ITEM", "Leave out this item.", multiple=True),
}
# These are typed as NAME=VALUE, and `read` takes them as a dict of name -> values.
_PAIRED_OPTIONS = ("only", "rekey", "accept")


def reading_options(command: Command) -> Command:
    """Return `command` with an option for each keyword of `foilscope.read`."""
    # The decorator that is applied last comes first in --help.
    for name, option in reversed(_OPTIONS.items()):
        flag = "--" + name.replace("_", "-")
        command = click.option(flag, **option._asdict())(command)
    return command


def keywords_from_options(options: dict[str, Any]) -> dict[str, Any]:
    """Return the keywords of `read` that the user set, in the form in which a run file holds them.

    options  a subcommand's parameters, as Click passes them. Those that are not for reading are passed over
    """
    keywords: dict[str, Any] = {}
    for name in _OPTIONS:
        value = options.get(name)
        if value in (None, (), False):
            continue
        if name in _PAIRED_OPTIONS:
            keywords[name] = _values_by_name(f"--{name}", value)
        else:
            keywords[name] = list(value) if isinstance(value, tuple) else value
    return keywords


def _values_by_name(flag: str, texts: Sequence[str]) -> dict[str, list[str]]:
    """Gather texts of the form NAME=VALUE by name, so that Q1=A and Q1=B become {"Q1": ["A", "B"]}."""
    values: dict[str, list[str]] = {}
    for name, value in parse_pairs(flag, texts):
        values.setdefault(name, []).append(value)
    return values


def read_from_options(paths: Sequence[Path], options: dict[str, Any], **keywords: Any) -> "Responses":
    """Read one file of answers, or pool several, as the reading options say.

    paths     the files
    options   a subcommand's parameters, as for `keywords_from_options`
    keywords  further keywords of `read`
    """
    from foilscope.readers import read

    source = list(paths) if len(paths) > 1 else paths[0]
    # With --cluster "" the user asks for no clusters, and names no column to read.
    reading = {name: value for name, value in keywords_from_options(options).items() if value != ""}
    return read(source, **reading, **keywords)
