"""Choosing a few boxes of a class, by seed."""

import random
from collections import defaultdict

import numpy as np

from asd_edge.datasets.model import Dataset
from asd_runtime.common.arrays import Array


def sample_shots(dataset: Dataset, label: int, shots: int | None, seed: int = 0) -> dict[int, Array]:
    """For each chosen picture's index, the indices of its chosen boxes. A seed's first 5 shots are among its 10."""
    boxes = [(index, box) for index, sample in enumerate(dataset.samples) for box in sample.targets(label)]
    random.Random(f"{seed} {dataset.names[label]}").shuffle(boxes)
    chosen = defaultdict(list)
    for index, box in sorted(boxes[:shots]):
        chosen[index].append(box)
    return {index: np.array(boxes) for index, boxes in chosen.items()}
