"""`asd-edge eval --source`: running a clip as the command would, and scoring its tracks and counts."""

from collections.abc import Sequence
from dataclasses import dataclass
from logging import getLogger
from pathlib import Path
from typing import Any

from asd_edge.datasets.mot import read_mot
from asd_edge.evaluation.tracks import counter_scores, track_scores, trackeval_metrics
from asd_edge.running import run_clip
from asd_edge.settings import ModelSettings
from asd_edge.tables import table
from asd_runtime.cameras.camera import CameraSettings
from asd_runtime.cameras.frames import Output, Result, Source
from asd_runtime.common.errors import AsdError
from asd_runtime.outputs.jsonl import record

log = getLogger(__name__)


@dataclass(frozen=True)
class ClipReport:
    frames: int
    tracks: dict[str, float]
    counters: dict[str, dict[str, float]]

    def as_table(self) -> str:
        text = table(("HOTA", "IDF1", "MOTA", "switches", "ids", "true ids"), [list(self.tracks.values())])
        if self.counters:
            rows = [[name, *scores.values()] for name, scores in self.counters.items()]
            text += "\n\n" + table(("counter", "true", "counted", "matched", "F1"), rows)
        return text


class _Lines(Output):
    def __init__(self) -> None:
        self.lines: list[dict[str, Any]] = []

    def write(self, result: Result) -> None:
        self.lines.append(record(result))


def evaluate_clip(
    model: ModelSettings, source: Source, settings: CameraSettings, truth_path: Path, names: Sequence[str]
) -> ClipReport:
    """MOTChallenge's rows name no class, so whatever is found of `names` is held against all of them."""
    truth, output = read_mot(truth_path), _Lines()
    trackeval_metrics()  # now, and not after the whole clip has run
    run_clip(model, source, settings, names or ["person"], output)
    lines, last_labelled = output.lines, int(truth.frames.max()) + 1
    if last_labelled > len(lines) + 1:
        raise AsdError(
            f"{truth_path} goes on to frame {last_labelled}, and {source.name} has {len(lines)}",
            "Give the truth of this clip, at its own frame rate.",
        )
    if last_labelled < len(lines):
        log.info("The truth ends at frame %d of %d, so only those are scored.", last_labelled, len(lines))
        lines = lines[:last_labelled]
    counters = {counter.name: counter_scores(truth, lines, counter) for counter in settings.counters}
    return ClipReport(len(lines), track_scores(truth, lines), counters)
