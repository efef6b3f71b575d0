"""Checks made before a run starts."""

from logging import getLogger
from pathlib import Path

from asd_edge.datasets import SCORING, Dataset, read_dataset
from asd_edge.datasets.locating import NoSuchSplitError
from asd_runtime.common.errors import AsdError

log = getLogger(__name__)

_CURVES = "tensorboard"


def claim_output(folder: Path) -> None:
    """Make the run's folder. One that holds anything but a run is refused."""
    if folder.exists() and not (folder / _CURVES).is_dir() and (not folder.is_dir() or any(folder.iterdir())):
        raise AsdError(f"{folder} exists and is not a training run", "Choose another --output.")
    (folder / _CURVES).mkdir(parents=True, exist_ok=True)


def validation_set(given: Path | None, data: Path, training: Dataset) -> Dataset | None:
    """The dataset given or, failing that, the held-out split of the training data, if it has one."""
    if given:
        return read_dataset(given, defaults=SCORING)
    try:
        held_out = read_dataset(data, defaults=SCORING)
    except NoSuchSplitError:
        held_out = training
    if {sample.path for sample in held_out.samples} & {sample.path for sample in training.samples}:
        log.info("No pictures are held out, so nothing is validated. --validation gives some.")
        return None
    return held_out
