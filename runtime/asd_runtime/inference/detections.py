"""What a detector finds in one picture."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from asd_runtime.bundle.columns import Kind
from asd_runtime.common.arrays import Array, Bgr, Floats
from asd_runtime.common.errors import AsdError
from asd_runtime.pictures import drawing
from asd_runtime.pictures.geometry import Crop
from asd_runtime.pictures.reading import Picture, to_bgr


class Names(list[str]):
    """A list of names. Compared with one name, it gives a mask, as in `found[found.names == "car"]`."""

    def __eq__(self, other: object) -> Any:
        return np.array([name == other for name in self], bool) if isinstance(other, str) else list(self) == other

    def __ne__(self, other: object) -> Any:
        return ~(self == other) if isinstance(other, str) else list(self) != other


@dataclass(frozen=True, eq=False)
class Detections:
    """One entry per box in each field, best first. Index it with a number, a slice or a mask."""

    xyxy: Floats  # [N, 4]: left, top, right, bottom in the picture's pixels
    confidence: Floats  # [N]
    class_id: Array  # [N]: positions in the detector's classes at the time
    names: list[str]
    kinds: list[Kind]
    track_id: Array | None = None  # [N], from a tracker; None for a still picture

    def __post_init__(self) -> None:
        object.__setattr__(self, "names", Names(self.names))
        lengths = {len(field) for field in (self.confidence, self.class_id, self.names, self.kinds)}
        if lengths != {len(self.xyxy)} or self.xyxy.shape[1:] != (4,):
            raise ValueError(f"Expected one entry per box of shape {self.xyxy.shape}, got {sorted(lengths)}")

    @classmethod
    def none(cls) -> "Detections":
        return cls(np.zeros((0, 4), np.float32), np.zeros(0, np.float32), np.zeros(0, np.int32), [], [])

    def __len__(self) -> int:
        return len(self.xyxy)

    def __getitem__(self, which: "int | slice | Array | list[int] | list[bool]") -> "Detections":
        rows = np.atleast_1d(np.arange(len(self))[which])
        return Detections(
            self.xyxy[rows],
            self.confidence[rows],
            self.class_id[rows],
            [self.names[row] for row in rows],
            [self.kinds[row] for row in rows],
            None if self.track_id is None else self.track_id[rows],
        )

    def draw(self, picture: Picture) -> Bgr:
        """A BGR copy of the picture, with the boxes and their labels."""
        image = to_bgr(picture).copy()
        drawing.draw(image, self.xyxy, self.names, self.figures())
        return image

    def figures(self) -> list[str]:
        """What follows each name in a label: its track, if it has one, and its score."""
        tracks = [""] * len(self) if self.track_id is None else [f"#{track} " for track in self.track_id.tolist()]
        return [f"{track}{score:.2f}" for track, score in zip(tracks, self.confidence.tolist(), strict=True)]

    def to_supervision(self) -> Any:
        """The same as a `supervision.Detections`, with the names under `class_name`."""
        try:
            import supervision
        except ImportError as error:
            raise AsdError("supervision is not installed", "Run: pip install supervision") from error
        fields = {"confidence": self.confidence, "class_id": self.class_id, "tracker_id": self.track_id}
        return supervision.Detections(self.xyxy, **fields, data={"class_name": np.array(self.names, str)})

    def records(self) -> list[dict[str, Any]]:
        """The boxes as they appear in JSON."""
        scores, boxes = self.confidence.astype(float).round(4).tolist(), self.xyxy.astype(float).round(1).tolist()
        rows = zip(self.names, scores, boxes, strict=True)
        records = [{"name": name, "score": score, "box": box} for name, score, box in rows]
        if self.track_id is not None:
            for record, track in zip(records, self.track_id.tolist(), strict=True):
                record["track"] = track
        return records


class Private(NamedTuple):
    """Every box that may be of a class which is to be blurred, whichever class won it."""

    boxes: Floats
    scores: Floats


@dataclass(frozen=True, eq=False)
class Observations:
    """What the network makes of a frame of video."""

    boxes: Detections  # weak ones too, which are below their class's threshold
    thresholds: Floats  # [N], of each box's class
    area: Crop  # the part of the frame that was looked at
    features: Floats | None = None  # [N, D], of each box's region, where the model has few enough to fetch them all
    computed_share: float = 1.0  # of the tokens that computing every view whole would take
    stale_seconds: float = 0.0  # how long the oldest change that was left out has waited
    tiles: tuple[Crop, ...] = ()
    private: Private | None = None

    @classmethod
    def none(cls, area: Crop) -> "Observations":
        return cls(Detections.none(), np.zeros(0, np.float32), area, computed_share=0)

    def detections(self) -> Detections:
        """The boxes that pass their thresholds."""
        return self.boxes[self.boxes.confidence >= self.thresholds]
