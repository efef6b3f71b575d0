"""Requests for a run's state and pictures, and for detection in a posted one."""

import asyncio
from contextlib import suppress
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.requests import Request
from starlette.responses import Response

from asd_edge.service.api.base import Routes, Worker, camera_of, json_response
from asd_edge.service.api.bodies import query, read_bytes
from asd_edge.service.metrics import registry
from asd_edge.service.scene import Scene
from asd_edge.service.viewing import SHOWN_SIDE
from asd_runtime.pictures.reading import encode, shrunk, to_bgr

_FRAME_WAIT_SECONDS = 2.0
_PHOTO_SIDE = 4096


class Watching:
    def __init__(self, scene: Scene, viewing: Worker, detecting: Worker) -> None:
        self._scene, self._viewing, self._detecting, self._metrics = scene, viewing, detecting, registry(scene)

    def routes(self) -> Routes:
        return [
            ("GET", "/health", self.health),
            ("GET", "/metrics", self.metrics),
            ("GET", "/api/state", self.state),
            ("GET", "/api/frame", self.frame),
            ("POST", "/api/detect", self.detect),
            ("POST", "/api/suggest", self.suggest),
            ("POST", "/api/photo", self.photo),
        ]

    async def health(self, request: Request) -> Response:
        health = self._scene.health()
        return json_response(health, 200 if health["healthy"] else 503)

    async def metrics(self, request: Request) -> Response:
        text = await self._viewing.run(lambda: generate_latest(self._metrics))
        return Response(text, media_type=CONTENT_TYPE_LATEST)

    async def state(self, request: Request) -> Response:
        return json_response(self._scene.state())

    async def frame(self, request: Request) -> Response:
        camera, viewing = camera_of(request, self._scene), self._scene.viewing
        after, side = query(request, "after", int, -1), query(request, "side", int, SHOWN_SIDE)
        with suppress(asyncio.TimeoutError):
            while True:
                arrival = viewing.next_result(camera.source)
                if (result := camera.newest) and result.frame.index != after:
                    if query(request, "full", bool, False):
                        return await self._viewing.answer(lambda: viewing.for_teaching(result))
                    return await self._viewing.answer(lambda: viewing.shown(result, side))
                await asyncio.wait_for(asyncio.wrap_future(arrival), _FRAME_WAIT_SECONDS)
        return Response(status_code=204)

    async def detect(self, request: Request) -> Response:
        threshold, body = query(request, "threshold", float, self._scene.threshold), await read_bytes(request)

        def work() -> dict[str, Any]:
            image = to_bgr(body)
            found = self._scene.detect(image, threshold, query(request, "tiles", str, ""))
            return {"width": image.shape[1], "height": image.shape[0], "detections": found.records()}

        return await self._detecting.answer(work)

    async def suggest(self, request: Request) -> Response:
        name, body = query(request, "name", str), await read_bytes(request)
        return await self._detecting.answer(lambda: self._scene.suggest(to_bgr(body), name))

    async def photo(self, request: Request) -> Response:
        """Any picture file as a plain JPEG, so that a browser shows just what will be learnt from."""
        body = await read_bytes(request)

        def work() -> dict[str, Any]:
            image = shrunk(to_bgr(body), _PHOTO_SIDE)
            return {"width": image.shape[1], "height": image.shape[0], "image": encode(image, quality=92)}

        return await self._detecting.answer(work)
