"""What a run of `asd-edge` was asked for, beside its cameras, and where it therefore shows its results."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from asd_runtime.cameras.frames import Source
from asd_runtime.cameras.recordings import Recordings
from asd_runtime.common.home import default_totals
from asd_runtime.inference.layout import Tiles
from asd_runtime.outputs.snapshots import DEFAULT_MEGABYTES
from asd_runtime.outputs.window import can_open_window

STANDARD_OUTPUT = Path("-")


@dataclass(frozen=True)
class RunSettings:
    """What all of a run's cameras share."""

    add_classes: Sequence[str] = ()
    only: Sequence[str] | None = None
    threshold: float | None = None  # for posted pictures; each camera's is in its own settings
    tiles: Tiles = "auto"  # likewise
    max_frames: int | None = None
    start_time: float | None = None  # of recordings, in UTC epoch seconds
    totals: Path | None = None
    reset_totals: bool = False
    jsonl: Path | None = None
    save: Path | None = None
    snapshots: Path | None = None
    snapshots_mb: float = DEFAULT_MEGABYTES
    headless: bool = False
    serve: str | None = None
    token: str | None = None
    teach_unblurred: bool = False
    mqtt: str | None = None
    no_discovery: bool = False
    webhook: str | None = None

    @property
    def is_service(self) -> bool:
        return bool(self.serve or self.mqtt or self.webhook)

    def totals_path(self, sources: Sequence[Source]) -> Path | None:
        """A lone clip with no clock is only being tried out, so nothing of it is kept unless a place is given."""
        is_kept = self.start_time is not None or any(source.live or is_series(source) for source in sources)
        return self.totals or (default_totals() if is_kept else None)


@dataclass(frozen=True)
class Showing:
    """With no output asked for, results go to a window, the page or standard output."""

    window: bool
    page: bool
    jsonl: Path | None
    asked: bool

    @classmethod
    def choose(cls, settings: RunSettings, *, live: bool, has_extra: bool, is_survey: bool) -> "Showing":
        """A survey counts a series of recordings, and what it is run for is the report."""
        asked = bool(settings.jsonl or settings.save or settings.is_service or has_extra or is_survey)
        window = not (settings.headless or settings.serve or is_survey) and can_open_window()
        page = bool(settings.serve) or (live and not (asked or window or settings.headless))
        jsonl = settings.jsonl if asked or window or page else STANDARD_OUTPUT
        return cls(window, page, jsonl, asked)


def is_series(source: Source) -> bool:
    return isinstance(source, Recordings) and source.is_series
