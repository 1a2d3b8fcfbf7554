"""The only files that name students: grades for a course system's gradebook, and feedback sheets.

docs/app.md lists each system's columns. Both kinds of file can be made for one `part`, which is the name of
one of the pooled files of answers (see `Grades.parts`). The part "" stands for everyone.
"""

import csv
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

from foilscope.arrays import Mask
from foilscope.errors import InputError
from foilscope.report.rendering import render
from foilscope.report.review import Finding
from foilscope.report.tables import escape_formula
from foilscope.responses import Item, Missing, Responses
from foilscope.runs.decisions import Named, match_named
from foilscope.runs.grades import ID_COLUMNS, Grades, first_filled

# The systems for which grades can be written, with the names that users see.
SYSTEMS = {
    "canvas": "Canvas",
    "moodle": "Moodle",
    "blackboard": "Blackboard",
    "brightspace": "Brightspace",
    "csv": "Plain CSV",
}
# Excel shows accented letters rightly only if a file starts with this mark.
_BYTE_ORDER_MARK = "\ufeff"
# A run's title is by default the name of its file of answers, whose extension is no part of a heading.
_FILE_EXTENSION = re.compile(r"\.[a-z]{3,4}$")


def gradebook_files(grades: Grades, systems: Sequence[str]) -> dict[str, str]:
    """Return the texts of the new and the old `grades` of every part for each of `systems`, by file name."""
    texts = {}
    for system in systems:
        for version in ("new", "old"):
            for part in grades.parts:
                name = gradebook_name(grades, system, version, part)
                texts[name] = gradebook_text(grades, system, version, part)
    return texts


def gradebook_text(grades: Grades, system: str, version: str = "new", part: str = "") -> str:
    """Return the text of a file that a gradebook can import.

    grades   the run's grades
    system   one of `SYSTEMS`. Plain CSV has both grades. The others have one, since a gradebook would count
             a second column as a second assignment
    version  "new" or "old"
    part     one of `grades.parts`, or "" for everyone
    """
    if system not in SYSTEMS or version not in ("new", "old") or part not in ("", *grades.parts):
        raise InputError(f"There are no {version} grades for {system} {part}".strip() + ".")
    if not grades.after.scored:
        raise InputError("Without a key there are no grades.")

    rows = _rows_in_part(grades, part)
    if system == "csv":
        return _BYTE_ORDER_MARK + _as_csv(_plain_table(grades, rows))
    table = _import_table(grades, system, version, rows)
    return _as_csv(table, quote_all=system == "blackboard")


def gradebook_name(grades: Grades, system: str, version: str, part: str) -> str:
    """Return the name for the file that `gradebook_text` gives for the same arguments."""
    stem = "grades" if system == "csv" else f"{version}-grades-{system}"
    if part:
        stem += f"-{grades.parts.index(part) + 1}"
    return f"{stem}.csv"


def gradebook_refusal(grades: Grades, system: str) -> str:
    """Return why some part of `grades` cannot be written for `system`, or "" if all can."""
    try:
        for part in grades.parts:
            gradebook_text(grades, system, part=part)
    except InputError as error:
        return str(error)
    return ""


def _rows_in_part(grades: Grades, part: str) -> Mask:
    is_in_file = (grades.table["file"] == part).to_numpy()
    return is_in_file | (part == "")


def _plain_table(grades: Grades, rows: Mask) -> pd.DataFrame:
    """Return both grades of these rows, with every name and id that is known of anyone."""
    names = grades.table[["name"]]
    ids = grades.roster[[*ID_COLUMNS, "section"]]
    figures = grades.table.drop(columns="name")
    table = pd.concat([names, ids, figures], axis=1)
    table.insert(0, "person", grades.before.persons)
    return table.loc[rows, _filled_columns(table)]


def _import_table(grades: Grades, system: str, version: str, rows: Mask) -> pd.DataFrame:
    """Return the old or the new grades of these rows, in the columns that a course system imports."""
    identifiers = _identifiers(grades, system, rows)
    _check_identifiers(identifiers, SYSTEMS[system])
    people = grades.table[rows]
    heading = grades.run.gradebook.column or _FILE_EXTENSION.sub("", grades.run.title)
    points = people[version].rename(heading)

    # Canvas wants all of its columns, filled or not, and a first row with the points possible.
    if system == "canvas":
        names = people["name"].rename("Student")
        sections = grades.roster.loc[rows, "section"].rename("Section")
        table = pd.concat([names, identifiers, sections, points], axis=1)
        points_possible = ["Points Possible", "", "", "", "", people[f"{version}_out_of"].max()]
        return pd.DataFrame([points_possible, *table.to_numpy().tolist()], columns=table.columns)

    identifiers = identifiers.loc[:, _filled_columns(identifiers)]
    if system == "brightspace":
        return identifiers.assign(**{f"{heading} Points Grade": points, "End-of-Line Indicator": "#"})
    return pd.concat([identifiers, points], axis=1)


def _identifiers(grades: Grades, system: str, rows: Mask) -> pd.DataFrame:
    """Return the columns by which a course system matches students, under its own headings."""
    roster = grades.roster[rows]
    is_from_canvas = grades.source_system == "canvas"

    # The column "id" is usually the student number. In Canvas's exports it is Canvas's own number, and in
    # those of Microsoft Forms the number of the response, and either could match the wrong student elsewhere.
    if is_from_canvas or "microsoft-forms" in grades.before.layout:
        student_number = roster["sis_id"]
    else:
        student_number = first_filled(roster["sis_id"], roster["id"])

    if system == "canvas":
        # Canvas matches on its own number first, so no other system's may stand in that column.
        canvas_id = roster["id"] if is_from_canvas else ""
        login = first_filled(roster["username"], roster["email"])
        columns = {"ID": canvas_id, "SIS User ID": student_number, "SIS Login ID": login}
    elif system == "moodle":
        columns = {
            "ID number": student_number,
            "Username": roster["username"],
            "Email address": roster["email"],
        }
    elif system == "blackboard":
        columns = {"Username": first_filled(roster["username"], student_number, roster["email"])}
    else:
        columns = {"OrgDefinedId": student_number, "Username": roster["username"]}
    return pd.DataFrame(columns)


def _check_identifiers(identifiers: pd.DataFrame, system_name: str) -> None:
    """Refuse a file in which the system could match no student, or would meet one twice."""
    identified = identifiers[identifiers.ne("").any(axis=1)]
    if identified.empty:
        headings = " or ".join(identifiers)
        raise InputError(
            f"The answers have no column by which {system_name} could match students: {headings}."
        )
    n_repeats = int(identified.duplicated().sum())
    if n_repeats:
        raise InputError(
            f"{n_repeats:,} rows repeat a student, and {system_name} takes one grade for each. "
            "Read one attempt or occasion only, or take the plain CSV."
        )


def _filled_columns(table: pd.DataFrame) -> pd.Series:
    return table.ne("").any()


def _as_csv(table: pd.DataFrame, *, quote_all: bool = False) -> str:
    """Return `table` as CSV in which no cell is a formula. Blackboard wants all fields in quotes."""
    texts = table.map(_cell_text).rename(columns=escape_formula)
    quoting = csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL
    return texts.to_csv(index=False, quoting=quoting, lineterminator="\r\n")


def _cell_text(cell: object) -> str:
    return f"{cell:z.10g}" if isinstance(cell, float) else escape_formula(str(cell))


class _Sheet(NamedTuple):
    """What one student's feedback sheet shows.

    person  their row of `Grades.table`
    ideas   the misconceptions that they probably hold
    missed  each item that they missed, with the option that they chose, or None if none could be counted
    """

    person: Any
    ideas: list[Named]
    missed: list[tuple[Item, str | None]]


def feedback_sheets(grades: Grades, findings: Sequence[Finding], part: str = "") -> str:
    """Return one HTML page to print, with a sheet for each student.

    grades    the run's grades, whose run holds the names and the feedback
    findings  the misconceptions with their holders, as `report.review.findings` gives them
    part      one of `grades.parts`, or "" for everyone
    """
    entries = match_named(grades.run.misconceptions, [finding["options"] for finding in findings])
    # A label such as M2 means nothing to a student, so only what the teacher has put into words is shown.
    holders_by_entry = []
    for entry, finding in zip(entries, findings, strict=True):
        if entry and (entry.name or entry.feedback):
            holders = {row for row, _ in finding["holders"]}
            holders_by_entry.append((entry, holders))

    sheets = []
    for person in grades.table[_rows_in_part(grades, part)].itertuples():
        row = person.Index
        ideas = [entry for entry, holders in holders_by_entry if row in holders]
        sheets.append(_Sheet(person, ideas, _missed_items(grades.after, row)))
    return render("feedback.html", title=grades.run.title, sheets=sheets)


def _missed_items(responses: Responses, row: int) -> list[tuple[Item, str | None]]:
    """Return the keyed items that a person was shown and did not get right, each with what they chose."""
    missed = []
    for item, code in zip(responses.items, responses.codes[row].tolist(), strict=True):
        chosen = item.options[code] if code >= 0 else None
        if item.key and code != Missing.NOT_SHOWN and chosen not in item.key:
            missed.append((item, chosen))
    return missed
