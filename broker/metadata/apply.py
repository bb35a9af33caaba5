"""From one image to the next.

Records about brokers name no partition: what follows for each is derived here, so that a
registration or a failover is one small entry however many partitions there are.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, MutableMapping
from typing import Any, TypeVar, assert_never

from msgspec.structs import asdict, replace

from . import records as r
from .encoding import decode_snapshot
from .image import MIN_ISR, Broker, ConfigKind, Image, Partition, Topic, folded
from .leadership import after_loss, after_lost_epochs, new_partition, settle, with_isr, without
from .table import Table, TableDraft

DELETED_TOPICS_KEPT = 10_000

Key = TypeVar("Key")
Value = TypeVar("Value")


def apply(image: Image, records: Iterable[r.Record]) -> Image:
    """The image after one more entry, which holds these records."""
    draft = Draft(image)
    draft.add_entry(records)
    return draft.finish()


def _merge(
    table: MutableMapping[Key, Mapping[str, Value]], key: Key, changes: Mapping[str, Value | None]
) -> None:
    merged = {**table.pop(key, {}), **changes}
    if kept := {name: value for name, value in merged.items() if value is not None}:
        table[key] = kept


class Draft:
    """An image being built, from any number of entries."""

    def __init__(self, base: Image) -> None:
        self._start_from(base)

    def _start_from(self, base: Image) -> None:
        self._tables: dict[str, TableDraft[Any, Any]] = {
            field: TableDraft(value)
            for field, value in asdict(base).items()
            if isinstance(value, Table)
        }
        self._brokers = dict(base.brokers)
        self._topics: TableDraft[str, Topic] = self._tables["topics"]
        self._topics_by_id: TableDraft[bytes, Topic] = self._tables["topics_by_id"]
        self._partition_count = base.partition_count
        self._edited: dict[bytes, list[Partition]] = {}
        self._image = replace(base, brokers=self._brokers, **self._tables)

    def add_entry(self, records: Iterable[r.Record]) -> None:
        self._image = replace(self._image, index=self._image.index + 1)
        for record in records:
            self._add(record)

    def finish(self) -> Image:
        self._store_edits()
        tables = {field: draft.finish() for field, draft in self._tables.items()}
        return replace(self._image, partition_count=self._partition_count, **tables)

    def _add(self, record: r.Record) -> None:
        match record:
            case r.TopicCreated(name, topic_id):
                self._put(Topic(name, topic_id, ()))
                names = self._tables["topic_names_by_folded"]
                names[folded(name)] = (*names.get(folded(name), ()), name)
            case r.PartitionsAdded(topic_id, assignments):
                name = self._topics_by_id[topic_id].name
                made = {each: new_partition(self._image, name, each) for each in set(assignments)}
                self._edit(topic_id).extend(made[each] for each in assignments)
                self._partition_count += len(assignments)
            case r.PartitionChanged(topic_id, index, partition):
                self._edit(topic_id)[index] = partition
            case r.TopicDeleted(topic_id):
                self._delete(topic_id)
            case r.ConfigsChanged():
                self._configure(record)
            case r.BrokerRegistered():
                self._register(record)
            case r.EndpointsChanged(node, endpoints):
                self._brokers[node] = replace(self._brokers[node], endpoints=endpoints)
            case r.DirectoryStamped(node, stamp):
                self._brokers[node] = replace(self._brokers[node], later_stamp=stamp)
            case r.BrokerUnreachable(node, reporter):
                reporters = (*self._brokers[node].unreachable_from, reporter)
                self._brokers[node] = replace(self._brokers[node], unreachable_from=reporters)
            case r.BrokersFenced(ids, stopping):
                self._fence(ids, stopping)
            case r.BrokerUnregistered(node):
                self._fence((node,), stopping=False)
                del self._brokers[node]
            case r.ProducerIdsReserved(next_id):
                self._image = replace(self._image, next_producer_id=next_id)
            case r.AclsChanged(added, removed):
                for acl in removed:
                    self._tables["acls"].pop(acl, None)
                self._tables["acls"].update(dict.fromkeys(added, True))
            case r.ScramCredentialChanged(user, mechanism, credential):
                self._tables["scram_credentials"].pop((user, mechanism), None)
                if credential is not None:
                    self._tables["scram_credentials"][user, mechanism] = credential
            case r.QuotasChanged(entity, changes):
                _merge(self._tables["quotas"], entity, changes)
            case r.FeaturesChanged(levels):
                self._image = replace(self._image, features={**self._image.features, **levels})
            case r.FormatRaised(raised):
                self._image = replace(self._image, format=raised)
            case r.SchemasTopicTaken(topic_id):
                self._image = replace(self._image, schemas_topic_id=topic_id)
            case r.ClusterCreated(cluster_id):
                self._image = replace(self._image, cluster_id=cluster_id)
            case r.ClusterMovedIn(snapshot):
                moved, index = decode_snapshot(snapshot), self._image.index
                # Epochs are indexes, and those of the old log mean nothing here.
                brokers = {node: replace(each, epoch=index) for node, each in moved.brokers.items()}
                self._start_from(replace(moved, index=index, brokers=brokers))
            case _:
                assert_never(record)

    def _delete(self, topic_id: bytes) -> None:
        self._partition_count -= len(self._edit(topic_id))
        name = self._topics_by_id.pop(topic_id).name
        del self._topics[name], self._edited[topic_id]
        self._tables["configs"].pop((ConfigKind.TOPIC, name), None)
        names = self._tables["topic_names_by_folded"]
        if others := tuple(each for each in names.pop(folded(name)) if each != name):
            names[folded(name)] = others
        deleted = self._tables["deleted_topics"]
        deleted[topic_id] = self._image.index
        if len(deleted) > DELETED_TOPICS_KEPT:
            del deleted[next(iter(deleted))]

    def _configure(self, record: r.ConfigsChanged) -> None:
        _merge(self._tables["configs"], (record.kind, record.name), record.changes)
        if MIN_ISR in record.changes and record.kind != ConfigKind.GROUP:
            # A lower minimum lets leaders commit without the replicas that were eligible.
            only = record.name if record.kind == ConfigKind.TOPIC else None
            self._revise(self._brokers, lambda partition: partition, only=only)

    def _register(self, record: r.BrokerRegistered) -> None:
        node = record.id
        before = self._brokers.get(node)
        is_new = before is None or before.directory_id != record.directory_id
        # Older metadata does not know what this broker has missed since.
        emptied = is_new or record.has_lost_data or record.has_seen_later_metadata
        self._brokers[node] = Broker(
            node,
            self._image.index,
            record.endpoints,
            record.rack,
            directory_id=record.directory_id,
            min_isr=record.min_isr,
            run_id=record.run_id,
            folds_case=record.folds_case,
            later_stamp=before.later_stamp if before and before.run_id == record.run_id else None,
        )

        def change(partition: Partition) -> Partition:
            if record.has_seen_later_metadata:
                partition = after_lost_epochs(partition)
            if emptied or record.may_have_lost_data:
                return after_loss(partition, node, emptied=emptied)
            return partition

        # A leader that restarts may have lost a tail that it never acknowledged but that followers
        # hold. A new leader epoch makes them cut it off.
        self._revise((node,), change, restarted=node)

    def _fence(self, nodes: tuple[int, ...], stopping: bool) -> None:
        for node in nodes:
            self._brokers[node] = replace(self._brokers[node], fenced=True, stopping=stopping)
        self._revise(nodes, lambda partition: with_isr(partition, without(partition.isr, nodes)))

    def _revise(
        self,
        nodes: Collection[int],
        change: Callable[[Partition], Partition],
        *,
        restarted: int | None = None,
        only: str | None = None,
    ) -> None:
        """Pass every partition with a replica on `nodes` through `change`."""
        self._store_edits()
        affected = frozenset(nodes)
        # Most partitions are in one of a few states, so each state is worked out once.
        known: dict[str | None, dict[Partition, Partition | None]] = {}
        topics = self._topics.values() if only is None else filter(None, [self._topics.get(only)])
        for topic in topics:
            outcomes = known.setdefault(self._image.topic_configs(topic.name).get(MIN_ISR), {})
            for index, old in enumerate(topic.partitions):
                if affected.isdisjoint(old.replicas):
                    continue
                if old not in outcomes:
                    term = old.leader == restarted
                    settled = settle(self._image, topic.name, old, change(old), new_term=term)
                    outcomes[old] = None if settled is old else settled
                if (new := outcomes[old]) is not None:
                    self._edit(topic.id)[index] = new

    def _edit(self, topic_id: bytes) -> list[Partition]:
        if topic_id not in self._edited:
            self._edited[topic_id] = list(self._topics_by_id[topic_id].partitions)
        return self._edited[topic_id]

    def _store_edits(self) -> None:
        for topic_id, partitions in self._edited.items():
            self._put(Topic(self._topics_by_id[topic_id].name, topic_id, tuple(partitions)))
        self._edited.clear()

    def _put(self, topic: Topic) -> None:
        self._topics[topic.name] = self._topics_by_id[topic.id] = topic
