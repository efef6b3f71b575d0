"""Running a token graph's engine.

No pass is captured as a CUDA graph. A capture holds only while its context keeps the same shapes and addresses, and
here both change from pass to pass.
"""

import math
from dataclasses import dataclass

import numpy as np

from asd_runtime.bundle.contract import REGION_OUTPUTS, GraphName, Regions
from asd_runtime.bundle.folder import Bundle
from asd_runtime.bundle.tokens import SUFFIX, TOKEN_INPUTS, TOKEN_TYPES, TokenInputs, cache_type
from asd_runtime.common.arrays import Array
from asd_runtime.inference.backends.base import TokenBackend
from asd_runtime.inference.backends.tensorrt.execution import Block, Execution, aligned


@dataclass
class _Cache:
    views: int
    address: int  # of its tensors, side by side on the device


@dataclass
class _Workspace:
    """What the caches of one number of views share."""

    inputs: Block
    outputs: Block
    # TensorRT does not let an output share an input's memory. A pass writes its cache here, and the two change places.
    spare_address: int


class TensorRtTokenBackend(TokenBackend):
    on_gpu = True

    def __init__(self, bundle: Bundle, graph: GraphName) -> None:
        self.graph = graph
        self._shape, self._features = bundle.token_shape(), bundle.manifest.dimensions.width
        self._execution = Execution(bundle, graph + SUFFIX)
        self.title, self._cuda = self._execution.title, self._execution.cuda
        self._workspaces: dict[int, _Workspace] = {}
        self._last_size: tuple[int, ...] = ()

    def new_cache(self, views: int) -> _Cache:
        """It starts with whatever the memory held. A view's first pass writes all of its own part."""
        size = self._tensor_bytes(views) * len(self._shape.cache_names)
        if views not in self._workspaces:
            count = self._shape.patches + 1
            shapes = self._shape.input_shapes(views, count)
            inputs = {name: np.empty(shapes[name], kind) for name, kind in zip(TOKEN_INPUTS, TOKEN_TYPES, strict=True)}
            blocks = Block(self._cuda, inputs), Block(self._cuda, self._blank_outputs(views, count))
            self._workspaces[views] = _Workspace(*blocks, self._cuda.device_bytes(size))
        return _Cache(views, self._cuda.device_bytes(size))

    def run(self, cache: _Cache, inputs: TokenInputs) -> Regions:
        space, arrays = self._workspaces[cache.views], dict(zip(TOKEN_INPUTS, inputs, strict=True))
        if inputs.tokens.shape != self._last_size:
            self._reshape(space, arrays, *inputs.tokens.shape)
        for name, array in arrays.items():
            space.inputs.views[name][...] = array
        for index, (input_name, output_name) in enumerate(self._shape.cache_names):
            offset = index * self._tensor_bytes(cache.views)
            self._execution.bind({input_name: cache.address + offset, output_name: space.spare_address + offset})

        self._execution.queue(space.inputs, space.outputs)
        self._cuda.wait()
        cache.address, space.spare_address = space.spare_address, cache.address
        return Regions(*space.outputs.views.values())

    def close(self) -> None:
        self._execution.close()

    def _reshape(self, space: _Workspace, arrays: dict[str, Array], views: int, count: int) -> None:
        space.inputs.arrange(arrays)
        space.outputs.arrange(self._blank_outputs(views, count))
        self._execution.set_shapes({name: array.shape for name, array in arrays.items()})
        self._execution.set_shapes({name: (views, *self._shape.cache) for name, _ in self._shape.cache_names})
        self._execution.bind(space.inputs.addresses | space.outputs.addresses)
        self._last_size = views, count

    def _blank_outputs(self, views: int, count: int) -> dict[str, Array]:
        blanks = [np.empty((views, count, width), np.float32) for width in (self._features, 4)]
        return dict(zip(REGION_OUTPUTS, blanks, strict=True))

    def _tensor_bytes(self, views: int) -> int:
        return aligned(views * math.prod(self._shape.cache) * np.dtype(cache_type(self.graph)).itemsize)
