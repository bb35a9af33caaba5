"""What a search or a filter finds. Ruling out a batch by its bytes must never lose a match."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from klamm.broker.console.records.filters import Filter
from klamm.broker.console.records.showing import content
from klamm.protocol.records import Record, build_batch

ORDER = (
    rb'{"a":1,"who":{"name":"Jos\u00e9 \ud83d\ude00","url":"a\/b"},'
    rb'"tags":["x",{"n":12}],"q":"\"x\""}'
)
RECORD = Record(b"order-1", ORDER, [("trace", b"abc"), ("raw", b"\xff\x00")])


def finds(record, **asked):
    wanted = Filter(asked)
    return wanted.may_match_in(build_batch([record], 0)) and wanted.matches(record)


@pytest.mark.parametrize(
    ("name", "found", "missed"),
    [
        ("q", ['"a": 1', " JOSÉ 😀 ", r"Jos\u00e9", "a/b", "TRACE", r"\xff\x00"], ['"a": 2', ".*"]),
        ("key", ["order-1", " order-1 "], ["order", "ORDER-1"]),
        ("header", ["trace", "trace=abc", "trace = abc"], ["abc", "trace=ab", "raw=abc"]),
        ("field", ["a=1", "who.name=José 😀", 'who.url="a/b"', "$.who"], ["a=12", "name", "a.b"]),
        (
            "field",
            ["tags.0=x", "tags.1.n=12", 'tags.1={"n": 12}', 'q="x"'],
            ["tags.1.n=1", "tags.5"],
        ),
    ],
)
def test_each_condition(name, found, missed):
    assert [text for text in found + missed if finds(RECORD, **{name: text})] == found


@pytest.mark.parametrize(
    ("stored", "shown"),
    [(b'{"id":1}', '{"id": 1}'), (b"\0\0\xff", r"\x00\x00\xff"), (b"two\n lines", "two lines")],
)
def test_what_is_copied_from_a_row_finds_it(stored, shown):
    record = Record(stored, None, [("h", stored)])
    assert (
        finds(record, key=shown) and finds(record, header=f"h={shown}") and finds(record, q=shown)
    )
    assert not finds(Record(stored + b"!", None), key=shown)


def test_a_space_that_json_does_not_know_is_looked_for():
    assert finds(Record(None, "Prix\xa0: 5".encode()), q="prix\xa0: 5")


def test_every_condition_must_hold():
    assert finds(RECORD, key="order-1", q="josé", field="a=1")
    assert not finds(RECORD, key="order-1", q="josé", field="a=2")


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.dictionaries(st.text(max_size=3), st.text(max_size=3), max_size=2), st.booleans())
def test_json_is_found_as_it_is_shown(value, escaped):
    stored = json.dumps(value, ensure_ascii=escaped, separators=(",", ":")).encode()
    assert finds(Record(None, stored), q=content(stored))
