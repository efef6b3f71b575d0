"""`asd-export`."""

import shutil
import sys
from logging import getLogger
from pathlib import Path
from typing import TYPE_CHECKING

import click

from asd_edge.cli.common import PATH, SETTINGS, Size, run, version_option
from asd_runtime.common.errors import AsdError

if TYPE_CHECKING:
    from asd_runtime.bundle.contract import Precision

log = getLogger(__name__)


@click.command(context_settings=SETTINGS, no_args_is_help=True)
@click.option("--checkpoint", required=True, help="An OWL-ViT or OWLv2 hub id or folder, or a run of asd-train.")
@click.option("--output", type=PATH, help="The bundle's folder.  [default: NAME-bundle, in this folder]")
@click.option("--size", type=Size(), help="The network's input. Smaller is faster.  [default: the checkpoint's]")
@click.option("--precision", type=click.Choice(["fp32", "fp16", "int8"]), help="The one to prefer when running.")
@click.option("--calibration", type=PATH, help="A folder of typical photos, for INT8 and the background bank.")
@click.option("--for-caller", is_flag=True, hidden=True, help="Report a failure on standard output; keep no download.")
@version_option
def export_command(
    checkpoint: str,
    output: Path | None,
    size: tuple[int, int] | None,
    precision: "Precision | None",
    calibration: Path | None,
    for_caller: bool,
) -> None:
    """Export a checkpoint to a bundle, once. Classes are added later, on the device.

    \b
    Examples:
      asd-export --checkpoint google/owlvit-base-patch32 --output owl
      asd-export --checkpoint google/owlvit-base-patch32 --size 576x576 --output owl-fast
      asd-export --checkpoint runs/five --calibration photos --output retinanet
    """
    from asd_export.exporting import ExportSettings, export
    from asd_runtime.common.home import cache_folder
    from asd_runtime.inference.backends.selection import build_engines, hold_races

    output = output or Path(f"{Path(checkpoint).absolute().stem}-bundle")
    downloads = cache_folder() / "downloads" if for_caller else None
    try:
        bundle = export(checkpoint, output, ExportSettings(size, precision, calibration, downloads))
    except AsdError as error:
        if not for_caller:
            raise
        click.echo(f"{error.cause}\n{error.cure}")
        sys.exit(1)
    hold_races(bundle)
    if downloads:
        shutil.rmtree(downloads, ignore_errors=True)
    else:
        build_engines(bundle)
        log.info("Exported and checked. Next: asd-edge --model %s --camera 0 --add-class scooter", output)


def main() -> None:
    run(export_command, "asd-export")
