"""The paper's two stages: base training on seen classes, then fine-tuning with the novel ones."""

import math
import shutil
from dataclasses import dataclass, replace
from logging import getLogger
from pathlib import Path

import numpy as np
import torch

from asd_edge.datasets import Dataset, Sample, sample_shots
from asd_edge.training.loop import Job, train
from asd_edge.training.loss import FOCAL, ClassLoss
from asd_edge.training.retinanet_task import Learners, RetinaNetTask
from asd_edge.training.schedule import Schedule
from asd_edge.training.splits import ClassSplit, few_shot_samples, relabelled, without
from asd_edge.training.vectors import open_table, vocabulary_vectors, write_table
from asd_export.retinanet.network import AnyShotRetinaNet, load_network
from asd_export.retinanet.run import CHECKPOINT, Architecture, DetectorSpec
from asd_runtime.bundle.columns import Kind
from asd_runtime.classes.naming.words import VECTORS, WORDS
from asd_runtime.common.errors import AsdError
from asd_runtime.common.files import checksum
from asd_runtime.common.names import synonym_key

log = getLogger(__name__)

_SEMANTIC_WEIGHTS = ("W", "U", "g.M", "g.D")


@dataclass(frozen=True)
class Words:
    vectors: Path
    vocabulary: Path | None
    limit: int


@dataclass(frozen=True)
class Start:
    """A base run's first weights: an earlier run's, the backbone's ImageNet ones, or none."""

    checkpoint: Path | None = None
    pretrained: bool = True


@dataclass(frozen=True)
class FineTuning:
    shots: int | None  # None: every box. 0: the zero-shot stage of section 4.3.
    loss: ClassLoss
    all_seen_data: bool = False  # Baseline-I
    learners: Learners | None = None  # None: the semantics from a few shots, and the heads from more.


def train_base(
    data: Dataset,
    validation: Dataset | None,
    split: ClassSplit,
    words: Words,
    architecture: Architecture,
    start: Start,
    schedule: Schedule,
    job: Job,
) -> None:
    seen = split.seen_in(data)
    samples = [sample for sample in relabelled(without(data, split.novel), seen).samples if len(sample.boxes)]
    if not samples:
        raise AsdError("No picture shows seen classes and no novel one", "Check the dataset and the class split.")
    log.info("Base training on %d of %d pictures, with %d seen classes.", len(samples), len(data.samples), len(seen))

    # A resumed run takes D from its checkpoint.
    vocabulary = np.zeros((0, 0), np.float32)
    if (job.output / CHECKPOINT).exists():
        vocabulary = load_network(job.output / CHECKPOINT)[0].g.D.numpy()
    elif job.processes.leads:
        by_frequency = write_table(job.output, words.vectors, words.limit)
        vocabulary = vocabulary_vectors(open_table(job.output), words.vocabulary, by_frequency)
    vocabulary = job.processes.gathered([vocabulary])[0]

    torch.manual_seed(schedule.seed)
    kinds: tuple[Kind, ...] = tuple("seen" for _ in seen)
    detector = DetectorSpec(architecture, seen, kinds)
    network = AnyShotRetinaNet(
        detector,
        _vectors(job.output, seen),
        torch.from_numpy(vocabulary),
        pretrained=start.pretrained and not start.checkpoint,
    )
    if start.checkpoint:
        _inherit(network, start.checkpoint)
    task = RetinaNetTask(network, detector, FOCAL, "all")
    settings = words.vectors.name, words.limit, start.pretrained, start.checkpoint and checksum(start.checkpoint)
    train(
        task, samples, validation and relabelled(validation, seen), schedule, job, settings=settings, detector=detector
    )


def fine_tune(
    checkpoint: Path,
    data: Dataset,
    validation: Dataset | None,
    split: ClassSplit | None,
    tuning: FineTuning,
    schedule: Schedule,
    job: Job,
) -> None:
    """With no split, every class of `data` that the base run has not seen is few-shot."""
    network, base = load_network(checkpoint)
    seen = base.names[: network.seen]
    known = set(map(synonym_key, seen))
    split = split or ClassSplit(few_shot=tuple(name for name in data.names if synonym_key(name) not in known))
    if leaked := [name for name in split.novel if synonym_key(name) in known]:
        raise AsdError(f"The base run has seen the novel class {leaked[0]!r}", "Use the base run's class split.")
    if tuning.shots == 0:
        split = ClassSplit(unseen=split.novel)
    elif not split.few_shot:
        raise AsdError("There is no few-shot class to learn", "Give --shots 0 for the zero-shot stage.")
    names = (*seen, *split.novel)
    kinds: list[Kind] = ["few-shot" if name in split.few_shot else "zero-shot" for name in split.novel]
    detector = DetectorSpec(base.architecture, names, (*base.kinds[: network.seen], *kinds))
    network.W = _vectors(checkpoint.parent, names)

    samples = _fine_tuning_samples(data, seen, split, tuning, schedule.seed)
    log.info("Fine-tuning on %d pictures.", len(set(samples)))
    loss = replace(tuning.loss, rebalance_seen=True, seen_weight=None) if tuning.shots == 0 else tuning.loss

    if job.processes.leads and not (job.output / CHECKPOINT).exists():
        for name in (WORDS, VECTORS):
            shutil.copyfile(checkpoint.parent / name, job.output / name)
    task = RetinaNetTask(network, detector, loss, tuning.learners or ("semantics" if tuning.shots else "heads"))
    validation = validation and relabelled(validation, names)
    train(task, samples, validation, schedule, job, settings=(tuning, checksum(checkpoint)), detector=detector)


def _fine_tuning_samples(
    data: Dataset, seen: tuple[str, ...], split: ClassSplit, tuning: FineTuning, seed: int
) -> list[Sample]:
    """One epoch's pictures."""
    names = (*seen, *split.novel)
    base_data = relabelled(without(data, split.novel), names)
    labels = range(len(seen), len(seen) + len(split.few_shot))
    novel = few_shot_samples(relabelled(without(data, split.unseen), names), labels, tuning.shots, seed)
    if tuning.all_seen_data or not tuning.shots:
        return [sample for sample in base_data.samples if len(sample.boxes)] + novel
    chosen = {index for label in range(len(seen)) for index in sample_shots(base_data, label, tuning.shots, seed)}
    # The novel classes' pictures fill about a third of an epoch. With fewer, the negatives outweigh them.
    repeats = math.ceil(len(chosen) / (2 * len(novel)))
    return [base_data.samples[index] for index in sorted(chosen)] + novel * max(1, repeats)


def _vectors(run: Path, names: tuple[str, ...]) -> torch.Tensor:
    table = open_table(run)
    try:
        return torch.from_numpy(np.stack([table.vector(name) for name in names]))
    except AsdError as error:
        raise AsdError(error.cause, "Rename that class, or use vectors that have the word.") from error


def _inherit(network: AnyShotRetinaNet, checkpoint: Path) -> None:
    """Take every weight that fits, but for the link to the word vectors."""
    own, earlier = network.state_dict(), load_network(checkpoint)[0].state_dict()
    fitting = {name: value for name, value in earlier.items() if name in own and own[name].shape == value.shape}
    if any(name.startswith("backbone.") and name not in fitting for name in own):
        raise AsdError(f"{checkpoint} has another backbone", "Give the same --backbone.")
    network.load_state_dict({name: value for name, value in fitting.items() if name not in _SEMANTIC_WEIGHTS}, False)
