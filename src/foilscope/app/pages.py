"""What each address shows. Nothing here changes a file."""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any
from urllib.parse import quote

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.routing import Route

from foilscope.app.workspace import ROLES, SHAREABLE, Project, roles_of
from foilscope.errors import InputError, explained
from foilscope.readers import LAYOUTS, load_people, load_tables
from foilscope.report import PAGE
from foilscope.report.rendering import asset, new_environment
from foilscope.runs import Grades, Run
from foilscope.runs.answers import first_marked
from foilscope.runs.decisions import match_named
from foilscope.runs.feedback import feedback_sheets
from foilscope.runs.grades import FORMATS

_TEMPLATES = new_environment("foilscope.app")
_ASSETS = {
    name: "text/css" if name.endswith("css") else "text/javascript"
    for name in ("report.css", "app.css", "plotly.js", "report.js", "app.js")
}
# The report and the sheets are files that stand alone, and bring their own policy.
_STANDING_ALONE = {"Content-Security-Policy": "frame-ancestors 'none'"}
# A page of a longer test or a larger class would be too slow to use. The downloads hold everyone.
_MOST_ROWS = 1000


def address(project: Project, page: str = "") -> str:
    """The address of one of an analysis's pages."""
    return f"/analyses/{quote(project.name, safe='')}/{page}"


def project_of(request: Request) -> Project:
    """The analysis that the request's address names."""
    if project := request.app.state.workspace.project(request.path_params["name"]):
        return project
    raise HTTPException(404)


def page(request: Request, template: str, status: int = 200, **data: Any) -> Response:
    """Fill the template of this name with `data`, and with the notices that are waiting."""
    notices, request.app.state.notices = request.app.state.notices, []
    common = {"notices": notices, "address": address, "step": template, "most_rows": _MOST_ROWS}
    return HTMLResponse(_TEMPLATES.get_template(f"app-{template}.html").render(common | data), status)


def home(request: Request) -> Response:
    """The drop zone and the earlier analyses."""
    workspace, listed = request.app.state.workspace, []
    for project in workspace.projects():
        try:
            listed.append((project, project.run(), ""))
        except InputError as error:
            listed.append((project, None, str(error)))
    return page(request, "home", title="Check a quiz", listed=listed, folder=workspace.folder)


def static(request: Request) -> Response:
    """One of the style sheets and scripts."""
    if (name := request.path_params["file"]) not in _ASSETS:
        raise HTTPException(404)
    own = Path(__file__).with_name("templates") / name
    text = own.read_text("utf-8") if name.startswith("app") else asset(name)
    # Plotly is large, and is wanted again after every decision.
    headers = {"Cache-Control": "private, max-age=3600"} if name == "plotly.js" else None
    return Response(str(text), media_type=_ASSETS[name], headers=headers)


def files_page(request: Request) -> Response:
    """What was read, or the reader's message, with the means to mend it."""
    project = project_of(request)
    run, responses, refusal, columns = project.run(), None, "", []
    try:
        responses = project.grades(run).before
    except InputError as error:
        refusal = str(error).replace(f"{project.folder / 'inputs'}/", "")
        with suppress(InputError):
            responses = first_marked(run)[0]
    with suppress(InputError):
        # The columns to choose from, even if the file cannot be read as answers yet.
        given = {"sheet", "encoding", "separator"} & set(run.reading)
        options: dict[str, Any] = {name: str(run.reading[name]) for name in given}
        for path in run.inputs[:1]:
            columns += load_tables(path, **options)[0].names
        if "people" in run.reading:
            columns += load_people(run.reading["people"]).names
    return page(
        request,
        "files",
        **_about(project, run),
        responses=responses,
        refusal=refusal,
        files=roles_of(run),
        roles=ROLES,
        as_typed={name: _as_typed(value) for name, value in run.reading.items()},
        layouts=LAYOUTS,
        columns=list(dict.fromkeys(filter(None, [*columns, *["file"] * (len(run.inputs) > 1)]))),
    )


def _as_typed(option: Any) -> str:
    """A reading option as the user would type it into the form."""
    if isinstance(option, dict):
        return ",".join(f"{name}={_as_typed(value)}" for name, value in option.items())
    return ",".join(map(_as_typed, option)) if isinstance(option, list) else str(option)


def progress(request: Request) -> Response:
    """The stages of the running fits or, once they are done, the way on to the results."""
    project = project_of(request)
    job, then = request.app.state.workers.job(project), request.query_params.get("then", "")
    if not job or job.state == "done":
        return RedirectResponse(
            address(project, then if then in ("downloads", "report") else "questions"), 303
        )
    return page(request, "progress", **_about(project, project.run()), job=job, then=then)


def status(request: Request) -> Response:
    """What the page of progress asks for, again and again."""
    job = request.app.state.workers.job(project_of(request))
    return JSONResponse(
        {"state": job.state, "stages": job.stages, "share": job.share} if job else {"state": "done"}
    )


def _about(project: Project, run: Run) -> dict[str, Any]:
    """What every page of an analysis needs."""
    return {"project": project, "run": run, "title": run.title, "review": project.review(run)}


def _with_results(
    show: Callable[[Request, dict[str, Any], Grades], Response],
) -> Callable[[Request], Response]:
    """For pages that need an analysis. Without one, they lead to the step that is missing."""

    @wraps(show)
    def endpoint(request: Request) -> Response:
        project = project_of(request)
        about = _about(project, project.run())
        job = request.app.state.workers.job(project)
        if not about["review"]:
            return RedirectResponse(
                address(project, "progress" if job and job.state == "running" else "files"), 303
            )
        try:
            grades = project.grades(about["run"])
        except InputError:
            return RedirectResponse(address(project, "files"), 303)
        is_current = about["review"]["report"] == project.stamp(about["run"], "report")
        return show(request, about | {"grades": grades, "is_current": is_current, "formats": FORMATS}, grades)

    return endpoint


@_with_results
def questions(request: Request, about: dict[str, Any], grades: Grades) -> Response:
    """The questions to check or already decided, the most pressing first, and then the others."""
    cards = about["review"]["cards"]
    rank = {name: card["rank"] for name, card in cards.items() if card["rank"] is not None}
    items = list(enumerate(grades.before.items, 1))
    decided = grades.run.decisions.items
    pressing = [(place, item) for place, item in items if item.name in rank or item.name in decided]
    pressing.sort(key=lambda pair: rank.get(pair[1].name, len(items)))
    others = [pair for pair in items if pair not in pressing]
    return page(request, "questions", **about, pressing=pressing, others=others)


@_with_results
def misconceptions(request: Request, about: dict[str, Any], grades: Grades) -> Response:
    """The findings with the user's names and feedback, and the names that match none this time."""
    findings = about["review"]["findings"]
    entries = match_named(grades.run.misconceptions, [finding["options"] for finding in findings])
    unmatched = [entry for entry in grades.run.misconceptions if entry not in entries]
    return page(request, "misconceptions", **about, entries=entries, unmatched=unmatched)


@_with_results
def downloads(request: Request, about: dict[str, Any], grades: Grades) -> Response:
    """Each student's grades, and the links to all files."""
    has_shareable = about["project"].has_shareable(grades.run)
    return page(request, "downloads", **about, has_shareable=has_shareable)


@_with_results
def gradebook(request: Request, about: dict[str, Any], grades: Grades) -> Response:
    """A file of grades to download."""
    query = request.query_params
    wanted = query.get("system", "csv"), query.get("which", "new"), query.get("part", "")
    text = grades.file(*wanted)
    name = quote(f"{about['project'].name}-{grades.file_name(*wanted)}")
    return Response(
        text, media_type="text/csv", headers={"Content-Disposition": f"attachment; filename*=utf-8''{name}"}
    )


@_with_results
def feedback(request: Request, about: dict[str, Any], grades: Grades) -> Response:
    """The students' feedback sheets."""
    sheets = feedback_sheets(grades, about["review"]["findings"], request.query_params.get("part", ""))
    return HTMLResponse(sheets, headers=_STANDING_ALONE)


@_with_results
def report(request: Request, about: dict[str, Any], grades: Grades) -> Response:
    """The report or its shareable form, to see or to save. One that is out of date is not shown unasked."""
    project, query = about["project"], request.query_params
    if "shareable" in query:
        if not project.has_shareable(grades.run):
            return RedirectResponse(address(project, "downloads"), 303)
        path, name = project.folder / SHAREABLE / PAGE, "shareable-report.html"
    else:
        path, name = project.folder / PAGE, f"{project.name}-report.html"
        if not path.is_file() or not (about["is_current"] or "earlier" in query):
            return page(request, "report", **about)
    return FileResponse(path, headers=_STANDING_ALONE, filename=name if "save" in query else None)


def _failure(request: Request, error: Exception) -> Response:
    """The page for anything that went wrong."""
    if isinstance(error, HTTPException):
        message = "There is no such page. The analysis may have been deleted."
        return page(request, "failure", error.status_code, title="Not found", message=message)
    if not isinstance(error, InputError | OSError):
        message = f"This is a fault in foilscope: {error!r}. Your work is kept."
        return page(request, "failure", 500, title="That did not work", message=message)
    return page(request, "failure", 400, title="That did not work", message=explained(error))


FAILURES: dict[Any, Any] = dict.fromkeys([HTTPException, InputError, OSError, Exception], _failure)
ROUTES = [
    Route("/", home),
    Route("/static/{file}", static),
    Route("/analyses/{name}/", questions),
    Route("/analyses/{name}/files", files_page),
    *(
        Route(f"/analyses/{{name}}/{show.__name__}", show)
        for show in (progress, status, questions, misconceptions, downloads, gradebook, feedback, report)
    ),
]
