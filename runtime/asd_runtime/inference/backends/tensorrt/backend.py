"""Running an engine: per frame, one launch that uploads the picture, infers and fetches the candidates."""

from contextlib import closing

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
from asd_runtime.inference.backends.base import Backend, TokenBackend, blank_outputs
from asd_runtime.inference.backends.tensorrt.driver import Work, open_cuda
from asd_runtime.inference.backends.tensorrt.engines import engine_key
from asd_runtime.inference.backends.tensorrt.execution import Block, Execution
from asd_runtime.inference.backends.tensorrt.tokens import TensorRtTokenBackend
from asd_runtime.inference.backends.tensorrt.versions import load_tensorrt


class TensorRtBackend(Backend):
    def __init__(self, bundle: Bundle, graph: GraphName) -> None:
        self.graph = graph
        self._execution = Execution(bundle, graph)
        self.title, self._cuda = self._execution.title, self._execution.cuda
        with self._execution.closing_on_failure():
            self._allocate(bundle)

    def _allocate(self, bundle: Bundle) -> None:
        size, outputs = bundle.manifest.dimensions, blank_outputs(bundle.manifest)
        shapes = (size.features, size.max_classes), size.max_classes, size.max_classes
        widest = {name: np.empty(shape, np.float32) for name, shape in zip(CLASS_INPUTS, shapes, strict=True)}
        self._classes = Block(self._cuda, widest)
        self._picture = Block(self._cuda, {IMAGE: bundle.manifest.resize.blank()})
        self._found = Block(self._cuda, {name: outputs[name][0] for name in CANDIDATE_OUTPUTS})
        self._regions = Block(self._cuda, {name: outputs[name][0] for name in REGION_OUTPUTS})
        for block in (self._picture, self._found, self._regions):
            self._execution.bind(block.addresses)
        self.image = self._picture.views[IMAGE]
        self._candidates = Candidates(*self._found.views.values())
        self._capacity = 0

    def set_classes(self, classes: ClassInputs) -> None:
        arrays = dict(zip(CLASS_INPUTS, classes, strict=True))
        reshaped = len(classes.bias) != self._capacity
        if reshaped:
            self._classes.arrange(arrays)
            self._execution.set_shapes({name: array.shape for name, array in arrays.items()})
            self._execution.bind(self._classes.addresses)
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

    def regions(self) -> Regions:
        self._cuda.download(self._regions.used, self._regions.address)
        self._cuda.wait()
        return Regions(*self._regions.views.values())

    def close(self) -> None:
        self._execution.close()

    def _queue_frame(self) -> None:
        self._cuda.upload(self._picture.address, self._picture.used)
        self._execution.launch()
        self._cuda.download(self._found.used, self._found.address)


def open_graph(bundle: Bundle, graph: GraphName) -> Backend:
    return TensorRtBackend(bundle, graph)


def open_token_graph(bundle: Bundle, graph: GraphName) -> TokenBackend:
    return TensorRtTokenBackend(bundle, graph)


def device_key() -> str:
    with closing(open_cuda()) as cuda:
        return engine_key(load_tensorrt(), cuda)
