"""What each form changes. Every change is written to run.toml before the browser hears of it.

An action takes the request and the fields of its form, and returns the address to go to next. `_endpoint`
turns it into a handler of POST requests, and `ROUTES` at the end gives it its address.
"""

import json
import re
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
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
from foilscope.app.controls import CHECKBOXES, FIELDS, KEY_WORDS, in_app_terms
from foilscope.app.launcher import make_launcher
from foilscope.app.pages import address, notify, render_page, requested_project
from foilscope.app.workspace import Project, file_roles, with_file_role
from foilscope.errors import InputError, explained
from foilscope.readers import MAX_FILE_BYTES, check_limit
from foilscope.report.tables import write_csv
from foilscope.runs import Named, Run
from foilscope.runs.decisions import OptionPairs, match_named
from foilscope.runs.file import Gradebook

Form = QueryParams
Action = Callable[[Request, Form], str]

# The most bytes of a form, which is read into memory. The longest is a pasted key.
_MOST_FORM_BYTES = 5_000_000
# The most characters of a title that is taken from a file's name.
_LONGEST_TITLE = 100
# The simulated students of the demo: enough to show its misconceptions, and few enough to take seconds.
_DEMO_STUDENTS = 400
# A file is taken for the key if its name has the word key, as in answerkey.csv but not in turkey.csv.
# app.js has the same pattern, in order to send the key last.
_NAME_OF_A_KEY = re.compile(r"(?<![a-z])(answer)?keys?(?![a-z])", re.IGNORECASE)


def _endpoint(action: Action) -> Callable[[Request], Awaitable[Response]]:
    """Return a handler that runs the action in a thread, since reading files would stall the server.

    app.js asks for JSON, and is sent the next address or a refusal's message. A plain form is redirected: on
    to the next address, or back to its own page, which then shows the message.
    """

    async def handle(request: Request) -> Response:
        """Answer one request."""
        wants_json = request.headers.get("accept") == "application/json"
        try:
            form = await _read_form(request)
            next_address = await run_in_threadpool(action, request, form)
        except (InputError, OSError) as error:
            if wants_json:
                return JSONResponse({"message": in_app_terms(explained(error))}, 400)
            notify(request, explained(error), style="alarm")
            # With two slashes at its start, a path would name another host.
            referring_path = urlsplit(request.headers.get("referer", "/")).path
            next_address = "/" + referring_path.lstrip("/\\")
        return JSONResponse({"then": next_address}) if wants_json else RedirectResponse(next_address, 303)

    return handle


async def _read_form(request: Request) -> Form:
    """Return the fields of a request. The body of an upload is the file, so its fields are in the address."""
    if request.url.path.endswith("/upload"):
        return request.query_params
    check_limit(_content_length(request), _MOST_FORM_BYTES, "bytes in the form")
    return Form(await request.body())


def _content_length(request: Request) -> int:
    return int(request.headers.get("content-length", 0))


# The start page.


def _start_from_upload(request: Request, form: Form) -> str:
    """Start an analysis of the uploaded file of answers, with its name as the title."""
    name = form.get("file", "")
    title = Path(name).stem[:_LONGEST_TITLE] or "Quiz"
    project = request.app.state.workspace.create(title)
    try:
        project.add_file(name, partial(_receive_upload, request, name), "answers")
    except BaseException:
        project.delete()
        raise
    return address(project, "files")


def _receive_upload(request: Request, name: str, path: Path) -> None:
    """Stream the request's body to `path`, so that no copy is left in the system's temporary folder."""
    check_limit(_content_length(request), MAX_FILE_BYTES, f"bytes in {name}")
    chunks = request.stream()

    async def next_chunk() -> bytes | None:
        return await anext(chunks, None)

    with path.open("wb") as file:
        try:
            # This runs in a thread, and only the server's event loop can wait for the network.
            while (chunk := from_thread.run(next_chunk)) is not None:
                file.write(chunk)
                check_limit(file.tell(), MAX_FILE_BYTES, f"bytes or more in {name}")
        except ClientDisconnect as error:
            raise InputError(f"The upload of {name} was broken off.") from error


def _start_demo(request: Request, _: Form) -> str:
    """Start an analysis of a simulated Canvas export, with the ids that a gradebook file needs."""
    export = demo.canvas_table(demo.demo_responses(_DEMO_STUDENTS))
    export["id"] = range(1001, 1001 + _DEMO_STUDENTS)
    export.insert(2, "sis_id", [f"S{number}" for number in export["id"]])
    project = request.app.state.workspace.create("Mechanics quiz (simulated)")
    project.add_file("simulated-canvas-export.csv", partial(write_csv, export), "answers")
    return address(project, "files")


def _delete(request: Request, _: Form) -> str:
    """Delete an analysis, except for the user's own files in its folder."""
    project = requested_project(request)
    request.app.state.workers.cancel(project)
    message = "The analysis is deleted."
    if not project.delete():
        message += f" Files that you added or changed are still in {project.folder}."
    notify(request, message)
    return "/"


def _add_launcher(request: Request, _: Form) -> str:
    """Put a launcher on the desktop."""
    launcher = make_launcher(request.app.state.workspace.folder)
    notify(request, f"Next time, open {launcher}.")
    return "/"


def _quit(request: Request) -> Response:
    """Stop the server. This answers with a page itself, since nothing would answer after a redirect."""
    request.app.state.server.should_exit = True
    return render_page(request, "stopped", title="foilscope has stopped")


# The page Files.


def _add_upload(request: Request, form: Form) -> str:
    """Add the uploaded file to an analysis: as the key if its name says so, and otherwise as more answers."""
    project = requested_project(request)
    name = form.get("file", "")
    is_key = _NAME_OF_A_KEY.search(name) and project.load_run().inputs
    project.add_file(name, partial(_receive_upload, request, name), "key" if is_key else "answers")
    return address(project, "files")


def _set_file_role(request: Request, form: Form) -> str:
    """Say what one of the files is for, or remove it."""
    project = requested_project(request)
    role = "" if "remove" in form else form.get("role", "")

    def change(run: Run) -> Run:
        """Act only on a file that the run has, so that a form cannot bring in any other from the disk."""
        for path, _ in file_roles(run):
            if str(path) == form.get("file"):
                return with_file_role(run, path, role)
        return run

    project.update(change)
    return address(project, "files")


def _set_reading(request: Request, form: Form) -> str:
    """Change the title and the reading options."""
    project = requested_project(request)
    title = form.get("title", "").strip()
    options = _edited_fields(form) | {name: name in form for name in CHECKBOXES}
    project.update(lambda run: replace(run.with_reading(**options), title=title or run.title))
    return address(project, "files")


def _edited_fields(form: Form) -> dict[str, Any]:
    """Return the reading options that the user has edited, which the form shows beside their earlier texts.

    The others are left alone, since the page shows a list or a dict as text, and may be an old tab's.
    """
    options: dict[str, Any] = {}
    for name in FIELDS:
        text = form.get(name, "").strip()
        if name in form and text != form.get(f"{name}-was"):
            options[name] = text
    # `read` takes every other field as text.
    if options.get("only"):
        column, _, values = options["only"].partition("=")
        options["only"] = {column.strip(): values.split(",")}
    return options


def _type_key(request: Request, form: Form) -> str:
    """Use a typed or pasted key. It is kept as a file, so that every shape the reader knows will do."""
    project = requested_project(request)
    text = form.get("key", "").strip()
    if text in KEY_WORDS:
        project.update(lambda run: run.with_reading(key=text))
    elif text:
        project.add_file("typed-key.txt", f"{text}\n", "key")
        # Keys that were clicked earlier would override it.
        project.update(lambda run: run.with_reading(rekey={}))
    return address(project, "files")


def _click_key(request: Request, form: Form) -> str:
    """Make the clicked options an item's key.

    Where the files give the item no key, that completes the marking, and so is part of the reading and of
    the old grades. Where they give another, it is a decision to regrade.
    """
    project = requested_project(request)
    name = form.get("item", "")
    options = form.getlist("option")

    def change(run: Run) -> Run:
        """Put the key into the reading or into the decisions."""
        item = project.grades(run).before.item(name)
        clicked_keys = dict(run.reading.get("rekey", {}))
        if not item.key or name in clicked_keys:
            clicked_keys.pop(name, None)
            if options:
                clicked_keys[name] = options
            return _checked(project, run.with_reading(rekey=clicked_keys))
        if set(options) == set(item.key):
            return replace(run, decisions=run.decisions.without(name))
        decisions = run.decisions.with_action(name, "rekey", options)
        return _checked(project, replace(run, decisions=decisions))

    project.update(change)
    return address(project, "files")


def _checked(project: Project, run: Run) -> Run:
    """Return `run` if its files can be read and graded. Otherwise this raises, and the change is not kept."""
    project.grades(run)
    return run


def _start_analysis(request: Request, form: Form) -> str:
    """Start the fits. The form's `then` names the page to go to when they are done."""
    project = requested_project(request)
    request.app.state.workers.start(project, shareable="shareable" in form)
    return address(project, "progress", then=form.get("then", ""))


def _cancel_analysis(request: Request, _: Form) -> str:
    """Stop the fits."""
    project = requested_project(request)
    request.app.state.workers.cancel(project)
    notify(request, "The analysis was cancelled. Nothing has changed.")
    return address(project, "questions")


# The pages of results.


def _decide(request: Request, form: Form) -> str:
    """Take or undo a decision on a question, and return to that question."""
    project = requested_project(request)
    name = form.get("item", "")
    action = form.get("action", "")

    def change(run: Run) -> Run:
        """Replace any earlier decision on the question."""
        if action == "undo":
            return replace(run, decisions=run.decisions.without(name))
        item = project.grades(run).before.item(name)
        options = form.getlist("option")
        if action == "accept":
            options = [option for option in options if option not in item.key]
        decisions = run.decisions.with_action(name, action, options)
        return _checked(project, replace(run, decisions=decisions))

    project.update(change)
    return address(project, "questions") + "#item-" + quote(form.get("number", ""))


def _describe_misconception(request: Request, form: Form) -> str:
    """Save or forget a misconception's name or feedback. The form knows it by its options."""
    project = requested_project(request)
    try:
        blank_entry = Named(options=json.loads(form.get("options", "")))
    except (ValueError, TypeError) as error:
        raise InputError("The form names no misconception. Reload the page.") from error
    # app.js sends only the field that was typed in, since another tab may have changed the other.
    sent_fields = [name for name in ("name", "feedback") if name in form]
    texts = {name: form[name].replace("\r\n", "\n").strip() for name in sent_fields}

    def change(run: Run) -> Run:
        """Replace the misconception's entry, which moves to the options that it has now."""
        earlier = _entry_for(project, run, blank_entry.options)
        entry = replace(earlier or blank_entry, options=blank_entry.options, **texts)
        entries = [other for other in run.misconceptions if other is not earlier]
        if (entry.name or entry.feedback) and "forget" not in form:
            entries.append(entry)
        return replace(run, misconceptions=sorted(entries, key=lambda entry: entry.name))

    project.update(change)
    return address(project, "misconceptions")


def _entry_for(project: Project, run: Run, options: OptionPairs) -> Named | None:
    """Return the run's entry for the misconception with these options, or None if it has none yet."""
    for entry in run.misconceptions:
        if entry.options == options:
            return entry
    # The other findings are matched too, so that one of them keeps an entry that fits it better.
    review = project.review(run)
    findings = review["findings"] if review else []
    other_sets = [finding["options"] for finding in findings if finding["options"] != options]
    return match_named(run.misconceptions, [options, *other_sets])[0]


def _set_gradebook(request: Request, form: Form) -> str:
    """Set the heading of the grades, and the total that they are scaled to."""
    project = requested_project(request)
    # Many users write a decimal comma.
    total = form.get("out_of", "").strip().replace(",", ".")
    try:
        out_of = float(total) if total else None
    except ValueError as error:
        raise InputError(f"Grades can be out of a number, not {total}.") from error
    gradebook = Gradebook(column=form.get("column", "").strip(), out_of=out_of)
    project.update(lambda run: replace(run, gradebook=gradebook))
    return address(project, "downloads")


_ACTIONS: dict[str, Action] = {
    "/upload": _start_from_upload,
    "/try_demo": _start_demo,
    "/launcher": _add_launcher,
    "/analyses/{name}/delete": _delete,
    "/analyses/{name}/upload": _add_upload,
    "/analyses/{name}/role": _set_file_role,
    "/analyses/{name}/reading": _set_reading,
    "/analyses/{name}/key": _type_key,
    "/analyses/{name}/pick": _click_key,
    "/analyses/{name}/analyse": _start_analysis,
    "/analyses/{name}/cancel": _cancel_analysis,
    "/analyses/{name}/decide": _decide,
    "/analyses/{name}/describe": _describe_misconception,
    "/analyses/{name}/scale": _set_gradebook,
}
ROUTES = [Route(path, _endpoint(action), methods=["POST"]) for path, action in _ACTIONS.items()]
ROUTES.append(Route("/leave", _quit, methods=["POST"]))
