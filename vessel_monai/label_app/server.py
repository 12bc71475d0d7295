"""MONAI Label's web app, for this machine alone. Run by `vessel-monai label`."""

import contextlib
import logging
import os
import socket
import sys
from collections.abc import Awaitable, Callable

import psutil
import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from monailabel.app import app
from monailabel.config import settings
from monailabel.interfaces.exception import MONAILabelException

from vessel_monai.core.errors import VesselError
from vessel_monai.label_app.studies import IdConflictError, UnknownImageError

# These load scripts from the internet, call other hosts, or show a log as HTML.
DISABLED_PATHS = ("/docs", "/logs", "/ohif", "/proxy", "/infer/wsi")
STATUS_BY_ERROR: dict[type, int] = {UnknownImageError: 404, IdConflictError: 409}


def restrict_app(app: FastAPI, port: int) -> None:
    hosts = {f"{name}:{port}" for name in ("127.0.0.1", "localhost")}
    origins = {None, *(f"http://{host}" for host in hosts)}

    @app.middleware("http")
    async def reject_other_origins(
        request: Request, call_next: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        """CORS alone would let any web page send requests, and only hide the responses."""
        headers = request.headers
        is_other_site = headers.get("sec-fetch-site") in ("cross-site", "same-site")
        if (
            headers.get("host") not in hosts
            or headers.get("origin") not in origins
            or is_other_site
        ):
            return JSONResponse({"detail": "only this server's own origin is allowed"}, 403)
        if request.url.path == "/":
            return PlainTextResponse("vessel-monai's MONAI Label server. See /info/.\n")
        if request.url.path.startswith(DISABLED_PATHS):
            return JSONResponse({"detail": "Not Found"}, 404)
        return await call_next(request)

    @app.exception_handler(VesselError)
    @app.exception_handler(MONAILabelException)
    def respond_with_error(request: Request, error: Exception) -> Response:
        status = STATUS_BY_ERROR.get(type(error), 400)
        return JSONResponse({"detail": getattr(error, "msg", str(error))}, status)


class Server(uvicorn.Server):
    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        address = f"http://127.0.0.1:{settings.MONAI_LABEL_SERVER_PORT}"
        print(f"MONAI Label is ready at {address}. Ctrl-C stops it.", file=sys.stderr, flush=True)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        for training in psutil.Process().children(recursive=True):
            training.kill()
        await super().shutdown(sockets)


def run_server(listener: socket.socket) -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("task_train").setLevel(logging.INFO)
    restrict_app(app, settings.MONAI_LABEL_SERVER_PORT)
    with contextlib.suppress(KeyboardInterrupt):
        Server(uvicorn.Config(app, log_level="warning")).run([listener])
    # MONAI Label's timer thread never ends by itself.
    os._exit(0)


if __name__ == "__main__":
    run_server(socket.socket(fileno=int(sys.argv[1])))
