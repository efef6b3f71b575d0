"""Handing each camera's newest result to those who watch it, at little cost to the loop."""

import threading
from collections import defaultdict
from concurrent.futures import Future
from typing import Any

import cv2

from asd_runtime.cameras.frames import Output, Result, Source
from asd_runtime.common.arrays import Bgr
from asd_runtime.outputs.jsonl import record
from asd_runtime.pictures.drawing import colour_of
from asd_runtime.pictures.reading import encode, shrunk

SHOWN_SIDE, _TAUGHT_SIDE = 1920, 4096
_SHOWN_QUALITY, _TAUGHT_QUALITY = 75, 92


class Viewing(Output):
    """Nothing is encoded unless someone asks, and then once for all who ask for that size."""

    def __init__(self, *, teach_unblurred: bool) -> None:
        self._teach_unblurred, self._lock = teach_unblurred, threading.Lock()
        self._next: dict[Source, Future[None]] = {}
        self._encoded: dict[Source, dict[int, tuple[Result, dict[str, Any]]]] = defaultdict(dict)

    def write(self, result: Result) -> None:
        with self._lock:
            if waiting := self._next.pop(result.frame.source, None):
                waiting.set_result(None)

    def next_result(self, source: Source) -> "Future[None]":
        with self._lock:
            if source not in self._next:
                self._next[source] = Future()
                self._next[source].set_running_or_notify_cancel()  # so that no one viewer can cancel it
            return self._next[source]

    def shown(self, result: Result, side: int) -> dict[str, Any]:
        """With a picture of at most `SHOWN_SIDE`, and not much above `side`. One thread at a time may call it."""
        longest, halvings = max(result.frame.image.shape[:2]), 0
        while longest >> halvings > SHOWN_SIDE or longest >> (halvings + 1) >= max(side, 64):
            halvings += 1
        by_halvings = self._encoded[result.frame.source]
        if halvings not in by_halvings or by_halvings[halvings][0] is not result:
            by_halvings[halvings] = result, _with_picture(result, _halved(result.image, halvings), _SHOWN_QUALITY)
        return by_halvings[halvings][1]

    def for_teaching(self, result: Result) -> dict[str, Any]:
        image = result.frame.image if self._teach_unblurred else result.image
        return _with_picture(result, shrunk(image, _TAUGHT_SIDE), _TAUGHT_QUALITY)


def _halved(image: Bgr, times: int) -> Bgr:
    """OpenCV halves a picture several times faster than it shrinks it to any other size."""
    for _ in range(times):
        image = cv2.resize(image, (max(image.shape[1] // 2, 1), max(image.shape[0] // 2, 1)))
    return image


def _with_picture(result: Result, image: Bgr, quality: int) -> dict[str, Any]:
    shown: dict[str, Any] = record(result) | {"image": encode(image, quality=quality)}  # base64, once it is JSON
    for box, kind in zip(shown["detections"], result.detections.kinds, strict=True):
        box |= {"kind": kind, "colour": colour_of(box["name"])}
    return shown
