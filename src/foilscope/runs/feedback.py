"""A sheet for each student: their grade, the ideas to think over, and the questions that they missed."""

from collections.abc import Iterator, Sequence
from typing import Any

from foilscope.report.rendering import render
from foilscope.responses import Missing
from foilscope.runs.decisions import match_named
from foilscope.runs.grades import Grades


def feedback_sheets(grades: Grades, findings: Sequence[dict[str, Any]], part: str = "") -> str:
    """One page to print. `findings` are those of `report.review`, and `part` one of `grades.parts`."""
    return render("feedback.html", title=grades.run.title, sheets=list(_sheets(grades, findings, part)))


def _sheets(grades: Grades, findings: Sequence[dict[str, Any]], part: str) -> Iterator[dict[str, Any]]:
    entries = match_named(grades.run.misconceptions, [finding["options"] for finding in findings])
    # A label such as M2 means nothing to a student, so only what the teacher has put into words is shown.
    worded = [
        (entry, {row for row, _ in finding["holders"]})
        for entry, finding in zip(entries, findings, strict=True)
        if entry and (entry.name or entry.feedback)
    ]
    responses = grades.after
    for row, person in enumerate(grades.table.itertuples()):
        if part and person.file != part:
            continue
        missed = [
            (item, item.options[code] if code >= 0 else None)
            for item, code in zip(responses.items, responses.codes[row].tolist(), strict=True)
            if item.key and code != Missing.NOT_SHOWN and (code < 0 or item.options[code] not in item.key)
        ]
        yield {"person": person, "ideas": [entry for entry, rows in worded if row in rows], "missed": missed}
