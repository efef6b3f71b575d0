"""What happens on a Jetson, against a folder that looks like one's system files."""

import os
import subprocess
from importlib.metadata import requires

import cv2
import pytest
from packaging.requirements import Requirement

from asd_edge.doctor import board, software
from asd_runtime.cameras import captures
from asd_runtime.cameras.sources import open_source
from asd_runtime.cameras.streams import Stream
from asd_runtime.common import machine
from asd_runtime.common.errors import AsdError
from tests.support.commands import ROOT, command, program, run

FILES = {
    "etc/nv_tegra_release": "# R36 (release), REVISION: 4.3, GCID: 1, BOARD: generic",
    "proc/device-tree/model": "NVIDIA Jetson Orin Nano Developer Kit\0",
    "etc/nvpmodel.conf": "< POWER_MODEL ID=0 NAME=15W >\n< POWER_MODEL ID=1 NAME=25W >\n<POWER_MODEL ID=2 NAME=MAXN>",
    "var/lib/nvpmodel/status": "pmode:0001",
    "sys/class/video4linux/video0/name": "HD Pro Webcam",
    "sys/class/video4linux/video2/name": "vi-output, imx219 9-0010",
    "dev/video2": "",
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
    usb, stream = captures.for_camera(0), captures.for_url("rtsp://camera/a")
    assert "nvv4l2decoder mjpeg=1" in usb[0].target and usb[1] == captures.Capture(0, cv2.CAP_V4L2)
    assert "h264parse ! nvv4l2decoder" in stream[0].target and "h265" in stream[1].target
    assert open_source("rtsp://camera/a")._ways == [*stream, Stream("rtsp://camera/a")]


def test_a_url_cannot_add_to_the_pipeline(jetson):
    assert captures.for_url('rtsp://a/" ! filesink \\')[0].target.startswith(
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
        "usermod -aG video",
        "restart nvargus-daemon",
        "opencv-python hides JetPack's OpenCV",
        "onnxruntime and onnxruntime-gpu overwrite each other",
    ):
        assert expected in report
    assert all(finding.cure for finding in findings if finding.level == "problem")


def test_the_self_test(bundle):
    report = subprocess.run(command("asd-edge", "doctor", "--model", bundle), capture_output=True, text=True)
    assert "ok      Self-test: best box: person" in report.stdout
    assert report.returncode == ("problem" in report.stdout)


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
    assert "venv --system-site-packages" in calls and "cuda-bindings==12.*" in calls and "asd-edge doctor" in calls
    assert f"User={subprocess.getoutput('id -un')}\n" in unit and f'Environment="ASD_EDGE_HOME={home}"' in unit
    assert f'ExecStart="{venv}/asd-edge" --config "{user}/.config/asd-edge/asd-edge.toml"' in unit
    run("asd-edge", "--config", user / ".config/asd-edge/asd-edge.toml", "classes", "--help")
    subprocess.run([program("shellcheck"), ROOT / "runtime/deploy/setup-jetson.sh"], check=True)
