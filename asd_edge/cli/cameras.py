"""From the command line and the configuration's `[[camera]]` tables to each camera's source and settings."""

import math
import re
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace

from asd_runtime.bundle.columns import checked_threshold
from asd_runtime.cameras import sources
from asd_runtime.cameras.camera import CameraSettings
from asd_runtime.cameras.frames import Source
from asd_runtime.common import limits
from asd_runtime.common.errors import AsdError
from asd_runtime.common.names import clean_name, split_names
from asd_runtime.inference.layout import parse_tiles
from asd_runtime.inference.watch import DEFAULT_MAX_STALE_SECONDS
from asd_runtime.pictures.geometry import Crop
from asd_runtime.tracking.alerts import parse_rule
from asd_runtime.tracking.counters import Counter, parse_counter


@dataclass(frozen=True)
class CameraArguments:
    """The options that concern a camera, as they were typed."""

    name: str | None = None
    only: Sequence[str] = ()
    threshold: float | None = None
    crop: str | None = None
    tiles: str | None = None
    line: Sequence[str] = ()
    zone: Sequence[str] = ()
    dwell: Sequence[str] = ()
    max_inside: Sequence[str] = ()
    blur: Sequence[str] = ()
    fps: float | None = None
    frame_size: tuple[int, int] | None = None
    max_stale: float = DEFAULT_MAX_STALE_SECONDS


def wanted_cameras(
    opened: Sequence[tuple[Source, CameraArguments]], shared: CameraArguments, typed: Container[str]
) -> list[tuple[Source, CameraSettings]]:
    """Each source with its settings: its own options over the `shared` ones, unless those were `typed` as arguments."""
    shared_counters = _counters(shared)
    for counter, position in shared_counters:
        if position is not None and not 0 <= position < len(opened):
            raise AsdError(f"{counter.name} is for source {position}", f"There are {len(opened)}, numbered from 0.")

    wanted = []
    for index, (source, own) in enumerate(opened):
        for option in ("threshold", "crop", "tiles", "fps", "frame_size"):
            if getattr(own, option) is None or option in typed:
                own = replace(own, **{option: getattr(shared, option)})
        own = replace(own, dwell=(*shared.dwell, *own.dwell), max_inside=(*shared.max_inside, *own.max_inside))
        own = replace(own, blur=(*shared.blur, *own.blur))
        if own.frame_size and math.prod(own.frame_size) > limits.LARGE_PICTURE_PIXELS:
            raise AsdError("That frame size is larger than any video", "Give one such as 1280x720.")
        source.most_rate, source.frame_size = own.fps, own.frame_size
        if "only" in typed:
            own = replace(own, only=())
        own = replace(own, max_stale=shared.max_stale)
        counters = [counter for counter, position in shared_counters if position in (None, index)]
        wanted.append((source, _settings(own, counters)))
    return wanted


def open_camera(text: str) -> Source:
    """A number is a camera here, even if there is a file of that name."""
    return sources.camera(int(text)) if text.isdecimal() else sources.open_source(text)


def _settings(options: CameraArguments, shared_counters: Sequence[Counter]) -> CameraSettings:
    own_counters = _counters(options)
    if any(position is not None for _, position in own_counters):
        raise AsdError("A counter in a [[camera]] table is for that camera", "Leave out its @SOURCE.")
    return CameraSettings(
        name=None if options.name is None else clean_name(options.name),
        classes=tuple(split_names(options.only)) or None,
        threshold=None if options.threshold is None else checked_threshold(options.threshold),
        crop=_crop(options.crop) if options.crop else None,
        tiles=parse_tiles(options.tiles or "auto"),
        counters=(*shared_counters, *(counter for counter, _ in own_counters)),
        max_stale_seconds=options.max_stale,
        rules=(
            *(parse_rule("dwell", text) for text in options.dwell),
            *(parse_rule("max-inside", text) for text in options.max_inside),
        ),
        blur=tuple(split_names(options.blur)),
    )


def _counters(options: CameraArguments) -> list[tuple[Counter, int | None]]:
    lines = [parse_counter("line", text) for text in options.line]
    return lines + [parse_counter("zone", text) for text in options.zone]


def _crop(text: str) -> Crop:
    if not re.fullmatch(r"\s*\d+(\s*[, ]\s*\d+){3}\s*", text):
        raise AsdError(f"Cannot read the crop {text!r}", "Give X,Y,W,H in whole pixels, as in 640,0,640,360.")
    return Crop(*map(int, re.findall(r"\d+", text)))
