"""The console in headless Chromium."""

import re
import shutil
import subprocess
import sys
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect, sync_playwright

from stream.runtime.outputs import json_records
from tests.support.cluster import Kafka
from tests.support.commands import until
from tests.support.streams import traffic
from tests.support.triage import HOSTILE, TOKEN, alert, console, put, worker

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or pytest.skip("`chromium` is not installed")
    with sync_playwright() as playwright:
        rules = "--host-resolver-rules=MAP *.test 127.0.0.1"
        yield playwright.chromium.launch(executable_path=path, args=[rules, "--no-proxy-server"])


@pytest.fixture
def page(browser):
    """A page, which must throw nothing and ask no other host for anything."""
    page, errors, asked = browser.new_page(), [], []
    page.set_default_timeout(60_000)
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: asked.append(request.url))
    yield page
    page.close()
    assert not errors
    assert all(re.match(r"http://(127\.0\.0\.1|\w+\.test):", url) for url in asked)


@pytest.fixture(scope="module")
def site(bootstrap):
    """A console that no test changes."""
    hostile = alert(HOSTILE[:50], HOSTILE, peers=[f"{HOSTILE}2", "x" * 5000], graph=HOSTILE)
    hostile.samples[0][HOSTILE] = HOSTILE
    alerts = alert(severity="critical"), alert("flood", "victim", role="dst"), hostile
    with closing(Kafka(bootstrap, "confluent")) as kafka:
        said = {"incident": hostile.id, "verdict": "benign", "by": HOSTILE, "note": HOSTILE}
        put(kafka, "feedback", said)
        with console(kafka, *alerts, mute=[HOSTILE]) as site:
            site.kafka = kafka
            yield site


@pytest.fixture
def other_site():
    class Blank(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(b"<body>Another site</body>")

    with ThreadingHTTPServer(("127.0.0.1", 0), Blank) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server.server_port
        server.shutdown()


@pytest.fixture
def demo():
    command = [sys.executable, "-m", "stream", "demo", "--http", "127.0.0.1:0", "--seconds", "200"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield next(line.split()[1] for line in process.stdout if line.startswith("Console:"))
        finally:
            process.terminate()
            process.communicate(timeout=60)


def test_an_analyst_triages_an_incident_of_the_demo(page, demo):
    page.goto(demo)
    scan = page.locator("a.row", has_text="Fan-out").filter(has_text="Critical").last
    node = scan.locator("b").inner_text()
    expect(page.locator("#health")).to_contain_text(re.compile(r"Scoring.*Warm-up done.*Lag \d"))
    expect(page.locator("path.curve.traffic")).to_have_attribute("d", re.compile("^M"))
    scan.click()
    expect(page.locator(".subgraph .main text")).to_have_text(node)
    assert page.locator(".subgraph .edge.odd").count() >= 20
    assert page.locator(".subgraph .edge.usual").count() >= 1
    expect(page.locator("section", has_text="Why it is odd")).to_contain_text(f"{node} contacted")

    page.get_by_role("button", name="Mark benign").click()
    expect(page.locator("dialog .scope")).to_contain_text(
        re.compile(rf"Fan-out.*{node}.*Up to \d+ odd edges")
    )
    expect(page.get_by_label("Mute for")).to_have_value("7d")
    page.get_by_label("Your name").fill("ops")
    page.get_by_label("Why").fill("inventory")
    page.get_by_role("button", name="Mute its repeats").click()
    expect(page.locator(".verdict")).to_contain_text("Benign, says ops: inventory")

    page.locator(".subgraph .main circle").last.click()
    expect(page.locator("h1")).to_have_text(node)
    expect(page.locator("section", has_text="Usual contacts")).to_contain_text("10.0.0.")
    expect(page.locator("a.row").first).to_contain_text("Benign")

    page.get_by_role("link", name="Mutes").click()
    expect(page.locator(".folding tbody tr")).to_contain_text(
        re.compile(f"{node}.*ops.*inventory.*7 days")
    )
    page.get_by_role("button", name="Undo").click()
    page.locator("dialog").get_by_role("button", name="Undo").click()
    expect(page.get_by_text("No active mutes")).to_be_visible()


def test_an_analyst_labels_cases_and_a_false_alarm(page, fast_kafka):
    def held(count):
        expect(page.locator(".tile").first).to_have_text(f"Labelled edges held{count}")

    fast_kafka.create()
    fast_kafka.send(json_records(edges := traffic(ordinary=6000, incidents=1).drop("id")))
    with worker(fast_kafka) as site:
        until(lambda: site.metric("events_total", outcome="scored") == len(edges))
        page.goto(f"{site.url}/#/labels")
        rows = page.locator("tbody tr")
        expect(rows).to_have_count(20)
        first = rows.first.inner_text()
        for row, answer in ((0, "Odd"), (1, "Normal"), (2, "Odd"), (2, "Odd")):
            button = rows.nth(row).get_by_role("button", name=answer)
            was = button.get_attribute("aria-pressed")
            button.click()
            expect(button).not_to_have_attribute("aria-pressed", was)
        until(lambda: site.metric("labels_total", outcome="used") == 4)
        held(2)
        assert rows.first.inner_text() == first
        page.get_by_role("button", name="Choose again").click()
        expect(rows.first).not_to_have_text(first, use_inner_text=True)

        page.get_by_role("link", name="Incidents").click()
        page.locator("a.row").first.click()
        page.get_by_role("button", name="Mark benign").click()
        page.get_by_label("Your name").fill("ops")
        page.get_by_label("It was a false alarm").check()
        page.get_by_role("button", name="Mute its repeats").click()
        expect(page.locator(".verdict")).to_contain_text("It labels 10 events as normal")
        until(lambda: site.metric("labels_total", outcome="used") == 14)


def test_the_list_is_live_and_works_by_keyboard(page, fast_kafka):
    with console(fast_kafka, alert()) as site:
        page.goto(site.url)
        names = page.locator("a.row b")
        expect(names).to_have_text(["scanner"])
        assert page.locator(".brand img").evaluate("logo => logo.decode().then(() => true)")
        put(fast_kafka, "alerts", alert("flood", "victim", role="dst", severity="critical"))
        expect(names).to_have_text(["victim", "scanner"])
        expect(page).to_have_title(re.compile(r"^\(2\)"))
        page.keyboard.press("/")
        page.keyboard.type("SCANN")
        expect(names).to_have_text(["scanner"])
        page.keyboard.press("Enter")
        page.keyboard.press("Enter")
        expect(page.locator(".subgraph .edge.odd")).to_have_count(12)
        expect(page.locator(".subgraph .edge.usual")).to_have_count(3)
        page.keyboard.press("c")
        page.keyboard.type("ops\n")
        expect(page.locator(".verdict")).to_contain_text("Confirmed, says ops")
        expect(page.locator("dialog")).to_have_count(0)
        page.keyboard.press("Escape")
        expect(page.get_by_label("Search by node")).to_have_value("SCANN")
        expect(page.locator("a.row")).to_contain_text("Confirmed")
    expect(page.locator("#notice")).to_contain_text("The worker does not answer")


def test_hostile_ids_stay_text_on_every_page_even_a_narrow_one(page, site):
    def check(selector):
        expect(page.locator(selector).first).to_contain_text("<img src=x onerror=")
        assert page.locator("main img, main script").count() == 0
        assert page.evaluate("window.hit") is None
        assert not {"\x1b", "\u202e"} & set(page.locator("body").text_content())
        assert page.evaluate("document.documentElement.scrollWidth") <= 390

    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(site.url)
    row = page.locator("a.row", has_text="<img")
    expect(row).to_be_visible()
    check("ol.rows")
    row.click()
    check(".subgraph")
    page.keyboard.press("b")
    check("dialog")
    page.keyboard.press("Escape")
    page.locator("table a.id").first.click()
    expect(page.locator(".tiles")).to_contain_text("Incidents1")  # the id survived its link
    check("h1")
    page.get_by_role("link", name="Mutes").click()
    check("tbody")


def test_the_token_is_asked_for_and_can_be_forgotten(page, site):
    with console(site.kafka, http="0.0.0.0:0", token=TOKEN) as guarded:
        page.goto(f"http://worker.test:{guarded.port}/#/incident?id=scan")
        page.get_by_label("Token").fill("not-the-token")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("did not accept")
        page.get_by_label("Token").fill(TOKEN)
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_contain_text("scanner sent 40 odd edges")
        assert not page.context.cookies()
        page.get_by_role("button", name="Sign out").click()
        expect(page.locator("h1")).to_have_text("Sign in")


MEDDLE = """async (url) => {
  const tried = (path, options) => fetch(url + path, options).then((r) => r.text(), () => "");
  const body = JSON.stringify({ incident: "scan", verdict: "benign" });
  const texts = [
    await tried("/api/incidents"),
    await tried("/api/incidents", { mode: "no-cors" }),
    await tried("/api/feedback", { method: "POST", body, mode: "no-cors" }),
    await tried("/api/feedback", {
      method: "POST", body, headers: { "Content-Type": "application/json" },
    }),
  ];
  const frame = Object.assign(document.createElement("iframe"), { src: url + "/" });
  await new Promise((onload) => document.body.append(Object.assign(frame, { onload })));
  return texts.join("");
}"""


@pytest.mark.parametrize("host", ["other.test", "127.0.0.1", "rebound"])
def test_another_site_can_neither_read_nor_post_nor_frame(page, site, other_site, host):
    if host == "rebound":  # its own name now leads to the console, so it is the same origin
        target = f"http://rebound.test:{site.port}"
        page.goto(f"{target}/healthz")
    else:
        target = site.url
        page.goto(f"http://{host}:{other_site}/")
    read = page.evaluate(MEDDLE, target)
    assert "scanner" not in read
    assert ("answers only to localhost" in read) == (host == "rebound")
    assert page.frames[1].locator(".brand").count() == 0
    assert "scan" not in [each["incident"] for each in site.kafka.output("feedback")]
