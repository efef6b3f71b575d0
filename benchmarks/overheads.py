"""What is spent around the network: the camera loop, many classes, start-up, and changing a class."""

import itertools
import json
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import click

from asd_edge.datasets import read_dataset
from asd_edge.datasets.examples import examples_of
from asd_edge.default_model import open_bundle
from asd_edge.settings import ModelSettings
from asd_export.hub import DEFAULT_CHECKPOINT, fetch
from asd_export.samples import COFFEE
from asd_runtime.bundle.columns import ClassMatrix
from asd_runtime.common.arrays import Bgr
from asd_runtime.outputs.encoders import VideoEncoder
from benchmarks.timing import EXISTING, executable, frames_of, model_option, seconds_of, show

_TURNS = 5
_TRANSFORMERS = """
import sys, torch
from PIL import Image
from transformers import AutoProcessor, OwlViTForObjectDetection
processor, model = AutoProcessor.from_pretrained(sys.argv[1]), OwlViTForObjectDetection.from_pretrained(sys.argv[1])
with torch.inference_mode():
    output = model(**processor(text=[["spoon"]], images=Image.open(sys.argv[2]), return_tensors="pt"))
print(processor.post_process_grounded_object_detection(output), flush=True)
"""
_COLD_NAME = """
import sys, time
from asd_edge import Detector
with Detector(sys.argv[1]) as detector:
    for name in ("scooter", "bicycle", "traffic light", "kite"):
        start = time.perf_counter()
        detector.add_class(name)
        print(time.perf_counter() - start)
"""


def until_first_line(command: list[object]) -> float:
    start = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        if not process.stdout.readline():
            raise SystemExit(f"{command[0]} gave no result.")
        return time.perf_counter() - start


def loop_milliseconds(bundle: Path, frames: list, scratch: Path) -> float:
    """Per frame of the command, with decoding, tracking, drawing, H.264 and JSON lines."""
    encoder = VideoEncoder(scratch / "clip.mp4", 30, (1280, 720))
    for number, frame in enumerate(frames):
        encoder.write(frame, number / 30, 1 / 30)
    encoder.close()
    command = [executable("asd-edge"), "--model", bundle, "--source", scratch / "clip.mp4", "--only", "car,person"]
    command += ["--exact", "--tiles", "off"]
    with subprocess.Popen([*command, "--jsonl", "-", "--save", scratch / "out.mp4"], stdout=subprocess.PIPE) as process:
        arrivals = [time.perf_counter() for line in process.stdout if json.loads(line)]
    return 1000 * (arrivals[-1] - arrivals[2]) / (len(arrivals) - 3)


@click.command()
@click.option("--video", type=EXISTING, required=True)
@click.option("--data", type=EXISTING, required=True, help="A dataset whose first class is taught from 10 boxes.")
@click.option("--rounds", default=20)
@model_option
def main(video: Path, data: Path, rounds: int, model: Path | None) -> None:
    bundle, frames = open_bundle(model).folder, frames_of(video, every=4, most=rounds)
    with ModelSettings(bundle, None).opened() as (pipeline, library), tempfile.TemporaryDirectory() as scratch:
        library.add("car")
        one = library.matrix()

        def network_milliseconds(frame: Bgr) -> float:
            pipeline.detect(frame, one, 0.1)
            return 1000 * pipeline.last_stages.network

        many = ClassMatrix(one.classes * 1203)
        times = {matrix: [] for matrix in (one, many)}
        for number, matrix in itertools.product(range(rounds), times):
            pipeline.load_classes(matrix, 0.1)
            times[matrix].append(1000 * seconds_of(partial(pipeline.detect, frames[number], matrix, 0.1)))
        few_ms, many_ms = map(statistics.median, times.values())
        # In turns, so that a busy spell of the machine hits both.
        turns = [
            (statistics.fmean(map(network_milliseconds, frames)), loop_milliseconds(bundle, frames, Path(scratch)))
            for _ in range(_TURNS)
        ]
        bare_ms, loop_ms = map(statistics.median, zip(*turns, strict=True))

        dataset = read_dataset(data)
        examples = examples_of(dataset, dataset.names[0], 10)
        teaching = seconds_of(lambda: library.add(dataset.names[0], examples))

    ours = [executable("asd-edge"), "--model", bundle, "--source", COFFEE, "--only", "spoon", "--headless"]
    theirs = [sys.executable, "-c", _TRANSFORMERS, fetch(DEFAULT_CHECKPOINT), COFFEE]
    starts = [(until_first_line(ours), until_first_line(theirs)) for _ in range(3)]
    start, their_start = map(statistics.median, zip(*starts, strict=True))
    cold, *warm = map(float, subprocess.check_output([sys.executable, "-c", _COLD_NAME, bundle]).split())
    rows = [
        ("bare network, and the camera loop (ms)", bare_ms, loop_ms, bare_ms / loop_ms),
        ("1 class, and 1,203 (ms)", few_ms, many_ms, many_ms / few_ms),
        ("start to first detection: ours, and transformers (s)", start, their_start, their_start / start),
        ("a class by name: cold, and warm (ms)", 1000 * cold, 1000 * statistics.median(warm), None),
        (f"teaching 10 boxes in {len(examples)} pictures (s)", teaching, None, None),
    ]
    show(("", "", "", "ratio"), rows, 2)


if __name__ == "__main__":
    main()
