"""The HTTP API, which the live page uses too. Class names travel in queries and bodies, never in paths."""

import asyncio
import json
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from asd_edge.service.bodies import NewClass, NewCounter, NewThreshold, query, read_bytes, read_json
from asd_edge.service.guard import PAGE_FILES
from asd_edge.service.metrics import registry
from asd_edge.service.scene import Scene
from asd_runtime.cameras.frames import Source
from asd_runtime.classes.editing import NoSuchClassError
from asd_runtime.common.errors import AsdError
from asd_runtime.common.names import split_names
from asd_runtime.pictures.reading import to_bgr
from asd_runtime.tracking.counters import Counter

Answer = TypeVar("Answer")

_PAGE = Path(__file__).parent / "page"
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_FRAME_WAIT_SECONDS = 2.0


def _json(content: object, status: int = 200) -> Response:
    return Response(json.dumps(content), status, media_type="application/json")


def _error(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return _json({"error": error.detail}, error.status_code)
    return _json({"error": str(error)}, 404 if isinstance(error, NoSuchClassError) else 400)


class Api:
    """Slow work runs on three threads, so however many clients come, detection shares the cores with no more."""

    def __init__(self, scene: Scene) -> None:
        self._scene, self._catalog, self._metrics = scene, scene.detector.catalog, registry(scene)
        self._viewing, self._changing, self._detecting = (ThreadPoolExecutor(1, "asd-http") for _ in range(3))

    def app(self) -> Starlette:
        routes = [
            *(("GET", path, self.page) for path in PAGE_FILES),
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
        ]
        return Starlette(
            routes=[Route(path, handler, methods=[method]) for method, path, handler in routes],
            exception_handlers={AsdError: _error, HTTPException: _error},
        )

    def close(self) -> None:
        for thread in (self._viewing, self._changing, self._detecting):
            thread.shutdown(cancel_futures=True)

    async def page(self, request: Request) -> Response:
        path = _PAGE / PAGE_FILES[request.url.path]
        return Response(path.read_bytes(), media_type=_TYPES[path.suffix])

    async def health(self, request: Request) -> Response:
        stopped = [source.name for source in self._scene.sources if not self._scene.is_flowing(source)]
        return _json({"healthy": not stopped, "stopped": stopped}, 503 if stopped else 200)

    async def metrics(self, request: Request) -> Response:
        return Response(generate_latest(self._metrics), media_type=CONTENT_TYPE_LATEST)

    async def state(self, request: Request) -> Response:
        return _json(self._scene.state() | {"library": str(self._catalog.live.token)})

    async def frame(self, request: Request) -> Response:
        source, after = self._source(request), query(request, "after", int, -1)
        deadline = time.monotonic() + _FRAME_WAIT_SECONDS
        while not (result := self._scene.newest.get(source)) or result.frame.index == after:
            if time.monotonic() > deadline:
                return Response(status_code=204)
            await asyncio.sleep(0.02)
        return await _on(self._viewing, lambda: _json(self._scene.frame(source)))

    async def detect(self, request: Request) -> Response:
        threshold, body = query(request, "threshold", float, self._scene.analyser.threshold), await read_bytes(request)

        def work() -> dict[str, Any]:
            image = to_bgr(body)
            found = self._scene.detector.detect(image, threshold)
            return {"width": image.shape[1], "height": image.shape[0], "detections": found.records()}

        return _json(await _on(self._detecting, work))

    async def classes(self, request: Request) -> Response:
        return await _on(self._changing, lambda: _json([asdict(summary) for summary in self._catalog.summaries()]))

    async def add_class(self, request: Request) -> Response:
        new = await read_json(request, NewClass)
        names = [new.name] if new.examples or new.text else split_names([new.name])
        examples = (each.example() for each in new.examples)
        return await self._edit(
            lambda: [asdict(self._catalog.editor.add(name, new.text, examples, new.threshold)) for name in names]
        )

    async def set_threshold(self, request: Request) -> Response:
        new = await read_json(request, NewThreshold)
        return await self._edit(lambda: self._catalog.editor.set_threshold(query(request, "name", str), new.threshold))

    async def remove_class(self, request: Request) -> Response:
        return await self._edit(lambda: self._catalog.editor.remove([query(request, "name", str)]))

    async def restore_class(self, request: Request) -> Response:
        return await self._edit(lambda: self._catalog.editor.restore(query(request, "name", str)))

    async def examples(self, request: Request) -> Response:
        marks = await _on(self._viewing, lambda: self._catalog.example_marks(query(request, "name", str)))
        return _json([{"id": number, "title": title, **asdict(each)} for number, (each, title) in marks.items()])

    async def example_picture(self, request: Request) -> Response:
        name, number = query(request, "name", str), query(request, "id", int)
        example = await _on(self._viewing, lambda: self._catalog.example(name, number))
        return Response(example.jpeg, media_type="image/jpeg")

    async def delete_example(self, request: Request) -> Response:
        name, number = query(request, "name", str), query(request, "id", int)
        return await self._edit(lambda: asdict(self._catalog.editor.delete_example(name, number)))

    async def add_counter(self, request: Request) -> Response:
        new, source = await read_json(request, NewCounter), self._source(request)
        counter = Counter.of(new.kind, [number for point in new.points for number in point], new.name)
        await _on(self._changing, lambda: self._scene.counting.add_counter(source.name, counter))
        return _json(asdict(counter))

    async def remove_counter(self, request: Request) -> Response:
        source, name = self._source(request), query(request, "name", str)
        await _on(self._changing, lambda: self._scene.counting.remove_counter(source.name, name))
        return _json({})

    def _source(self, request: Request) -> Source:
        return self._scene.source(query(request, "source", int, 0))

    async def _edit(self, change: Callable[[], object]) -> Response:
        """Make a change, and answer once the next frame will use it."""

        def work() -> Response:
            self._catalog.require_editable()
            answer = change()
            self._catalog.live.refresh()
            return _json({} if answer is None else answer)

        return await _on(self._changing, work)


async def _on(thread: ThreadPoolExecutor, work: Callable[[], Answer]) -> Answer:
    return await asyncio.wrap_future(thread.submit(work))
