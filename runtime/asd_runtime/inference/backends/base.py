"""What every back end offers."""

from abc import ABC, abstractmethod
from typing import Protocol

import numpy as np

from asd_runtime.bundle.contract import CANDIDATE_OUTPUTS, REGION_OUTPUTS, Candidates, ClassInputs, GraphName, Regions
from asd_runtime.bundle.folder import Bundle, Manifest
from asd_runtime.common.arrays import Array, Bgr
from asd_runtime.common.errors import MachineError


class UnavailableError(MachineError):
    """This machine lacks what the back end needs."""


class GraphFailedError(MachineError):
    """The back end works, but not with this graph. A safer precision may."""


class Backend(ABC):
    """One loaded graph. It is made, used and closed on one thread.

    The caller writes a picture into `image` and runs. The back end owns `image` and the arrays it returns, and the
    next run may overwrite them.
    """

    title: str
    graph: GraphName
    image: Bgr

    @abstractmethod
    def set_classes(self, classes: ClassInputs) -> None:
        """Use these classes, already padded to a capacity, from the next run on."""

    @abstractmethod
    def run(self) -> Candidates:
        """Run the graph on `image`."""

    @abstractmethod
    def run_with_regions(self) -> tuple[Candidates, Regions]:
        """Like `run`, and fetch every region too, which a GPU otherwise keeps."""

    @abstractmethod
    def close(self) -> None: ...


class BackendModule(Protocol):
    """The functions that a back end's module has."""

    def open_graph(self, bundle: Bundle, graph: GraphName) -> Backend:
        """Raises `UnavailableError` if this machine lacks the back end, and `GraphFailedError` if the graph fails."""

    def device_key(self) -> str:
        """Names the library and the device. What was found out about one is never taken to hold for another."""


def blank_outputs(manifest: Manifest) -> dict[str, Array]:
    """An array of the right shape and type for each output, candidates first."""
    k, n, d = manifest.dimensions.candidates, manifest.dimensions.regions, manifest.dimensions.features
    shapes = (1, k, 4), (1, k), (1, k), (1, n, d), (1, n, 4)
    names = CANDIDATE_OUTPUTS + REGION_OUTPUTS
    return {
        name: np.zeros(shape, np.int32 if name == "labels" else np.float32)
        for name, shape in zip(names, shapes, strict=True)
    }
