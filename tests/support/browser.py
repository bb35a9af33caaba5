"""What a visitor does on the console's pages. CONSOLE_SCREENSHOTS names a folder to fill."""

import os

from playwright.sync_api import expect


def sees(page, words, picture=None):
    expect(page.locator("main")).to_contain_text(words, use_inner_text=True)
    assert page.evaluate("window.hacked") is None
    assert page.locator("main script, main img").count() == 0
    if picture and (folder := os.environ.get("CONSOLE_SCREENSHOTS")):
        page.screenshot(path=f"{folder}/{picture}.png", full_page=True)


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).first.click()


def press(within, name):
    within.get_by_role("button", name=name, exact=True).first.click()


def fill(page, opener, **fields):
    """Opens a form, fills it in and returns it."""
    press(page, opener)
    form = page.locator(":popover-open")
    for name, text in fields.items():
        form.locator(f"[name={name}]").fill(text)
    return form


def submit(page, opener, *buttons, **fields):
    """Presses the buttons of a form in turn. The last one succeeds."""
    form = fill(page, opener, **fields)
    with page.expect_navigation():
        for button in buttons:
            press(form, button)
