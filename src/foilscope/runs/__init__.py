"""An analysis as a job: from a run file to a folder of results. The command and the app both come here."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from foilscope import analysis, files, report
from foilscope.diagnostics import Thresholds
from foilscope.errors import naming
from foilscope.notes import Note
from foilscope.progress import Progress, silent
from foilscope.readers import find_name
from foilscope.report import review
from foilscope.responses import Responses
from foilscope.runs.answers import decided
from foilscope.runs.decisions import Decisions, Named
from foilscope.runs.feedback import feedback_sheets
from foilscope.runs.file import Run, load_run
from foilscope.runs.grades import Grades

__all__ = ["Decisions", "Grades", "Named", "Run", "execute", "load_run"]

FEEDBACK = "feedback.html"


def execute(
    run: Run,
    folder: Path,
    *,
    stored: bool = False,
    shareable: bool = False,
    scheduler: str | None = None,
    gradebooks: Sequence[str] = (),
    feedback: bool = False,
    more: Callable[[analysis.Analysis], dict[str, files.Content]] | None = None,
    tell: Callable[[Iterable[Note]], object] | None = None,
    progress: Progress = silent,
) -> analysis.Analysis:
    """Read, fit and write. All that can be refused is refused before the fits.

    run         what to analyse, and how
    folder      where the results go
    stored      the run is the run.toml in `folder`, which is then left as the user has it
    shareable   leave out the key, the questions' words and all that is about single people
    scheduler   the address of a Dask scheduler, for the fits that can use one
    gradebooks  the formats of grades to write
    feedback    whether to write the feedback sheets; these and the grades are the only files with names
    more        gives further files to write with the results
    tell        is given the reader's notes at once, since the fits can take minutes
    progress    is called with the stage, the steps done and their number
    """
    untouched = [report.RUN] if stored else []
    report.check_folder(folder, untouched, [FEEDBACK] * feedback)
    progress("Reading the answers", 0, None)
    checksums = {path: files.checksum(path) for path in run.files}
    grades = Grades.of(run) if gradebooks or feedback else None
    responses = grades.after if grades else decided(run)
    responses = replace(responses, notes=(*responses.notes, *_changed_inputs(run, checksums)))
    if tell:
        tell([*responses.notes, *(grades.cautions if grades else ())])
    contents: dict[str, files.Content] = dict(_gradebooks(grades, gradebooks)) if grades else {}
    report.check_folder(folder, untouched, list(contents))

    with naming(run.title):
        keywords = _keywords(run, responses)
        done = analysis.analyze(
            responses, shareable=shareable, scheduler=scheduler, progress=progress, **keywords
        )

    run = replace(_with_names_on_options(run, done), checksums=checksums)
    if not (stored or shareable):
        contents[report.RUN] = run.to_toml(folder)
    if grades and feedback:
        contents[FEEDBACK] = feedback_sheets(replace(grades, run=run), review.findings(done))
    contents |= more(done) if more else {}
    report.write_report(done, folder, title=run.title, progress=progress, more=contents, untouched=untouched)
    return done


def _changed_inputs(run: Run, checksums: dict[Path, str]) -> list[Note]:
    """A note for each file whose checksum is no longer the one in the run file."""
    return [
        Note(
            "input_changed", f"{path.name} has changed since the run file was written, so results may differ."
        )
        for path, now in checksums.items()
        if run.checksums.get(path, now) != now
    ]


def _gradebooks(grades: Grades, systems: Sequence[str]) -> dict[str, str]:
    """The text of each gradebook file, by its path among the results."""
    return {
        f"grades/{grades.file_name(system, which, part)}": grades.file(system, which, part)
        for system in systems
        for which in ("new", "old")
        for part in grades.parts
    }


def _keywords(run: Run, responses: Responses) -> dict[str, Any]:
    """The run's settings as `analyze` takes them."""
    columns = {name: run.reading.get(name) for name in ("group", "occasion", "cluster")}
    if responses.layout == "lasso" and responses.people["occasion"].nunique() > 1:
        columns["occasion"] = columns["occasion"] or "occasion"
    # M1, M2, ... are the labels of unnamed misconceptions, so they cannot be names too.
    named = {
        entry.name: entry.options for entry in run.misconceptions if not re.fullmatch(r"(M\d+)?", entry.name)
    }
    return {
        **run.settings,
        **{name: find_name(list(responses.people), column) for name, column in columns.items() if column},
        # An empty name says that no column is to be taken for the clusters.
        **({"cluster": ""} if columns["cluster"] == "" else {}),
        "thresholds": Thresholds(**run.settings.get("thresholds", {})),
        "names": {**named, **run.settings.get("names", {})},
    }


def _with_names_on_options(run: Run, done: analysis.Analysis) -> Run:
    """A name given to a label such as M1 is stored with its options, which outlast the label."""
    given = set(run.settings.get("names", {}).values()) - {entry.name for entry in run.misconceptions}
    found = [Named(finding["options"], finding["name"]) for finding in review.findings(done)] if given else []
    settings = {name: value for name, value in run.settings.items() if name != "names" and value != {}}
    named = [entry for entry in found if entry.name in given]
    return replace(run, settings=settings, misconceptions=[*run.misconceptions, *named])
