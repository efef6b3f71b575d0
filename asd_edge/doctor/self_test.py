"""The real model on the sample photo, through the back end that a run would use."""

import time
from collections.abc import Iterator

import numpy as np

from asd_edge.default_model import open_bundle
from asd_edge.detector import Detector
from asd_edge.doctor.finding import Finding
from asd_edge.settings import ModelSettings
from asd_export.samples import ASTRONAUT
from asd_runtime.bundle.contract import capacity
from asd_runtime.common.errors import AsdError
from asd_runtime.common.machine import has_nvidia_gpu
from asd_runtime.inference.backends.table import AUTO
from asd_runtime.inference.backends.tensorrt.engines import forget_failed_builds
from asd_runtime.pictures.reading import to_bgr


def self_test(model: ModelSettings) -> Iterator[Finding]:
    """Opening a back end has already compared it with the bundle's reference. This adds class swaps, and timing."""
    photo = to_bgr(ASTRONAUT)
    forget_failed_builds()
    try:
        with Detector(model.model, None, model.backend, precision=model.precision) as detector:
            yield Finding("Model", f"{open_bundle(model.model).manifest.checkpoint} on {detector.backend}")
            if has_nvidia_gpu() and model.backend == AUTO and "CPU" in detector.backend:
                yield Finding("Back end", "there is a GPU, and the model runs on the CPU", "problem", "See why above.")
            detector.add_class("person")
            before = detector.detect(photo, threshold=0)
            # Enough classes that never fire to need a wider matrix, and with it a new CUDA graph.
            for number in range(capacity(len(detector.classes)) + 1 - len(detector.classes)):
                detector.add_class(f"spare {number}", text="flag", threshold=1)
            detector.detect(photo)
            start = time.perf_counter()
            after = detector.detect(photo, threshold=0)
            milliseconds = 1000 * (time.perf_counter() - start)
        with model.opened_library() as library:
            yield Finding("Class library", f"{model.classes}, {len(library.in_use())} classes")
    except AsdError as error:
        yield Finding("Self-test", error.cause, "problem", error.cure)
        return
    if len(before) and len(after) and np.allclose(after.confidence[0], before.confidence[0], rtol=0.02):
        yield Finding("Self-test", f"best box: {after.names[0]} {after.confidence[0]:.2f}, in {milliseconds:.0f} ms")
    else:
        yield Finding("Self-test", "adding classes changed another class's score", "problem", "Try another --backend.")
