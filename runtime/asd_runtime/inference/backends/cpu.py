"""ONNX Runtime on the CPU."""

import platform

import onnxruntime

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
from asd_runtime.common.arrays import Array
from asd_runtime.common.files import fingerprint
from asd_runtime.common.machine import cpu_description
from asd_runtime.inference.backends.base import Backend, GraphFailedError
from asd_runtime.inference.sessions import cpu_session


class CpuBackend(Backend):
    """It runs the graphs meant for GPUs too, in floating point, so that they can be checked anywhere."""

    title = "ONNX Runtime CPU"

    def __init__(self, bundle: Bundle, graph: GraphName) -> None:
        self.graph = graph
        self.image = bundle.manifest.resize.blank()
        self._inputs = {IMAGE: self.image[None]}
        path = bundle.graph(graph)
        try:
            self._session = cpu_session(path, tuned=True)
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise GraphFailedError(f"ONNX Runtime cannot load {path}: {error}", "Upgrade onnxruntime.") from error

    def set_classes(self, classes: ClassInputs) -> None:
        self._inputs.update(zip(CLASS_INPUTS, classes, strict=True))

    def run(self) -> Candidates:
        return Candidates(*self._run(CANDIDATE_OUTPUTS))

    def run_with_regions(self) -> tuple[Candidates, Regions]:
        outputs = self._run(CANDIDATE_OUTPUTS + REGION_OUTPUTS)
        return Candidates(*outputs[:3]), Regions(*outputs[3:])

    def close(self) -> None:
        self._session = None

    def _run(self, names: tuple[str, ...]) -> list[Array]:
        return [batch[0] for batch in self._session.run(names, self._inputs)]


def open_graph(bundle: Bundle, graph: GraphName) -> Backend:
    return CpuBackend(bundle, graph)


def device_key() -> str:
    return fingerprint(onnxruntime.__version__, cpu_description(), platform.machine())
