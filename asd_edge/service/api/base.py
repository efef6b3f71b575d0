"""What the API's parts share."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeAlias, TypeVar

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from asd_edge.service.api.bodies import query
from asd_edge.service.scene import Scene
from asd_runtime.cameras.camera import Camera

Answer = TypeVar("Answer")
Routes: TypeAlias = list[tuple[str, str, Callable[[Request], Awaitable[Response]]]]  # methods, paths and handlers


class Worker:
    """One thread for slow work of one kind. However many clients come, detection shares the cores with no more."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "asd-http")

    async def run(self, work: Callable[[], Answer]) -> Answer:
        return await asyncio.wrap_future(self._thread.submit(work))

    async def answer(self, work: Callable[[], object]) -> Response:
        """What the work returns, as JSON. None is an empty object."""
        return await self.run(lambda: json_response({} if (content := work()) is None else content))

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)


def json_response(content: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(content), status, media_type="application/json")


def camera_of(request: Request, scene: Scene) -> Camera:
    """By its name, or else by its position, which a restart may change."""
    if "camera" in request.query_params:
        return scene.camera_named(request.query_params["camera"])
    return scene.camera(query(request, "source", int, 0))
