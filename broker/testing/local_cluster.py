"""LocalCluster: real brokers on a thread of the test's own process."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from types import NoneType
from typing import TYPE_CHECKING, Any, Literal, Self, overload

from ...protocol import records as wire
from ..config import data_dir_setting
from ..controller.topics import DEFAULT, NewTopic
from ..launch import Seeder
from ..monitoring.errors import SentError
from ..sandbox import groups
from ..sandbox.ageing import Timeouts, milliseconds_past
from ..sandbox.groups import GroupInfo
from ..sandbox.records import Record
from ..sandbox.sandbox import Sandbox
from ..sandbox.searching import Predicate
from .arguments import check_types
from .broker_thread import BrokerThread
from .contents import (
    Configs,
    Data,
    Setting,
    Topics,
    as_bytes,
    as_milliseconds,
    as_text,
    read_topics,
)
from .defaults import parse_settings
from .faults import ActiveFault, Faults
from .waits import SILENCE_SECONDS, TIMEOUT_SECONDS, AsyncWaits, explained, search

if TYPE_CHECKING:
    from ..security.throwaway import Throwaway

_Client = Literal["librdkafka", "java", "kafka-python"]

_MOST_BROKERS = 100


class LocalCluster:
    """One or more brokers, numbered from 1, on loopback. Use it in `with` or `async with`.

    `topics` are names, or `NAME:PARTITIONS[:REPLICAS]`, or a mapping from name to partitions
    or to a mapping of "partitions", "replicas" and the topic's settings.
    `settings` have Kafka's names. Without `data_dir`, nothing is synced and all data goes at the
    end. `record_errors` is for `errors()`, and costs each request a little. `secure` asks for TLS
    and a login, with a throwaway certificate and password that `client_settings()` gives.
    `like_kafka` is "2.8", "3.9" or "4.x": it takes that release's API versions and defaults, and
    refuses what that release refuses. `seed` is a TOML file of topics, records and more.
    `chaos` is a number for `faults.chaos`.

    Methods may be called from any thread. They take milliseconds, except for the waits, which an
    event loop should take from `aio`.
    """

    def __init__(
        self,
        brokers: int = 1,
        *,
        topics: Topics = (),
        settings: Configs | None = None,
        port: int = 0,
        data_dir: str | os.PathLike[str] | None = None,
        record_errors: bool = False,
        secure: bool = False,
        like_kafka: str | None = None,
        seed: str | os.PathLike[str] | None = None,
        chaos: int | None = None,
    ) -> None:
        check_types(int, brokers=brokers, port=port)
        check_types(int | None, chaos=chaos)
        if not 1 <= brokers <= _MOST_BROKERS:
            raise ValueError(f"brokers must be from 1 to {_MOST_BROKERS}, not {brokers}.")
        like = {} if like_kafka is None else {"like.kafka": like_kafka}
        given = as_text({**(settings or {}), **like})
        self._seed: Seeder | None = None
        if seed is not None:
            from ..seed.local import LocalSeed

            self._seed = local = LocalSeed(seed, given)
            given = local.start_settings
        entries, self._topics = read_topics(topics)
        self._settings = parse_settings(brokers, entries, given, port)
        self._chaos = chaos
        self._count = brokers
        self._data_dir = data_dir
        self._record_errors = record_errors
        self._secure = secure
        self._throwaway: Throwaway | None = None
        self._running: BrokerThread | None = None

    # Its life

    def start(self) -> Self:
        """Returns once requests will succeed."""
        if self._running is not None:
            raise RuntimeError("The cluster is already running.")
        if self._secure and self._throwaway is None:
            from ..security.throwaway import Throwaway

            # Its files last as long as this object, so that clients can outlive a restart.
            folder = tempfile.mkdtemp(prefix="klamm-")
            weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
            self._throwaway = Throwaway(self._settings, folder)
            self._settings = self._throwaway.settings
        durable = self._data_dir is not None
        directory = tempfile.mkdtemp(prefix="klamm-") if self._data_dir is None else self._data_dir
        settings = self._settings.replace(data_dir_setting(os.path.abspath(directory)))
        thread = BrokerThread(
            settings, self._count, durable, self._record_errors, self._seed, self._topics
        )
        thread.start()
        self._running = thread
        if self._chaos is not None:
            self.faults.chaos(self._chaos)
        return self

    def stop(self) -> None:
        thread, self._running = self._running, None
        if thread is not None:
            thread.stop()

    def reset(self, keep_groups: str | Iterable[str] = ()) -> None:
        """Back to the start: no faults, no groups, and only the first topics and the seed.

        The members of `keep_groups` go on. The topics that they read keep counting offsets.
        """
        kept = [keep_groups] if isinstance(keep_groups, str) else list(keep_groups)
        for group in kept:
            check_types(str, group=group)
        self._thread.call(lambda sandbox: sandbox.reset(kept))

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *exception: object) -> None:
        self.stop()

    async def __aenter__(self) -> Self:
        return self.start()

    async def __aexit__(self, *exception: object) -> None:
        self.stop()

    def __repr__(self) -> str:
        place = f"on {self.bootstrap_servers}" if self._running else "not running"
        return f"<LocalCluster {place}>"

    @property
    def bootstrap_servers(self) -> str:
        """`HOST:PORT` of each broker, in order and with commas between."""
        return self._thread.bootstrap_servers

    @property
    def schema_registry_url(self) -> str:
        """Where the built-in schema registry is. It starts when this is first read."""
        return self._thread.registry_url()

    @property
    def console_url(self) -> str:
        """Where the web console and the JSON API are. They start when this is first read."""
        return self._thread.console_url()

    def schema_registry_settings(self) -> dict[str, str]:
        """For confluent-kafka's SchemaRegistryClient: the URL, and what `secure` calls for."""
        found = {"url": self.schema_registry_url}
        if self._throwaway is not None:
            given = self._throwaway.client_settings("librdkafka")
            found["basic.auth.user.info"] = f"{given['sasl.username']}:{given['sasl.password']}"
            found["ssl.ca.location"] = given["ssl.ca.location"]
        return found

    @overload
    def client_settings(self, client: _Client = ...) -> dict[str, str]: ...

    @overload
    def client_settings(self, client: Literal["aiokafka"]) -> dict[str, Any]: ...

    def client_settings(self, client: str = "librdkafka") -> dict[str, Any]:
        """What that client needs in order to connect, under its own names."""
        if client == "aiokafka":
            return _for_aiokafka(self.client_settings("kafka-python"))
        if client not in ("librdkafka", "java", "kafka-python"):
            raise ValueError(
                f"client must be librdkafka, java, kafka-python or aiokafka, not {client!r}."
            )
        found = {"bootstrap.servers": self.bootstrap_servers}
        if self._throwaway is not None:
            found |= self._throwaway.client_settings(client)
        separator = "_" if client == "kafka-python" else "."
        return {name.replace(".", separator): text for name, text in found.items()}

    @property
    def faults(self) -> Faults:
        return Faults(self._thread)

    @property
    def aio(self) -> AsyncWaits:
        return AsyncWaits(self._thread)

    @property
    def _thread(self) -> BrokerThread:
        if self._running is None:
            raise RuntimeError("The cluster is not running: use it in `with`, or call start().")
        return self._running

    # Topics and records

    def create_topic(
        self,
        name: str,
        partitions: int = DEFAULT,
        replicas: int = DEFAULT,
        configs: Configs | None = None,
    ) -> None:
        """By default it has one partition, and a replica on each broker, up to three."""
        check_types(str, name=name)
        check_types(int, partitions=partitions, replicas=replicas)
        topic = NewTopic(name, partitions, replicas, configs=as_text(configs or {}))
        self._thread.call(lambda sandbox: sandbox.create_topic(topic))

    def alter_topic(
        self,
        name: str,
        partitions: int | None = None,
        configs: Mapping[str, Setting | None] | None = None,
    ) -> None:
        """Give it more partitions, or other settings. None restores a setting's default."""
        from ..client.arranging import alter_topic

        check_types(int | None, partitions=partitions)
        given = as_text({key: it for key, it in (configs or {}).items() if it is not None})
        settings = {key: given.get(key) for key in configs or {}}
        self._thread.call(lambda sandbox: alter_topic(sandbox.view, name, partitions, settings))

    def delete_topic(self, name: str) -> None:
        self._thread.call(lambda sandbox: sandbox.delete_topic(name))

    def topics(self) -> dict[str, int]:
        """The number of partitions of each topic. Kafka's internal topics are left out."""
        return self._thread.call(Sandbox.topics)

    def produce(
        self,
        topic: str,
        *values: object,
        key: object = None,
        headers: Mapping[str, Data] | Iterable[tuple[str, Data]] = (),
        partition: int | None = None,
        timestamp: int | datetime | None = None,
        subject: str | None = None,
        schema_version: int | None = None,
        message: str | None = None,
        key_subject: str | None = None,
    ) -> list[Record]:
        """Write a record for each value, creating the topic if need be. Text becomes UTF-8.

        A value that is not bytes, text or None is encoded under the latest schema of the subject
        `TOPIC-value`, and such a key under that of `TOPIC-key`. Without that subject, a dict or
        a list becomes JSON. If a subject is given, bytes and text are encoded too.
        `message` names a Protobuf message other than the first.
        """
        check_types(str, topic=topic)
        check_types(int | datetime | None, timestamp=timestamp)
        check_types(int | None, partition=partition, schema_version=schema_version)
        check_types(str | None, subject=subject, message=message, key_subject=key_subject)
        pairs = headers.items() if isinstance(headers, Mapping) else headers
        encoded = [(name, as_bytes(value)) for name, value in pairs]
        for name, _ in encoded:
            check_types(str, header=name)
        time = -1 if timestamp is None else as_milliseconds(timestamp)
        (raw_key,) = self._encode([key], key_subject, f"{topic}-key")
        raw_values = self._encode(values, subject, f"{topic}-value", schema_version, message)
        contents = [wire.Record(raw_key, each, encoded, time) for each in raw_values]
        partitions = [partition] * len(contents)
        return self._thread.call(lambda sandbox: sandbox.produce(topic, contents, partitions))

    def _encode(
        self,
        items: Sequence[object],
        given_subject: str | None,
        usual_subject: str,
        version: int | None = None,
        message: str | None = None,
    ) -> list[bytes | None]:
        plain = Data if given_subject is None else NoneType
        others = [each for each in items if not isinstance(each, plain)]
        if not others:
            return [as_bytes(each) for each in items]
        subject = given_subject or usual_subject
        encoder = self._thread.call(lambda sandbox: sandbox.encoder(subject, version, message))
        if encoder is None:
            missing = f"version {version} of {subject}" if version else f"subject {subject}"
            if given_subject is not None or version or message:
                raise ValueError(f"The schema registry has no {missing}.")
            return [as_bytes(each) for each in items]
        return [as_bytes(it) if isinstance(it, plain) else encoder.of_value(it) for it in items]

    def records(
        self, topic: str, partition: int | None = None, *, uncommitted: bool = False
    ) -> list[Record]:
        """By partition and offset. `uncommitted` adds those of open and aborted transactions."""
        return self._thread.call(lambda c: c.records(topic, partition, uncommitted=uncommitted))

    def set_offsets(
        self, group: str, topic: str, to: int | str | datetime | Mapping[int, int]
    ) -> dict[int, int]:
        """Of a group with no members: to "start", "end", a time, an offset or one by partition.

        Returns the new offsets, each of which is the nearest that its partition has.
        """
        from ..client.arranging import set_offsets

        check_types(str, group=group, topic=topic)
        check_types(int | str | datetime | Mapping, to=to)
        place = to.isoformat() if isinstance(to, datetime) else to
        return self._thread.call(lambda sandbox: set_offsets(sandbox.view, group, topic, place))

    # Looking

    def groups(self) -> list[str]:
        return self._thread.call(lambda sandbox: groups.group_ids(sandbox.view))

    def group(self, group: str) -> GroupInfo:
        return self._thread.call(lambda sandbox: groups.describe(sandbox.view, group))

    def leader(self, topic: str, partition: int = 0) -> int | None:
        """The broker that leads a partition, if one does."""
        return self._thread.call(lambda sandbox: sandbox.leader(topic, partition))

    def coordinator(
        self, group: str | None = None, *, transactional_id: str | None = None
    ) -> int | None:
        async def find(sandbox: Sandbox) -> int | None:
            return sandbox.leader(*await sandbox.coordinated_at(group, transactional_id))

        return self._thread.call(find)

    def errors(self) -> dict[SentError, int]:
        """The errors that clients were sent, and how often; the latest last."""
        if not self._record_errors:
            raise RuntimeError("Errors are kept only by LocalCluster(record_errors=True).")
        return self._thread.call(lambda sandbox: dict(sandbox.interceptor.errors))

    def report(self) -> str:
        """Outages, faults, topics, groups with their lag, and errors, as text."""
        return self._thread.call(Sandbox.report)

    # Time. A wait that runs out raises TimeoutError, which says what it saw.

    def wait_for_records(
        self, topic: str, count: int = 1, *, timeout: float = TIMEOUT_SECONDS
    ) -> list[Record]:
        """Wait until the topic has at least `count` committed records, and return them all."""
        return self._thread.call(explained(lambda c: c.wait_for_records(topic, count, timeout)))

    def wait_for_record(
        self,
        topic: str,
        *,
        key: object = None,
        where: Predicate | None = None,
        timeout: float = TIMEOUT_SECONDS,
    ) -> Record:
        """Wait for a committed record that has that key, and for which `where` is true."""
        return self._thread.call(explained(lambda c: search(c, topic, key, where).first(timeout)))

    def assert_no_records(
        self,
        topic: str,
        *,
        key: object = None,
        where: Predicate | None = None,
        beyond: int = 0,
        seconds: float = SILENCE_SECONDS,
    ) -> None:
        """Fail if the topic has more than `beyond` such records, now or within `seconds`."""
        self._thread.call(lambda c: search(c, topic, key, where).assert_none(beyond, seconds))

    def wait_for_group(
        self, group: str, members: int | None = None, *, timeout: float = TIMEOUT_SECONDS
    ) -> GroupInfo:
        """Wait until the group is stable, with that many members or with any. For 0: empty."""
        return self._thread.call(explained(lambda c: c.wait_for_group(group, members, timeout)))

    def wait_for_no_lag(
        self, group: str, *topics: str, timeout: float = TIMEOUT_SECONDS
    ) -> GroupInfo:
        """Wait until the group has committed every record of these topics, or of all it reads."""
        return self._thread.call(explained(lambda c: c.wait_for_no_lag(group, topics, timeout)))

    def wait_for_hits(
        self, fault: ActiveFault, count: int = 1, *, timeout: float = TIMEOUT_SECONDS
    ) -> None:
        """Wait until that many requests have met a fault or a recording."""
        self._thread.call(explained(lambda c: c.wait_for_hits(fault.injected, count, timeout)))

    def advance_time(self, duration: float | timedelta, *timeouts: Timeouts) -> None:
        """Age the stored records by so many seconds, and run retention and compaction.

        The time also passes for the timeouts of "groups" and of "transactions", if named.
        The locks of share groups are among the former.
        """
        seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
        milliseconds = milliseconds_past(seconds)
        self._thread.call(lambda sandbox: sandbox.ageing.advance(milliseconds, timeouts))


def _for_aiokafka(settings: dict[str, Any]) -> dict[str, Any]:
    """It has kafka-python's names, but takes a context in place of the files."""
    if authority := settings.pop("ssl_cafile", None):
        import ssl

        context = settings["ssl_context"] = ssl.create_default_context(cafile=authority)
        if identity := settings.pop("ssl_certfile", None):
            context.load_cert_chain(identity)
    return settings
