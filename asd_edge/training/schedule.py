"""A step's rate, pictures and augmentation, which depend only on the seed and the step's number."""

import math
from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class Schedule:
    epochs: int
    learning_rate: float
    batch_size: int = 0  # over all processes; 0 chooses
    seed: int = 0

    def fitted(self, pictures: int, processes: int) -> "Schedule":
        """A few-shot set gets small batches: ten epochs of two or three steps would teach it nothing."""
        return replace(self, batch_size=self.batch_size or max(processes, min(8, pictures // 32)))

    def rate_at(self, step: int, steps: int) -> float:
        """A short warm-up, then a cosine down to zero."""
        warm_up = min(500, max(1, steps // 20))
        return self.learning_rate * min(1, (step + 1) / warm_up) * (1 + math.cos(math.pi * step / steps)) / 2

    def batches(self, pictures: int) -> list[list[tuple[int, int]]]:
        """For each step, its pictures' indices, each with a seed. An epoch wraps around to fill its last batch."""
        batches = []
        for epoch in range(self.epochs):
            generator = np.random.default_rng([self.seed, epoch])
            order = np.resize(generator.permutation(pictures), (math.ceil(pictures / self.batch_size), self.batch_size))
            seeds = generator.integers(1 << 62, size=order.shape)
            batches += [list(zip(*row, strict=True)) for row in zip(order.tolist(), seeds.tolist(), strict=True)]
        return batches
