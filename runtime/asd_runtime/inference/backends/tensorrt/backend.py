"""Running an engine: per frame, one launch that uploads the picture, infers and fetches the candidates."""

from collections.abc import Mapping
from contextlib import ExitStack, closing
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
from asd_runtime.common.arrays import Array
from asd_runtime.inference.backends.base import Backend, GraphFailedError, blank_outputs
from asd_runtime.inference.backends.tensorrt.driver import Cuda, Work, open_cuda
from asd_runtime.inference.backends.tensorrt.engines import engine_key, load_engine
from asd_runtime.inference.backends.tensorrt.versions import load_tensorrt

_ALIGNMENT = 256  # TensorRT's, for a tensor's address


def _aligned(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT


class _Block:
    """Tensors side by side in pinned memory, mirrored on the device, so that one copy moves them all."""

    def __init__(self, cuda: Cuda, largest: Mapping[str, Array]) -> None:
        size = sum(_aligned(array.nbytes) for array in largest.values())
        self._pinned, self.address = cuda.pinned_bytes(size), cuda.device_bytes(size)
        self.arrange(largest)

    def arrange(self, like: Mapping[str, Array]) -> None:
        self.views: dict[str, Array] = {}
        self.addresses: dict[str, int] = {}
        offset = 0
        for name, array in like.items():
            self.views[name] = self._pinned[offset : offset + array.nbytes].view(array.dtype).reshape(array.shape)
            self.addresses[name] = self.address + offset
            offset += _aligned(array.nbytes)
        self.used = self._pinned[:offset]


class TensorRtBackend(Backend):
    def __init__(self, bundle: Bundle, graph: GraphName) -> None:
        self.graph = graph
        self._cuda = open_cuda()  # first, so that a machine with no GPU never pays for loading TensorRT
        self._context: Any = None
        self._engine: Any = None
        self._runtime: Any = None
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            self._load(bundle)
            on_failure.pop_all()

    def _load(self, bundle: Bundle) -> None:
        self._trt = load_tensorrt()
        self.title = self._trt.title
        self._runtime = self._trt.api.Runtime(self._trt.logger)
        self._engine = load_engine(self._trt, self._runtime, self._cuda, bundle, self.graph)
        self._context = self._trt.execution_context(self._engine)
        self._require(self._context is not None, "make a context")

        size, outputs = bundle.manifest.dimensions, blank_outputs(bundle.manifest)
        shapes = (size.features, size.max_classes), size.max_classes, size.max_classes
        widest = {name: np.empty(shape, np.float32) for name, shape in zip(CLASS_INPUTS, shapes, strict=True)}
        self._classes = _Block(self._cuda, widest)
        self._picture = _Block(self._cuda, {IMAGE: bundle.manifest.resize.blank()})
        self._found = _Block(self._cuda, {name: outputs[name][0] for name in CANDIDATE_OUTPUTS})
        self._regions = _Block(self._cuda, {name: outputs[name][0] for name in REGION_OUTPUTS})
        for block in (self._picture, self._found, self._regions):
            self._bind(block)
        self.image = self._picture.views[IMAGE]
        self._candidates = Candidates(*self._found.views.values())
        self._capacity = 0

    def set_classes(self, classes: ClassInputs) -> None:
        arrays = dict(zip(CLASS_INPUTS, classes, strict=True))
        reshaped = len(classes.bias) != self._capacity
        if reshaped:
            self._classes.arrange(arrays)
            for name, array in arrays.items():
                self._require(self._context.set_input_shape(name, array.shape), f"set the shape of {name}")
            self._bind(self._classes)
        for name, array in arrays.items():
            self._classes.views[name][...] = array
        self._cuda.upload(self._classes.address, self._classes.used)
        if reshaped:
            self._queue_frame()  # The first run after a new shape allocates, which a capture must not see.
        self._cuda.wait()
        if reshaped:
            self._launch: Work = self._cuda.capture(self._queue_frame) or self._queue_frame
            self._capacity = len(classes.bias)

    def run(self) -> Candidates:
        self._launch()
        self._cuda.wait()
        return self._candidates

    def run_with_regions(self) -> tuple[Candidates, Regions]:
        self._launch()
        self._cuda.download(self._regions.used, self._regions.address)
        self._cuda.wait()
        return self._candidates, Regions(*self._regions.views.values())

    def close(self) -> None:
        # TensorRT requires this order, and CUDA must outlive all three.
        self._context = None
        self._engine = None
        self._runtime = None
        self._cuda.close()

    def _queue_frame(self) -> None:
        self._cuda.upload(self._picture.address, self._picture.used)
        self._require(self._context.execute_async_v3(self._cuda.stream), "run the engine")
        self._cuda.download(self._found.used, self._found.address)

    def _bind(self, block: _Block) -> None:
        for name, address in block.addresses.items():
            self._require(self._context.set_tensor_address(name, address), f"bind {name}")

    def _require(self, succeeded: bool, doing: str) -> None:
        if not succeeded:
            raise GraphFailedError(f"{self.title} cannot {doing}: {self._trt.last_error()}", "Run asd-edge doctor.")


def open_graph(bundle: Bundle, graph: GraphName) -> Backend:
    return TensorRtBackend(bundle, graph)


def device_key() -> str:
    with closing(open_cuda()) as cuda:
        return engine_key(load_tensorrt(), cuda)
