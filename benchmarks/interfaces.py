"""What Python, an open page and a lesson cost, each against the bare work, in turns."""

import base64
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import click
import numpy as np

from asd_edge import Detector
from asd_edge.datasets import read_dataset
from asd_edge.datasets.examples import examples_of
from asd_runtime.pictures.reading import encode, to_bgr
from benchmarks.fixed_cameras import run_command
from benchmarks.timing import EXISTING, seconds_of, show
from tests.support.peers import service

model_option = click.option("--model", type=EXISTING, required=True, help="A bundle.")


@click.group()
def main() -> None:
    """Each gives medians."""


@main.command()
@click.argument("clip", type=EXISTING)
@click.option("--frames", default=200)
@click.option("--turns", default=5)
@model_option
def track(clip: Path, frames: int, turns: int, model: Path) -> None:
    """`Detector.track`, and the command."""
    options = "--model", model, "--source", clip, "--only", "person", "--max-frames", frames
    with Detector(model, only=["person"]) as detector:

        def frame_ms() -> float:
            return 1000 * np.diff([time.perf_counter() for _ in detector.track(clip, max_frames=frames)]).mean()

        times = [(run_command(options).frame_ms, frame_ms()) for _ in range(turns)]
    show(("command, ms", "track, ms", "ratio"), [[*np.median(times, axis=0), np.median([b / a for a, b in times])]], 3)


@main.command()
@click.argument("clip", type=EXISTING)
@click.option("--turns", default=20)
@model_option
def page(clip: Path, turns: int, model: Path) -> None:
    """The loop's rate with and without a viewer that asks for frames as the page does. It needs a long clip."""
    options = "--model", model, "--source", clip, "--only", "person"
    with tempfile.TemporaryDirectory() as folder, service(Path(folder), *options) as api:

        def rate(*, is_watched: bool) -> tuple[float, float]:
            first = last = api("GET", "/api/frame?side=64")["frame"]
            start, shown = time.monotonic(), 0
            while is_watched and time.monotonic() < start + 1:
                last, shown = api("GET", f"/api/frame?side=960&after={last}")["frame"], shown + 1
                time.sleep(max(0, start + shown / 25 - time.monotonic()))
            time.sleep(max(0, start + 1 - time.monotonic()))
            last, seconds = api("GET", "/api/frame?side=64")["frame"], time.monotonic() - start
            return (last - first) / seconds, shown / seconds

        rates = [(rate(is_watched=False)[0], *rate(is_watched=True)) for _ in range(turns)]
    alone, watched, shown = np.mean(rates, axis=0)
    show(
        ("loop alone, fps", "watched", "cost, %", "frames shown a second"),
        [(alone, watched, 100 - 100 * watched / alone, shown)],
    )


@main.command()
@click.argument("data", type=EXISTING)
@click.option("--turns", default=3)
@model_option
def lesson(data: Path, turns: int, model: Path) -> None:
    """Ten pictures from Python, and then one more box as the page sends it, against passes through the network."""
    dataset, rows = read_dataset(data), []
    for turn in range(turns):
        *ten, last = examples_of(dataset, dataset.names[-1], 40, turn)[:11]
        with tempfile.TemporaryDirectory() as folder:
            with Detector(model, library := Path(folder, "classes.db")) as detector:
                for example in examples_of(dataset, dataset.names[-1], 1, 99):
                    detector.add_class("warm-up", example)
                detector.remove_class("warm-up")
                detector.add_class("part 7")
                passes = [seconds_of(partial(detector.detect, each.image, tiles="off")) for each in ten]
                seconds = seconds_of(partial(detector.add_class, "part 7", ten))
            with service(Path(folder), "--model", model, "--classes", library) as api:
                picture, more = to_bgr(last.image), []
                for shift in range(3):
                    example = {
                        "image": base64.b64encode(encode(np.roll(picture, shift, 0))).decode(),
                        "boxes": last.boxes[:1].tolist(),
                    }
                    more.append(
                        seconds_of(partial(api, "POST", "/api/classes", {"name": "part 7", "examples": [example]}))
                    )
        one = statistics.median(passes)
        rows.append((one, seconds, seconds / sum(passes), statistics.median(more), statistics.median(more) / one))
    show(("a pass, s", "ten pictures, s", "ratio", "one more box, s", "ratio"), [np.median(rows, axis=0)], 2)


if __name__ == "__main__":
    main()
