"""What the HTTP side may see of a run."""

import secrets
import time
from collections.abc import Sequence
from dataclasses import asdict, astuple, replace
from typing import Any

from asd_edge.detector import detect
from asd_edge.run_settings import RunSettings
from asd_edge.service.viewing import Viewing
from asd_runtime.cameras.camera import Camera
from asd_runtime.cameras.feeds import Feeds
from asd_runtime.cameras.frames import Output
from asd_runtime.cameras.group import CameraGroup
from asd_runtime.classes.library import ClassLibrary
from asd_runtime.common.arrays import Bgr
from asd_runtime.common.errors import AsdError
from asd_runtime.common.names import clean_name, name_key
from asd_runtime.inference.detections import Detections
from asd_runtime.inference.layout import Layout, parse_tiles
from asd_runtime.inference.pipeline import Pipeline
from asd_runtime.tracking.totals_file import TotalsFile

_SUGGESTED_THRESHOLD, _MOST_SUGGESTED = 0.01, 30
_GOODBYE_SECONDS = 2.0


class Scene:
    def __init__(
        self,
        group: CameraGroup,
        feeds: Feeds,
        pipeline: Pipeline,
        library: ClassLibrary,
        totals: TotalsFile,
        outputs: Sequence[Output],
        settings: RunSettings,
    ) -> None:
        self._group, self._feeds, self._pipeline, self._outputs = group, feeds, pipeline, outputs
        self.cameras, self.library, self.totals, self._settings = group.cameras, library, totals, settings
        self.threshold = pipeline.manifest.threshold if settings.threshold is None else settings.threshold
        self.viewing = Viewing(teach_unblurred=settings.teach_unblurred)
        self._backend, self._run = group.load(), secrets.token_hex(4)
        self._asked_at, self._is_over, self._has_said_so = -_GOODBYE_SECONDS, False, False

    @property
    def lowest_threshold(self) -> float:
        """Of any camera: a box that was rejected must score below it to be gone from all."""
        return min(map(self._group.threshold_of, self.cameras), default=self.threshold)

    def camera(self, position: int) -> Camera:
        if not 0 <= position < len(self.cameras):
            raise AsdError(f"There is no source {position}", f"This run has {len(self.cameras)}, numbered from 0.")
        return self.cameras[position]

    def camera_named(self, name: str) -> Camera:
        for camera in self.cameras:
            if camera.name == name:
                return camera
        raise AsdError(f"There is no camera {name!r}", "It is not in this run.")

    def is_flowing(self, camera: Camera) -> bool:
        return self._group.is_flowing(camera)

    def detect(self, picture: Bgr, threshold: float, tiles: str) -> Detections:
        """`tiles` is as it was typed. Empty, it means the run's."""
        layout = Layout(tiles=parse_tiles(tiles) if tiles else self._settings.tiles)
        return detect(self._pipeline, self.library, picture, threshold, layout)

    def suggest(self, picture: Bgr, name: str) -> list[dict[str, Any]]:
        """The likeliest boxes of a class, however faint. It need not be in the library yet."""
        known = [entry for entry in self.library.in_use() if name_key(entry.name) == name_key(name)]
        entry = known[0] if known else self.library.by_name([clean_name(name)])[0]
        if isinstance(entry, AsdError):
            raise entry
        classes, layout = self.library.matrix_of([replace(entry, threshold=None)]), Layout(tiles=self._settings.tiles)
        return self._pipeline.detect(picture, classes, _SUGGESTED_THRESHOLD, layout).records()[:_MOST_SUGGESTED]

    def health(self) -> dict[str, Any]:
        stopped = [camera.name for camera in self.cameras if not self.is_flowing(camera)]
        problems = [*map(self._group.problem_of, self.cameras), *self._shared_problems()]
        known = [problem for problem in problems if problem]
        return {"healthy": not stopped and not known, "stopped": stopped, "problems": known}

    def state(self) -> dict[str, Any]:
        self._asked_at, self._has_said_so = time.monotonic(), self._is_over
        sources = list(map(self._camera_state, self.cameras))
        return {
            "run": self._run,
            "over": self._has_said_so,
            "backend": self._backend,
            "threshold": self.threshold,
            "crop": sources[0]["crop"] if sources else None,
            "sources": sources,
            "totals": [row for camera in self.cameras for row in camera.counting.totals()],
            "library": self.library.version,
            "fixed_classes": self._settings.only is not None,
            "problems": self._shared_problems(),
        }

    def say_goodbye(self) -> None:
        """Give an open page a moment to learn that the run is over."""
        self._is_over = True
        while not self._has_said_so and time.monotonic() - self._asked_at < _GOODBYE_SECONDS:
            time.sleep(0.05)

    def _shared_problems(self) -> list[str]:
        problems = [self.library.problem, *(output.problem for output in self._outputs)]
        return [problem for problem in problems if problem]

    def _camera_state(self, camera: Camera) -> dict[str, Any]:
        flowing, health, crop, counting = self.is_flowing(camera), camera.health, camera.layout.crop, camera.counting
        counts, newest = counting.counts(), camera.newest
        height, width = newest.frame.image.shape[:2] if newest else (None, None)
        return {
            "name": camera.name,
            "live": camera.source.live,
            "width": width,
            "height": height,
            "flowing": flowing,
            "ended": self._feeds.has_ended(camera.source),
            "problem": self._group.problem_of(camera),
            "fps": round(health.frames_per_second, 1) if flowing else 0,
            "latency_ms": round(1000 * health.latency_seconds),
            "computed_share": round(health.computed_share, 3),
            "stale": round(health.stale_seconds, 2),
            "threshold": self._group.threshold_of(camera),
            "classes": camera.settings.classes,
            "crop": list(astuple(crop)) if crop else None,
            "tiles": [list(astuple(tile)) for tile in newest.tiles] if newest else [],
            "inside": newest.inside if newest else {},
            "counters": [
                asdict(each) | {"fixed": counting.is_given(each.name), "counts": counts.get(each.name, {})}
                for each in counting.counters()
            ],
            "rules": [asdict(rule) for rule in counting.alarm.rules],
        }
