"""The app's control for each of the library's options."""

from typing import NamedTuple

from foilscope.readers import LAYOUTS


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
    "attempts": Field("Of several attempts", choices=("first", "last", "all"), default="The first"),
    "id": Field("Students' ids", of_columns=True, default="Recognise them"),
    "group": Field("Groups to compare", of_columns=True, default="None"),
    "occasion": Field("Before and after teaching", of_columns=True, default="None"),
    "cluster": Field("Classes or schools", of_columns=True, default="Recognise them"),
    "items": Field("Only these columns are questions", "As in Q1:Q30, or Q*"),
    "ignore": Field("These columns are no questions", "With commas between"),
    "form": Field(
        "Each student's version",
        "Add its map as a file, or a key for each version",
        of_columns=True,
        default="Recognise it",
    ),
    "only": Field("Only these rows", "As in section=Morning"),
    "columns": Field("The columns of an unknown export", "As in answer=Resp *,key=Key *"),
    "missing": Field("Codes for no answer", "As in 8,9"),
    "positions": Field("Places in answer strings", "As in id=1-9,answers=11-55"),
    "sheet": Field("The workbook's sheet"),
    "encoding": Field("The text's encoding", "If letters look wrong; as in cp1251"),
    "separator": Field("What stands between the cells", "As in ; or tab"),
    "case_weights": Field("Sampling weights", of_columns=True, default="None"),
    "weights": Field("A rating scale's labels", "From low to high, with commas"),
    "reverse": Field("Its items that run the other way", "With commas between"),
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
