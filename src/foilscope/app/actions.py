"""What each form changes. Every change is written to run.toml before the browser hears of it."""

import json
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial, wraps
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from anyio import from_thread
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import QueryParams
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import Route

from foilscope import demo
from foilscope.app.launcher import make_launcher
from foilscope.app.pages import address, page, project_of
from foilscope.app.workspace import Project, roles_of, with_role
from foilscope.errors import InputError, explained
from foilscope.readers import MAX_FILE_BYTES, check_limit
from foilscope.report.tables import write_csv
from foilscope.runs import Named, Run
from foilscope.runs.decisions import match_named
from foilscope.runs.file import Gradebook

Form = QueryParams
_MOST_FORM_BYTES = 5_000_000
_DEMO_STUDENTS = 400
# The reading options that the page Files offers as text or as a choice, and those that it offers as a box.
_TEXT_OPTIONS = (
    *("layout", "sheet", "encoding", "separator", "columns", "id", "group", "occasion", "cluster", "form"),
    *("attempts", "only", "items", "ignore", "missing", "positions", "weights", "reverse", "case_weights"),
)
_TICKED_OPTIONS = ("pool_forms", "scale")


def _action(act: Callable[[Request, Form], str]) -> Callable[[Request], Awaitable[Response]]:
    """`act` returns the address to go to. A script is told of a refusal; a form goes back and shows it."""

    @wraps(act)
    async def endpoint(request: Request) -> Response:
        by_script = request.headers.get("accept") == "application/json"
        try:
            then = await run_in_threadpool(act, request, await _form_of(request))
        except (InputError, OSError) as error:
            if by_script:
                return JSONResponse({"message": explained(error)}, 400)
            _notify(request, explained(error), "alarm")
            then = "/" + urlsplit(request.headers.get("referer", "/")).path.lstrip("/\\")
        return JSONResponse({"then": then}) if by_script else RedirectResponse(then, 303)

    return endpoint


async def _form_of(request: Request) -> Form:
    """The body of an upload is the file, so its fields are in the address."""
    if request.url.path.endswith("/upload"):
        return request.query_params
    check_limit(int(request.headers.get("content-length", 0)), _MOST_FORM_BYTES, "bytes in the form")
    return Form(await request.body())


def _notify(request: Request, message: str, kind: str = "good") -> None:
    """Show a message on the next page. `kind` is "good" or "alarm"."""
    request.app.state.notices.append((kind, message))


@_action
def upload(request: Request, form: Form) -> str:
    """The body is one file. It starts an analysis, unless the address names one."""
    name = form.get("file", "")
    check_limit(int(request.headers.get("content-length", 0)), MAX_FILE_BYTES, f"bytes in {name}")

    def receive(path: Path) -> None:
        """Straight into the user's folder, with no copy in the system's temporary one."""
        chunks = request.stream()

        async def next_chunk() -> bytes | None:
            return await anext(chunks, None)

        with path.open("wb") as file:
            try:
                while (chunk := from_thread.run(next_chunk)) is not None:
                    file.write(chunk)
                    check_limit(file.tell(), MAX_FILE_BYTES, f"bytes or more in {name}")
            except ClientDisconnect as error:
                raise InputError(f"The upload of {name} was broken off.") from error

    if "name" in request.path_params:
        project = project_of(request)
        is_key = re.search(r"(?<![a-z])(answer)?keys?(?![a-z])", name.lower()) and project.run().inputs
        project.add_file(name, receive, "key" if is_key else "answers")
        return address(project, "files")
    project = request.app.state.workspace.create(Path(name).stem[:100] or "Quiz")
    try:
        project.add_file(name, receive, "answers")
    except BaseException:
        project.delete()
        raise
    return address(project, "files")


@_action
def try_demo(request: Request, _: Form) -> str:
    """Start an analysis of a simulated Canvas export."""
    export = demo.canvas_table(demo.demo_responses(_DEMO_STUDENTS))
    export["id"] = range(1001, 1001 + _DEMO_STUDENTS)
    export.insert(2, "sis_id", [f"S{number}" for number in export["id"]])
    project = request.app.state.workspace.create("Mechanics quiz (simulated)")
    project.add_file("simulated-canvas-export.csv", partial(write_csv, export), "answers")
    return address(project, "files")


@_action
def launcher(request: Request, _: Form) -> str:
    """Put a launcher on the desktop."""
    _notify(request, f"Next time, open {make_launcher(request.app.state.workspace.folder)}.")
    return "/"


def leave(request: Request) -> Response:
    """Quit the app."""
    request.app.state.server.should_exit = True
    return page(request, "stopped", title="foilscope has stopped")


@_action
def delete(request: Request, _: Form) -> str:
    """Delete an analysis, but for the user's own files in its folder."""
    project = project_of(request)
    request.app.state.workers.cancel(project)
    rest = "" if project.delete() else f" Files that you added or changed are still in {project.folder}."
    _notify(request, f"The analysis is deleted.{rest}")
    return "/"


@_action
def role(request: Request, form: Form) -> str:
    """Say what one of the files is for, or remove it."""

    def change(run: Run) -> Run:
        paths = [path for path, _ in roles_of(run) if str(path) == form.get("file")]
        return with_role(run, paths[0], "" if "remove" in form else form.get("role", "")) if paths else run

    project = project_of(request)
    project.change(change)
    return address(project, "files")


@_action
def reading(request: Request, form: Form) -> str:
    """Change the title and the reading options."""

    def change(run: Run) -> Run:
        texts = {name: form[name].strip() for name in _TEXT_OPTIONS if name in form}
        # Only what the user has changed: the page shows a list as text, and may be an old tab's.
        changed: dict[str, Any] = {
            name: text for name, text in texts.items() if text != form.get(f"{name}-was")
        }
        if changed.get("only"):
            column, _, values = changed["only"].partition("=")
            changed["only"] = {column.strip(): values.split(",")}
        run = run.with_reading(**changed, **{name: name in form for name in _TICKED_OPTIONS})
        return replace(run, title=form.get("title", "").strip() or run.title)

    project = project_of(request)
    project.change(change)
    return address(project, "files")


@_action
def key(request: Request, form: Form) -> str:
    """A typed or pasted key is kept as a file, so the reader takes it in every shape that it knows."""
    project = project_of(request)
    if text := form.get("key", "").strip():
        project.add_file("typed-key.txt", f"{text}\n", "key")
        project.change(lambda run: run.with_reading(rekey={}))
    return address(project, "files")


@_action
def pick(request: Request, form: Form) -> str:
    """A key that was clicked. It completes the marking where there was none, and is otherwise a regrade."""
    project, name, options = project_of(request), form.get("item", ""), form.getlist("option")

    def change(run: Run) -> Run:
        item, picked = project.grades(run).before.item(name), run.reading.get("rekey", {})
        if not item.key or name in picked:
            others = {other: labels for other, labels in picked.items() if other != name}
            return _checked(project, run.with_reading(rekey=others | ({name: options} if options else {})))
        if set(options) == set(item.key):
            return replace(run, decisions=run.decisions.without(name))
        return _checked(project, replace(run, decisions=run.decisions.deciding(name, "rekey", options)))

    project.change(change)
    return address(project, "files")


@_action
def decide(request: Request, form: Form) -> str:
    """Take or undo a decision on a question."""
    project, name, action = project_of(request), form.get("item", ""), form.get("action", "")

    def change(run: Run) -> Run:
        if action == "undo":
            return replace(run, decisions=run.decisions.without(name))
        item, ticked = project.grades(run).before.item(name), form.getlist("option")
        options = [option for option in ticked if action != "accept" or option not in item.key]
        return _checked(project, replace(run, decisions=run.decisions.deciding(name, action, options)))

    project.change(change)
    return address(project, f"questions#item-{quote(form.get('place', ''))}")


def _checked(project: Project, run: Run) -> Run:
    """A change that the reader refuses is not kept."""
    project.grades(run)
    return run


@_action
def describe(request: Request, form: Form) -> str:
    """A misconception's name or feedback. The form names it by its options, which outlast a new run."""
    try:
        options = Named(json.loads(form.get("options", ""))).options
    except (ValueError, TypeError) as error:
        raise InputError("The form names no misconception. Reload the page.") from error
    texts = {name: form[name].replace("\r\n", "\n").strip() for name in ("name", "feedback") if name in form}

    def change(run: Run) -> Run:
        earlier = _entry_for(project, run, options)
        entry = replace(earlier or Named(options), options=options, **texts)
        others = [other for other in run.misconceptions if other is not earlier]
        kept = [entry] if (entry.name or entry.feedback) and "forget" not in form else []
        return replace(run, misconceptions=sorted([*others, *kept], key=lambda one: one.name))

    project = project_of(request)
    project.change(change)
    return address(project, "misconceptions")


def _entry_for(project: Project, run: Run, options: Sequence[Sequence[str]]) -> Named | None:
    """Matched along with the other findings, so that one of them keeps an entry that fits it better."""
    exact = [entry for entry in run.misconceptions if entry.options == options]
    review = project.review(run) or {"findings": []}
    others = [finding["options"] for finding in review["findings"] if finding["options"] != options]
    return exact[0] if exact else match_named(run.misconceptions, [options, *others])[0]


@_action
def scale(request: Request, form: Form) -> str:
    """Set the heading of the grades, and the total that they are scaled to."""
    text = form.get("out_of", "").strip().replace(",", ".")
    try:
        out_of = float(text) if text else None
    except ValueError as error:
        raise InputError(f"Grades can be out of a number, not {text}.") from error
    project = project_of(request)
    project.change(lambda run: replace(run, gradebook=Gradebook(form.get("column", "").strip(), out_of)))
    return address(project, "downloads")


@_action
def analyse(request: Request, form: Form) -> str:
    """Start the fits. The form's `then` names the page to go to when they are done."""
    project = project_of(request)
    request.app.state.workers.start(project, "shareable" in form)
    then = form.get("then", "")
    return address(project, f"progress?then={then}" if then.isalpha() else "progress")


@_action
def cancel(request: Request, _: Form) -> str:
    """Stop the fits."""
    project = project_of(request)
    request.app.state.workers.cancel(project)
    _notify(request, "The analysis was cancelled. Nothing has changed.")
    return address(project, "questions")


_OF_A_PROJECT = (upload, delete, role, reading, key, pick, decide, describe, scale, analyse, cancel)
ROUTES = [
    *(Route(f"/{act.__name__}", act, methods=["POST"]) for act in (upload, try_demo, launcher, leave)),
    *(Route(f"/analyses/{{name}}/{act.__name__}", act, methods=["POST"]) for act in _OF_A_PROJECT),
]
