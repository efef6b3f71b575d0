"""Taking up an interrupted run over recordings, and counting nothing twice in a repeated one.

At fixed times of the recordings, a camera's whole state is stored with its counts. A later run takes back what was
counted after the last such checkpoint, and goes on from there to just the counts that one run would have given.
"""

import math
from dataclasses import astuple, replace
from importlib.metadata import version
from logging import getLogger

from asd_runtime.bundle.columns import ClassMatrix
from asd_runtime.cameras.camera import Camera
from asd_runtime.cameras.frames import Frame
from asd_runtime.cameras.recordings import Recordings
from asd_runtime.common.files import fingerprint
from asd_runtime.common.states import State, packed, unpacked
from asd_runtime.common.times import local_text
from asd_runtime.tracking.totals import Recording, Totals
from asd_runtime.tracking.totals_file import TotalsFile

log = getLogger(__name__)

CHECKPOINT_SECONDS = 30.0
_JUST_BEFORE = 1e-3  # seconds
_ABOUT_THE_END = 1.0


class Resumer:
    def __init__(self, camera: Camera, source: Recordings, file: TotalsFile, classes: ClassMatrix) -> None:
        self._camera, self._source, self._file = camera, source, file
        self._recordings = [
            Recording(part.key, source.start_time + part.start, source.start_time + part.start + part.seconds)
            for part in source.parts
        ]
        self._counters = [counter.name for counter in camera.counting.counters()]
        columns = [
            (each.name, each.threshold, each.column.bias, each.column.weights.tobytes()) for each in classes.classes
        ]
        settings = replace(camera.settings, name=None, counters=tuple(camera.counting.counters()))
        self._recipe = fingerprint(version("asd-edge"), astuple(settings), columns, source.most_rate, source.frame_size)
        self._period = 0  # of the last frame

    def begin(self, *, every_frame: bool, afresh: bool, most_frames: int | None) -> int:
        """Decide where the run starts. Returns the number of its first frame.

        With `every_frame`, as for JSON lines, a run that has finished is done again and not passed over.
        With `afresh`, as for a saved video, so is one that was interrupted.
        """
        camera, name = self._camera, self._camera.name
        with self._file.writing() as stored:
            state = None if most_frames or afresh else self._usable_checkpoint(stored)
            if state and self._has_finished(stored):
                log.info("%s has been counted before. Nothing in it is counted twice.", name)
                state = None if every_frame else state
            elif state:
                log.info("Resuming %s at %s.", name, local_text(self._source.start_time + state["seconds"]))
            self._take_back(stored, state["seconds"] if state else 0, self._seconds_for(most_frames))
            if not state:
                stored.set_checkpoint(name, None)

        camera.counting.ledger.load(empty_zones=not state)
        camera.before_frame = self._checkpoint_if_due
        if not state:
            return 0
        camera.resume(state["camera"])
        self._source.resume_at, self._period = (state["seconds"], state["frame"]), _period_of(state["seconds"])
        return state["frame"]

    def _checkpoint_if_due(self, frame: Frame) -> None:
        last_period, self._period = self._period, _period_of(frame.time)
        if self._period > last_period and self._camera.health.frames:
            state = {"seconds": frame.time, "frame": frame.index, "key": self._key(frame.time)}
            self._camera.counting.ledger.set_checkpoint(packed(state | {"camera": self._camera.checkpoint()}))

    def _key(self, seconds: float) -> str:
        """Covers all that decided the counts up to this time. Files that are added after it change nothing."""
        until = self._source.start_time + seconds
        return fingerprint(
            self._recipe, [(key, round(start, 3)) for key, start, _ in self._recordings if start <= until]
        )

    def _usable_checkpoint(self, stored: Totals) -> State | None:
        content = stored.checkpoint(self._camera.name)
        state = unpacked(content) if content else None
        return state if state and state["key"] == self._key(state["seconds"]) else None

    def _has_finished(self, stored: Totals) -> bool:
        spans = stored.history.watched(self._camera.name, self._counters[0])
        almost_end = self._recordings[-1].end - _ABOUT_THE_END
        return bool(((spans[:, 0] <= almost_end) & (spans[:, 1] >= almost_end)).any())

    def _seconds_for(self, frames: int | None) -> float:
        source = self._source
        return frames / min(source.frame_rate, source.most_rate or math.inf) if frames else math.inf

    def _take_back(self, stored: Totals, from_seconds: float, until_seconds: float) -> None:
        """Erase what is about to be counted, and what was counted of these files when they had another clock."""
        name, origin, keys = self._camera.name, self._source.start_time, {each.key for each in self._recordings}
        earlier = stored.recordings(name)
        starts = {(each.key, round(each.start, 3)) for each in self._recordings}
        stretches = [
            each[1:] for each in earlier if each.key in keys and (each.key, round(each.start, 3)) not in starts
        ]
        for _, start, end in self._recordings:
            stretches.append((max(start, origin + from_seconds), min(end, origin + until_seconds)))
        for counter in self._counters:
            for start, end in stretches:
                if end > start:
                    stored.erase(name, counter, start - _JUST_BEFORE, end - _JUST_BEFORE / 2)
        stored.set_recordings(name, [each for each in earlier if each.key not in keys] + self._recordings)


def describe_clock(source: Recordings) -> str:
    return f"{source.name} starts at {local_text(source.start_time)}. The clock comes from {source.clock_origin}."


def _period_of(seconds: float) -> int:
    return math.floor((seconds + _JUST_BEFORE) / CHECKPOINT_SECONDS)
