"""On a real clip: what a line counts, and what skipping still frames saves and costs."""

import itertools
import json
import threading
from pathlib import Path

import click
import numpy as np

from asd_runtime.cameras.motion import MotionGate
from asd_runtime.cameras.sources import open_source
from asd_runtime.inference.detections import Detections
from asd_runtime.pictures.geometry import iou
from asd_runtime.tracking.counters import parse_counter
from asd_runtime.tracking.counting import Counting
from asd_runtime.tracking.events import Event
from asd_runtime.tracking.tracker import Tracker
from benchmarks.timing import EXISTING, show

Paths = dict[int, dict[int, np.ndarray]]  # by track, then by frame


def detections_in(text: str) -> Detections:
    boxes = json.loads(text)["detections"]
    xyxy, scores = np.array([box["box"] for box in boxes]).reshape(-1, 4), np.array([box["score"] for box in boxes])
    return Detections(
        xyxy, scores, np.zeros(len(boxes), int), [box["name"] for box in boxes], ["zero-shot"] * len(boxes)
    )


def follow(found: list[Detections], times: list[float], counting: Counting) -> tuple[Paths, list[Event]]:
    tracker, paths, events = Tracker(itertools.count(1)), {}, []
    for index, (detections, seconds) in enumerate(zip(found, times, strict=True)):
        changes = tracker.update(detections, seconds)[1]
        events += counting.events("clip", seconds, changes)
        for track in changes.seen:
            paths.setdefault(track.id, {})[index] = track.box
    return paths, [event for event in events if event.event == "cross"]


def is_found(path: dict[int, np.ndarray], others: Paths) -> bool:
    """Whether one of the other run's tracks is on this one in at least half of its frames."""
    hits = (
        sum(iou(box[None], other[i][None]).item() > 0.5 for i, box in path.items() if i in other)
        for other in others.values()
    )
    return max(hits, default=0) >= len(path) / 2


@click.command()
@click.option("--video", type=EXISTING, required=True)
@click.option("--jsonl", type=EXISTING, required=True, help="What `asd-edge --source VIDEO --jsonl` wrote.")
@click.option("--line", multiple=True)
@click.option("--every", default=1, help="Use every Nth frame, as a slower detector would.")
@click.option("--still", multiple=True, type=(float, float), help="Seconds between which nothing moves. Repeats.")
def main(video: Path, jsonl: Path, line: tuple[str, ...], every: int, still: list[tuple[float, float]]) -> None:
    gate, times, full, gated, inferred = MotionGate(), [], [], [], []
    frames = zip(open_source(str(video)).frames(threading.Event()), jsonl.read_text().splitlines(), strict=True)
    for frame, text in itertools.islice(frames, 0, None, every):
        times.append(frame.time)
        full.append(detections_in(text))
        inferred.append(gate.needs_inference(frame.image, frame.time, None))
        gated.append(full[-1] if inferred[-1] else gated[-1])
    counters = {"clip": [parse_counter("line", text)[0] for text in line]}
    (paths, crossings), (gated_paths, gated_crossings) = (
        follow(found, times, Counting(counters)) for found in (full, gated)
    )
    show(
        ("seconds", "counter", "track", "class", "direction"),
        [(e.time, e.counter, e.track, e.name, e.direction) for e in crossings],
    )
    quiet = [
        ran
        for ran, seconds in zip(inferred, times, strict=True)
        if any(start <= seconds <= end for start, end in still)
    ]
    rows = [
        ("frames", len(times)),
        ("% skipped", 100 * (1 - np.mean(inferred))),
        ("% skipped on the still stretches", 100 * (1 - np.mean(quiet)) if quiet else None),
        ("tracks of the full run", len(paths)),
        ("of those, lost by skipping", sum(not is_found(path, gated_paths) for path in paths.values())),
        ("crossings, full run", len(crossings)),
        ("crossings, skipping", len(gated_crossings)),
    ]
    show((video.name, ""), rows, 0)


if __name__ == "__main__":
    main()
