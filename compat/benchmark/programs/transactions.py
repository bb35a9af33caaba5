"""The librdkafka side of cases/transactions.py. It takes the same lines as Transactions.java."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

from confluent_kafka import Producer

VALUE = bytes(100)


def transact(producer, topic, partitions, until):
    count = 0
    while not count or time.perf_counter() < until:
        producer.begin_transaction()
        for index in range(partitions):
            producer.produce(topic, VALUE, partition=index)
        producer.commit_transaction(60)
        count += 1
    return count


def open_producer(bootstrap, topic, number):
    settings = {
        "bootstrap.servers": bootstrap,
        "transactional.id": f"benchmark-{number}",
        "linger.ms": 0,
        "socket.nagle.disable": True,
    }
    producer = Producer(settings)
    producer.init_transactions(60)
    producer.list_topics(topic, timeout=60)
    return producer


def run_all(producers, topic, partitions, seconds):
    started = time.perf_counter()
    with ThreadPoolExecutor(len(producers)) as pool:
        runs = [pool.submit(transact, p, topic, partitions, started + seconds) for p in producers]
    return sum(each.result() for each in runs), time.perf_counter() - started


def main():
    for token, verb, *words in map(str.split, sys.stdin):
        result = 0, 0
        if verb == "open":
            bootstrap, topic, count, partitions = words
            producers = [open_producer(bootstrap, topic, n) for n in range(int(count))]
            run_all(producers, topic, int(partitions), 0)
        elif verb == "run":
            result = run_all(producers, topic, int(partitions), float(words[0]))
        else:
            producers.clear()
        print(f"{token} done {result[0]} {result[1]}\n", end="", flush=True)


main()
