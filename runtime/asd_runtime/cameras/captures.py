"""The ways in which OpenCV can open a camera or a stream, best first."""

import os
import re
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from functools import cache

import cv2

from asd_runtime.common import machine
from asd_runtime.common.arrays import Bgr
from asd_runtime.common.errors import AsdError

TIMEOUT_SECONDS = 4
_TIMEOUT_MS = 1000 * TIMEOUT_SECONDS
_VERSION = cv2.getVersionMajor(), cv2.getVersionMinor()
_GSTREAMER_TIMES_OUT = _VERSION >= (4, 7)  # Before, asking makes opening fail.
FFMPEG_RESCALES = _VERSION >= (4, 13)  # Before, frames freeze or are cropped once a stream changes its size.
_TO_BGR = "nvvidconv ! video/x-raw,format=BGRx ! videoconvert ! video/x-raw,format=BGR"
_NEWEST = "appsink drop=true max-buffers=1 sync=false"


@dataclass(frozen=True)
class Capture:
    target: int | str = field(repr=False)  # It may hold a password.
    api: int

    def open(self) -> cv2.VideoCapture:
        settings: list[int] = []
        if self.api == cv2.CAP_FFMPEG or (self.api == cv2.CAP_GSTREAMER and _GSTREAMER_TIMES_OUT):
            settings = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, _TIMEOUT_MS, cv2.CAP_PROP_READ_TIMEOUT_MSEC, _TIMEOUT_MS]
        if self.api == cv2.CAP_FFMPEG:
            # Otherwise one lock covers every open, and a dead server's time-out delays the others.
            os.environ.setdefault("OPENCV_FFMPEG_IS_THREAD_SAFE", "1")
        capture = cv2.VideoCapture(self.target, self.api, settings)
        if self.api == cv2.CAP_V4L2 or isinstance(self.target, int):
            # Drivers default to 640×480, and USB 2 carries more than that at full rate only as MJPEG.
            capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))
            capture.set(cv2.CAP_PROP_FRAME_WIDTH, 1280)
            capture.set(cv2.CAP_PROP_FRAME_HEIGHT, 720)
        return capture

    def pictures(self) -> Generator[Bgr, None, None]:
        """A live source's frames, until it is lost. There are none if it cannot be opened."""
        capture = self.open()
        try:
            while (read := capture.read())[0]:
                yield read[1]
        finally:
            capture.release()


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
    if not machine.jetson_model():
        return [Capture(number, cv2.CAP_ANY)]
    sensors = [index for index, name in cameras().items() if is_csi(name)]
    if number in sensors:  # V4L2 would give raw Bayer data, which looks green.
        return for_csi(sensors.index(number))
    mjpeg = f"v4l2src device=/dev/video{number} io-mode=2 ! image/jpeg,width=1280,height=720 ! nvv4l2decoder mjpeg=1"
    return [*_hardware_decoded(mjpeg), Capture(number, cv2.CAP_V4L2)]


def for_csi(sensor: int) -> Sequence[Capture]:
    caps = "video/x-raw(memory:NVMM),width=1280,height=720,framerate=30/1,format=NV12"
    return for_pipeline(f"nvarguscamerasrc sensor-id={sensor} ! {caps} ! {_TO_BGR} ! {_NEWEST}", live=True)


def for_url(url: str) -> Sequence[Capture]:
    """A Jetson's hardware decoders for a stream. Other machines have none."""
    # Quoted, so that nothing in a URL can become part of the pipeline.
    location = 'location="' + url.replace("\\", "\\\\").replace('"', '\\"') + '"'
    heads = []
    if url.startswith("rtsp"):
        source = f"rtspsrc {location} protocols=tcp latency=200"
        heads = [f"{source} ! rtp{codec}depay ! {codec}parse ! nvv4l2decoder" for codec in ("h264", "h265")]
    elif url.startswith("http"):
        heads = [f"souphttpsrc {location} is-live=true ! multipartdemux ! jpegparse ! nvv4l2decoder mjpeg=1"]
    return _hardware_decoded(*heads)


def for_pipeline(pipeline: str, *, live: bool) -> Sequence[Capture]:
    if not opencv_feature("GStreamer"):
        raise AsdError(
            "This source needs GStreamer, and this OpenCV was built without it",
            "Uninstall the opencv-python packages and use the system's OpenCV: see asd-edge doctor.",
        )
    if "appsink" not in pipeline:
        pipeline += (
            f" ! videoconvert ! video/x-raw,format=BGR ! {_NEWEST if live else 'appsink max-buffers=4 sync=false'}"
        )
    return [Capture(pipeline, cv2.CAP_GSTREAMER)]


def _hardware_decoded(*heads: str) -> list[Capture]:
    if not machine.jetson_model() or not opencv_feature("GStreamer"):
        return []
    return [Capture(f"{head} ! {_TO_BGR} ! {_NEWEST}", cv2.CAP_GSTREAMER) for head in heads]
