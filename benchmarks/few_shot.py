"""Teaching from K boxes per class, beside the name alone and the mean of the examples."""

from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean

import click
import numpy as np
import xxhash

from asd_edge import Example
from asd_edge.datasets import SCORING, Dataset, read_dataset
from asd_edge.datasets.examples import examples_of
from asd_edge.evaluation.metrics import LOWEST_SCORE, score
from asd_edge.settings import ModelSettings
from asd_runtime.bundle.columns import ActiveClass, ClassMatrix, Column
from asd_runtime.bundle.contract import Candidates, Regions, score_regions
from asd_runtime.classes.teaching.examples import StoredExample
from asd_runtime.common.arrays import Bgr
from asd_runtime.common.files import replacing
from asd_runtime.inference.nms import suppress
from asd_runtime.inference.pipeline import Pipeline
from asd_runtime.pictures.folders import files_under
from asd_runtime.pictures.geometry import Crop, iou
from asd_runtime.pictures.reading import to_bgr
from benchmarks.timing import EXISTING, model_option, show

Look = Callable[[Bgr], Regions]


def remembering(pipeline: Pipeline, folder: Path) -> Look:
    """Make the network run once per picture, however many seeds and methods look at it."""
    regions_of, folder = pipeline.regions, folder / pipeline.manifest.model_id

    def look(image: Bgr, tiles: Sequence[Crop] = ()) -> Regions:
        digest = xxhash.xxh3_64_hexdigest(image.tobytes() + repr(tuple(tiles)).encode())
        path, size = folder / f"{digest}.npz", np.tile(image.shape[1::-1], 2)
        if not path.exists():
            features, boxes = regions_of(image, tiles)
            with replacing(path) as draft, draft.open("wb") as file:
                np.savez(file, features=features, boxes=boxes / size)
        with np.load(path) as saved:
            return Regions(saved["features"], (saved["boxes"] * size).astype(np.float32))

    pipeline.regions = look
    return look


def mean_of_examples(look: Look, examples: list[Example]) -> Column:
    """OWL-ViT's own image query: for each box, the well-overlapping region least like its picture's mean."""
    chosen = []
    for example in examples:
        original = to_bgr(example.image)
        features, boxes = look(stored := to_bgr(StoredExample.of(example, 1).jpeg))
        unit = features[:, :-1] / np.linalg.norm(features[:, :-1], axis=1, keepdims=True)
        for overlap in iou(example.boxes * stored.shape[1] / original.shape[1], boxes):
            near = unit[overlap >= 0.8 * overlap.max()]
            chosen.append(near[(near @ unit.mean(axis=0)).argmin()])
    mean = np.mean(chosen, axis=0)
    return Column(np.append(mean / np.linalg.norm(mean), 1).astype(np.float32), 0.0)


def measure(
    pipeline: Pipeline, columns: list[Column], data: Dataset, seen: list[Regions], unrelated: list[Regions]
) -> list[float]:
    """AP50, the share of the best F1 that the default threshold gets, and each class's boxes per unrelated photo."""
    manifest = pipeline.manifest
    inputs = ClassMatrix([ActiveClass("", "few-shot", column) for column in columns]).inputs(LOWEST_SCORE)

    def detect(regions: Regions) -> Candidates:
        return suppress(
            score_regions(regions, inputs, manifest.dimensions.candidates), 0, manifest.nms_iou
        ).candidates()

    found = list(map(detect, seen))
    scores, labels = score(data, found), range(len(columns))
    elsewhere = list(map(detect, unrelated)) or found
    absent = np.array([np.ones(len(labels))] * len(unrelated) or [~np.isin(labels, s.labels) for s in data.samples])
    firing = [np.bincount(each.labels[each.scores >= manifest.threshold], minlength=len(labels)) for each in elsewhere]
    alarms, photos = (absent * firing).sum(axis=0), absent.sum(axis=0)
    f1_share = fmean(s.curve.f1_at(manifest.threshold) / max(s.curve.best()[1], 1e-9) for s in scores)
    return [fmean(s.ap50 for s in scores), 100 * f1_share, float(np.mean(alarms / np.maximum(photos, 1)))]


@click.command()
@click.option("--data", type=EXISTING, required=True, help="A dataset with a train and a val split.")
@click.option(
    "--unrelated", type=EXISTING, help="Photos with none of its classes.  [default: val pictures without the class]"
)
@click.option("--shots", multiple=True, type=int, default=(1, 10))
@click.option("--seeds", default=3)
@click.option("--cache", type=click.Path(path_type=Path), default="build/regions")
@model_option
def main(
    data: Path, unrelated: Path | None, shots: tuple[int, ...], seeds: int, cache: Path, model: Path | None
) -> None:
    training, held_out = read_dataset(data), read_dataset(data, defaults=SCORING)
    with ModelSettings(model, None).opened() as (pipeline, library):
        look = remembering(pipeline, cache)
        seen = list(map(look, map(to_bgr, [sample.path for sample in held_out.samples])))
        others = list(map(look, map(to_bgr, files_under(unrelated)))) if unrelated else []

        def taught(name: str, examples: list[Example]) -> Column:
            library.add(name, examples)
            column = library.in_use()[-1].column
            library.remove([name], forever=True)
            return column

        def figures(columns: list[Column]) -> list[float]:
            return measure(pipeline, columns, held_out, seen, others)

        rows = [["name alone", 0, *figures([taught(name, []) for name in held_out.names])]]
        for count in shots:
            for title, method in (
                ("mean of examples", lambda _, examples: mean_of_examples(look, examples)),
                ("taught", taught),
            ):
                runs = [
                    [method(name, examples_of(training, name, count, seed)) for name in held_out.names]
                    for seed in range(seeds)
                ]
                rows.append([title, count, *np.mean(list(map(figures, runs)), axis=0)])
    show((data.name, "boxes", "AP50", "% of best F1", "false alarms per photo"), rows, 3)


if __name__ == "__main__":
    main()
