"""`asd-train`."""

import importlib.util
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from logging import getLogger
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from asd_edge.cli.common import PATH, SETTINGS, Size, run, version_option
from asd_runtime.common.errors import AsdError

if TYPE_CHECKING:
    from asd_edge.datasets import Dataset
    from asd_edge.training.loop import Job
    from asd_edge.training.retinanet_task import Learners

log = getLogger(__name__)

_COUNT = click.IntRange(1)


def _shared_options(command: Callable[..., None]) -> Callable[..., None]:
    options = [
        click.option("--data", type=PATH, required=True, help="A dataset as a labelling tool exports it."),
        click.option("--output", type=PATH, required=True, help="The run's folder. The same command resumes it."),
        click.option("--split", help="The dataset's split to train on.  [default: train]"),
        click.option("--validation", type=PATH, help="A dataset to validate on.  [default: the val split of --data]"),
        click.option("--validate-every", type=click.IntRange(0), default=1, help="Epochs; 0 for never."),
        click.option("--batch-size", type=click.IntRange(0), default=0, help="Over all processes; 0 for up to 8."),
        click.option("--seed", type=click.IntRange(0), default=0, help="Decides the shots, the order and the start."),
        click.option("--workers", type=click.IntRange(0), help="Loader processes.  [default: 4 with a GPU, else 0]"),
        click.option("--amp/--no-amp", default=None, help="Mixed precision.  [default: on with a GPU]"),
        click.option("--save-every", type=click.FloatRange(0), default=300, help="Seconds, besides every epoch."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


@contextmanager
def _prepared(
    data: Path,
    output: Path,
    split: str | None,
    validation: Path | None,
    validate_every: int,
    workers: int | None,
    amp: bool | None,
    save_every: float,
) -> Iterator[tuple["Dataset", "Dataset | None", "Job"]]:
    from asd_edge.datasets import read_dataset
    from asd_edge.training.loop import Job
    from asd_edge.training.preparing import claim_output, validation_set
    from asd_edge.training.processes import joined

    training = read_dataset(data, split)
    held_out = validation_set(validation, data, training) if validate_every else None
    with joined() as processes:
        claim_output(output)
        processes.wait()
        gpu = processes.device.type == "cuda"
        workers = 4 * gpu if workers is None else workers
        yield (
            training,
            held_out,
            Job(output, processes, workers, gpu if amp is None else amp, validate_every, save_every),
        )
    log.info("Finished. Next: asd-export --checkpoint %s", output)


@click.group(context_settings={**SETTINGS, "show_default": True})
@version_option
def train() -> None:
    """Train the detector of "Any-Shot Object Detection", or fine-tune an OWL-ViT's heads.

    \b
    Examples:
      asd-train base --data VOC2007 --vectors word2vec.bin --class-split voc-15-5 --output runs/base
      asd-train finetune --checkpoint runs/base --data VOC2007 --class-split voc-15-5 --shots 5 --output runs/five
      asd-train finetune --checkpoint google/owlvit-base-patch32 --data cells --output runs/cells
      torchrun --nproc-per-node 4 --no-python asd-train base ...
    """


@train.command()
@_shared_options
@click.option("--vectors", type=PATH, required=True, help="Word vectors in word2vec's format.")
@click.option(
    "--class-split", required=True, help="coco-65-15, coco-65-8-7, coco-48-17, coco-to-voc, voc-15-5 or a file."
)
@click.option("--vocabulary", type=PATH, help="The words of D, one per line.  [default: the 4,717 most common]")
@click.option("--max-words", type=_COUNT, default=500_000, help="How many vectors to keep, from the file's start.")
@click.option("--scale", type=click.Choice(["paper", "small"]), default="paper", help="small suits a CPU.")
@click.option("--backbone", help="A timm model.  [default: timm/resnet50.a1_in1k; resnet18 for small]")
@click.option("--size", type=Size(), help="The input, in multiples of 32.  [default: 640x640; 256x256 for small]")
@click.option("--semantics", type=click.Choice(["adaptive", "fixed"]), default="adaptive", help="fixed: g(W) = W.")
@click.option("--pretrained/--no-pretrained", default=True, help="Start from the backbone's ImageNet weights.")
@click.option("--init", type=PATH, help="Start from another run's network.")
@click.option("--epochs", type=_COUNT, default=12)
@click.option("--learning-rate", type=click.FloatRange(0, min_open=True), default=5e-4)
def base(
    vectors: Path,
    class_split: str,
    vocabulary: Path | None,
    max_words: int,
    scale: str,
    backbone: str | None,
    size: tuple[int, int] | None,
    semantics: str,
    pretrained: bool,
    init: Path | None,
    epochs: int,
    learning_rate: float,
    batch_size: int,
    seed: int,
    **shared: Any,
) -> None:
    """Stage one: train on the seen classes with the focal loss."""
    _require_extra()
    from asd_edge.training.schedule import Schedule
    from asd_edge.training.splits import read_split
    from asd_edge.training.stages import Start, Words, train_base
    from asd_export.retinanet.run import SCALES, find_checkpoint

    preset = SCALES[scale]
    width, height = size or (preset.width, preset.height)
    architecture = replace(
        preset, backbone=backbone or preset.backbone, width=width, height=height, adaptive=semantics == "adaptive"
    )
    start = Start(init and find_checkpoint(init), pretrained)
    if init and not start.checkpoint:
        raise AsdError(f"{init} is not a run of asd-train base", "Give --init a run's folder.")
    split, words = read_split(class_split), Words(vectors, vocabulary, max_words)
    with _prepared(**shared) as (data, validation, job):
        schedule = Schedule(epochs, learning_rate, batch_size, seed)
        train_base(data, validation, split, words, architecture, start, schedule, job)


@train.command()
@_shared_options
@click.option("--checkpoint", required=True, help="A base run, or an OWL-ViT or OWLv2 hub id or folder.")
@click.option("--class-split", help="As for base.  [default: every new class of the dataset is few-shot]")
@click.option("--shots", type=click.IntRange(0), help="Boxes per class; 0 for the zero-shot stage.  [default: all]")
@click.option(
    "--method",
    type=click.Choice(["rebalancing", "all-classes", "focal", "anchor", "baseline-1", "baseline-2"]),
    default="rebalancing",
    help="The rows of the paper's table 2. Baselines want a base run with fixed semantics.",
)
@click.option("--p-star", type=click.FloatRange(0, 1, min_open=True), help="Fix p*.  [default: dynamic]")
@click.option("--beta", type=click.FloatRange(0), default=5.0, help="β of equation 2.")
@click.option("--lambda", "seen_weight", type=click.FloatRange(0, 1), default=0.1, help="λ of equation 6.")
@click.option(
    "--learn",
    "learners",
    type=click.Choice(["semantics", "heads", "all"]),
    help="What a RetinaNet changes: U and M, all but the backbone, or all.  [default: semantics from shots, or heads]",
)
@click.option("--epochs", type=_COUNT, default=10)
@click.option("--learning-rate", type=click.FloatRange(0, min_open=True), default=1e-4)
def finetune(
    checkpoint: str,
    class_split: str | None,
    shots: int | None,
    method: str,
    p_star: float | None,
    beta: float,
    seen_weight: float,
    learners: "Learners | None",
    epochs: int,
    learning_rate: float,
    batch_size: int,
    seed: int,
    **shared: Any,
) -> None:
    """Stage two: learn novel classes with the rebalancing loss."""
    _require_extra()
    from asd_edge.training.loss import ClassLoss
    from asd_edge.training.owl_heads import fine_tune_heads
    from asd_edge.training.schedule import Schedule
    from asd_edge.training.splits import read_split
    from asd_edge.training.stages import FineTuning, fine_tune
    from asd_export.retinanet.run import find_checkpoint

    loss = ClassLoss(beta=beta, seen_weight=seen_weight, p_star=p_star).variant(method)
    tuning = FineTuning(shots, loss, all_seen_data=method == "baseline-1", learners=learners)
    split = read_split(class_split) if class_split else None
    schedule = Schedule(epochs, learning_rate, batch_size, seed)
    with _prepared(**shared) as (data, validation, job):
        if base_run := find_checkpoint(Path(checkpoint)):
            fine_tune(base_run, data, validation, split, tuning, schedule, job)
        else:
            fine_tune_heads(checkpoint, data, validation, split, tuning, schedule, job)


def _require_extra() -> None:
    for module in ("torch", "torchvision", "timm", "tensorboard"):
        if not importlib.util.find_spec(module):
            raise AsdError(f"Training needs {module}", 'In the project\'s folder, run: pip install ".[train]"')


def main() -> None:
    run(train, "asd-train")
