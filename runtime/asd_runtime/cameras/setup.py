"""Making a run's cameras: naming them, and finding the totals that each had."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from logging import getLogger

from asd_runtime.cameras.camera import Camera, CameraSettings
from asd_runtime.cameras.frames import Source
from asd_runtime.cameras.recordings import Recordings
from asd_runtime.common.errors import AsdError
from asd_runtime.tracking.counting import Counting
from asd_runtime.tracking.migration import first_release_name, migrated_name
from asd_runtime.tracking.totals import Totals
from asd_runtime.tracking.totals_file import TotalsFile

log = getLogger(__name__)

_MOST_TILES_IN_ALL, _LEAST_TILES_EACH = 48, 4  # These bound the memory that `auto` spends on caches.


def make_cameras(wanted: Sequence[tuple[Source, CameraSettings]], totals: TotalsFile | None) -> list[Camera]:
    """A camera for each source. Each source takes its camera's name, which no other has."""
    sources = [source for source, _ in wanted]
    own_names = _numbered([source.name for source in sources])
    released_names = _numbered([first_release_name(s.address) if s.address else s.name for s in sources])
    names = [settings.name or own for (_, settings), own in zip(wanted, own_names, strict=True)]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise AsdError(f"Two cameras are called {repeated[0]!r}", "Give each its own name.")

    most_tiles = max(_LEAST_TILES_EACH, _MOST_TILES_IN_ALL // max(len(wanted), 1))
    cameras, track_ids = [], itertools.count(1)
    for (source, settings), name, own, released in zip(wanted, tuple(names), own_names, released_names, strict=True):
        if totals and totals.exists():
            with totals.writing() as stored:
                for earlier in {own, migrated_name(released)} - set(names):
                    stored.rename_source(earlier, name)
                if isinstance(source, Recordings) and not settings.name:
                    name = _name_when_counted(source, stored, names) or name
        source.name = name
        if source.still and settings.counters:
            log.warning("%s has still pictures, in which lines and zones count nothing.", name)
        settings = replace(settings, most_tiles=min(settings.most_tiles, most_tiles))
        cameras.append(Camera(source, settings, Counting(name, settings.counters, totals, settings.rules), track_ids))
    _check_rules(cameras)
    return cameras


def _check_rules(cameras: Sequence[Camera]) -> None:
    """A rule that is given for all cameras needs its zone in one of them."""
    zones = {camera: [each.name for each in camera.counting.counters() if each.kind == "zone"] for camera in cameras}
    for rule in {rule for camera in cameras for rule in camera.settings.rules}:
        known = [zone for camera in cameras if rule in camera.settings.rules for zone in zones[camera]]
        if rule.zone not in known:
            cure = f"The zones are {', '.join(map(repr, known))}." if known else "Give one with --zone, or draw it."
            raise AsdError(f"The {rule.kind} rule is for the zone {rule.zone!r}, and there is none", cure)


def _name_when_counted(source: Recordings, stored: Totals, taken: list[str]) -> str | None:
    """Files that are given by another path are still the same camera's, and must not be counted twice."""
    name = stored.source_of(part.key for part in source.parts)
    if not name or name in taken:
        return None
    log.info("%s was counted before as %s, and keeps that name.", source.name, name)
    taken.append(name)
    return name


def _numbered(names: list[str]) -> list[str]:
    """Two sources may differ only in their passwords."""
    repeats = [names[:index].count(name) for index, name in enumerate(names)]
    return [f"{name} #{count + 1}" if count else name for name, count in zip(names, repeats, strict=True)]
