"""The status page, in headless Chromium."""

import shutil

import pytest

from prover.service import Client
from tests.pipeline.support import PATIENCE
from tests.service.support import MIXED

QUIET = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"
MARKUP = '<b id="bold">sector</b> & 7'


@pytest.fixture
def page():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH; install it with `apt install chromium`")
    with (
        playwright.sync_playwright() as driver,
        driver.chromium.launch(executable_path=chromium, args=QUIET.split()) as browser,
    ):
        playwright.expect.set_options(timeout=1000 * PATIENCE)
        yield browser.new_page(viewport={"width": 1200, "height": 900})


def test_the_page_asks_for_the_token_and_follows_the_daemon(page, start_daemon, tmp_path):
    from playwright.sync_api import expect

    (tmp_path / "token").write_text("sesame")
    daemon, requests, errors = start_daemon("--token-file", tmp_path / "token"), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", errors.append)
    page.goto(daemon.address)
    expect(page.locator("#health")).to_have_text("locked")
    page.fill("#token", "sesame")
    page.click("button")
    expect(page.locator("#jobs")).to_contain_text("no job yet")

    with Client(daemon.address, token="sesame") as client:
        with daemon.faults.on("hold"):
            job = client.submit("mixed", [MIXED.witness] * 4, priority="high", idempotency_key=MARKUP)
            expect(page.locator("#jobs tr").nth(1)).to_contain_text(f"{MARKUP}mixedhighrunning0/4")
        client.wait(job)
    expect(page.locator("#jobs tr").nth(1)).to_contain_text("done4/4")
    assert page.locator("#bold").count() == 0
    expect(page.locator("#keys tr", has_text="mixed")).to_contain_text("device")
    assert all(meter.evaluate("meter => meter.value") > 0 for meter in page.locator("meter").all())
    assert page.locator("meter").count() == 2
    page.select_option("#seconds", "600")
    has_kernel_colour = """() => {
        const canvas = document.getElementById("timeline");
        const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
        return data.some((red, at) => at % 4 === 0 && Math.abs(red - 0x3b) < 9 && Math.abs(data[at + 2] - 0xd8) < 9);
    }"""
    page.wait_for_function(has_kernel_colour)
    daemon.close()
    expect(page.locator("#health")).to_have_text("unreachable")
    assert errors == []
    assert [url for url in requests if not url.startswith(daemon.address)] == []
