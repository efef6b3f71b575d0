"""Makes the calibration statistics and the background bank that ship for a checkpoint.

python -m asd_export.shipped PHOTOS [--checkpoint HUB_ID]
"""

import shutil
import tempfile
from pathlib import Path

import click
from safetensors.numpy import save

from asd_export.exporting import ExportSettings, export
from asd_export.hub import DEFAULT_CHECKPOINT, fetch
from asd_export.owl.checkpoint import OwlCheckpoint
from asd_export.owl.family import OwlFamily, shipped_bank, shipped_statistics
from asd_runtime.bundle.folder import BANK
from asd_runtime.pictures.folders import files_under


@click.command()
@click.argument("photos", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--checkpoint", default=DEFAULT_CHECKPOINT, show_default=True)
def main(photos: Path, checkpoint: str) -> None:
    """Write both files into the package, from a folder of PHOTOS that no benchmark scores."""
    owl = OwlCheckpoint(fetch(checkpoint))
    shipped_statistics(owl).write_bytes(save(OwlFamily(owl, None, files_under(photos)).statistics))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:  # Windows keeps a mapped file.
        bundle = export(checkpoint, Path(folder, "bundle"), ExportSettings(calibration=photos))
        shutil.copyfile(bundle.file(BANK), shipped_bank(owl))


if __name__ == "__main__":
    main()
