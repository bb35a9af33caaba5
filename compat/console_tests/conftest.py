"""One browser and one cluster for all the tests."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from support.console import ConsoleProcess
from support.process import clean_environment

# Playwright adds a new profile, and --no-sandbox, by itself.
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="session")
def browser():
    path = shutil.which("chromium")
    assert path, "These tests need chromium on PATH."
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@pytest.fixture(scope="session")
def console():
    environment = clean_environment() | {"TZ": "EST5"}  # The pages must not depend on it.
    with ConsoleProcess("--ephemeral", "--brokers", 3, env=environment) as console:
        yield console
        assert "Traceback" not in console.log()


@pytest.fixture
def page(browser, console):
    """Fails if a script fails, the policy blocks anything, or another host is asked."""
    console.call("reset")
    context = browser.new_context(base_url=console.url, viewport={"width": 1200, "height": 720})
    page = context.new_page()
    problems = []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda line: "Security Policy" in line.text and problems.append(line.text))
    page.on("request", lambda it: it.url.startswith(console.url) or problems.append(it.url))
    page.goto("/")
    yield page
    context.close()
    assert not problems
