"""A run's answers and grades: as they were first marked, and as the user's decisions mark them.

Regrading is reading again with corrections, so it takes no fit, and the app can do it at every click.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from foilscope.arrays import Floats
from foilscope.errors import InputError
from foilscope.notes import Note
from foilscope.readers import read, read_roster
from foilscope.responses import Marks, Missing, Responses
from foilscope.runs.file import Run

# The course systems whose gradebooks can be filled. Each is also the start of its exports' layout names.
_COURSE_SYSTEMS = ("canvas", "moodle", "blackboard", "brightspace")
# The roster's columns by which a course system may know a student.
ID_COLUMNS = ["id", "sis_id", "username", "email"]
_ROSTER_COLUMNS = ["name", "first_name", "last_name", *ID_COLUMNS, "section"]
# The decimals to which grades are rounded. Points are read in single precision, whose noise would otherwise
# show as a change of grade, and no gradebook keeps this many.
_DECIMALS = 4


@dataclass(frozen=True, eq=False)
class Grades:
    """A run's grades.

    run     the run, whose `gradebook` says how the grades are scaled
    before  the answers as they were first marked
    after   the same rows as the run's decisions mark them
    roster  each row's names and ids, as text that is empty where unknown. It must reach no shared output
    """

    run: Run
    before: Responses
    after: Responses
    roster: pd.DataFrame

    @classmethod
    def read(cls, run: Run) -> "Grades":
        """Read the files of `run`, and return their grades before and after its decisions."""
        before, roster = read_as_marked(run)
        after = read_as_decided(run) if run.decisions.items else before
        if not before.persons.equals(after.persons):
            raise InputError("The decisions change which rows are read, so the grades cannot be compared.")

        roster = roster.reindex(columns=_ROSTER_COLUMNS, fill_value="").astype(str)
        has_ids = roster[ID_COLUMNS].ne("").any(axis=None)
        # A column that the user chose as the id serves as the student number, whatever its heading is.
        if run.reading.get("id") and not has_ids:
            roster["sis_id"] = before.persons
        return cls(run, before, after, roster)

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row per person, with these columns.

        name                    what to call them
        file                    the pooled file that they come from, or ""
        old, new, change        their points before and after the decisions, and new - old
        old_out_of, new_out_of  the points that they could earn
        """
        old, old_out_of = self._points_and_possible(self.before)
        new, new_out_of = self._points_and_possible(self.after)
        is_pooled = len(self.run.inputs) > 1
        file = self.before.people["file"].astype(str).to_numpy() if is_pooled else ""
        return pd.DataFrame(
            {
                "name": self._names(),
                "file": file,
                "old": old,
                "old_out_of": old_out_of,
                "new": new,
                "new_out_of": new_out_of,
                "change": (new - old).round(_DECIMALS),
            }
        )

    @property
    def parts(self) -> list[str]:
        """The names of the pooled files, each of which has its own gradebook, or [""] for a single file."""
        return self.table["file"].unique().tolist()

    @property
    def source_system(self) -> str:
        """The course system that exported the answers, or "csv" if none did."""
        # A layout may be "canvas-new", or "moodle, wide" for pooled files.
        system = re.split("[-,]", self.before.layout)[0]
        return system if system in _COURSE_SYSTEMS else "csv"

    @property
    def cautions(self) -> list[Note]:
        """Notes on why the points may not be those that a gradebook expects. Scaled grades have none."""
        if self.run.gradebook.out_of or not self.after.scored:
            return []
        reasons = []
        if self.before.marks is None and self.source_system != "csv":
            reasons.append("The export gives no points by question, so each right answer counts one.")
        n_totals_by_file = self.table.groupby("file")["new_out_of"].nunique()
        if n_totals_by_file.max() > 1:
            reasons.append("Students could earn different totals, since they were shown different questions.")
        return [Note("grades", f"{reason} Scale the grades to your gradebook's total.") for reason in reasons]

    def moved_by(self, item: str) -> tuple[int, int]:
        """Return how many people gain points on `item` through the decisions, and how many lose some."""
        change = _points_on_item(self.after, item) - _points_on_item(self.before, item)
        change = change.round(_DECIMALS)
        return int(np.sum(change > 0)), int(np.sum(change < 0))

    def _names(self) -> pd.Series:
        """Return what to call each person: their name, else their account, else the label of their row."""
        roster = self.roster
        full_names = (roster["first_name"] + " " + roster["last_name"]).str.strip()
        labels = pd.Series(self.before.persons)
        labels = labels.mask(labels.str.isdecimal(), "Person " + labels)
        return first_filled(roster["name"], full_names, roster["username"], roster["email"], labels)

    def _points_and_possible(self, responses: Responses) -> tuple[Floats, Floats]:
        """Return each person's points, and the most that the questions shown to them could earn.

        Both are (persons,). With a total T to scale to, they are T * points / possible and T.
        """
        marks = _marks(responses)
        was_shown = ~np.isnan(marks.earned)
        points = responses.points
        possible = was_shown @ marks.worth.astype(float)

        total = self.run.gradebook.out_of
        if total:
            # Someone who was shown no graded question gets 0.
            points = points * total / np.where(possible > 0, possible, np.inf)
            possible = np.full(len(points), total)
        return points.round(_DECIMALS), possible.round(_DECIMALS)


def read_as_marked(run: Run) -> tuple[Responses, pd.DataFrame]:
    """Return the answers of `run` before any decision, and each row's names and ids in the course system."""
    return read_roster(_source(run), **_reading_keywords(run))


def read_as_decided(run: Run) -> Responses:
    """Return the answers of `run` with its decisions applied to the keys, the items and the marks."""
    decisions = run.decisions
    regraded = _read_with_corrections(run, drop=decisions.drop)
    if not decisions.credit:
        return regraded

    # Credited items leave the fits but stay in the marks. The user may name them in any way that the reader
    # understands, such as Q1:Q3, so they are found as the questions that are gone once they are dropped.
    without_credited = _read_with_corrections(run, drop=[*decisions.drop, *decisions.credit])
    marks = _marks(regraded)
    remaining = set(_marks(without_credited).questions)
    is_credited = np.array([question not in remaining for question in marks.questions])
    was_shown = ~np.isnan(marks.earned)
    earned = np.where(is_credited & was_shown, marks.worth, marks.earned)
    return replace(without_credited, marks=replace(marks, earned=earned))


def _read_with_corrections(run: Run, drop: Sequence[str]) -> Responses:
    """Read the answers with the decided keys and without the items `drop`, on top of the run's reading."""
    keywords = _reading_keywords(run)
    keywords["rekey"] = {**keywords.get("rekey", {}), **run.decisions.rekey}
    keywords["accept"] = {**keywords.get("accept", {}), **run.decisions.accept}
    already_dropped = keywords.get("drop", [])
    if isinstance(already_dropped, str):
        already_dropped = [already_dropped]
    keywords["drop"] = [*already_dropped, *drop]
    return read(_source(run), **keywords)


def _reading_keywords(run: Run) -> dict[str, Any]:
    """Return the keywords of `read`. An empty `cluster` is for the comparison alone, and names no column."""
    return {name: value for name, value in run.reading.items() if value != ""}


def _source(run: Run) -> Path | list[Path]:
    """Return what `read` takes: one file, or a list of them to pool."""
    if not run.inputs:
        raise InputError("There is no file of answers.")
    return list(run.inputs) if len(run.inputs) > 1 else run.inputs[0]


def _marks(responses: Responses) -> Marks:
    """Return the marks that the export or the key gives, or else a point for each right answer."""
    if responses.marks:
        return responses.marks

    scored = {column: item for column, item in enumerate(responses.items) if item.points.any()}
    earned = np.zeros((responses.n_persons, len(scored)))
    for question, (column, item) in enumerate(scored.items()):
        codes = responses.codes[:, column]
        # The codes of missing answers are negative, so they index the zeros at the end.
        points_by_code = np.append(item.points, np.zeros(len(Missing)))
        earned[:, question] = points_by_code[codes]
        earned[codes == Missing.NOT_SHOWN, question] = np.nan

    names = tuple(item.name for item in scored.values())
    worth = np.array([item.points.max() for item in scored.values()])
    return Marks(questions=names, worth=worth, earned=earned)


def _points_on_item(responses: Responses, item: str) -> Floats:
    """Return each person's points on one item, as (persons,). A dropped or unshown item earns 0."""
    marks = _marks(responses)
    if item not in marks.questions:
        return np.zeros(responses.n_persons)
    earned = marks.earned[:, marks.questions.index(item)]
    return np.nan_to_num(earned).astype(float)


def first_filled(preferred: pd.Series, *fallbacks: pd.Series) -> pd.Series:
    """Return in each row the first text that is not empty, of `preferred` and then of the `fallbacks`."""
    texts = preferred
    for fallback in fallbacks:
        texts = texts.where(texts != "", fallback)
    return texts
