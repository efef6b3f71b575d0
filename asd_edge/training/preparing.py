"""What is checked and laid out before a run starts."""

from collections.abc import Sequence
from dataclasses import replace
from logging import getLogger
from pathlib import Path

from asd_edge.datasets import SCORING, Dataset, Sample, read_dataset
from asd_edge.datasets.locating import NoSuchSplitError
from asd_edge.datasets.overlap import warn_of_shared
from asd_export.samples import BACKGROUNDS, BANK_PHOTOS, spread
from asd_runtime.common.errors import AsdError
from asd_runtime.common.files import replacing
from asd_runtime.common.progress import progress
from asd_runtime.pictures.reading import encode, readable_pictures, shrunk

log = getLogger(__name__)

_CURVES = "tensorboard"
_BACKGROUND_SIDE = 1024


def claim_output(folder: Path) -> None:
    """Make the run's folder. One that holds anything but a run is refused."""
    if folder.exists() and not (folder / _CURVES).is_dir() and (not folder.is_dir() or any(folder.iterdir())):
        raise AsdError(f"{folder} exists and is not a training run", "Choose another --output.")
    (folder / _CURVES).mkdir(parents=True, exist_ok=True)


def validation_set(given: Path | None, data: Path, training: Dataset) -> Dataset | None:
    """The dataset given or, failing that, the held-out split of the training data, if it has one."""
    try:
        held_out = read_dataset(given or data, defaults=SCORING)
    except NoSuchSplitError:
        if given:
            raise
        held_out = training
    if not given and {sample.path for sample in held_out.samples} <= {sample.path for sample in training.samples}:
        log.info("No pictures are held out, so nothing is validated. --validation gives some.")
        return None
    warn_of_shared(training, held_out)
    return readable_part(held_out)


def readable_part(dataset: Dataset) -> Dataset:
    """A file that is cut off passes for a picture until it is decoded."""
    paths = progress([sample.path for sample in dataset.samples], "Checking pictures")
    readable = {path for path, _ in readable_pictures(paths)}
    return replace(dataset, samples=tuple(sample for sample in dataset.samples if sample.path in readable))


def keep_backgrounds(samples: Sequence[Sample], run: Path) -> None:
    """Copy some pictures into the run, from which its export draws the background bank."""
    chosen = spread(list(dict.fromkeys(sample.path for sample in samples)), BANK_PHOTOS)
    for number, (_, picture) in enumerate(readable_pictures(chosen)):
        with replacing(run / BACKGROUNDS / f"{number}.jpg") as draft:
            draft.write_bytes(encode(shrunk(picture, _BACKGROUND_SIDE), quality=90))
