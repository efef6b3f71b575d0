"""A loaded engine with its execution context, and the memory that its tensors are bound to."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from asd_runtime.bundle.folder import Bundle
from asd_runtime.common.arrays import Array
from asd_runtime.common.errors import describe
from asd_runtime.inference.backends.base import GraphFailedError
from asd_runtime.inference.backends.tensorrt.driver import Cuda, open_cuda
from asd_runtime.inference.backends.tensorrt.engines import load_engine
from asd_runtime.inference.backends.tensorrt.versions import load_tensorrt

_ALIGNMENT = 256  # TensorRT's, for a tensor's address


def aligned(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT


class Block:
    """Tensors side by side in pinned memory, mirrored on the device, so that one copy moves them all."""

    def __init__(self, cuda: Cuda, largest: Mapping[str, Array]) -> None:
        size = sum(aligned(array.nbytes) for array in largest.values())
        self._pinned, self.address = cuda.pinned_bytes(size), cuda.device_bytes(size)
        self.arrange(largest)

    def arrange(self, like: Mapping[str, Array]) -> None:
        self.views: dict[str, Array] = {}
        self.addresses: dict[str, int] = {}
        offset = 0
        for name, array in like.items():
            self.views[name] = self._pinned[offset : offset + array.nbytes].view(array.dtype).reshape(array.shape)
            self.addresses[name] = self.address + offset
            offset += aligned(array.nbytes)
        self.used = self._pinned[:offset]


class Execution:
    def __init__(self, bundle: Bundle, graph: str) -> None:
        self.cuda = open_cuda()  # first, so that a machine with no GPU never pays for loading TensorRT
        self._context: Any = None
        self._engine: Any = None
        self._runtime: Any = None
        with self.closing_on_failure():
            self._trt = load_tensorrt()
            self.title = self._trt.title
            self._runtime = self._trt.make("Runtime")
            self._engine = load_engine(self._trt, self._runtime, self.cuda, bundle, graph)
            self._context = self._trt.execution_context(self._engine)
            self._require(self._context is not None, "make a context")

    @contextmanager
    def closing_on_failure(self) -> Iterator[None]:
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            try:
                yield
            except (RuntimeError, MemoryError) as error:  # TensorRT's and CUDA's own
                raise GraphFailedError(f"TensorRT fails: {describe(error)}", "Run asd-edge doctor.") from error
            on_failure.pop_all()

    def set_shapes(self, shapes: Mapping[str, tuple[int, ...]]) -> None:
        for name, shape in shapes.items():
            self._require(self._context.set_input_shape(name, shape), f"set the shape of {name}")

    def bind(self, addresses: Mapping[str, int]) -> None:
        for name, address in addresses.items():
            self._require(self._context.set_tensor_address(name, address), f"bind {name}")

    def launch(self) -> None:
        """Queue a run of the engine on the main stream."""
        self._require(self._context.execute_async_v3(self.cuda.stream), "run the engine")

    def close(self) -> None:
        # TensorRT requires this order, and CUDA must outlive all three.
        self._context = None
        self._engine = None
        self._runtime = None
        self.cuda.close()

    def _require(self, succeeded: bool, doing: str) -> None:
        if not succeeded:
            raise GraphFailedError(f"{self.title} cannot {doing}: {self._trt.last_error()}", "Run asd-edge doctor.")
