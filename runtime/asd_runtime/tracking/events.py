"""What happens to tracks, and when."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple


class Instant(NamedTuple):
    """One frame's time, in seconds, on each of three clocks."""

    time: float  # as results show it
    clock: float  # one that never runs backwards
    utc: float
    duration: float = 0.0  # for which the frame stands, where that is known


@dataclass(frozen=True)
class Event:
    """Something that happened to a track."""

    event: Literal["appear", "leave", "cross", "alert"]
    source: str
    time: float
    track: int
    name: str
    box: tuple[float, ...]
    counter: str | None = None  # the line or zone that was crossed, or the zone of an alert
    direction: str | None = None
    seconds: float | None = None  # in the zone, for an exit or a dwell alert
    # Of an alert:
    rule: Literal["dwell", "max-inside"] | None = None
    inside: int | None = None
    at: str | None = None  # its date and time, in ISO 8601
    id: str | None = None  # the same whenever it is delivered again
    snapshot: str | None = None  # its picture's name

    def record(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value is not None}
