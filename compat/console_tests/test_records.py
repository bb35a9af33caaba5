"""The records page tells the truth, and does the daily work."""

import json
import time

from playwright.sync_api import expect
from support.browser import follow, press, sees, submit

RECORDS = "/topics/orders/records"


def write(console, rows, partitions=1):
    """Each row holds the arguments of one `produce`."""
    console.submit("/topics", name="orders", partitions=partitions)
    producer = console.producer()
    for row in rows:
        producer.produce("orders", **row)
    assert producer.flush(60) == 0


def values(page):
    return page.locator(".record .value code").all_inner_texts()


def turn(page, name):
    with page.expect_navigation():
        follow(page, name)
    return values(page)


def search(page, **fields):
    page.goto(RECORDS)
    for name, text in fields.items():
        page.locator(f"form:not([popover]) [name={name}]").fill(text)
    with page.expect_navigation():
        press(page, "Search")
    return values(page)


def downloaded(page, name):
    with page.expect_download() as download:
        follow(page, name)
    return download.value.path().read_bytes()


def test_a_search_goes_on_by_itself_and_can_be_stopped(page, console):
    write(console, ({"value": f'{{"n":{n}}}'} for n in range(100_000)))
    address = f"{RECORDS}?order=oldest&q=%22n%22:+99990"
    # A quota makes it slow, however fast the machine is.
    with console.quota("consumer_byte_rate", 1, user="ANONYMOUS"):
        page.goto(address)
        sees(page, "Searching:", "searching")
        assert "No record matches" not in page.locator("main").inner_text()
    expect(page.locator(".record .value")).to_have_text(['{"n": 99990}'])
    sees(page, "Read up to the end")

    with console.quota("consumer_byte_rate", 1, client_id=None):
        page.goto(address)
        press(page, "Stop")
        expect(page.locator("#progress")).to_be_hidden()
        sees(page, "The search is unfinished")
    follow(page, "Continue")
    expect(page.locator(".record .value")).to_have_text(['{"n": 99990}'])


def test_text_is_found_as_it_is_shown_and_filters_narrow(page, console):
    first = {"value": rb'{"a":1,"who":{"name":"Jos\u00e9"}}', "key": "k1", "partition": 0}
    write(
        console,
        [first, {"value": '{"a":2}', "key": "k10", "headers": {"h": "v"}, "partition": 1}],
        2,
    )
    for fields in ({"q": ' "a": 1 '}, {"q": "josé"}, {"key": "k1"}, {"field": "who.name=José"}):
        assert search(page, **fields) == ['{"a": 1, "who": {"name": "José"}}'], fields
    for fields in ({"header": "h=v"}, {"partition": "1"}):
        assert search(page, **fields) == ['{"a": 2}'], fields
    assert search(page, q="absent") == []
    sees(page, "No record matches.")
    search(page, q="josé", **{"from": "1"})
    sees(page, "No record matches in this range.")
    search(page, q="josé", **{"from": "yesterday"})
    sees(page, "'yesterday' is not one of", "refused")
    expect(page.locator("[name=q]")).to_have_value("josé")


def test_pages_go_both_ways_in_one_order_also_from_a_hit(page, console):
    names = [f"n{n:03}" for n in range(160)]
    rows = [{"value": v, "partition": n % 3, "timestamp": 1000 + n} for n, v in enumerate(names)]
    write(console, rows, 3)
    page.goto(RECORDS)
    assert values(page) == names[:109:-1]
    assert turn(page, "Older") == names[109:59:-1]
    assert turn(page, "Newer") == names[:109:-1]
    assert turn(page, "Oldest") == names[:50]
    assert turn(page, "Newer") == names[50:100]
    assert search(page, q="n070") == ["n070"]
    page.locator("summary").click()
    assert turn(page, "Show in its place") == names[70:120]
    assert turn(page, "Older") == names[20:70]


def test_the_latest_records_are_the_latest(page, console):
    quiet = [{"value": "quiet", "partition": n, "timestamp": 1000} for n in range(50)]
    write(console, quiet + [{"value": f"busy {n}", "partition": 7} for n in range(200)], 50)
    page.goto(RECORDS)
    assert values(page) == [f"busy {n}" for n in range(199, 149, -1)]

    console.produce("orders", ["slow clock"], partition=7, timestamp=5)
    page.reload()
    expect(page.locator(".record .value").first).to_have_text("clocks differ slow clock")

    console.produce("orders", [f"{n} {'x' * 900_000}" for n in range(45)], partition=7)
    page.reload()
    assert [text.split()[0] for text in values(page)[:3]] == ["44", "43", "42"]


def test_a_wrong_clock_hides_no_partition_without_a_word(page, console):
    ahead = int(time.time() * 1000) + 600_000
    write(console, [{"value": f"n{n}", "partition": 0, "timestamp": ahead} for n in range(60)], 3)
    page.goto(RECORDS)
    expect(page.locator("#unshown")).to_have_count(0)

    producer = console.producer(**{"transactional.id": "late"})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce("orders", "written last", partition=2)
    producer.commit_transaction()
    page.reload()
    sees(page, "This page has nothing of partition 2,", "clocks")
    assert turn(page, "Show the last record of each partition") == ["written last", "n59"]


def test_a_long_tail_drops_its_oldest_records_and_leads_to_them(page, console):
    write(console, [{"value": "first"}])
    page.goto(RECORDS)
    press(page, "Live tail: off")
    for start in range(0, 1200, 300):
        console.produce("orders", map(str, range(start, start + 300)))
        expect(page.locator(".record .value").first).to_have_text(str(start + 299))
    kept = values(page)
    assert 700 < len(kept) <= 1000
    assert kept + turn(page, "Older") == [str(1199 - n) for n in range(len(kept) + 50)]


def test_the_tail_says_that_a_partition_has_no_leader(page, console):
    console.submit("/topics", name="orders", partitions=3, replicas=1)
    page.goto(RECORDS)
    press(page, "Live tail: off")
    console.call("brokers/3", action="stop")
    sees(page, "Partitions with no leader are left out")
    console.call("brokers/3", action="start")
    expect(page.locator("#leaderless .finding")).to_have_count(0)


def test_a_download_that_cannot_be_finished_fails(page, console):
    write(console, ({"value": f"{n:1000}"} for n in range(2000)))
    page.goto(RECORDS)
    # It waits after its first records. The quotas of other tests are still overdrawn.
    with console.quota("consumer_byte_rate", 1, user="ANONYMOUS", client_id=None):
        with page.expect_download() as download:
            follow(page, "Download the records")
        assert console.submit("/topics/orders/delete", confirm="orders").status == 303
    assert download.value.failure()


def test_a_page_that_breaks_off_says_so(page, console):
    write(console, [{"value": "first"}])
    notice = "getComputedStyle(document.querySelector('.records'), '::after').content"
    page.goto(RECORDS)
    assert page.evaluate(notice) == "none"
    begun = console.get(RECORDS).body.partition('<div id="ending"')[0]
    page.route(f"**{RECORDS}", lambda route: route.fulfill(body=begun, content_type="text/html"))
    page.goto(RECORDS)
    assert "This page is not complete" in page.evaluate(notice)


def test_the_tail_loses_nothing_or_says_how_much(page, console):
    write(console, [{"value": "first"}])
    page.goto(RECORDS)
    press(page, "Live tail: off")
    page.locator("summary").click()
    expect(page.locator("#tail")).to_have_text("Live tail: held")
    console.produce("orders", map(str, range(150)))
    assert values(page) == ["first"]
    page.locator("summary").click()
    expect(page.locator(".record")).to_have_count(151)

    press(page, "Live tail: on")
    console.produce("orders", map(str, range(150, 1150)))
    press(page, "Live tail: off")
    sees(page, "700 offsets came too fast")
    expect(page.locator(".record")).to_have_count(451)
    assert turn(page, "Read them")[0] == "849"


def test_aborted_and_open_transactions_are_marked(page, console):
    write(console, [])
    producer = console.producer(**{"transactional.id": "checkout"})
    producer.init_transactions()
    for value, end in (("kept", "commit"), ("dropped", "abort"), ("open", None)):
        producer.begin_transaction()
        producer.produce("orders", value)
        producer.flush()
        if end:
            getattr(producer, f"{end}_transaction")()
    page.goto(RECORDS)
    shown = ["outcome unknown open", "aborted dropped", "kept"]
    expect(page.locator(".record .value")).to_have_text(shown)
    lines = map(json.loads, downloaded(page, "Download the records").splitlines())
    saved = [(line["value"], line.get("transaction")) for line in lines]
    assert saved == [("kept", None), ("open", "unknown")]
    page.goto(f"{RECORDS}?committed=on")
    assert values(page) == ["kept"]
    producer.abort_transaction()


def test_a_copied_time_finds_its_record_and_a_reset_shows_its_effect(page, console):
    """The broker's own zone is not UTC."""
    now = int(time.time() * 1000)
    write(console, [{"value": f"n{n}", "timestamp": now - 3000 + n} for n in range(3)])
    console.submit("/group/reset?id=billing", topic="orders", confirmed="0-3")
    page.goto(RECORDS)
    copied = page.locator("summary .soft").nth(2).inner_text()
    assert search(page, **{"from": copied}) == ["n1", "n2"]
    assert search(page, **{"from": "end"}) == []
    sees(page, "No records in this range. The topic has older ones.")

    page.goto("/group?id=billing")
    press(page, "Reset offsets")
    page.locator("#reset [name=to]").fill(copied)
    page.get_by_role("button", name="Preview").dblclick()
    expect(page.locator("#preview td")).to_have_text(["0", "3", "1", "reads 2 again"])
    sees(page, "New offset", "reset")
    assert "orders 0 3 3 0" in console.get("/group?id=billing").text
    with page.expect_navigation():
        press(page, "Reset")
    assert "orders 0 1 3 2" in console.get("/group?id=billing").text


def test_a_whole_record_is_copied_downloaded_and_sent_again(page, console):
    long, binary = "é" * 20_000, b"\xff\x00PNG"
    trace = "at a line\n" * 50 + "the cause"
    rows = [{"key": "gone"}, {"value": long, "headers": {"trace": trace}}]
    rows.append({"value": binary, "headers": [("h", b"\xfe")]})
    write(console, rows)
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto(RECORDS)
    expect(page.locator(".record .value .tag")).to_have_text(["binary", "tombstone"])
    page.locator("summary").nth(1).click()
    sees(page, "the cause")
    press(page, "Copy value")
    expect(page.locator("#notice")).to_have_text("Copied.")
    assert page.evaluate("navigator.clipboard.readText()") == long

    page.locator("summary").first.click()
    sees(page, "0000 ff 00 50 4e 47", "binary")
    assert downloaded(page, "Download the value") == binary
    line = json.loads(downloaded(page, "Download record"))
    assert line["headers"] == [["h", {"base64": "/g=="}]]
    submit(page, "Send again", "Send")
    search(page, header="h")
    lines = map(json.loads, downloaded(page, "Download the matches").splitlines())
    assert [(it["offset"], it["value"], it["headers"]) for it in lines] == [
        (offset, line["value"], line["headers"]) for offset in (2, 3)
    ]
