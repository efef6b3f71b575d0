"""The package as users get it, in new environments outside the checkout."""

import os
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

from tests.support.commands import ROOT, command, json_lines, program, run

pytestmark = [pytest.mark.install, pytest.mark.real]

SYSTEM_PYTHON = "/usr/bin/python3"


def output(*arguments, **options):
    done = subprocess.run(list(map(str, arguments)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def sources(workshop):
    """A repository of the working tree, and the sdist and wheel built from it."""
    pytest.importorskip("uv")
    repository = workshop / "repository"
    for name in output(program("git"), "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split(
        "\0"
    ):
        if (ROOT / name).is_file():
            (repository / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, repository / name)
    for step in ("init", "add .", "-c user.name=test -c user.email=test@example.org commit -m test"):
        output(program("git"), *step.split(), cwd=repository)
    run("uv", "build", "--out-dir", workshop / "dist", repository)
    (wheel,), (sdist,) = (workshop.glob(f"dist/*{suffix}") for suffix in (".whl", ".tar.gz"))
    return {"wheel": wheel, "sdist": sdist, "git": f"git+file://{repository}"}


def test_what_the_wheel_holds(sources):
    names = zipfile.ZipFile(sources["wheel"]).namelist()
    assert {name.partition("/")[0] for name in names if "dist-info" not in name} == {
        "asd_edge",
        "asd_export",
        "asd_runtime",
    }
    assert {"asd_edge/py.typed", "asd_edge/service/page/vendor/preact-htm.js"} <= set(names)
    assert sum(name.endswith(".safetensors") for name in names) == 2


@pytest.mark.parametrize("kind", ["wheel", "sdist", "git"])
def test_a_plain_install_needs_no_pytorch_display_or_libgl(sources, kind, real_bundle, clip, tmp_path):
    run("uv", "venv", "--python", command("python")[0], "venv")
    run("uv", "pip", "install", "--python", "venv", sources[kind])
    assert "torch" not in run("uv", "pip", "list", "--python", "venv").stdout
    edge = tmp_path / "venv/bin/asd-edge", "--model", real_bundle
    assert "human face" in output(*edge, "--demo")
    traced = os.environ | {"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": str(tmp_path / "loaded")}
    assert len(json_lines(output(*edge, "--source", clip, "--add-class", "box", "--max-frames", 2, env=traced))) == 2
    loaded = "".join(path.read_text() for path in tmp_path.glob("loaded.*"))
    assert "cv2" in loaded and "libGL.so" not in loaded
    assert (
        "pip install"
        in subprocess.run(
            [tmp_path / "venv/bin/asd-train", *["finetune", "--checkpoint", "a", "--data", "b", "--output", "c"]],
            capture_output=True,
            text=True,
        ).stderr
    )


def test_a_jetpack_like_install(sources, checkpoint, real_bundle, tmp_path):
    """The system's OpenCV and numpy 1, installed as the set-up script does, with pip told it is on a Tegra."""
    versions = "-c", "import cv2, numpy; print(cv2.__file__, numpy.__file__)"
    if not Path(SYSTEM_PYTHON).exists() or subprocess.run([SYSTEM_PYTHON, *versions], capture_output=True).returncode:
        pytest.skip("the system's python3-opencv is not installed")
    output(SYSTEM_PYTHON, "-m", "venv", "--system-site-packages", "venv")
    same_numpy = output(SYSTEM_PYTHON, "-c", "import numpy; print('numpy==' + numpy.__version__)").strip()
    as_tegra = "import platform, pip; platform.release = lambda: '5.15.148-tegra'; raise SystemExit(pip.main())"
    output("venv/bin/python", "-c", as_tegra, "install", "--no-compile", sources["sdist"], same_numpy)
    assert output("venv/bin/python", *versions) == output(SYSTEM_PYTHON, *versions)

    output("venv/bin/asd-export", "--checkpoint", checkpoint, "--output", "tiny")
    shutil.copy(ROOT / "export/asd_export/data/coffee.jpg", tmp_path)
    camera = "filesrc location=coffee.jpg ! jpegdec ! imagefreeze num-buffers=2 ! videoconvert"
    lines = json_lines(output("venv/bin/asd-edge", "--model", real_bundle, "--source", camera, "--add-class", "spoon"))
    assert [line["detections"][0]["name"] for line in lines] == ["spoon"] * 2

    live = (
        "--model",
        "tiny",
        "--source",
        "videotestsrc is-live=true ! video/x-raw,width=320,height=240",
        "--max-frames",
        5,
    )
    shown = output(
        program("xvfb-run"), "-a", "sh", "-c", 'exec "$@" 2>&1', "sh", "venv/bin/asd-edge", *live, timeout=120
    )
    assert "5 frames" in shown and "Live page" not in shown, "with a desktop, the frames go to a window"
