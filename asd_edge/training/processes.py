"""This process's place among those that `torchrun` started."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor, distributed

Item = TypeVar("Item")


@dataclass(frozen=True)
class Processes:
    rank: int
    count: int
    device: torch.device

    @property
    def leads(self) -> bool:
        """Only the leader writes files and prints."""
        return self.rank == 0

    def total(self, value: Tensor) -> Tensor:
        value = value.detach().clone()
        if self.count > 1:
            distributed.all_reduce(value)
        return value

    def gathered(self, mine: list[Item]) -> list[Item]:
        """Undo the dealing out of `items[rank::count]`."""
        shares = [mine] * self.count
        if self.count > 1:
            distributed.all_gather_object(shares, mine)
        return [shares[index % self.count][index // self.count] for index in range(sum(map(len, shares)))]

    def wait(self) -> None:
        if self.count > 1:
            distributed.barrier()


@contextmanager
def joined() -> Iterator[Processes]:
    count, gpu = int(os.environ.get("WORLD_SIZE", 1)), torch.cuda.is_available()
    device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0))) if gpu else torch.device("cpu")
    if gpu:
        torch.cuda.set_device(device)
    if count > 1:
        distributed.init_process_group("nccl" if gpu else "gloo")
    try:
        yield Processes(int(os.environ.get("RANK", 0)), count, device)
    finally:
        if count > 1:
            distributed.destroy_process_group()
