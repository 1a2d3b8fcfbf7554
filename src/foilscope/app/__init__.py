"""The local app: a thin front on run files, for people who would rather not use a terminal.

This module starts the server, and decides who may use it.

workspace  the user's folder, with a folder and a run.toml for each analysis
pages      what each address shows
actions    what each form changes
controls   the app's control for each of the library's options, by which its messages are reworded
worker     the fits, in processes of their own
launcher   the file on the desktop that starts the app
"""

import secrets
import socket
import webbrowser
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from threading import Thread

import uvicorn
from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.middleware import Middleware
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from foilscope.app import actions, pages
from foilscope.app.worker import Workers
from foilscope.app.workspace import Workspace
from foilscope.errors import InputError

__all__ = ["serve"]

_HOST = "127.0.0.1"
# Every response gets those of these headers that it has not set itself.
_SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src data: blob:; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    # Pages hold students' names, and Back must show today's decisions.
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def serve(folder: Path, *, port: int, open_browser: bool, on_ready: Callable[[str], object]) -> None:
    """Serve the app until it is interrupted, or until the user quits on the page.

    folder        where the analyses are kept
    port          the port to listen on; 0 takes any that is free
    open_browser  whether to open the address in the user's browser
    on_ready      is given the address, with its token, once it can be opened
    """
    workspace = Workspace(folder)
    try:
        listener = socket.create_server((_HOST, port))
    except OSError as error:
        raise InputError(f"Port {port} cannot be used ({error.strerror}). Choose another.") from error
    port = listener.getsockname()[1]
    token = secrets.token_urlsafe(24)

    app = Starlette(
        routes=[*pages.ROUTES, *actions.ROUTES],
        middleware=[Middleware(_Guard, token=token, port=port)],
        exception_handlers=pages.EXCEPTION_HANDLERS,
    )
    config = uvicorn.Config(
        app, log_level="warning", access_log=False, lifespan="off", timeout_graceful_shutdown=5
    )
    # Only this state is not in the user's folder. Notices are messages that wait for the next page.
    app.state.workspace = workspace
    app.state.workers = Workers()
    app.state.server = uvicorn.Server(config)
    app.state.notices = []

    address = f"http://{_HOST}:{port}/?token={token}"
    on_ready(address)
    if open_browser:
        # A browser that runs in the terminal would not return until it is closed.
        Thread(target=webbrowser.open, args=[address], daemon=True).start()
    with listener, closing(app.state.workers), suppress(KeyboardInterrupt):
        app.state.server.run([listener])


class _Guard:
    """Middleware that admits only the person who started the app.

    The token keeps out the machine's other users. It comes once in the address, and from then on as a cookie.
    The checks of Host and Origin keep out other web pages that are open in the user's own browser.
    """

    def __init__(self, app: ASGIApp, token: str, port: int) -> None:
        self._app = app
        self._token = token
        self._hosts = {f"{_HOST}:{port}", f"localhost:{port}"}
        # Browsers share cookies between the ports of a host, and two apps may run at once.
        self._cookie_name = f"foilscope-{port}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            """Add the security headers at the start of a response."""
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _SECURITY_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        responder = self._intercept(HTTPConnection(scope)) or self._app
        await responder(scope, receive, send_with_headers)

    def _intercept(self, request: HTTPConnection) -> Response | None:
        """Return a refusal, or the redirect that sets the cookie, or None to let the request through."""
        host = request.headers.get("host", "")
        own_origin = f"http://{host}"
        # A browser sends no Origin when the user follows a link or types an address.
        origin = request.headers.get("origin", own_origin)
        if host not in self._hosts or origin != own_origin:
            return PlainTextResponse("foilscope answers only its own pages.", 403)

        if self._is_token(request.query_params.get("token", "")):
            response = RedirectResponse("/", 303)
            response.set_cookie(self._cookie_name, self._token, httponly=True, samesite="lax")
            return response
        if self._is_token(request.cookies.get(self._cookie_name, "")):
            return None
        return PlainTextResponse(
            "Open the address that foilscope showed when it started, or start it again. Your work is kept.",
            403,
        )

    def _is_token(self, text: str) -> bool:
        return secrets.compare_digest(text.encode(), self._token.encode())
