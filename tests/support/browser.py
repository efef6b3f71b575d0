"""Driving the system's Chromium, by mouse on a laptop's screen or by touch on a phone's."""

from contextlib import contextmanager

import numpy as np

from tests.support.commands import program

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=_QUIET)
        yield browser
        browser.close()


@contextmanager
def user_of(browser, *, touch=False, watch=True):
    """With `watch`, a script error or a request to any other host fails the test."""
    size = {"width": 390, "height": 720} if touch else {"width": 1366, "height": 650}
    with browser.new_context(viewport=size, has_touch=touch, is_mobile=touch) as context:
        page, errors, urls = context.new_page(), [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: urls.append(request.url))
        yield User(page, touch)
    assert not watch or (not errors and all(url.startswith(("http://127.0.0.1:", "data:", "blob:")) for url in urls))


class User:
    """Places on the picture run from 0 to 1."""

    def __init__(self, page, touch):
        self.page, self.touch, self.message = page, touch, page.locator(".message span")
        self._devtools = page.context.new_cdp_session(page)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True).last

    def press(self, name):
        self.point_at(self.button(name) if isinstance(name, str) else name)

    def point_at(self, locator, **options):
        (locator.tap if self.touch else locator.click)(**options)

    def fill(self, label, text):
        self.page.get_by_label(label, exact=True).fill(text)

    def pixels(self, *shares):
        stage = self.page.locator("section .stage")
        stage.scroll_into_view_if_needed()
        place = stage.bounding_box()
        return np.reshape(shares, (-1, 2)) * (place["width"], place["height"]) + (place["x"], place["y"])

    def tap(self, *share):
        (self.page.touchscreen.tap if self.touch else self.page.mouse.click)(*self.pixels(*share)[0].tolist())

    def drag(self, *shares):
        start, end = self.pixels(*shares)
        if self.touch:
            self.swipe([start], [end])
            return
        self.page.mouse.move(*start.tolist())
        self.page.mouse.down()
        self.page.mouse.move(*end.tolist(), steps=4)
        self.page.mouse.up()

    def swipe(self, starts, ends):
        """One finger from each start to its end, in the window's pixels."""
        for step, fingers in enumerate(np.linspace(starts, ends, 7).tolist()):
            points = [{"x": x, "y": y, "id": number} for number, (x, y) in enumerate(fingers)]
            self._touch("touchMove" if step else "touchStart", points)
        self.page.wait_for_timeout(120)  # A finger that lifts while moving flings, and the next tap only stops that.
        self._touch("touchEnd", [])

    def slow_network(self, seconds):
        conditions = {"offline": False, "latency": 1000 * seconds, "downloadThroughput": 1e5, "uploadThroughput": 1e5}
        self._devtools.send("Network.enable")
        self._devtools.send("Network.emulateNetworkConditions", conditions)

    def _touch(self, kind, points):
        self._devtools.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
