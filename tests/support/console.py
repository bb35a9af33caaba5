"""A `klamm serve` with its console, and the scenes that the console's tests set up in it."""

import base64
import contextlib
import html
import http.client
import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple
from urllib.parse import urlencode

import trio
from confluent_kafka import Consumer, Producer
from klamm.broker.client.client import ClusterClient
from klamm.broker.client.quotas import change_quotas

from .process import ServeProcess

HOSTILE = "<script>window.hacked=1</script><img src=x onerror='window.hacked=1'>\"&"


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: str

    @property
    def text(self):
        """What a reader of the page sees."""
        return " ".join(html.unescape(re.sub("<[^>]*>", " ", self.body)).split())

    def json(self):
        return json.loads(self.body)


class ConsoleProcess(ServeProcess):
    def __init__(self, *arguments, health=200, **options):
        super().__init__("--http-port", 0, *arguments, **options)
        self.url = self.process.stdout.readline().split()[-1]
        self.http_port = int(self.url.rpartition(":")[2])
        assert self.get("/healthz").status == health

    def request(self, method, path, body=None, login=None, **headers):
        if login:
            headers["Authorization"] = (
                f"Basic {base64.b64encode(':'.join(login).encode()).decode()}"
            )
        headers = {name.replace("_", "-"): text for name, text in headers.items()}
        connection = http.client.HTTPConnection("127.0.0.1", self.http_port, timeout=60)
        with contextlib.closing(connection):
            connection.request(method, path, body, headers)
            reply = connection.getresponse()
            return Reply(reply.status, reply.headers, reply.read().decode())

    def get(self, path, **options):
        return self.request("GET", path, **options)

    def submit(self, path, login=None, **fields):
        return self.request("POST", path, urlencode(fields), login)

    def call(self, path, **fields):
        return self.request("POST", f"/api/{path}", json.dumps(fields))

    def wait_for(self, path, words, *consumers):
        """Polls the consumers until the page says that."""
        deadline = time.monotonic() + 90
        while words not in (text := self.get(path).text):
            assert time.monotonic() < deadline, f"{words!r} is not in: {text}\n{self.log()}"
            for consumer in consumers:
                consumer.poll(0)
            time.sleep(0.2)
        return text

    @contextlib.contextmanager
    def quota(self, key, rate, **entity):
        """For as long as the block runs. The entity is such as user="ANONYMOUS"."""

        async def change(limits, unset):
            with ClusterClient([("127.0.0.1", self.port)], None, 60) as client:
                named = {kind.replace("_", "-"): name for kind, name in entity.items()}
                await change_quotas(client, named, limits, unset)

        # In a thread, since Playwright runs an event loop in this one.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(trio.run, change, {key: rate}, ()).result()
            try:
                yield
            finally:
                thread.submit(trio.run, change, {}, [key]).result()

    def producer(self, **settings):
        return Producer({"bootstrap.servers": self.bootstrap_servers} | settings)

    def produce(self, topic, values, **options):
        producer = self.producer()
        for value in values:
            producer.produce(topic, value, **options)
        assert producer.flush(60) == 0

    def consumer(self, group, topic, client="reader", start="earliest", **settings):
        given = {"group.id": group, "client.id": client, "auto.offset.reset": start}
        quick = {"auto.commit.interval.ms": 200, "log_level": 0}
        if "group.protocol" not in settings:
            quick["heartbeat.interval.ms"] = 200
        consumer = Consumer(
            {"bootstrap.servers": self.bootstrap_servers} | given | quick | settings
        )
        consumer.subscribe([topic])
        return contextlib.closing(consumer)
