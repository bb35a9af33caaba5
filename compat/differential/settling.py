"""Waits for what a broker finishes after it has answered, so that the next reply is certain."""

import itertools
import json

from harness.names import unique
from harness.requests import Topic, records
from harness.waiting import wait_until
from harness.wire import Wire
from klamm.broker.coordinators.placement import partition_for
from klamm.broker.coordinators.transactions.records import ENDING, FORMAT
from klamm.protocol.errors import ErrorCode

from .identities import MADE_UP_PRODUCERS
from .messages import apis, declared, plain, shape_of

#: Kafka's controller answers these before its broker has heard of the change.
CHANGE_METADATA = {
    apis.CreateTopics,
    apis.DeleteTopics,
    apis.CreatePartitions,
    apis.AlterPartitionReassignments,
    apis.AlterConfigs,
    apis.IncrementalAlterConfigs,
    apis.CreateAcls,
    apis.DeleteAcls,
    apis.AlterClientQuotas,
    apis.AlterUserScramCredentials,
}
#: Kafka 2.8 answers these before they are in force.
_NOTIFIED = {
    apis.AlterConfigs,
    apis.IncrementalAlterConfigs,
    apis.AlterClientQuotas,
    apis.AlterUserScramCredentials,
}
#: Where Kafka 2.8 tells its brokers of changes, with a node in ZooKeeper for each.
_NOTIFICATIONS = ("/config/changes", "/kafka-acl-changes", "/kafka-acl-extended-changes")
#: A transaction that is ending: its producer's id and epoch, and its partitions.
_Ending = tuple[int, int, list[tuple[str, int]]]
_serial = itertools.count(1 << 30)


class Aside:
    """A connection to one broker for requests that are not compared."""

    def __init__(self, node, pair):
        self._is_klamm = node.cluster.is_klamm
        # Klamm serves a fellow broker every API, whichever release it is like.
        self.wire = Wire(node, "broker-1" if self._is_klamm else "aside")
        self._pair = pair
        self._mark = unique("mark")
        self._held_up: set[str] = set()  # transactional ids

    def ask(self, api, version: int | None = None, **fields):
        version = self._pair.versions(api)[-1] if version is None else version
        shape = shape_of(api.request, version)
        return self.wire.call(api, declared(shape, plain(shape, fields)), version)

    def until(self, condition, what: str):
        return wait_until(condition, what, interval=0.002)

    def await_metadata(self) -> None:
        """Changes a quota of nobody's, and waits to see it. Changes are applied in order.

        A change shows while its batch is still being applied, so only a second one proves that
        all before the first is in force.
        """
        if self._pair.zookeeper:
            self._await_notifications()
            return
        entity = [{"entity_type": "client-id", "entity_name": self._mark}]
        named = [{"entity_type": "client-id", "match": self._mark}]
        for rate in (float(next(_serial)), float(next(_serial))):
            change = {"entity": entity, "ops": [{"key": "producer_byte_rate", "value": rate}]}
            self.ask(apis.AlterClientQuotas, entries=[change])

            def shows(rate=rate):
                entries = self.ask(apis.DescribeClientQuotas, components=named).entries
                return entries and entries[0].values[0].value == rate

            self.until(shows, "a change of metadata")

    def _await_notifications(self) -> None:
        """On ZooKeeper, only a broker's own settings are described as far as they are in force."""
        key, rate = "max.connection.creation.rate", str(next(_serial))
        broker = {"resource_type": 4, "resource_name": "1"}
        change = [{"name": key, "config_operation": 0, "value": rate}]
        self.ask(apis.IncrementalAlterConfigs, resources=[broker | {"configs": change}])

        def shows():
            asked = [broker | {"configuration_keys": [key]}]
            return (
                self.ask(apis.DescribeConfigs, resources=asked).results[0].configs[0].value == rate
            )

        self.until(shows, "a change of settings")
        # For each new notification Kafka reads all those of the last 15 minutes again, which would
        # slow a run down to a halt. These have been applied, and no other case runs meanwhile.
        zookeeper = self._pair.zookeeper
        for folder in _NOTIFICATIONS:
            for name in zookeeper.get_children(folder) if zookeeper.exists(folder) else ():
                zookeeper.delete(f"{folder}/{name}")

    def await_zookeeper(self, api, reply: dict) -> None:
        """Until Kafka 2.8 has done what it wrote to ZooKeeper before that reply."""
        if api in _NOTIFIED:
            self._await_notifications()
        elif api is apis.DeleteTopics:
            zookeeper = self._pair.zookeeper
            self.until(lambda: not zookeeper.get_children("/admin/delete_topics"), "a deletion")
        elif api is apis.AlterPartitionReassignments:
            for topic in reply["responses"]:
                for each in topic["partitions"]:
                    if not each["error_code"]:
                        self._await_leader_epoch(topic["name"], each["partition_index"])

    def _await_leader_epoch(self, name: str, index: int) -> None:
        state, _ = self._pair.zookeeper.get(f"/brokers/topics/{name}/partitions/{index}/state")
        wanted = index, json.loads(state)["leader_epoch"]

        def shows():
            [topic] = self.ask(apis.Metadata, topics=[{"name": name}]).topics
            return wanted in ((p.partition_index, p.leader_epoch) for p in topic.partitions)

        self.until(shows, "a leader's new epoch")

    def await_topic(self, name: str) -> None:
        """Returns once the topic is made, or is known never to be."""

        def is_decided():
            asked = {"topics": [{"name": name}], "allow_auto_topic_creation": False}
            return not self.ask(apis.Metadata, **asked).topics[0].error_code

        self.until(is_decided, f"the topic {name}")

    def await_syncs(self, scope: str) -> None:
        """Klamm shows only what is on disk. After acks=0 nothing has waited for that."""
        topics = [
            {
                "name": topic.name,
                "partitions": [
                    {"partition_index": each.partition_index, "timestamp": -1}
                    for each in topic.partitions
                ],
            }
            for topic in self.ask(apis.Metadata, topics=None).topics
            if scope in topic.name
        ]

        def all_shows():
            consumer, debugger = (
                self.ask(apis.ListOffsets, replica_id=n, topics=topics) for n in (-1, -2)
            )
            return consumer == debugger

        self.until(all_shows, "a sync")

    def await_markers(self, transactional_id: str) -> None:
        """Until the transaction has ended, or has only markers left that cannot be written."""
        can_tell = self._is_klamm or self._pair.versions(apis.DescribeTransactions)
        ending = self._ending if can_tell else self._ending_in_2_8

        def has_settled():
            self._held_up.discard(transactional_id)
            found = ending(transactional_id)
            if found and self._pair.zookeeper and self._is_held_up(*found):
                self._held_up.add(transactional_id)
            return not found or transactional_id in self._held_up

        self.until(has_settled, "the end of a transaction")

    def await_held_up(self) -> None:
        """A change of metadata may have let those transactions go on."""
        for transactional_id in list(self._held_up):
            self.await_markers(transactional_id)

    def _ending(self, transactional_id: str) -> _Ending | None:
        described = self.ask(apis.DescribeTransactions, 0, transactional_ids=[transactional_id])
        [state] = described.transaction_states
        partitions = [(each.topic, index) for each in state.topics for index in each.partitions]
        is_ending = state.transaction_state.startswith("Prepare")
        return (state.producer_id, state.producer_epoch, partitions) if is_ending else None

    def _ending_in_2_8(self, transactional_id: str) -> _Ending | None:
        """From the last records of Kafka's transaction log, since 2.8 has no call that tells."""
        log = Topic(self.wire, "__transaction_state")
        index = partition_for(transactional_id, 3)
        tail = log.fetch(max(log.end(index) - 100, 0), partition=index)
        entries = (FORMAT.decode(record) for record in reversed(records(tail)))
        last = next((new for key, new in entries if key.transactional_id == transactional_id), None)
        if last is None:
            return None
        if last.status in ENDING:
            return last.producer_id, last.producer_epoch, last.partitions
        # A stranger is refused, once the coordinator has caught up with its own log.
        stranger = {"producer_id": MADE_UP_PRODUCERS, "producer_epoch": 0}
        fields = {"transactional_id": transactional_id, "transaction_timeout_ms": 1}
        reply = self.ask(apis.InitProducerId, **fields, **stranger)
        is_behind = reply.error_code == ErrorCode.CONCURRENT_TRANSACTIONS
        return (last.producer_id, last.producer_epoch, []) if is_behind else None

    def _is_held_up(self, producer_id: int, epoch: int, partitions: list[tuple[str, int]]) -> bool:
        """Whether some partitions refuse its marker, as they can in 2.8, and the rest have it."""
        refusals = []
        for name, index in partitions:
            asked = [{"name": name, "partition_indexes": [index]}]
            [found] = self.ask(apis.DescribeProducers, topics=asked).topics[0].partitions
            own = next((p for p in found.active_producers if p.producer_id == producer_id), None)
            refuses = self._wants_more_replicas(name) or (own and own.producer_epoch > epoch)
            has_marker = own and own.current_txn_start_offset < 0
            if not (refuses or has_marker or found.error_code):
                return False
            refusals.append(refuses)
        return any(refusals)

    def _wants_more_replicas(self, topic: str) -> bool:
        asked = {"resource_name": topic, "configuration_keys": ["min.insync.replicas"]}
        reply = self.ask(apis.DescribeConfigs, resources=[asked | {"resource_type": 2}])
        return any(int(each.value) > 1 for each in reply.results[0].configs)

    def group_state(self, group: str) -> str:
        return self.ask(apis.DescribeGroups, groups=[group]).groups[0].group_state


def warm_up(node, pair) -> None:
    """Kafka makes and loads its internal topics, and gets producer ids, on first use."""
    aside = Aside(node, pair)
    with aside.wire:
        kinds = {0: "group", 1: "transaction"}
        if pair.versions(apis.ShareFetch):
            kinds[2] = "group:AAAAAAAAAAAAAAAAAAAAAg:0"

        def has_coordinators():
            asked = (
                {"key": key, "coordinator_keys": [key], "key_type": n} for n, key in kinds.items()
            )
            replies = [aside.ask(apis.FindCoordinator, **fields) for fields in asked]
            return not any(each.error_code for r in replies for each in (r, *r.coordinators))

        def has_loaded():
            replies = [
                aside.ask(apis.ListGroups),
                aside.ask(apis.InitProducerId, transactional_id=None),
            ]
            for name in "abcdef":  # These reach every partition.
                fields = {"transactional_id": name, "transaction_timeout_ms": 1000}
                replies.append(aside.ask(apis.InitProducerId, **fields))
            return all(reply.error_code == ErrorCode.NONE for reply in replies)

        wait_until(has_coordinators, "the internal topics")
        wait_until(has_loaded, "the coordinators")
