"""Serving the page and the API beside the camera loop."""

import threading

import uvicorn

from asd_edge.service.api import Api
from asd_edge.service.guard import Guard
from asd_edge.service.listener import Listener
from asd_edge.service.scene import Scene
from asd_runtime.classes.library import ClassLibrary


class Server:
    def __init__(self, listener: Listener, scene: Scene, library: ClassLibrary) -> None:
        self._api = Api(scene, library)
        config = uvicorn.Config(
            Guard(self._api.app(), listener.token),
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
        self._api.close()
