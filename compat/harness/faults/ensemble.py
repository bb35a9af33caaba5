"""Three ZooKeeper nodes that can take the place of a `Cluster`'s standalone one."""

from pathlib import Path

from ..names import LOOPBACK, free_port
from ..zookeeper import ZooKeeper
from .links import Links


class Member(ZooKeeper):
    main_class = "org.apache.zookeeper.server.quorum.QuorumPeerMain"

    def __init__(self, directory: Path, number: int):
        super().__init__(directory / f"zookeeper-{number}")
        self.name = self.directory.name
        self.number = number
        self.peer_ports = free_port(), free_port()
        self.data_dir.mkdir()
        (self.data_dir / "myid").write_text(str(number))


class Ensemble:
    """With `links`, its members talk to each other through proxies."""

    paused = False

    def __init__(self, directory: Path, links: Links | None = None):
        self.members = [Member(directory, number) for number in (1, 2, 3)]
        self.address = ",".join(member.address for member in self.members)
        for member in self.members:
            member.more_config = "initLimit=15\nsyncLimit=8\n"
            for peer in self.members:
                ports = peer.peer_ports
                if links and peer is not member:
                    ports = [links.add(member.name, peer.name, port) for port in ports]
                member.more_config += f"server.{peer.number}={LOOPBACK}:{ports[0]}:{ports[1]}\n"

    @property
    def running(self) -> bool:
        return all(member.running for member in self.members)

    def start(self, wait: bool = True) -> None:
        for member in self.members:
            if not member.running:
                member.start(wait=False)
        for member in self.members if wait else ():
            member.wait_until_ready()

    def close(self) -> None:
        for member in self.members:
            member.close()
