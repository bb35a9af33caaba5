"""The machine that a broker runs on, real or simulated.

Broker code reaches the clock, the disk, the network, threads and randomness only through a
`Host`, so that whole clusters run in a seeded simulation.
"""

from random import Random

import msgspec

from ...storage.disk import Disk
from ...storage.disk.real import RealDisk
from .clock import Clock, SystemClock
from .network import Network
from .sockets import SocketNetwork
from .workers import Pool, ThreadWorkers, Workers

__all__ = ["Host", "Pool", "real_host"]


class Host(msgspec.Struct, kw_only=True):
    clock: Clock
    disk: Disk
    network: Network
    random: Random
    workers: Workers


def real_host(*, portable: bool = False) -> Host:
    """This machine. `portable` avoids the system calls that macOS or Windows lack."""
    return Host(
        clock=SystemClock(),
        disk=RealDisk(portable=portable),
        network=SocketNetwork(portable=portable),
        random=Random(),
        workers=ThreadWorkers(),
    )
