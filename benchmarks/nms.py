"""The C NMS against the batched NMS of torchvision and OpenCV."""

import cv2
import numpy as np
import torch
from torchvision.ops import batched_nms

from asd_runtime.bundle.contract import Candidates
from asd_runtime.inference.nms import suppress
from benchmarks.timing import interleaved, show

THRESHOLD, IOU = 0.05, 0.5


def clustered(count: int, classes: int) -> Candidates:
    """As a detector gives them: about six boxes around each object."""
    generator = np.random.default_rng(count)
    owner = generator.integers(0, count // 6, count)
    centres, sides = generator.uniform(150, 1100, (count, 2))[owner], generator.uniform(20, 200, (count, 2))[owner]
    jitter = generator.normal(0, 0.08, (count, 4)) * np.tile(sides, 2)
    boxes = np.hstack([centres - sides / 2, centres + sides / 2]) + jitter
    labels = generator.integers(0, classes, count)[owner]
    return Candidates(
        boxes.astype(np.float32),
        generator.uniform(THRESHOLD + 0.01, 1, count).astype(np.float32),
        labels.astype(np.int32),
    )


def compare(count: int, classes: int) -> list[object]:
    found = clustered(count, classes)
    tensors = [torch.from_numpy(array) for array in found]
    xywh = np.hstack([found.boxes[:, :2], found.boxes[:, 2:] - found.boxes[:, :2]]).astype(np.float64)
    rivals = {
        "ours": lambda _: suppress(found, THRESHOLD, IOU).scores,
        "torchvision": lambda _: batched_nms(*tensors, IOU),
        "OpenCV": lambda _: cv2.dnn.NMSBoxesBatched(xywh, found.scores, found.labels, THRESHOLD, IOU),
    }
    kept = [len(rival(0)) for rival in rivals.values()]
    if max(kept) - min(kept) > count / 1000:
        raise SystemExit(f"The three disagree: they keep {kept}.")
    ours, *peers = interleaved(rivals, max(5, 30_000 // count)).values()
    return [count, classes, ours, *peers, min(peers) / ours]


if __name__ == "__main__":
    rows = [compare(count, classes) for classes in (80, 1) for count in (100, 576, 5000, 20_000)]
    show(("boxes", "classes", "ours ms", "torchvision ms", "OpenCV ms", "ratio"), rows, 3)
