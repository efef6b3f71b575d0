"""The ways in which OpenCV can open a local camera or a GStreamer pipeline, best first."""

import os
import re
import sys
import threading
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import TypeAlias

import cv2

from asd_runtime.common import machine
from asd_runtime.common.arrays import Bgr
from asd_runtime.common.errors import AsdError
from asd_runtime.pictures.reading import at_size

Size: TypeAlias = tuple[int, int]  # width and height

TIMEOUT_SECONDS = 4  # for a source that has gone silent
KEY_FRAME_SECONDS = 30  # for the first picture of one that talks
_GSTREAMER_TIMES_OUT = (cv2.getVersionMajor(), cv2.getVersionMinor()) >= (4, 7)  # Before, asking makes opening fail.
_CONVERTER = "nvvidconv ! video/x-raw,format=BGRx"
_TO_BGR = f"{_CONVERTER} ! videoconvert ! video/x-raw,format=BGR"
_NEWEST = "appsink drop=true max-buffers=1 sync=false"
_PI_CAPTURE_UNITS = ("rp1-cfe", "unicam")

_environment_lock = threading.Lock()


@dataclass(frozen=True)
class Capture:
    target: int | str = field(repr=False)  # It may hold a password.
    api: int

    def pictures(self, size: Size | None = None) -> Generator[Bgr, None, None]:
        """A live source's frames, until it is lost. There are none if it cannot be opened."""
        with closing(self.timed_pictures(size)) as pictures:
            yield from (image for image, _, _ in pictures)

    def timed_pictures(self, size: Size | None = None) -> Generator[tuple[Bgr, float, float], None, None]:
        """Each with its time in seconds, and the frame rate."""
        with _without_forwarded_display(str(self.target)):
            capture = self._open(size)
            working, image = _first_read(capture)
        try:
            while working:
                yield at_size(image, size), capture.get(cv2.CAP_PROP_POS_MSEC) / 1000, capture.get(cv2.CAP_PROP_FPS)
                working, image = capture.read()
        finally:
            capture.release()

    def _open(self, size: Size | None) -> cv2.VideoCapture:
        if self.api == cv2.CAP_GSTREAMER:
            timeouts = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, 1000 * KEY_FRAME_SECONDS]
            timeouts += [cv2.CAP_PROP_READ_TIMEOUT_MSEC, 1000 * TIMEOUT_SECONDS]
            # A Jetson's converter scales for free, and the CPU then has fewer pixels to turn into BGR.
            scaled = f"{_CONVERTER},width={size[0]},height={size[1]}" if size else _CONVERTER
            return cv2.VideoCapture(
                str(self.target).replace(_CONVERTER, scaled), self.api, timeouts if _GSTREAMER_TIMES_OUT else []
            )
        capture = cv2.VideoCapture(self.target, self.api)
        # Drivers default to 640×480, and USB 2 carries more than that at full rate only as MJPEG.
        capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))
        capture.set(cv2.CAP_PROP_FRAME_WIDTH, size[0] if size else 1280)
        capture.set(cv2.CAP_PROP_FRAME_HEIGHT, size[1] if size else 720)
        return capture


def _first_read(capture: cv2.VideoCapture) -> tuple[bool, Bgr]:
    """A read that times out is tried again, since a stream shows nothing before its next key frame."""
    deadline = time.monotonic() + KEY_FRAME_SECONDS
    while True:
        began = time.monotonic()
        working, image = capture.read()
        if working or time.monotonic() - began < TIMEOUT_SECONDS / 2 or time.monotonic() > deadline:
            return working, image


@contextmanager
def _without_forwarded_display(pipeline: str) -> Iterator[None]:
    """Argus needs EGL, which fails on the display of `ssh -X`, and works with none."""
    if "nvarguscamerasrc" not in pipeline:
        yield
        return
    with _environment_lock:
        is_forwarded = not os.environ.get("DISPLAY", ":").startswith((":", "unix:"))
        hidden = {"DISPLAY": os.environ.pop("DISPLAY")} if is_forwarded else {}
        try:
            yield
        finally:
            os.environ.update(hidden)


@cache
def opencv_feature(name: str) -> str | None:
    """What OpenCV was built with for `GStreamer`, `GUI` or `FFMPEG`, if anything."""
    match = re.search(rf"^\s*{name}:\s*(\S.*)$", cv2.getBuildInformation(), re.MULTILINE)
    return match[1] if match and not match[1].startswith("NO") else None


def cameras() -> dict[int, str]:
    """The driver's name for each /dev/videoN."""
    numbers = sorted(int(path.name[5:]) for path in machine.ROOT.glob("sys/class/video4linux/video[0-9]*"))
    return {number: machine.system_text(f"sys/class/video4linux/video{number}/name") for number in numbers}


def is_csi(driver_name: str) -> bool:
    """A Jetson's capture unit names its devices as in `vi-output, imx219 9-0010`."""
    return driver_name.startswith("vi-output")


def for_camera(number: int) -> Sequence[Capture]:
    if sys.platform == "win32":  # Media Foundation, the default, takes many seconds to open some cameras.
        return [Capture(number, cv2.CAP_DSHOW), Capture(number, cv2.CAP_MSMF)]
    if sys.platform == "darwin":
        # macOS asks the user for the camera only from the main thread, and frames are read on another.
        cv2.VideoCapture(number, cv2.CAP_AVFOUNDATION).release()
        return [Capture(number, cv2.CAP_AVFOUNDATION)]
    if cameras().get(number, "").startswith(_PI_CAPTURE_UNITS):
        return [_for_raspberry_pi()]
    if not machine.jetson_model():
        return [Capture(number, cv2.CAP_ANY)]
    sensors = [index for index, name in cameras().items() if is_csi(name)]
    if number in sensors:  # V4L2 would give raw Bayer data, which looks green.
        return [for_csi(sensors.index(number))]
    mjpeg = f"v4l2src device=/dev/video{number} io-mode=2 ! image/jpeg,width=1280,height=720 ! nvv4l2decoder mjpeg=1"
    return [*filter(None, [_hardware_decoded(mjpeg)]), Capture(number, cv2.CAP_V4L2)]


def camera_cure() -> str:
    settings = {"darwin": "System Settings, under Privacy & Security", "win32": "Settings, under Privacy & security"}
    if place := settings.get(sys.platform):
        return f"Plug it in, close other programs that use it, and allow this terminal the camera in {place}."
    return "Plug it in, close other programs that use it, and see `asd-edge doctor` for the cameras found."


def for_csi(sensor: int) -> Capture:
    caps = "video/x-raw(memory:NVMM),width=1280,height=720,framerate=30/1,format=NV12"
    return for_pipeline(f"nvarguscamerasrc sensor-id={sensor} ! {caps} ! {_TO_BGR} ! {_NEWEST}", live=True)


def for_url(url: str, container: str, codec: str) -> Capture | None:
    """A Jetson's hardware decoder for a stream of this kind, by FFmpeg's names. Other machines have none."""
    # Quoted, so that nothing in a URL can become part of the pipeline.
    location = 'location="' + url.replace("\\", "\\\\").replace('"', '\\"') + '"'
    # Left to themselves, both sources would wait 15 to 20 s for a server that has gone.
    if container == "rtsp" and (name := {"h264": "h264", "hevc": "h265"}.get(codec)):
        source = f"rtspsrc {location} protocols=tcp latency=200 tcp-timeout={TIMEOUT_SECONDS * 1_000_000}"
        return _hardware_decoded(f"{source} ! rtp{name}depay ! {name}parse ! nvv4l2decoder")
    if container == "mpjpeg":
        source = f"souphttpsrc {location} is-live=true timeout={TIMEOUT_SECONDS} retries=0"
        return _hardware_decoded(f"{source} ! multipartdemux ! jpegparse ! nvv4l2decoder mjpeg=1")
    return None


def for_pipeline(pipeline: str, *, live: bool) -> Capture:
    if not opencv_feature("GStreamer"):
        raise AsdError(
            "This source needs GStreamer, and this OpenCV was built without it",
            "Uninstall the opencv-python packages and use the system's OpenCV: see asd-edge doctor.",
        )
    if "appsink" not in pipeline:
        sink = _NEWEST if live else "appsink max-buffers=4 sync=false"
        pipeline += f" ! videoconvert ! video/x-raw,format=BGR ! {sink}"
    return Capture(pipeline, cv2.CAP_GSTREAMER)


def _for_raspberry_pi() -> Capture:
    """Its camera modules give raw Bayer data to V4L2, and pictures only through libcamera."""
    if not opencv_feature("GStreamer"):
        raise AsdError(
            "A Raspberry Pi's camera module works only through libcamera, which this OpenCV cannot reach",
            "Run `rpicam-vid -t 0 --inline --listen -o tcp://127.0.0.1:8554`, and give that address to --source.",
        )
    return for_pipeline("libcamerasrc ! video/x-raw,width=1280,height=720,format=NV12", live=True)


def _hardware_decoded(head: str) -> Capture | None:
    if not machine.jetson_model() or not opencv_feature("GStreamer"):
        return None
    return Capture(f"{head} ! {_TO_BGR} ! {_NEWEST}", cv2.CAP_GSTREAMER)
