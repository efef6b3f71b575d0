"""One run of `asd-edge`: from its settings to a finished loop."""

import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from logging import getLogger

from asd_edge.detector import no_classes_error
from asd_edge.run_outputs import outputs_for, snapshot_folder
from asd_edge.run_settings import STANDARD_OUTPUT, RunSettings, Showing, is_series
from asd_edge.settings import ModelSettings
from asd_runtime.cameras.camera import Camera, CameraSettings
from asd_runtime.cameras.feeds import Feeds
from asd_runtime.cameras.frames import Output, Source
from asd_runtime.cameras.group import CameraGroup
from asd_runtime.cameras.loop import run_loop
from asd_runtime.cameras.recordings import Recordings
from asd_runtime.cameras.resuming import Resumer, describe_clock
from asd_runtime.cameras.setup import make_cameras
from asd_runtime.cameras.sources import settled
from asd_runtime.classes.library import ClassLibrary
from asd_runtime.common.errors import AsdError
from asd_runtime.common.files import refuse_overwriting
from asd_runtime.outputs.jsonl import JsonLines
from asd_runtime.outputs.status import StatusLine
from asd_runtime.outputs.window import has_desktop
from asd_runtime.tracking.totals_file import TotalsFile

log = getLogger(__name__)


def run(
    model: ModelSettings,
    wanted: Sequence[tuple[Source, CameraSettings]],
    settings: RunSettings,
    extra: Sequence[Output] = (),
) -> None:
    """Run until the sources end or the user stops it.

    Whatever can be wrong with the settings or the sources is found before the model loads.
    """
    sources = settled([source for source, _ in wanted], settings.start_time)
    live, stop = any(source.live for source in sources), threading.Event()
    with ExitStack() as stack:
        totals = stack.enter_context(closing(TotalsFile(settings.totals_path(sources))))
        cameras = make_cameras([(source, own) for source, (_, own) in zip(sources, wanted, strict=True)], totals)
        counted = [camera for camera in cameras if totals.path and camera.counting.counters()]
        is_survey = not live and any(is_series(camera.source) for camera in counted)
        showing = Showing.choose(settings, live=live, has_extra=bool(extra), is_survey=is_survey)
        if showing.jsonl:
            inputs = [model.classes, totals.path, *(path for each in sources for path in (each.path, *each.files))]
            refuse_overwriting(showing.jsonl, *filter(None, inputs))

        outputs = [stack.enter_context(closing(each)) for each in outputs_for(cameras, settings, showing, stop, extra)]
        if showing.page:
            from asd_edge.service.listener import Listener
            from asd_edge.service.scene import Scene
            from asd_edge.service.server import Server

            listener = Listener.open(settings.serve, settings.token)
            stack.enter_context(listener.socket)
        feeds = Feeds(sources, settings.max_frames, patient=settings.is_service)
        stack.callback(feeds.join)
        stack.enter_context(closing(feeds))
        # Where a recording is taken up depends on the classes, so its frames wait for the model.
        resumable = [camera for camera in counted if camera.source.files]
        if not resumable:
            feeds.start()

        pipeline, library = stack.enter_context(model.opened(settings.only))
        _prepare_classes(library, cameras, settings, may_be_empty=showing.page)
        group = CameraGroup(cameras, pipeline, library)
        group.load()
        _begin_counting(cameras, resumable, totals, library, settings, outputs)
        if resumable:
            feeds.start()

        in_the_way = bool(extra) or (showing.jsonl == STANDARD_OUTPUT and sys.stdout.isatty())
        outputs.append(stack.enter_context(closing(StatusLine(cameras, settings.max_frames, visible=not in_the_way))))
        if showing.page:
            scene = Scene(group, feeds, pipeline, library, totals, tuple(outputs), settings)
            outputs.append(scene.viewing)
            stack.enter_context(closing(Server(listener, scene, snapshot_folder(settings))))
            stack.callback(scene.say_goodbye)
        with _stopping_on_signals(stop):
            if showing.page:  # Whoever waits for this line may stop the run at once.
                listener.announce(open_browser=not settings.serve and has_desktop())
            run_loop(feeds, group, outputs, stop)
        if failure := group.failure():
            raise failure
    if resumable:
        log.info("For a table of the counts: asd-edge report%s", f" --totals {totals.path}" if settings.totals else "")


def run_clip(
    model: ModelSettings,
    source: Source,
    settings: CameraSettings,
    names: Sequence[str],
    output: Output,
    most_frames: int | None = None,
) -> None:
    """Run a video file into one output, to measure something. It looks for `names`, or else the library's classes."""
    source = source.settled()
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


def _begin_counting(
    cameras: Sequence[Camera],
    resumable: Sequence[Camera],
    totals: TotalsFile,
    library: ClassLibrary,
    settings: RunSettings,
    outputs: Sequence[Output],
) -> None:
    """Find where each run over recordings starts, and reset what should be."""
    first_frames = dict.fromkeys((camera.name for camera in cameras), 0)
    for camera in cameras:
        source = camera.source
        if isinstance(source, Recordings) and (camera in resumable or source.is_series):
            log.info("%s", describe_clock(source))
        if isinstance(source, Recordings) and camera in resumable:
            resumer = Resumer(camera, source, totals, library.matrix(camera.settings.classes))
            first_frames[camera.name] = resumer.begin(
                every_frame=bool(settings.jsonl or settings.serve) or not source.is_series,
                afresh=bool(settings.save or settings.reset_totals),
                most_frames=settings.max_frames,
            )
        for counter in camera.counting.counters() if settings.reset_totals else ():
            camera.counting.reset(counter.name)
    for output in outputs:
        if isinstance(output, JsonLines) and any(first_frames.values()):
            output.continue_after(first_frames)


def _prepare_classes(
    library: ClassLibrary, cameras: Sequence[Camera], settings: RunSettings, *, may_be_empty: bool
) -> None:
    if settings.add_classes and not settings.only:
        library.add_names(settings.add_classes)
    matrices = [library.matrix(camera.settings.classes) for camera in cameras] or [library.matrix()]
    if not all(matrices) and not may_be_empty:
        raise no_classes_error()
    for camera in cameras:
        library.matrix(camera.settings.blur or camera.settings.classes)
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
