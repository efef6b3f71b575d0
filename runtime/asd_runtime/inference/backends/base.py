"""What every back end offers."""

from abc import ABC, abstractmethod
from typing import Any, Protocol

import numpy as np

from asd_runtime.bundle.contract import CANDIDATE_OUTPUTS, REGION_OUTPUTS, Candidates, ClassInputs, GraphName, Regions
from asd_runtime.bundle.folder import Bundle, Manifest
from asd_runtime.bundle.tokens import TokenInputs
from asd_runtime.common.arrays import Array, Bgr
from asd_runtime.common.errors import MachineError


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
    on_gpu: bool

    @abstractmethod
    def new_cache(self, views: int) -> Any:
        """Room for the keys and values of views that share their passes. A GPU keeps it until `close`."""

    @abstractmethod
    def run(self, cache: Any, inputs: TokenInputs) -> Regions:
        """Compute some tokens of each of the cache's views, and update it. Returns `[V, T, D + P]` and `[V, T, 4]`."""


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
