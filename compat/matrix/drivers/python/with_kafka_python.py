"""kafka-python. Release 3.0 changed what the admin calls take and return."""

import logging
import os

import kafka
from kafka import OffsetAndMetadata, TopicPartition, admin
from serving import incoming, objects, outgoing, security_protocol, serve

TIMEOUT = 40
IS_OLD = kafka.__version__.startswith("2.")
#: With this, it speaks as to a broker of that release, and does not ask what the broker serves.
RELEASE = os.environ.get("BROKER_RELEASE")
PINNED = {"api_version": tuple(map(int, RELEASE.split(".")))} if RELEASE else {}


def connection(options):
    return {
        "bootstrap_servers": options.bootstrap.split(","),
        "security_protocol": security_protocol(options),
        "ssl_cafile": options.ca_file,
        "sasl_mechanism": options.mechanism,
        "sasl_plain_username": options.user,
        "sasl_plain_password": options.password,
        "reconnect_backoff_max_ms": 1000,
    }


def positions(topic, offsets):
    return {TopicPartition(topic, index): OffsetAndMetadata(end, "") for index, end in offsets}


class Producer:
    def __init__(self, options):
        self.options = options
        settings = (
            connection(options)
            | PINNED
            | {
                "acks": options.acks,
                "compression_type": None if options.codec == "none" else options.codec,
                "linger_ms": 5,
            }
        )
        if PINNED:  # It first connects when it sends.
            settings["max_block_ms"] = options.connect_ms
        if not IS_OLD:
            settings["bootstrap_timeout_ms"] = options.connect_ms
            settings["enable_idempotence"] = options.idempotent
            settings["transactional_id"] = options.transactional_id
        self.client = kafka.KafkaProducer(**settings)
        if options.transactional_id:
            self.client.init_transactions()

    def send(self, partition, records):
        topic = self.options.topic
        futures = [
            self.client.send(
                topic, partition=partition, timestamp_ms=record["timestamp"], **outgoing(record)
            )
            for record in records
        ]
        return [future.get(TIMEOUT).offset for future in futures]

    def begin(self):
        self.client.begin_transaction()

    def send_offsets(self, offsets):
        consumer = objects[self.options.consumer]
        member = consumer.client.group_metadata()
        self.client.send_offsets_to_transaction(positions(consumer.topic, offsets), member)

    def commit(self):
        self.client.commit_transaction()

    def abort(self):
        self.client.abort_transaction()

    def close(self):
        self.client.close(5)


class Consumer:
    def __init__(self, options):
        self.topic = options.topic
        settings = (
            connection(options)
            | PINNED
            | {
                "group_id": options.group if options.offset is None else None,
                "enable_auto_commit": False,
                "auto_offset_reset": "earliest",
                "max_partition_fetch_bytes": options.fetch_bytes,
                "heartbeat_interval_ms": options.heartbeat_ms,
            }
        )
        if options.read_committed:
            settings["isolation_level"] = "read_committed"
        if options.instance_id:
            settings["group_instance_id"] = options.instance_id
        if options.rebalancing == "cooperative":
            from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor

            settings["partition_assignment_strategy"] = [CooperativeStickyAssignor]
        self.client = kafka.KafkaConsumer(**settings)
        if options.offset is None:
            self.client.subscribe([self.topic])
            # 3.0 joins again if the metadata comes late, and never finishes that join if it
            # outlasts one poll.
            self.client.partitions_for_topic(self.topic)
        else:
            self.client.assign([TopicPartition(self.topic, 0)])
            self.client.seek(TopicPartition(self.topic, 0), options.offset)

    def poll(self):
        return [
            incoming(r.partition, r.offset, r.timestamp, r.key, r.value, r.headers)
            for records in self.client.poll(200).values()
            for r in records
        ]

    def commit(self, offsets):
        self.client.commit(positions(self.topic, offsets))

    def close(self):
        self.client.close()


class Admin:
    def __init__(self, options):
        self.connection = connection(options)
        self.client = admin.KafkaAdminClient(**self.connection)

    def create_topic(self, topic, partitions, replicas, configs):
        new = admin.NewTopic(topic, partitions, replicas, topic_configs=configs)
        self.client.create_topics([new])

    def delete_topic(self, topic):
        self.client.delete_topics([topic])

    def topics(self):
        return self.client.list_topics()

    def leaders(self, topic):
        index, leader = ("partition", "leader") if IS_OLD else ("partition_index", "leader_id")
        partitions = self.client.describe_topics([topic])[0]["partitions"]
        return [each[leader] for each in sorted(partitions, key=lambda each: each[index])]

    def add_partitions(self, topic, total):
        self.client.create_partitions({topic: admin.NewPartitions(total)})

    def set_config(self, topic, name, value):
        self.client.alter_configs([admin.ConfigResource("topic", topic, {name: value})])

    def config(self, topic, name):
        found = self.client.describe_configs([admin.ConfigResource("topic", topic, {name: None})])
        if IS_OLD:
            return found[0].to_object()["resources"][0]["config_entries"][0]["config_value"]
        return found["topic"][topic][name]["value"]

    def offset_at(self, topic, timestamp):
        consumer, partition = (
            kafka.KafkaConsumer(**self.connection, **PINNED),
            TopicPartition(topic, 0),
        )
        try:
            if timestamp < 0:
                ask = (consumer.beginning_offsets, consumer.end_offsets)[timestamp]
                return ask([partition])[partition]
            return consumer.offsets_for_times({partition: timestamp})[partition].offset
        finally:
            consumer.close()

    def delete_records(self, topic, offset):
        self.client.delete_records({TopicPartition(topic, 0): offset})

    def groups(self):
        if IS_OLD:
            return [name for name, _ in self.client.list_consumer_groups()]
        return [each["group_id"] for each in self.client.list_groups()]

    def group_state(self, group):
        if IS_OLD:
            (found,) = self.client.describe_consumer_groups([group])
            return [found.state, len(found.members)]
        found = self.client.describe_groups([group])[group]
        return [found["group_state"], len(found["members"])]

    def group_offset(self, group, topic):
        if IS_OLD:
            found = self.client.list_consumer_group_offsets(group)
        else:
            found = self.client.list_group_offsets({group: None})[group]
        return found[TopicPartition(topic, 0)].offset

    def delete_group(self, group):
        (self.client.delete_consumer_groups if IS_OLD else self.client.delete_groups)([group])

    def close(self):
        self.client.close()


logging.basicConfig()
serve(producer=Producer, consumer=Consumer, admin=Admin)
