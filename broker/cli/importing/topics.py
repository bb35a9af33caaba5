"""Copying Apache Kafka's topics into a stopped broker's data directory.

The topics enter the metadata last. Until then nothing refers to the copies, so an import that was
interrupted can simply be run again.
"""

import logging
from collections.abc import Callable, Mapping, Sequence

import trio

from ....protocol.errors import KafkaError
from ....protocol.records import build_batch, read_header
from ....storage.data_dir import DataDirectory
from ....storage.errors import DataDirectoryError
from ....storage.log.log import Log
from ....storage.log.retention import retained_from
from ....storage.removal import Reason
from ....storage.tools.copy import copy_partition
from ....storage.tools.kafka_files import METADATA_LOG, KafkaPartition, best_of, find_partitions
from ....storage.tools.kafka_metadata import KafkaTopic, read_topics
from ...cluster.cluster import Cluster
from ...config import Settings, check_topic_overrides
from ...controller.ensure import ensure_internal_topic
from ...controller.topics import NewTopic, create_topics
from ...host import Host
from ...metadata.image import INTERNAL_TOPICS
from ...metadata.records import Decision, ProducerIdsReserved
from ..stopped import opened_offline
from .offsets import commit_records, read_commits

logger = logging.getLogger(__name__)

_OFFSETS_TOPIC = "__consumer_offsets"
_KAFKAS_OWN = (*INTERNAL_TOPICS, METADATA_LOG[0], "__remote_log_metadata")
_COMMITS_PER_BATCH = 100


class Import:
    """Reads what there is to import when it is made, before the target is touched."""

    def __init__(self, host: Host, sources: Sequence[str], names: Sequence[str]) -> None:
        self._host = host
        self._replicas = find_partitions(host.disk, sources)
        known = read_topics(self._replicas)
        for name in names:
            if name not in known or name in _KAFKAS_OWN:
                raise DataDirectoryError(f"Kafka has no topic {name!r} that can be imported.")
        self._topics = [known[n] for n in sorted(set(names) or set(known) - set(_KAFKAS_OWN))]
        self._sources = {topic.name: self._whole(topic) for topic in self._topics}
        offsets = known.get(_OFFSETS_TOPIC)
        present = self._present(offsets) if offsets else {}
        if offsets and len(present) < offsets.partitions:
            logger.warning("Part of %s is elsewhere: some groups lose their offsets.", offsets.name)
        self._commits = read_commits(present.values())

    def _present(self, topic: KafkaTopic) -> dict[int, KafkaPartition]:
        present = {}
        for index in range(topic.partitions):
            copies = self._replicas.get((topic.name, index), [])
            if copies := [each for each in copies if topic.id in (None, each.topic_id)]:
                present[index] = best_of(copies)
        return present

    def _whole(self, topic: KafkaTopic) -> dict[int, KafkaPartition]:
        present = self._present(topic)
        for index in range(topic.partitions):
            if index not in present:
                raise DataDirectoryError(
                    f"Partition {index} of {topic.name!r} is in none of the directories. "
                    "Name the other brokers' too, or pick topics with --topic."
                )
        return present

    async def run(self, settings: Settings, report: Callable[[str], None]) -> None:
        async with opened_offline(settings, self._host) as (settings, directory, cluster):
            await self._import(_Target(settings, self._host, directory, cluster), report)

    async def _import(self, target: "_Target", report: Callable[[str], None]) -> None:
        cluster, now = target.cluster, target.now
        wanted = [NewTopic(t.name, t.partitions, 1, configs=_configs(t)) for t in self._topics]
        decision = create_topics(cluster.image, target.settings, self._host.random, wanted)
        ids = {}
        for topic, created in zip(wanted, decision.reply, strict=True):
            if isinstance(created, KafkaError):
                raise created
            ids[topic.name] = created.id

        first_producer_id = next_producer_id = cluster.image.next_producer_id
        logs: list[Log] = []
        try:
            for topic in wanted:
                for index, source in self._sources[topic.name].items():
                    await trio.lowlevel.checkpoint()
                    log = target.open_log(topic.name, index, ids[topic.name], topic.configs)
                    logs.append(log)
                    free_id = copy_partition(source, log, first_producer_id, now)
                    next_producer_id = max(next_producer_id, free_id)
                    report(f"{log.folder.name}: offsets {log.start_offset} up to {log.end_offset}")
                    _warn_of_retention(log, now)
            commits = await self._copy_commits(target)
        except BaseException:
            for log in logs:
                target.directory.remove_log(log, Reason.UNACKNOWLEDGED)
            raise
        records = [ProducerIdsReserved(next_producer_id), *decision.records]
        await cluster.propose(lambda _: Decision(None, records))
        report(f"Imported {len(wanted)} topic(s) and {commits} committed offset(s).")

    async def _copy_commits(self, target: "_Target") -> int:
        if not self._commits:
            return 0
        cluster, now = target.cluster, target.now
        topic = await ensure_internal_topic(
            cluster, target.settings, self._host.random, _OFFSETS_TOPIC
        )
        by_partition = commit_records(self._commits, self._sources, len(topic.partitions), now)
        for index, records in by_partition.items():
            log = target.open_log(
                topic.name, index, topic.id, cluster.image.topic_configs(topic.name)
            )
            epoch = topic.partitions[index].leader_epoch
            for start in range(0, len(records), _COMMITS_PER_BATCH):
                batch = build_batch(records[start : start + _COMMITS_PER_BATCH], now)
                log.append(memoryview(batch), read_header(batch), epoch, now)
            log.sync()
            log.high_watermark = log.end_offset
        return sum(map(len, by_partition.values()))


class _Target:
    def __init__(
        self, settings: Settings, host: Host, directory: DataDirectory, cluster: Cluster
    ) -> None:
        self.settings, self.directory, self.cluster = settings, directory, cluster
        self.now = host.clock.now()

    def open_log(
        self, topic: str, index: int, topic_id: bytes, configs: Mapping[str, str | None]
    ) -> Log:
        config = self.settings.topic(
            {key: text for key, text in configs.items() if text is not None}
        )
        return self.directory.open_log(topic, index, topic_id, config, self.now)


def _configs(topic: KafkaTopic) -> dict[str, str]:
    if topic.configs is None:
        logger.warning(
            "The settings of %r are in ZooKeeper. It gets retention.ms=-1, so that nothing "
            "expires before you have set them.",
            topic.name,
        )
        return {"retention.ms": "-1"}
    configs, settings = {}, Settings({})
    for key, value in topic.configs.items():
        try:
            check_topic_overrides(settings, {key: value})
        except KafkaError as error:
            logger.warning("%r goes without its setting %r: %s", topic.name, key, error.message)
        else:
            configs[key] = value
    return configs


def _warn_of_retention(log: Log, now: int) -> None:
    offset = retained_from(log.segments, log.config, log.high_watermark, now)
    if offset > log.start_offset:
        logger.warning(
            "%s: with these settings the broker will delete the records below offset %d as too "
            "old or too many. To keep them, give it Kafka's log.retention settings.",
            *(log.folder.name, offset),
        )
