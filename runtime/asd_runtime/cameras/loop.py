"""Capture, inference and output, each on its own thread."""

import queue
import threading
from collections.abc import Generator, Sequence
from contextlib import closing

from asd_runtime.cameras.feeds import Feeds
from asd_runtime.cameras.frames import Output, Result
from asd_runtime.cameras.group import CameraGroup


def run_loop(feeds: Feeds, group: CameraGroup, outputs: Sequence[Output], stop: threading.Event) -> None:
    """Run until the sources end or `stop` is set. Every frame that was analysed reaches every output.

    Outputs run on the calling thread, because a window needs the main one.
    """
    with closing(results_of(feeds, group)) as results:
        for result in results:
            if stop.is_set():
                feeds.close()
            for output in outputs:
                if result:
                    output.write(result)
                else:
                    output.idle()
            if result:
                result.release()


def results_of(feeds: Feeds, group: CameraGroup) -> Generator[Result | None, None, None]:
    """Each result as it comes, and None a few times a second while none does. The next is worked on meanwhile."""
    together = group.frames_at_once
    results: queue.Queue[Result | Exception | None] = queue.Queue(maxsize=together + 1)

    def infer() -> None:
        try:
            while frames := feeds.take(together):
                for result in group.analyse(frames):
                    results.put(result)
            results.put(feeds.failure())
        except Exception as error:
            results.put(error)

    threading.Thread(target=infer, name="asd-inference", daemon=True).start()
    try:
        while True:
            try:
                result = results.get(timeout=0.1)
            except queue.Empty:
                yield None
                continue
            if result is None:
                return
            if isinstance(result, Exception):
                raise result
            yield result
    finally:
        feeds.close()
        while not results.empty():  # Makes room for the worker's last entries.
            results.get()
