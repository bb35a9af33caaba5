"""The pages of subjects, versions and differences."""

from urllib.parse import urlencode

from support.console import HOSTILE, ConsoleProcess
from support.registry import OPTIONAL, TEXT, Registry, record, reference


def test_subjects_their_versions_and_what_changed():
    with ConsoleProcess("--ephemeral", "--registry-port", 0, "--topic", "orders") as console:
        registry = Registry(console.process.stdout.readline().split()[-1])
        assert "has not been used yet" in console.get("/schemas").text
        assert console.get("/subject?name=orders-value").status == 404
        assert "_schemas" not in console.get("/brokers").text
        registry.register(HOSTILE, record("Address", street=TEXT | {"doc": HOSTILE}))
        to_address = [reference("Address", HOSTILE)]
        for extra in ({}, {"note": OPTIONAL}, {"coupon": OPTIONAL}):
            order = record(home={"type": "Address"}, **extra)
            registry.register("orders-value", order, references=to_address)
        registry.delete("/subjects/orders-value/versions/2")

        assert "orders-value AVRO 3 4" in console.get("/schemas").text
        assert "orders-value" not in console.get("/schemas?q=script").text
        page = console.get("/subject?name=orders-value")
        assert "From version 2 to 3" in page.text and "2 (deleted)" in page.text
        assert '- "name": "note", + "name": "coupon",' in page.text
        assert 'href="/topics/orders"' in page.body
        page = console.get("/subject?name=orders-value&version=3&against=1")
        assert '+ "name": "coupon",' in page.text and "note" not in page.text
        assert "From version" not in console.get("/subject?name=orders-value&version=1").text
        for path in (
            "/schemas",
            "/subject?name=orders-value",
            f"/subject?{urlencode({'name': HOSTILE})}",
        ):
            page = console.get(path)
            assert HOSTILE in page.text and "<script>window" not in page.body
        statuses = {"name=absent": 404, "name=orders-value&version=9": 404}
        statuses["name=orders-value&against=x"] = 400
        assert {query: console.get(f"/subject?{query}").status for query in statuses} == statuses
        assert console.log() == ""
