"""The Python clients on a real broker. compat/ has the wider checks, beside Apache Kafka."""

import asyncio
import time

import aiokafka
import confluent_kafka
import kafka
import pytest
from support.clients import CODECS, PATIENCE, PYTHON_CLIENTS, Confluent, Target, sample_messages
from support.process import ServeProcess

MESSAGES = sample_messages(int(time.time() * 1000))


@pytest.fixture(scope="module")
def bootstrap():
    with ServeProcess("--ephemeral", "--override", f"num.partitions={len(CODECS)}") as broker:
        yield broker.bootstrap_servers


@pytest.mark.parametrize("writer", PYTHON_CLIENTS)
def test_every_client_reads_every_codec_from_a_topic_made_on_first_use(bootstrap, writer):
    targets = [Target(writer, index, codec) for index, codec in enumerate(CODECS)]
    PYTHON_CLIENTS[writer].write(bootstrap, targets, MESSAGES)
    for reader in PYTHON_CLIENTS.values():
        assert reader.read(bootstrap, targets, len(MESSAGES)) == dict.fromkeys(targets, MESSAGES)


def take_with_confluent(bootstrap):
    settings = {"bootstrap.servers": bootstrap, "group.id": "all", "auto.offset.reset": "earliest"}
    with confluent_kafka.Consumer(settings) as consumer:
        consumer.subscribe(["orders"])
        message = consumer.poll(PATIENCE)
        consumer.commit(message, asynchronous=False)
        return message.offset()


def take_with_kafka_python(bootstrap):
    consumer = kafka.KafkaConsumer("orders", bootstrap_servers=bootstrap, group_id="all")
    try:
        [[record]] = consumer.poll(PATIENCE * 1000, max_records=1).values()
        consumer.commit()
        return record.offset
    finally:
        consumer.close()


def take_with_aiokafka(bootstrap):
    async def take():
        consumer = aiokafka.AIOKafkaConsumer("orders", bootstrap_servers=bootstrap, group_id="all")
        async with consumer, asyncio.timeout(PATIENCE):
            record = await consumer.getone()
            await consumer.commit()
            return record.offset

    return asyncio.run(take())


def test_each_client_resumes_where_the_last_committed_before_the_broker_was_killed(tmp_path):
    takers = [take_with_confluent, take_with_kafka_python, take_with_aiokafka, take_with_confluent]
    for offset, take in enumerate(takers):
        with ServeProcess("--data-dir", tmp_path, "--topic", "orders") as broker:
            if offset == 0:
                Confluent().write(broker.bootstrap_servers, [Target("orders", 0)], MESSAGES)
            assert take(broker.bootstrap_servers) == offset
