"""`asd-edge bench --clip`: what a camera with this kind of scene costs."""

import threading
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from asd_edge.settings import ModelSettings
from asd_runtime.cameras.camera import CameraSettings
from asd_runtime.cameras.feeds import Feeds
from asd_runtime.cameras.frames import Output, Result
from asd_runtime.cameras.group import CameraGroup
from asd_runtime.cameras.loop import run_loop
from asd_runtime.cameras.setup import make_cameras
from asd_runtime.cameras.sources import open_source
from asd_runtime.common.errors import AsdError
from asd_runtime.outputs.status import StatusLine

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
    if source.still:
        raise AsdError(f"{clip} is not a video", "Give --clip a recording from the camera, or use --picture.")
    cameras = make_cameras([(source, CameraSettings())], None)
    with closing(Feeds([source], _MOST_FRAMES)) as feeds:
        feeds.start()
        with model.opened(names or None) as (pipeline, library):
            if not library.matrix():
                cameras[0].settings = replace(cameras[0].settings, classes=("person",))
            group = CameraGroup(cameras, pipeline, library)
            group.load()
            with closing(StatusLine(cameras, _MOST_FRAMES)) as status:
                run_loop(feeds, group, [arrivals, status], threading.Event())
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
