"""The real threads that syncs run on."""

import threading
import time

import outcome
import pytest
import trio
import trio.testing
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


async def test_close_gives_a_task_its_result_or_tells_it_that_its_work_was_dropped():
    workers, begun, results = ThreadWorkers(), threading.Event(), {}

    def until_closed():
        begun.set()
        while not workers._pools[Pool.CLEAN]._closed:
            time.sleep(0.001)
        return "written"

    async def run(name, work):
        results[name] = await outcome.acapture(workers.run, Pool.CLEAN, work)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(run, "begun", until_closed)
        await trio.to_thread.run_sync(begun.wait)
        nursery.start_soon(run, "queued", lambda: "not dropped")
        await trio.testing.wait_all_tasks_blocked()
        workers.close()
        await trio.testing.wait_all_tasks_blocked()
        hung = nursery.child_tasks
        for task in hung:  # Or the test would hang with them.
            trio.lowlevel.reschedule(task)
    assert not hung
    assert results["begun"].unwrap() == "written"
    assert isinstance(results["queued"].error, trio.ClosedResourceError)


async def test_a_report_is_not_lost_with_the_messenger_that_took_it():
    workers, taken, ended = ThreadWorkers(), threading.Event(), trio.Event()
    with workers.reporting_through(lambda report: taken.set()):
        workers.submit(Pool.SYNC, int, lambda _: ended.set())
        await trio.to_thread.run_sync(taken.wait)
        assert not ended.is_set()
    await ended.wait()
    assert await workers.run(Pool.SYNC, int) == 0
    workers.close()
