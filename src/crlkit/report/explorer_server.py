"""The explorer's server, which needs the `explore` extra.

A request names its picture and its whole intervention, so no answer depends on an earlier one. The handlers
do their work on the server's one thread, so the model and the renderer serve one request at a time.
"""

import secrets
import socket
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from crlkit.core.errors import CrlkitError
from crlkit.data.media.formats import SUFFIXES, write_values
from crlkit.report.explorer import KEPT_PICTURES, RESULT, Explorer, OpenPicture
from crlkit.report.explorer_page import explorer_page
from crlkit.report.page import render

LOOPBACK, USUAL_PORTS = "127.0.0.1", range(7860, 7960)
UPLOAD_LIMIT = 50_000_000
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; img-src data:; "
    "style-src 'unsafe-inline'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Handlers:
    def __init__(self, explorer: Explorer, folder: Path) -> None:
        """`folder` holds the uploads, and each download while it is made."""
        self.explorer, self.folder = explorer, folder
        self.uploads: dict[str, tuple[OpenPicture, Path]] = {}

    async def page(self, request: Request) -> Response:
        return HTMLResponse(explorer_page(self.explorer, UPLOAD_LIMIT))

    async def script(self, request: Request) -> Response:
        return Response(render("explorer.js"), media_type="text/javascript")

    async def view(self, request: Request) -> Response:
        subject = self._subject(request)
        view = self.explorer.view(subject, _do(request))
        return JSONResponse(vars(view) | {"file": subject.file, "hasFile": subject.has_file})

    async def upload(self, request: Request) -> Response:
        name, content = request.query_params.get("name", "the picture"), bytearray()
        async for chunk in request.stream():
            content += chunk
            if len(content) > UPLOAD_LIMIT:
                raise CrlkitError(f"{name} is over {UPLOAD_LIMIT / 1e6:g} MB. Use `crlkit intervene` for it.")
        # Of the user's name for the file, only a known suffix reaches the disk.
        key, suffix = secrets.token_hex(8), max(filter(name.lower().endswith, SUFFIXES), key=len, default="")
        path = self.folder / f"{key}{suffix}"
        path.write_bytes(content)
        try:
            self.uploads[key] = self.explorer.upload(path, name), path
        except CrlkitError:
            path.unlink()
            raise
        if len(self.uploads) > KEPT_PICTURES:
            self.uploads.pop(next(iter(self.uploads)))[1].unlink()
        return JSONResponse({"upload": key})

    async def input(self, request: Request) -> Response:
        write_values(self._subject(request).given.data.observations(0), path := self.folder / "input.png")
        return Response(path.read_bytes(), media_type="image/png")

    async def picture(self, request: Request) -> Response:
        self.explorer.save_picture(self._subject(request), _do(request), path := self.folder / RESULT)
        return Response(path.read_bytes(), media_type="image/png")

    async def values(self, request: Request) -> Response:
        self.explorer.save_values(self._subject(request), _do(request), path := self.folder / "values.csv")
        return Response(path.read_bytes(), media_type="text/csv")

    def _subject(self, request: Request) -> OpenPicture:
        query, count = request.query_params, len(self.explorer.held_out or ())
        if "upload" in query:
            if query["upload"] not in self.uploads:
                raise CrlkitError("The explorer no longer has that upload. Upload the picture again.")
            return self.uploads[query["upload"]][0]
        if not count:
            raise CrlkitError(self.explorer.notice)
        try:
            row = range(1, count + 1).index(int(query.get("picture", "1")))
        except ValueError:
            raise CrlkitError(f"Choose a picture from 1 to {count:,}.") from None
        return self.explorer.pick(row)


def _do(request: Request) -> dict[str, str]:
    query = request.query_params.items()
    return {key.removeprefix("do."): value for key, value in query if key.startswith("do.")}


async def _own_page_only(request: Request, answer: RequestResponseEndpoint) -> Response:
    """Another web site may link to the page, but may not use what lies behind it."""
    own = f"http://{request.headers['host']}"
    is_foreign = request.headers.get("origin", own) != own or (
        request.headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
    )
    if is_foreign and request.url.path != "/":
        return JSONResponse({"error": "Only the explorer's own page may ask this."}, 403)
    response = await answer(request)
    response.headers.update(HEADERS)
    return response


async def _refusal(request: Request, error: Exception) -> Response:
    return JSONResponse({"error": str(error)}, 400)


def _application(handlers: Handlers) -> Starlette:
    routes = [
        Route("/", handlers.page),
        Route("/explorer.js", handlers.script),
        Route("/view", handlers.view),
        Route("/upload", handlers.upload, methods=["POST"]),
        Route("/input", handlers.input),
        Route("/picture", handlers.picture),
        Route("/values", handlers.values),
    ]
    middleware = [
        # Checking the host's name keeps out a web site that points its own name at this machine.
        Middleware(TrustedHostMiddleware, allowed_hosts=[LOOPBACK, "localhost"]),
        Middleware(BaseHTTPMiddleware, dispatch=_own_page_only),
    ]
    refusals = {CrlkitError: _refusal, ClientDisconnect: _refusal}
    return Starlette(routes=routes, middleware=middleware, exception_handlers=refusals)


def _listening(port: int | None) -> socket.socket:
    for number in USUAL_PORTS if port is None else [port]:
        with suppress(OSError):
            listener = socket.create_server((LOOPBACK, number))
            # Otherwise an answer's body waits 40 ms for its headers to be acknowledged.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return listener
    raise CrlkitError("The port is in use or not allowed. Choose another --port.")


@contextmanager
def serving(explorer: Explorer, port: int | None = None) -> Iterator[str]:
    """Serve the page to this machine alone, and give its address. Uploads are deleted afterwards."""
    with _listening(port) as listener, tempfile.TemporaryDirectory(prefix="crlkit-explore-") as folder:
        application = _application(Handlers(explorer, Path(folder)))
        config = uvicorn.Config(application, ws="none", log_config=None, timeout_graceful_shutdown=1)
        server = uvicorn.Server(config)
        address = f"http://{LOOPBACK}:{listener.getsockname()[1]}/"
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield address
        finally:
            server.should_exit = True
            thread.join()
