"""What happens on a Jetson, against a folder that looks like one's system files."""

import os
import subprocess
from importlib.metadata import requires
from unittest.mock import Mock

import cv2
import pytest
from packaging.requirements import Requirement

from asd_edge.doctor import board, software
from asd_edge.doctor.self_test import self_test
from asd_edge.settings import ModelSettings
from asd_runtime.cameras import captures
from asd_runtime.cameras.streams import Stream
from asd_runtime.common import machine
from asd_runtime.common.errors import AsdError
from tests.support.commands import ROOT, command, json_lines, program, run
from tests.support.peers import mjpeg_camera
from tests.support.tiny import scene

FILES = {
    "etc/nv_tegra_release": "# R36 (release), REVISION: 4.3, GCID: 1, BOARD: generic",
    "proc/device-tree/model": "NVIDIA Jetson Orin Nano Developer Kit\0",
    "etc/nvpmodel.conf": "< POWER_MODEL ID=0 NAME=15W >\n< POWER_MODEL ID=1 NAME=25W >\n<POWER_MODEL ID=2 NAME=MAXN>",
    "var/lib/nvpmodel/status": "pmode:0001",
    "sys/class/video4linux/video0/name": "HD Pro Webcam",
    "sys/class/video4linux/video2/name": "vi-output, imx219 9-0010",
    "dev/video2": "",
    "sys/class/devfreq/17000000.gpu/cur_freq": "306000000",
    "sys/class/devfreq/17000000.gpu/max_freq": "918000000",
}


@pytest.fixture
def jetson(tmp_path, monkeypatch):
    for name, content in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    monkeypatch.setattr(machine, "ROOT", tmp_path)
    monkeypatch.setattr(captures, "opencv_feature", lambda name: "YES")


def test_a_csi_sensor_goes_through_argus_and_never_v4l2(jetson):
    (way,) = captures.for_camera(2)
    assert way.target.startswith("nvarguscamerasrc sensor-id=0 ! ") and way.api == cv2.CAP_GSTREAMER


def test_other_sources_try_the_hardware_decoder_first(jetson):
    usb, stream = (
        captures.for_camera(0),
        [captures.for_url("rtsp://camera/a", "rtsp", name) for name in ("h264", "hevc")],
    )
    assert "nvv4l2decoder mjpeg=1" in usb[0].target and usb[1] == captures.Capture(0, cv2.CAP_V4L2)
    assert "h264parse ! nvv4l2decoder" in stream[0].target and "h265" in stream[1].target
    assert "tcp-timeout=4000000" in stream[0].target


def test_the_converter_scales_and_argus_gets_no_forwarded_display(jetson, monkeypatch):
    opened = []

    def capture(pipeline, *_):
        opened.append((pipeline, os.environ.get("DISPLAY")))
        return Mock(read=lambda: (False, None))

    monkeypatch.setattr(cv2, "VideoCapture", capture)
    for display in ("localhost:10.0", ":0"):
        monkeypatch.setenv("DISPLAY", display)
        assert not list(captures.for_csi(0).pictures((640, 360))) and os.environ["DISPLAY"] == display
    assert [display for _, display in opened] == [None, ":0"]
    assert "nvvidconv ! video/x-raw,format=BGRx,width=640,height=360 ! " in opened[0][0]


def test_the_hardware_decoder_is_tried_again_at_every_connection(jetson, monkeypatch, caplog):
    works = iter([False, True])
    monkeypatch.setattr(captures.Capture, "pictures", lambda *_: (each for each in ["hardware"] * next(works)))
    with mjpeg_camera(scene()[0]) as camera:
        stream = Stream(camera.url)
        assert next(stream.pictures())().shape == (256, 256, 3) and "decoded in software" in caplog.text
        assert next(stream.pictures()) == "hardware"


def test_a_plugins_chatter_stays_out_of_the_json_lines():
    code = """
import os
from asd_runtime.outputs import jsonl
jsonl.opencv_feature, jsonl.record = lambda name: "YES", dict
lines = jsonl.JsonLines(None, append=False)
os.write(1, b"NvMMLiteOpen : Block")
lines.write({"frame": 0})
"""
    done = run("python", "-c", code)
    assert json_lines(done.stdout) == [{"frame": 0}] and "NvMMLiteOpen" in done.stderr


def test_a_url_cannot_add_to_the_pipeline(jetson):
    assert captures.for_url('rtsp://a/" ! filesink \\', "rtsp", "h264").target.startswith(
        r'rtspsrc location="rtsp://a/\" ! filesink \\" '
    )


def test_csi_without_gstreamer_names_the_cure(jetson, monkeypatch):
    monkeypatch.setattr(captures, "opencv_feature", lambda name: None)
    with pytest.raises(AsdError, match="system's OpenCV"):
        captures.for_camera(2)


def test_the_doctor_gives_each_problem_its_cure(jetson, monkeypatch):
    monkeypatch.setattr(software, "_installed", lambda names: list(names[:2]))
    findings = [*board.check_board(), *board.check_cameras(), *software.check_packages(), *software.check_gpu()]
    report = "\n".join(map(str, findings))
    for expected in (
        "Board: NVIDIA Jetson Orin Nano Developer Kit",
        "JetPack: 6 (Jetson Linux 36.4.3)",
        "sudo nvpmodel -m 2",
        "GPU 306 of 918 MHz",
        "usermod -aG video",
        "restart nvargus-daemon",
        "opencv-python hides JetPack's OpenCV",
        "onnxruntime and onnxruntime-gpu overwrite each other",
    ):
        assert expected in report
    assert all(finding.cure for finding in findings if finding.level == "problem")
    assert "install onnxruntime-gpu" not in report


def test_jetpack_6_0_and_an_idle_gpu_are_problems(jetson, tmp_path, bundle):
    (tmp_path / "etc/nv_tegra_release").write_text("# R36 (release), REVISION: 3.0")
    findings = [*board.check_board(), *self_test(ModelSettings(bundle, None))]
    assert [finding.topic for finding in findings if finding.level == "problem"] == ["JetPack", "Back end"]


def test_the_self_test_and_its_report(bundle, home, monkeypatch):
    monkeypatch.setenv("HOME", str(home.parent))
    monkeypatch.setenv("ASD_EDGE_TOKEN", "hunter2")
    report = subprocess.run(command("asd-edge", "doctor", "--model", bundle), capture_output=True, text=True)
    saved = (home / "doctor.txt").read_text()
    assert "Self-test" in saved and "onnxruntime==" in saved and "hunter2" not in saved and str(home) not in saved
    assert "ok      Self-test: best box: person" in report.stdout
    assert report.returncode == ("\nproblem" in report.stdout)


def test_installing_keeps_jetpacks_opencv_and_numpy_1():
    environment = {"platform_release": "5.15.148-tegra", "extra": ""}
    needed = [
        need for need in map(Requirement, requires("asd-edge")) if not need.marker or need.marker.evaluate(environment)
    ]
    assert not [need for need in needed if "opencv" in need.name or need.name == "torch"]
    for version, allowed in (("1.21.5", True), ("1.26.4", True), ("2.0.0", False)):
        assert all(version in need.specifier for need in needed if need.name == "numpy") == allowed


def test_the_set_up_script_installs_a_unit_for_this_user(tmp_path, home):
    """Programs that would change the machine are stand-ins that only record how they were called."""
    fakes, user = tmp_path / "bin", tmp_path / "a user"
    venv = user / ".local/share/asd-edge/venv/bin"
    record = f'echo "${{0##*/}} $*" >> "{tmp_path}/calls"'
    scripts = {
        fakes / "sudo": f'{record}; [ "$1" != tee ] || cat > "{tmp_path}/asd-edge.service"',
        fakes / "uname": "echo 5.15-tegra",
    }
    scripts |= {fakes / "python3": f"{record}; echo 12", venv / "pip": record, venv / "asd-edge": record}
    for path, body in scripts.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/sh\n{body}\n")
        path.chmod(0o755)
    environment = {"PATH": f"{fakes}:{os.environ['PATH']}", "HOME": str(user), "ASD_EDGE_HOME": str(home)}
    subprocess.run([ROOT / "runtime/deploy/setup-jetson.sh", "--service"], env=environment, check=True)
    calls, unit = (tmp_path / "calls").read_text(), (tmp_path / "asd-edge.service").read_text()
    assert "nvidia-l4t-dla-compiler" in calls
    assert "venv --system-site-packages" in calls and "cuda-bindings==12.*" in calls and "asd-edge doctor" in calls
    assert f"User={subprocess.getoutput('id -un')}\n" in unit and f'Environment="ASD_EDGE_HOME={home}"' in unit
    assert f'ExecStart="{venv}/asd-edge" --config "{user}/.config/asd-edge/asd-edge.toml"' in unit
    run("asd-edge", "--config", user / ".config/asd-edge/asd-edge.toml", "classes", "--help")
    subprocess.run([program("shellcheck"), ROOT / "runtime/deploy/setup-jetson.sh"], check=True)
