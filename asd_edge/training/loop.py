"""The training loop."""

import math
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from logging import getLogger
from pathlib import Path

import msgspec
import numpy as np
import torch
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from asd_edge.datasets import Dataset, Sample
from asd_edge.evaluation.metrics import LOWEST_SCORE, score
from asd_edge.training.checkpoints import Trainee
from asd_edge.training.preparing import keep_backgrounds
from asd_edge.training.processes import Processes
from asd_edge.training.schedule import Schedule
from asd_edge.training.task import Item, Task
from asd_export.retinanet.run import CHECKPOINT, NMS_IOU, DetectorSpec, RunState, read_state
from asd_runtime.bundle.contract import ClassInputs, score_regions
from asd_runtime.common.errors import AsdError
from asd_runtime.common.files import fingerprint
from asd_runtime.inference.nms import suppress

log = getLogger(__name__)


@dataclass(frozen=True)
class Job:
    """Where and how to run. None of it changes what is learnt, beyond rounding."""

    output: Path
    processes: Processes
    workers: int = 0
    mixed_precision: bool = False
    validate_every: int = 1  # epochs; 0 never
    save_every_seconds: float = 300


class _Items(torch.utils.data.Dataset[Item]):
    def __init__(self, task: Task, samples: Sequence[Sample]) -> None:
        self._task, self._samples = task, samples

    def __getitem__(self, key: tuple[int, int]) -> Item:
        index, seed = key
        torch.manual_seed(seed)
        for sample in (self._samples[(index + step) % len(self._samples)] for step in range(len(self._samples))):
            try:
                return self._task.item(sample)
            except AsdError as error:
                log.warning("%s. The next picture takes its place.", error.cause)
        raise AsdError("None of the pictures can be read", "Save them as JPEG or PNG.")


def train(
    task: Task,
    samples: Sequence[Sample],
    validation: Dataset | None,
    schedule: Schedule,
    job: Job,
    *,
    settings: object,
    detector: DetectorSpec | None = None,
) -> None:
    """Train, or resume. `settings` is whatever else makes this run what it is."""
    processes, checkpoint = job.processes, job.output / CHECKPOINT
    schedule = schedule.fitted(len(samples), processes.count)
    if schedule.batch_size < processes.count:
        raise AsdError(f"A batch of {schedule.batch_size} is too small for the processes", "Raise --batch-size.")
    batches = schedule.batches(len(samples))
    data = [(s.path.name, s.boxes.tolist(), s.labels.tolist(), s.ignored.tolist()) for s in samples]
    # As plain values, so that the recipe does not depend on what the classes that hold them are called.
    state = RunState(fingerprint(msgspec.to_builtins((schedule, settings, detector)), data), 0, len(batches), detector)

    task.to(processes.device).train()
    groups = [{"params": [parameter], "multiple": multiple} for parameter, multiple in task.learning_rates()]
    half = torch.float16 if processes.device.type == "cuda" else torch.bfloat16
    scaler = torch.amp.GradScaler(processes.device.type, enabled=job.mixed_precision and half == torch.float16)
    trainee = Trainee(task.model, torch.optim.Adam(groups), scaler)
    if checkpoint.exists():
        if (saved := read_state(checkpoint)).recipe != state.recipe:
            raise AsdError(f"{job.output} holds a run with other data or settings", "Choose another --output.")
        state = saved
        trainee.restore(checkpoint)
        log.info("Resuming after step %d of %d.", state.step, state.steps)
    elif processes.leads:
        keep_backgrounds(samples, job.output)

    parallel = DistributedDataParallel(task) if processes.count > 1 else task
    mine = [batch[processes.rank :: processes.count] for batch in batches[state.step :]]
    # From Python 3.14 on, Linux's default would send each worker the whole task, with its model on the GPU.
    start = "fork" if job.workers and sys.platform == "linux" else None
    loader = DataLoader(
        _Items(task, samples),
        batch_sampler=mine,
        collate_fn=list,
        num_workers=job.workers,
        multiprocessing_context=start,
    )
    curves = SummaryWriter(job.output / "tensorboard", purge_step=state.step + 1) if processes.leads else None
    saved_at = time.monotonic()
    bar = tqdm(loader, "Training", state.steps, initial=state.step, unit="step", disable=None if curves else True)
    for items in bar:
        rate = schedule.rate_at(state.step, state.steps)
        with torch.autocast(processes.device.type, half, enabled=job.mixed_precision):
            losses = parallel([Item(*(tensor.to(processes.device) for tensor in item)) for item in items])
        matches = processes.total(losses.matches).clamp(min=1)
        # DDP averages the gradients, and the sum is wanted.
        gradient_norm = _descend(trainee, (losses.classes + losses.boxes) * processes.count / matches, rate)
        class_loss, box_loss = (processes.total(torch.stack([losses.classes, losses.boxes])) / matches).tolist()
        if not math.isfinite(class_loss + box_loss) and not scaler.is_enabled():
            raise AsdError(f"The loss is not finite at step {state.step + 1}", "Lower --learning-rate.")
        state = replace(state, step=state.step + 1)

        figures = {
            "loss/classes": class_loss,
            "loss/boxes": box_loss,
            "learning rate": rate,
            "gradient norm": gradient_norm,
        }
        epoch, within = divmod(state.step, state.steps // schedule.epochs)
        if processes.leads and (not within or time.monotonic() - saved_at >= job.save_every_seconds):
            trainee.save(checkpoint, state)
            saved_at = time.monotonic()
        due = job.validate_every and not within and (epoch % job.validate_every == 0 or epoch == schedule.epochs)
        if validation and due:
            figures["validation/AP50"] = _validate(task, validation, processes)
            log.info("Epoch %d of %d: AP50 %.1f on validation.", epoch, schedule.epochs, figures["validation/AP50"])
        if curves:
            bar.set_postfix(loss=f"{class_loss + box_loss:.3f}", refresh=False)
            for name, value in figures.items():
                curves.add_scalar(name, value, state.step)
    if curves:
        curves.close()


def _descend(trainee: Trainee, loss: torch.Tensor, rate: float) -> float:
    for group in trainee.optimizer.param_groups:
        group["lr"] = rate * group["multiple"]
    trainee.optimizer.zero_grad()
    trainee.scaler.scale(loss).backward()
    trainee.scaler.unscale_(trainee.optimizer)
    norm = torch.nn.utils.clip_grad_norm_(trainee.model.parameters(), 10.0)
    trainee.scaler.step(trainee.optimizer)
    trainee.scaler.update()
    return float(norm)


@torch.no_grad()
def _validate(task: Task, dataset: Dataset, processes: Processes) -> float:
    task.eval()
    weights, bias = task.columns()
    classes = ClassInputs(weights, bias, np.full_like(bias, LOWEST_SCORE))
    found = []
    for sample in dataset.samples[processes.rank :: processes.count]:
        size = sample.width, sample.height
        candidates = score_regions(task.regions(sample), classes, 1000)
        found.append(suppress(candidates, LOWEST_SCORE, NMS_IOU, size, size).candidates())
    task.train()
    return float(np.mean([result.ap50 for result in score(dataset, processes.gathered(found))] or 0))
