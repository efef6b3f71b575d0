"""Examples for teaching, from a dataset."""

import random
from collections.abc import Mapping
from logging import getLogger
from pathlib import Path

import numpy as np

from asd_edge.datasets.model import Dataset
from asd_edge.datasets.reading import read_dataset
from asd_edge.datasets.shots import sample_shots
from asd_runtime.classes.teaching.examples import Example, Marks, StoredExample, box_array
from asd_runtime.common import limits
from asd_runtime.common.errors import AsdError
from asd_runtime.common.names import name_key, synonym_key
from asd_runtime.pictures.geometry import iou
from asd_runtime.pictures.reading import readable_pictures

log = getLogger(__name__)

_MOST_COMPARED = 10 * limits.PICTURES_PER_CLASS  # labelled pictures, each of which has to be decoded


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


def counter_examples_in(path: Path, name: str, taught: Mapping[str, Marks]) -> list[Example]:
    """The pictures at `path`, but for any that are labelled as showing the class, under whatever name.

    `taught` has the marks of the pictures that the class was taught from, by their digests.
    """
    dataset = read_dataset(path)
    own = {label for label, known in enumerate(dataset.names) if synonym_key(known) == synonym_key(name)}
    own |= _labels_of_taught_objects(dataset, taught)
    # As with examples, a dataset's only class is taken for the one meant, if that leaves any picture.
    if len(dataset.names) == 1 and not all(len(sample.labels) for sample in dataset.samples):
        own = {0}
    chosen = [sample for sample in dataset.samples if own.isdisjoint(sample.labels.tolist())]
    if not chosen:
        raise AsdError(f"Every picture in {path} is labelled as showing {name!r}", "Give pictures with none in them.")
    if left_out := len(dataset.samples) - len(chosen):
        labels = ", ".join(repr(dataset.names[label]) for label in sorted(own))
        log.info("%d pictures are labelled as showing %s, so they are not counter-examples.", left_out, labels)
    return _readable([Example(sample.path) for sample in chosen])


def _labels_of_taught_objects(dataset: Dataset, taught: Mapping[str, Marks]) -> set[int]:
    """The dataset's labels for the very objects that taught the class."""
    labels: set[int] = set()
    labelled = {sample.path: sample for sample in dataset.samples if len(sample.labels)}
    if not taught or not labelled or len(labelled) > _MOST_COMPARED:
        return labels
    for path, picture in readable_pictures(labelled):
        if marks := taught.get(StoredExample.of(Example(picture), 0).digest):
            sample = labelled[path]
            boxes = sample.boxes / np.tile((sample.width, sample.height), 2)
            is_taught = iou(boxes, box_array(marks.boxes)).max(axis=1, initial=0) > 0.9
            labels.update(sample.labels[is_taught].tolist())
    return labels


def _readable(examples: list[Example]) -> list[Example]:
    """A file that is cut off passes for a picture until it is decoded."""
    if len(examples) > limits.PICTURES_PER_CLASS:  # They will be refused, so none is read.
        return examples
    readable = {path for path, _ in readable_pictures(Path(str(example.image)) for example in examples)}
    return [example for example in examples if example.image in readable]
