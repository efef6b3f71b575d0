"""The Count and Cameras views."""

import base64
import time

import numpy as np
from playwright.sync_api import expect

from tests.support.commands import free_port
from tests.support.peers import service


def counters(api, source=0):
    return {
        each["name"]: np.divide(each["points"], 256) for each in api("GET", "/api/state")["sources"][source]["counters"]
    }


def test_lines_zones_and_the_chart(user, api, red):
    page = user.page
    api("POST", "/api/classes", red)
    # The tiny model also fires, less surely, on parts of a square.
    best, second, *_ = api("POST", "/api/detect", base64.b64decode(red["examples"][0]["image"]))["detections"]
    api("PATCH", "/api/classes?name=red", {"threshold": (best["score"] + second["score"]) / 2})
    page.goto(api.url)
    time.sleep(3)  # A track that began before the threshold was raised has ended by then.
    user.press("Count")
    user.press("Draw a line")
    user.drag(0.1, 0.9, 0.9, 0.9)
    user.press("Count here")
    user.press("Draw a zone")
    for corner in ((0.1, 0.2), (0.9, 0.2), (0.4, 0.9), (0.1, 0.7)):
        user.tap(*corner)
    user.press("Delete corner")
    user.fill("Name", "=bay")
    user.press("Count here")
    expect(page.get_by_label("Counters").locator("li").last).to_contain_text("1 inside now")
    assert np.allclose(counters(api)["=bay"], [(0.1, 0.2), (0.9, 0.2), (0.4, 0.9)], atol=0.01)

    user.press("Move or rename line 1")
    user.drag(0.9, 0.9, 0.8, 0.7)
    user.fill("Name", "gate")
    user.press("Count here")
    expect(user.message).to_have_text("Counting at gate.")
    assert np.allclose(counters(api)["gate"], [(0.1, 0.9), (0.8, 0.7)], atol=0.01)

    page.get_by_label("Counter", exact=True).select_option("=bay")
    page.get_by_label("Period").select_option("Everything, by day")
    expect(page.get_by_label("Chart: 1 in, 0 out")).to_be_visible()
    for name, expected in (("Counts as CSV", ",'=bay,red,in,1"), ("Occupancy as CSV", "mean_inside")):
        with page.expect_download() as download:
            user.press(name)
        assert expected in download.value.path().read_text()

    for name in ("Reset =bay", "Keep the totals", "Reset =bay", "Start from zero"):
        user.press(name)
    expect(user.message).to_contain_text("starts from zero")
    assert api("GET", "/api/counters/history")
    user.button("Remove gate").dblclick(delay=80)
    expect(user.message).to_have_text("Removed gate.")
    assert list(counters(api)) == ["=bay"]
    user.press("Undo")
    expect(user.button("Remove gate")).to_be_visible()
    for kind in ("line", "zone"):
        for name in (f"Draw a {kind}", f"Place a {kind}", "Count here"):
            user.press(name)
        expect(user.message).to_have_text(f"Counting at {kind} 1.")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_alerts_and_a_dead_camera(user, bundle, camera, red, tmp_path):
    page, dead = user.page, f"http://127.0.0.1:{free_port()}/video"
    options = (
        "--model",
        bundle,
        "--source",
        camera.url,
        "--source",
        dead,
        "--zone",
        "bay=0,0,256,256@0",
        "--dwell",
        "bay=0.5",
    )
    with service(tmp_path, *options, "--fps", 10) as api:
        api("POST", "/api/classes", red)
        page.goto(api.url)
        expect(page.locator(".cameras .status")).to_contain_text(["fps", "No picture"])
        user.press(f"Open {camera.url}")
        user.press(page.get_by_role("button", name="Enlarge: red stayed").first)
        expect(page.locator("dialog img")).to_be_visible()
        user.press("Close")

        page.get_by_label("Camera", exact=True).select_option(dead)
        for _ in range(2):
            expect(page.get_by_role("alert")).to_contain_text("Cannot open")
            expect(page.locator("canvas")).to_have_count(0)
            expect(user.button("Draw a line")).to_be_disabled()
            page.reload()
        user.press("Cameras")
        expect(page.locator(".cameras li")).to_have_count(2)


def test_a_restart_with_the_sources_reordered(mouse, bundle, camera, tmp_path):
    sources, port = [camera.url, f"{camera.url}2"], free_port()
    with service(tmp_path, "--model", bundle, "--source", sources[0], "--source", sources[1], port=port) as api:
        mouse.page.goto(api.url)
        mouse.press(f"Open {sources[1]}")
        mouse.press("Count")
    expect(mouse.page.get_by_text("The run has ended")).to_be_visible()
    with service(tmp_path, "--model", bundle, "--source", sources[1], "--source", sources[0], port=port) as api:
        expect(mouse.page.locator("option").first).to_have_text(sources[1])
        for name in ("Draw a line", "Place a line", "Count here"):
            mouse.press(name)
        expect(mouse.message).to_contain_text("Counting at")
        assert counters(api, 0) and not counters(api, 1)


def test_a_video_that_ends_says_so(mouse, bundle, camera, clip, tmp_path):
    with service(tmp_path, "--model", bundle, "--source", clip, "--source", camera.url) as api:
        mouse.page.goto(api.url)
        expect(mouse.page.locator(".cameras .status").first).to_have_text("The video has ended")
