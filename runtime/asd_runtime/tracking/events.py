"""Things that happen to a track."""

from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Event:
    event: Literal["appear", "leave", "cross"]
    source: str
    time: float
    track: int
    name: str
    box: tuple[float, ...]
    counter: str | None = None  # the line or zone that was crossed
    direction: str | None = None

    def record(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value is not None}
