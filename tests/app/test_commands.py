import json
import os
import signal
import subprocess
import threading

import cv2
import pytest

from asd_runtime.cameras.sources import open_source
from asd_runtime.common.machine import has_nvidia_gpu
from tests.support.commands import command, eventually, json_lines, refusal, run, running
from tests.support.peers import mjpeg_camera
from tests.support.tiny import BLUE, RED, scene


@pytest.fixture
def edge(bundle):
    return lambda *arguments: run("asd-edge", "--model", bundle, *arguments)


def count_frames(path):
    return sum(1 for _ in open_source(str(path)).frames(threading.Event()))


def test_a_video_to_json_lines_and_a_recording(edge, clip, tmp_path):
    done = edge("--source", clip, "--add-class", "Café, dog", "--threshold", 0, "--jsonl", "-", "--save", "out.mp4")
    lines = json_lines(done.stdout)
    assert [(line["frame"], line["time"], line["width"]) for line in lines] == [(n, n / 10, 256) for n in range(12)]
    assert list(lines[0]["detections"][0]) == ["name", "score", "box", "track"]
    assert {box["name"] for line in lines for box in line["detections"]} == {"Café", "dog"}
    assert "Running on " in done.stderr
    edge("--source", clip, "--save", "out.mp4", "--max-frames", 3)  # The classes are remembered.
    assert (count_frames("out.mp4"), count_frames("out-2.mp4")) == (12, 3)


def test_a_folder(edge, tmp_path):
    (tmp_path / "in/sub").mkdir(parents=True)
    for name in ("in/a.png", "in/sub/a.png"):
        cv2.imwrite(name, scene()[0])
    edge("--source", "in", "--only", "cat", "--save", "out", "--jsonl", "out.jsonl")
    assert [line["source"] for line in json_lines((tmp_path / "out.jsonl").read_text())] == ["in/a.png", "in/sub/a.png"]
    assert cv2.imread("out/sub/a.png").shape == (256, 256, 3)
    assert not (tmp_path / "home/classes.db").exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_closes_every_output_and_a_live_run_appends(bundle, clip, tmp_path, number):
    log = tmp_path / "live.jsonl"
    log.write_text('{"source": "earlier", "time": 1700000000.0}\n{"source": "cut o')
    with mjpeg_camera(scene()[0]) as camera:
        arguments = "--model", bundle, "--source", camera.url, "--only", "cat", "--jsonl", log, "--save", "live.mp4"
        with running(command("asd-edge", *arguments), tmp_path / "log", number) as process:
            eventually(lambda: log.read_text().count("\n") > 12)
    assert process.returncode == 0 and count_frames("live.mp4") >= 3
    first, _, *rest = log.read_text().splitlines()
    assert "earlier" in first and all(line["time"] > 1e9 for line in json_lines("\n".join(rest)))
    assert "log of a live run" in refusal("asd-edge", "--model", bundle, "--source", clip, "--jsonl", log)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--camera 97 --add-class cat", "Cannot open camera 97"),
        ("--source missing.mp4 --add-class cat", "no file or folder"),
        ("--source broken.mp4 --add-class cat", "as a video"),
        ("--source broken.jpg --add-class cat", "not a picture"),
        ("--source clip.avi", "no classes"),
        ("--source clip.avi --only cat --model .", "not a bundle"),
        ("--source clip.avi --only cat --classes broken.mp4", "not a class library"),
        ("--source clip.avi --only cat --crop 999,0,10,10", "outside the 256×256 frame"),
        ("--source clip.avi --only cat --crop 1,2,3", "Cannot read the crop"),
        ("--source clip.avi --only cat --threshold 30", "not in the range"),
        ("--source clip.avi --only cat --threshold nan", "range"),
        ("--source clip.avi --only cat --jsonl clip.avi", "overwrite the input"),
        ("--source clip.avi --only cat --jsonl broken.jpg", "not an earlier output"),
        ("--source clip.avi --only cat --save out.jpg", "can hold one picture"),
        ("--source photos --only cat --save photos/out", "inside the source folder"),
        ("--source clip.avi --only cat --line 0,0,9,9@3", "source 3"),
        ("--sourse clip.avi", "--source"),
        ("--source clip.avi --add-class traffic light", "Unexpected 'light'. Quote"),
        ("classes remove cat", "no class 'cat'"),
        ("eval --data . --json broken.mp4", "not an earlier report"),
    ],
)
def test_one_line_with_cause_and_cure(bundle, clip, tmp_path, arguments, cause):
    for name in ("broken.mp4", "broken.jpg"):
        (tmp_path / name).write_text("These are the user's notes. " * 10)
    (tmp_path / "photos").mkdir()
    cv2.imwrite("photos/a.png", scene()[0])
    done = subprocess.run(command("asd-edge", "--model", bundle, *arguments.split()), capture_output=True, text=True)
    (line,) = [line for line in done.stderr.splitlines() if not line.startswith("Running on")]
    assert done.returncode and not done.stdout and line.startswith("error: ") and cause in line
    assert (tmp_path / "broken.mp4").read_text() == (tmp_path / "broken.jpg").read_text() and count_frames(clip) == 12


@pytest.mark.skipif(has_nvidia_gpu(), reason="there is a GPU")
@pytest.mark.parametrize("backend", ["tensorrt", "cuda"])
def test_a_named_back_end_does_not_fall_back(bundle, clip, backend):
    line = refusal("asd-edge", "--model", bundle, "--source", clip, "--only", "cat", "--backend", backend)
    assert "CUDA" in line or "TensorRT" in line


def test_a_closed_pipe_ends_quietly(bundle, clip):
    arguments = command("asd-edge", "--model", bundle, "--source", clip, "--only", "cat")
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        process.stdout.close()
        assert "rror" not in process.stderr.read()


def test_managing_classes(edge, tmp_path):
    for folder, colour in (("photos", RED), ("others", BLUE)):
        (tmp_path / folder).mkdir()
        for number in range(3):
            cv2.imwrite(f"{folder}/{number}.png", scene((colour, 2, number))[0])
    taught = edge("classes", "add", "007", "--examples", "photos", "--shots", 2, "--counter-examples", "others")
    assert "few-shot, from 2 of 2" in taught.stderr
    edge("classes", "add", "cat", "--text", "small cat", "--threshold", 0.25)
    assert [line.split() for line in edge("classes", "list").stdout.splitlines()[2:]] == [
        ["007", "few-shot", "5"],  # Plain photos give no precision or recall.
        ["cat", "zero-shot", "0.25", "small", "cat"],
    ]
    edge("classes", "export", "backup.safetensors", "--with-examples")
    edge("classes", "remove", "007, cat")
    assert "007" in edge("classes", "list", "--removed").stdout
    edge("classes", "restore", "007")
    assert "Imported cat." in edge("classes", "import", "backup.safetensors").stderr
    edge("classes", "add", "cat", "--default-threshold")
    assert [entry["threshold"] for entry in json.loads(edge("classes", "list", "--json").stdout)] == [None, None]


def test_a_configuration_file(bundle, clip, tmp_path):
    settings = f'\ufeffmodel = "{bundle}"\r\nsource = "clip.avi"\r\nonly = ["cat"]\r\nmax_frames = 5\r\n'
    settings += "crop = [0, 0, 99, 99]\r\n"
    (tmp_path / "a.toml").write_text(settings + 'headless = true\nline = [0, 5, 9, 5]\njsonl = "out.jsonl"')
    run("asd-edge", "--config", tmp_path / "a.toml", "--max-frames", 2, cwd=bundle)
    assert len(json_lines((tmp_path / "out.jsonl").read_text())) == 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("treshold = 0.2", "unknown key 'treshold'. Did you mean 'threshold'?"),
        ("threshold = 'high'", "gives 'threshold' a wrong value"),
        ("[serve]\nport = 1", "of the wrong kind"),
        ("source = clip.mp4", "not valid TOML"),
        ("a = " + "[" * 5000, "not valid TOML"),
    ],
    ids=["key", "value", "table", "syntax", "nesting"],
)
def test_bad_configuration(tmp_path, text, cause):
    (tmp_path / "a.toml").write_text(text)
    assert cause in refusal("asd-edge", "--config", "a.toml")


def test_bench(edge, tmp_path):
    assert "frame to boxes ms p99" in edge("bench", "--frames", 5, "--json", "bench.json").stdout
    report = json.loads((tmp_path / "bench.json").read_text())
    assert (
        0 < report["stage_ms"]["network"] < report["frame_to_boxes_ms"]["p99"] < report["start_to_first_detection_ms"]
    )
    assert report["hardware"]["cpu"] and report["peak_memory_mb"] > 10 and report["class_change_ms"]["swap"] > 0


@pytest.mark.parametrize("name", ["asd-edge", "asd-export", "asd-train"])
def test_help_version_and_completion_load_nothing_heavy(name):
    assert run(name, "--version").stdout.startswith(f"{name} 0.")
    done = run(name, "--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert "Examples:" in done.stdout and "numpy" not in done.stderr
    asked = {
        f"_{name.upper().replace('-', '_')}_COMPLETE": "bash_complete",
        "COMP_WORDS": f"{name} --ver",
        "COMP_CWORD": "1",
    }
    assert "--version" in run(name, env=os.environ | asked).stdout


def test_with_no_network_the_first_run_says_so_and_leaves_nothing(home, tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "hub")}
    done = subprocess.run(command("asd-edge", "--demo"), capture_output=True, text=True, env=offline)
    assert done.returncode == 1 and done.stderr.splitlines()[-1].startswith("error: The hub cannot be reached")
    assert not (home / "models").exists()


def test_a_run_leaves_nothing_in_the_users_home(bundle, clip, tmp_path):
    """ONNX Runtime would keep an identifier and usage events there, to send to its maker."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("ORT_", "XDG_", "CI"))}
    (user := tmp_path / "user").mkdir()
    run("asd-edge", "--model", bundle, "--source", clip, "--only", "cat", env=environment | {"HOME": str(user)})
    assert not list(user.iterdir())


def test_redirected_output_is_utf_8_in_any_code_page(bundle):
    windows = os.environ | {"PYTHONIOENCODING": "cp1252"}
    run("asd-edge", "classes", "add", "東 part", "--model", bundle)
    assert "東 part" in run("asd-edge", "classes", "list", "--model", bundle, env=windows).stdout
