"""The peak of resident memory while 16 KB batches are written to 20 partitions and read back."""

from concurrent.futures import ThreadPoolExecutor, wait

from ..bench import ANY, scratch_topic
from ..measures import less, resident_mb
from ..replay import Load, fetching, producing

LOAD = Load(records=145, partitions=20, connections=10)
BATCHES_EACH = 300


def run(bench):
    batch = LOAD.batch()
    batches = bench.scaled(BATCHES_EACH)
    requests = batches * LOAD.partitions

    def replay_all(replay):
        with replay.connected() as sockets:
            assert replay.run(sockets, 600, requests) == requests

    def write_and_read(cluster, topic):
        replay_all(producing(cluster, topic, LOAD, batch))
        replay_all(fetching(cluster, topic, LOAD, batch, batches))

    def trial(kind):
        cluster = bench.shared(kind, ANY)
        peak = 0
        with scratch_topic(cluster, LOAD.partitions) as topic, ThreadPoolExecutor() as pool:
            load = pool.submit(write_and_read, cluster, topic)
            while wait([load], timeout=0.02).not_done:
                peak = max(peak, resident_mb(cluster))
            load.result()
        return {less("MB"): peak}

    bench.alternate("Resident memory under load", trial)
