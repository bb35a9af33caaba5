"""aiokafka, on an event loop beside the threads that serve requests."""

import asyncio
import logging
import threading

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition, admin, errors
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.helpers import create_ssl_context
from serving import incoming, objects, outgoing, security_protocol, serve

loop = asyncio.new_event_loop()


def wait_for(coroutine):
    return asyncio.run_coroutine_threadsafe(coroutine, loop).result()


class Blocking:
    """Opens an object of the classes below, and waits for each of its calls."""

    def __init__(self, inner, options):
        self.inner = inner
        wait_for(inner.open(options))

    def __getattr__(self, method):
        return lambda **arguments: wait_for(getattr(self.inner, method)(**arguments))


def connection(options):
    return {
        "bootstrap_servers": options.bootstrap.split(","),
        "security_protocol": security_protocol(options),
        "ssl_context": create_ssl_context(cafile=options.ca_file) if options.tls else None,
        "sasl_mechanism": options.mechanism or "PLAIN",
        "sasl_plain_username": options.user,
        "sasl_plain_password": options.password,
    }


def positions(topic, offsets):
    return {TopicPartition(topic, index): end for index, end in offsets}


def check(results):
    """The admin client returns responses as they came."""
    for _, code, *_ in results:
        if code:
            raise errors.for_code(code)


class Producer:
    async def open(self, options):
        self.options = options
        self.client = AIOKafkaProducer(
            **connection(options),
            acks=options.acks,
            compression_type=None if options.codec == "none" else options.codec,
            enable_idempotence=options.idempotent,
            transactional_id=options.transactional_id,
        )
        await self.client.start()

    async def send(self, partition, records):
        topic = self.options.topic
        futures = [
            await self.client.send(
                topic, partition=partition, timestamp_ms=record["timestamp"], **outgoing(record)
            )
            for record in records
        ]
        return [report and report.offset for report in await asyncio.gather(*futures)]

    async def begin(self):
        await self.client.begin_transaction()

    async def send_offsets(self, offsets):
        read = objects[self.options.consumer].inner.options
        await self.client.send_offsets_to_transaction(positions(read.topic, offsets), read.group)

    async def commit(self):
        await self.client.commit_transaction()

    async def abort(self):
        await self.client.abort_transaction()

    async def close(self):
        await self.client.stop()


class Consumer:
    async def open(self, options):
        self.options = options
        self.client = AIOKafkaConsumer(
            **connection(options),
            group_id=options.group if options.offset is None else None,
            group_instance_id=options.instance_id,
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            isolation_level="read_committed" if options.read_committed else "read_uncommitted",
            max_partition_fetch_bytes=options.fetch_bytes,
            heartbeat_interval_ms=options.heartbeat_ms,
        )
        await self.client.start()
        if options.offset is None:
            self.client.subscribe([options.topic])
        else:
            self.client.assign([TopicPartition(options.topic, 0)])
            self.client.seek(TopicPartition(options.topic, 0), options.offset)

    async def poll(self):
        return [
            incoming(r.partition, r.offset, r.timestamp, r.key, r.value, r.headers)
            for records in (await self.client.getmany(timeout_ms=200)).values()
            for r in records
        ]

    async def commit(self, offsets):
        await self.client.commit(positions(self.options.topic, offsets))

    async def close(self):
        await self.client.stop()


class Admin:
    async def open(self, options):
        self.connection = connection(options)
        self.client = admin.AIOKafkaAdminClient(**self.connection)
        await self.client.start()

    async def create_topic(self, topic, partitions, replicas, configs):
        new = admin.NewTopic(topic, partitions, replicas, topic_configs=configs)
        check((await self.client.create_topics([new])).topic_errors)

    async def delete_topic(self, topic):
        check((await self.client.delete_topics([topic])).topic_error_codes)

    async def topics(self):
        return await self.client.list_topics()

    async def leaders(self, topic):
        partitions = (await self.client.describe_topics([topic]))[0]["partitions"]
        return [each["leader"] for each in sorted(partitions, key=lambda each: each["partition"])]

    async def add_partitions(self, topic, total):
        await self.client.create_partitions({topic: admin.NewPartitions(total)})

    async def set_config(self, topic, name, value):
        resource = ConfigResource(ConfigResourceType.TOPIC, topic, {name: value})
        await self.client.alter_configs([resource])

    async def config(self, topic, name):
        resource = ConfigResource(ConfigResourceType.TOPIC, topic, {name: None})
        (found,) = await self.client.describe_configs([resource])
        return found.to_object()["resources"][0]["config_entries"][0]["config_value"]

    async def offset_at(self, topic, timestamp):
        partition = TopicPartition(topic, 0)
        async with AIOKafkaConsumer(topic, **self.connection) as consumer:
            if timestamp < 0:
                ask = (consumer.beginning_offsets, consumer.end_offsets)[timestamp]
                return (await ask([partition]))[partition]
            return (await consumer.offsets_for_times({partition: timestamp}))[partition].offset

    async def delete_records(self, topic, offset):
        await self.client.delete_records({TopicPartition(topic, 0): admin.RecordsToDelete(offset)})

    async def groups(self):
        return [name for name, *_ in await self.client.list_consumer_groups()]

    async def group_state(self, group):
        (response,) = await self.client.describe_consumer_groups([group])
        (found,) = response.to_object()["groups"]
        return [found["state"], len(found["members"])]

    async def group_offset(self, group, topic):
        found = await self.client.list_consumer_group_offsets(group)
        return found[TopicPartition(topic, 0)].offset

    async def close(self):
        await self.client.close()


logging.basicConfig()
threading.Thread(target=loop.run_forever, daemon=True).start()
serve(
    producer=lambda options: Blocking(Producer(), options),
    consumer=lambda options: Blocking(Consumer(), options),
    admin=lambda options: Blocking(Admin(), options),
)
