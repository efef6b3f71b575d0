"""Examples for teaching, from a dataset."""

import random
from pathlib import Path

import numpy as np

from asd_edge.datasets.model import Dataset
from asd_edge.datasets.reading import read_dataset
from asd_edge.datasets.shots import sample_shots
from asd_runtime.errors import AsdError
from asd_runtime.names import name_key
from asd_runtime.teaching.examples import Example


def examples_of(dataset: Dataset, name: str, shots: int | None = None, seed: int = 0) -> list[Example]:
    """`shots` objects of a class. Its boxes that were not chosen are ignored, so that they are not background."""
    if dataset.format == "photos":
        # A folder per class is a common layout, and the other folders are then other things.
        photos = [s for s in dataset.samples if name_key(s.path.parent.name) == name_key(name)] or list(dataset.samples)
        random.Random(seed).shuffle(photos)
        return [Example(sample.path, whole=True) for sample in photos[:shots]]
    try:
        label = dataset.label(name)
    except AsdError as error:
        raise AsdError(error.cause, f"{error.cure} Give one to --label.") from error
    examples = []
    for index, chosen in sample_shots(dataset, label, shots, seed).items():
        sample = dataset.samples[index]
        others = np.setdiff1d(np.flatnonzero(sample.labels == label), chosen)
        examples.append(Example(sample.path, sample.boxes[chosen], ignore=sample.boxes[others]))
    if not examples:
        raise AsdError(f"The dataset has no box of {name!r}", "Try another --split.")
    return examples


def counter_examples_in(path: Path, name: str) -> list[Example]:
    """The pictures at `path`, but for any that are labelled as showing the class."""
    dataset = read_dataset(path)
    own = [label for label, known in enumerate(dataset.names) if name_key(known) == name_key(name)]
    return [Example(sample.path) for sample in dataset.samples if not np.isin(sample.labels, own).any()]
