"""The real threads that syncs run on."""

import threading

import pytest
import trio
from klamm.broker.host.workers import Pool, ThreadWorkers


async def test_jobs_run_at_once_and_close_ends_the_threads():
    before = set(threading.enumerate())
    workers, together = ThreadWorkers(), threading.Barrier(8, timeout=60)
    async with trio.open_nursery() as nursery:
        for _ in range(3 * 8):
            nursery.start_soon(workers.run, Pool.READ, together.wait)
    assert len(set(threading.enumerate()) - before) == 8
    workers.close()
    assert set(threading.enumerate()) <= before


async def test_one_job_after_another_keeps_to_one_thread_and_errors_reach_the_caller():
    workers = ThreadWorkers()
    with pytest.raises(ZeroDivisionError):
        await workers.run(Pool.SYNC, lambda: 1 // 0)
    assert len({await workers.run(Pool.SYNC, threading.get_ident) for _ in range(20)}) == 1
    workers.close()
