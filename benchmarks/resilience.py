"""The service over time, against mediamtx and mosquitto on loopback. It uses the tiny test model unless given one."""

import base64
import re
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import click
import numpy as np

from asd_runtime.cameras.feeds import Feeds
from asd_runtime.cameras.sources import open_source
from asd_runtime.pictures.reading import encode
from benchmarks.timing import EXISTING, seconds_of, show
from tests.support import peers, tiny
from tests.support.commands import eventually, free_port

_BITS, _CELL = 24, 16


@contextmanager
def workplace(model: Path | None) -> Iterator[tuple[Path, list[object]]]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        bundle = model or tiny.write_bundle(folder)
        yield folder, ["--model", bundle, "--classes", folder / "classes.db", "--totals", folder / "totals.db"]


@click.group()
def main() -> None:
    """Each command is bounded in time, and ends by itself."""


@main.command()
@click.option("--model", type=EXISTING)
@click.option("--times", default=20)
def restarts(model: Path | None, times: int) -> None:
    """Seconds from a killed server's return until frames, or messages, flow again."""
    stream_port, broker_port, stream, broker = free_port(), free_port(), [], []
    url = f"rtsp://viewer:{peers.PASSWORD}@127.0.0.1:{stream_port}/yard"
    with workplace(model) as (folder, options), peers.mjpeg_camera(tiny.scene()[0]) as steady:
        options += ["--source", url, "--source", steady.url, "--only", "cat"]
        options += ["--mqtt", f"mqtt://127.0.0.1:{broker_port}/yard"]
        with peers.service(folder, *options) as api:

            def newest() -> int:
                return int(re.search(rb'frames_total{source="rtsp.*"} (\d+)', api("GET", "/metrics"))[1])

            for number in range(times):
                time.sleep(1 + number % 5)  # Outages of different lengths meet the back-off at different points.
                before = newest()
                with peers.rtsp_server(folder, stream_port):
                    stream.append(seconds_of(lambda: eventually(lambda: newest() > before)))  # noqa: B023
                with peers.broker(folder, broker_port), peers.subscribed(broker_port) as heard:
                    broker.append(seconds_of(lambda: eventually(lambda: ("yard/status", "online") in heard)))
    show(
        ("server", "restarts", "median s", "worst s"),
        [(n, times, statistics.median(s), max(s)) for n, s in (("RTSP", stream), ("MQTT", broker))],
        2,
    )


def _milliseconds() -> int:
    return int(time.monotonic() * 1000) % (1 << _BITS)


@main.command()
@click.option("--minutes", default=5.0)
@click.option("--inference-ms", default=200)
def freshness(minutes: float, inference_ms: int) -> None:
    """A frame's age when a slow detector takes it. The time of its making is in its pixels, so every buffer counts."""
    stop, port, ages = threading.Event(), free_port(), []

    def film(publisher: subprocess.Popen) -> None:
        start = time.monotonic()
        for number in range(1 << 30):
            if stop.wait(max(0, start + number / 30 - time.monotonic())):
                return
            bits = (_milliseconds() >> np.arange(_BITS) & 1).astype(np.uint8) * 255
            publisher.stdin.write(np.tile(bits.repeat(_CELL), (240, 1)).tobytes())
            publisher.stdin.flush()

    raw = f"-f rawvideo -pix_fmt gray -s {_BITS * _CELL}x240 -r 30 -probesize 32 -i -".split()
    with tempfile.TemporaryDirectory() as folder, peers.rtsp_server(Path(folder), port, raw) as (url, publisher):
        (camera := threading.Thread(target=film, args=[publisher])).start()
        time.sleep(2)
        with closing(Feeds([open_source(url)])) as feeds:
            feeds.start()
            for _ in range(int(minutes * 60_000 / inference_ms)):
                bits = feeds.take()[0].image[120, _CELL // 2 :: _CELL, 0] > 127
                ages.append((_milliseconds() - int(bits @ (1 << np.arange(_BITS)))) % (1 << _BITS))
                time.sleep(inference_ms / 1000)
        stop.set()
        camera.join()
    last = ages[-len(ages) // 10 :]
    show(
        ("minutes", "inference ms", "age in the last tenth: median ms", "worst ms"),
        [(minutes, inference_ms, statistics.median(last), max(last))],
        0,
    )


@main.command()
@click.option("--model", type=EXISTING)
@click.option("--minutes", default=30.0)
def soak(model: Path | None, minutes: float) -> None:
    """Memory, threads and descriptors, with a viewer watching and a class changing every three seconds."""
    port, samples = free_port(), []
    with (
        workplace(model) as (folder, options),
        peers.broker(folder, port),
        peers.mjpeg_camera(tiny.scene()[0]) as camera,
    ):
        options += ["--source", camera.url, "--line", "0,112,256,112", "--mqtt", f"mqtt://127.0.0.1:{port}"]
        with peers.service(folder, *options) as api:
            process, deadline = Path(f"/proc/{api.process.pid}"), time.monotonic() + 60 * minutes
            while time.monotonic() < deadline:
                name, (image, boxes) = f"thing {len(samples)}", tiny.scene((tiny.RED, 2, 2), seed=len(samples))
                example = {"image": base64.b64encode(encode(image)).decode(), "boxes": boxes}
                changes = [
                    ("POST", "", {"name": name}),
                    ("POST", "", {"name": name, "examples": [example]}),
                    ("DELETE", f"?name={name.replace(' ', '+')}", None),
                ]
                for method, query, body in changes:
                    api(method, f"/api/classes{query}", body)
                    for row in range(6):
                        camera.image = tiny.scene((tiny.RED, 2, row))[0]
                        api("GET", "/api/frame")
                        time.sleep(0.5)
                # The process's own memory. Pages of library files come and go with the system's cache.
                megabytes = int(re.search(r"RssAnon:\s*(\d+)", (process / "status").read_text())[1]) / 1000
                samples.append((megabytes, *(len(list((process / part).iterdir())) for part in ("task", "fd"))))
    tenth = max(1, len(samples) // 10)
    early, late = np.median(samples[tenth : 2 * tenth], axis=0), np.median(samples[-tenth:], axis=0)
    show(
        (f"{3 * len(samples)} changes", "second tenth", "last tenth", "growth %"),
        zip(("MB", "threads", "descriptors"), early, late, 100 * (late / early - 1), strict=True),
        2,
    )


if __name__ == "__main__":
    main()
