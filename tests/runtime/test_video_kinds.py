"""Video as cameras and editors make it, against what FFmpeg's own programs see in it."""

import json
import os
import subprocess
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import cv2
import numpy as np
import pytest

from asd_runtime.cameras.sources import open_source
from tests.runtime.test_sources import ffmpeg, frames_of
from tests.support.commands import program, run

SOURCE = "-f lavfi -i testsrc2=size=160x96:rate=10:duration=3,boxblur=3"
H264 = "-c:v libx264 -pix_fmt yuv420p -g 10"
VARIABLE = "-vf select=lt(t\\,1)+not(mod(n\\,5)) -vsync vfr"
# Each is made by one command, and then maybe copied by another.
KINDS = {
    "b-frames.mp4": [f"{H264} -bf 3"],
    "variable.mp4": [f"{VARIABLE} {H264}"],
    "variable.mkv": [f"{VARIABLE} {H264}"],
    "fragmented.mp4": [f"{H264} -movflags frag_keyframe+empty_moov"],
    "late-start.ts": [f"{H264} -output_ts_offset 500"],
    "edit-list.mp4": [H264, "-ss 0.45 -i {} -c copy"],
    "turned.mp4": [H264, "-i {} -c copy -metadata:s:v rotate=270"],
    "upside-down.mov": [H264, "-i {} -c copy -metadata:s:v rotate=180"],
    "anamorphic.mp4": [f"-vf setsar=3/2 {H264}"],
    "anamorphic.mkv": [H264, "-i {} -c copy -aspect 5:2"],
    "longer-sound.mkv": [f"-f lavfi -i sine=duration=5 {H264}"],
    "ten-bits.mp4": ["-c:v libx264 -pix_fmt yuv420p10le"],
    "full-range.avi": ["-c:v mjpeg -q:v 2"],
    "bt709.mp4": [f"-vf scale=out_color_matrix=bt709 -colorspace bt709 {H264}"],
    "vp9.webm": ["-c:v libvpx-vp9 -deadline realtime"],
    "tagged.flv": [f"{H264} -metadata title=caf\udce9"],
}


def probed(path, entries):
    options = "-v", "error", "-select_streams", "v", "-of", "json", "-show_entries", entries
    return json.loads(subprocess.run([program("ffprobe"), *options, path], capture_output=True, check=True).stdout)


def times_of(path):
    frames = probed(path, "frame=best_effort_timestamp_time")["frames"]
    times = np.array([float(frame["best_effort_timestamp_time"]) for frame in frames])
    return times - times[0]


@pytest.mark.parametrize("name", KINDS)
def test_frames_times_and_shape(name, caplog):
    first, *copying = KINDS[name]
    ffmpeg(*SOURCE.split(), *first.split(), f"first-{name}" if copying else name)
    for options in copying:
        ffmpeg(*options.format(f"first-{name}").split(), name)
    ffmpeg("-i", name, "-vf", "scale=iw*sar:ih", "-frames:v", 1, "-pix_fmt", "rgb24", "shown.png")

    frames, expected, shown = frames_of(name), times_of(name), cv2.imread("shown.png")
    times = np.array([frame.time for frame in frames])
    assert len(times) == len(expected) and np.allclose(times - times[0], expected, atol=0.002) and times[0] < 0.1
    assert frames[0].image.shape == shown.shape and np.abs(frames[0].image - shown.astype(int)).mean() < 3
    assert not caplog.text, "a sound file is never called damaged"


def test_a_saved_video_has_its_sources_times(bundle):
    ffmpeg(*SOURCE.split(), *KINDS["variable.mp4"][0].split(), "a.mp4")
    run("asd-edge", "--model", bundle, "--only", "cat", "--source", "a.mp4", "--save", "b.mp4", "--frame-size", "80x48")
    assert np.allclose(times_of("b.mp4"), times_of("a.mp4"), atol=0.002)
    assert probed("b.mp4", "stream=width,height")["streams"] == [{"width": 80, "height": 48}]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_a_damaged_stretch_is_skipped_and_reported(name, caplog):
    ffmpeg("-f", "lavfi", "-i", "testsrc2=size=320x240:rate=10:duration=12", *H264.split(), name)
    content = bytearray(Path(name).read_bytes())
    start = len(content) * 2 // 5
    content[start : start + len(content) // 8] = np.random.default_rng(0).bytes(len(content) // 8)
    Path(name).write_bytes(content)
    times = [frame.time for frame in frames_of(name)]
    assert 70 < len(times) < 110 and times[-1] == pytest.approx(11.9, abs=0.01) and "damaged from" in caplog.text


def test_a_name_that_is_not_utf_8(clip):
    assert len(frames_of(clip.rename(os.fsdecode(b"caf\xe9.avi")))) == 12


@pytest.mark.parametrize("name", ["list.m3u8", "download"])
def test_what_a_server_sends_is_a_recording_if_it_ends(tmp_path, name):
    form = "-f hls -hls_time 1 -hls_playlist_type vod" if "." in name else "-f mp4 -movflags faststart"
    ffmpeg(*SOURCE.split(), *H264.split(), *form.split(), name)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/{name}"
        assert not open_source(url).settled().live and len(frames_of(url)) == 30
        server.shutdown()


@pytest.mark.parametrize("bits", [10, 12, 16])
@pytest.mark.parametrize("name", ["a.png", "a.tiff"])
def test_deep_colour_is_seen_as_a_person_would(name, bits):
    ramp = np.linspace(0, 1, 256)[None, :, None].repeat(16, axis=0) * (1, 0.5, 0.25)
    cv2.imwrite(name, (ramp * (2**bits - 1)).astype(np.uint16))
    assert np.abs(frames_of(name)[0].image - 255 * ramp).mean() < 4


def test_heic():
    import pillow_heif

    pillow_heif.from_bytes("RGB", (64, 32), bytes([200, 100, 50]) * 64 * 32).save("a.heic")
    assert np.allclose(frames_of("a.heic")[0].image, np.full((32, 64, 3), (50, 100, 200)), atol=4)
