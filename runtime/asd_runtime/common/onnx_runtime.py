"""Importing ONNX Runtime so that it works in every power mode of a Jetson. Import it from here, and never directly.

On 64-bit ARM it lists the cores that are present, and aborts the process if some of those are turned off
(microsoft/onnxruntime#24092). Every release for JetPack 6's Python does. There, a copy of its library is loaded in
which one file name differs, so that it lists the cores that are online.
"""

import importlib.util
import platform
import sys
from pathlib import Path

from asd_runtime.common.files import fingerprint, replacing
from asd_runtime.common.home import cache_folder
from asd_runtime.common.machine import system_text

__all__ = ["onnxruntime"]

_LIBRARY = "onnxruntime.capi.onnxruntime_pybind11_state"
_PRESENT, _ONLINE = "sys/devices/system/cpu/present", "sys/devices/system/cpu/online"


def _load_for_online_cores() -> None:
    package = importlib.util.find_spec("onnxruntime")
    if not package or not package.origin or _LIBRARY in sys.modules:
        return
    for original in Path(package.origin).parent.glob("capi/onnxruntime_pybind11_state*.so"):
        stat = original.stat()
        copy = cache_folder() / "onnxruntime" / fingerprint(str(original), stat.st_size, stat.st_mtime) / original.name
        if not copy.exists():
            with replacing(copy) as draft:
                draft.write_bytes(original.read_bytes().replace(f"{_PRESENT}\0".encode(), f"{_ONLINE}\0\0".encode()))
        spec = importlib.util.spec_from_file_location(_LIBRARY, copy)
        assert spec and spec.loader
        sys.modules[_LIBRARY] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[_LIBRARY])


if platform.machine() == "aarch64" and system_text(_ONLINE) != system_text(_PRESENT):
    _load_for_online_cores()

import onnxruntime  # noqa: E402
