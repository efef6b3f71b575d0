"""Examples for teaching, from a dataset."""

import random
from logging import getLogger
from pathlib import Path

import numpy as np

from asd_edge.datasets.model import Dataset
from asd_edge.datasets.reading import read_dataset
from asd_edge.datasets.shots import sample_shots
from asd_runtime.classes.teaching.examples import Example
from asd_runtime.common import limits
from asd_runtime.common.errors import AsdError
from asd_runtime.common.names import name_key
from asd_runtime.pictures.reading import readable_pictures

log = getLogger(__name__)


def examples_of(dataset: Dataset, name: str, shots: int | None = None, seed: int = 0) -> list[Example]:
    """`shots` objects of a class. Its boxes that were not chosen are ignored, so that they are not background."""
    if dataset.format == "photos":
        # A folder per class is a common layout, and the other folders are then other things.
        photos = [s for s in dataset.samples if name_key(s.path.parent.name) == name_key(name)] or list(dataset.samples)
        random.Random(seed).shuffle(photos)
        return _readable([Example(sample.path, whole=True) for sample in photos[:shots]])
    try:
        label = dataset.label(name)
    except AsdError as error:
        if len(dataset.names) != 1:
            raise AsdError(error.cause, f"{error.cure} Give one to --label.") from error
        label = 0
        log.info("Learning %r from the dataset's only class, %r.", name, dataset.names[0])
    examples = []
    for index, chosen in sample_shots(dataset, label, shots, seed).items():
        sample = dataset.samples[index]
        others = np.setdiff1d(np.flatnonzero(sample.labels == label), chosen)
        examples.append(Example(sample.path, sample.boxes[chosen], ignore=sample.boxes[others]))
    if not examples:
        raise AsdError(f"The dataset has no box of {name!r}", "Try another --split.")
    return _readable(examples)


def counter_examples_in(path: Path, name: str) -> list[Example]:
    """The pictures at `path`, but for any that are labelled as showing the class."""
    dataset = read_dataset(path)
    own = [label for label, known in enumerate(dataset.names) if name_key(known) == name_key(name)]
    return _readable([Example(sample.path) for sample in dataset.samples if not np.isin(sample.labels, own).any()])


def _readable(examples: list[Example]) -> list[Example]:
    """A file that is cut off passes for a picture until it is decoded."""
    if len(examples) > limits.PICTURES_PER_CLASS:  # They will be refused, so none is read.
        return examples
    readable = {path for path, _ in readable_pictures(Path(str(example.image)) for example in examples)}
    return [example for example in examples if example.image in readable]
