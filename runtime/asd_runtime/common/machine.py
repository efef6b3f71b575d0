"""What machine this is, from the files that Linux offers, and how to start its Python again."""

import math
import os
import platform
import re
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath

ROOT = Path("/")


def system_text(path: str) -> str:
    """A system file's text, or nothing where it does not exist."""
    try:
        return (ROOT / path).read_text(errors="replace").strip("\0\n ")
    except OSError:
        return ""


def jetson_model() -> str | None:
    if not system_text("etc/nv_tegra_release") and "nvidia,tegra" not in system_text("proc/device-tree/compatible"):
        return None
    return system_text("proc/device-tree/model") or "NVIDIA Jetson"


def has_nvidia_gpu() -> bool:
    return jetson_model() is not None or (ROOT / "dev/nvidiactl").exists()


@cache
def cpu_description() -> str:
    """The model, and the instructions that decide INT8's speed."""
    info = system_text("proc/cpuinfo")
    model = re.search(r"^model name\s*:\s*(.+)", info, re.MULTILINE)
    extensions = [name for name in ("avx2", "avx_vnni", "avx512_vnni", "amx_int8", "asimddp", "i8mm") if name in info]
    return ", ".join([model[1] if model else platform.machine(), *extensions])


def usable_cores() -> int:
    """How many threads this process can keep busy: the cores that it may run on, or its container's CPU quota."""
    allowed = os.cpu_count() or 1
    if sys.platform == "linux":
        allowed = len(os.sched_getaffinity(0))
    return max(1, min([allowed, *(math.ceil(quota) for quota in _cpu_quotas())]))


def _cpu_quotas() -> Iterator[float]:
    """In cores, of this process's cgroup and those above it. A container sees its own at the top."""
    for line in system_text("proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        for folder in (PurePosixPath(group), *PurePosixPath(group).parents):
            if not controllers:  # version 2
                words = system_text(f"sys/fs/cgroup{folder}/cpu.max").split()
            elif "cpu" in controllers.split(","):
                words = [system_text(f"sys/fs/cgroup/cpu{folder}/cpu.cfs_{name}_us") for name in ("quota", "period")]
            else:
                break
            if len(words) == 2 and all(map(str.isdecimal, words)):  # No limit is written as max, or as -1.
                yield int(words[0]) / int(words[1])


def python_command(code: str, *arguments: object) -> list[str]:
    """This interpreter, without the working folder on its path: a user's `cv2.py` there must not be imported."""
    return [sys.executable, "-c", f"import sys; sys.path[:] = filter(None, sys.path); {code}", *map(str, arguments)]
