"""Whether another class's objects are certainly not this one's, or the two are the same or one contains the other."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np

from asd_runtime.bundle.columns import Column
from asd_runtime.classes.teaching.bank import Bank
from asd_runtime.classes.teaching.examples import Marks, box_array
from asd_runtime.classes.teaching.fitting import recall_of
from asd_runtime.common.arrays import Floats, unit_rows
from asd_runtime.common.names import synonym_key
from asd_runtime.pictures.geometry import iou

_SAME_BOX_IOU, _SAME_REGION_COSINE = 0.8, 0.995
_MOSTLY = 0.5
_AS_WELL = 0.8  # of a name's recall on its own objects
# The share of objects whose nearest is of the other class, from which on the two cannot be told apart.
_MIXED = 0.35
_MORE_GENERAL, _AKIN = 0.06, 0.72  # cosines of columns


@dataclass(frozen=True, eq=False)
class Shown:
    """A class as its objects show it."""

    name: str
    exemplars: Floats
    name_column: Column | None = None


class Relation(NamedTuple):
    """Of one class to another. With both, they are the same."""

    within: bool = False
    contains: bool = False

    def __or__(self, other: "Relation") -> "Relation":
        return Relation(self.within or other.within, self.contains or other.contains)


def by_labels(marks: Sequence[Marks]) -> dict[str, Relation]:
    """What a class's examples settle about the other names in them.

    Objects that carry both labels relate two classes. Where every object of this class is labelled, another's boxes
    that lack that label set the two apart.
    """
    objects, shared, totals, apart = 0, Counter[str](), Counter[str](), set[str]()
    for each in marks:
        own = box_array(each.boxes + each.ignore)
        objects += len(own)
        is_shared = iou(box_array([box for _, box in each.others]), own).max(axis=1, initial=0) >= _SAME_BOX_IOU
        names = [name for name, _ in each.others]
        totals.update(names)
        shared.update(compress(names, is_shared))
        apart.update(names if each.complete else ())
    relations = {
        name: Relation(shared[name] >= _MOSTLY * objects, shared[name] >= _MOSTLY * totals[name]) for name in totals
    }
    return {name: relation for name, relation in relations.items() if any(relation) or name in apart}


def by_looks(own: Shown, other: Shown, bank: Bank, threshold: float) -> Relation:
    """What follows from the two classes' objects and names."""
    if synonym_key(own.name) == synonym_key(other.name):
        return Relation(True, True)
    is_same_object = bank.directions(own.exemplars) @ bank.directions(other.exemplars).T >= _SAME_REGION_COSINE
    taught_as_both = Relation(*(bool(is_same_object.any(axis=axis).mean() >= _MOSTLY) for axis in (1, 0)))
    if not own.name_column or not other.name_column:
        return taught_as_both

    finds_other, is_found = name_finds(own, other.exemplars, threshold), name_finds(other, own.exemplars, threshold)
    if finds_other and is_found and _mixing(own.exemplars, other.exemplars, bank) >= _MIXED:
        return Relation(True, True)
    within = is_found and _may_cover(other.name_column, own.name_column, bank)
    return taught_as_both | Relation(within, finds_other and _may_cover(own.name_column, other.name_column, bank))


def _may_cover(general: Column, specific: Column, bank: Bank) -> bool:
    """Whether one name is the more general, and is either very general or akin to the other."""
    first, second, generic = unit_rows(np.array([general.weights, specific.weights, bank.generic.weights]))
    return bool((first - second) @ generic >= _MORE_GENERAL and max(first @ second, first @ generic) >= _AKIN)


def name_finds(shown: Shown, objects: Floats, threshold: float) -> bool:
    """Whether a class's name finds these objects, and about as well as its own."""
    if not shown.name_column:
        return False
    on_own = recall_of(shown.name_column, shown.exemplars, threshold)
    return recall_of(shown.name_column, objects, threshold) >= max(_MOSTLY, _AS_WELL * on_own)


def _mixing(first: Floats, second: Floats, bank: Bank) -> float:
    """Taken over as many of each. With too few to say, it is 0."""
    count = min(len(first), len(second))
    if count < 3:
        return 0
    directions = unit_rows(bank.whitened(np.vstack([first[:count], second[:count]]))[:, :-1])
    cosines = directions @ directions.T
    np.fill_diagonal(cosines, -1)
    return float(np.mean(cosines.argmax(axis=1) // count != np.arange(2 * count) // count))
