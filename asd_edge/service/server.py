"""Serving the page and the API beside the camera loop."""

import mimetypes
import threading
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from asd_edge.service.api.base import Worker, json_response
from asd_edge.service.api.counting import Counting
from asd_edge.service.api.teaching import Teaching
from asd_edge.service.api.watching import Watching
from asd_edge.service.guard import PAGE_FOLDER, Guard
from asd_edge.service.listener import Listener
from asd_edge.service.scene import Scene
from asd_runtime.classes.editing import NoSuchClassError
from asd_runtime.common.errors import AsdError, MachineError, describe

# On Windows the registry may call a script plain text, which a browser then does not run.
mimetypes.add_type("text/javascript", ".js")


class Server:
    def __init__(self, listener: Listener, scene: Scene, snapshots: Path) -> None:
        self._workers = viewing, detecting, reading, teaching, counting = [Worker() for _ in range(5)]
        parts = (
            Watching(scene, viewing, detecting),
            Teaching(scene, reading, teaching),
            Counting(scene, snapshots, counting),
        )
        routes = [Route(path, handler, methods=[method]) for part in parts for method, path, handler in part.routes()]
        app = Starlette(
            routes=[*routes, Mount("/", StaticFiles(directory=PAGE_FOLDER, html=True))],
            exception_handlers=dict.fromkeys((AsdError, HTTPException, OSError, Exception), _error),
        )
        config = uvicorn.Config(
            Guard(app, listener.token),
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="error",
            access_log=False,
            timeout_graceful_shutdown=3,
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(
            target=self._server.run, args=[[listener.socket]], name="asd-server", daemon=True
        )
        self._thread.start()

    def close(self) -> None:
        self._server.should_exit = True
        self._thread.join()
        for worker in self._workers:
            worker.close()


def _error(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return json_response({"error": error.detail}, error.status_code)
    if isinstance(error, MachineError) or not isinstance(error, AsdError):
        return json_response({"error": describe(error)}, 500)
    status = 404 if isinstance(error, NoSuchClassError) else 400
    return json_response({"error": str(error)}, status)
