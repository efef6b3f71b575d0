"""Saving and resuming everything that the next step depends on, with no pickle."""

from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file, save

from asd_export.retinanet.run import MODEL_PREFIX, RunState
from asd_runtime.common.files import replacing


@dataclass(frozen=True)
class Trainee:
    model: torch.nn.Module
    optimizer: torch.optim.Optimizer
    scaler: torch.amp.GradScaler

    def save(self, path: Path, state: RunState) -> None:
        tensors = {MODEL_PREFIX + name: value for name, value in self.model.state_dict().items()}
        if state.step < state.steps:
            for index, moments in self.optimizer.state_dict()["state"].items():
                tensors |= {f"optimizer.{index}.{name}": value for name, value in moments.items()}
            for name, number in self.scaler.state_dict().items():
                tensors[f"scaler.{name}"] = torch.tensor(number, dtype=torch.float64 if type(number) is float else None)
        with replacing(path) as draft:
            draft.write_bytes(save({name: value.contiguous() for name, value in tensors.items()}, state.metadata()))

    def restore(self, path: Path) -> None:
        parts: dict[str, dict[str, torch.Tensor]] = {"model": {}, "optimizer": {}, "scaler": {}}
        for key, value in load_file(path).items():
            part, _, name = key.partition(".")
            parts[part][name] = value
        self.model.load_state_dict(parts["model"])
        moments: dict[int, dict[str, torch.Tensor]] = {}
        for key, value in parts["optimizer"].items():
            index, _, name = key.partition(".")
            moments.setdefault(int(index), {})[name] = value
        self.optimizer.load_state_dict({**self.optimizer.state_dict(), "state": moments})
        if parts["scaler"]:
            self.scaler.load_state_dict({name: value.item() for name, value in parts["scaler"].items()})
