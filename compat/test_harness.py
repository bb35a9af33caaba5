"""The harness keeps its promises: loopback only, and no child left behind."""

import ipaddress
import sys
from pathlib import Path

import psutil
from harness.processes import Process
from harness.waiting import wait_until

LEAVES_A_PAUSED_CHILD = """
import signal
from harness.processes import Process
child = Process("sleep", 100)
child.signal(signal.SIGSTOP)
print(child.pid, "started", flush=True)
input()
"""


def test_a_broker_listens_on_loopback_only(broker):
    sockets = psutil.Process(broker.node().pid).net_connections()
    hosts = {each.laddr.ip.removeprefix("::ffff:") for each in sockets if each.status == "LISTEN"}
    assert hosts
    assert all(ipaddress.ip_address(host).is_loopback for host in hosts)


def test_children_end_when_the_run_is_killed():
    with Process(sys.executable, "-c", LEAVES_A_PAUSED_CHILD, cwd=Path(__file__).parent) as runner:
        runner.wait_for_output("started")
        child = psutil.Process(int(runner.output().split()[0]))

    def has_ended():
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(has_ended, "the child to end")
