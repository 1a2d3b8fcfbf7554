"""The options by which every command reads a file of answers."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from foilscope.cli.options import pairs

if TYPE_CHECKING:
    from foilscope.responses import Responses

Command = TypeVar("Command", bound=Callable[..., Any])

# The readers' own list would import NumPy, which --help does not wait for.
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
_FILE = {"type": click.Path(dir_okay=False), "metavar": "FILE"}
_COLUMN = {"metavar": "COLUMN"}
_NAMES = {"metavar": "NAMES", "multiple": True}
_FLAG = {"is_flag": True}

# Each is a keyword of `foilscope.read`.
_OPTIONS: dict[str, tuple[dict[str, Any], str]] = {
    "key": ({"metavar": "FILE"}, "The right answers: a file, a string such as BADC, first-row or none."),
    "layout": (
        {"type": click.Choice(LAYOUTS), "metavar": "NAME"},
        f"Override the layout: {', '.join(LAYOUTS)}.",
    ),
    "sheet": ({"metavar": "NAME"}, "The workbook's sheet, by name or number."),
    "encoding": ({"metavar": "NAME"}, "The text's encoding, if not UTF-8, UTF-16 or Windows-1252."),
    "separator": ({"metavar": "CHARACTER"}, "What parts the cells of a text file, as in ; or tab."),
    "columns": (
        {"metavar": "PART=NAME", "multiple": True},
        'Describe an unknown export, as in "answer=Resp *,key=Key *,points=Pts *".',
    ),
    "id": (_COLUMN, "Label people by this column."),
    "group": (_COLUMN, "Compare the groups in this column."),
    "occasion": (_COLUMN, "The column that tells sittings apart, such as pre and post."),
    "cluster": (_COLUMN, "The column of classes or schools."),
    "case_weights": (_COLUMN, "The column of sampling weights."),
    "people": (_FILE, "More columns on people, matched by id or row by row."),
    "items": (_NAMES, "Just these are items: Q1,Q2 or Q1:Q30 or Q*."),
    "ignore": (_NAMES, "These columns are no items."),
    "only": ({"metavar": "COLUMN=VALUE", "multiple": True}, "Read just the rows with this value."),
    "attempts": ({"type": click.Choice(["first", "last", "all"])}, "Which of a person's attempts count."),
    "missing": (
        {"metavar": "CODE[=KIND]", "multiple": True},
        "Codes for no answer, as in 8,9. Kinds: blank, multiple, invalid, not-reached, not-shown.",
    ),
    "n_options": ({"type": int, "metavar": "N"}, "Options per item; codes beyond them are invalid."),
    "forms": (_FILE, "A form map (form,position,item[,letter,option]) for several versions."),
    "form": (_COLUMN, "The column that names each person's version."),
    "pool_forms": (_FLAG, "All versions have the same item in each column."),
    "positions": ({"metavar": "RANGES"}, "Characters in answer strings, as in id=1-9,answers=11-55."),
    "area": ({"metavar": "AREA"}, "ENEM's test: CN, CH, LC or MT."),
    "scale": (_FLAG, "A rating scale, which has no key."),
    "weights": ({"metavar": "LABELS"}, "A scale's options from low to high, or LABEL=POINTS, with commas."),
    "reverse": (_NAMES, "A scale's items whose points are turned round."),
    "rekey": (
        {"metavar": "ITEM=OPTION", "multiple": True},
        "Replace an item's key; several options with commas.",
    ),
    "accept": ({"metavar": "ITEM=OPTION", "multiple": True}, "Count this option as right too."),
    "drop": ({"metavar": "ITEM", "multiple": True}, "Leave out this item."),
}


def reading_options(command: Command) -> Command:
    """Give a command an option for each keyword of `read`."""
    for name, (settings, text) in reversed(_OPTIONS.items()):
        command = click.option(f"--{name.replace('_', '-')}", help=text, **settings)(command)
    return command


def keywords_from_options(options: dict[str, Any]) -> dict[str, Any]:
    """The keywords of `read` that the options give, as plain lists, dicts, texts and numbers."""
    given = {name: options[name] for name in _OPTIONS if options.get(name) not in (None, (), False)}
    for option in {"only", "rekey", "accept"} & set(given):
        given[option] = {}
        for name, value in pairs(f"--{option}", options[option]):
            given[option].setdefault(name, []).append(value)
    return {name: list(value) if isinstance(value, tuple) else value for name, value in given.items()}


def read_from_options(paths: Sequence[str | Path], options: dict[str, Any], **more: Any) -> "Responses":
    """Read one file or several, passing over the command's own options. `more` goes to `read`."""
    from foilscope.readers import read

    files = [Path(path) for path in paths]
    return read(files if len(files) > 1 else files[0], **keywords_from_options(options), **more)
