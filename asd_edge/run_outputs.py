"""Opening the outputs that a run's settings ask for."""

import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

from asd_edge.run_settings import STANDARD_OUTPUT, RunSettings, Showing
from asd_runtime.cameras.camera import Camera
from asd_runtime.cameras.frames import Output
from asd_runtime.common.home import data_folder
from asd_runtime.outputs.counts import Counts
from asd_runtime.outputs.jsonl import JsonLines
from asd_runtime.outputs.saving import Saver
from asd_runtime.outputs.snapshots import Snapshots
from asd_runtime.outputs.surviving import Surviving
from asd_runtime.outputs.window import Windows


def snapshot_folder(settings: RunSettings) -> Path:
    return settings.snapshots or data_folder() / "snapshots"


def outputs_for(
    cameras: Sequence[Camera], settings: RunSettings, showing: Showing, stop: threading.Event, extra: Sequence[Output]
) -> Iterator[Output]:
    sources = [camera.source for camera in cameras]
    live = any(source.live for source in sources)

    def on_disk(output: Output, title: str) -> Output:
        """A file can be run again once there is room. What passes a live camera meanwhile would be lost."""
        return Surviving(output, title) if live else output

    yield Counts(cameras)
    yield from extra
    # A snapshot is there before anything names it.
    if any(camera.settings.rules for camera in cameras):
        yield on_disk(Snapshots(snapshot_folder(settings), settings.snapshots_mb), "Saving snapshots")
    if showing.jsonl == STANDARD_OUTPUT:
        yield JsonLines(None, append=live)
    elif showing.jsonl:
        yield on_disk(JsonLines(showing.jsonl, append=live), "The log of JSON lines")
    if settings.save:
        yield on_disk(Saver(settings.save, sources), "The recording")
    if showing.window:
        yield Windows(stop, pause=bool(extra) or not showing.asked)
    if settings.mqtt:
        from asd_edge.service.mqtt import Mqtt

        yield Mqtt(settings.mqtt, cameras, discovery=not settings.no_discovery)
    if settings.webhook:
        from asd_edge.service.webhook import Webhook

        yield Webhook(settings.webhook)
