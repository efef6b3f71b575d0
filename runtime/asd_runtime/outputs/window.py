"""A window per source."""

import os
import subprocess
import sys
import threading

import cv2

from asd_runtime.cameras.captures import opencv_feature
from asd_runtime.cameras.frames import Output, Result, Source
from asd_runtime.common.machine import python_command

_QUIT_KEYS = (ord("q"), 27)


def has_desktop() -> bool:
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def can_open_window() -> bool:
    if not has_desktop() or not opencv_feature("GUI"):
        return False
    # Tried in another process, because Qt aborts when a display is named but cannot be reached.
    trial = python_command("import cv2; cv2.namedWindow('asd-edge')")
    return subprocess.run(trial, capture_output=True, check=False).returncode == 0


class Windows(Output):
    """`q`, Escape or closing a window sets `stop`. With `pause`, each still picture stays until another key."""

    def __init__(self, stop: threading.Event, *, pause: bool) -> None:
        self._stop, self._pause = stop, pause
        self._titles: dict[Source, str] = {}

    def write(self, result: Result) -> None:
        if self._stop.is_set():
            return
        source, image = result.frame.source, result.drawn
        if source not in self._titles:
            self._titles[source] = title = f"asd-edge: {source.name}".encode(errors="replace").decode()
            cv2.namedWindow(title, cv2.WINDOW_NORMAL | cv2.WINDOW_GUI_NORMAL)
            scale = min(1, 1280 / image.shape[1], 800 / image.shape[0])
            cv2.resizeWindow(title, round(image.shape[1] * scale), round(image.shape[0] * scale))
        cv2.imshow(self._titles[source], image)
        while not self._key(1) and self._pause and source.still and not self._stop.is_set() and not self._key(100):
            pass

    def idle(self) -> None:
        if self._titles:
            self._key(1)

    def close(self) -> None:
        if self._titles:
            cv2.destroyAllWindows()

    def _key(self, milliseconds: int) -> bool:
        key = cv2.waitKey(milliseconds)
        if key & 0xFF in _QUIT_KEYS or any(map(_was_closed, self._titles.values())):
            self._stop.set()
        return key != -1


def _was_closed(title: str) -> bool:
    try:
        if sys.platform == "darwin":  # Cocoa has no WND_PROP_AUTOSIZE, and gives -1 for it while the window is open.
            return cv2.getWindowProperty(title, cv2.WND_PROP_VISIBLE) == 0
        # GTK has no WND_PROP_VISIBLE. It, Qt and Windows give -1 for this once the window is gone.
        return cv2.getWindowProperty(title, cv2.WND_PROP_AUTOSIZE) < 0
    except cv2.error:
        return True
