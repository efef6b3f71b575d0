"""The bundle to use: the one given, or the default, which is made on first use."""

import subprocess
from logging import getLogger
from pathlib import Path

from asd_export.hub import DEFAULT_CHECKPOINT
from asd_runtime.bundle.folder import MANIFEST, Bundle
from asd_runtime.common.errors import AsdError
from asd_runtime.common.files import exclusively
from asd_runtime.common.home import cache_folder, data_folder
from asd_runtime.common.machine import python_command

log = getLogger(__name__)


def default_bundle_folder() -> Path:
    return data_folder() / "models" / DEFAULT_CHECKPOINT.rpartition("/")[2]


def open_bundle(folder: Path | None) -> Bundle:
    if folder is not None:
        return Bundle(folder)
    folder = default_bundle_folder()
    if not (folder / MANIFEST).exists():
        with exclusively(cache_folder() / "locks" / "default-model", "the default model"):
            if not (folder / MANIFEST).exists():
                _export_default(folder)
    return Bundle(folder, cure=f"Delete {folder}, and it will be made again.")


def _export_default(folder: Path) -> None:
    log.info(
        "First run: fetching %s (613 MB) and exporting it to %s. Later runs work offline.", DEFAULT_CHECKPOINT, folder
    )
    # In a process of its own, so that the gigabyte it needs is free again before detection starts.
    options = "--checkpoint", DEFAULT_CHECKPOINT, "--output", folder, "--for-caller"
    command = python_command("from asd_edge.cli.export import main; main()", *options)
    child = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if child.returncode:
        cause, _, cure = child.stdout.strip().partition("\n")
        raise AsdError(cause or "The export of the default model stopped", cure or "It needs 2 GB of free memory.")
