"""How soon a broker capped at 512 MB refuses bad input, and what a bystander feels meanwhile."""

import functools
import time
from concurrent.futures import ThreadPoolExecutor

from harness.bad_input import CODECS, OVERSIZED_REQUESTS, capped_broker, over_expanding_batch
from harness.brokers import KLAMM
from harness.requests import Topic, batch
from harness.wire import Wire
from klamm.protocol.errors import ErrorCode

from ..measures import less


def run(bench):
    if KLAMM not in bench.kinds:
        return
    kinds = {
        "an oversized or over-nested request": [
            functools.partial(closes, make()) for make in OVERSIZED_REQUESTS.values()
        ],
        "a batch that expands past 256 MiB": [
            functools.partial(is_too_large, over_expanding_batch(codec)) for codec in CODECS
        ],
    }
    with capped_broker() as node:
        for label, inputs in kinds.items():
            bench.alone(f"Refusing {label}", functools.partial(trial, node, inputs))


def closes(data, topic):
    topic.wire.socket.sendall(data)
    return topic.wire.closes_without_reply()


def is_too_large(data, topic):
    return topic.produce(data).error_code is ErrorCode.MESSAGE_TOO_LARGE


def milliseconds(work, *arguments):
    started = time.perf_counter()
    assert work(*arguments) is not False
    return (time.perf_counter() - started) * 1000


def trial(node, inputs):
    refusals, appends = [], []
    with Wire(node) as wire, ThreadPoolExecutor(1) as pool:
        bystander = Topic.create(wire)
        for is_refused in inputs:
            with Wire(node) as other:
                refusal = pool.submit(milliseconds, is_refused, Topic.create(other))
                while not refusal.done():
                    appends.append(milliseconds(bystander.append, batch(b"still here")))
                refusals.append(refusal.result())
    return {less("ms, the slowest"): max(refusals), less("ms, a bystander's slowest"): max(appends)}
