"""Tokens, other sites, and a network that is slow, dropped or silent."""

from playwright.sync_api import expect

from tests.support.browser import user_of
from tests.support.peers import service


def test_a_dropped_or_silent_network(mouse, api, red):
    page = mouse.page
    api("POST", "/api/classes", red)
    api("POST", "/api/classes", {"name": "cup"})
    page.goto(api.url)
    mouse.press("Remove red")
    expect(mouse.button("Undo")).to_be_visible()

    page.context.set_offline(True)
    mouse.press("Undo")
    expect(mouse.message).to_contain_text("does not answer")
    page.context.set_offline(False)
    mouse.press("Undo")
    expect(page.get_by_text("Examples (1)")).to_be_visible()

    page.context.set_offline(True)
    page.get_by_label("Threshold of cup").fill("0.8")
    expect(mouse.message).to_contain_text("does not answer")
    expect(page.get_by_label("Threshold of cup")).to_have_value("0.1")
    page.context.set_offline(False)
    expect(page.locator("header .status")).to_contain_text("fps")

    page.route("**/api/**", lambda route: None)
    expect(page.locator("header .status")).to_have_text("Not connected", timeout=8000)
    expect(page.locator(".stage.stopped")).to_be_visible()
    page.unroute_all(behavior="ignoreErrors")
    expect(page.locator("header .status")).to_contain_text("fps")


def test_a_slow_network(mouse, api):
    mouse.page.goto(api.url)
    mouse.slow_network(1)
    mouse.press("Freeze and teach")
    mouse.press("Place a box")
    mouse.fill("Name", "red")
    mouse.press(mouse.page.locator("form.card .primary"))
    expect(mouse.button("Learning…")).to_be_disabled()
    expect(mouse.message).to_contain_text("Learnt red.")
    expect(mouse.page.locator("header .status")).to_contain_text("fps")


def test_tokens(user, bundle, tmp_path):
    page = user.page
    with service(tmp_path, "--model", bundle, "--token", "it's") as api:
        page.goto(api.url)
        for wrong in ("wrong", "猫"):
            user.fill("Token", wrong)
            user.press("Open")
            expect(user.message).to_have_text("That token is not right.")
            user.press("Dismiss")
        user.fill("Token", "it’s ")
        user.press("Open")
        expect(page.get_by_label("New class")).to_be_visible()

        page.goto(f"{api.url}/#token=old")
        expect(user.message).to_contain_text("old link")
        page.reload()
        expect(page.get_by_label("New class")).to_be_visible()
        page.evaluate("localStorage.clear()")
        page.goto(f"{api.url}/#token=it%27s")
        page.wait_for_function("() => localStorage.token")
        assert "token" not in page.url


def test_another_site_can_neither_watch_nor_change(browser, api, red):
    attempts = """async (url) => {
        const tried = (promise) => promise.then(() => "worked", () => "failed");
        await tried(fetch(`${url}/api/classes`, {method: "POST", mode: "no-cors", body: '{"name": "planted"}'}));
        const image = Object.assign(new Image(), {src: `${url}/api/examples/picture?name=red&id=1`});
        return [await tried(fetch(`${url}/api/state`)), await tried(image.decode())];
    }"""
    api("POST", "/api/classes", red)
    with user_of(browser, watch=False) as user:
        user.page.route("http://localhost:1234/", lambda route: route.fulfill(body="a site", content_type="text/html"))
        user.page.goto("http://localhost:1234/")
        assert user.page.evaluate(attempts, api.url) == ["failed", "failed"]
    assert [entry["name"] for entry in api("GET", "/api/classes")] == ["red"]
