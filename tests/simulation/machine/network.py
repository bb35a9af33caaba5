"""A network in memory, on Trio's clock: it delays, splits and cuts off what is sent."""

import errno
import io
import math
from collections import deque
from collections.abc import Sequence
from itertools import count
from random import Random

import trio
from klamm.broker.host.poller import Poller
from klamm.broker.host.transport import Address, Bytes, send_copy
from klamm.storage.segment.region import Region

# How much a connection holds in each direction before the sender has to wait.
_WINDOW = 256 * 1024
_SHORT_IO_CHANCE = 0.05


class SimulatedNetwork:
    """The wires between named machines. Like TCP, a cut link holds data until it is mended."""

    def __init__(self, seed: int = 0) -> None:
        self.random = Random(seed)
        #: The least and the most seconds that data takes from one machine to another.
        self.latency = (0.0001, 0.001)
        self.acceptors: dict[Address, _Acceptor] = {}
        self.ports = count(32768)
        self._cut: set[frozenset[str]] = set()
        self._isolated: set[str] = set()
        self._mended = trio.lowlevel.ParkingLot()

    def interface(self, name: str) -> "Interface":
        return Interface(self, name)

    def cut(self, one: str, other: str) -> None:
        self._cut.add(frozenset((one, other)))

    def isolate(self, name: str) -> None:
        self._isolated.add(name)

    def reconnect(self, name: str) -> None:
        self._isolated.discard(name)
        self._mended.unpark_all()

    def heal(self) -> None:
        self._cut.clear()
        self._isolated.clear()
        self._mended.unpark_all()

    def reaches(self, one: str, other: str) -> bool:
        if one == other:
            return True
        if one in self._isolated or other in self._isolated:
            return False
        return not self._cut or frozenset((one, other)) not in self._cut

    async def wait_until_reaches(self, one: str, other: str) -> None:
        while not self.reaches(one, other):
            await self._mended.park()

    def delay(self) -> float:
        return self.random.uniform(*self.latency)

    def maybe_short(self, size: int) -> int:
        if size > 1 and self.random.random() < _SHORT_IO_CHANCE:
            return self.random.randrange(1, size)
        return size


class Interface:
    """One machine's view of the network."""

    def __init__(self, network: SimulatedNetwork, name: str) -> None:
        self._network = network
        self._name = name

    def new_poller(self) -> Poller:
        return Poller()

    def listen(self, host: str, port: int) -> "_Acceptor":
        address = (self._name, port or next(self._network.ports))
        if address in self._network.acceptors:
            raise OSError(errno.EADDRINUSE, "Address already in use")
        acceptor = self._network.acceptors[address] = _Acceptor(self._network, address)
        return acceptor

    async def connect(self, host: str, port: int) -> "_End":
        network = self._network
        await trio.sleep(network.delay())
        await network.wait_until_reaches(self._name, host)
        acceptor = network.acceptors.get((host, port))
        if acceptor is None:
            raise ConnectionRefusedError(errno.ECONNREFUSED, "Connection refused")
        here, there = (self._name, next(network.ports)), (host, port)
        forth, back = _Pipe(), _Pipe()
        acceptor.arrive(_End(network, there, here, forth, back))
        return _End(network, here, there, back, forth)


class _Pipe:
    """One direction of a connection: chunks with their times of arrival. An empty one ends it."""

    def __init__(self) -> None:
        self.chunks: deque[tuple[float, bytes]] = deque()
        self.size = 0
        self.abandoned = False
        self.readers = trio.lowlevel.ParkingLot()
        self.writers = trio.lowlevel.ParkingLot()
        self.alarm: trio.CancelScope | None = None

    def put(self, arrival: float, data: bytes) -> None:
        if not self.chunks and self.alarm is not None:
            self.alarm.deadline = arrival
        self.chunks.append((arrival, data))
        self.size += len(data)


class _End:
    def __init__(
        self,
        network: SimulatedNetwork,
        here: Address,
        there: Address,
        incoming: _Pipe,
        outgoing: _Pipe,
    ) -> None:
        self.local_address = here
        self.peer_address = there
        self._network = network
        self._incoming = incoming
        self._outgoing = outgoing

    def _linked(self) -> bool:
        return self._network.reaches(self.local_address[0], self.peer_address[0])

    def _check_open(self) -> None:
        if self._incoming.abandoned:
            raise OSError(errno.EBADF, "Bad file descriptor")

    def recv_into(self, buffer: memoryview) -> int | None:
        self._check_open()
        pipe = self._incoming
        if not pipe.chunks or pipe.chunks[0][0] > trio.current_time() or not self._linked():
            return None
        arrival, data = pipe.chunks[0]
        size = self._network.maybe_short(min(len(buffer), len(data)))
        buffer[:size] = data[:size]
        if size < len(data):
            pipe.chunks[0] = (arrival, data[size:])
        elif data:
            pipe.chunks.popleft()
        pipe.size -= size
        if pipe.writers:
            pipe.writers.unpark_all()
        return size

    def send(self, parts: Sequence[Bytes], more: bool = False) -> int:
        self._check_open()
        pipe = self._outgoing
        if pipe.abandoned and self._linked():
            raise BrokenPipeError(errno.EPIPE, "Broken pipe")
        data = b"".join(parts)
        size = self._network.maybe_short(min(len(data), _WINDOW - pipe.size))
        if size:
            pipe.put(trio.current_time() + self._network.delay(), data[:size])
        return size

    def send_region(self, region: Region, skip: int) -> int:
        return send_copy(self, region, skip)

    def fileno(self) -> int:
        raise io.UnsupportedOperation("a simulated connection has no descriptor")

    async def wait_readable(self) -> None:
        self._check_open()
        pipe = self._incoming
        with trio.move_on_at(pipe.chunks[0][0] if pipe.chunks else math.inf) as pipe.alarm:
            await pipe.readers.park()
        if pipe.abandoned:
            raise trio.ClosedResourceError
        await self._network.wait_until_reaches(self.local_address[0], self.peer_address[0])

    async def wait_writable(self) -> None:
        self._check_open()
        await self._network.wait_until_reaches(self.local_address[0], self.peer_address[0])
        if self._outgoing.size >= _WINDOW and not self._outgoing.abandoned:
            await self._outgoing.writers.park()
        else:
            await trio.lowlevel.checkpoint()
        if self._incoming.abandoned:
            raise trio.ClosedResourceError

    def close(self) -> None:
        if self._incoming.abandoned:
            return
        self._incoming.abandoned = True
        self._outgoing.put(trio.current_time() + self._network.delay(), b"")
        for waiting in (self._incoming.readers, self._incoming.writers, self._outgoing.writers):
            waiting.unpark_all()


class _Acceptor:
    def __init__(self, network: SimulatedNetwork, address: Address) -> None:
        self.port = address[1]
        self._network = network
        self._address = address
        self._backlog: deque[_End] = deque()
        self._waiting = trio.lowlevel.ParkingLot()

    def arrive(self, end: _End) -> None:
        self._backlog.append(end)
        self._waiting.unpark_all()

    async def accept(self) -> _End:
        while not self._backlog:
            await self._waiting.park()
        return self._backlog.popleft()

    def close(self) -> None:
        if self._network.acceptors.get(self._address) is self:
            del self._network.acceptors[self._address]
        while self._backlog:
            self._backlog.popleft().close()
