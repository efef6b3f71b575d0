"""The commands and code that the docs show, run in order on small stand-ins for the files that they name."""

import re
import shlex
import shutil
import subprocess

import cv2
import pytest

from asd_edge.cli.edge import edge
from asd_edge.default_model import default_bundle_folder
from tests.support.commands import ROOT, free_port, program, run
from tests.support.labelled import squares, write_voc
from tests.support.peers import mjpeg_camera, service
from tests.support.tiny import BLUE, RED, scene

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page, *programs):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [words for line in lines if (words := shlex.split(line, comments=True)) and words[0] in programs]


@pytest.fixture(autouse=True)
def named_files(bundle, clip, tmp_path):
    shutil.copytree(bundle, default_bundle_folder())
    clip.rename("clip.mp4")
    cv2.imwrite("street.jpg", scene((RED, 2, 3))[0])
    for folder, colour in (("photos", RED), ("shelves", BLUE)):
        (tmp_path / folder).mkdir()
        cv2.imwrite(f"{folder}/1.jpg", scene((colour, 2, 3))[0])
    for split in ("train", "val"):
        write_voc(tmp_path / "pets" / split, squares(3))
    shutil.copytree("pets", "parts")
    (tmp_path / "recordings").mkdir()
    for minute in (0, 1):
        shutil.copy("clip.mp4", f"recordings/2027-01-04_08-0{minute}-00.mp4")


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if page.stem != "training" and commands(page, "asd-edge")],
    ids=lambda page: page.stem,
)
def test_commands(page, checkpoint, tmp_path):
    with mjpeg_camera(scene()[0]) as camera:
        stand_ins = {
            "google/owlvit-base-patch32": checkpoint,
            "--camera 0": f"--source {camera.url}",
            "rtsp://camera/stream": camera.url,
        }
        stand_ins |= {"8765": free_port(), "127.0.0.1/yard": f"127.0.0.1:{free_port()}/yard"}

        def local(text):
            return re.sub("|".join(map(re.escape, stand_ins)), lambda match: str(stand_ins[match[0]]), text)

        (tmp_path / "yard.toml").write_text(local("".join(blocks(page, "toml"))))
        for words in commands(page, "asd-edge", "asd-export"):
            if words[1] == "doctor":  # Its status depends on the machine. test_jetson.py runs it.
                continue
            bounded = ["--max-frames", "2"] if words[0] == "asd-edge" and words[1] not in edge.commands else []
            run(*shlex.split(local(shlex.join(words))), *bounded)


def test_python(capsys):
    for code in (code for page in PAGES for code in blocks(page, "python")):
        exec(code, {})
    assert "valve" in capsys.readouterr().out


def test_http(tmp_path):
    with service(tmp_path) as api:
        for _, *arguments in commands(ROOT / "docs/http.md", "curl"):
            local = [argument.replace("localhost:8765", f"127.0.0.1:{api.port}") for argument in arguments]
            subprocess.run([program("curl"), "--noproxy", "*", *local], check=True, capture_output=True)
        assert api("GET", "/api/classes")[0]["name"] == "scooter"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists()
        assert not anchor or re.search(
            rf"^#+ {anchor.replace('-', '.')}$", linked.read_text(), re.MULTILINE | re.IGNORECASE
        )
