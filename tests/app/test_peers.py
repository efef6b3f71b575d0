"""Against a real RTSP server and a real MQTT broker. benchmarks/resilience.py times 20 restarts of each."""

import json
import time
from contextlib import closing

import numpy as np
import pytest

from asd_edge.service import mqtt
from asd_runtime.cameras.frames import Frame, Result
from asd_runtime.common.errors import AsdError
from asd_runtime.inference.detections import Detections
from asd_runtime.tracking.counting import Event
from tests.support.commands import command, eventually, free_port, json_lines, refusal, run, running
from tests.support.peers import PASSWORD, broker, mjpeg_camera, rtsp_server, service, subscribed
from tests.support.tiny import RED, scene


def test_a_stream_resumes_and_its_password_reaches_nothing(bundle, tmp_path):
    port, log = free_port(), tmp_path / "frames.jsonl"
    url = f"rtsp://viewer:{PASSWORD}@127.0.0.1:{port}/yard"
    assert PASSWORD not in refusal("asd-edge", "--model", bundle, "--source", url)
    with (
        mjpeg_camera(scene()[0]) as camera,
        service(
            tmp_path, "--model", bundle, "--source", url, "--source", camera.url, "--only", "cat", "--jsonl", log
        ) as api,
    ):

        def newest(source):
            status, frame = api.request("GET", f"/api/frame?source={source}")
            return frame["frame"] if status == 200 else -1

        for _ in range(3):
            before, other = newest(0), newest(1)
            eventually(lambda other=other: newest(1) > other + 5)
            with rtsp_server(tmp_path, port):
                eventually(lambda before=before: newest(0) > before + 10)
        shown = [api.request("GET", path) for path in ("/api/state", "/api/frame", "/metrics", "/health")]
    everything = str(shown) + log.read_text() + (tmp_path / "service.log").read_text()
    assert f"rtsp://127.0.0.1:{port}/yard" in everything and PASSWORD not in everything


def test_events_totals_and_the_last_will(detector, bundle, library, red_example, tmp_path):
    detector.add_class("red/#", red_example)
    best_box_only = float(detector.detect(scene((RED, 2, 2))[0]).confidence[:2].mean())
    detector.add_class("red/#", threshold=best_box_only)
    port = free_port()
    with broker(tmp_path, port), subscribed(port) as heard, mjpeg_camera(scene((RED, 2, 1))[0]) as camera:
        arguments = "--model", bundle, "--classes", library, "--source", camera.url, "--line", "gate=0,104,256,104"
        with running(
            command("asd-edge", *arguments, "--mqtt", f"mqtt://127.0.0.1:{port}/yard"), tmp_path / "log"
        ) as process:
            eventually(lambda: ("yard/status", "online") in heard and "yard/appear/red%2F%23" in dict(heard))
            for row in (2, 3):
                time.sleep(1)
                camera.image = scene((RED, 2, row))[0]
            crossing = json.loads(eventually(lambda: dict(heard).get("yard/cross/red%2F%23")))
            assert (crossing["name"], crossing["counter"], crossing["direction"]) == ("red/#", "gate", "down")
            eventually(lambda: [row["total"] for row in json.loads(dict(heard)["yard/totals"])] == [1])
            camera.image = scene()[0]
            eventually(lambda: "yard/leave/red%2F%23" in dict(heard))
            process.kill()
            eventually(lambda: dict(heard)["yard/status"] == "offline")


def test_events_wait_out_an_outage_in_a_bounded_queue(tmp_path, monkeypatch):
    monkeypatch.setattr(mqtt, "QUEUED_EVENTS", 5)
    port, frame = free_port(), Frame(None, np.zeros((1, 1, 3)), 0, 0)
    with closing(mqtt.Mqtt(f"127.0.0.1:{port}/yard", [])) as publisher:
        for round_number in (1, 2):
            events = tuple(Event("appear", "camera", 0, track, "cat", ()) for track in range(8))
            publisher.write(Result(frame, Detections.none(), events))
            assert publisher.dropped == 3 * round_number
            (tmp_path / "mosquitto.log").unlink(missing_ok=True)
            with broker(tmp_path, port, verbose=True):
                log = (tmp_path / "mosquitto.log").read_text
                eventually(lambda log=log: log().count("'yard/appear/cat'") == log().count("Sending PUBACK") == 5)
            eventually(lambda: not publisher._client.is_connected())


@pytest.mark.parametrize(
    "url", ["http://127.0.0.1", "mqtt://user:sec/ret@127.0.0.1", "mqtt://127.0.0.1/a+b", "mqtt://"]
)
def test_bad_broker_addresses(url):
    with pytest.raises(AsdError, match="broker's address") as raised:
        mqtt.Mqtt(url, [])
    assert "ret" not in raised.value.cause


def test_a_camera_with_rare_key_frames_starts(bundle, tmp_path):
    with rtsp_server(tmp_path, free_port(), key_seconds=10) as (url, _):
        time.sleep(1)  # The first key frame has gone by.
        arguments = "--model", bundle, "--source", url, "--only", "cat", "--max-frames", 2, "--jsonl", "-"
        assert len(json_lines(run("asd-edge", *arguments).stdout)) == 2
