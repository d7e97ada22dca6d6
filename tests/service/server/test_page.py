"""The status page, in a headless Chromium that can reach only the daemon."""

import datetime
import re
import shutil

import psutil
import pytest

from prover import filecoin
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
    daemon = start_daemon("--token-file", tmp_path / "token")
    health = page.locator("#health")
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
        prover = client.status()["devices"][0]["pid"]
    expect(page.locator("#jobs tr").nth(1)).to_contain_text("done4/4")
    assert page.locator("#bold").count() == 0
    expect(page.locator("#tiles")).to_contain_text("4proofs in the last minute")
    expect(page.locator("#tiles")).to_contain_text("srunning time")
    expect(page.locator("#keys tr", has_text="mixed")).to_contain_text("device")
    assert [meter.evaluate("meter => meter.value") > 0 for meter in page.locator("meter").all()] == [True, True]
    page.select_option("#seconds", "600")
    assert eventually(lambda: page.evaluate(HAS_KERNEL_COLOUR))

    with frozen(psutil.Process(prover)), daemon.limited({"process.supervisor._WORRY_SECONDS": 0.5}):
        expect(page.locator("#devices .silent")).to_be_visible()
        expect(health).to_have_text("impaired")
    page.route("**/v1/status*", lambda route: route.fulfill(status=502, body="<html>Bad Gateway</html>"))
    expect(page.locator("#age")).to_contain_text("The answer was 502")
    page.unroute("**/v1/status*")
    with frozen(daemon):
        expect(page.locator("#age")).to_contain_text("No answer in")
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
    expect(failure).to_contain_text("the witness is truncated")
    expect(page.locator("#jobs-count")).to_contain_text("There are more")
    expect(page.locator("#devices tbody")).to_contain_text("local" if which == "daemon" else "lasting")
    page.click("#older")
    expect(page.locator("#jobs tbody", has_text=jobs[3])).to_contain_text("failed")
    page.reload()
    expect(page.locator("#jobs-count")).to_contain_text("Page 2")

    failure.locator("code").click()
    try:
        (keys / "cut.zkey").write_bytes(MIXED.key.read_bytes()[:1000])
        expect(page.locator("#keys tbody", has_text="cut")).to_contain_text("cut.zkey: is truncated")
        expect(page.locator("#health")).to_have_text("impaired")
        expect(page.locator("#problems")).to_contain_text("cut.zkey: is truncated")
        expect(page.locator("#problems")).to_be_in_viewport()
    finally:
        (keys / "cut.zkey").unlink()
    assert daemon.client.job(page.evaluate("String(getSelection())"))["state"] == "failed"

    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert 0 < max(page.locator("tbody").evaluate_all("rows => rows.map((row) => row.offsetHeight)")) < 250
    for part in (*page.locator("meter").all(), failure.locator(".remark")):
        box = part.bounding_box()
        assert box["x"] + box["width"] <= 390


def test_the_job_that_failed_last_is_on_top(page, daemon, tmp_path):
    (cut := tmp_path / "cut.wtns").write_bytes(MULTIPLIER.witness.read_bytes()[:-1])
    with daemon.faults.on("hold"):
        daemon.client.submit("mixed", MIXED.witness)
        low = daemon.client.submit("mimc", cut, priority="low")
        for _ in range(5):
            daemon.client.submit("multiplier", cut, priority="high")
    assert daemon.client.job(low, PATIENCE)["state"] == "failed"
    page.goto(daemon.address)
    expect(page.locator("#failed tbody").first).to_contain_text(low)


def test_a_row_tells_its_job_apart_and_a_search_finds_it(page, daemon):
    statement, vanilla = filecoin.fabricate(filecoin.Shape("window", 2048), sectors=6)
    own_hex, long_name = "0123456789abcdef" * 2, "W" * 255
    jobs = [daemon.client.submit_filecoin(statement, vanilla[::-1], idempotency_key=own_hex)]
    jobs += [daemon.client.submit("mixed", MIXED.witness, idempotency_key=name) for name in (long_name, None)]
    timings = [daemon.client.job(job, PATIENCE)["timings"] for job in jobs]
    page.goto(daemon.address)
    named, _, unnamed = (page.locator("#jobs tbody", has_text=job) for job in jobs)
    sectors = ", ".join(str(number) for number, _ in statement.sectors[:4])
    expect(named).to_contain_text(f"{own_hex}WindowPoSt 2k, f01000sectors {sectors} and 2 more")
    expect(unnamed).to_contain_text(f"{jobs[2]}mixednormal")
    shown = [datetime.datetime.fromisoformat(time.get_attribute("datetime")) for time in named.locator("time").all()]
    assert [time.timestamp() for time in shown] == pytest.approx(
        [timings[0]["accepted"], timings[0]["finished"]], abs=0.01
    )
    expect(page.locator("#warnings")).to_contain_text("not mainnet's")

    page.set_viewport_size({"width": 901, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 901
    for scheme, background in (("light", (255, 255, 255)), ("dark", (18, 18, 18))):
        page.emulate_media(color_scheme=scheme)
        colours = page.locator("span, p, th").evaluate_all("all => all.map((each) => getComputedStyle(each).color)")
        assert min(contrast(map(int, re.findall(r"\d+", colour)), background) for colour in colours) >= 4.5

    for text, job in ((jobs[2][5:20], jobs[2]), ("9ABCDEF0", jobs[0])):
        page.fill("#search", text)
        expect(page.locator("#jobs code")).to_have_text([job])
    page.select_option("#key", "wpost-2k")
    page.reload()
    expect(page.locator("#jobs code")).to_have_text([jobs[0]])
    assert [page.input_value(f"#{name}") for name in ("search", "key")] == ["9ABCDEF0", "wpost-2k"]


def contrast(*colours):
    """As WCAG 2 defines it."""

    def luminance(colour):
        linear = [x / 3294.6 if x <= 10 else ((x / 255 + 0.055) / 1.055) ** 2.4 for x in colour]
        return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]

    darker, lighter = sorted(map(luminance, colours))
    return (lighter + 0.05) / (darker + 0.05)


def test_the_api_is_described_without_the_internet(page, daemon):
    page.goto(f"{daemon.address}/docs")
    expect(page.locator(".opblock-summary-path", has_text="/v1/filecoin/jobs")).to_be_visible()
