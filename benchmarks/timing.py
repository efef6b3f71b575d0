"""What the benchmarks share: real frames, fair timing, and printing."""

import random
import statistics
import sys
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from timeit import timeit

import click
import cv2
from tabulate import tabulate

from asd_edge.bench import describe_hardware
from asd_runtime.cameras.sources import open_source
from asd_runtime.common.arrays import Bgr

EXISTING = click.Path(exists=True, path_type=Path)
model_option = click.option("--model", type=EXISTING, help="A bundle.  [default: the default model]")


def frames_of(
    source: Path, size: tuple[int, int] | None = (1280, 720), every: int = 1, most: int | None = None
) -> list[Bgr]:
    frames = []
    for frame in open_source(str(source)).frames(threading.Event()):
        if frame.index % every == 0:
            frames.append(cv2.resize(frame.image, size) if size else frame.image)
        if len(frames) == most:
            break
    return frames


def seconds_of(work: Callable[[], object]) -> float:
    return timeit(work, number=1)


def interleaved(
    rivals: Mapping[str, Callable[[int], object]], rounds: int, rest_seconds: float = 0
) -> dict[str, float]:
    """Each rival's median milliseconds. They take turns in a shuffled order, so a busy spell hits all alike.

    `rest_seconds` lets one library's worker threads stop spinning before the next is timed.
    """
    times: dict[str, list[float]] = {name: [] for name in rivals}
    for number in range(-2, rounds):
        for name in random.Random(number).sample(list(rivals), len(rivals)):
            time.sleep(rest_seconds)
            times[name].append(seconds_of(lambda: rivals[name](max(number, 0))))  # noqa: B023
    return {name: 1000 * statistics.median(seconds[2:]) for name, seconds in times.items()}


def show(header: Sequence[str], rows: Iterable[Sequence[object]], digits: int = 1) -> None:
    print(tabulate(rows, header, "github", floatfmt=f".{digits}f"), f"\n\n{describe_hardware()}\n", flush=True)


def executable(name: str) -> str:
    return str(Path(sys.executable).with_name(name))
