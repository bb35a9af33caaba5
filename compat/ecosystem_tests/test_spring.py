"""Spring Boot's KafkaAdmin, KafkaTemplate and @KafkaListener, with transactions."""

from pathlib import Path

from harness import maven
from harness.admin import partitions_of
from harness.contents import committed_values, group_offsets
from harness.java import program
from harness.names import unique
from harness.processes import Process

SPRING_BOOT = "org.springframework.boot:spring-boot-starter-kafka:4.2.0"
WORDS = 30


def test_a_listener_copies_what_a_template_sends(cluster):
    name = unique("spring")
    settings = {
        "name": name,
        "words": WORDS,
        "spring.kafka.bootstrap-servers": cluster.bootstrap,
        "spring.kafka.admin.fail-fast": "true",
        "spring.kafka.producer.transaction-id-prefix": name,
        "spring.kafka.consumer.auto-offset-reset": "earliest",
        "spring.kafka.consumer.isolation-level": "read_committed",
        "spring.kafka.consumer.heartbeat-interval": "300ms",
        "spring.kafka.consumer.fetch-max-wait": "100ms",
        "logging.level.root": "warn",
    }
    command = program(
        Path(__file__).with_name("Shouting.java"), classpath=maven.classpath(SPRING_BOOT)
    )
    with Process(*command, *(f"--{key}={each}" for key, each in settings.items())) as application:
        # The listener's offsets are committed in the same transactions as its copies.
        application.wait_until(
            lambda: (
                sum(group_offsets(cluster, name).values()) >= WORDS
                and len(committed_values(cluster, f"{name}-shouts")) >= WORDS
            ),
            "every word to be copied",
            timeout=180,
            interval=0.3,
        )
        assert "the planned failure" in application.output()

    shouts = committed_values(cluster, f"{name}-shouts")
    assert sorted(shouts) == sorted(f"WORD-{number}" for number in range(WORDS))
    assert [len(each.replicas) for each in partitions_of(cluster, f"{name}-words")] == [3, 3, 3]
