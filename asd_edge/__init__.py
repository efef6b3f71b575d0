"""Any-shot object detection for edge devices."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from asd_edge.detector import Detector
    from asd_edge.following import Camera
    from asd_runtime.cameras.frames import Result
    from asd_runtime.classes.revising import ClassChange
    from asd_runtime.classes.teaching.examples import Example
    from asd_runtime.common.errors import AsdError
    from asd_runtime.common.home import default_library
    from asd_runtime.inference.detections import Detections
    from asd_runtime.tracking.events import Event

__all__ = [
    "AsdError",
    "Camera",
    "ClassChange",
    "Detections",
    "Detector",
    "Event",
    "Example",
    "Result",
    "default_library",
]

# Imported at first use, so that the commands' `--help` and shell completion load none of it.
_HOMES = {
    "AsdError": "asd_runtime.common.errors",
    "Camera": "asd_edge.following",
    "ClassChange": "asd_runtime.classes.revising",
    "Detections": "asd_runtime.inference.detections",
    "Detector": "asd_edge.detector",
    "Event": "asd_runtime.tracking.events",
    "Example": "asd_runtime.classes.teaching.examples",
    "Result": "asd_runtime.cameras.frames",
    "default_library": "asd_runtime.common.home",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
