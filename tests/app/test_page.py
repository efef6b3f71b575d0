"""The live page in a real browser."""

import base64

import numpy as np
import pytest

from asd_runtime.pictures.reading import encode
from tests.support.browser import browser_page, drag
from tests.support.peers import mjpeg_camera, service
from tests.support.tiny import RED, scene

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=40_000)

IMAGE, (BOX,) = scene((RED, 2, 3), scale=18)  # larger than what the page is sent
MARKUP = "<img src=x onerror=alert(1)>"
NO_BOX_AT = """([x, y]) => [...document.querySelectorAll("#overlay g rect")]
    .every((box) => Math.hypot(box.getAttribute("x") - x, box.getAttribute("y") - y) > 50)"""


@pytest.mark.parametrize("width", [1280, 375], ids=["desktop", "phone"])
def test_name_teach_correct_and_count(bundle, tmp_path, width):
    with (
        mjpeg_camera(IMAGE) as camera,
        service(tmp_path, "--model", bundle, "--source", camera.url, "--token", "abc") as api,
        browser_page(width) as page,
    ):
        signed = {"Authorization": "Bearer abc"}
        page.goto(f"{api.url}/#token=abc")
        expect(page.locator("#pace")).to_contain_text("fps")
        assert "abc" not in page.url

        page.get_by_label("New class").fill(MARKUP)
        page.get_by_role("button", name="Add").click()
        expect(page.locator("#classes strong")).to_have_text(MARKUP)
        api("PATCH", "/api/classes?name=" + MARKUP.replace(" ", "+").replace("=", "%3D"), {"threshold": 0}, signed)
        expect(page.locator("#overlay .zero-shot text").first).to_contain_text(MARKUP)
        assert page.locator("img").count() == 1
        page.get_by_role("button", name="Remove").click()
        expect(page.locator("#overlay g")).to_have_count(0)

        page.get_by_role("button", name="Freeze and teach").click()
        drag(page, np.divide(BOX, len(IMAGE)))
        page.get_by_label("Name", exact=True).fill("red")
        page.get_by_role("button", name="Teach", exact=True).click()
        expect(page.locator("#overlay .few-shot text").first).to_contain_text("red")
        (example,) = api("GET", "/api/examples?name=red", None, signed)
        assert np.allclose(example["boxes"], np.divide([BOX], len(IMAGE)), atol=0.01)

        camera.image = scene(((30, 140, 230), 5, 1), scale=18)[0]
        page.wait_for_function("() => +document.querySelector('#overlay g rect')?.getAttribute('x') > 1200")
        place = page.locator("#stage").bounding_box()
        page.mouse.click(place["x"] + place["width"] * 6 / 8, place["y"] + place["height"] * 2 / 8)
        corner = [round(float(page.locator("#overlay rect.chosen").get_attribute(axis))) for axis in "xy"]
        page.get_by_role("button", name="Not this: red").click()
        expect(page.locator("#message")).to_have_text("Learnt red.")
        page.wait_for_function(NO_BOX_AT, arg=corner)
        page.get_by_text("Examples (2)").click()
        expect(page.locator("figure")).to_have_count(2)
        page.once("dialog", lambda dialog: dialog.accept())
        page.get_by_role("button", name="Delete").last.click()
        expect(page.locator("figure")).to_have_count(1)
        page.get_by_label("Threshold of red").fill("0.5")
        expect(page.get_by_role("button", name="Default")).to_be_visible()

        page.get_by_role("button", name="Draw a line").click()
        drag(page, [0.1, 0.5, 0.9, 0.5])
        page.get_by_role("button", name="Count here").click()
        expect(page.locator("#counters li")).to_have_count(1)

        page.get_by_role("button", name="Draw a zone").click()
        place = page.locator("#stage").bounding_box()
        for x, y in ((0.2, 0.2), (0.8, 0.2), (0.9, 0.9), (0.5, 0.8)):
            page.mouse.click(place["x"] + x * place["width"], place["y"] + y * place["height"])
        page.get_by_role("button", name="Undo").last.click()
        page.get_by_label("Name", exact=True).fill("bay")
        page.get_by_role("button", name="Count here").click()
        expect(page.locator("#counters li")).to_have_count(2)
        zone = api("GET", "/api/state", None, signed)["sources"][0]["counters"][1]
        assert np.allclose(np.divide(zone["points"], len(IMAGE)), [(0.2, 0.2), (0.8, 0.2), (0.9, 0.9)], atol=0.01)
        expect(page.locator("#counters li").last).to_contain_text("inside")
        page.once("dialog", lambda dialog: dialog.accept())
        with page.expect_response("**/api/counters/reset*") as reset:
            page.get_by_role("button", name="Reset").last.click()
        assert reset.value.ok and isinstance(api("GET", "/api/counters/history", None, signed), list)
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_tiles_can_be_shown(bundle, tmp_path):
    with (
        mjpeg_camera(scene()[0]) as camera,
        service(tmp_path, "--model", bundle, "--source", camera.url, "--only", "cat", "--tiles", "3x2") as api,
        browser_page(1280) as page,
    ):
        page.goto(api.url)
        page.get_by_label("Show tiles").check()
        expect(page.locator("#overlay .tile")).to_have_count(6)
        page.get_by_label("Show tiles").uncheck()
        expect(page.locator("#overlay .tile")).to_have_count(0)
        photo = encode(scene()[0])
        counts = [
            len(api("POST", f"/api/detect?threshold=0{tiles}", photo)["detections"]) for tiles in ("&tiles=off", "")
        ]
        assert counts[0] < counts[1]


def test_another_site_can_neither_watch_nor_change(bundle, tmp_path):
    example = {"image": base64.b64encode(encode(scene((RED, 2, 3))[0])).decode(), "boxes": [[64, 96, 128, 160]]}
    attempts = """async (url) => {
        const tried = (promise) => promise.then(() => "worked", () => "failed");
        await tried(fetch(`${url}/api/classes`, {method: "POST", mode: "no-cors", body: '{"name": "planted"}'}));
        const image = Object.assign(new Image(), {src: `${url}/api/examples/picture?name=red&id=1`});
        return [await tried(fetch(`${url}/api/state`)), await tried(image.decode())];
    }"""
    with service(tmp_path, "--model", bundle) as api, browser_page(800, watch=False) as page:
        api("POST", "/api/classes", {"name": "red", "examples": [example]})
        page.route("http://localhost:1234/", lambda route: route.fulfill(body="another site", content_type="text/html"))
        page.goto("http://localhost:1234/")
        assert page.evaluate(attempts, api.url) == ["failed", "failed"]
        assert [entry["name"] for entry in api("GET", "/api/classes")] == ["red"]
