"""Requests for lines and zones, their reports, and alerts."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response

from asd_edge.reports import writing
from asd_edge.reports.intervals import Step
from asd_edge.reports.tallying import make_report
from asd_edge.service.api.base import Routes, Worker, camera_of, json_response
from asd_edge.service.api.bodies import CounterChange, NewCounter, query, read_json
from asd_edge.service.scene import Scene
from asd_runtime.common.errors import AsdError
from asd_runtime.common.times import parse_time
from asd_runtime.outputs.snapshots import OWN_NAME
from asd_runtime.tracking.counters import Counter

_MOST_ALERTS = 1000
_SNAPSHOT_WAIT_SECONDS = 2.0  # An alert can be listed a moment before its picture is written.


class Counting:
    def __init__(self, scene: Scene, snapshots: Path, worker: Worker) -> None:
        self._scene, self._snapshots, self._worker = scene, snapshots, worker

    def routes(self) -> Routes:
        return [
            ("POST", "/api/counters", self.add),
            ("PATCH", "/api/counters", self.change),
            ("DELETE", "/api/counters", self.remove),
            ("POST", "/api/counters/restore", self.restore),
            ("POST", "/api/counters/reset", self.reset),
            ("GET", "/api/counters/history", self.resets),
            ("GET", "/api/report", self.report),
            ("GET", "/api/alerts", self.alerts),
            ("GET", "/api/alerts/snapshot", self.snapshot),
        ]

    async def add(self, request: Request) -> Response:
        new, camera = await read_json(request, NewCounter), camera_of(request, self._scene)
        counter = Counter.of(new.kind, _flat(new.points), new.name)
        await self._worker.run(lambda: camera.counting.add_counter(counter))
        return json_response(counter)

    async def change(self, request: Request) -> Response:
        change, name = await read_json(request, CounterChange), query(request, "name", str)
        counting = camera_of(request, self._scene).counting
        old = counting.counter(name)
        counter = Counter.of(old.kind, _flat(change.points or old.points), change.name or name)
        await self._worker.run(lambda: counting.change_counter(name, counter))
        return json_response(counter)

    async def remove(self, request: Request) -> Response:
        counting, name = camera_of(request, self._scene).counting, query(request, "name", str)
        return await self._worker.answer(lambda: counting.remove_counter(name))

    async def restore(self, request: Request) -> Response:
        counting, name = camera_of(request, self._scene).counting, query(request, "name", str)
        return await self._worker.answer(lambda: counting.restore_counter(name))

    async def reset(self, request: Request) -> Response:
        counting, name = camera_of(request, self._scene).counting, query(request, "name", str)
        return await self._worker.answer(lambda: counting.reset(name))

    async def resets(self, request: Request) -> Response:
        camera = camera_of(request, self._scene)

        def work() -> list[dict[str, object]]:
            with self._scene.totals.reading() as stored:
                return stored.resets(camera.name)

        return await self._worker.answer(work)

    async def report(self, request: Request) -> Response:
        given, step = request.query_params, Step.parse(query(request, "by", str, "15min"))
        since, until = (_time_of(given[key]) if key in given else None for key in ("since", "until"))
        camera = camera_of(request, self._scene).name if "source" in given else given.get("camera")
        form, occupancy = query(request, "format", str, "json"), query(request, "occupancy", bool, False)
        if form not in ("json", "csv"):
            raise AsdError(f"There is no format {form!r}", "Give json or csv.")

        def work() -> Response:
            for each in self._scene.cameras:
                each.counting.ledger.save()
            with self._scene.totals.reading() as stored:
                report = make_report(stored, step, since, until, camera)
            if form == "json":
                return json_response(writing.as_json(report))
            text = writing.occupancy_csv(report) if occupancy else writing.counts_csv(report)
            return Response(writing.for_spreadsheets(text), media_type="text/csv")

        return await self._worker.run(work)

    async def alerts(self, request: Request) -> Response:
        camera, most = camera_of(request, self._scene), query(request, "most", int, 50)

        def work() -> list[dict[str, Any]]:
            with self._scene.totals.reading() as stored:
                return stored.history.alerts(camera.name, max(0, min(most, _MOST_ALERTS)))

        return await self._worker.answer(work)

    async def snapshot(self, request: Request) -> Response:
        name = query(request, "name", str)
        if OWN_NAME.fullmatch(name) and not (self._snapshots / name).is_file():
            await asyncio.sleep(_SNAPSHOT_WAIT_SECONDS)
        if not OWN_NAME.fullmatch(name) or not (self._snapshots / name).is_file():
            raise HTTPException(404, "That snapshot is no longer kept.")
        return FileResponse(self._snapshots / name, media_type="image/jpeg")


def _flat(points: Sequence[tuple[float, float]]) -> list[float]:
    return [number for point in points for number in point]


def _time_of(text: str) -> float:
    """In a query, an offset's + arrives as a space."""
    return parse_time(text.replace(" ", "+") if "T" in text else text)
