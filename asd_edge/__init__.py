"""Any-shot object detection for edge devices."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from asd_edge.detector import Detector
    from asd_runtime.detections import Detections
    from asd_runtime.errors import AsdError
    from asd_runtime.library.editing import ClassChange
    from asd_runtime.paths import default_library
    from asd_runtime.teaching.examples import Example

__all__ = ["AsdError", "ClassChange", "Detections", "Detector", "Example", "default_library"]

# Imported at first use, so that the commands' `--help` and shell completion load none of it.
_HOMES = {
    "AsdError": "asd_runtime.errors",
    "ClassChange": "asd_runtime.library.editing",
    "Detections": "asd_runtime.detections",
    "Detector": "asd_edge.detector",
    "Example": "asd_runtime.teaching.examples",
    "default_library": "asd_runtime.paths",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
