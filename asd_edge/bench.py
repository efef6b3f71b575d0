"""`asd-edge bench`: this machine's figures."""

import os
import platform
import subprocess
import sys
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from timeit import timeit

import cv2
import numpy as np

from asd_edge.doctor.board import clocks, power_mode
from asd_edge.settings import ModelSettings
from asd_edge.tables import table
from asd_export.samples import ASTRONAUT
from asd_runtime.bundle.columns import ClassMatrix
from asd_runtime.classes.editing import check_class_count
from asd_runtime.common import machine
from asd_runtime.common.errors import AsdError
from asd_runtime.common.machine import python_command
from asd_runtime.common.progress import progress
from asd_runtime.inference import nms
from asd_runtime.inference.backends.tensorrt.driver import open_cuda
from asd_runtime.inference.pipeline import StageSeconds
from asd_runtime.pictures.reading import to_bgr

_WARM_UP_FRAMES = 3
_SWAPS = 20


@dataclass(frozen=True)
class Report:
    hardware: dict[str, object]
    setup: dict[str, object]
    frame_to_boxes_ms: dict[str, float]
    stage_ms: dict[str, float]
    class_change_ms: dict[str, float]
    frames_per_second: float
    start_to_first_detection_ms: float
    peak_memory_mb: float
    clip: dict[str, object] = field(default_factory=dict)

    def as_table(self) -> str:
        rows: list[tuple[str, object]] = []
        for name, value in vars(self).items():
            parts = value.items() if isinstance(value, dict) else [("", value)]
            rows += [
                (f"{name} {part}".replace("_", " "), f"{v:.2f}" if isinstance(v, float) else str(v))
                for part, v in parts
            ]
        return table(("", "value"), rows)


def describe_hardware() -> dict[str, object]:
    found = {"cpu": machine.cpu_description(), "cores": os.cpu_count(), "board": machine.jetson_model()}
    found |= {
        "power_mode": power_mode(),
        "clocks": clocks(),
        "gpu": _gpu(),
        "python": platform.python_version(),
        "asd_edge": version("asd-edge"),
    }
    return {name: value for name, value in found.items() if value}


def measure(model: ModelSettings, picture: Path | None, size: tuple[int, int], classes: int, frames: int) -> Report:
    frame = to_bgr(picture) if picture else cv2.resize(to_bgr(ASTRONAUT), size)
    with replace(model, classes=None).opened() as (pipeline, library):
        manifest = pipeline.manifest
        check_class_count(classes, manifest.dimensions.max_classes)
        cold = _milliseconds(lambda: library.add("first", text="person"))
        warm = _milliseconds(lambda: library.add("second", text="person"))
        library.unload_name_encoder()
        # The time depends on how many columns there are, not on their values.
        matrix = ClassMatrix(library.in_use()[-1:] * classes)
        for _ in range(_WARM_UP_FRAMES):
            pipeline.detect(frame, matrix, manifest.threshold)
        totals, stages = [], []
        for _ in progress(range(frames), "Timing", "frame"):
            totals.append(_milliseconds(lambda: pipeline.detect(frame, matrix, manifest.threshold)))
            stages.append(pipeline.last_stages)
        swaps = [
            _milliseconds(lambda: pipeline.load_classes(ClassMatrix(matrix.classes), manifest.threshold))
            for _ in range(_SWAPS)
        ]
        backend, hardware = pipeline.load(), describe_hardware()  # while the clocks are still up
    return Report(
        hardware=hardware,
        setup={
            "model": manifest.checkpoint,
            "input": f"{manifest.resize.width}x{manifest.resize.height}",
            "backend": backend,
            "nms": nms.instructions(),
            "frame": f"{frame.shape[1]}x{frame.shape[0]}",
            "classes": classes,
            "frames": frames,
        },
        frame_to_boxes_ms={f"p{rank}": float(np.percentile(totals, rank)) for rank in (50, 95, 99)},
        stage_ms=dict(zip(StageSeconds._fields, (1000 * np.median(stages, axis=0)).tolist(), strict=True)),
        class_change_ms={"encode_cold": cold, "encode_warm": warm, "swap": float(np.median(swaps))},
        frames_per_second=1000 * frames / sum(totals),
        start_to_first_detection_ms=_start_up_milliseconds(model),
        peak_memory_mb=_peak_memory_bytes() / 1e6,
    )


def _peak_memory_bytes() -> int:
    if sys.platform == "win32":
        import psutil

        return psutil.Process().memory_info().peak_wset
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _milliseconds(work: Callable[[], object]) -> float:
    return 1000 * timeit(work, number=1)


def _start_up_milliseconds(model: ModelSettings) -> float:
    """A new process of the command, until it prints its first result."""
    command = python_command("from asd_edge.cli.edge import main; main()", "--backend", model.backend)
    command += ["--model", str(model.model)] if model.model else []
    command += ["--precision", model.precision] if model.precision not in (None, "fastest") else []
    command += ["--source", str(ASTRONAUT), "--only", "person", "--headless"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        elapsed = _milliseconds(process.stdout.readline)  # type: ignore[union-attr]
        complaint = process.communicate()[1]
    if process.returncode:
        raise AsdError(f"Timing the start failed: {complaint.decode(errors='replace')}", "Run asd-edge doctor.")
    return elapsed


def _gpu() -> str | None:
    try:
        with closing(open_cuda()) as cuda:
            return cuda.gpu
    except AsdError:
        return None
