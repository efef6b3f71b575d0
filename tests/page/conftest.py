import base64
import importlib.util

import pytest

from asd_runtime.pictures.reading import encode
from tests.support.browser import chromium, user_of
from tests.support.commands import eventually
from tests.support.peers import mjpeg_camera, service
from tests.support.tiny import RED, scene

if importlib.util.find_spec("playwright"):
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
else:
    collect_ignore_glob = ["test_*.py"]


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


@pytest.fixture(params=["mouse", "touch"])
def user(browser, request):
    with user_of(browser, touch=request.param == "touch") as opened:
        yield opened


@pytest.fixture
def mouse(browser):
    with user_of(browser) as opened:
        yield opened


@pytest.fixture
def camera():
    """A red square, from a quarter to a half across and from 3/8 to 5/8 down."""
    with mjpeg_camera(scene((RED, 2, 3))[0]) as opened:
        yield opened


@pytest.fixture
def api(bundle, camera, tmp_path):
    with service(tmp_path, "--model", bundle, "--source", camera.url, "--fps", 10) as opened:
        eventually(lambda: opened("GET", "/api/state")["sources"][0]["width"])
        yield opened


@pytest.fixture
def red():
    """The body that teaches that square."""
    image, boxes = scene((RED, 2, 3))
    return {"name": "red", "examples": [{"image": base64.b64encode(encode(image)).decode(), "boxes": boxes}]}
