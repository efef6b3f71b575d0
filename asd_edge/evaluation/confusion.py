"""What a user would see at the thresholds in force: which objects are found, missed, or taken for another class."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from asd_edge.datasets import Sample
from asd_runtime.bundle.contract import Candidates
from asd_runtime.common.arrays import Array, Floats
from asd_runtime.pictures.geometry import areas, intersections, iou

_MATCH_IOU = 0.5


@dataclass(frozen=True, eq=False)
class Pairing:
    """An object, a detection, or one of each. Labels are the dataset's."""

    sample: Sample
    box: Floats
    true_label: int | None  # None: a false alarm
    found_label: int | None  # None: a miss
    score: float = 0

    @property
    def is_right(self) -> bool:
        return self.true_label == self.found_label


@dataclass(frozen=True, eq=False)
class Confusion:
    labels: Sequence[int]
    counts: Array  # [true class, found class]. The last row has false alarms, and the last column misses.
    errors: Sequence[Pairing]

    @classmethod
    def of(cls, found: Mapping[Sample, Candidates], labels: Sequence[int]) -> "Confusion":
        places: dict[int | None, int] = {label: place for place, label in enumerate([*labels, None])}
        counts, errors = np.zeros((len(places),) * 2, int), []
        for sample, detections in found.items():
            for pairing in pairings(sample.keeping(np.isin(sample.labels, labels)), detections):
                counts[places[pairing.true_label], places[pairing.found_label]] += 1
                errors += [] if pairing.is_right else [pairing]
        return cls(labels, counts, errors)

    def precision_and_recall(self, label: int) -> tuple[float | None, float | None]:
        """In percent. Each is None where there is nothing to take a share of."""
        place = self.labels.index(label)
        right, found, true = (
            int(self.counts[place, place]),
            int(self.counts[:, place].sum()),
            int(self.counts[place].sum()),
        )
        return 100 * right / found if found else None, 100 * right / true if true else None

    @property
    def wrong_class_share(self) -> float:
        """Of all objects, in percent."""
        among_classes = self.counts[:-1, :-1]
        return 100 * int(among_classes.sum() - among_classes.trace()) / max(int(self.counts[:-1].sum()), 1)


def pairings(sample: Sample, found: Candidates) -> Iterator[Pairing]:
    """Detections, best first, take the objects of their own class. Those left over then take any other."""
    overlaps, is_free = iou(found.boxes, sample.boxes), ~sample.ignored
    is_own = found.labels[:, None] == sample.labels
    taken: dict[int, int] = {}
    for allowed in (is_own, ~is_own):
        for row in np.flatnonzero(((overlaps >= _MATCH_IOU) & allowed).any(axis=1)).tolist():
            usable = overlaps[row] * allowed[row] * is_free
            if row not in taken and usable.max() >= _MATCH_IOU:
                taken[row] = int(usable.argmax())
                is_free[taken[row]] = False

    # An ignored box may be a crowd, so what lies mostly inside one of its class is neither right nor wrong.
    is_inside = intersections(found.boxes, sample.boxes) >= _MATCH_IOU * areas(found.boxes)[:, None]
    is_excused = (is_inside & is_own & sample.ignored).any(axis=1)
    for row, (box, score, label) in enumerate(
        zip(found.boxes, found.scores.tolist(), found.labels.tolist(), strict=True)
    ):
        if row in taken or not is_excused[row]:
            yield Pairing(sample, box, int(sample.labels[taken[row]]) if row in taken else None, label, score)
    for missed in np.flatnonzero(is_free):
        yield Pairing(sample, sample.boxes[missed], int(sample.labels[missed]), None)
