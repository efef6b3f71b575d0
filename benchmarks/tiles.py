"""What tiles find and what they cost: `auto` beside fixed grids, and beside SAHI around `transformers`."""

import itertools
import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import click
import cv2
import numpy as np

from asd_edge import Detector
from asd_edge.datasets import SCORING, Dataset, read_dataset
from asd_edge.evaluation.metrics import LOWEST_SCORE, score
from asd_runtime.bundle.contract import Candidates
from asd_runtime.cameras.sources import open_source
from asd_runtime.common.progress import progress
from asd_runtime.pictures.reading import to_bgr
from benchmarks.fixed_cameras import run_command
from benchmarks.peers import ours
from benchmarks.rivals import Detect, Owl
from benchmarks.timing import EXISTING, model_option, seconds_of, show


def sahi_rival(names: Sequence[str], side: int) -> Detect:
    """Slices of this side with SAHI's default overlap, the whole picture, and its own merging."""
    from sahi.models.base import DetectionModel
    from sahi.predict import get_sliced_prediction
    from sahi.prediction import ObjectPrediction

    owl = Owl(names)
    detect_whole = owl.around(owl)

    class Model(DetectionModel):
        def load_model(self) -> None:
            self.model = owl

        def perform_inference(self, image: np.ndarray) -> None:
            self._original_predictions = detect_whole(image[..., ::-1].copy(), self.confidence_threshold)

        def _create_object_prediction_list_from_original_predictions(
            self, shift_amount_list: list[int], full_shape_list: list[int]
        ) -> None:
            shift, shape = (np.ravel(each).tolist() for each in (shift_amount_list, full_shape_list))
            rows = zip(*(part.tolist() for part in self._original_predictions), strict=True)
            self._object_prediction_list_per_image = [
                [
                    ObjectPrediction(
                        bbox=box,
                        category_id=label,
                        category_name=names[label],
                        score=value,
                        shift_amount=shift,
                        full_shape=shape,
                    )
                    for box, value, label in rows
                ]
            ]

    def detect(picture: np.ndarray, threshold: float) -> Candidates:
        model = Model(confidence_threshold=threshold, device="cpu")
        result = get_sliced_prediction(picture[..., ::-1].copy(), model, side, side, verbose=0)
        found = sorted(result.object_prediction_list, key=lambda each: -each.score.value)
        boxes = np.array([each.bbox.to_xyxy() for each in found], np.float32).reshape(-1, 4)
        return Candidates(
            boxes, np.array([each.score.value for each in found]), np.array([each.category.id for each in found])
        )

    return detect


def compare(dataset: Dataset, rivals: dict[str, Detect], megapixels: float | None) -> None:
    """They take turns on each picture."""
    found: dict[str, list[Candidates]] = {name: [] for name in rivals}
    seconds = dict.fromkeys(rivals, 0.0)
    for sample in progress(dataset.samples, "Detecting"):
        picture = to_bgr(sample.path)
        scale = (megapixels * 3e6 / picture.size) ** 0.5 if megapixels else 1
        picture = cv2.resize(picture, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
        for name, detect in rivals.items():
            start = time.perf_counter()
            result = detect(picture, LOWEST_SCORE)
            seconds[name] += time.perf_counter() - start
            found[name].append(result._replace(boxes=result.boxes / scale))
    rows = []
    for name in rivals:
        scores = score(dataset, found[name])
        rows.append(
            (name, fmean(s.ap for s in scores), fmean(s.ap50 for s in scores), seconds[name] / len(dataset.samples))
        )
    show(("tiles", "AP", "AP50", "seconds a picture"), rows, 2)


@click.command()
@click.option("--data", type=EXISTING, help="Labelled pictures, whose classes are looked for by name.")
@click.option("--pictures", default=":", help="A slice of them, in the order of their names, as in 30: or 30::4.")
@click.option("--tiles", "layouts", multiple=True, default=("auto", "off"), show_default=True)
@click.option("--sahi", "slice_sides", multiple=True, type=int, help="Also run SAHI, with slices of this side.")
@click.option("--megapixels", type=float, help="Enlarge each picture to this.")
@click.option("--clip", type=EXISTING, help="Time a fixed camera's clip of people, through the command.")
@model_option
def main(
    data: Path | None,
    pictures: str,
    layouts: tuple[str, ...],
    slice_sides: tuple[int, ...],
    megapixels: float | None,
    clip: Path | None,
    model: Path | None,
) -> None:
    if data:
        dataset = read_dataset(data, defaults=SCORING)
        chosen = slice(*(int(part) if part else None for part in pictures.split(":")))
        dataset = replace(dataset, samples=tuple(sorted(dataset.samples, key=lambda each: each.path.name)[chosen]))
        with Detector(model, only=dataset.names) as detector:
            detector.detect(np.zeros((8, 8, 3), np.uint8))  # It loads here, and not while it is timed.
            rivals = {tiles: ours(detector, tiles) for tiles in layouts}
            compare(
                dataset, rivals | {f"SAHI {side}": sahi_rival(dataset.names, side) for side in slice_sides}, megapixels
            )
    if clip:
        options = [*(["--model", model] if model else []), "--source", clip, "--only", "person", "--tiles"]
        rows = [(tiles, run_command([*options, tiles]).frame_ms) for tiles in layouts]
        frames = [frame.image for frame in itertools.islice(open_source(str(clip)).frames(threading.Event()), 3)]
        for side in slice_sides:
            detect = sahi_rival(["person"], side)
            rows.append((f"SAHI {side}", 1000 * min(seconds_of(lambda: detect(frame, 0.1)) for frame in frames)))  # noqa: B023
        show(("tiles", "ms a frame"), rows)


if __name__ == "__main__":
    main()
