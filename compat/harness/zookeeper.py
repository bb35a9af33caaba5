"""A standalone ZooKeeper from Maven's jars."""

import socket

from .java import java, with_logger
from .names import LOOPBACK
from .servers import Server

_ARTIFACTS = (
    "org.apache.zookeeper:zookeeper:3.9.3",
    "io.dropwizard.metrics:metrics-core:4.1.12.1",
    "org.xerial.snappy:snappy-java:1.1.10.5",
)
_USERS = 'Server { org.apache.zookeeper.server.auth.DigestLoginModule required user_kafka="pw"; };'


class ZooKeeper(Server):
    main_class = "org.apache.zookeeper.server.ZooKeeperServerMain"
    more_config = ""

    def command(self) -> list[object]:
        config = self.directory / "zoo.cfg"
        config.write_text(
            f"dataDir={self.data_dir}\n"
            f"clientPortAddress={LOOPBACK}\n"
            f"clientPort={self.port}\n"
            "tickTime=200\n"
            "maxSessionTimeout=60000\n"
            "maxClientCnxns=0\n"
            "preAllocSize=1024\n"
            "admin.enableServer=false\n"  # it would listen on every interface
            "authProvider.1=org.apache.zookeeper.server.auth.SASLAuthenticationProvider\n"
            f"{self.more_config}"
        )
        jaas = self.directory / "jaas.conf"
        jaas.write_text(_USERS)
        program, *arguments = java(self.main_class, with_logger(*_ARTIFACTS))
        return [program, f"-Djava.security.auth.login.config={jaas}", *arguments, config]

    def is_ready(self) -> bool:
        try:
            with socket.create_connection((LOOPBACK, self.port), timeout=2) as connection:
                connection.sendall(b"srvr")
                return b"Mode:" in connection.makefile("rb").read()
        except OSError:
            return False
