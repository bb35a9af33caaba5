"""A walk through every page of the console, in Chromium."""

from playwright.sync_api import expect
from support.browser import fill, follow, press, sees, submit
from support.console import HOSTILE


def test_a_topic_from_its_creation_to_its_deletion(page, console):
    sees(page, "No topics yet", "empty-overview")
    follow(page, "Brokers")
    sees(page, "Listeners")
    follow(page, "Clients")
    sees(page, "No client has been sent an error", "empty-clients")
    follow(page, "Overview")
    submit(page, "New topic", "Create", name="orders", partitions="2")
    sees(page, "No group reads this topic", "empty-topic")
    follow(page, "Records")
    sees(page, "No records here", "empty-records")
    submit(page, "Send a record", "Send", key="tea", value='{"a":{"b":1}}', headers="from=test")
    page.locator("summary").click()
    assert page.locator("pre").nth(1).inner_text() == '{\n  "a": {\n    "b": 1\n  }\n}'

    press(page, "Live tail: off")
    console.produce("orders", [HOSTILE, b"\xff\x00"], key=HOSTILE, headers={HOSTILE: HOSTILE})
    expect(page.locator(".record")).to_have_count(3)
    page.locator("summary").nth(1).click()
    sees(page, HOSTILE, "records")
    page.get_by_label("Search").fill(HOSTILE)
    page.get_by_role("button", name="Search").click()
    expect(page.locator(".record")).to_have_count(2)
    sees(page, "Read up to the start")

    follow(page, "Details")
    submit(page, "Delete topic", "Delete for good", confirm="orders")
    sees(page, "No topics yet")
    press(fill(page, "New topic", name=HOSTILE), "Create")
    expect(page.locator(":popover-open #refusal")).to_be_visible()
    sees(page, "New topic", "refusal")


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
    submit(page, "Reset offsets", "Preview", "Reset", to="1")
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
