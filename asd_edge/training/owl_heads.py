"""Fine-tuning the class and box heads of an OWL-ViT or OWLv2. The backbone stays as it is, so it runs only once."""

import json
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from safetensors.numpy import save

from asd_edge.datasets import Dataset
from asd_edge.training.loop import Job, train
from asd_edge.training.owl_backbone import Embeddings
from asd_edge.training.owl_task import Heads, HeadsTask
from asd_edge.training.preparing import readable_part
from asd_edge.training.schedule import Schedule
from asd_edge.training.splits import ClassSplit, few_shot_samples, relabelled, without
from asd_edge.training.stages import FineTuning
from asd_export.hub import fetch
from asd_export.owl.checkpoint import CONFIG, SEEN, OwlCheckpoint
from asd_export.owl.family import OwlFamily
from asd_runtime.common.errors import AsdError
from asd_runtime.common.files import replacing


def fine_tune_heads(
    source: str,
    data: Dataset,
    validation: Dataset | None,
    split: ClassSplit | None,
    tuning: FineTuning,
    schedule: Schedule,
    job: Job,
) -> None:
    if tuning.shots == 0 or tuning.all_seen_data or tuning.learners not in (None, "heads"):
        raise AsdError("That option is for RetinaNet runs", "Leave out --shots 0, baseline-1 and --learn.")
    data = readable_part(data)
    if split:
        data = relabelled(without(data, split.unseen), (*split.seen_in(data), *split.few_shot))
    labels = [label for label in range(len(data.names)) if any(len(sample.targets(label)) for sample in data.samples)]
    if not labels:
        raise AsdError("The dataset has no boxes", "Give labelled pictures.")
    samples = few_shot_samples(data, labels, tuning.shots, schedule.seed) if tuning.shots else data.samples
    family = OwlFamily(OwlCheckpoint(fetch(source)), None, [])
    if family.checkpoint.folder.samefile(job.output):
        raise AsdError("The output would overwrite the checkpoint", "Choose another --output.")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:  # Windows keeps a mapped file.
        encoder = family.text_encoder(Path(folder))
        heads = Heads(family, np.stack([encoder.column(name).weights for name in data.names], axis=1))
    validation = validation and relabelled(validation, data.names)
    embeddings = Embeddings(family, job.output / "embeddings")
    embeddings.prepare([*samples, *(validation.samples if validation else ())], job.processes)
    train(
        HeadsTask(heads, embeddings, tuning.loss),
        samples,
        validation,
        schedule,
        job,
        settings=(tuning, family.weights_id, data.names),
    )
    job.processes.wait()
    if job.processes.leads:
        _save(family.checkpoint, heads, [data.names[label] for label in labels], job.output)
        shutil.rmtree(embeddings.folder)


def _save(checkpoint: OwlCheckpoint, heads: Heads, names: Sequence[str], folder: Path) -> None:
    """A checkpoint that `transformers` reads too. The config comes last, so half of one never looks whole."""
    tensors = {name: checkpoint.tensor(name) for name in checkpoint.homes if not name.endswith("position_ids")}
    tensors |= {name: value.cpu().numpy() for name, value in heads.state_dict().items()}
    with replacing(folder / "model.safetensors") as draft:
        draft.write_bytes(save(tensors, {"format": "pt"}))
    for path in (*checkpoint.folder.glob("*.json"), *checkpoint.folder.glob("merges.txt")):
        if path.name not in (CONFIG, "model.safetensors.index.json"):
            shutil.copyfile(path, folder / path.name)
    (folder / SEEN).write_text(json.dumps({"format": 1, "names": names}))
    with replacing(folder / CONFIG) as draft:
        shutil.copyfile(checkpoint.folder / CONFIG, draft)
