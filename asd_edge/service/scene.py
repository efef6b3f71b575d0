"""What the HTTP side may see of a run. The loop leaves its newest result here and never waits for a reader."""

import base64
import threading
from dataclasses import asdict
from typing import Any

from asd_edge.detector import Detector
from asd_runtime.cameras.camera import Analyser
from asd_runtime.cameras.frames import Output, Result, Source
from asd_runtime.common.errors import AsdError
from asd_runtime.outputs.jsonl import record
from asd_runtime.outputs.status import Pace
from asd_runtime.pictures.reading import encode, shrunk
from asd_runtime.tracking.counting import Counting

_SHOWN_SIDE = 1920
_SILENCE_SECONDS = 5.0


class Scene(Output):
    def __init__(self, detector: Detector, analyser: Analyser, counting: Counting, paces: dict[Source, Pace]) -> None:
        self.detector, self.analyser, self.counting, self.paces = detector, analyser, counting, paces
        self.sources = list(paces)
        self.backend = detector.backend
        self.newest: dict[Source, Result] = {}
        self._encoded: dict[Source, tuple[Result, dict[str, Any]]] = {}
        self._encoding = threading.Lock()

    def write(self, result: Result) -> None:
        self.newest[result.frame.source] = result

    def source(self, position: int) -> Source:
        if not 0 <= position < len(self.sources):
            raise AsdError(f"There is no source {position}", f"This run has {len(self.sources)}, numbered from 0.")
        return self.sources[position]

    def is_flowing(self, source: Source) -> bool:
        """Whether results still come, allowing for a slow detector that several sources share."""
        slowest = max(pace.latency_seconds for pace in self.paces.values())
        patience = max(_SILENCE_SECONDS, 3 * slowest * len(self.sources))
        return source in self.newest and self.paces[source].age_seconds < patience

    def frame(self, source: Source) -> dict[str, Any]:
        """The newest result with its picture, encoded once for all viewers."""
        with self._encoding:
            result = self.newest[source]
            if source not in self._encoded or self._encoded[source][0] is not result:
                jpeg = encode(shrunk(result.frame.image, _SHOWN_SIDE), quality=85)
                view: dict[str, Any] = record(result) | {"image": base64.b64encode(jpeg).decode()}
                for box, kind in zip(view["detections"], result.detections.kinds, strict=True):
                    box["kind"] = kind
                self._encoded[source] = result, view
            return self._encoded[source][1]

    def state(self) -> dict[str, Any]:
        crop = self.analyser.crop
        return {
            "backend": self.backend,
            "threshold": self.analyser.threshold,
            "crop": crop and [crop.x, crop.y, crop.width, crop.height],
            "sources": [self._source_state(source, pace) for source, pace in self.paces.items()],
            "totals": self.counting.totals(),
        }

    def _source_state(self, source: Source, pace: Pace) -> dict[str, Any]:
        flowing, fixed = self.is_flowing(source), self.counting.fixed[source.name]
        return {
            "name": source.name,
            "flowing": flowing,
            "fps": round(pace.frames_per_second, 1) if flowing else 0,
            "latency_ms": round(1000 * pace.latency_seconds),
            "counters": [
                asdict(counter) | {"fixed": counter.name in fixed} for counter in self.counting.counters(source.name)
            ],
        }
