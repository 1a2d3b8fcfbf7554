"""The app's control for each of the library's options, and the library's messages in terms of those controls.

The form on the page Files is built from the tables here, so a message always names a control as it appears.
"""

import re
from typing import NamedTuple

from foilscope.readers import LAYOUTS
from foilscope.runs.file import READING, SETTINGS


class Field(NamedTuple):
    """A control in the form that changes how the files are read.

    label       its name on the page
    hint        a line of help under it
    choices     what can be chosen, if it is a list and not a box to type in
    of_columns  whether it is a list of the files' own columns
    default     what the list calls leaving the option unset
    """

    label: str
    hint: str = ""
    choices: tuple[str, ...] = ()
    of_columns: bool = False
    default: str = ""


# The keywords of `read` that are typed or chosen from a list, in the order of the form.
FIELDS = {
    "layout": Field("Layout", choices=tuple(LAYOUTS), default="Recognise it"),
    "attempts": Field(
        "Attempts that count", choices=("first", "last", "all"), default="The first, if they are numbered"
    ),
    "id": Field("Students' ids", of_columns=True, default="Recognise them"),
    "group": Field("Groups to compare", of_columns=True, default="None"),
    "occasion": Field("Before and after teaching", of_columns=True, default="None"),
    "cluster": Field("Classes or schools", of_columns=True, default="Recognise them"),
    "items": Field("Question columns", "Only these are read; as in Q1:Q30, or Q*"),
    "ignore": Field("Columns to ignore", "With commas between"),
    "form": Field(
        "Each student's version",
        "Add its map as a file, or a key for each version",
        of_columns=True,
        default="Recognise it",
    ),
    "only": Field("Only these rows", "As in section=Morning"),
    "columns": Field("Columns of an unknown export", "As in answer=Resp *,key=Key *"),
    "missing": Field("Codes for no answer", "As in 8,9"),
    "positions": Field("Places in answer strings", "As in id=1-9,answers=11-55"),
    "sheet": Field("Sheet of the workbook"),
    "encoding": Field("Encoding", "If letters look wrong; as in cp1251"),
    "separator": Field("What stands between the cells", "As in ; or tab"),
    "case_weights": Field("Sampling weights", of_columns=True, default="None"),
    "weights": Field("A rating scale's labels", "From low to high, with commas"),
    "reverse": Field("Reversed items", "Those of a rating scale that run the other way, with commas"),
}
# The keywords of `read` that are ticked, with their labels.
CHECKBOXES = {
    "pool_forms": "All versions have the same question in each column",
    "scale": "This is a rating scale, which has no key",
}
# What an uploaded file can be for, with the words in the list beside its name. Every role but the first is a
# keyword of `read` or `analyze`.
FILE_ROLES = {
    "answers": "Answers",
    "key": "Key",
    "forms": "Map of versions",
    "people": "More columns on people",
    "topics": "Topics of the questions",
    "known": "Misconceptions to test",
    "anchor": "Earlier model, for its scale",
}
# Typed in place of a key, these say whether the first row of the answers is the key.
KEY_WORDS = ("first-row", "none")


class _Control(NamedTuple):
    """How a message refers to a control.

    label       its name on the page
    directions  how to get to it, as the end of a sentence that starts "For that,"
    """

    label: str
    directions: str


_IN_THE_FORM = "open “Change how the files are read” on the page Files"
_AS_A_FILE = "add the file on the page Files, and choose what it is in the list beside its name"
# The control for each option that has one, by its keyword.
_CONTROLS = {
    **{name: _Control(field.label, _IN_THE_FORM) for name, field in FIELDS.items()},
    **{name: _Control(label, _IN_THE_FORM) for name, label in CHECKBOXES.items()},
    **{name: _Control(label, _AS_A_FILE) for name, label in FILE_ROLES.items()},
    "key": _Control("Type or paste a key", "go to the page Files, where you can also add a key as a file"),
    "rekey": _Control("Questions and key", "go to the end of the page Files, and click the right answer"),
    "accept": _Control("Accept both", "open the question on the page Questions"),
    "drop": _Control(
        "Drop",
        "open the question on the page Questions or, if the files cannot be read yet, name it under "
        f"“{FIELDS['ignore'].label}” on the page Files",
    ),
}

# A flag of the command within a sentence, with its value if it is given one. A plain word after a flag is
# taken for the sentence going on, as in "--items can name", unless it is the sentence's last.
_FLAG_AND_VALUE = re.compile(
    r"""
    (?<![\w-]) --(?P<flag> [a-z]+ (?:-[a-z]+)* )
    (?:
        [ ] "(?P<quoted> [^"]* )"                                       # --occasion "wave 1"
      | [ ] (?P<words> [a-z]+ (?:[ ]or[ ][a-z]+)? ) (?=\.)              # --attempts first or last.
      | [ =] (?![a-z]+[\s,:;]|\() (?P<bare> \S+? ) (?=[.,;]?(?:\s|$))   # --missing=8,9 or --key first-row
    )?
    """,
    re.VERBOSE,
)


def in_app_terms(message: str) -> str:
    """Return one of the library's messages with the app's controls in place of the command's flags.

    So "give --layout wide" becomes "give “wide” under “Layout”", and a sentence is added on where that is.
    An option for which the app has no control keeps its flag, and the added sentence says what it takes.
    """
    labels_by_directions: dict[str, list[str]] = {}
    without_control = []

    def name_control(match: re.Match[str]) -> str:
        """Return the words for one flag, and note what has to be added about it."""
        option = match["flag"].replace("-", "_")
        if option not in _CONTROLS:
            # What is no option at all comes from the user's own text, such as a column's name.
            if option in READING or option in SETTINGS:
                without_control.append(option)
            return match[0]
        control = _CONTROLS[option]
        label = f"“{control.label}”"
        labels_by_directions.setdefault(control.directions, []).append(label)
        if option in CHECKBOXES:
            return f"a tick at {label}"
        if match["words"]:
            alternatives = " or ".join(f"“{word}”" for word in match["words"].split(" or "))
            return f"{alternatives} under {label}"
        value = match["quoted"] or match["bare"]
        return f"“{value}” under {label}" if value else label

    sentences = [_FLAG_AND_VALUE.sub(name_control, message)]
    for directions, labels in labels_by_directions.items():
        subject = " or ".join(dict.fromkeys(labels)) if len(labels_by_directions) > 1 else "that"
        sentences.append(f"For {subject}, {directions}.")
    sentences += [_needs_the_command(option) for option in dict.fromkeys(without_control)]
    return " ".join(sentences)


def _needs_the_command(option: str) -> str:
    """Return the sentence on an option for which the app has no control."""
    flag = "--" + option.replace("_", "-")
    table = "reading" if option in READING else "settings"
    return (
        f"The app has no control for {flag}. That needs the command in a terminal, or an entry {option} "
        f"under [{table}] in the file run.toml in this analysis's folder."
    )
