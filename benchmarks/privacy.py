"""How well `--blur person` covers people's heads, on clips that have MOTChallenge truth beside them."""

from pathlib import Path

import click
import numpy as np

from asd_edge import Detector
from asd_edge.datasets.mot import read_mot
from asd_runtime.common.arrays import Array, Floats
from benchmarks.timing import EXISTING, model_option, show

_COVERED = 0.9  # of the top fifth of a person's box


def mask_of(boxes: Floats, shape: tuple[int, ...]) -> Array:
    mask = np.zeros(shape[:2], bool)
    for left, top, right, bottom in np.rint(boxes).astype(int).clip(0):
        mask[top:bottom, left:right] = True
    return mask


def tally(blurred: Floats, people: Floats, shape: tuple[int, ...]) -> Array:
    """For one frame: the heads that are covered, all heads, the blurred area, and that of the people's boxes."""
    mask, heads = mask_of(blurred, shape), people.copy()
    heads[:, 3] = heads[:, 1] + (heads[:, 3] - heads[:, 1]) / 5
    parts = [mask[top:bottom, left:right] for left, top, right, bottom in np.rint(heads).astype(int).clip(0)]
    shares = np.array([part.mean() for part in parts if part.size])
    return np.array([(shares >= _COVERED).sum(), len(shares), mask.sum(), mask_of(people, shape).sum()])


@click.command()
@click.argument("clips", type=EXISTING, nargs=-1, required=True)
@model_option
def main(clips: tuple[Path, ...], model: Path | None) -> None:
    sums = {}
    with Detector(model, only=["person"]) as detector:
        for clip in clips:
            truth = read_mot(clip.with_suffix(".txt"))
            frames = zip(detector.track(clip, blur="person"), truth.by_frame(truth.frames.max() + 1), strict=False)
            sums[clip.stem] = sum(tally(result.blurred, own.boxes, result.frame.image.shape) for result, own in frames)
    sums["all"] = sum(sums.values())
    rows = [(name, heads, 100 * covered / heads, area / own) for name, (covered, heads, area, own) in sums.items()]
    show(("clip", "boxes", "% of top fifths covered", "times their area"), rows, 2)


if __name__ == "__main__":
    main()
