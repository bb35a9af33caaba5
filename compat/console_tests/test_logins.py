"""The pages of a broker that needs a login."""

import base64
import contextlib
import re

from playwright.sync_api import expect
from support.browser import sees
from support.console import ConsoleProcess


def basic(user, password):
    return {"Authorization": f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}"}


def test_listeners_show_their_protection_and_a_lost_login_shows(browser):
    with (
        ConsoleProcess("--ephemeral", "--secure") as console,
        contextlib.closing(browser.new_context()) as context,
    ):
        lines = iter(console.process.stdout.readline, "")
        login = next(
            filter(None, (re.search('username="(.*?)" password="(.*?)"', it) for it in lines))
        )
        context.set_extra_http_headers(basic(*login.groups()))
        page = context.new_page()
        page.goto(f"{console.url}/brokers")
        sees(page, "SASL_SSL", "secure")
        sees(page, "No partitions yet")
        assert "PLAINTEXT" not in page.locator("main").inner_text()
        context.set_extra_http_headers(basic(login[1], "changed"))
        expect(page.locator("#stale")).to_contain_text("Your login no longer holds")
