"""The status page, in a headless Chromium that can reach only the daemon."""

import shutil

import pytest

from prover.service import Client
from tests.pipeline.support import PATIENCE, eventually
from tests.service.support import MIXED, MULTIPLIER, frozen

QUIET = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"
MARKUP = '<b id="bold">sector</b> & 7'
HAS_KERNEL_COLOUR = """() => {
    const canvas = document.getElementById("timeline");
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return data.some((red, at) => at % 4 === 0 && Math.abs(red - 0x3b) < 9 && Math.abs(data[at + 2] - 0xd8) < 9);
}"""

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH; install it with `apt install chromium`")
    with (
        playwright.sync_playwright() as driver,
        driver.chromium.launch(executable_path=chromium, args=QUIET.split()) as browser,
    ):
        expect.set_options(timeout=1000 * PATIENCE)
        yield browser


@pytest.fixture
def page(browser):
    def refuse(route):
        outside.append(route.request.url)
        route.abort()

    with browser.new_context(viewport={"width": 1200, "height": 900}) as context:
        page, outside, errors = context.new_page(), [], []
        page.set_default_timeout(1000 * PATIENCE)
        page.route(lambda url: not url.startswith("http://127.0.0.1:"), refuse)
        page.on("pageerror", errors.append)
        yield page
    assert outside == errors == []


def test_the_page_asks_for_the_token_and_follows_the_daemon(page, start_daemon, tmp_path):
    def log_in(token):
        page.fill("#token", token)
        page.click("#login button")

    (tmp_path / "token").write_text("sesame")
    daemon, health = start_daemon("--token-file", tmp_path / "token"), page.locator("#health")
    page.goto(daemon.address)
    expect(health).to_have_text("locked")
    log_in("sésame")
    expect(page.locator("#refusal")).to_have_text("That token is wrong.")
    with page.expect_request("**/v1/status*"):  # it polls on
        pass
    log_in("sesame")
    expect(health).to_have_text("serving")
    page.reload()
    expect(page.locator("#jobs")).to_contain_text("no job yet")
    expect(page.locator("#devices")).to_contain_text("0\xa0B of")
    expect(page.get_by_text("The gauges count keys and buffers")).to_be_visible()

    with Client(daemon.address, token="sesame") as client:
        with daemon.faults.on("hold"):
            job = client.submit("mixed", [MIXED.witness] * 4, priority="high", idempotency_key=MARKUP)
            expect(page.locator("#jobs tr").nth(1)).to_contain_text(f"{job}{MARKUP}mixedhighrunning0/4")
        client.wait(job)
    expect(page.locator("#jobs tr").nth(1)).to_contain_text("done4/4")
    assert page.locator("#bold").count() == 0
    expect(page.locator("#tiles")).to_contain_text("4proofs in the last minute")
    expect(page.locator("#tiles")).to_contain_text("srunning time")
    expect(page.locator("#keys tr", has_text="mixed")).to_contain_text("device")
    assert [meter.evaluate("meter => meter.value") > 0 for meter in page.locator("meter").all()] == [True, True]
    page.select_option("#seconds", "600")
    assert eventually(lambda: page.evaluate(HAS_KERNEL_COLOUR))

    with frozen(daemon):
        expect(health).to_have_text("unreachable")
    expect(health).to_have_text("serving")
    daemon.close()
    expect(page.locator("#age")).to_contain_text("No connection. The figures below are from")
    expect(page.locator("main")).to_have_class("stale")


@pytest.mark.parametrize("which", ["daemon", "cluster_daemon"])
def test_a_failure_stays_findable_also_on_a_narrow_screen(page, request, which, keys, tmp_path):
    daemon = request.getfixturevalue(which)
    (cut := tmp_path / "cut.wtns").write_bytes(MULTIPLIER.witness.read_bytes()[:-1])
    jobs = [daemon.client.submit("multiplier", cut if number == 3 else MULTIPLIER.witness) for number in range(30)]
    assert [daemon.client.job(job, PATIENCE)["state"] for job in jobs].count("done") == 29
    page.goto(daemon.address)
    failure = page.locator("#failed tbody", has_text=jobs[3])
    expect(failure).to_contain_text("is truncated")
    expect(page.locator("#jobs-count")).to_contain_text("There are more")
    expect(page.locator("#devices tbody")).to_contain_text("local" if which == "daemon" else "lasting")
    page.click("#older")
    expect(page.locator("#jobs tbody", has_text=jobs[3])).to_contain_text("failed")

    failure.locator("code").click()
    try:
        (keys / "cut.zkey").write_bytes(MIXED.key.read_bytes()[:1000])
        expect(page.locator("#keys tbody", has_text="cut")).to_contain_text("cut.zkey: is truncated")
    finally:
        (keys / "cut.zkey").unlink()
    assert daemon.client.job(page.evaluate("String(getSelection())"))["state"] == "failed"

    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert 0 < max(page.locator("tbody").evaluate_all("rows => rows.map((row) => row.offsetHeight)")) < 200
    for part in (*page.locator("meter").all(), failure.locator(".remark")):
        box = part.bounding_box()
        assert box["x"] + box["width"] <= 390


def test_the_api_is_described_without_the_internet(page, daemon):
    page.goto(f"{daemon.address}/docs")
    expect(page.locator(".opblock-summary-path", has_text="/v1/filecoin/jobs")).to_be_visible()
