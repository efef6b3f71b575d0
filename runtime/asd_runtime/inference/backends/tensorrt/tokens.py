"""Running a token graph's engine.

No pass is captured as a CUDA graph. A capture holds only while its context keeps the same shapes and addresses, and
here both change from pass to pass.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from asd_runtime.bundle.contract import REGION_OUTPUTS, GraphName, Regions
from asd_runtime.bundle.folder import Bundle
from asd_runtime.bundle.tokens import SUFFIX, TOKEN_INPUTS, TOKEN_TYPES, TokenInputs, cache_type
from asd_runtime.common.arrays import Array
from asd_runtime.inference.backends.base import GpuTokenBackend
from asd_runtime.inference.backends.tensorrt.driver import COPYING
from asd_runtime.inference.backends.tensorrt.execution import Block, Execution, aligned


@dataclass
class _Cache:
    views: int
    address: int  # of its tensors, side by side on the device


@dataclass
class _Workspace:
    """What the caches of one number of views share."""

    # Two pairs of inputs and outputs, for the pass that is running and the one before or after it.
    buffers: Iterator[tuple[Block, Block]]
    # TensorRT does not let an output share an input's memory. A pass writes its cache here, and the two change places.
    spare_address: int


@dataclass(frozen=True)
class _Pass:
    cache: _Cache
    inputs: Block
    outputs: Block


class TensorRtTokenBackend(GpuTokenBackend[_Pass]):
    def __init__(self, bundle: Bundle, graph: GraphName) -> None:
        self.graph = graph
        self._shape, self._features = bundle.token_shape(), bundle.manifest.dimensions.width
        self._execution = Execution(bundle, graph + SUFFIX)
        self.title, self._cuda = self._execution.title, self._execution.cuda
        self._workspaces: dict[int, _Workspace] = {}
        self._shapes: dict[str, tuple[int, ...]] = {}  # of the inputs, as the engine's context has them

    def new_cache(self, views: int) -> _Cache:
        """It starts with whatever the memory held. A view's first pass writes all of its own part."""
        size = self._tensor_bytes(views) * len(self._shape.cache_names)
        if views not in self._workspaces:
            buffers = itertools.cycle([self._new_buffers(views), self._new_buffers(views)])
            self._workspaces[views] = _Workspace(buffers, self._cuda.device_bytes(size))
        return _Cache(views, self._cuda.device_bytes(size))

    def close(self) -> None:
        self._execution.close()

    def _upload(self, cache: _Cache, inputs: TokenInputs) -> _Pass:
        new = _Pass(cache, *next(self._workspaces[cache.views].buffers))
        arrays = dict(zip(TOKEN_INPUTS, inputs, strict=True))
        new.inputs.arrange(arrays)
        new.outputs.arrange(self._blank_outputs(*inputs.tokens.shape))
        for name, array in arrays.items():
            new.inputs.views[name][...] = array
        self._cuda.upload(new.inputs.address, new.inputs.used, COPYING)
        self._cuda.wait(COPYING)
        return new

    def _launch(self, uploaded: _Pass) -> None:
        cache, space = uploaded.cache, self._workspaces[uploaded.cache.views]
        shapes = {name: array.shape for name, array in uploaded.inputs.views.items()}
        if shapes != self._shapes:
            cache_shapes = {name: (cache.views, *self._shape.cache) for name, _ in self._shape.cache_names}
            self._execution.set_shapes(shapes | cache_shapes)
            self._shapes = shapes
        self._execution.bind(uploaded.inputs.addresses | uploaded.outputs.addresses)
        for index, (input_name, output_name) in enumerate(self._shape.cache_names):
            offset = index * self._tensor_bytes(cache.views)
            self._execution.bind({input_name: cache.address + offset, output_name: space.spare_address + offset})
        self._execution.launch()
        cache.address, space.spare_address = space.spare_address, cache.address

    def _wait(self, launched: _Pass) -> None:
        self._cuda.wait()

    def _download(self, finished: _Pass) -> Regions:
        self._cuda.download(finished.outputs.used, finished.outputs.address, COPYING)
        self._cuda.wait(COPYING)
        return Regions(*finished.outputs.views.values())

    def _new_buffers(self, views: int) -> tuple[Block, Block]:
        count = self._shape.patches + 1
        shapes = self._shape.input_shapes(views, count)
        inputs = {name: np.empty(shapes[name], kind) for name, kind in zip(TOKEN_INPUTS, TOKEN_TYPES, strict=True)}
        return Block(self._cuda, inputs), Block(self._cuda, self._blank_outputs(views, count))

    def _blank_outputs(self, views: int, count: int) -> dict[str, Array]:
        blanks = [np.empty((views, count, width), np.float32) for width in (self._features, 4)]
        return dict(zip(REGION_OUTPUTS, blanks, strict=True))

    def _tensor_bytes(self, views: int) -> int:
        return aligned(views * math.prod(self._shape.cache) * np.dtype(cache_type(self.graph)).itemsize)
