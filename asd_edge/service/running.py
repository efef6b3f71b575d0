"""One run of `asd-edge`: from its settings to a finished loop."""

import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from asd_edge.detector import Detector, no_classes_error
from asd_edge.settings import ModelSettings
from asd_runtime.bundle.columns import checked_threshold
from asd_runtime.cameras.camera import Analyser
from asd_runtime.cameras.feeds import Feeds
from asd_runtime.cameras.frames import Output, Source
from asd_runtime.cameras.loop import run_loop
from asd_runtime.cameras.motion import MAX_STALE_SECONDS
from asd_runtime.common.errors import AsdError
from asd_runtime.common.files import refuse_overwriting
from asd_runtime.common.home import data_folder
from asd_runtime.outputs.counts import Totals
from asd_runtime.outputs.drawing import Painter
from asd_runtime.outputs.jsonl import JsonLines
from asd_runtime.outputs.saving import Saver
from asd_runtime.outputs.status import StatusLine
from asd_runtime.outputs.window import Windows, can_open_window, has_desktop
from asd_runtime.pictures.geometry import Crop
from asd_runtime.tracking.counters import Counter
from asd_runtime.tracking.counting import Counting
from asd_runtime.tracking.totals import TotalsFile

Kept = TypeVar("Kept", bound=Output)

STANDARD_OUTPUT = Path("-")


@dataclass(frozen=True)
class RunSettings:
    add_classes: Sequence[str] = ()
    only: Sequence[str] | None = None
    threshold: float | None = None
    crop: Crop | None = None
    max_frames: int | None = None
    max_stale_seconds: float = MAX_STALE_SECONDS
    counters: Sequence[tuple[Counter, int | None]] = ()  # each with its source's position, or None for all
    totals: Path | None = None
    jsonl: Path | None = None
    save: Path | None = None
    headless: bool = False
    serve: str | None = None
    token: str | None = None
    mqtt: str | None = None


def run(model: ModelSettings, sources: Sequence[Source], settings: RunSettings, extra: Sequence[Output] = ()) -> None:
    """Whatever can be wrong with the settings or the sources is found before the model loads."""
    _name_apart(sources)
    live, stop = any(source.live for source in sources), threading.Event()
    window = not settings.headless and not settings.serve and can_open_window()
    asked = bool(settings.jsonl or settings.save or settings.serve or settings.mqtt or extra)
    page = bool(settings.serve) or (live and not (asked or window or settings.headless))
    jsonl = settings.jsonl or (None if asked or window or page else STANDARD_OUTPUT)
    counting = _counting(sources, settings, live)
    painter = Painter(counting, settings.crop)

    with ExitStack() as stack:
        outputs: list[Output] = []

        def keep(output: Kept) -> Kept:
            outputs.append(stack.enter_context(closing(output)))
            return output

        for output in (Totals(counting), *extra):
            keep(output)
        if jsonl:
            refuse_overwriting(jsonl, model.classes, *(source.path for source in sources if source.path))
            keep(JsonLines(None if jsonl == STANDARD_OUTPUT else jsonl, append=live))
        if settings.save:
            keep(Saver(settings.save, sources, painter))
        if window:
            keep(Windows(painter, stop, pause=bool(extra) or not asked))
        if settings.mqtt:
            from asd_edge.service.mqtt import Mqtt

            keep(Mqtt(settings.mqtt, counting))
        if page:
            from asd_edge.service.listener import Listener
            from asd_edge.service.scene import Scene
            from asd_edge.service.server import Server

            listener = Listener.open(settings.serve, settings.token)
            stack.enter_context(listener.socket)
        feeds = Feeds(sources, settings.max_frames)
        stack.callback(feeds.join)
        stack.enter_context(closing(feeds)).start()

        detector = stack.enter_context(model.open(settings.only))
        analyser = _analyser(detector, counting, settings, may_be_empty=page)
        in_the_way = bool(extra) or (jsonl == STANDARD_OUTPUT and sys.stdout.isatty())
        status = keep(StatusLine(sources, settings.max_frames, visible=not in_the_way))
        if page:
            stack.enter_context(closing(Server(listener, keep(Scene(detector, analyser, counting, status.paces)))))
            listener.announce(open_browser=not settings.serve and has_desktop())
        with _stopping_on_signals(stop):
            run_loop(feeds, analyser, outputs, stop)


def _analyser(detector: Detector, counting: Counting, settings: RunSettings, *, may_be_empty: bool) -> Analyser:
    catalog, default = detector.catalog, detector.bundle.manifest.threshold
    catalog.editor.add_names(settings.add_classes)
    if not catalog.live.refresh() and not may_be_empty:
        raise no_classes_error()
    catalog.maker.release_encoder()  # before the network loads, so that the two are never in memory together
    detector.network.load()
    catalog.live.watch()
    threshold = default if settings.threshold is None else checked_threshold(settings.threshold)
    return Analyser(
        detector.network, lambda: catalog.live.matrix, threshold, counting, settings.crop, settings.max_stale_seconds
    )


def _counting(sources: Sequence[Source], settings: RunSettings, live: bool) -> Counting:
    for counter, position in settings.counters:
        if position is not None and not 0 <= position < len(sources):
            raise AsdError(f"{counter.name} is for source {position}", f"There are {len(sources)}, numbered from 0.")
    counters = {
        source.name: [counter for counter, position in settings.counters if position in (None, index)]
        for index, source in enumerate(sources)
    }
    # A file shows the same objects at every run, so its totals start at zero unless a place to keep them is given.
    path = settings.totals or (data_folder() / "totals.db" if live else None)
    return Counting(counters, TotalsFile(path) if path else None)


def _name_apart(sources: Sequence[Source]) -> None:
    """Two URLs may differ only in their hidden parts."""
    names = [source.name for source in sources]
    for index, source in enumerate(sources):
        if repeats := names[:index].count(source.name):
            source.name += f" #{repeats + 1}"


@contextmanager
def _stopping_on_signals(stop: threading.Event) -> Iterator[None]:
    """The first Ctrl-C or SIGTERM lets the frame in hand finish. A second interrupts."""
    numbers = signal.SIGINT, signal.SIGTERM
    earlier = list(map(signal.getsignal, numbers))

    def restore() -> None:
        for number, handler in zip(numbers, earlier, strict=True):
            signal.signal(number, handler)

    def request_stop(*_: object) -> None:
        stop.set()
        restore()

    for number in numbers:
        signal.signal(number, request_stop)
    try:
        yield
    finally:
        restore()
