"""What a trial returns, and the instruments that it uses."""

import os
import tempfile
import time
from typing import NamedTuple

import psutil
from harness.brokers import Cluster

MB = 1_000_000


class Metric(NamedTuple):
    unit: str
    more_is_better: bool | None  # None: context, without a ratio


Figures = dict[Metric, float]


def more(unit: str) -> Metric:
    return Metric(unit, True)


def less(unit: str) -> Metric:
    return Metric(unit, False)


def _pids(cluster: Cluster) -> list[int]:
    servers = [*cluster.nodes, cluster.zookeeper]
    return [server.pid for server in servers if server is not None and server.running]


def cpu_seconds(cluster: Cluster) -> float:
    """Of all its processes so far, ZooKeeper included."""
    return sum(map(process_cpu_seconds, _pids(cluster)))


def process_cpu_seconds(pid: int) -> float:
    # Linux's clock id for a process's CPU time; /proc rounds it to 10 ms.
    return time.clock_gettime(~pid << 3 | 2)


def resident_mb(cluster: Cluster) -> float:
    return sum(psutil.Process(pid).memory_info().rss for pid in _pids(cluster)) / MB


class Meter:
    """Takes the wall time of a block, and the CPU time that the brokers used in it."""

    def __init__(self, cluster: Cluster):
        self._cluster = cluster

    def __enter__(self):
        self._start = self._read()
        return self

    def __exit__(self, *exception):
        spent = (end - start for start, end in zip(self._start, self._read(), strict=True))
        self.seconds, self.broker_cpu, self.own_cpu = spent

    def _read(self) -> tuple[float, float, float]:
        return time.perf_counter(), cpu_seconds(self._cluster), time.process_time()

    def rate(self, count: int, item: str, seconds: float | None = None) -> Figures:
        """Items a second, and broker CPU for each. Give `seconds` if the client timed itself."""
        return {
            more(f"{item}s/s"): count / (seconds or self.seconds),
            less(f"broker CPU µs/{item}"): self.broker_cpu / count * 1e6,
        }


def recycle_page_cache(size: int) -> None:
    """Call before a timed write of up to `size` bytes.

    On a virtual machine the first touch of a page can cost ten times as much as reusing one that
    was freed a moment ago, and which kind a run gets would otherwise be luck.
    """
    block = bytes(MB)
    with tempfile.TemporaryFile() as file:
        for _ in range(size // MB + 1):
            os.write(file.fileno(), block)
