"""librdkafka, through confluent-kafka. Its newest release is also the witness."""

import confluent_kafka as library
from confluent_kafka import KafkaError, KafkaException, TopicPartition, admin
from serving import incoming, objects, outgoing, security_protocol, serve

TIMEOUT = 40


def connection(options):
    settings = {
        "bootstrap.servers": options.bootstrap,
        "security.protocol": security_protocol(options),
        "ssl.ca.location": options.ca_file,
        "sasl.mechanism": options.mechanism,
        "sasl.username": options.user,
        "sasl.password": options.password,
        "reconnect.backoff.max.ms": 1000,
    }
    return {name: value for name, value in settings.items() if value}


def positions(topic, offsets):
    return [TopicPartition(topic, *each) for each in offsets]


def as_record(message):
    if message.error():
        raise KafkaException(message.error())
    place = (message.partition(), message.offset(), message.timestamp()[1])
    return incoming(*place, message.key(), message.value(), message.headers())


def only_result(futures):
    (future,) = futures.values()
    return future.result()


class Producer:
    def __init__(self, options):
        self.options = options
        self.refusal = None
        settings = connection(options) | {
            "acks": options.acks,
            "compression.type": options.codec,
            "enable.idempotence": options.idempotent,
            "message.timeout.ms": TIMEOUT * 1000,
            "error_cb": self.note_error,
        }
        if options.transactional_id:
            settings["transactional.id"] = options.transactional_id
        self.client = library.Producer(settings)
        if options.transactional_id:
            self.client.init_transactions(TIMEOUT)

    def note_error(self, error):
        """librdkafka tries a refused login again and again, and reports it only here."""
        if error.code() == KafkaError._AUTHENTICATION:
            self.refusal = error

    def send(self, partition, records):
        reports = []
        for record in records:
            self.client.produce(
                self.options.topic,
                partition=partition,
                timestamp=record["timestamp"],
                on_delivery=lambda error, message: reports.append((error, message.offset())),
                **outgoing(record),
            )
        while self.client.flush(0.1):
            if self.refusal:
                raise KafkaException(self.refusal)
        for error, _ in reports:
            if error:
                raise KafkaException(error)
        return [offset for _, offset in reports]

    def begin(self):
        self.client.begin_transaction()

    def send_offsets(self, offsets):
        consumer = objects[self.options.consumer]
        member = consumer.client.consumer_group_metadata()
        self.client.send_offsets_to_transaction(positions(consumer.topic, offsets), member, TIMEOUT)

    def commit(self):
        self.client.commit_transaction(TIMEOUT)

    def abort(self):
        self.client.abort_transaction(TIMEOUT)

    def close(self):
        del self.client


class Consumer:
    def __init__(self, options):
        self.topic = options.topic
        settings = connection(options) | {
            "group.id": options.group,
            "enable.auto.commit": False,
            "auto.offset.reset": "earliest",
            "isolation.level": "read_committed" if options.read_committed else "read_uncommitted",
            "max.partition.fetch.bytes": options.fetch_bytes,
            "check.crcs": True,
        }
        if options.rebalancing == "server":
            settings["group.protocol"] = "consumer"
        else:
            settings["heartbeat.interval.ms"] = options.heartbeat_ms
        if options.rebalancing == "cooperative":
            settings["partition.assignment.strategy"] = "cooperative-sticky"
        if options.instance_id:
            settings["group.instance.id"] = options.instance_id
        self.client = library.Consumer(settings)
        if options.offset is None:
            self.client.subscribe([self.topic])
        else:
            self.client.assign([TopicPartition(self.topic, 0, options.offset)])

    def poll(self):
        return [as_record(message) for message in self.client.consume(500, 0.2)]

    def commit(self, offsets):
        for each in self.client.commit(offsets=positions(self.topic, offsets), asynchronous=False):
            if each.error:
                raise KafkaException(each.error)

    def close(self):
        self.client.close()


class Admin:
    def __init__(self, options):
        self.connection = connection(options)
        self.client = admin.AdminClient(self.connection)

    def create_topic(self, topic, partitions, replicas, configs):
        new = admin.NewTopic(topic, partitions, replicas, config=configs)
        only_result(self.client.create_topics([new], operation_timeout=TIMEOUT))

    def delete_topic(self, topic):
        only_result(self.client.delete_topics([topic], operation_timeout=TIMEOUT))

    def topics(self):
        return list(self.client.list_topics(timeout=TIMEOUT).topics)

    def leaders(self, topic):
        return [each["leader"] for each in self.placement(topic)]

    def add_partitions(self, topic, total):
        only_result(self.client.create_partitions([admin.NewPartitions(topic, total)]))

    def set_config(self, topic, name, value):
        if hasattr(self.client, "incremental_alter_configs"):
            entry = admin.ConfigEntry(
                name, value, incremental_operation=admin.AlterConfigOpType.SET
            )
            resource = admin.ConfigResource("topic", topic, incremental_configs=[entry])
            only_result(self.client.incremental_alter_configs([resource]))
        else:
            resource = admin.ConfigResource("topic", topic, set_config={name: value})
            only_result(self.client.alter_configs([resource]))

    def config(self, topic, name):
        resource = admin.ConfigResource("topic", topic)
        return only_result(self.client.describe_configs([resource]))[name].value

    def offset_at(self, topic, timestamp):
        consumer = library.Consumer(self.connection | {"group.id": topic})
        try:
            if timestamp < 0:
                return consumer.get_watermark_offsets(TopicPartition(topic, 0), TIMEOUT)[timestamp]
            (found,) = consumer.offsets_for_times([TopicPartition(topic, 0, timestamp)], TIMEOUT)
            return found.offset
        finally:
            consumer.close()

    def delete_records(self, topic, offset):
        only_result(self.client.delete_records([TopicPartition(topic, 0, offset)]))

    def groups(self):
        return [each.group_id for each in self.client.list_consumer_groups().result().valid]

    def group_state(self, group):
        found = only_result(self.client.describe_consumer_groups([group]))
        return [found.state.name, len(found.members)]

    def group_offset(self, group, topic):
        return self.group_offsets(group, topic, 1)[0]

    def delete_group(self, group):
        only_result(self.client.delete_consumer_groups([group]))

    def close(self):
        del self.client

    # Only the witness is asked what follows.

    def brokers(self):
        return sorted(self.client.list_topics(timeout=TIMEOUT).brokers)

    def placement(self, topic):
        """Asks for all topics, since naming one that is missing could create it."""
        found = self.client.list_topics(timeout=TIMEOUT).topics[topic].partitions
        return [
            {"leader": each.leader, "replicas": each.replicas, "in_sync": each.isrs}
            for _, each in sorted(found.items())
        ]

    def is_in_sync(self):
        topics = self.client.list_topics(timeout=TIMEOUT).topics.values()
        partitions = [each for topic in topics for each in topic.partitions.values()]
        return all(set(each.isrs) == set(each.replicas) for each in partitions)

    def end_offsets(self, topic, partitions):
        asked = {TopicPartition(topic, n): admin.OffsetSpec.latest() for n in range(partitions)}
        self.placement(topic)  # or it would go on asking the leaders that it has cached
        answers = self.client.list_offsets(asked, request_timeout=TIMEOUT)
        return [answers[partition].result().offset for partition in asked]

    def group_offsets(self, group, topic, partitions):
        asked = [TopicPartition(topic, index) for index in range(partitions)]
        request = library.ConsumerGroupTopicPartitions(group, asked)
        found = only_result(self.client.list_consumer_group_offsets([request])).topic_partitions
        return [max(each.offset, -1) for each in sorted(found, key=lambda each: each.partition)]

    def describe_group(self, group):
        found = only_result(self.client.describe_consumer_groups([group]))
        shares = [member.assignment.topic_partitions for member in found.members]
        return {
            "state": found.state.name,
            "type": found.type.name,
            "assignor": found.partition_assignor,
            "instances": [member.group_instance_id for member in found.members],
            "shares": sorted(sorted(each.partition for each in share) for share in shares),
        }

    def contents(self, topic, partition, read_committed):
        settings = self.connection | {
            "group.id": topic,
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "check.crcs": True,
            "fetch.wait.max.ms": 20,
            "isolation.level": "read_committed" if read_committed else "read_uncommitted",
        }
        with library.Consumer(settings) as consumer:
            consumer.assign([TopicPartition(topic, partition, library.OFFSET_BEGINNING)])
            records = []
            while (message := consumer.poll(TIMEOUT)) is not None:
                if message.error() and message.error().code() == KafkaError._PARTITION_EOF:
                    return records
                records.append(as_record(message))
        raise TimeoutError(f"the end of {topic} did not come")


serve(producer=Producer, consumer=Consumer, admin=Admin)
