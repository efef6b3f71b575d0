"""Several fixed cameras on one GPU: our frames a second, and those of the rivals, which take one frame at a time."""

import itertools
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import click

from asd_edge.datasets import SCORING, read_dataset
from asd_edge.following import CallersFrames
from asd_edge.settings import ModelSettings
from asd_runtime.cameras.camera import CameraSettings
from asd_runtime.cameras.frames import Frame
from asd_runtime.cameras.group import CameraGroup
from asd_runtime.cameras.setup import make_cameras
from asd_runtime.classes.library import ClassLibrary
from asd_runtime.common.arrays import Bgr
from asd_runtime.inference.layout import Layout
from asd_runtime.inference.pipeline import Pipeline
from asd_runtime.inference.watch import Shot, Watch
from benchmarks.gpu_rivals import gpu_rivals
from benchmarks.rivals import Detect
from benchmarks.timing import EXISTING, frames_of, model_option, seconds_of, show

_FRAME_SECONDS = 1 / 25
_TURNS = 3

Step = Callable[[Sequence[Bgr]], object]  # takes one frame of each camera


def to_boxes(pipeline: Pipeline, library: ClassLibrary, cameras: int) -> Step:
    watches, clock = [Watch() for _ in range(cameras)], itertools.count(0, _FRAME_SECONDS)
    pipeline.load(watches)

    def step(frames: Sequence[Bgr]) -> object:
        shared = next(clock), library.matrix(), pipeline.manifest.threshold, Layout()
        return pipeline.follow([Shot(watch, frame, *shared) for watch, frame in zip(watches, frames, strict=True)])

    return step


def to_tracks(pipeline: Pipeline, library: ClassLibrary, cameras: int) -> Step:
    sources, indices = [CallersFrames() for _ in range(cameras)], itertools.count()
    settings = [CameraSettings(name=str(number), tiles="off") for number in range(cameras)]
    group = CameraGroup(make_cameras(list(zip(sources, settings, strict=True)), None), pipeline, library)
    group.load()

    def step(frames: Sequence[Bgr]) -> object:
        index = next(indices)
        return group.analyse(
            [Frame(*each, index, index * _FRAME_SECONDS) for each in zip(sources, frames, strict=True)]
        )

    return step


def one_by_one(detect: Detect, frames: Sequence[Bgr]) -> object:
    return [detect(frame, 0.1) for frame in frames]


def frame_rates(steps: dict[str, Step], moments: Sequence[Sequence[Bgr]]) -> dict[str, float]:
    """Each plays the footage several times, in turn, and its best time counts. The first captures its graphs."""
    seconds: dict[str, list[float]] = {name: [] for name in steps}
    for _, (name, step) in itertools.product(range(_TURNS), steps.items()):
        seconds[name].append(sum(seconds_of(partial(step, frames)) for frames in moments))
    return {name: sum(map(len, moments)) / min(each) for name, each in seconds.items()}


@click.command()
@click.argument("clips", nargs=-1, required=True, type=EXISTING)
@click.option("--data", type=EXISTING, required=True, help="Labelled pictures, whose classes are the ones looked for.")
@click.option("--backend", type=click.Choice(["cuda", "tensorrt"]), required=True)
@click.option("--cameras", default=8, help="Each plays another stretch of one of the clips.")
@click.option("--frames", default=80, help="Of each camera. They are decoded beforehand, at 1280×720.")
@model_option
def main(clips: tuple[Path, ...], data: Path, backend: str, cameras: int, frames: int, model: Path | None) -> None:
    footage = []
    for camera in range(cameras):
        stretch, clip = divmod(camera, len(clips))
        footage.append(frames_of(clips[clip], most=(stretch + 1) * frames)[-frames:])
    moments, every_name = list(zip(*footage, strict=False)), read_dataset(data, defaults=SCORING).names
    for names in (every_name[:2], every_name):
        settings = ModelSettings(model, None, backend)
        with settings.opened(names) as (pipeline, library), tempfile.TemporaryDirectory() as scratch:
            steps = {"asd-edge": to_boxes(pipeline, library, cameras)}
            steps["asd-edge, with tracking"] = to_tracks(pipeline, library, cameras)
            steps |= {
                name: partial(one_by_one, each) for name, each in gpu_rivals(names, Path(scratch), backend).items()
            }
            rates = frame_rates(steps, moments)
        rows = [(name, rate, rates["asd-edge"] / rate) for name, rate in rates.items()]
        show((f"{len(names)} classes", "frames a second", "ratio"), rows, 2)


if __name__ == "__main__":
    main()
