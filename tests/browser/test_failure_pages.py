"""Follows links to stored failures in Chromium. Screenshots are written to build/screenshots."""

import contextlib
import json
import os
import re
import subprocess
import urllib.parse
import zipfile
from pathlib import Path

import pytest
from fixtures import find_tool, get_free_address, is_listening, start_process, wait_until
from playwright.sync_api import expect, sync_playwright
from servers import BUILD, ROOT
from stores import STORE_TOKEN, fetch_url, start_store_server
from test_monitoring import DASHBOARD, PrometheusClient, write_prometheus_config
from verifyop import Device

MARKUP = '"><img src=x onerror=alert(1)> & <b>50% + #1</b>'
SCREENS = {
    "desktop": {"viewport": {"width": 1200, "height": 800}},
    "phone": {"viewport": {"width": 360, "height": 740}, "is_mobile": True},
}


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_tool("chromium"))


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with start_store_server() as server:
        yield server


@contextlib.contextmanager
def open_page(browser, password=STORE_TOKEN, screen="desktop"):
    """Yields a page that answers the browser's login prompt with `password`."""
    credentials = {"username": "", "password": password}
    with browser.new_context(http_credentials=credentials, **SCREENS[screen]) as context:
        page, errors = context.new_page(), []
        page.on("dialog", errors.append)
        page.on("pageerror", errors.append)
        yield page
        assert not errors


def run_check(store, *arguments):
    command = [BUILD / "bin/verifyop", "check", "--json", "--server", store.address, *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False).stdout


def check_layout(page, name):
    page.screenshot(path=BUILD / "screenshots" / f"{name}.png", full_page=True)
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


@pytest.mark.parametrize("screen", SCREENS)
def test_list_is_filtered_and_leads_to_the_report(browser, store, screen):
    run_check(store, ROOT / "examples/cases")
    store.check_wrong_neg(device=Device(MARKUP, runtime="x" * 200))
    with open_page(browser, screen=screen) as page:
        page.goto(store.list_url)
        check_layout(page, f"list-{screen}")
        page.locator("[name=device]").select_option(MARKUP)
        page.get_by_role("button", name="Filter").click()
        expect(page.locator(".case")).to_have_count(1)
        page.locator(".case").click()
        expect(page.locator(".subject")).to_contain_text(MARKUP)
        check_layout(page, f"markup-{screen}")

        page.get_by_role("link", name="All stored failures").click()
        page.get_by_label("Finding").select_option("ATTRIBUTE")
        page.get_by_role("button", name="Filter").click()
        page.get_by_role("link", name="qnn-gpu").click()
        expect(page.locator(".finding").first).to_contain_text("strides")
        expect(page.locator("figure").first).to_be_visible()
        check_layout(page, f"case-{screen}")


def test_next_page_keeps_the_filter(browser, store):
    store.check_wrong_neg(device=Device("other"))
    for seed in range(52):
        store.check_wrong_neg(seed, device=Device(MARKUP))
    with open_page(browser) as page:
        page.goto(f"{store.list_url}?{urllib.parse.urlencode({'device': MARKUP})}")
        page.get_by_role("button", name="Older").click()
        expect(page.locator(".case")).to_have_count(2)


def test_wrong_password_shows_no_case(browser, store):
    url = store.check_wrong_neg().reply.failure_url
    with open_page(browser, password=STORE_TOKEN[::-1]) as page:
        assert page.goto(url).status == 401
        expect(page.locator("body")).to_contain_text("give it as the password")


def send_kotlin_failure(store, device):
    """Returns the message of the assertion that fails."""
    prefix = ROOT / ".cache/kotlin"
    environment = os.environ | {"CONDA_PREFIX": str(prefix), "JAVA_HOME": str(prefix / "lib/jvm")}
    sources = [ROOT / "client/kotlin/src/main", Path(__file__).with_name("SendFailure.kt")]
    subprocess.run(
        [prefix / "bin/kotlinc", *sources, "-d", "test.jar"],
        env=environment,
        check=True,
    )
    classpath = f"test.jar:{prefix}/libexec/kotlin/lib/kotlin-stdlib.jar"
    command = [prefix / "lib/jvm/bin/java", "-cp", classpath, "SendFailureKt"]
    return subprocess.check_output([*command, f"http://{store.http_address}", device], text=True)


def get_dashboard_link(prometheus, panel_title, device):
    """Substitutes the row of `device` into the panel's data link, as Grafana does."""
    (panel,) = (panel for panel in DASHBOARD["panels"] if panel["title"] == panel_title)
    (link,) = (
        setting["value"][0]
        for override in panel["fieldConfig"]["overrides"]
        for setting in override["properties"]
        if setting["id"] == "links"
    )
    (variable,) = (x for x in DASHBOARD["templating"]["list"] if x["name"] == "failures_url")
    (list_url,) = prometheus.query(
        *re.match(r"label_values\((.+), (\w+)", variable["query"]).groups()
    )
    rows = prometheus.query_rows(panel["targets"][0]["expr"])
    (labels,) = (row["metric"] for row in rows if row["metric"]["device"] == device)
    url = link["url"].replace("${failures_url:raw}", list_url).replace("${purpose}", "test")
    return re.sub(
        r"\$\{__data\.fields\.(\w+):percentencode\}",
        lambda match: urllib.parse.quote(labels.get(match[1], ""), safe=""),
        url,
    )


def get_alert_link(prometheus, device):
    alerts = json.loads(fetch_url(f"http://{prometheus.address}/api/v1/alerts", {})[2])
    (alert,) = (x for x in alerts["data"]["alerts"] if x["labels"].get("device") == device)
    return alert["annotations"]["summary"].split()[-1]


def test_kotlin_failure_is_reached_from_its_links_downloaded_and_replayed(browser, store):
    device = "Pixel 9 & Co+ #2"
    case_url = send_kotlin_failure(store, device).split()[-1]
    store.check_wrong_neg(device=Device("other"))
    prometheus = PrometheusClient(get_free_address())
    write_prometheus_config(Path("prometheus"), store.metrics_address)
    with start_process(
        "prometheus", f"--web.listen-address={prometheus.address}", cwd="prometheus"
    ):
        wait_until(lambda: is_listening(prometheus.address))
        wait_until(lambda: device in prometheus.query("ALERTS", "device"))
        links = [get_dashboard_link(prometheus, x, device) for x in ("Faults", "Failure rate")]
        links.append(get_alert_link(prometheus, device))

    with open_page(browser) as page:
        for link in links:
            page.goto("about:blank")
            page.set_content("<a>Cases</a>")
            page.locator("a").evaluate("(anchor, url) => anchor.href = url", link)
            page.get_by_role("link").click()
            expect(page.locator(".case")).to_have_count(1)
            page.locator(".case").click()
            expect(page).to_have_url(case_url)
        with page.expect_download() as download:
            page.get_by_role("link", name="Download the case").click()
        zipfile.ZipFile(download.value.path()).extractall()
        finding_text = page.locator(".finding").first.inner_text()
        directory = page.locator("pre").inner_text().split()[-1]
    replayed = json.loads(run_check(store, directory))
    assert (replayed["verdict"], replayed["device"]["model"]) == ("MISMATCH", device)
    assert replayed["findings"][0]["summary"] in finding_text
