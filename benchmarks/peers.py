"""Frame-to-boxes time and accuracy, ours and the rivals', interleaved in one run."""

import json
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean

import click
import numpy as np

from asd_edge import Detector
from asd_edge.datasets import SCORING, Dataset, read_dataset
from asd_edge.evaluation.metrics import LOWEST_SCORE, score
from asd_runtime.bundle.contract import Candidates
from asd_runtime.bundle.folder import Bundle
from asd_runtime.common.progress import progress
from asd_runtime.pictures.reading import to_bgr
from benchmarks.gpu_rivals import gpu_rivals
from benchmarks.rivals import Detect, cpu_rivals
from benchmarks.timing import EXISTING, frames_of, interleaved, show

_CHECKED_PICTURES = 5


def ours(detector: Detector, tiles: str = "off") -> Detect:
    """By default it takes one view of a frame, as the rivals do."""

    def detect(frame: np.ndarray, threshold: float) -> Candidates:
        found = detector.detect(frame, threshold, tiles=tiles)
        return Candidates(found.xyxy, found.confidence, found.class_id)

    return detect


def accuracies(detectors: dict[str, Detect], dataset: Dataset, known: dict[str, dict]) -> dict[str, dict]:
    """AP and AP50 of each, unless `known`. One whose first scores equal an earlier one's is said to share its AP."""
    paths, results, firsts = [sample.path for sample in dataset.samples], {}, {}
    for name, detect in detectors.items():
        found = [detect(to_bgr(path), LOWEST_SCORE) for path in paths[:_CHECKED_PICTURES]]
        first = np.concatenate([each.scores[:20] for each in found])
        twins = [
            other for other, seen in firsts.items() if first.shape == seen.shape and np.allclose(first, seen, 1e-3)
        ]
        firsts[name] = first
        if name in known:
            results[name] = known[name]
        elif twins:
            results[name] = results[twins[0]] | {"note": f"same outputs as {twins[0]}"}
        else:
            found += [detect(to_bgr(path), LOWEST_SCORE) for path in progress(paths[_CHECKED_PICTURES:], name)]
            scores = score(dataset, found)
            results[name] = {"ap": fmean(s.ap for s in scores), "ap50": fmean(s.ap50 for s in scores), "note": ""}
    return results


def plot(rows: Sequence[dict[str, object]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 3.8), tight_layout=True)
    axes = figure.add_subplot(xlabel="frame to boxes, ms", ylabel="AP")
    for row, marker in zip(rows, "osD^v<>ph*" * len(rows), strict=False):
        axes.scatter(row["ms"], row["ap"], label=row["name"], marker=marker, s=60)
    axes.set_xlim(left=0)
    axes.grid(alpha=0.3)
    axes.legend(fontsize=8)
    figure.savefig(path, dpi=90)


@click.command()
@click.option("--data", type=EXISTING, required=True, help="Labelled pictures, whose classes are the ones looked for.")
@click.option("--video", type=EXISTING, required=True, help="Its frames are timed, at 1280×720.")
@click.option(
    "--ours", "variants", multiple=True, required=True, metavar="BUNDLE[:PRECISION]", help="The first sets the ratios."
)
@click.option(
    "--backend",
    type=click.Choice(["auto", "cuda", "tensorrt"]),
    default="auto",
    help="auto is for a machine with no GPU.",
)
@click.option("--rounds", default=20)
@click.option(
    "--output",
    type=click.Path(path_type=Path),
    help="Measure AP too, into this JSON file and a plot. APs already there are kept.",
)
def main(data: Path, video: Path, variants: tuple[str, ...], backend: str, rounds: int, output: Path | None) -> None:
    dataset, frames, times = read_dataset(data, defaults=SCORING), frames_of(video, every=10, most=rounds), {}
    known = {row["name"]: row for row in json.loads(output.read_text())} if output and output.exists() else {}
    for names in (dataset.names[:2], dataset.names):
        with ExitStack() as stack:
            scratch, detectors = Path(stack.enter_context(tempfile.TemporaryDirectory())), {}
            for bundle, _, precision in (variant.partition(":") for variant in variants):
                detector = stack.enter_context(Detector(bundle, None, backend, precision=precision or None, only=names))
                resize = Bundle(Path(bundle)).manifest.resize
                detectors[f"asd-edge {resize.width}x{resize.height} {detector.backend.split()[-1]}"] = ours(detector)
            detectors |= cpu_rivals(names, scratch) if backend == "auto" else gpu_rivals(names, scratch, backend)
            work = {
                name: lambda n, detect=detect: detect(frames[n % len(frames)], 0.1)
                for name, detect in detectors.items()
            }
            times = interleaved(work, rounds, rest_seconds=0.1 * (backend == "auto"))
            show(
                (f"{len(names)} classes", "ms", "ratio"),
                [(n, ms, ms / next(iter(times.values()))) for n, ms in times.items()],
                2,
            )
            quality = accuracies(detectors, dataset, known) if output and names == dataset.names else {}
    if output:
        rows = [row | {"name": name, "ms": times[name]} for name, row in quality.items()]
        columns = "name", "ms", "ap", "ap50", "note"
        show(columns, [[row[column] for column in columns] for row in rows], 2)
        output.write_text(json.dumps(rows, indent=1))
        plot(rows, output.with_suffix(".png"))


if __name__ == "__main__":
    main()
