"""Grades before and after the decisions, and the files that course systems import them from."""

import csv
import io
import itertools
import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from foilscope.arrays import Floats, Mask
from foilscope.errors import InputError
from foilscope.notes import Note
from foilscope.report.tables import guarded
from foilscope.responses import Responses
from foilscope.runs.answers import decided, first_marked, marks_of
from foilscope.runs.file import Run

FORMATS = {
    "canvas": "Canvas",
    "moodle": "Moodle",
    "blackboard": "Blackboard",
    "brightspace": "Brightspace",
    "csv": "Plain CSV",
}
_ROSTER = ["name", "first_name", "last_name", "id", "sis_id", "username", "email", "section"]
# Points are read in single precision. This many decimals are more than any gradebook keeps.
_DECIMALS = 4


@dataclass(frozen=True, eq=False)
class Grades:
    """A run's grades.

    before, after  the answers as first marked, and as the run's decisions mark them
    roster         the same rows' names and ids, which must reach no other output
    """

    run: Run
    before: Responses
    after: Responses
    roster: pd.DataFrame

    @classmethod
    def of(cls, run: Run) -> "Grades":
        """Read a run's files and regrade them. This takes no fit."""
        before, roster = first_marked(run)
        after = decided(run) if run.decisions.items else before
        if not before.persons.equals(after.persons):
            raise InputError("The decisions change which rows are read, so the grades cannot be compared.")
        roster = roster.reindex(columns=_ROSTER, fill_value="").astype(str)
        if run.reading.get("id") and not roster[["id", "sis_id", "username", "email"]].ne("").any(axis=None):
            roster["sis_id"] = before.persons
        return cls(run, before, after, roster)

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row per person: name, file, and old and new grades with the points that each is out of."""
        full_names = (self.roster["first_name"] + " " + self.roster["last_name"]).str.strip()
        labels = pd.Series(self.before.persons)
        fallback = labels.where(~labels.str.isdecimal(), "Person " + labels)
        name = _first_filled(
            self.roster["name"], full_names, self.roster["username"], self.roster["email"], fallback
        )
        (old, old_out_of), (new, new_out_of) = self._scaled(self.before), self._scaled(self.after)
        pooled = len(self.run.inputs) > 1
        return pd.DataFrame(
            {
                "name": name,
                "file": self.before.people["file"].astype(str).to_numpy() if pooled else "",
                "old": old,
                "old_out_of": old_out_of,
                "new": new,
                "new_out_of": new_out_of,
                "change": (new - old).round(_DECIMALS),
            }
        )

    @property
    def parts(self) -> list[str]:
        """The pooled files, each of which has a gradebook of its own; just "" for a single file."""
        return self.table["file"].unique().tolist()

    @property
    def own_format(self) -> str:
        """The format of the system that the answers came from, or plain CSV."""
        system = re.split("[-,]", self.before.layout)[0].replace("d2l", "brightspace")
        return system if system in FORMATS else "csv"

    @cached_property
    def refusals(self) -> dict[str, str]:
        """The systems for which no file can be made, each with the reason."""
        reasons = {}
        for system, part in itertools.product(FORMATS, self.parts):
            try:
                self.file(system, part=part)
            except InputError as error:
                reasons[system] = str(error)
        return reasons

    @property
    def cautions(self) -> list[Note]:
        """Why the points may not be those that a gradebook expects."""
        if self.run.gradebook.out_of or not self.after.scored:
            return []
        messages = []
        if self.before.marks is None and self.own_format != "csv":
            messages.append("The export gives no points by question, so each right answer counts one.")
        if (self.table.groupby("file")["new_out_of"].nunique() > 1).any():
            messages.append(
                "Students could earn different totals, since they were shown different questions."
            )
        return [
            Note("grades", f"{message} Scale the grades to your gradebook's total.") for message in messages
        ]

    def moved_by(self, item: str) -> tuple[int, int]:
        """How many people gain points on an item, and how many lose some."""
        change = (_points_on(self.after, item) - _points_on(self.before, item)).round(_DECIMALS)
        return int((change > 0).sum()), int((change < 0).sum())

    def file(self, system: str, which: str = "new", part: str = "") -> str:
        """The text of a file to import.

        system  one of `FORMATS`. Plain CSV has both grades; the others have one, since a gradebook would
                count a second column as a second assignment.
        which   "new" or "old"
        part    one of `parts`; "" for everyone
        """
        if system not in FORMATS or which not in ("new", "old") or part not in ("", *self.parts):
            raise InputError(f"There are no {which} grades for {system} {part}".strip() + ".")
        if not self.after.scored:
            raise InputError("Without a key there are no grades.")
        rows = (self.table["file"] == part).to_numpy() | (not part)
        frame = self._plain(rows) if system == "csv" else self._for_system(system, which, rows)
        text = io.StringIO()
        # Blackboard wants every field in quotes.
        writer = csv.writer(text, quoting=csv.QUOTE_ALL if system == "blackboard" else csv.QUOTE_MINIMAL)
        writer.writerows(map(_cell, row) for row in [frame.columns, *frame.itertuples(index=False)])
        # Excel needs the mark to show accents rightly.
        return "\ufeff" * (system == "csv") + text.getvalue()

    def file_name(self, system: str, which: str = "new", part: str = "") -> str:
        """The name for what `file` gives with the same arguments."""
        kind = "grades" if system == "csv" else f"{which}-grades-{system}"
        place = f"-{self.parts.index(part) + 1}" if part else ""
        return f"{kind}{place}.csv"

    def _scaled(self, responses: Responses) -> tuple[Floats, Floats]:
        """Each person's points, and the most that the questions shown to them could earn."""
        marks = marks_of(responses)
        points, possible = responses.points, ~np.isnan(marks.earned) @ marks.worth.astype(float)
        if out_of := self.run.gradebook.out_of:
            points = points * out_of / np.where(possible > 0, possible, np.inf)
            possible = np.full(len(points), out_of)
        return points.round(_DECIMALS), possible.round(_DECIMALS)

    def _plain(self, rows: Mask) -> pd.DataFrame:
        """Both grades of these rows, with every name and id that is known."""
        ids = self.roster[["id", "sis_id", "username", "email", "section"]]
        frame = pd.concat([self.table[["name"]], ids, self.table.drop(columns="name")], axis=1)
        frame.insert(0, "person", self.before.persons)
        return frame.loc[rows, frame.ne("").any()]

    def _for_system(self, system: str, which: str, rows: Mask) -> pd.DataFrame:
        """The old or the new grades of these rows, in the columns that the system imports."""
        roster, table = self.roster[rows], self.table[rows]
        from_canvas = self.own_format == "canvas"
        # Canvas matches on its own ID first, so another system's number there could grade the wrong student.
        # Nor are Canvas's ID and the serial number of a form's response known to other systems.
        is_private_id = from_canvas or "microsoft-forms" in self.before.layout
        number = roster["sis_id"] if is_private_id else _first_filled(roster["sis_id"], roster["id"])
        login = _first_filled(roster["username"], roster["email"])
        identifiers = {
            "canvas": {
                "ID": roster["id"] if from_canvas else "",
                "SIS User ID": number,
                "SIS Login ID": login,
            },
            "moodle": {"ID number": number, "Username": roster["username"], "Email address": roster["email"]},
            "blackboard": {"Username": _first_filled(roster["username"], number, roster["email"])},
            "brightspace": {"OrgDefinedId": number, "Username": roster["username"]},
        }
        frame = pd.DataFrame(identifiers[system])
        _check_identified(frame, FORMATS[system])
        column = self.run.gradebook.column or re.sub(r"\.[a-z]{3,4}$", "", self.run.title)
        if system == "canvas":
            frame.insert(0, "Student", table["name"])
            frame.insert(4, "Section", roster["section"])
            frame.insert(5, column, table[which], allow_duplicates=True)
            possible = ["Points Possible", "", "", "", "", table[f"{which}_out_of"].max()]
            return pd.DataFrame([possible, *frame.to_numpy().tolist()], columns=frame.columns)
        frame = frame.loc[:, frame.ne("").any()]
        if system == "brightspace":
            return frame.assign(**{f"{column} Points Grade": table[which], "End-of-Line Indicator": "#"})
        return pd.concat([frame, table[which].rename(column)], axis=1)


def _check_identified(identifiers: pd.DataFrame, system: str) -> None:
    """Refuse a file in which the system could match no student, or would meet one twice."""
    named = identifiers[identifiers.ne("").any(axis=1)]
    if named.empty:
        raise InputError(
            f"The answers have no column by which {system} could match students: {' or '.join(identifiers)}."
        )
    if repeats := int(named.duplicated().sum()):
        raise InputError(
            f"{repeats:,} rows repeat a student, and {system} takes one grade for each. "
            "Read one attempt or occasion only, or take the plain CSV."
        )


def _points_on(responses: Responses, item: str) -> Floats:
    marks = marks_of(responses)
    if item not in marks.questions:
        return np.zeros(responses.n_persons)
    return np.nan_to_num(marks.earned[:, marks.questions.index(item)]).astype(float)


def _first_filled(first: pd.Series, *others: pd.Series) -> pd.Series:
    """In each row, the first of these texts that is not empty."""
    for other in others:
        first = first.where(first != "", other)
    return first


def _cell(value: object) -> str:
    return f"{value:z.10g}" if isinstance(value, float) else guarded(str(value))
