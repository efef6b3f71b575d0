"""`asd-edge --demo`: the shipped photos, searched for what they show."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click

from asd_edge.run_settings import RunSettings
from asd_edge.running import run
from asd_edge.settings import ModelSettings
from asd_export.samples import SHOWN
from asd_runtime.cameras.camera import CameraSettings
from asd_runtime.cameras.frames import Output, Result, Source
from asd_runtime.cameras.stills import Pictures
from asd_runtime.common.names import distinct

_NAMES = ("human face", "rocket", "flag", "helmet", "coffee", "spoon", "saucer")
_THRESHOLD = 0.25  # In close-ups like these, the parts of a thing pass the usual one too.
_NEXT = """
Try next:
  asd-edge --camera 0 --add-class "coffee cup" --serve 8765      watch, teach and count in a browser
  asd-edge --source clip.mp4 --only "person, car" --save out.mp4
  asd-edge classes add valve --examples labelled                 teach what has no name"""


class _Listing(Output):
    def write(self, result: Result) -> None:
        click.echo(Path(result.frame.file or "").name)
        for box in result.detections.records():
            click.echo(f"  {box['score']:.2f}  {box['name']:<12}  {box['box']}")


def demo_sources() -> list[Source]:
    return list(map(Pictures, SHOWN))


def run_demo(model: ModelSettings, wanted: Sequence[tuple[Source, CameraSettings]], settings: RunSettings) -> None:
    if not (settings.only or settings.add_classes) and settings.threshold is None:
        click.echo(f"Looking for {', '.join(_NAMES)}, with --threshold {_THRESHOLD}.", err=True)
        wanted = [(source, replace(own, threshold=_THRESHOLD)) for source, own in wanted]
    names = settings.only or distinct([*_NAMES, *settings.add_classes])
    settings = replace(settings, only=names, save=settings.save or Path("demo"))
    run(model, wanted, settings, [] if settings.jsonl else [_Listing()])
    click.echo(_NEXT, err=True)
