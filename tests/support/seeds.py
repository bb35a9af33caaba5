"""A seed with something of every kind."""

import json

AUTHORIZER = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "allow.everyone.if.no.acl.found": "true",
    "super.users": "User:ANONYMOUS",
}

EVERYTHING = """
    [settings]
    message.max.bytes = 2000000

    [topics.prices]
    partitions = 3
    config = { cleanup.policy = "compact" }
    records = "prices.jsonl"

    [topics."shop.orders"]
    records = "orders.jsonl"
    subject = "shop.orders-value"

    [schemas."shop.orders-value"]
    compatibility = "FULL"
    file = "order.avsc"
    references = { Money = "money" }

    [schemas.money]
    file = "money.avsc"

    [groups.billing]
    offsets = { prices = "end", "shop.orders" = { 0 = 1 } }

    [groups.workers]
    type = "share"
    config = { "share.auto.offset.reset" = "earliest" }
    offsets = { "shop.orders" = "start" }

    [users.alice]
    password = "secret"

    [[acls]]
    allow = "alice"
    topics = "shop."
    prefixed = true
    producer = true

    [[quotas]]
    user = "alice"
    client_id = "<default>"
    limits = { producer_byte_rate = 1000000 }
"""


def avro(name, **fields):
    listed = [{"name": field, "type": kind} for field, kind in fields.items()]
    return json.dumps({"type": "record", "name": name, "fields": listed})


def lines(*records):
    return "".join(json.dumps(each) + "\n" for each in records)


FILES = {
    "prices_jsonl": lines(
        {"key": "tea", "value": "3", "headers": {"source": "seed"}},
        {"key": "cake", "value": {"base64": "/w=="}, "partition": 1},
        {"key": "gone", "value": None},
    ),
    "orders_jsonl": lines(*({"value": {"total": {"cents": n}}} for n in (100, 250))),
    "order_avsc": avro("Order", total="Money"),
    "money_avsc": avro("Money", cents="long"),
}
