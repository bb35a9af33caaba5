"""Every page and action of the console, in Chromium. CONSOLE_SCREENSHOTS names a folder to fill."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from support.console import HOSTILE, ConsoleProcess

# Playwright adds a new profile, and --no-sandbox, by itself.
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium")
    assert path, "These tests need chromium on PATH."
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@pytest.fixture(scope="module")
def console():
    with ConsoleProcess("--ephemeral", "--brokers", 3) as console:
        yield console
        assert "Traceback" not in console.log()


@pytest.fixture
def page(browser, console):
    """Fails if a script fails, the policy blocks anything, or another host is asked."""
    console.call("reset")
    page = browser.new_page(base_url=console.url, viewport={"width": 1200, "height": 720})
    problems = []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda line: "Security Policy" in line.text and problems.append(line.text))
    page.on("request", lambda it: it.url.startswith(console.url) or problems.append(it.url))
    page.goto("/")
    yield page
    page.close()
    assert not problems


def sees(page, words, picture=None):
    expect(page.locator("main")).to_contain_text(words, use_inner_text=True)
    assert page.evaluate("window.hacked") is None
    assert page.locator("main script, main img").count() == 0
    if picture and (folder := os.environ.get("CONSOLE_SCREENSHOTS")):
        page.screenshot(path=f"{folder}/{picture}.png", full_page=True)


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).first.click()


def submit(page, opener, button, **fields):
    page.get_by_role("button", name=opener, exact=True).click()
    form = page.locator(":popover-open")
    for name, text in fields.items():
        form.locator(f"[name={name}]").fill(text)
    with page.expect_navigation():
        form.get_by_role("button", name=button).click()


def test_a_topic_from_its_creation_to_its_deletion(page, console):
    sees(page, "No topics yet", "empty-overview")
    follow(page, "Brokers")
    sees(page, "No partitions yet", "empty-brokers")
    follow(page, "Clients")
    sees(page, "No client has been sent an error", "empty-clients")
    follow(page, "Overview")
    submit(page, "New topic", "Create", name="orders", partitions="2")
    sees(page, "No group reads this topic", "empty-topic")
    follow(page, "Records")
    sees(page, "No records here yet", "empty-records")
    submit(page, "Send a record", "Send", key="tea", value='{"a":{"b":1}}', headers="from=test")
    page.locator("summary").click()
    assert page.locator("pre").nth(1).inner_text() == '{\n  "a": {\n    "b": 1\n  }\n}'

    page.get_by_role("button", name="Live tail").click()
    console.produce("orders", [HOSTILE, b"\xff\x00"], key=HOSTILE, headers={HOSTILE: HOSTILE})
    expect(page.locator(".record")).to_have_count(3)
    page.locator("summary").nth(1).click()
    sees(page, HOSTILE, "records")
    page.get_by_label("Search").fill(HOSTILE)
    page.get_by_role("button", name="Search").click()
    expect(page.locator(".record")).to_have_count(2)
    sees(page, "Looked at 3, up to the end")

    follow(page, "Details")
    submit(page, "Delete topic", "Delete for good", confirm="orders")
    sees(page, "No topics yet")
    submit(page, "New topic", "Create", name=HOSTILE)
    sees(page, "That did not work", "refusal")


def test_a_group_is_explained_and_reset(page, console):
    console.submit("/topics", name="orders", replicas=3)
    console.produce("orders", "abc")
    with (
        console.consumer(HOSTILE, "orders", HOSTILE) as first,
        console.consumer(HOSTILE, "orders", "spare") as second,
        console.consumer("audit", "ordres", "auditor") as third,
    ):
        console.wait_for("/", "more members than partitions", first, second, third)
        console.wait_for("/metrics", "klamm_group_lag{", first, second, third)
        sees(page, "Did you mean “orders”?", "overview")  # The page has refreshed itself.
        follow(page, "Clients")
        sees(page, HOSTILE, "clients")
        follow(page, "Brokers")
        follow(page, "orders")
        sees(page, HOSTILE, "topic")
        follow(page, HOSTILE)
        sees(page, "joined", "group")
    submit(page, "Reset offsets", "Reset", to="1")
    expect(page.locator("#lists tbody tr").first.locator("td")).to_have_text(
        ["orders", "0", "", "1", "3", "2"]
    )
    console.call("brokers/3", action="stop")
    page.emulate_media(color_scheme="dark")
    follow(page, "Brokers")
    sees(page, "3 behind", "brokers")


def test_a_group_with_no_members_or_offsets(page, console):
    console.submit("/topics", name="orders")
    with console.consumer("idle", "orders") as consumer:
        console.wait_for("/group?id=idle", "Stable", consumer)
    console.wait_for("/group?id=idle", "No consumer is in this group now")
    page.goto("/group?id=idle")
    sees(page, "It has neither partitions nor offsets", "empty-group")
