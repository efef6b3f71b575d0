"""`asd-edge --demo`: the shipped photos, searched for what they show."""

from dataclasses import replace
from pathlib import Path

import click

from asd_edge.service.running import RunSettings, run
from asd_edge.settings import ModelSettings
from asd_export.samples import SHOWN
from asd_runtime.cameras.frames import Output, Result
from asd_runtime.cameras.sources import Pictures
from asd_runtime.common.names import distinct


class _Listing(Output):
    def write(self, result: Result) -> None:
        click.echo(Path(result.frame.source.name).name)
        for box in result.detections.records():
            click.echo(f"  {box['score']:.2f}  {box['name']:<12}  {box['box']}")


def run_demo(model: ModelSettings, settings: RunSettings) -> None:
    names = settings.only or distinct([*(name for shown in SHOWN.values() for name in shown), *settings.add_classes])
    settings = replace(settings, only=names, save=settings.save or Path("demo"))
    run(model, list(map(Pictures, SHOWN)), settings, [] if settings.jsonl else [_Listing()])
