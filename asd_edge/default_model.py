"""The bundle to use: the one given, or the default, which is made on first use."""

import subprocess
from contextlib import AbstractContextManager
from datetime import date
from logging import getLogger
from pathlib import Path

from asd_export.hub import DEFAULT_CHECKPOINT
from asd_runtime.bundle.folder import BANK, MANIFEST, Bundle
from asd_runtime.common.errors import AsdError, describe
from asd_runtime.common.files import exclusively
from asd_runtime.common.home import Fact, cache_folder, data_folder
from asd_runtime.common.machine import python_command

log = getLogger(__name__)

_DEFAULT_SIZE = 768, 768
_FIRST_RELEASES_BANK = "6b0eaab12b793c309f3d1821d8eb36cc"  # the checksum of the one that it shipped
_FIRST_RUN = "First run: fetching %s (613 MB) and exporting it to %s. Later runs work offline."


def default_bundle_folder() -> Path:
    return data_folder() / "models" / DEFAULT_CHECKPOINT.rpartition("/")[2]


def open_bundle(folder: Path | None) -> Bundle:
    if folder is not None:
        return Bundle(folder)
    folder = default_bundle_folder()
    if not (folder / MANIFEST).exists():
        with _exporting():
            if not (folder / MANIFEST).exists():
                log.info(_FIRST_RUN, DEFAULT_CHECKPOINT, folder)
                _export_default(folder)
    if _is_outdated(_opened(folder)):
        _upgrade(folder)
    return _opened(folder)


def _opened(folder: Path) -> Bundle:
    return Bundle(folder, cure=f"Delete {folder}, and it will be made again.")


def _exporting() -> AbstractContextManager[object]:
    return exclusively(cache_folder() / "locks" / "default-model", "the default model")


def _is_outdated(bundle: Bundle) -> bool:
    """Whether it lacks token graphs and is just as the first run made it. One with settings of the user's stays."""
    manifest = bundle.manifest
    if manifest.tokens or manifest.checkpoint != DEFAULT_CHECKPOINT or manifest.precision:
        return False
    has_own_size = (manifest.resize.width, manifest.resize.height) != _DEFAULT_SIZE
    return not has_own_size and manifest.checksums.get(BANK) == _FIRST_RELEASES_BANK


def _upgrade(folder: Path) -> None:
    """Export it again. The weights are the same, so every class is kept. A failure leaves it as it was."""
    failed_today = Fact("upgrade failed", str(folder), date.today())
    if failed_today.known():
        return
    try:
        with _exporting():
            if _is_outdated(_opened(folder)):
                log.info("Updating the default model, once, so that only what changes in a video is computed.")
                _export_default(folder)
    except (AsdError, OSError) as error:
        log.warning("The default model was not updated, so videos are slower than they could be: %s", describe(error))
        failed_today.remember()


def _export_default(folder: Path) -> None:
    # In a process of its own, so that the gigabyte it needs is free again before detection starts.
    options = "--checkpoint", DEFAULT_CHECKPOINT, "--output", folder, "--for-caller"
    command = python_command("from asd_edge.cli.export import main; main()", *options)
    child = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if child.returncode:
        cause, _, cure = child.stdout.strip().partition("\n")
        raise AsdError(cause or "The export of the default model stopped", cure or "It needs 2 GB of free memory.")
