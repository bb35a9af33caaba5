"""Creating the topics that are needed and missing, where no request asks for their creation."""

from collections.abc import Iterable, Mapping, Sequence
from random import Random

from ...protocol.errors import KafkaError
from ..cluster.cluster import Cluster
from ..config import Settings
from ..metadata.image import INTERNAL_TOPICS, Topic
from ..security.quotas import UNCOUNTED, Mutations
from .internal_topics import internal_topic
from .schemas_topic import take_schemas_topic
from .topics import Created, NewTopic, create_topics


async def ensure_topics(
    cluster: Cluster,
    settings: Settings,
    random: Random,
    topics: Sequence[NewTopic],
    quota: Mutations = UNCOUNTED,
) -> dict[str, KafkaError]:
    """Create those that are missing. Returns why any still are."""
    missing = [topic for topic in topics if topic.name not in cluster.image.topics]
    if not missing:
        return {}
    results: Sequence[Created | KafkaError]
    try:
        results = await cluster.propose(
            lambda image: create_topics(image, settings, random, missing, quota)
        )
    except KafkaError as error:
        results = [error] * len(missing)
    return {
        topic.name: result
        for topic, result in zip(missing, results, strict=True)
        if isinstance(result, KafkaError) and topic.name not in cluster.image.topics
    }


async def ensure_topic(
    cluster: Cluster, settings: Settings, random: Random, name: str, configs: Mapping[str, str]
) -> None:
    topic = NewTopic(name, configs=configs)
    if error := (await ensure_topics(cluster, settings, random, [topic])).get(name):
        raise error


async def auto_create(
    cluster: Cluster,
    settings: Settings,
    random: Random,
    names: Iterable[str],
    quota: Mutations = UNCOUNTED,
) -> dict[str, KafkaError]:
    """Create missing topics with the defaults. Returns why any are still missing."""
    live = len(cluster.image.live_brokers())
    topics = [
        internal_topic(settings, name, live) if name in INTERNAL_TOPICS else NewTopic(name)
        for name in dict.fromkeys(names)
    ]
    return await ensure_topics(cluster, settings, random, topics, quota)


async def ensure_internal_topic(
    cluster: Cluster, settings: Settings, random: Random, name: str
) -> Topic:
    if errors := await auto_create(cluster, settings, random, [name]):
        raise errors[name]
    return cluster.image.topic(name)


async def ensure_schemas_topic(
    cluster: Cluster, settings: Settings, random: Random, free_id: bytes | None
) -> None:
    await cluster.propose(lambda image: take_schemas_topic(image, settings, random, free_id))
