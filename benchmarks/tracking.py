"""Our tracker beside those of the `trackers` package, on the same detections, and what it costs."""

import itertools
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

from asd_edge.datasets.mot import Truth, read_mot
from asd_edge.evaluation.tracks import counter_scores, track_scores
from asd_edge.settings import ModelSettings
from asd_runtime.cameras.sources import open_source
from asd_runtime.inference.detections import Detections, Observations
from asd_runtime.inference.layout import Layout
from asd_runtime.inference.watch import Shot, Watch
from asd_runtime.pictures.geometry import Crop
from asd_runtime.tracking.counters import Counter, parse_counter
from asd_runtime.tracking.counting import Counting
from asd_runtime.tracking.events import Instant
from asd_runtime.tracking.tracker import Tracker
from benchmarks.timing import EXISTING, model_option, seconds_of, show

Clip = list[tuple[float, Observations]]
Lines = list[dict[str, Any]]

_THRESHOLDS = (0.1, 0.15, 0.2, 0.3, 0.4)
_LOST_SECONDS = (1, 3)


def observe(model: Path | None, clip: Path, *, exact: bool = False, every: int = 1) -> Clip:
    with ModelSettings(model, None).opened(["person"]) as (pipeline, library):
        watch, classes = Watch(0) if exact else Watch(), library.matrix()
        frames = itertools.islice(open_source(str(clip)).frames(threading.Event()), 0, None, every)
        shots = (
            Shot(watch, f.image, f.time, classes, pipeline.manifest.threshold, Layout(tiles="auto")) for f in frames
        )
        return [(shot.seconds, pipeline.follow([shot])[0]) for shot in shots]


def ours(clip: Clip, counters: Sequence[Counter]) -> Lines:
    tracker, counting, lines = Tracker(itertools.count(1)), Counting("clip", counters), []
    for seconds, observations in clip:
        detections, changes = tracker.update(observations, seconds)
        events = [event.record() for event in counting.events(Instant(seconds, seconds, seconds), changes)]
        lines.append({"time": seconds, "detections": detections.records(), "events": events})
    return lines


def peers(clip: Clip) -> Iterator[tuple[str, Lines]]:
    """Each at every setting that is tried. They get the weak boxes too."""
    import supervision
    import trackers

    rate = (len(clip) - 1) / (clip[-1][0] - clip[0][0])
    for threshold, lost_seconds in itertools.product(_THRESHOLDS, _LOST_SECONDS):
        shared = {"frame_rate": rate, "lost_track_buffer": 30 * lost_seconds, "high_conf_det_threshold": threshold}
        starting = shared | {"track_activation_threshold": threshold}
        for name, tracker in (
            ("ByteTrack", trackers.ByteTrackTracker(**starting)),
            ("OC-SORT", trackers.OCSORTTracker(**shared)),
            ("BoT-SORT", trackers.BoTSORTTracker(**starting, enable_cmc=False)),
        ):
            lines = []
            for _, observations in clip:
                found = observations.boxes
                tracked = tracker.update(supervision.Detections(found.xyxy, confidence=found.confidence))
                rows = zip(tracked.xyxy.tolist(), tracked.tracker_id.tolist(), strict=True)
                lines.append({"detections": [{"box": box, "score": 1, "track": n} for box, n in rows if n >= 0]})
            yield name, lines


def figures(truth: Truth, clip: Clip, zones: Sequence[Counter]) -> list[object]:
    """HOTA, IDF1, ids, the F1 of crossings of five upright lines, and each zone's entries."""
    area = clip[0][1].area
    upright = [Counter.of("line", [area.width * n / 6, 0, area.width * n / 6, area.height]) for n in range(1, 6)]
    lines = ours(clip, [*upright, *zones])
    crossings = [counter_scores(truth, lines, line) for line in upright]
    true, counted, matched = (sum(each[key] for each in crossings) for key in ("true", "counted", "matched"))
    entries = ["{counted} of {true}".format(**counter_scores(truth, lines, zone)) for zone in zones]
    scores = track_scores(truth, lines)
    return [scores["hota"], scores["idf1"], scores["ids"], 200 * matched / (true + counted), ", ".join(entries)]


def crowd_ms(count: int = 200, frames: int = 200) -> float:
    """The tracker's and one line's median time for a frame of so many walkers, in 1080p."""
    generator, area = np.random.default_rng(0), Crop(0, 0, 1920, 1080)
    starts, steps = generator.uniform((200, 200), (1700, 800), (count, 2)), generator.uniform(-0.8, 0.8, (count, 2))
    looks, scores = generator.normal(1, 0.2, (count, 513)).astype(np.float32), np.full(count, 0.5, np.float32)
    tracker, counting = Tracker(itertools.count(1)), Counting("crowd", [Counter.of("line", [960, 0, 960, 1080])])

    def step(seen: Observations, now: float) -> None:
        counting.events(Instant(now, now, now), tracker.update(seen, now)[1])

    times = []
    for index in range(frames):
        corners = starts + index * steps + generator.normal(0, 1, (count, 2))
        xyxy = np.hstack([corners, np.add(corners, (24, 60))]).astype(np.float32)
        found = Detections(xyxy, scores, np.zeros(count, np.int32), ["person"] * count, ["zero-shot"] * count)
        seen, now = Observations(found, scores / 5, area, looks), index / 25
        times.append(seconds_of(partial(step, seen, now)))
    return 1000 * float(np.median(times))


@click.command()
@click.argument("clips", nargs=-1, type=EXISTING)
@click.option("--zone", "zones", multiple=True, help="Also count entries here.")
@click.option("--exact", is_flag=True, help="Also score --exact, which is slow.")
@model_option
def main(clips: tuple[Path, ...], zones: tuple[str, ...], exact: bool, model: Path | None) -> None:
    """Each of the CLIPS shows people, and has MOTChallenge truth beside it, as CLIP.txt."""
    rows: list[list[object]] = []
    counters = [parse_counter("zone", text)[0] for text in zones]
    for path in clips:
        truth, clip = read_mot(path.with_suffix(".txt")), observe(model, path)
        rows.append([path.stem, "asd-edge", *figures(truth, clip, counters)])
        if exact:
            rows.append(["", "--exact", *figures(truth, observe(model, path, exact=True), counters)])
        thirds = truth[truth.frames % 3 == 0]
        thirds = replace(thirds, frames=thirds.frames // 3)
        rows.append(["", "every third frame", *figures(thirds, observe(model, path, every=3), counters)])
        best: dict[str, dict[str, float]] = {}
        for name, lines in peers(clip):
            scores = track_scores(truth, lines)
            best[name] = max(best.get(name, scores), scores, key=lambda each: each["idf1"])
        rows += [["", name, scores["hota"], scores["idf1"], scores["ids"]] for name, scores in best.items()]
    show(("clip", "tracker", "HOTA", "IDF1", "ids", "crossings F1", "entries"), rows)
    print(f"Tracking and counting 200 objects takes {crowd_ms():.2f} ms a frame.")


if __name__ == "__main__":
    main()
