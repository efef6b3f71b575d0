"""Noticing pictures that are both trained on and scored on."""

from logging import getLogger
from pathlib import Path

from asd_edge.datasets.model import Dataset
from asd_edge.datasets.reading import read_dataset
from asd_runtime.common.errors import AsdError
from asd_runtime.common.files import checksum

log = getLogger(__name__)


def shared_pictures(training: Dataset, scored: Dataset) -> list[Path]:
    """Those of `scored` that are in `training` too, under any name. Only files of equal size are read."""
    own, others = ({sample.path: sample.path.stat().st_size for sample in each.samples} for each in (scored, training))
    sizes = {size for path, size in own.items() if path not in others} & set(others.values())
    contents = {checksum(path) for path, size in others.items() if size in sizes}
    return [path for path, size in own.items() if path in others or (size in sizes and checksum(path) in contents)]


def warn_of_shared(training: Dataset, scored: Dataset) -> None:
    if shared := shared_pictures(training, scored):
        log.warning(
            "%d of the %d pictures to score, such as %s, are also among those for training. "
            "If the model or its classes learnt from them, the figures flatter it.",
            len(shared),
            len(scored.samples),
            shared[0].name,
        )


def warn_if_trained_on(path: Path, scored: Dataset) -> None:
    """Compare with what training and teaching would take from the same path."""
    log_of_readers = getLogger(__package__)
    level = log_of_readers.level
    log_of_readers.setLevel("ERROR")  # What is wrong with that split is no matter here.
    try:
        training = read_dataset(path)
    except AsdError:
        return
    finally:
        log_of_readers.setLevel(level)
    warn_of_shared(training, scored)
