"""Nothing is lost, leaked or left dead without a word."""

import json
import resource
import signal
import sqlite3
import subprocess
from contextlib import closing

import cv2
import pytest
from PIL import Image

from asd_edge.service.mqtt import Mqtt
from asd_runtime.cameras import feeds
from asd_runtime.cameras.sources import open_source
from tests.runtime.test_sources import Ticking
from tests.support.commands import command, eventually, free_port, json_lines, program, refusal, run, running
from tests.support.parts import library_of
from tests.support.peers import PASSWORD, mjpeg_camera, rtsp_server, service
from tests.support.tiny import scene


@pytest.fixture
def edge(bundle):
    def attempt(*arguments, **options):
        arguments = command("asd-edge", "--model", bundle, "--only", "cat", *arguments)
        return subprocess.run(arguments, capture_output=True, text=True, timeout=120, **options)

    return attempt


def full_disk():
    """No file can grow past 5 kB."""
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))


@pytest.mark.parametrize("name", ["out.mp4", "out.avi", "out.webm", "out.mkv"])
def test_a_recording_that_does_not_fit_fails(edge, clip, name):
    done = edge("--source", clip, "--save", name, preexec_fn=full_disk)
    assert done.returncode == 1 and f"Cannot write {name}" in done.stderr and "Saved" not in done.stderr


def test_a_picture_that_does_not_fit_leaves_no_half(edge, tmp_path):
    cv2.imwrite("a.png", scene()[0])
    done = edge("--source", "a.png", "--save", "out.png", preexec_fn=full_disk)
    assert done.returncode == 1 and "Saved" not in done.stderr and not (tmp_path / "out.png").exists()


def test_a_live_run_outlasts_its_recording(edge):
    with mjpeg_camera(scene()[0]) as camera:
        done = edge("--source", camera.url, "--save", "a.avi", "--jsonl", "-", "--max-frames", 30, preexec_fn=full_disk)
    assert len(json_lines(done.stdout)) == 30 and "The recording has stopped" in done.stderr
    assert done.returncode == 1 and "Saved" not in done.stderr


def test_a_file_run_never_wipes_live_lines(edge, clip, tmp_path):
    with mjpeg_camera(scene()[0]) as camera:
        for source in (clip, camera.url):
            assert edge("--source", source, "--max-frames", 2, "--jsonl", "log.jsonl").returncode == 0
    kept = (tmp_path / "log.jsonl").read_text()
    assert "log of a live run" in edge("--source", clip, "--jsonl", "log.jsonl").stderr
    assert (tmp_path / "log.jsonl").read_text() == kept and len(json_lines(kept)) == 4


def test_all_of_a_folder_is_read_or_named(edge, clip, tmp_path):
    (tmp_path / "in").mkdir()
    clip.rename("in/clip.avi")
    (tmp_path / "in/labels.txt").touch()
    pages = [Image.new("RGB", (20 + number, 20)) for number in range(3)]
    pages[0].save("in/scan.tiff", save_all=True, append_images=pages[1:])
    done = edge("--source", "in", "--jsonl", "-", "--save", "out")
    assert [(line["page"], line["width"]) for line in json_lines(done.stdout)] == [(1, 20), (2, 21), (3, 22)]
    assert "clip.avi" in done.stderr and "labels.txt" not in done.stderr
    assert len(list((tmp_path / "out").glob("scan-page-?.jpg"))) == 3


@pytest.mark.parametrize("with_a_sound_one", [True, False])
def test_every_unreadable_video_is_named(edge, clip, tmp_path, with_a_sound_one):
    for name in ("one.mp4", "two.mp4"):
        (tmp_path / name).write_text("not a video")
    done = edge("--source", "one.mp4", "--source", "two.mp4", *["--source", clip] * with_a_sound_one)
    assert done.returncode == 1 and len(json_lines(done.stdout)) == 12 * with_a_sound_one
    assert "Cannot read one.mp4" in done.stderr and "Cannot read two.mp4" in done.stderr


def test_a_counter_outside_the_frame_is_named(edge, clip):
    done = edge("--source", clip, "--line", "far=0,400,1280,400", "--line", "near=0,100,1280,100")
    assert done.stderr.count("lies outside the 256×256 frame") == 1 and "'far'" in done.stderr


def test_a_crop_that_misses_one_camera_stops_no_other(edge, clip, tmp_path):
    cv2.imwrite("small.png", scene(scale=1)[0])
    done = edge("--source", "small.png", "--source", clip, "--crop", "150,150,99,99")
    assert len(json_lines(done.stdout)) == 12
    assert done.returncode == 1 and "outside the 128×128 frame of small.png" in done.stderr


def test_a_password_in_a_query_reaches_nothing(edge, tmp_path, home):
    with mjpeg_camera(scene()[0]) as camera:
        url = f"{camera.url}?loginuse=admin&loginpas={PASSWORD}&geheim={PASSWORD}"
        done = edge("--source", url, "--max-frames", 2, "--jsonl", "-", "--save", "saved")
    names = [path.name for path in (tmp_path / "saved").iterdir()]
    assert done.returncode == 0 and names and PASSWORD not in done.stdout + done.stderr + str(names)
    assert PASSWORD not in refusal("asd-edge", "--source", "a.mp4", url)


def test_a_refused_password_is_not_tried_again(bundle, tmp_path, caplog):
    port = free_port()
    with rtsp_server(tmp_path, port) as (url, _):
        wrong = url.replace(PASSWORD, "not-the-password")
        done = subprocess.run(command("asd-edge", "--model", bundle, "--source", wrong), capture_output=True, text=True)
        assert done.returncode == 77 and "refuses the user name or password" in done.stderr

        source, attempts, pauses = open_source(wrong), [], []
        frames = source.frames
        source.frames = lambda stop: attempts.append(1) or frames(stop)
        with closing(feeds.Feeds([source, Ticking("other", live=True)])) as both:
            both._stop.wait = lambda seconds: pauses.append(seconds) or True
            both.start()
            eventually(lambda: pauses)
    assert len(attempts) == 1 and pauses[0] >= 1800 and "lock the account" in caplog.text
    assert "not-the-password" not in caplog.text + done.stderr


def test_a_cameras_thread_survives_any_error(caplog):
    class Faulty(Ticking):
        def frames(self, stop):
            yield next(super().frames(stop))
            raise ValueError("rtsp://admin:secret@cam broke")

    with closing(feeds.Feeds([Faulty("faulty", live=True)])) as only:
        only.start()
        assert all(only.take() for _ in range(3))
    assert "ValueError: rtsp://cam broke" in caplog.text


def test_the_librarys_watcher_survives_any_error(detector, bundle, library, monkeypatch, caplog):
    detector.add_class("cat")
    watched = library_of(detector)
    watched.matrix()
    with monkeypatch.context() as broken:
        broken.setattr(watched._database, "change_token", lambda: 1 / 0)
        assert "ZeroDivisionError" in eventually(lambda: watched.problem) and "as they were" in caplog.text
    run("asd-edge", "classes", "add", "dog", "--model", bundle, "--classes", library)
    eventually(lambda: watched.matrix().names == ("cat", "dog") and not watched.problem)


def test_a_fault_of_the_machine_is_not_the_clients(bundle, library, tmp_path):
    with service(tmp_path, "--model", bundle, "--classes", library) as api:
        api("POST", "/api/classes", {"name": "cat"})
        with closing(sqlite3.connect(library)) as connection:
            connection.execute("DROP TABLE changes")
        status, content = api.request("POST", "/api/classes", {"name": "dog"})
        assert status == 500 and "Cannot use the class library" in content["error"]
        eventually(lambda: api.request("GET", "/health")[0] == 503)
        assert "Keeping the classes" in api.request("GET", "/health")[1]["problems"][0]


def test_a_brokers_errors_keep_their_words():
    line = refusal("asd-edge", "--serve", 0, "--mqtt", f"mqtt://user:{PASSWORD}@127.0.0.1/a+b")
    assert "mqtt[s]://[USER:PASSWORD@]HOST[:PORT][/PREFIX]" in line and PASSWORD not in line


def test_a_certificate_that_is_not_trusted_is_named(tmp_path, caplog):
    port = free_port()
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key.pem -out cert.pem"
    subprocess.run([program("openssl"), *request.split()], check=True, capture_output=True)
    server = [program("openssl"), "s_server", "-accept", f"127.0.0.1:{port}", "-key", "key.pem", "-cert", "cert.pem"]
    with running(server, tmp_path / "log"), closing(Mqtt(f"mqtts://127.0.0.1:{port}", [])):
        eventually(lambda: "TLS certificate is not trusted" in caplog.text)


def test_a_configured_library_serves_the_classes_commands(bundle, tmp_path):
    (tmp_path / "a.toml").write_text(f'model = "{bundle}"\nclasses = "mine.db"')
    run("asd-edge", "--config", "a.toml", "classes", "add", "cat")
    listed = run("asd-edge", "classes", "list", "--json", "--model", bundle, "--classes", "mine.db").stdout
    assert [entry["name"] for entry in json.loads(listed)] == ["cat"]
