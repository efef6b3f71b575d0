import base64
import http.client
import socket
from contextlib import closing
from urllib.parse import quote

import pytest
from prometheus_client.parser import text_string_to_metric_families

from asd_edge.service.listener import Listener
from asd_runtime.pictures.reading import encode
from tests.support.commands import command, eventually, refusal, running
from tests.support.peers import mjpeg_camera, service
from tests.support.tiny import RED, scene

IMAGE, BOXES = scene((RED, 2, 3))
EXAMPLE = {"image": base64.b64encode(encode(IMAGE)).decode(), "boxes": BOXES}
AWKWARD = '<b>"a/#+\\'


@pytest.fixture
def camera():
    with mjpeg_camera(IMAGE) as server:
        yield server


@pytest.fixture
def api(bundle, camera, tmp_path):
    with service(tmp_path, "--model", bundle, "--source", camera.url) as client:
        yield client


def newest_names(api):
    return {box["name"] for box in api("GET", "/api/frame")["detections"]}


def test_the_life_of_a_class(api):
    named = f"?name={quote(AWKWARD, safe='')}"
    assert [change["name"] for change in api("POST", "/api/classes", {"name": "cat, dog", "threshold": 1})] == [
        "cat",
        "dog",
    ]
    assert api("POST", "/api/classes", {"name": AWKWARD, "examples": [EXAMPLE]})[0]["kind"] == "few-shot"
    eventually(lambda: newest_names(api) == {AWKWARD})
    assert api("POST", "/api/detect?threshold=0.1", encode(IMAGE))["detections"][0]["name"] == AWKWARD
    samples = [s for family in text_string_to_metric_families(api("GET", "/metrics").decode()) for s in family.samples]
    assert [s.labels["class"] for s in samples if s.name == "asd_edge_objects" and s.value] == [AWKWARD]

    api("PATCH", f"/api/classes{named}", {"threshold": 1})
    eventually(lambda: not newest_names(api))
    api("DELETE", f"/api/classes{named}")
    assert api.request("GET", f"/api/examples{named}")[0] == 404
    api("POST", f"/api/classes/restore{named}")
    (example,) = api("GET", f"/api/examples{named}")
    assert api("GET", f"/api/examples/picture{named}&id={example['id']}")[:2] == b"\xff\xd8"
    api("DELETE", f"/api/examples{named}&id={example['id']}")
    assert [entry["kind"] for entry in api("GET", "/api/classes")] == ["zero-shot"] * 2, "its name was only a label"


def test_bad_requests_and_other_sites(api):
    for method, path, body in [
        ("POST", "/api/classes", {"nme": "cat"}),
        ("POST", "/api/classes", b"[" * 100_000),
        ("POST", "/api/classes", {"name": "cat", "examples": [{"image": "AAAA"}]}),
        ("POST", "/api/detect", b"text"),
        ("POST", "/api/counters", {"kind": "line", "points": [[1, 1]]}),
        ("GET", "/api/frame?source=4", None),
        ("DELETE", "/api/classes", None),
    ]:
        status, content = api.request(method, path, body)
        assert status == 400 and content["error"]
    with closing(http.client.HTTPConnection("127.0.0.1", api.port)) as connection:
        connection.request("POST", "/api/detect", headers={"Content-Length": str(1 << 30)})
        assert connection.getresponse().status == 413
    for headers in (
        {"Origin": "http://localhost:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "other.test"},
    ):
        assert api.request("GET", "/api/frame", None, headers)[0] == 403
        assert api.request("POST", "/api/classes", {"name": "cat"}, headers)[0] == 403
    assert api("GET", "/api/classes", None, {"Origin": api.url}) == []


def test_a_token_guards_all_but_the_empty_page(bundle, tmp_path):
    with service(tmp_path, "--model", bundle, "--token", "open-sesame") as api:
        for path in ("/api/classes", "/api/state", "/health", "/metrics"):
            assert (
                api.request("GET", path)[0] == api.request("GET", path, None, {"Authorization": "Bearer é"})[0] == 401
            )
            api("GET", path, None, {"Authorization": "Bearer open-sesame", "Host": "board.test"})
        assert b"<html" in api("GET", "/")


def test_any_other_address_gets_a_token_that_lasts(home):
    tokens = []
    for address in ("0", "0.0.0.0:0", "0.0.0.0:0"):
        listener = Listener.open(address, None)
        listener.socket.close()
        tokens.append(listener.token)
    assert tokens[0] is None and tokens[1] == tokens[2] and len(tokens[1]) >= 32
    assert (home / "token").stat().st_mode & 0o077 == 0


def test_a_port_in_use(bundle):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Cannot listen" in refusal("asd-edge", "--model", bundle, "--serve", taken.getsockname()[1])


def test_health_follows_the_frames_and_a_stalled_viewer_stops_none(api, camera):
    eventually(lambda: api.request("GET", "/health")[0] == 200)
    with socket.create_connection(("127.0.0.1", api.port)) as stalled:
        stalled.sendall(b"GET /api/frame HTTP/1.1\r\nHost: localhost\r\n\r\n" * 300)
        first = api("GET", "/api/frame")["frame"]
        eventually(lambda: api("GET", "/api/frame")["frame"] > first + 20)
    camera.image = None
    eventually(lambda: api.request("GET", "/health")[0] == 503)
    camera.image = IMAGE
    eventually(lambda: api.request("GET", "/health")[0] == 200)


def test_with_no_window_and_no_output_a_camera_serves_the_page(bundle, camera, tmp_path):
    with running(command("asd-edge", "--model", bundle, "--source", camera.url), tmp_path / "log"):
        eventually(lambda: "ssh -L" in (tmp_path / "log").read_text())
    assert "Live page: http://127.0.0.1:" in (tmp_path / "log").read_text()
