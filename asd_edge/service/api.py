"""The HTTP API, which the live page uses too. Class names travel in queries and bodies, never in paths."""

import asyncio
import json
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import partial
from typing import Any, TypeVar

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from asd_edge.service.bodies import NewClass, NewCounter, NewThreshold, query, read_bytes, read_json
from asd_edge.service.guard import PAGE_FOLDER
from asd_edge.service.metrics import registry
from asd_edge.service.scene import Scene
from asd_runtime.cameras.camera import Camera
from asd_runtime.classes.editing import NoSuchClassError
from asd_runtime.classes.library import ClassLibrary
from asd_runtime.common.errors import AsdError, MachineError, describe
from asd_runtime.common.names import split_names
from asd_runtime.pictures.reading import to_bgr
from asd_runtime.tracking.counters import Counter

Answer = TypeVar("Answer")

_FRAME_WAIT_SECONDS = 2.0


def _json(content: object, status: int = 200) -> Response:
    return Response(json.dumps(content), status, media_type="application/json")


def _error(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return _json({"error": error.detail}, error.status_code)
    if isinstance(error, MachineError) or not isinstance(error, AsdError):
        return _json({"error": describe(error)}, 500)
    return _json({"error": str(error)}, 404 if isinstance(error, NoSuchClassError) else 400)


class Api:
    """Slow work runs on three threads, so however many clients come, detection shares the cores with no more."""

    def __init__(self, scene: Scene, library: ClassLibrary) -> None:
        self._scene, self._library, self._metrics = scene, library, registry(scene, library)
        self._viewing, self._changing, self._detecting = (ThreadPoolExecutor(1, "asd-http") for _ in range(3))

    def app(self) -> Starlette:
        routes = [
            ("GET", "/health", self.health),
            ("GET", "/metrics", self.metrics),
            ("GET", "/api/state", self.state),
            ("GET", "/api/frame", self.frame),
            ("POST", "/api/detect", self.detect),
            ("GET", "/api/classes", self.classes),
            ("POST", "/api/classes", self.add_class),
            ("PATCH", "/api/classes", self.set_threshold),
            ("DELETE", "/api/classes", self.remove_class),
            ("POST", "/api/classes/restore", self.restore_class),
            ("GET", "/api/examples", self.examples),
            ("GET", "/api/examples/picture", self.example_picture),
            ("DELETE", "/api/examples", self.delete_example),
            ("POST", "/api/counters", self.add_counter),
            ("DELETE", "/api/counters", self.remove_counter),
            ("POST", "/api/counters/reset", self.reset_counter),
            ("GET", "/api/counters/history", self.history),
        ]
        page = Mount("/", StaticFiles(directory=PAGE_FOLDER, html=True))
        return Starlette(
            routes=[*(Route(path, handler, methods=[method]) for method, path, handler in routes), page],
            exception_handlers=dict.fromkeys((AsdError, HTTPException, OSError, Exception), _error),
        )

    def close(self) -> None:
        for thread in (self._viewing, self._changing, self._detecting):
            thread.shutdown(cancel_futures=True)

    async def health(self, request: Request) -> Response:
        health = self._scene.health()
        return _json(health, 200 if health["healthy"] else 503)

    async def metrics(self, request: Request) -> Response:
        return Response(
            await _on(self._viewing, lambda: generate_latest(self._metrics)), media_type=CONTENT_TYPE_LATEST
        )

    async def state(self, request: Request) -> Response:
        return _json(self._scene.state())

    async def frame(self, request: Request) -> Response:
        camera, after = self._camera(request), query(request, "after", int, -1)
        deadline = time.monotonic() + _FRAME_WAIT_SECONDS
        while not (result := camera.newest) or result.frame.index == after:
            if time.monotonic() > deadline:
                return Response(status_code=204)
            await asyncio.sleep(0.02)
        full = query(request, "full", bool, False)
        return await _on(self._viewing, lambda: _json(self._scene.frame(camera, result, full=full)))

    async def detect(self, request: Request) -> Response:
        threshold, body = query(request, "threshold", float, self._scene.threshold), await read_bytes(request)

        def work() -> dict[str, Any]:
            image = to_bgr(body)
            found = self._scene.detect(image, threshold, query(request, "tiles", str, ""))
            return {"width": image.shape[1], "height": image.shape[0], "detections": found.records()}

        return _json(await _on(self._detecting, work))

    async def classes(self, request: Request) -> Response:
        return await _on(self._changing, lambda: _json([asdict(summary) for summary in self._library.summaries()]))

    async def add_class(self, request: Request) -> Response:
        new = await read_json(request, NewClass)
        names = [new.name] if new.examples or new.text else split_names([new.name])
        examples = (each.example() for each in new.examples)
        add = partial(
            self._library.add, text=new.text, threshold=new.threshold, run_threshold=self._scene.lowest_threshold
        )
        return await self._edit(lambda: [asdict(add(name, examples)) for name in names])

    async def set_threshold(self, request: Request) -> Response:
        new = await read_json(request, NewThreshold)
        return await self._edit(lambda: self._library.set_threshold(query(request, "name", str), new.threshold))

    async def remove_class(self, request: Request) -> Response:
        return await self._edit(lambda: self._library.remove([query(request, "name", str)]))

    async def restore_class(self, request: Request) -> Response:
        return await self._edit(lambda: self._library.restore(query(request, "name", str)))

    async def examples(self, request: Request) -> Response:
        marks = await _on(self._viewing, lambda: self._library.example_marks(query(request, "name", str)))
        return _json([{"id": number, "title": title, **asdict(each)} for number, (each, title) in marks.items()])

    async def example_picture(self, request: Request) -> Response:
        name, number = query(request, "name", str), query(request, "id", int)
        example = await _on(self._viewing, lambda: self._library.example(name, number))
        return Response(example.jpeg, media_type="image/jpeg")

    async def delete_example(self, request: Request) -> Response:
        name, number = query(request, "name", str), query(request, "id", int)
        return await self._edit(lambda: asdict(self._library.delete_example(name, number)))

    async def add_counter(self, request: Request) -> Response:
        new, camera = await read_json(request, NewCounter), self._camera(request)
        counter = Counter.of(new.kind, [number for point in new.points for number in point], new.name)
        await _on(self._changing, lambda: camera.add_counter(counter))
        return _json(asdict(counter))

    async def remove_counter(self, request: Request) -> Response:
        camera, name = self._camera(request), query(request, "name", str)
        await _on(self._changing, lambda: camera.remove_counter(name))
        return _json({})

    async def reset_counter(self, request: Request) -> Response:
        camera, name = self._camera(request), query(request, "name", str)
        await _on(self._changing, lambda: camera.reset_counter(name))
        return _json({})

    async def history(self, request: Request) -> Response:
        return _json(await _on(self._changing, self._camera(request).history))

    def _camera(self, request: Request) -> Camera:
        return self._scene.camera(query(request, "source", int, 0))

    async def _edit(self, change: Callable[[], object]) -> Response:
        """Make a change, and answer once the next frame will use it."""

        def work() -> Response:
            answer = change()
            self._library.matrix()  # read here, so that no camera has to
            return _json({} if answer is None else answer)

        return await _on(self._changing, work)


async def _on(thread: ThreadPoolExecutor, work: Callable[[], Answer]) -> Answer:
    return await asyncio.wrap_future(thread.submit(work))
