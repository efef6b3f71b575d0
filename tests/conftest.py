import os

import cv2
import pytest
from hypothesis import settings

from asd_edge import Detector, Example
from asd_edge.default_model import default_bundle_folder
from asd_export.exporting import ExportSettings, export
from asd_export.samples import sample_views
from tests.support import tiny
from tests.support.commands import command, measured

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=80)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """In parallel, tests that share a slow fixture go to one process."""
    for item in items if config.pluginmanager.hasplugin("xdist") else ():
        is_real = item.get_closest_marker("real") or item.get_closest_marker("install")
        group = "real" if is_real else "training" if item.path.parent.name == "training" else item.path.stem
        item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No test sees the user's classes, cache or screen."""
    monkeypatch.setenv("ASD_EDGE_HOME", str(tmp_path / "home"))
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "ASD_EDGE_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "home"


@pytest.fixture(scope="session")
def workshop(tmp_path_factory):
    """Where what all tests share is made."""
    folder = tmp_path_factory.mktemp("workshop")
    os.environ["ASD_EDGE_HOME"] = str(folder / "home")
    return folder


@pytest.fixture(scope="session")
def photos(workshop):
    folder = workshop / "photos"
    folder.mkdir()
    for number, picture in enumerate([*sample_views(), tiny.scene()[0]]):
        cv2.imwrite(str(folder / f"{number}.png"), picture)
    return folder


@pytest.fixture(scope="session")
def checkpoint(workshop):
    return tiny.write_checkpoint(workshop / "checkpoint")


@pytest.fixture(scope="session")
def bundle(workshop, checkpoint, photos):
    return export(str(checkpoint), workshop / "bundle", ExportSettings(calibration=photos)).folder


@pytest.fixture(scope="session")
def other_bundle(workshop):
    checkpoint = tiny.write_checkpoint(workshop / "other-checkpoint", "owlv2", seed=1)
    return export(str(checkpoint), workshop / "other-bundle", ExportSettings()).folder


@pytest.fixture(scope="session")
def first_run(workshop):
    """`asd-edge --demo` in an empty home, with PyTorch made unimportable. Gives what it printed and its peak memory."""
    blocked = workshop / "blocked"
    blocked.mkdir()
    for name in ("torch", "transformers"):
        (blocked / f"{name}.py").write_text("raise ImportError('a device has no PyTorch')")
    environment = os.environ | {"ASD_EDGE_HOME": str(workshop / "home"), "PYTHONPATH": str(blocked), "DISPLAY": ""}
    return measured(command("asd-edge", "--demo"), cwd=workshop, env=environment)


@pytest.fixture(scope="session")
def real_bundle(workshop, first_run):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ASD_EDGE_HOME", str(workshop / "home"))
        return default_bundle_folder()


@pytest.fixture
def library(tmp_path):
    return tmp_path / "classes.db"


@pytest.fixture
def detector(bundle, library):
    with Detector(bundle, library) as opened:
        yield opened


@pytest.fixture
def red_example():
    return Example(*tiny.scene((tiny.RED, 1, 1), (tiny.RED, 5, 4)))


@pytest.fixture
def clip(tmp_path):
    """Twelve frames at 10 a second."""
    writer = cv2.VideoWriter(str(tmp_path / "clip.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 10, (256, 256))
    for index in range(12):
        writer.write(tiny.scene((tiny.RED, 2, index // 2))[0])
    writer.release()
    return tmp_path / "clip.avi"
