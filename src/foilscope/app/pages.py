"""What each address shows. Nothing here changes a file.

A page's function gathers its data and fills the template templates/app-NAME.html. `ROUTES` at the end gives
each its address.
"""

from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.routing import Route

from foilscope.app import controls
from foilscope.app.workspace import INPUTS, SHAREABLE, Project, StampedReview, file_roles
from foilscope.errors import InputError, explained
from foilscope.readers import load_people, load_tables
from foilscope.report import PAGE
from foilscope.report.rendering import asset, new_environment
from foilscope.report.review import Card, Level, Remark
from foilscope.responses import Item
from foilscope.runs import Grades, Run, exports
from foilscope.runs.decisions import match_named
from foilscope.runs.grades import read_as_marked

# The most questions or students in a list, since a longer page is too slow to use. The downloads hold all.
_MOST_ROWS = 1000
# The report and the feedback sheets embed their styles and scripts, and bring their own policy on those.
_STANDALONE_HEADERS = {"Content-Security-Policy": "frame-ancestors 'none'"}
# The style sheets and scripts that are served, each with the package that holds it.
_ASSETS = {
    "app.css": "foilscope.app",
    "app.js": "foilscope.app",
    "report.css": "foilscope.report",
    "report.js": "foilscope.report",
    "plotly.js": "foilscope.report",
}


def address(project: Project, page: str = "", **query: str) -> str:
    """Return the address of a `page` or action of `project`, with those of the `query` that are not empty."""
    path = f"/analyses/{quote(project.name, safe='')}/{page}"
    fields = urlencode({name: value for name, value in query.items() if value})
    return f"{path}?{fields}" if fields else path


_TEMPLATES = new_environment("foilscope.app")
_TEMPLATES.globals |= {
    "address": address,
    "controls": controls,
    "most_rows": _MOST_ROWS,
    "systems": exports.SYSTEMS,
}
# Every message of the library's goes through this filter, since it may name flags of the command.
_TEMPLATES.filters["in_app_terms"] = controls.in_app_terms


def requested_project(request: Request) -> Project:
    """Return the analysis that the address of `request` names, or raise a 404."""
    project = request.app.state.workspace.project(request.path_params["name"])
    if project is None:
        raise HTTPException(404)
    return project


def notify(request: Request, message: str, style: str = "good") -> None:
    """Show `message` on the next page of the app that `request` came to, in the `style` "good" or "alarm"."""
    request.app.state.notices.append((style, message))


def render_page(request: Request, name: str, status: int = 200, **data: Any) -> Response:
    """Return a page, with the notices that were waiting for one.

    request  the request to answer
    name     the page's name, which chooses its template
    status   the HTTP status
    data     what the template needs, including the `title`
    """
    notices = request.app.state.notices
    request.app.state.notices = []
    template = _TEMPLATES.get_template(f"app-{name}.html")
    return HTMLResponse(template.render(data, current_page=name, notices=notices), status)


def _project_page(request: Request, name: str, project: Project, run: Run, **data: Any) -> Response:
    """Return a page of one analysis that needs no fit. Its menu leads on only if there is a review."""
    review = project.review(run)
    return render_page(request, name, project=project, run=run, title=run.title, review=review, **data)


# The pages that need no fit.


def _home(request: Request) -> Response:
    """Show the drop zone and the earlier analyses, each with its run or the reason why it cannot be read."""
    workspace = request.app.state.workspace
    earlier: list[tuple[Project, Run | None, str]] = []
    for project in workspace.projects():
        try:
            earlier.append((project, project.load_run(), ""))
        except InputError as error:
            earlier.append((project, None, str(error)))
    return render_page(request, "home", title="Check a quiz", earlier=earlier, folder=workspace.folder)


def _static(request: Request) -> Response:
    """Send one of the style sheets and scripts."""
    name = request.path_params["file"]
    if name not in _ASSETS:
        raise HTTPException(404)
    media_type = "text/css" if name.endswith(".css") else "text/javascript"
    # Plotly is large, and is wanted again after every decision.
    headers = {"Cache-Control": "private, max-age=3600"} if name == "plotly.js" else None
    return Response(asset(name, _ASSETS[name]), media_type=media_type, headers=headers)


def _files(request: Request) -> Response:
    """Show what was read, or the reader's refusal, with the means to mend it."""
    project = requested_project(request)
    run = project.load_run()
    responses = None
    refusal = ""
    try:
        responses = project.grades(run).before
    except InputError as error:
        refusal = str(error).replace(f"{project.folder / INPUTS}/", "")
        # If the files can be read without the decisions, the page offers to undo those.
        with suppress(InputError):
            responses, _ = read_as_marked(run)
    return _project_page(
        request,
        "files",
        project,
        run,
        responses=responses,
        refusal=refusal,
        files=file_roles(run),
        field_texts={name: _as_typed(value) for name, value in run.reading.items()},
        columns=_column_names(run),
    )


def _as_typed(value: Any) -> str:
    """Return a reading option's value as the user would type it into the form."""
    if isinstance(value, dict):
        return ",".join(f"{name}={_as_typed(entry)}" for name, entry in value.items())
    if isinstance(value, list):
        return ",".join(_as_typed(entry) for entry in value)
    return str(value)


def _column_names(run: Run) -> list[str]:
    """Return the columns that the form offers. They are known even if the file cannot be read as answers."""
    options: dict[str, Any] = {}
    for name in ("sheet", "encoding", "separator"):
        if name in run.reading:
            options[name] = str(run.reading[name])

    names = []
    with suppress(InputError):
        if run.inputs:
            names += load_tables(run.inputs[0], **options)[0].names
        if "people" in run.reading:
            names += load_people(run.reading["people"]).names
    # Pooling adds a column that says which file a row is from.
    if len(run.inputs) > 1:
        names.append("file")
    return [name for name in dict.fromkeys(names) if name]


def _progress(request: Request) -> Response:
    """Show the stages of the running fits or why they failed. Once they are done, go on to the results."""
    project = requested_project(request)
    job = request.app.state.workers.job(project)
    next_page = request.query_params.get("then")
    if next_page not in ("downloads", "report"):
        next_page = "questions"
    if not job or job.state == "done":
        return RedirectResponse(address(project, next_page), 303)
    return _project_page(request, "progress", project, project.load_run(), job=job, next_page=next_page)


def _status(request: Request) -> Response:
    """Send the state of the fits as JSON, which the page of progress asks for again and again."""
    job = request.app.state.workers.job(requested_project(request))
    if not job:
        return JSONResponse({"state": "done"})
    return JSONResponse({"state": job.state, "stages": job.stages, "share": job.share})


# The pages of results.


class _Results(NamedTuple):
    """What every page of results rests on.

    project     the analysis
    review      the evidence from its latest fits
    grades      the grades under its run as it now stands, which is `grades.run`
    is_current  whether the fits and the report are as new as the decisions and the names
    """

    project: Project
    review: StampedReview
    grades: Grades
    is_current: bool

    @property
    def is_graded(self) -> bool:
        """Whether there are grades, which takes a key."""
        return self.grades.after.scored and not self.grades.after.scale


class _StepMissing(Exception):
    """There are no results to show yet. The argument is the address of the step that comes first."""


def _requested_results(request: Request) -> _Results:
    """Return the results of the analysis that the request names, or raise `_StepMissing`."""
    project = requested_project(request)
    run = project.load_run()
    review = project.review(run)
    if not review:
        job = request.app.state.workers.job(project)
        is_running = job and job.state == "running"
        raise _StepMissing(address(project, "progress" if is_running else "files"))
    try:
        grades = project.grades(run)
    except InputError as error:
        raise _StepMissing(address(project, "files")) from error
    is_current = review["report_stamp"] == project.stamp(run, "report")
    return _Results(project, review, grades, is_current)


def _results_page(request: Request, name: str, results: _Results, **data: Any) -> Response:
    """Return a page whose template knows each field of `results` by its name."""
    run = results.grades.run
    data |= results._asdict()
    return render_page(request, name, run=run, title=run.title, is_graded=results.is_graded, **data)


class _Question(NamedTuple):
    """A question on the page Questions.

    number     its position in the test, from 1
    item       as it was first marked
    card       the evidence on it; None if it was dropped before the fits, or if the test is very long
    remarks    those on its card
    actions    those that the user has taken on it
    suggested  the options that the remarks suggest as right, which are ticked beforehand
    advised    the action whose button is put forward, or ""
    """

    number: int
    item: Item
    card: Card | None
    remarks: list[Remark]
    actions: list[str]
    suggested: list[str]
    advised: str

    @property
    def level(self) -> Level:
        """That of its most pressing remark. Without any, it counts as "minor"."""
        return self.remarks[0]["level"] if self.remarks else "minor"


def _questions(request: Request) -> Response:
    """Show the questions to check, the most pressing first, then the other decided ones, then the rest."""
    results = _requested_results(request)
    questions = [
        _question(results, number, item) for number, item in enumerate(results.grades.before.items, 1)
    ]
    to_check = [question for question in questions if question.level != "minor"]
    to_check.sort(key=lambda question: question.remarks[0]["rank"])
    unflagged = [question for question in questions if question.level == "minor"]
    undecided_levels = [question.level for question in to_check if not question.actions]
    return _results_page(
        request,
        "questions",
        results,
        pressing=to_check + [question for question in unflagged if question.actions],
        others=[question for question in unflagged if not question.actions],
        n_urgent=undecided_levels.count("urgent"),
        n_doubtful=undecided_levels.count("doubt"),
        offers_file=_offers_file(results),
    )


def _question(results: _Results, number: int, item: Item) -> _Question:
    """Return what the page shows and suggests for one item."""
    card = results.review["cards"].get(item.name)
    remarks = card["remarks"] if card else []
    suggested = [remark["option"] for remark in remarks if remark["action"] in ("rekey", "accept")]
    advice = [remark["action"] for remark in remarks if remark["action"] and remark["level"] == "urgent"]
    advised = advice[0] if advice else ""
    # While another option may be the right one, dropping the question is not put forward.
    if advised == "drop" and suggested:
        advised = ""
    actions = results.grades.run.decisions.actions_on(item.name)
    return _Question(number, item, card, remarks, actions, suggested, advised)


def _offers_file(results: _Results) -> bool:
    """Return whether the page Questions offers the new grades as one file, with nothing to choose or read."""
    grades = results.grades
    if not (results.is_graded and grades.run.decisions.items):
        return False
    if len(grades.parts) > 1 or grades.cautions:
        return False
    return not exports.gradebook_refusal(grades, grades.source_system)


def _misconceptions(request: Request) -> Response:
    """Show the findings with the user's names and feedback, and the names that match none this time."""
    results = _requested_results(request)
    all_entries = results.grades.run.misconceptions
    entries = match_named(all_entries, [finding["options"] for finding in results.review["findings"]])
    unmatched = [entry for entry in all_entries if entry not in entries]
    return _results_page(request, "misconceptions", results, entries=entries, unmatched=unmatched)


def _downloads(request: Request) -> Response:
    """Show the links to all files, and each student's grades with the largest changes first."""
    results = _requested_results(request)
    grades = results.grades
    source_first = dict.fromkeys([grades.source_system, *exports.SYSTEMS])
    refusals = {system: exports.gradebook_refusal(grades, system) for system in source_first}
    by_change = grades.table.sort_values("change", key=abs, ascending=False, kind="stable")
    return _results_page(
        request,
        "downloads",
        results,
        refusals=refusals,
        students=by_change.head(_MOST_ROWS).itertuples(),
        has_shareable=results.project.has_shareable(grades.run),
    )


def _gradebook(request: Request) -> Response:
    """Send a file of grades. The query gives the arguments of `exports.gradebook_text`."""
    results = _requested_results(request)
    system = request.query_params.get("system", "csv")
    version = request.query_params.get("version", "new")
    part = request.query_params.get("part", "")
    text = exports.gradebook_text(results.grades, system, version, part)
    name = f"{results.project.name}-{exports.gradebook_name(results.grades, system, version, part)}"
    headers = {"Content-Disposition": f"attachment; filename*=utf-8''{quote(name)}"}
    return Response(text, media_type="text/csv", headers=headers)


def _feedback(request: Request) -> Response:
    """Show the students' feedback sheets."""
    results = _requested_results(request)
    part = request.query_params.get("part", "")
    sheets = exports.feedback_sheets(results.grades, results.review["findings"], part)
    return HTMLResponse(sheets, headers=_STANDALONE_HEADERS)


def _report(request: Request) -> Response:
    """Send the report. The query may say `shareable` for that form, and `save` to download it.

    One that is out of date is sent only if the query says `earlier`. Otherwise a page offers to update it.
    """
    results = _requested_results(request)
    project = results.project
    query = request.query_params
    if "shareable" in query:
        if not project.has_shareable(results.grades.run):
            raise _StepMissing(address(project, "downloads"))
        path = project.folder / SHAREABLE / PAGE
        name = "shareable-report.html"
    else:
        path = project.folder / PAGE
        name = f"{project.name}-report.html"
        if not path.is_file() or not (results.is_current or "earlier" in query):
            return _results_page(request, "report", results)
    return FileResponse(path, headers=_STANDALONE_HEADERS, filename=name if "save" in query else None)


def _handle_exception(request: Request, error: Exception) -> Response:
    """Lead to a step that is missing, or show what went wrong."""
    if isinstance(error, _StepMissing):
        return RedirectResponse(error.args[0], 303)
    if isinstance(error, HTTPException):
        message = "There is no such page. The analysis may have been deleted."
        return render_page(request, "failure", error.status_code, title="Not found", message=message)
    if isinstance(error, InputError | OSError):
        return render_page(request, "failure", 400, title="That did not work", message=explained(error))
    message = f"This is a fault in foilscope: {error!r}. Your work is kept."
    return render_page(request, "failure", 500, title="That did not work", message=message)


# Starlette logs an error that only the handler of `Exception` catches, so the expected kinds are named too.
EXCEPTION_HANDLERS: dict[Any, Any] = dict.fromkeys(
    [_StepMissing, HTTPException, InputError, OSError, Exception], _handle_exception
)
ROUTES = [
    Route("/", _home),
    Route("/static/{file}", _static),
    Route("/analyses/{name}/", _questions),
    Route("/analyses/{name}/files", _files),
    Route("/analyses/{name}/progress", _progress),
    Route("/analyses/{name}/status", _status),
    Route("/analyses/{name}/questions", _questions),
    Route("/analyses/{name}/misconceptions", _misconceptions),
    Route("/analyses/{name}/downloads", _downloads),
    Route("/analyses/{name}/gradebook", _gradebook),
    Route("/analyses/{name}/feedback", _feedback),
    Route("/analyses/{name}/report", _report),
]
