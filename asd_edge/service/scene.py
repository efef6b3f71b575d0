"""What the HTTP side may see of a run."""

import base64
import threading
from collections.abc import Sequence
from dataclasses import asdict, astuple
from typing import Any

from asd_edge.detector import detect
from asd_runtime.cameras.camera import Camera
from asd_runtime.cameras.frames import Output, Result
from asd_runtime.cameras.group import CameraGroup
from asd_runtime.classes.library import ClassLibrary
from asd_runtime.common.arrays import Bgr
from asd_runtime.common.errors import AsdError
from asd_runtime.inference.detections import Detections
from asd_runtime.inference.layout import Layout, Tiles, parse_tiles
from asd_runtime.inference.pipeline import Pipeline
from asd_runtime.outputs.jsonl import record
from asd_runtime.pictures.reading import encode, shrunk

_SHOWN_SIDE, _TAUGHT_SIDE = 1920, 4096


class Scene:
    def __init__(
        self,
        group: CameraGroup,
        pipeline: Pipeline,
        library: ClassLibrary,
        outputs: Sequence[Output],
        threshold: float | None,
        tiles: Tiles,
    ) -> None:
        self._group, self._pipeline, self._library, self._outputs = group, pipeline, library, outputs
        self.cameras = group.cameras
        self.threshold = pipeline.manifest.threshold if threshold is None else threshold
        self._tiles = tiles
        self._backend = group.load()
        self._encoded: dict[Camera, tuple[Result, dict[str, Any]]] = {}
        self._encoding = threading.Lock()

    @property
    def lowest_threshold(self) -> float:
        """Of any camera: a box that was rejected must score below it to be gone from all."""
        return min(map(self._group.threshold_of, self.cameras), default=self.threshold)

    def camera(self, position: int) -> Camera:
        if not 0 <= position < len(self.cameras):
            raise AsdError(f"There is no source {position}", f"This run has {len(self.cameras)}, numbered from 0.")
        return self.cameras[position]

    def is_flowing(self, camera: Camera) -> bool:
        return self._group.is_flowing(camera)

    def detect(self, picture: Bgr, threshold: float, tiles: str) -> Detections:
        """`tiles` is as it was typed. Empty, it means the run's."""
        layout = Layout(tiles=parse_tiles(tiles) if tiles else self._tiles)
        return detect(self._pipeline, self._library, picture, threshold, layout)

    def frame(self, camera: Camera, result: Result, *, full: bool) -> dict[str, Any]:
        """A result with its picture, encoded once for all viewers. A `full` one is for teaching from."""
        if full:
            return _shown(result, _TAUGHT_SIDE)
        with self._encoding:
            if camera not in self._encoded or self._encoded[camera][0] is not result:
                self._encoded[camera] = result, _shown(result, _SHOWN_SIDE)
            return self._encoded[camera][1]

    def health(self) -> dict[str, Any]:
        stopped = [camera.name for camera in self.cameras if not self.is_flowing(camera)]
        problems = [*map(self._group.problem_of, self.cameras), *self._shared_problems()]
        known = [problem for problem in problems if problem]
        return {"healthy": not stopped and not known, "stopped": stopped, "problems": known}

    def state(self) -> dict[str, Any]:
        sources = list(map(self._camera_state, self.cameras))
        return {
            "backend": self._backend,
            "threshold": self.threshold,
            "crop": sources[0]["crop"] if sources else None,
            "sources": sources,
            "totals": [row for camera in self.cameras for row in camera.totals()],
            "library": self._library.version,
            "problems": self._shared_problems(),
        }

    def _shared_problems(self) -> list[str]:
        problems = [self._library.problem, *(output.problem for output in self._outputs)]
        return [problem for problem in problems if problem]

    def _camera_state(self, camera: Camera) -> dict[str, Any]:
        flowing, health, crop = self.is_flowing(camera), camera.health, camera.layout.crop
        return {
            "name": camera.name,
            "flowing": flowing,
            "problem": self._group.problem_of(camera),
            "fps": round(health.frames_per_second, 1) if flowing else 0,
            "latency_ms": round(1000 * health.latency_seconds),
            "computed_share": round(health.computed_share, 3),
            "stale": round(health.stale_seconds, 2),
            "threshold": self._group.threshold_of(camera),
            "crop": list(astuple(crop)) if crop else None,
            "tiles": [list(astuple(tile)) for tile in camera.newest.tiles] if camera.newest else [],
            "inside": camera.newest.inside if camera.newest else {},
            "counters": [asdict(counter) | {"fixed": camera.is_given(counter)} for counter in camera.counters()],
        }


def _shown(result: Result, longest_side: int) -> dict[str, Any]:
    jpeg = encode(shrunk(result.frame.image, longest_side), quality=85)
    shown: dict[str, Any] = record(result) | {"image": base64.b64encode(jpeg).decode()}
    for box, kind in zip(shown["detections"], result.detections.kinds, strict=True):
        box["kind"] = kind
    return shown
