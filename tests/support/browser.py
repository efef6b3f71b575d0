"""Driving the system's Chromium."""

from contextlib import contextmanager

from tests.support.commands import program

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@contextmanager
def browser_page(width, height=800, *, watch=True):
    """With `watch`, a script error or a request to any other host fails the test."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=_QUIET)
        page, errors, urls = browser.new_page(viewport={"width": width, "height": height}), [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: urls.append(request.url))
        yield page
        browser.close()
    assert not watch or (not errors and all(url.startswith(("http://127.0.0.1:", "data:")) for url in urls))


def drag(page, shares):
    """Across the video, from one corner to the other, each given from 0 to 1."""
    page.locator("#stage").scroll_into_view_if_needed()
    place = page.locator("#stage").bounding_box()
    for (x, y), action in ((shares[:2], page.mouse.down), (shares[2:], page.mouse.up)):
        page.mouse.move(place["x"] + x * place["width"], place["y"] + y * place["height"], steps=3)
        action()
