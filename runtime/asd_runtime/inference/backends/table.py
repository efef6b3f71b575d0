"""Every back end, described once. `--help` reads this, so it imports nothing heavy."""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from asd_runtime.bundle.contract import GraphName, Precision
    from asd_runtime.inference.backends.base import BackendModule


@dataclass(frozen=True)
class BackendRow:
    name: str  # for --backend
    module_name: str  # of a `BackendModule`
    graphs: "tuple[GraphName, ...]"  # from the least to the most exact
    default_precision: "Precision"  # A less exact graph is used only when asked for, or after it wins a race.
    # True where a graph that passed its check once cannot fail it later, so that the check can be skipped.
    remembers_checks: bool = False
    # True where a graph's first opening takes minutes, and so is done ahead of need.
    builds_engines: bool = False
    # True where `auto` takes it only if it beats the last back end on this machine, in a race at the first start.
    must_win_race: bool = False

    def module(self) -> "BackendModule":
        return cast("BackendModule", import_module(self.module_name, __package__))


# Fastest first. The last one must work everywhere.
BACKENDS = [
    # INT8 is sometimes slower than FP16 on Orin.
    BackendRow("tensorrt", ".tensorrt.backend", ("int8-gpu", "fp16", "fp32"), "fp16", builds_engines=True),
    BackendRow("cuda", ".cuda", ("fp16-cuda", "fp16", "fp32"), "fp16"),
    BackendRow("openvino", ".openvino", ("int8-gpu",), "int8", remembers_checks=True, must_win_race=True),
    BackendRow("cpu", ".cpu", ("int8-cpu", "fp32"), "int8", remembers_checks=True),
]

AUTO = "auto"
FASTEST = "fastest"
PRECISION_CHOICES = ("fp32", "fp16", "int8", FASTEST)


def backend_choices() -> list[str]:
    return [AUTO, *(row.name for row in BACKENDS)]
