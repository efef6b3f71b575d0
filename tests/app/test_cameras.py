"""`[[camera]]` tables."""

import shutil

import pytest

from asd_runtime.tracking.totals import Tally
from asd_runtime.tracking.totals_file import TotalsFile
from tests.support.commands import json_lines, refusal, run

TWO_CAMERAS = """
threshold = 0
add-class = "cat"

[[camera]]
name = "gate"
source = "clip.avi"
classes = ["dog", "bird"]
crop = [128, 128, 128, 128]
line = "door=0,200,256,200"

[[camera]]
name = "yard"
source = "other.avi"

[[camera]]
source = "clip.avi"
threshold = 1
"""


@pytest.fixture
def configured(bundle, clip, tmp_path):
    shutil.copy(clip, "other.avi")

    def detections(text, *arguments):
        (tmp_path / "site.toml").write_text(text)
        done = run("asd-edge", "--model", bundle, "--config", "site.toml", "--max-frames", 3, *arguments)
        found = {}
        for line in json_lines(done.stdout):
            found.setdefault(line["source"], []).extend(line["detections"])
        return found, done.stderr

    return detections


def test_each_camera_has_its_own_settings(configured):
    found, _ = configured(TWO_CAMERAS)
    assert {source: {box["name"] for box in boxes} for source, boxes in found.items()} == {
        "gate": {"dog", "bird"},
        "yard": {"cat"},
        "clip.avi #2": set(),
    }
    assert min(min(box["box"]) for box in found["gate"]) >= 128 > min(min(box["box"]) for box in found["yard"])


def test_the_command_line_overrides_a_camera(configured):
    found, _ = configured(TWO_CAMERAS, "--threshold", 0)
    assert all(found.values())


def test_naming_a_camera_keeps_its_totals(configured, tmp_path):
    with TotalsFile(tmp_path / "totals.db").writing() as stored:
        stored.add({Tally("other.avi", "door", "cat", "up"): 7})
    table = 'totals = "totals.db"\nonly = "cat"\n[[camera]]\nsource = "{}"\nname = "yard"\nline = "door=0,999,9,0"\n'
    for source in ("other.avi", "clip.avi"):  # The name then keys them, wherever the camera moves.
        assert "yard, door: 7 cat up" in configured(table.format(source))[1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[[camera]]\nname = 'a'", "with no source"),
        ("[[camera]]\nsource = 'clip.avi'\nserve = 1", "go above the first table"),
        ("[[camera]]\nsource = 'clip.avi'\nthreshold = 7", "wrong value"),
        ("[[camera]]\nsource = 'clip.avi'\nname = 'a'\n" * 2, "Two cameras are called 'a'"),
        ("[[camera]]\nsource = 'clip.avi'\nline = '0,0,9,9@1'", "Leave out its @SOURCE"),
        ("classes = ['cat']", "'add-class' or 'only'"),
    ],
)
def test_bad_tables(clip, tmp_path, text, cause):
    (tmp_path / "site.toml").write_text(text)
    assert cause in refusal("asd-edge", "--config", "site.toml")
