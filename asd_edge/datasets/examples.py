"""Examples for teaching, from a dataset."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import replace
from logging import getLogger
from pathlib import Path

import numpy as np

from asd_edge.datasets.model import Dataset
from asd_edge.datasets.reading import read_dataset
from asd_edge.datasets.shots import sample_shots
from asd_runtime.classes.teaching.examples import Example, Marks, box_array, digests_of
from asd_runtime.common import limits
from asd_runtime.common.errors import AsdError
from asd_runtime.common.names import distinct, name_key, synonym_key
from asd_runtime.pictures.geometry import iou
from asd_runtime.pictures.reading import readable_pictures

log = getLogger(__name__)

_MOST_COMPARED = 10 * limits.PICTURES_PER_CLASS  # labelled pictures, each of which has to be decoded


def examples_of(dataset: Dataset, name: str, shots: int | None = None, seed: int = 0) -> list[Example]:
    """`shots` objects of a class. Its boxes that were not chosen are ignored, so that they are not background."""
    return examples_by_class(dataset, [name], shots, seed)[name]


def examples_by_class(
    dataset: Dataset, names: Sequence[str], shots: int | None = None, seed: int = 0, label: str | None = None
) -> dict[str, list[Example]]:
    """As `examples_of`, for each of the names or, with none, for every class that the dataset shows.

    `label` is what the dataset calls the one class in `names`.
    """
    if label and name_key(label) != name_key(names[0]):
        # The class may be wider than the label, so the labels no longer say that nothing else is of it.
        return {names[0]: [replace(each, complete=False) for each in examples_of(dataset, label, shots, seed)]}
    if dataset.format == "photos":
        chosen = _photos_by_class(dataset, names, shots, seed)
    else:
        shown = sorted({label for sample in dataset.samples for label in sample.labels[~sample.ignored].tolist()})
        labels = {name: _label_for(dataset, name, is_alone=len(names) == 1) for name in names}
        labels = labels or {dataset.names[label]: label for label in shown}
        chosen = {name: _boxed_examples(dataset, label, shots, seed) for name, label in labels.items()}
    if not chosen or not all(chosen.values()):
        lacking = next((f" of {name!r}" for name, examples in chosen.items() if not examples), "")
        raise AsdError(f"The dataset has no box{lacking}", "Try another --split.")
    return _readable(chosen)


def _photos_by_class(dataset: Dataset, names: Sequence[str], shots: int | None, seed: int) -> dict[str, list[Example]]:
    """A folder per class is a common layout, and the other folders are then other things."""
    folders = distinct(sample.path.parent.name for sample in dataset.samples)
    if not names and len(folders) < 2:
        raise AsdError("Plain photos do not say what they show", "Give the class's name, or a folder for each class.")
    chosen = {}
    for name in names or folders:
        photos = [sample for sample in dataset.samples if name_key(sample.path.parent.name) == name_key(name)]
        if not photos and len(names) > 1:
            raise AsdError(f"There is no folder of photos called {name!r}", "Give each class a folder of its own.")
        photos = photos or list(dataset.samples)
        random.Random(seed).shuffle(photos)
        chosen[name] = [Example(sample.path, whole=True) for sample in photos[:shots]]
    return chosen


def _label_for(dataset: Dataset, name: str, *, is_alone: bool) -> int:
    try:
        return dataset.label(name)
    except AsdError as error:
        if not is_alone:
            raise
        if len(dataset.names) != 1:
            raise AsdError(error.cause, f"{error.cure} Give one to --label.") from error
    log.info("Learning %r from the dataset's only class, %r.", name, dataset.names[0])
    return 0


def _boxed_examples(dataset: Dataset, label: int, shots: int | None, seed: int) -> list[Example]:
    examples = []
    for index, chosen in sample_shots(dataset, label, shots, seed).items():
        sample = dataset.samples[index]
        unchosen = np.setdiff1d(np.flatnonzero(sample.labels == label), chosen)
        other_labels = sorted(set(sample.labels.tolist()) - {label})
        others = {dataset.names[other]: sample.boxes[sample.labels == other] for other in other_labels}
        boxes, ignore = sample.boxes[chosen], sample.boxes[unchosen]
        examples.append(Example(sample.path, boxes, ignore=ignore, others=others, complete=True))
    return examples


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
    return _readable({name: [Example(sample.path) for sample in chosen]})[name]


def _labels_of_taught_objects(dataset: Dataset, taught: Mapping[str, Marks]) -> set[int]:
    """The dataset's labels for the very objects that taught the class."""
    labels: set[int] = set()
    labelled = {sample.path: sample for sample in dataset.samples if len(sample.labels)}
    if not taught or not labelled or len(labelled) > _MOST_COMPARED:
        return labels
    for path, picture in readable_pictures(labelled):
        for marks in (taught[digest] for digest in digests_of(picture) & taught.keys()):
            sample = labelled[path]
            boxes = sample.boxes / np.tile((sample.width, sample.height), 2)
            is_taught = iou(boxes, box_array(marks.boxes)).max(axis=1, initial=0) > 0.9
            labels.update(sample.labels[is_taught].tolist())
    return labels


def _readable(by_class: dict[str, list[Example]]) -> dict[str, list[Example]]:
    """A file that is cut off passes for a picture until it is decoded."""
    if max(map(len, by_class.values())) > limits.PICTURES_PER_CLASS:  # They will be refused, so none is read.
        return by_class
    paths = dict.fromkeys(Path(str(example.image)) for examples in by_class.values() for example in examples)
    readable = {path for path, _ in readable_pictures(paths)}
    return {name: [each for each in examples if each.image in readable] for name, examples in by_class.items()}
