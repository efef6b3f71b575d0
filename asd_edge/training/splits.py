"""Which classes are seen, few-shot and unseen, and the pictures that each stage may use."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from asd_edge.datasets import Dataset, Sample, sample_shots
from asd_edge.datasets.parsing import parse_json
from asd_runtime.common.errors import AsdError
from asd_runtime.common.names import clean_name, split_names, synonym_key


@dataclass(frozen=True)
class ClassSplit:
    few_shot: tuple[str, ...] = ()
    unseen: tuple[str, ...] = ()
    seen: tuple[str, ...] | None = None  # None: every other class of the base dataset.

    @property
    def novel(self) -> tuple[str, ...]:
        return self.few_shot + self.unseen

    def seen_in(self, dataset: Dataset) -> tuple[str, ...]:
        """The seen classes' names. A name that the dataset lacks is refused: a misspelt novel class would leak."""
        spelt = {synonym_key(name): name for name in dataset.names}
        for name in (*self.novel, *(self.seen or ())):
            dataset.label(spelt.get(synonym_key(name), name))
        novel = set(map(synonym_key, self.novel))
        wanted = spelt if self.seen is None else set(map(synonym_key, self.seen))
        if not (seen := tuple(name for key, name in spelt.items() if key in wanted and key not in novel)):
            raise AsdError("The class split leaves no seen class", "Make at least one class seen.")
        return seen


def _names(text: str) -> tuple[str, ...]:
    return tuple(split_names([text]))


# The paper does not say which 8 of its 15 novel classes are few-shot. These alternate in COCO's order.
_COCO_15 = _names(
    "airplane, train, parking meter, cat, bear, suitcase, frisbee, snowboard, fork, sandwich, hot dog, toilet, mouse, "
    "toaster, hair drier"
)
SPLITS = {
    "coco-65-15": ClassSplit(few_shot=_COCO_15),
    "coco-65-8-7": ClassSplit(few_shot=_COCO_15[::2], unseen=_COCO_15[1::2]),
    "coco-48-17": ClassSplit(
        unseen=_names(
            "airplane, bus, cake, cat, couch, cow, cup, dog, elephant, keyboard, knife, scissors, sink, skateboard, "
            "snowboard, tie, umbrella"
        ),
        seen=_names(
            "apple, backpack, banana, bear, bed, bench, bicycle, bird, boat, book, bottle, bowl, broccoli, car, "
            "carrot, chair, clock, donut, fork, frisbee, giraffe, handbag, horse, kite, laptop, microwave, motorcycle, "
            "mouse, orange, oven, person, pizza, refrigerator, remote, sandwich, sheep, skis, spoon, suitcase, "
            "surfboard, toaster, toilet, toothbrush, train, truck, tv, vase, zebra"
        ),
    ),
    "coco-to-voc": ClassSplit(
        few_shot=_names(
            "aeroplane, bicycle, bird, boat, bottle, bus, car, cat, chair, cow, diningtable, dog, horse, motorbike, "
            "person, pottedplant, sheep, sofa, train, tvmonitor"
        )
    ),
    "voc-15-5": ClassSplit(few_shot=_names("bird, bus, cow, motorbike, sofa")),
}


def read_split(name: str) -> ClassSplit:
    if name in SPLITS:
        return SPLITS[name]
    if not Path(name).is_file():
        raise AsdError(f"There is no class split {name!r}", f"Give a JSON file or one of: {', '.join(SPLITS)}.")
    typed = parse_json(Path(name), dict[str, list[str]], "class split")
    groups = {group: tuple(map(clean_name, names)) for group, names in typed.items()}
    if unknown := groups.keys() - {"seen", "few_shot", "unseen"}:
        raise AsdError(f"{name} has the unknown key {min(unknown)!r}", "Use seen, few_shot and unseen.")
    keys = [synonym_key(entry) for group in groups.values() for entry in group]
    if twice := next((key for key in keys if keys.count(key) > 1), None):
        raise AsdError(f"{name} lists {twice!r} twice", "Put each class in one group.")
    return ClassSplit(**groups)


def relabelled(dataset: Dataset, names: Sequence[str]) -> Dataset:
    """The dataset with `names` as its classes. Boxes of any other class become background."""
    index = {synonym_key(name): label for label, name in enumerate(names)}
    new = np.array([index.get(synonym_key(name), -1) for name in dataset.names], np.int64)
    samples = (replace(s, labels=new[s.labels]).keeping(new[s.labels] >= 0) for s in dataset.samples)
    return Dataset(dataset.format, tuple(names), tuple(samples))


def without(dataset: Dataset, names: Sequence[str]) -> Dataset:
    """Drop every picture that shows one of these classes, even as a crowd or a difficult object."""
    present = relabelled(dataset, names).samples
    return replace(dataset, samples=tuple(s for s, p in zip(dataset.samples, present, strict=True) if not len(p.boxes)))


def few_shot_samples(dataset: Dataset, labels: Sequence[int], shots: int | None, seed: int) -> list[Sample]:
    """Pictures with `shots` boxes of each class in `labels`. Those classes' other boxes in them are ignored."""
    chosen: dict[int, list[int]] = {}
    for label in labels:
        picked = sample_shots(dataset, label, shots, seed)
        if (count := sum(map(len, picked.values()))) < (shots or 1):
            raise AsdError(f"The dataset has {count} usable boxes of {dataset.names[label]!r}", "Lower --shots.")
        for index, boxes in picked.items():
            chosen.setdefault(index, []).extend(boxes)
    samples = []
    for index, counted in sorted(chosen.items()):
        sample = dataset.samples[index]
        ignored = sample.ignored | np.isin(sample.labels, labels)
        ignored[counted] = False
        samples.append(replace(sample, ignored=ignored))
    return samples
