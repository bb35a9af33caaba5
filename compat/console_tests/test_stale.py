"""A page is current, or says that it is not."""

import json
import signal

from playwright.sync_api import expect
from support.browser import fill, sees


def says_stale(page, words):
    expect(page.locator("#stale")).to_contain_text(words)
    expect(page.locator("#stale")).to_be_in_viewport()


def test_pages_of_what_was_deleted_say_so(page, console):
    console.produce("orders", "a")
    console.submit("/group/reset?id=billing", topic="orders", confirmed="0-0")
    pages = page, page.context.new_page(), page.context.new_page()
    for each, path in zip(
        pages, ("/topics/orders/records", "/topics/orders", "/group?id=billing"), strict=True
    ):
        each.goto(path)
    console.call("reset")
    for each, name in zip(pages, ("orders", "orders", "billing"), strict=True):
        says_stale(each, name)
    console.produce("orders", "b")
    says_stale(page, "a new one has its name")


def test_a_suspended_broker_shows_also_far_down_the_page(page, console):
    console.submit("/topics", name="orders", partitions=40)
    page.goto("/brokers")
    page.locator("tr").last.scroll_into_view_if_needed()
    console.process.send_signal(signal.SIGSTOP)
    try:
        says_stale(page, "does not answer")
        expect(page.locator("main")).to_have_css("filter", "grayscale(1)")
    finally:
        console.process.send_signal(signal.SIGCONT)
    expect(page.locator("#stale")).to_be_hidden()


def test_a_selection_and_the_focus_stay_while_the_page_changes(page, console):
    console.submit("/topics", name="orders")
    page.reload()
    link = page.get_by_role("link", name="orders")
    link.focus()
    link.evaluate("link => getSelection().selectAllChildren(link)")
    for name in ("audit", "wages"):
        console.submit("/topics", name=name)
    sees(page, "wages")
    expect(page.locator("tbody a")).to_have_text(["audit", "orders", "wages"])
    expect(link).to_be_focused()
    assert page.evaluate("String(getSelection())") == "orders"


def test_an_open_form_stays_while_the_rows_around_it_change(page, console):
    def token(name):
        return json.dumps(name).encode().hex()

    for name in ("ann", "bob"):
        console.submit("/access/password", name=name, password="first")
    page.goto("/access")
    form = fill(page.locator("tr", has_text="bob"), "Set password", password="second")
    console.submit("/access/delete-user", token=token("ann"))
    expect(page.locator("#state tbody tr")).to_have_count(1)
    expect(form.locator("[name=password]")).to_have_value("second")
    console.submit("/access/delete-user", token=token("bob"))


def test_the_page_of_an_outage_recovers(page, console):
    for node_id in (1, 2, 3):
        console.call(f"brokers/{node_id}", action="stop")
    assert page.goto("/brokers").status == 503
    for node_id in (1, 2, 3):
        console.call(f"brokers/{node_id}", action="start")
    sees(page, "Listeners")
