"""`asd-edge bench --clip`: what a camera with this kind of scene costs."""

import time
from collections.abc import Sequence
from pathlib import Path

from asd_edge.running import run_clip
from asd_edge.settings import ModelSettings
from asd_runtime.cameras.camera import CameraSettings
from asd_runtime.cameras.frames import Output, Result
from asd_runtime.cameras.sources import open_source
from asd_runtime.common.errors import AsdError

_MOST_FRAMES = 1000


class _Arrivals(Output):
    def __init__(self) -> None:
        self.times: list[float] = []
        self.shares: list[float] = []

    def write(self, result: Result) -> None:
        self.times.append(time.perf_counter())
        self.shares.append(result.computed_share)


def measure_clip(model: ModelSettings, clip: Path, names: Sequence[str]) -> dict[str, object]:
    """Run a clip as the command would: decoding, detecting and tracking. Its first frame, always whole, is left out."""
    source, arrivals = open_source(str(clip)), _Arrivals()
    with model.opened_library() as library:
        names = names or (() if library.in_use() else ["person"])
    run_clip(model, source, CameraSettings(), names, arrivals, _MOST_FRAMES)
    frames = len(arrivals.times) - 1
    if not frames:
        raise AsdError(f"{clip} has only one frame", "Give a clip of ten seconds or more.")
    frames_per_second = frames / (arrivals.times[-1] - arrivals.times[0])
    return {
        "frames": frames,
        "own_frames_per_second": source.frame_rate,
        "frames_per_second": frames_per_second,
        "computed_share": sum(arrivals.shares[1:]) / frames,
        "cameras_served": frames_per_second / source.frame_rate,
    }
