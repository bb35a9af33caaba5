"""Decides whether the built-in schema registry may have `_schemas`."""

from random import Random

from ...protocol.errors import ErrorCode, KafkaError
from ..config import Settings
from ..metadata.image import SCHEMAS_TOPIC, Image
from ..metadata.records import Decision, SchemasTopicTaken
from .internal_topics import internal_topic
from .topics import create_topics

_POLICY = "cleanup.policy"


def take_schemas_topic(
    image: Image, settings: Settings, random: Random, free_id: bytes | None
) -> Decision[None]:
    """Creates it, or takes the topic with `free_id`, which no other registry was found to use."""
    if image.has_registry:
        return Decision(None)
    topic = image.topics.get(SCHEMAS_TOPIC)
    if topic is None:
        new = internal_topic(settings, SCHEMAS_TOPIC, len(image.live_brokers()))
        creation = create_topics(image, settings, random, [new])
        if isinstance(created := creation.reply[0], KafkaError):
            raise created
        return Decision(None, [*creation.records, SchemasTopicTaken(created.id)])
    if topic.id != free_id:
        raise KafkaError(ErrorCode.COORDINATOR_NOT_AVAILABLE, "It has only just been created.")
    if len(topic.partitions) != 1:
        raise KafkaError(ErrorCode.INVALID_PARTITIONS, "It must have one partition.")
    check_schemas_policy(image.topic_configs(SCHEMAS_TOPIC).get(_POLICY))
    return Decision(None, [SchemasTopicTaken(topic.id)])


def check_schemas_policy(cleanup_policy: str | None) -> None:
    if (cleanup_policy or "").strip() != "compact":
        raise KafkaError(
            ErrorCode.INVALID_CONFIG,
            f"{SCHEMAS_TOPIC} must have {_POLICY}=compact, or retention would delete schemas.",
        )
