"""The cameras of one run, which share a pipeline and a class library."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from logging import getLogger

from asd_runtime.bundle.columns import NO_CLASSES, ClassMatrix
from asd_runtime.cameras.camera import Camera
from asd_runtime.cameras.frames import Frame, Result
from asd_runtime.classes.library import ClassLibrary
from asd_runtime.common.errors import AsdError
from asd_runtime.inference.detections import Detections, Observations, Private
from asd_runtime.inference.looking import Fetched, Search
from asd_runtime.inference.pipeline import Pipeline
from asd_runtime.inference.watch import Shot

log = getLogger(__name__)


class CameraGroup:
    """What is wrong with one camera's settings stops no other."""

    def __init__(self, cameras: Sequence[Camera], pipeline: Pipeline, library: ClassLibrary) -> None:
        self.cameras = list(cameras)
        self._pipeline, self._library = pipeline, library
        self._by_source = {camera.source: camera for camera in cameras}
        self._errors: dict[Camera, AsdError] = {}  # why each one's last frame was skipped
        self._skipped: Counter[str] = Counter()  # frames, by camera

    def load(self) -> str:
        """Open the back end for these cameras. Returns its name and precision."""
        return self._pipeline.load([camera.watch for camera in self.cameras if not camera.source.still])

    @property
    def frames_at_once(self) -> int:
        """How many cameras' frames `analyse` should be given together. Only shared passes gain from more than one."""
        return len(self.cameras) if self._pipeline.shares_passes else 1

    def analyse(self, frames: Sequence[Frame]) -> list[Result]:
        """The results of one frame each from some cameras. A frame that its camera cannot use has none."""
        started = time.monotonic()
        found: dict[Frame, tuple[Detections | Observations, Private | None]] = {}
        shots: dict[Frame, Shot] = {}
        of_lost_cameras = [self._by_source[frame.source].lose(frame) for frame in frames if frame.is_lost]
        for frame in filter(self._is_usable, (frame for frame in frames if not frame.is_lost)):
            camera = self._by_source[frame.source]
            classes, private = self._library.matrix(camera.settings.classes), self._private_classes(camera)
            camera.note_classes(classes)
            if camera.source.still:
                found[frame] = self._in_picture(camera, frame, classes, private)
            elif classes or private:
                shots[frame] = self._shot(camera, frame, classes, private)
            else:
                found[frame] = Observations.none(camera.layout.area(frame.image)), None
        for (frame, shot), seen in zip(
            shots.items(), self._pipeline.follow(list(shots.values())) if shots else (), strict=True
        ):
            is_only_blurring = shot.classes is shot.private
            found[frame] = Observations.none(seen.area) if is_only_blurring else seen, seen.private
        results = [
            self._by_source[frame.source].update(frame, each[0], started, each[1]) for frame, each in found.items()
        ]
        return [*filter(None, of_lost_cameras), *results]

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

    def _private_classes(self, camera: Camera) -> ClassMatrix:
        """The classes to blur, without thresholds of their own: those are for counting."""
        if not camera.settings.blur:
            return NO_CLASSES
        return _without_thresholds(self._library.matrix(camera.settings.blur))

    def _in_picture(
        self, camera: Camera, frame: Frame, classes: ClassMatrix, private: ClassMatrix
    ) -> tuple[Detections, Private | None]:
        fetched, pipeline = Fetched(), self._pipeline
        search = Search(classes, self.threshold_of(camera), fetched=fetched if private else None)
        found = pipeline.search(frame.image, search, camera.layout) if classes else Detections.none()
        return found, pipeline.private_in(frame.image, private, camera.layout, fetched) if private else None

    def _shot(self, camera: Camera, frame: Frame, classes: ClassMatrix, private: ClassMatrix) -> Shot:
        """With no classes yet, the private ones are still looked for."""
        looked_for = classes or private, self.threshold_of(camera), camera.layout
        return Shot(
            camera.watch, frame.image, frame.clock, *looked_for, frame.connection, self._spare_seconds(camera), private
        )

    def _spare_seconds(self, camera: Camera) -> float | None:
        """A live camera's share of the time between two of its frames. A file's frames wait as long as it takes."""
        if not camera.source.live:
            return None
        return camera.health.source_interval_seconds / len(self.cameras)

    def _is_usable(self, frame: Frame) -> bool:
        camera = self._by_source[frame.source]
        try:
            camera.prepare_for(frame)
        except AsdError as error:
            frame.release()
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


@lru_cache(maxsize=16)
def _without_thresholds(classes: ClassMatrix) -> ClassMatrix:
    return ClassMatrix([replace(entry, threshold=None) for entry in classes.classes])
