"""An analysis as a job: from a run file to a folder of results. The command and the app both come here.

file       run.toml, and the record `Run` that it holds
decisions  what the user has decided about items, and how they have named misconceptions
grades     a run's answers and grades, before and after those decisions
exports    gradebook files and feedback sheets, which are the only files that name students
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from foilscope import analysis, files, report
from foilscope.analysis import Analysis
from foilscope.diagnostics import Thresholds
from foilscope.errors import naming
from foilscope.misconceptions import is_label
from foilscope.notes import Note
from foilscope.progress import Progress, silent
from foilscope.readers import find_name
from foilscope.report import review
from foilscope.responses import Responses
from foilscope.runs.decisions import Decisions, Named
from foilscope.runs.exports import feedback_sheets, gradebook_files
from foilscope.runs.file import Run, load_run
from foilscope.runs.grades import Grades, read_as_decided

__all__ = ["Decisions", "Grades", "Named", "Run", "execute", "load_run"]

# The folder of gradebook files and the page of feedback sheets, among the results.
GRADES = "grades"
FEEDBACK = "feedback.html"


def execute(
    run: Run,
    folder: Path,
    *,
    keep_run_file: bool = False,
    shareable: bool = False,
    scheduler: str | None = None,
    gradebooks: Sequence[str] = (),
    feedback: bool = False,
    extra_files: Callable[[Analysis], Mapping[str, files.Content]] | None = None,
    on_read: Callable[[Iterable[Note]], object] | None = None,
    progress: Progress = silent,
) -> Analysis:
    """Read the answers, fit the models, write the results, and return the analysis.

    All that can be refused is refused before the fits, which can take minutes.

    run            what to analyse, and how
    folder         where the results go
    keep_run_file  whether the run is the run.toml in `folder`, which is then left as the user has it
    shareable      whether to leave out the key, the questions' words and all that is about single people
    scheduler      the address of a Dask scheduler, for the fits that can use one
    gradebooks     the systems for which to write grades, from `exports.SYSTEMS`
    feedback       whether to write the feedback sheets
    extra_files    is given the analysis, and returns further files by name, to write with the results
    on_read        is given the reader's notes before the fits start
    progress       is called with the stage, the steps done and the steps in all
    """
    # Read. Grades take a second reading, without the decisions, so they are made only on demand.
    progress("Reading the answers", 0, None)
    checksums = {path: files.checksum(path) for path in run.files}
    grades = Grades.read(run) if gradebooks or feedback else None
    responses = grades.after if grades else read_as_decided(run)
    responses = replace(responses, notes=(*responses.notes, *_notes_on_changed_files(run, checksums)))
    if on_read:
        cautions = grades.cautions if grades else []
        on_read([*responses.notes, *cautions])

    # Gradebook files rest on no fit, so they are made now, and then the folder is checked.
    contents: dict[str, files.Content] = {}
    if grades:
        for name, text in gradebook_files(grades, gradebooks).items():
            contents[f"{GRADES}/{name}"] = text
    untouched = [report.RUN] if keep_run_file else []
    extra_names = [*contents, FEEDBACK] if feedback else list(contents)
    report.check_folder(folder, untouched, extra_names)

    # Fit.
    with naming(run.title):
        keywords = _analysis_keywords(run, responses)
        results = analysis.analyze(
            responses, shareable=shareable, scheduler=scheduler, progress=progress, **keywords
        )

    # Write.
    run = replace(_with_names_stored_by_options(run, results), checksums=checksums)
    if not (keep_run_file or shareable):
        contents[report.RUN] = run.to_toml(folder)
    if grades and feedback:
        contents[FEEDBACK] = feedback_sheets(replace(grades, run=run), review.findings(results))
    if extra_files:
        contents |= extra_files(results)
    report.write_report(
        results, folder, title=run.title, progress=progress, extra_files=contents, untouched=untouched
    )
    return results


def _notes_on_changed_files(run: Run, checksums: dict[Path, str]) -> list[Note]:
    """Return a note for each file whose checksum is no longer the one that the run file lists."""
    notes = []
    for path, checksum in checksums.items():
        if path in run.checksums and run.checksums[path] != checksum:
            message = f"{path.name} has changed since the run file was written, so results may differ."
            notes.append(Note("input_changed", message))
    return notes


def _analysis_keywords(run: Run, responses: Responses) -> dict[str, Any]:
    """Return the run's settings, columns and names of misconceptions as `analyze` takes them."""
    keywords = dict(run.settings)
    keywords["thresholds"] = Thresholds(**run.settings.get("thresholds", {}))

    # A LASSO export says itself which rows are from before teaching and which from after.
    if responses.layout == "lasso" and responses.people["occasion"].nunique() > 1:
        keywords["occasion"] = "occasion"
    for role in ("group", "occasion", "cluster"):
        if column := run.reading.get(role):
            keywords[role] = find_name(list(responses.people), column)
    # An empty name says that no column is to be taken for the clusters, even if one looks the part.
    if run.reading.get("cluster") == "":
        keywords["cluster"] = ""

    options_by_name = {}
    for entry in run.misconceptions:
        # A name such as M2 could clash with the label that the search gives to another finding.
        if entry.name and not is_label(entry.name):
            options_by_name[entry.name] = entry.options
    keywords["names"] = options_by_name | run.settings.get("names", {})
    return keywords


def _with_names_stored_by_options(run: Run, results: Analysis) -> Run:
    """Return the run with each name that was given to a label, such as M1, tied to that finding's options.

    The labels change when the answers do, whereas the options find the same misconception next term.
    """
    entries = list(run.misconceptions)
    new_names = set(run.settings.get("names", {}).values()) - {entry.name for entry in entries}
    for finding in review.findings(results, with_holders=False):
        if finding["name"] in new_names:
            entries.append(Named(finding["options"], finding["name"]))

    settings = {name: value for name, value in run.settings.items() if name != "names"}
    return replace(run, settings=settings, misconceptions=entries)
