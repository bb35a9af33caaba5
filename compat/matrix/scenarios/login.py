"""The right password lets the client write and read, and a wrong one does not."""

import re

from ..scene import expect, numbered, refusal, values
from ..targets import MECHANISMS, TLS
from .registry import scenario


def log_in(scene, way):
    topic, endpoint = scene.topic(), scene.target.logins[way]._asdict()

    def write(prefix: str, **changes) -> None:
        producer = scene.client.producer(topic, **endpoint | changes)
        producer.send(partition=0, records=numbered(prefix, 3))

    write("right")
    if endpoint["mechanism"]:
        wrong = {"password": "not-the-password"}
        if only_logs := "login errors" in scene.lacks:
            wrong["connect_ms"] = 3000
        error = refusal(lambda: write("wrong", **wrong), "a wrong password")
        assert only_logs or re.search("authenticat", error, re.IGNORECASE), error
    write("again")
    found = scene.client.reader(topic, **endpoint).through("again-2")
    expect(values(found), values(numbered("right", 3) + numbered("again", 3)), "the records")


def _unless_offered(way: str):
    return lambda target: None if way in target.logins else f"no {way} login was given"


for name in (*MECHANISMS, TLS):
    scenario(name, obstacle=_unless_offered(name), way=name)(log_in)
