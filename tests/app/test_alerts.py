"""Alerts, their snapshots, and what Home Assistant and Prometheus are told."""

import base64
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from asd_runtime.pictures.reading import to_bgr
from asd_runtime.tracking.alerts import Rule
from asd_runtime.tracking.counting import Counting
from tests.app.test_recordings import write_clip
from tests.support.commands import eventually, free_port, json_lines, refusal, run
from tests.support.parts import teach_best_box_only
from tests.support.peers import broker, mjpeg_camera, service, subscribed
from tests.support.street import ZONE, Street
from tests.support.tiny import RED, scene


@contextmanager
def webhook(port, statuses=()):
    """Yields the growing list of what it has accepted. It first answers with `statuses`."""
    accepted, statuses = [], iter(statuses)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body, status = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), next(statuses, 204)
            accepted.extend([body | {"by": self.headers["Authorization"]}] * (status == 204))
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    with HTTPServer(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield accepted
        server.shutdown()


@pytest.fixture
def watching(detector, bundle, library, red_example):
    teach_best_box_only(detector, red_example)
    return "--model", bundle, "--classes", library, "--zone", "bay=0,0,256,200", "--dwell", "bay=1"


def test_one_alert_per_occasion():
    street = Street(Counting("camera", [ZONE], rules=[Rule("dwell", "bay", 3), Rule("max-inside", "bay", 1)]))
    one, two = [(60, 200, "car")], [(60, 200, "car"), (220, 200, "van", 0.5, 1)]
    street.play([one] * 20 + [two] * 25 + [one] * 3 + [two] * 2 + [one] * 150 + [two] * 25)
    alerts = [(event.rule, event.name) for event in street.events if event.event == "alert"]
    assert [alert for alert in alerts if alert[0] == "max-inside"] == [("max-inside", "van")] * 2
    assert alerts.count(("dwell", "car")) == 1


def test_an_alert_outlasts_an_outage_and_a_restart(watching, tmp_path):
    hook, port = free_port(), free_port()
    receivers = "--webhook", f"http://me:pw@127.0.0.1:{hook}/hunter2", "--mqtt", f"mqtt://127.0.0.1:{port}/site"
    options = *watching, *receivers, "--snapshots", "shots", "--jsonl", "-", "--source", "a.avi"
    write_clip("a.avi", [2] * 20)
    done = run("asd-edge", *options)
    (alert,) = [event for line in json_lines(done.stdout) for event in line.get("events", []) if "rule" in event]
    assert "1 alerts wait" in done.stderr and "hunter2" not in done.stderr
    snapshot = (tmp_path / "shots" / alert["snapshot"]).read_bytes()

    with webhook(hook, [503, 302]) as accepted, broker(tmp_path, port), subscribed(port) as heard:
        with service(tmp_path, *watching[:4], *receivers):
            eventually(lambda: accepted and "site/alert/red" in dict(heard))
        for body in (accepted[0], json.loads(dict(heard)["site/alert/red"])):
            assert body["id"] == alert["id"] and base64.b64decode(body["image"]) == snapshot
        assert len(accepted) == 1 and accepted[0]["by"] == "Basic bWU6cHc="

        heard.clear()
        run("asd-edge", *options)  # A clean exit delivers all that is queued.
        eventually(lambda: ("site/status", "offline") in heard)
        assert {"site/appear/red", "site/cross/red", "site/alert/red"} <= dict(heard).keys() and len(accepted) == 2


def test_the_snapshot_folder_is_bounded_and_other_files_stay(watching, tmp_path):
    (folder := tmp_path / "shots").mkdir()
    for name in ("20200101T000000Z-0123456789abcdef.jpg", "holiday.jpg"):
        (folder / name).write_bytes(bytes(999_000))
    run("asd-edge", *watching, "--source", write_clip("a.avi", [2] * 20), "--snapshots", folder, "--snapshots-mb", 1)
    assert sorted(path.name[:4] == "2020" for path in folder.iterdir()) == [False, False]


def test_a_rule_needs_its_zone(watching, clip):
    assert "'bay'" in refusal("asd-edge", *watching, "--source", clip, "--max-inside", "by=2")


def test_home_assistant_and_prometheus(watching, tmp_path):
    port = free_port()
    with broker(tmp_path, port), subscribed(port) as heard, mjpeg_camera(scene((RED, 2, 2))[0]) as camera:

        def entities():
            configs = [json.loads(text) for topic, text in dict(heard).items() if topic.endswith("/config") and text]
            return {config["name"]: config for config in configs}

        options = *watching, "--source", camera.url, "--mqtt", f"127.0.0.1:{port}"
        with service(tmp_path, *options, "--line", "old gate=0,250,256,250") as api:
            eventually(lambda: entities().keys() >= {"Connected", "Last alert", "bay in", "bay inside", "old gate up"})
            inside = entities()["bay inside"]
            eventually(lambda: dict(heard).get(inside["state_topic"]) == "1")
            assert [dict(heard)[each["topic"]] for each in inside["availability"]] == ["online"] * 2
            jpeg = eventually(lambda: dict(heard).get(entities()["Last alert"]["image_topic"]))
            assert to_bgr(jpeg.encode(errors="surrogateescape")).shape == (256, 256, 3)
            metrics = api("GET", "/metrics").decode()
            assert f'class="red",counter="old gate",direction="up",source="{camera.url}"}} 0.0' in metrics
            assert api("GET", "/api/report?by=1d&since=2020-01-01T00:00+01:00")["occupancy"][0]["most_inside"] == 1
        with service(tmp_path, *options):
            eventually(lambda: "old gate up" not in entities())
            camera.image = None
            eventually(lambda: dict(heard)[entities()["Connected"]["state_topic"]] == "offline")


@pytest.mark.parametrize("unblurred", [False, True])
def test_all_that_is_served_is_blurred(watching, tmp_path, unblurred):
    image = scene((RED, 2, 2))[0]
    image[104:120, 104:120] = 255  # in a corner that the tiny model does not go by

    def shows_the_spot(jpeg):
        return np.median(to_bgr(jpeg)[108:116, 108:116]) > 240

    with (
        mjpeg_camera(image) as camera,
        service(
            tmp_path, *watching, "--source", camera.url, "--blur", "red", *["--teach-unblurred"] * unblurred
        ) as api,
    ):
        live, taught = (base64.b64decode(api("GET", f"/api/frame?full={full}")["image"]) for full in ("false", "true"))
        alert = eventually(lambda: api("GET", "/api/alerts"))[0]
        snapshot = api("GET", f"/api/alerts/snapshot?name={alert['snapshot']}")
        assert list(map(shows_the_spot, (live, snapshot, taught))) == [False, False, unblurred]
        assert api.request("GET", "/api/alerts/snapshot?name=../totals.db")[0] == 404
