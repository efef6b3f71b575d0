"""Stores things as a user of the first release would have. It runs on that release's code, never on today's.

`python make.py small FOLDER` made the files in `v1/`. The tests run `large` and `run`, whose files hold weights.
Each writes `expected.json`: what the release itself read back.
"""

import json
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

import cv2
import numpy as np

from asd_edge import Detector, Example
from asd_export.exporting import ExportSettings, export
from tests.support import labelled, tiny


def picture(*squares, seed=0):
    """Blurred, so that the library's JPEGs are small."""
    image, boxes = tiny.scene(*squares, scale=1, seed=seed)
    return cv2.blur(image, (3, 3)), boxes


PROBE = picture((tiny.RED, 4, 1), (tiny.BLUE, 1, 5), (tiny.GREEN, 0, 0), seed=9)[0]


def detections(bundle, library=None, only=None):
    with Detector(bundle, library, "cpu", precision="fp32", only=only) as detector:
        return detector.detect(PROBE, 0).records()[:12]


def described(bundle, library):
    with Detector(bundle, library) as detector:
        catalog = detector.catalog
        summaries = catalog.summaries()
        return {
            "classes": [asdict(summary) for summary in summaries],
            "removed": [asdict(summary) for summary in catalog.removed()],
            "examples": {
                summary.name: [
                    [catalog.example(summary.name, number).digest, asdict(marks), title]
                    for number, (marks, title) in catalog.example_marks(summary.name).items()
                ]
                for summary in summaries
            },
            "detections": detections(bundle, library),
        }


def small(folder, scratch):
    from asd_runtime.library.exchange import export_classes, import_classes
    from asd_runtime.redaction import redact
    from asd_runtime.tracking.counters import parse_counter
    from asd_runtime.tracking.totals import Tally, TotalsFile

    bundle, expected = tiny.write_bundle(scratch), {}
    with Detector(bundle) as elsewhere:
        elsewhere.add_class("imported blue", Example(*picture((tiny.BLUE, 3, 3))))
        export_classes(elsewhere.catalog, scratch / "blue.safetensors")
    with Detector(bundle, folder / "classes.db") as detector:
        detector.add_class("cat")
        detector.add_class("dög", text="small dog", threshold=0.3)
        detector.add_class("red", Example(*picture((tiny.RED, 1, 1), (tiny.RED, 5, 4))))
        orange, boxes = picture(((30, 90, 230), 2, 2), seed=1)
        detector.add_class("red", [Example(orange, not_this=boxes), Example(picture(seed=2)[0])])
        detector.add_class("green", Example(*picture((tiny.GREEN, 2, 2))))
        detector.remove_class("green")
        import_classes(detector.catalog, scratch / "blue.safetensors")
        export_classes(detector.catalog, folder / "export.safetensors")
        export_classes(detector.catalog, folder / "backup.safetensors", with_examples=True)
    expected["classes.db"] = described(bundle, folder / "classes.db")
    for name in ("export.safetensors", "backup.safetensors"):
        with Detector(bundle, scratch / f"{name}.db") as detector:
            import_classes(detector.catalog, folder / name)
        expected[name] = described(bundle, scratch / f"{name}.db")

    # By the address that the user typed. The release knew some ways to write a password, and stored the others.
    expected["totals.db"] = totals = {
        "0": 3,
        "rtsp://admin:hunter2@cam/live": 5,
        "http://cam/video.cgi?loginuse=admin&loginpas=hunter2&channel=1": 7,
        "http://cam/video.cgi?loginuse=admin&loginpas=hunter2&channel=2": 11,
        "rtsp://cam/user=admin_password=hunter2_channel=1": 13,
        "http://cam/v?user=admin&pwd=hunter2&view=yard": 17,
    }
    file = TotalsFile(folder / "totals.db")
    for address, total in totals.items():
        source = "camera 0" if address == "0" else redact(address)
        file.save_counter(source, parse_counter("line", "gate=0,200,300,200")[0])
        file.save_counter(source, parse_counter("zone", "bay=0,150,300,250")[0])
        file.add({Tally(source, "gate", "car", "down"): total, Tally(source, "bay", "car", "in"): 1})
    return expected


def large(folder, scratch):
    """A bundle with all five graphs."""
    (scratch / "photos").mkdir()
    for number in range(8):
        cv2.imwrite(str(scratch / f"photos/{number}.png"), picture((tiny.RED, number % 6, 2), seed=number)[0])
    checkpoint = tiny.write_checkpoint(scratch / "checkpoint")
    export(str(checkpoint), folder / "bundle", ExportSettings(calibration=scratch / "photos"))
    return {"bundle": detections(folder / "bundle", only=["cat", "dog"])}


def run(folder, scratch):
    """A RetinaNet's training run, and its bundle."""
    from asd_edge.cli.train import train

    labelled.write_voc(scratch / "data", labelled.squares(4, ["cat", "dog", "bird"]))
    words = ["cat", "dog", "bird", "fox"]
    rows = [f"{word} {' '.join(map(str, np.random.default_rng(n).normal(size=12)))}" for n, word in enumerate(words)]
    (scratch / "vectors.txt").write_text("\n".join(["4 12", *rows]))
    (scratch / "split.json").write_text('{"few_shot": ["bird"]}')
    arguments = ["--data", scratch / "data", "--class-split", scratch / "split.json", "--output", folder / "run"]
    arguments += ["--vectors", scratch / "vectors.txt", "--scale", "small", "--backbone", "test_resnet"]
    arguments += ["--size", "128x96", "--no-pretrained", "--epochs", 2, "--validate-every", 0]
    train.main(["base", *map(str, arguments)], standalone_mode=False)
    export(str(folder / "run"), folder / "bundle", ExportSettings())
    return {"bundle": detections(folder / "bundle", only=["cat", "fox"])}


if __name__ == "__main__":
    make, output = {"small": small, "large": large, "run": run}[sys.argv[1]], Path(sys.argv[2]).absolute()
    output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as name:
        (output / "expected.json").write_text(json.dumps(make(output, Path(name))) + "\n")
