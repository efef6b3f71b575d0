"""The cameras of one run, which share a pipeline and a class library."""

import time
from collections import Counter
from collections.abc import Sequence
from logging import getLogger

from asd_runtime.cameras.camera import Camera
from asd_runtime.cameras.frames import Frame, Result
from asd_runtime.classes.library import ClassLibrary
from asd_runtime.common.errors import AsdError
from asd_runtime.inference.detections import Detections
from asd_runtime.inference.pipeline import Pipeline

log = getLogger(__name__)


class CameraGroup:
    """What is wrong with one camera's settings stops no other."""

    def __init__(self, cameras: Sequence[Camera], pipeline: Pipeline, library: ClassLibrary) -> None:
        self.cameras = list(cameras)
        self._pipeline, self._library = pipeline, library
        self._by_source = {camera.source: camera for camera in cameras}
        self._errors: dict[Camera, AsdError] = {}  # why each one's last frame was skipped
        self._skipped: Counter[str] = Counter()  # frames, by camera

    def analyse(self, frames: Sequence[Frame]) -> list[Result]:
        """The results of one frame each from some cameras. A frame that its camera cannot use has none."""
        results = []
        for frame in filter(self._is_usable, frames):
            camera, started = self._by_source[frame.source], time.monotonic()
            classes = self._library.matrix(camera.settings.classes)
            detections = Detections.none()
            if classes:
                detections = self._pipeline.detect(frame.image, classes, self.threshold_of(camera), camera.layout)
            results.append(camera.update(frame, detections, started))
        return results

    def threshold_of(self, camera: Camera) -> float:
        own = camera.settings.threshold
        return self._pipeline.manifest.threshold if own is None else own

    def is_flowing(self, camera: Camera) -> bool:
        slowest = max(each.health.latency_seconds for each in self.cameras)
        return camera.health.is_flowing(slowest * len(self.cameras))

    def problem_of(self, camera: Camera) -> str | None:
        """Why a camera gives no results, if that is known."""
        error = self._errors.get(camera)
        return camera.source.problem or (str(error) if error else None)

    def failure(self) -> AsdError | None:
        """What the run should end with, if any frame was skipped."""
        if not self._skipped:
            return None
        counts = ", ".join(f"{count} of {name}" for name, count in self._skipped.items())
        return AsdError(f"Some frames were not looked at: {counts}", "See why above.")

    def _is_usable(self, frame: Frame) -> bool:
        camera = self._by_source[frame.source]
        try:
            camera.check(frame)
        except AsdError as error:
            self._skip(camera, frame, error)
            return False
        self._errors.pop(camera, None)
        return True

    def _skip(self, camera: Camera, frame: Frame, error: AsdError) -> None:
        error = AsdError(f"{error.cause} of {frame.file or camera.name}", error.cure)
        is_new = str(error) != str(self._errors.get(camera))
        self._errors[camera] = error
        self._skipped[camera.name] += 1
        # A folder's next picture may be larger, and a camera that has worked may return to its size.
        hopeless = [
            each in self._errors and not each.health.frames and not (each.source.still and each.source.frame_count != 1)
            for each in self.cameras
        ]
        if all(hopeless):
            raise error
        if is_new:
            log.warning("%s The rest goes on.", error)
