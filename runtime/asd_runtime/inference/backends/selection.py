"""Choosing the fastest back end and precision that give right answers on this machine."""

import platform
import statistics
import timeit
from contextlib import ExitStack, closing
from logging import getLogger
from typing import Literal, TypeAlias, get_args

import onnxruntime

from asd_runtime.bundle.contract import GraphName, precision_of
from asd_runtime.bundle.folder import Bundle
from asd_runtime.common.errors import AsdError
from asd_runtime.common.home import Fact
from asd_runtime.common.machine import cpu_description, has_nvidia_gpu
from asd_runtime.inference.backends.base import Backend, GraphFailedError, UnavailableError
from asd_runtime.inference.backends.cpu import CpuBackend
from asd_runtime.inference.backends.ort_cuda import OrtCudaBackend
from asd_runtime.inference.backends.parity import Reference
from asd_runtime.inference.backends.trt.backend import TensorRtBackend
from asd_runtime.inference.backends.trt.cuda import open_cuda
from asd_runtime.inference.backends.trt.engines import device_key
from asd_runtime.inference.backends.trt.versions import load_tensorrt

log = getLogger(__name__)

BackendChoice: TypeAlias = Literal["auto", "tensorrt", "cuda", "cpu"]
PrecisionChoice: TypeAlias = Literal["fp32", "fp16", "int8", "fastest"]

# Fastest first, each with its graphs from the least to the most exact.
_BACKENDS: dict[str, tuple[type[TensorRtBackend | OrtCudaBackend | CpuBackend], tuple[GraphName, ...]]] = {
    "tensorrt": (TensorRtBackend, ("int8-gpu", "fp16", "fp32")),
    "cuda": (OrtCudaBackend, ("fp16-cuda", "fp16", "fp32")),
    "cpu": (CpuBackend, ("int8-cpu", "fp32")),
}
_BITS = {"int8": 8, "fp16": 16, "fp32": 32}


def check_choices(backend: str, precision: str | None) -> None:
    for value, known in ((backend, get_args(BackendChoice)), (precision or "fp32", get_args(PrecisionChoice))):
        if value not in known:
            raise AsdError(f"{value!r} is not a known back end or precision", f"Use one of: {', '.join(known)}.")


def open_backend(bundle: Bundle, choice: BackendChoice = "auto", precision: PrecisionChoice | None = None) -> Backend:
    """A back end asked for by name is the only one tried."""
    for name in ("tensorrt", "cuda") if choice == "auto" else ():
        try:
            return _open(bundle, name, precision)
        except (UnavailableError, GraphFailedError) as error:
            (log.warning if has_nvidia_gpu() else log.debug)("Not using the %s back end: %s", name, error)
    return _open(bundle, "cpu" if choice == "auto" else choice, precision)


def prepare_engine(bundle: Bundle) -> None:
    """Build and check the TensorRT engine now, where TensorRT is present, so that the first run starts at once."""
    try:
        _open(bundle, "tensorrt", None).close()
    except UnavailableError as error:
        (log.info if has_nvidia_gpu() else log.debug)("No TensorRT engine was built: %s", error)
    except GraphFailedError as error:
        log.warning("The bundle is sound, but has no TensorRT engine: %s", error)


def _open(bundle: Bundle, name: str, asked: PrecisionChoice | None) -> Backend:
    graphs = [graph for graph in _BACKENDS[name][1] if graph in bundle.manifest.graphs]
    precision = None if asked == "fastest" else asked or bundle.manifest.precision
    if precision is None and "int8-gpu" in graphs:
        # INT8 is sometimes slower than FP16 on Orin, so it has to earn its place.
        if asked == "fastest":
            _race(bundle)
        precision = "int8" if _int8_won(bundle).known() else "fp16"
    *risky, safest = (graph for graph in graphs if _BITS[precision_of(graph)] >= _BITS[precision or "int8"])
    for graph in risky:
        try:
            return _checked(bundle, name, graph)
        except GraphFailedError as error:
            log.warning("%s. Trying a safer graph.", error.cause)
    return _checked(bundle, name, safest)


def _checked(bundle: Bundle, name: str, graph: GraphName) -> Backend:
    """A GPU's result is checked at every start. A CPU's takes longer, and cannot change, so a pass is remembered."""
    backend = _BACKENDS[name][0](bundle, graph)
    passed = Fact(bundle.graph_key(graph), onnxruntime.__version__, cpu_description(), platform.machine())
    with ExitStack() as on_failure:
        on_failure.callback(backend.close)
        if (name != "cpu" or not passed.known()) and (drift := Reference.load(bundle).drift(backend)):
            raise GraphFailedError(
                f"{backend.title} gets the {graph} graph wrong: {drift}", "Try another --backend, and asd-edge doctor."
            )
        on_failure.pop_all()
    if name == "cpu":
        passed.remember()
    return backend


def _race(bundle: Bundle) -> None:
    """Time TensorRT at INT8 and at FP16, and remember the winner for this device."""
    seconds = {}
    for graph in _BACKENDS["tensorrt"][1][:2]:
        try:
            with closing(_checked(bundle, "tensorrt", graph)) as backend:
                seconds[graph] = _seconds_per_run(backend)
                log.info("%s takes %.1f ms at %s.", backend.title, 1000 * seconds[graph], precision_of(graph))
        except GraphFailedError as error:
            log.warning("%s.", error.cause)
    _int8_won(bundle).forget()
    if "int8-gpu" in seconds and seconds["int8-gpu"] < 0.95 * seconds.get("fp16", float("inf")):
        _int8_won(bundle).remember()


def _seconds_per_run(backend: Backend) -> float:
    return statistics.median(timeit.repeat(backend.run, repeat=60, number=1)[20:])  # The first raise the GPU's clock.


def _int8_won(bundle: Bundle) -> Fact:
    with closing(open_cuda()) as cuda:
        return Fact("int8 is faster", bundle.graph_key("int8-gpu"), device_key(load_tensorrt(), cuda))
