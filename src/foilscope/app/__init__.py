"""The local app: a thin front on run files, for people who would rather not use a terminal.

guard      who may ask
workspace  the user's folder, with a folder and a run.toml for each analysis
worker     the fits, in processes of their own
pages      what each address shows
actions    what each form changes
launcher   the file on the desktop that starts the app
"""

import secrets
import socket
import webbrowser
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from threading import Thread

import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware

from foilscope.app import actions, pages
from foilscope.app.guard import HOST, Guard
from foilscope.app.worker import Workers
from foilscope.app.workspace import Workspace
from foilscope.errors import InputError

__all__ = ["serve"]


def serve(
    folder: Path, *, port: int = 0, browser: bool = True, tell: Callable[[str], object] = print
) -> None:
    """Serve the analyses in `folder` until interrupted, or until the user quits on the page.

    port     0 takes any that is free
    browser  whether to open the address in the user's browser
    tell     is given the address, with its token, once it can be opened
    """
    workspace, workers, token = Workspace(folder), Workers(), secrets.token_urlsafe(24)
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise InputError(f"Port {port} cannot be used ({error.strerror}). Choose another.") from error
    port = listener.getsockname()[1]
    app = Starlette(
        routes=[*pages.ROUTES, *actions.ROUTES],
        middleware=[Middleware(Guard, token=token, port=port)],
        exception_handlers=pages.FAILURES,
    )
    config = uvicorn.Config(
        app, log_level="warning", access_log=False, lifespan="off", timeout_graceful_shutdown=5
    )
    server = uvicorn.Server(config)
    app.state.workspace = workspace
    app.state.workers = workers
    app.state.server = server
    # Messages that wait for the next page, each with its kind.
    app.state.notices = []
    address = f"http://{HOST}:{port}/?token={token}"
    tell(address)
    if browser:
        # A browser in the terminal would not return until it is closed.
        Thread(target=webbrowser.open, args=[address], daemon=True).start()
    with listener, workers, suppress(KeyboardInterrupt):
        server.run([listener])
