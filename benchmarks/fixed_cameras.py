"""Clips through the command, from the file to JSON lines, beside OpenVINO's default on the same weights."""

import itertools
import json
import subprocess
import tempfile
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import numpy as np

from asd_edge.datasets.mot import read_mot
from asd_edge.evaluation.tracks import clip_ap50
from asd_runtime.cameras.sources import open_source
from asd_runtime.inference.scoring import WEAK_SCORE
from benchmarks.rivals import Detect, openvino_rival
from benchmarks.timing import executable, model_option, show


@dataclass(frozen=True)
class Run:
    lines: list[dict[str, Any]]
    frame_ms: float  # from the first line to the last, so that no start-up is in it
    summary: str


def run_command(arguments: Sequence[object]) -> Run:
    command = [executable("asd-edge"), *map(str, arguments), "--jsonl", "-"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert process.stdout and process.stderr
        arrivals = [(time.perf_counter(), line) for line in process.stdout]
        said = process.stderr.read()
    if process.returncode:
        raise click.ClickException(said)
    frame_ms = 1000 * (arrivals[-1][0] - arrivals[0][0]) / (len(arrivals) - 1)
    return Run([json.loads(line) for _, line in arrivals], frame_ms, said)


def peer_frame_ms(detect: Detect, clip: Path, most_frames: int | None) -> float:
    """The same job: decode, detect, and write a line. Decoding overlaps nothing, and takes about 1% of it."""
    times = []
    with tempfile.TemporaryFile("w") as output:
        for frame in itertools.islice(open_source(str(clip)).frames(threading.Event()), most_frames):
            print(json.dumps([part.tolist() for part in detect(frame.image, 0.1)]), file=output)
            times.append(time.perf_counter())
    return 1000 * float(np.diff(times).mean())


@click.command()
@click.argument("clips", nargs=-1, required=True, metavar="CLIP=CLASS...")
@click.option("--peer-frames", type=int, help="Time the peer on only so many: each takes it as long as any other.")
@click.option("--tiles", default="off", show_default=True)
@model_option
def main(clips: tuple[str, ...], peer_frames: int | None, tiles: str, model: Path | None) -> None:
    """A clip with MOTChallenge truth beside it, as CLIP.txt, is scored too, against `--exact`."""
    rows, rivals = [], {}
    for given in clips:
        path, _, name = given.rpartition("=")
        clip, truth = Path(path), Path(path).with_suffix(".txt")
        options = [*(["--model", model] if model else []), "--source", clip, "--only", name, "--tiles", tiles]
        if name not in rivals:
            rivals[name] = openvino_rival([name])
        peer_ms = peer_frame_ms(rivals[name], clip, peer_frames)
        ours = run_command(options)
        share = ours.summary.partition("computing ")[2].partition(" ")[0] or "100%"
        scores: list[float | None] = [None, None]
        if truth.exists():
            runs = [run_command([*options, "--threshold", WEAK_SCORE, *exact]) for exact in ([], ["--exact"])]
            scores = [100 * clip_ap50(read_mot(truth), run.lines) for run in runs]
        rows.append((clip.stem, share, ours.frame_ms, peer_ms, peer_ms / ours.frame_ms, *scores))
    show(("clip", "tokens", "ms", "OpenVINO ms", "ratio", "AP50", "AP50 --exact"), rows)


if __name__ == "__main__":
    main()
