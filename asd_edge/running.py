"""One run of `asd-edge`: from its settings to a finished loop."""

import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from asd_edge.detector import no_classes_error
from asd_edge.settings import ModelSettings
from asd_runtime.cameras.camera import Camera, CameraSettings
from asd_runtime.cameras.feeds import Feeds
from asd_runtime.cameras.frames import Output, Source
from asd_runtime.cameras.group import CameraGroup
from asd_runtime.cameras.loop import run_loop
from asd_runtime.cameras.setup import make_cameras
from asd_runtime.classes.library import ClassLibrary
from asd_runtime.common.errors import AsdError
from asd_runtime.common.files import refuse_overwriting
from asd_runtime.common.home import data_folder
from asd_runtime.inference.layout import Tiles
from asd_runtime.outputs.drawing import Painter
from asd_runtime.outputs.jsonl import JsonLines
from asd_runtime.outputs.saving import Saver
from asd_runtime.outputs.status import StatusLine, Totals
from asd_runtime.outputs.surviving import Surviving
from asd_runtime.outputs.window import Windows, can_open_window, has_desktop
from asd_runtime.tracking.totals import TotalsFile

STANDARD_OUTPUT = Path("-")


@dataclass(frozen=True)
class RunSettings:
    """What all of a run's cameras share."""

    add_classes: Sequence[str] = ()
    only: Sequence[str] | None = None
    threshold: float | None = None  # for posted pictures; each camera's is in its own settings
    tiles: Tiles = "auto"  # likewise
    max_frames: int | None = None
    totals: Path | None = None
    reset_totals: bool = False
    jsonl: Path | None = None
    save: Path | None = None
    headless: bool = False
    serve: str | None = None
    token: str | None = None
    mqtt: str | None = None


@dataclass(frozen=True)
class _Showing:
    """Where a run shows its results. With no output asked for, it is a window, the page or standard output."""

    window: bool
    page: bool
    jsonl: Path | None
    asked: bool

    @classmethod
    def choose(cls, settings: RunSettings, *, live: bool, has_extra: bool) -> "_Showing":
        asked = bool(settings.jsonl or settings.save or settings.serve or settings.mqtt or has_extra)
        window = not settings.headless and not settings.serve and can_open_window()
        page = bool(settings.serve) or (live and not (asked or window or settings.headless))
        jsonl = settings.jsonl if asked or window or page else STANDARD_OUTPUT
        return cls(window, page, jsonl, asked)


def run(
    model: ModelSettings,
    wanted: Sequence[tuple[Source, CameraSettings]],
    settings: RunSettings,
    extra: Sequence[Output] = (),
) -> None:
    """Run until the sources end or the user stops it.

    Whatever can be wrong with the settings or the sources is found before the model loads.
    """
    sources = [source for source, _ in wanted]
    live = any(source.live for source in sources)
    # A file shows the same objects at every run, so its totals start at zero unless a place to keep them is given.
    totals_path = settings.totals or (data_folder() / "totals.db" if live else None)
    cameras = make_cameras(wanted, TotalsFile(totals_path) if totals_path else None)
    showing, stop = _Showing.choose(settings, live=live, has_extra=bool(extra)), threading.Event()
    if showing.jsonl:
        refuse_overwriting(showing.jsonl, *filter(None, [model.classes, *(source.path for source in sources)]))

    with ExitStack() as stack:
        outputs = [stack.enter_context(closing(output)) for output in _outputs(cameras, settings, showing, stop, extra)]
        if showing.page:
            from asd_edge.service.listener import Listener
            from asd_edge.service.scene import Scene
            from asd_edge.service.server import Server

            listener = Listener.open(settings.serve, settings.token)
            stack.enter_context(listener.socket)
        feeds = Feeds(sources, settings.max_frames)
        stack.callback(feeds.join)
        stack.enter_context(closing(feeds)).start()

        pipeline, library = stack.enter_context(model.opened(settings.only))
        _prepare_classes(library, cameras, settings, may_be_empty=showing.page)
        group = CameraGroup(cameras, pipeline, library)
        group.load()
        for camera in cameras if settings.reset_totals else ():
            for counter in camera.counters():
                camera.reset_counter(counter.name)

        in_the_way = bool(extra) or (showing.jsonl == STANDARD_OUTPUT and sys.stdout.isatty())
        outputs.append(stack.enter_context(closing(StatusLine(cameras, settings.max_frames, visible=not in_the_way))))
        if showing.page:
            scene = Scene(group, pipeline, library, outputs, settings.threshold, settings.tiles)
            stack.enter_context(closing(Server(listener, scene, library)))
            listener.announce(open_browser=not settings.serve and has_desktop())
        with _stopping_on_signals(stop):
            run_loop(feeds, group, outputs, stop)
        if failure := group.failure():
            raise failure


def run_clip(
    model: ModelSettings,
    source: Source,
    settings: CameraSettings,
    names: Sequence[str],
    output: Output,
    most_frames: int | None = None,
) -> None:
    """Run a video file into one output, to measure something. It looks for `names`, or else the library's classes."""
    if source.still or source.live:
        raise AsdError(f"{source.name} is not a video file", "Give a recording from the camera.")
    cameras = make_cameras([(source, settings)], None)
    with closing(Feeds([source], most_frames)) as feeds:
        feeds.start()
        with model.opened(names or None) as (pipeline, library):
            _prepare_classes(library, cameras, RunSettings(), may_be_empty=False)
            group = CameraGroup(cameras, pipeline, library)
            group.load()
            with closing(StatusLine(cameras, most_frames)) as status:
                run_loop(feeds, group, [output, status], threading.Event())


def _outputs(
    cameras: Sequence[Camera], settings: RunSettings, showing: _Showing, stop: threading.Event, extra: Sequence[Output]
) -> Iterator[Output]:
    sources = [camera.source for camera in cameras]
    live, painter = any(source.live for source in sources), Painter()

    def on_disk(output: Output, title: str) -> Output:
        """A file can be run again once there is room. What passes a live camera meanwhile would be lost."""
        return Surviving(output, title) if live else output

    yield Totals(cameras)
    yield from extra
    if showing.jsonl == STANDARD_OUTPUT:
        yield JsonLines(None, append=live)
    elif showing.jsonl:
        yield on_disk(JsonLines(showing.jsonl, append=live), "The log of JSON lines")
    if settings.save:
        yield on_disk(Saver(settings.save, sources, painter), "The recording")
    if showing.window:
        yield Windows(painter, stop, pause=bool(extra) or not showing.asked)
    if settings.mqtt:
        from asd_edge.service.mqtt import Mqtt

        yield Mqtt(settings.mqtt, cameras)


def _prepare_classes(
    library: ClassLibrary, cameras: Sequence[Camera], settings: RunSettings, *, may_be_empty: bool
) -> None:
    if settings.add_classes and not settings.only:
        library.add_names(settings.add_classes)
    matrices = [library.matrix(camera.settings.classes) for camera in cameras] or [library.matrix()]
    if not all(matrices) and not may_be_empty:
        raise no_classes_error()
    library.unload_name_encoder()  # before the network loads, so that the two are never in memory together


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
