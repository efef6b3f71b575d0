"""What every back end offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from asd_runtime.bundle.contract import CANDIDATE_OUTPUTS, REGION_OUTPUTS, Candidates, ClassInputs, GraphName, Regions
from asd_runtime.bundle.folder import Bundle, Manifest
from asd_runtime.bundle.tokens import TokenInputs
from asd_runtime.common.arrays import Array, Bgr
from asd_runtime.common.errors import MachineError

Pass = TypeVar("Pass")  # whatever a GPU back end keeps of one that is under way


class UnavailableError(MachineError):
    """This machine lacks what the back end needs."""


class GraphFailedError(MachineError):
    """The back end works, but not with this graph. A safer precision may."""


class LoadedGraph(ABC):
    """It is made, used and closed on one thread. It owns the arrays it returns, and its next run may overwrite them."""

    title: str
    graph: GraphName

    @abstractmethod
    def close(self) -> None: ...


class Backend(LoadedGraph):
    """A graph for whole pictures. The caller writes one into `image`, and runs."""

    image: Bgr

    @abstractmethod
    def set_classes(self, classes: ClassInputs) -> None:
        """Use these classes, already padded to a capacity, from the next run on."""

    @abstractmethod
    def run(self) -> Candidates:
        """Run the graph on `image`."""

    @abstractmethod
    def regions(self) -> Regions:
        """Fetch every region of the last run, which a GPU otherwise keeps."""

    def run_with_regions(self) -> tuple[Candidates, Regions]:
        return self.run(), self.regions()


class TokenBackend(LoadedGraph):
    """A token graph, which `asd_runtime.bundle.tokens` describes."""

    # A GPU's time goes on launching kernels. So several views share a pass, and passes come in a few sizes.
    on_gpu = False

    @abstractmethod
    def new_cache(self, views: int) -> Any:
        """Room for the keys and values of views that share their passes. A GPU keeps it until `close`."""

    @abstractmethod
    def run(self, cache: Any, inputs: TokenInputs) -> Regions:
        """Compute some tokens of each of the cache's views, and update it. Returns `[V, T, D + P]` and `[V, T, 4]`."""

    def run_each(self, passes: Iterable[tuple[Any, TokenInputs]]) -> Iterator[Regions]:
        """Run passes over different caches, in order. Each result holds until the next is asked for."""
        return (self.run(cache, inputs) for cache, inputs in passes)


class GpuTokenBackend(TokenBackend, Generic[Pass]):
    """While the GPU runs one pass, the last one's results are downloaded, and the next one is made and uploaded."""

    on_gpu = True

    @abstractmethod
    def _upload(self, cache: Any, inputs: TokenInputs) -> Pass:
        """Returns once the inputs are on the GPU. It leaves alone the buffers of the pass before."""

    @abstractmethod
    def _launch(self, uploaded: Pass) -> None:
        """Returns while the GPU is still at work."""

    @abstractmethod
    def _wait(self, launched: Pass) -> None: ...

    @abstractmethod
    def _download(self, finished: Pass) -> Regions: ...

    def run(self, cache: Any, inputs: TokenInputs) -> Regions:
        (regions,) = self.run_each([(cache, inputs)])
        return regions

    def run_each(self, passes: Iterable[tuple[Any, TokenInputs]]) -> Iterator[Regions]:
        running: Pass | None = None
        try:
            for cache, inputs in passes:
                uploaded, finished = self._upload(cache, inputs), running
                if finished:
                    self._wait(finished)
                self._launch(uploaded)
                running = uploaded
                if finished:
                    yield self._download(finished)
        finally:
            if running:  # Even after an error, no pass may be left writing to its buffers.
                self._wait(running)
        if running:
            yield self._download(running)


class BackendModule(Protocol):
    """The functions that a back end's module has."""

    def open_graph(self, bundle: Bundle, graph: GraphName) -> Backend:
        """Raises `UnavailableError` if this machine lacks the back end, and `GraphFailedError` if the graph fails."""

    def open_token_graph(self, bundle: Bundle, graph: GraphName) -> TokenBackend:
        """Likewise, for the token graph of the same precision."""

    def device_key(self) -> str:
        """Names the library and the device. What was found out about one is never taken to hold for another."""


def blank_outputs(manifest: Manifest) -> dict[str, Array]:
    """An array of the right shape and type for each output, candidates first."""
    k, n, d = manifest.dimensions.candidates, manifest.dimensions.regions, manifest.dimensions.width
    shapes = (1, k, 4), (1, k), (1, k), (1, n, d), (1, n, 4)
    names = CANDIDATE_OUTPUTS + REGION_OUTPUTS
    return {
        name: np.zeros(shape, np.int32 if name == "labels" else np.float32)
        for name, shape in zip(names, shapes, strict=True)
    }
