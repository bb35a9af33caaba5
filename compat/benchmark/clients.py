"""The comparison of a real client's throughput, in both directions."""

import contextlib

from .bench import ANY, scratch_topic
from .measures import Meter, recycle_page_cache

RECORD_SIZE = 100


def compare_client(bench, client, records, produce, consume):
    """Compares a client whose `produce` and `consume` move `records` and time themselves."""

    def measure(work, cluster, topic):
        with Meter(cluster) as meter:
            seconds = work(cluster, topic, records)
        return meter.rate(records, "record", seconds)

    def write(cluster):
        with scratch_topic(cluster) as topic:
            recycle_page_cache(records * (RECORD_SIZE + 20))
            return measure(produce, cluster, topic)

    bench.compare(f"{client}, producing", write)
    with contextlib.ExitStack() as stack:
        topics = {}
        for kind in bench.kinds:
            cluster = bench.shared(kind, ANY)
            topics[cluster] = stack.enter_context(scratch_topic(cluster))
            produce(cluster, topics[cluster], records)
        bench.compare(
            f"{client}, consuming", lambda each: measure(consume, each, topics[each]), writes=False
        )
