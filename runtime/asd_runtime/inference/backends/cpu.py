"""ONNX Runtime on the CPU."""

import platform
from pathlib import Path
from typing import Any

import numpy as np

from asd_runtime.bundle.contract import (
    CANDIDATE_OUTPUTS,
    CLASS_INPUTS,
    IMAGE,
    REGION_OUTPUTS,
    Candidates,
    ClassInputs,
    GraphName,
    Regions,
)
from asd_runtime.bundle.folder import Bundle
from asd_runtime.bundle.tokens import SUFFIX, TOKEN_INPUTS, TokenInputs, cache_type
from asd_runtime.common.files import fingerprint
from asd_runtime.common.machine import cpu_description
from asd_runtime.common.onnx_runtime import onnxruntime
from asd_runtime.inference.backends.base import Backend, GraphFailedError, TokenBackend
from asd_runtime.inference.sessions import bind_cache, cpu_session


class CpuBackend(Backend):
    """It runs the graphs meant for GPUs too, in floating point, so that they can be checked anywhere."""

    title = "ONNX Runtime CPU"

    def __init__(self, bundle: Bundle, graph: GraphName) -> None:
        self.graph = graph
        self.image = bundle.manifest.resize.blank()
        self._inputs = {IMAGE: self.image[None]}
        self._session = _open_session(bundle.graph(graph))

    def set_classes(self, classes: ClassInputs) -> None:
        self._inputs.update(zip(CLASS_INPUTS, classes, strict=True))

    def run(self) -> Candidates:
        outputs = [batch[0] for batch in self._session.run(CANDIDATE_OUTPUTS + REGION_OUTPUTS, self._inputs)]
        self._regions = Regions(*outputs[3:])
        return Candidates(*outputs[:3])

    def regions(self) -> Regions:
        return self._regions

    def close(self) -> None:
        self._session = None


class CpuTokenBackend(TokenBackend):
    title = CpuBackend.title

    def __init__(self, bundle: Bundle, graph: GraphName) -> None:
        self.graph = graph
        self._shape = bundle.token_shape()
        self._session = _open_session(bundle.graph(graph + SUFFIX))

    def new_cache(self, views: int) -> list[Any]:
        arrays = [np.zeros((views, *self._shape.cache), cache_type(self.graph)) for _ in self._shape.cache_names]
        return list(map(onnxruntime.OrtValue.ortvalue_from_numpy, arrays))

    def run(self, cache: list[Any], inputs: TokenInputs) -> Regions:
        # A binding holds on to its inputs and outputs, so one kept with each cache would cost each view 3 MB.
        binding = self._session.io_binding()
        for name, array in zip(TOKEN_INPUTS, inputs, strict=True):
            binding.bind_cpu_input(name, array)
        for name in REGION_OUTPUTS:  # before the cache, so that they come first among the outputs
            binding.bind_output(name)
        bind_cache(binding, self._shape, cache)
        self._session.run_with_iobinding(binding)
        features, boxes, *_ = binding.get_outputs()
        return Regions(features.numpy().copy(), boxes.numpy().copy())

    def close(self) -> None:
        self._session = None


def _open_session(path: Path) -> Any:
    try:
        return cpu_session(path, tuned=True)
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        raise GraphFailedError(f"ONNX Runtime cannot load {path}: {error}", "Upgrade onnxruntime.") from error


def open_graph(bundle: Bundle, graph: GraphName) -> Backend:
    return CpuBackend(bundle, graph)


def open_token_graph(bundle: Bundle, graph: GraphName) -> TokenBackend:
    return CpuTokenBackend(bundle, graph)


def device_key() -> str:
    return fingerprint(onnxruntime.__version__, cpu_description(), platform.machine())
