"""Which model and classes a command works on."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from asd_edge.detector import Detector
from asd_runtime.common.home import default_library
from asd_runtime.inference.backends.selection import BackendChoice, PrecisionChoice


@dataclass(frozen=True)
class ModelSettings:
    model: Path | None = None
    classes: Path = field(default_factory=default_library)
    backend: BackendChoice = "auto"
    precision: PrecisionChoice | None = None

    def open(self, only: Sequence[str] | None = None) -> Detector:
        return Detector(self.model, self.classes, self.backend, precision=self.precision, only=only)
