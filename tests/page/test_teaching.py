"""The Teach view: every control, by mouse and by touch."""

import base64
from pathlib import Path

import cv2
import numpy as np
from playwright.sync_api import expect

from asd_runtime.pictures.reading import encode
from tests.support.browser import user_of
from tests.support.commands import eventually
from tests.support.peers import mjpeg_camera, service
from tests.support.tiny import BLUE, GREEN, RED, scene

MARKUP = "<img src=x onerror=alert(1)>"
SQUARE = 0.25, 0.375, 0.5, 0.625


def names(api):
    return [each["name"] for each in api("GET", "/api/classes")]


def test_names_thresholds_removing_and_restoring(user, api):
    page = user.page
    page.goto(api.url)
    for typed, said in (
        (f"cup, {'x ' * 150}, pen", "long"),
        (f"cup, {MARKUP}", "Added cup"),
        ("CUP", "Already there: cup"),
    ):
        user.fill("New class", typed)
        user.press("Add")
        expect(user.message).to_contain_text(said)
    assert names(api) == ["cup", MARKUP] and not page.locator("img").count()

    slider = page.get_by_label("Threshold of cup", exact=True)
    user.point_at(slider)
    expect(user.button("Default threshold for cup")).to_be_visible()
    assert abs(api("GET", "/api/classes")[0]["threshold"] - 0.5) < 0.03
    user.press("Default threshold for cup")
    expect(slider).to_have_value("0.1")

    user.button("Remove cup").dblclick(delay=80)
    expect(user.message).to_have_text("Removed cup.")
    assert names(api) == [MARKUP]
    page.reload()
    user.press("Undo")
    expect(user.message).to_have_text("Restored cup.")
    user.press("Remove cup")
    user.press(page.get_by_text("Removed (1)"))
    user.press("Dismiss")
    page.wait_for_timeout(600)
    user.press("Restore cup")
    expect(slider).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_drawing_zooming_teaching_and_undoing(user, api):
    page = user.page
    page.goto(api.url)
    user.press("Freeze and teach")
    user.press("Place a box")
    user.press("Delete box")
    user.drag(0.5, 0.1, 0.9, 0.5)
    user.drag(0.7, 0.3, 0.45, 0.575)  # moves it
    user.drag(0.65, 0.775, *SQUARE[2:])  # by its corner
    expect(page.locator(".shape")).to_have_count(1)

    picture = page.locator(".stage svg")
    if user.touch:
        user.swipe(user.pixels(0.7, 0.7, 0.8, 0.8), user.pixels(0.55, 0.55, 0.95, 0.95))
    else:
        page.mouse.wheel(0, -500)
    expect(picture).not_to_have_attribute("viewBox", "0 0 256 256")
    user.press("Zoom in")
    user.press("Pan")
    before = picture.get_attribute("viewBox")
    user.drag(0.2, 0.2, 0.4, 0.4)
    expect(picture).not_to_have_attribute("viewBox", before)
    user.press("Zoom out")
    expect(page.locator(".shape")).to_have_count(1)

    user.fill("Name", "SKU 4711-0815-2342-B")
    user.press(page.locator("form.card .primary"))
    expect(user.message).to_contain_text("Learnt SKU 4711-0815-2342-B. Box it in two pictures")
    (example,) = api("GET", "/api/examples?name=SKU+4711-0815-2342-B")
    assert np.allclose(example["boxes"], [SQUARE], atol=0.015)
    expect(page.locator(".label text").first).to_contain_text("#")
    user.press("Undo")
    expect(user.message).to_have_text("Undone.")
    assert names(api) == []


def test_photos_suggestions_and_examples(user, api, camera):
    page = user.page
    page.goto(api.url)
    for name, colour in (("a.png", RED), ("b.png", GREEN), ("c.png", BLUE)):
        cv2.imwrite(name, scene((colour, 2, 3), (RED, 5, 0))[0])
    Path("bad.jpg").write_text("no picture")
    with page.expect_file_chooser() as chooser:
        user.press("Take a photo" if user.touch else "Choose photos")
    assert chooser.value.is_multiple() != user.touch
    page.locator("input[multiple]").set_input_files(["bad.jpg", "a.png", "b.png", "c.png"])
    expect(user.message).to_contain_text("bad.jpg was left out")
    user.drag(*SQUARE)
    user.fill("Name", "part 7")
    user.press(page.locator("form.card .primary"))
    expect(page.get_by_text("b.png, and 1 more")).to_be_visible()
    user.press("Next photo")
    expect(page.get_by_text("c.png", exact=True)).to_be_visible()
    user.press("Suggest boxes")
    for answer in ("Yes", "Skip", "No"):
        user.press(answer)
    expect(page.locator(".shape, .rejected")).to_have_count(2)
    user.press("Cancel")

    user.press("Freeze and teach")
    user.drag(*SQUARE)
    user.fill("Name", "part 7")
    user.press(page.locator("form.card .primary"))
    expect(user.message).to_contain_text("It finds about")
    user.press("Find more")
    expect(page.locator(".suggested")).to_have_count(1)
    user.press("Cancel")

    user.press(page.get_by_text("Examples (2)"))
    user.press("Enlarge example 1 of part 7")
    expect(page.locator("dialog img")).to_be_visible()
    user.press("Close")
    for said in ("Deleted the example", "part 7 is gone"):
        page.wait_for_timeout(600)
        user.press("Delete example 1 of part 7")
        expect(user.message).to_contain_text(said)
    assert names(api) == []


def test_no_button_moves_while_examples_load(user, api, red):
    """A tap that is aimed at one button must not land on a Delete or Remove that has taken its place."""
    page, held = user.page, []
    for colour, scale in ((RED, 1), (GREEN, 2), (BLUE, 3)):
        tall = cv2.resize(scene((colour, 2, 3))[0], (256, 128 * scale))
        box = (np.array(SQUARE) * (256, 128 * scale, 256, 128 * scale)).tolist()
        example = {"image": base64.b64encode(encode(tall)).decode(), "boxes": [box]}
        api("POST", "/api/classes", red | {"examples": [example]})
    api("POST", "/api/classes", {"name": "zebra"})
    page.route(lambda url: "/api/examples" in url, lambda route: held.append(route))
    page.goto(api.url)

    def places():
        measure = """(buttons) => buttons.map((button) => {
            const { top, height } = button.getBoundingClientRect();
            return [button.ariaLabel, top - button.closest("ul").getBoundingClientRect().top, height];
        })"""
        return {tuple(each) for each in page.get_by_label("Classes").get_by_role("button").evaluate_all(measure)}

    user.press(page.get_by_text("Examples (3)"))
    for requests in (1, 3):  # the list, and then its pictures
        eventually(lambda wanted=requests: page.wait_for_timeout(20) or len(held) == wanted)
        before = places()
        for route in [held.pop() for _ in range(requests)]:
            route.continue_()
        expect(page.locator(".thumbnail" if requests == 1 else ".thumbnail img")).to_have_count(3)
        page.wait_for_function("() => [...document.images].every((image) => image.naturalWidth)")
        assert before <= places()


def test_more_examples_are_shown_on_request(user, api):
    scenes = [scene((RED, 2, 3), seed=seed) for seed in range(13)]
    examples = [{"image": base64.b64encode(encode(image)).decode(), "boxes": boxes} for image, boxes in scenes]
    api("POST", "/api/classes", {"name": "red", "examples": examples})
    user.page.goto(api.url)
    user.press(user.page.get_by_text("Examples (13)"))
    expect(user.page.locator(".thumbnail img")).to_have_count(12)
    user.press("Show more")
    expect(user.page.locator(".thumbnail img")).to_have_count(13)
    expect(user.button("Show more")).to_have_count(0)


def test_no_button_moves_when_the_first_frame_comes(user, api):
    page, held = user.page, []
    page.route("**/api/frame?*", lambda route: held.append(route), times=1)
    page.goto(api.url)
    route = eventually(lambda: page.wait_for_timeout(20) or (held and held.pop()))
    before = user.button("Choose photos").bounding_box()
    route.continue_()
    expect(page.locator(".stage canvas")).to_be_visible()
    assert user.button("Choose photos").bounding_box() == before


def test_a_dropped_photo(mouse, api, red):
    mouse.page.goto(api.url)
    expect(mouse.button("Freeze and teach")).to_be_enabled()
    drop = """(bytes) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([new Uint8Array(bytes)], "dropped.jpg"));
        dispatchEvent(new DragEvent("drop", { dataTransfer }));
    }"""
    mouse.page.evaluate(drop, list(base64.b64decode(red["examples"][0]["image"])))
    expect(mouse.page.get_by_text("dropped.jpg", exact=True)).to_be_visible()


def test_not_this(user, api, camera, red):
    page = user.page
    api("POST", "/api/classes", red)
    camera.image = scene(((30, 140, 230), 5, 1))[0]
    page.goto(api.url)
    page.wait_for_function("() => +document.querySelector('.detection')?.getAttribute('x') > 140")
    user.tap(0.8, 0.3)
    user.press(page.get_by_role("radio").first)
    user.press("Not this")
    expect(user.message).to_contain_text("Learnt red.")
    assert len(api("GET", "/api/examples?name=red")[1]["not_this"]) == 1

    camera.image = scene((RED, 2, 3))[0]
    page.wait_for_function("() => +document.querySelector('.detection')?.getAttribute('x') < 100")
    user.press("Correct a box")
    api("DELETE", "/api/classes?name=red")
    user.press("Not this")
    expect(page.locator(".message.error")).to_contain_text("red")
    assert names(api) == [] and "asd-edge" not in user.message.inner_text()


def test_scrolling_from_a_slider_or_a_box_only_scrolls(browser, api, red):
    api("POST", "/api/classes", red)
    api("POST", "/api/classes", {"name": "a, b, c, d, e, f, g, h"})
    with user_of(browser, touch=True) as user:
        user.page.goto(api.url)
        expect(user.page.locator(".detection").first).to_be_visible()
        (start,) = user.pixels(0.4, 0.55)
        user.swipe([start], [start - (0, 100)])
        slider = user.page.get_by_label("Threshold of red")
        place = slider.bounding_box()
        start = np.array([place["x"] + 0.85 * place["width"], place["y"] + 15])
        user.swipe([start], [start - (0, 150)])
        user.page.wait_for_timeout(800)
        assert user.page.evaluate("scrollY") > 150 and api("GET", "/api/classes")[0]["threshold"] is None
        expect(slider).to_have_value("0.1")
        expect(user.page.locator(".frozen")).to_have_count(0)


def test_by_keyboard_alone(mouse, api):
    page, keys = mouse.page, mouse.page.keyboard
    page.goto(api.url)
    expect(mouse.button("Freeze and teach")).to_be_enabled()

    def tab_to(locator):
        expect(locator).to_be_visible()
        eventually(lambda: locator.evaluate("(node) => node === document.activeElement") or keys.press("Tab"), 10)

    for name in ("Freeze and teach", "Place a box"):
        tab_to(mouse.button(name))
        keys.press("Enter")
    for key in ["Shift+ArrowLeft"] * 3 + ["Tab", "Tab", "Shift+ArrowRight"]:
        keys.press(key)
    tab_to(page.get_by_label("Name", exact=True))
    keys.type("red\n")
    expect(mouse.message).to_contain_text("Learnt red.")
    assert np.allclose(api("GET", "/api/examples?name=red")[0]["boxes"], [(0.25, 0.4, 0.5, 0.6)], atol=0.01)

    tab_to(slider := page.get_by_label("Threshold of red"))
    for threshold in (0.11, 0.12):
        keys.press("ArrowRight")
        eventually(lambda wanted=threshold: api("GET", "/api/classes")[0]["threshold"] == wanted)
        expect(slider).to_be_focused()
    unnamed = """() => [...document.querySelectorAll("button, input:not([hidden]), select")]
        .filter((node) => !node.ariaLabel && !node.textContent.trim()).length"""
    assert page.evaluate(unnamed) == 0


def test_escape_in_a_drag_and_cancel_in_a_lesson(mouse, api):
    page, held = mouse.page, []
    page.goto(api.url)
    mouse.press("Freeze and teach")
    expect(page.locator(".frozen")).to_be_visible()
    start, end = mouse.pixels(*SQUARE).tolist()
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end)
    keys = page.keyboard
    keys.press("Escape")
    page.mouse.move(*start)
    page.mouse.up()
    expect(page.locator(".shape")).to_have_count(0)

    for is_stored_first in (False, True):
        mouse.drag(*SQUARE)
        mouse.fill("Name", "red")
        page.route("**/api/classes?lesson=*", lambda route: held.append(route), times=1)
        mouse.press(page.locator("form.card .primary"))
        route = eventually(lambda: page.wait_for_timeout(20) or (held and held.pop()))
        response = route.fetch() if is_stored_first else None
        mouse.press("Cancel")
        expect(mouse.message).to_have_text("Cancelled. Nothing was stored.")
        mouse.press("Freeze and teach")
        mouse.press("Place a box")
        route.fulfill(response=response or route.fetch())
        page.wait_for_timeout(300)
        assert names(api) == []
        mouse.press("Delete box")  # The next drawing is still there.


def test_a_large_camera_teaches_from_all_its_pixels_and_tiles_can_be_shown(mouse, bundle, tmp_path):
    with (
        mjpeg_camera(scene((RED, 2, 3), scale=20)[0]) as camera,
        service(
            tmp_path, "--model", bundle, "--source", camera.url, "--add-class", "cat", "--tiles", "3x2", "--fps", 2
        ) as api,
    ):
        mouse.page.goto(api.url)
        for count in (6, 0):
            mouse.press("Show tiles")
            expect(mouse.page.locator(".tile")).to_have_count(count)
        expect(mouse.page.locator("canvas")).to_have_attribute("width", "1280")
        mouse.press("Freeze and teach")
        expect(mouse.page.locator("canvas")).to_have_attribute("width", "2560")
