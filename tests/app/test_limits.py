"""Input past a stated limit is refused by the command, within a cap on its memory and its processor time."""

import resource

import pytest
from PIL import Image

from asd_runtime.common import limits
from tests.support.commands import refusal
from tests.support.labelled import png_header


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (1 << 30,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (20,) * 2)


def sparse(size):
    def write(path):
        with path.open("wb") as file:
            file.truncate(size + 1)

    return write


def many_photos(folder):
    folder.mkdir()
    for number in range(limits.PICTURES_PER_CLASS + 1):
        Image.new("L", (1, 1)).save(folder / f"{number}.png")


def many_names(path):
    path.write_text(f"source = 'clip.avi'\nonly = {[f'thing {number}' for number in range(50_000)]}")


@pytest.mark.parametrize(
    ("arguments", "write", "cause"),
    [
        ("--only cat --source a.png", lambda path: path.write_bytes(png_header(17_000, 17_000)), "256 megapixels"),
        ("eval --data a.json", sparse(limits.ANNOTATION_BYTES), "limit of 2,048 MiB"),
        ("eval --data a.xml", sparse(limits.XML_BYTES), "limit of 16 MiB"),
        ("eval --data a.json", lambda path: path.write_text("[" * 50_000_000), "nested"),
        ("--config a.toml", sparse(limits.SETTINGS_BYTES), "limit of 1 MiB"),
        ("--config a.toml", many_names, "takes 4,096"),
        ("classes add cat --examples photos", many_photos, "at most 2,000"),
    ],
    ids=["picture", "json", "xml", "nesting", "configuration", "classes", "examples"],
)
def test_past_a_limit(bundle, clip, tmp_path, monkeypatch, arguments, write, cause):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # Each of its threads reserves memory, which the cap counts.
    write(tmp_path / arguments.split()[-1])
    assert cause in refusal("asd-edge", "--model", bundle, *arguments.split(), preexec_fn=capped)
