"""Describing and listing the settings of topics, groups and brokers."""

from collections.abc import Mapping

from ....protocol.acl import Operation
from ....protocol.errors import ErrorCode, KafkaError
from ....protocol.messages.describe_configs import (
    DESCRIBE_CONFIGS,
    DescribeConfigsRequest,
    DescribeConfigsResourceResult,
    DescribeConfigsResponse,
    DescribeConfigsResult,
    DescribeConfigsSynonym,
)
from ....protocol.messages.list_config_resources import (
    LIST_CONFIG_RESOURCES,
    ConfigResource,
    ListConfigResourcesRequest,
    ListConfigResourcesResponse,
)
from ...config import Settings, describe
from ...controller.configs import check_resource_name
from ...coordinators.placement import java_hash
from ...metadata.image import ConfigKind
from ..access import PER_ITEM, OnCluster
from ..caller import Caller
from ..registry import handles
from ..repeats import Repeats
from .config_resources import BROKER_LOGGER, CLIENT_METRICS, authorized_kind
from .loggers import logger_levels

_OF_LOGGER = 6  # Kafka's number for "this value is a logger's level"
# Every group name has settings, even if no such group exists, so the reply needs a limit.
_MOST_GROUPS = 10_000
# Keys that share a slot of the hash table come in the order in which Kafka declares them.
_DECLARED_EARLY = ("segment.bytes", "index.interval.bytes")


@handles(DESCRIBE_CONFIGS, needs=PER_ITEM)
def describe_configs(caller: Caller, request: DescribeConfigsRequest) -> DescribeConfigsResponse:
    settings, image = caller.broker.settings, caller.broker.cluster.image
    results = []
    # User interfaces ask for every topic at once, and most topics are set alike.
    shared: dict[object, list[DescribeConfigsResourceResult]] = {}
    types = {resource.resource_type for resource in request.resources}
    unknown = types - {*ConfigKind, BROKER_LOGGER, CLIENT_METRICS}
    repeats, groups = Repeats(), 0
    for resource in request.resources:
        if not repeats.is_answered((resource.resource_type, resource.resource_name)):
            continue
        name, wanted = resource.resource_name, frozenset(resource.configuration_keys or ())
        result = DescribeConfigsResult(resource_type=resource.resource_type, resource_name=name)
        results.append(result)
        try:
            if unknown:  # As in Kafka, one unknown type fails every resource in the request.
                raise KafkaError(ErrorCode.INVALID_REQUEST, f"Unknown resource type {min(unknown)}")
            if resource.resource_type == BROKER_LOGGER:
                result.configs = _describe_loggers(caller, name, wanted)
                continue
            kind = authorized_kind(caller, Operation.DESCRIBE_CONFIGS, resource.resource_type, name)
            check_resource_name(kind, name, settings.node_id)
            if kind is ConfigKind.TOPIC:
                image.topic(name)
            elif kind is ConfigKind.GROUP and (groups := groups + 1) > _MOST_GROUPS:
                raise KafkaError(ErrorCode.INVALID_REQUEST, "The request names too many groups.")
        except KafkaError as error:
            result.error_code, result.error_message = error.code, error.message
            continue
        stored = image.configs.get((kind, name), {})
        likeness = (kind, bool(name), *stored.items())
        if likeness not in shared:
            shared[likeness] = [
                _entry(each, request) for each in _describe(settings, kind, name, stored)
            ]
        entries = shared[likeness]
        result.configs = _named(entries, wanted, kind) if wanted else entries
    return DescribeConfigsResponse(results=results)


@handles(LIST_CONFIG_RESOURCES, needs=OnCluster(Operation.DESCRIBE_CONFIGS))
def list_config_resources(
    caller: Caller, request: ListConfigResourcesRequest
) -> ListConfigResourcesResponse:
    image = caller.broker.cluster.image
    names: dict[int, list[str]] = {CLIENT_METRICS: []}  # all that version 0 lists
    if caller.version > 0:
        names[ConfigKind.GROUP] = [name for kind, name in image.configs if kind == ConfigKind.GROUP]
        names[ConfigKind.BROKER] = [str(broker.id) for broker in image.live_brokers()]
        names[BROKER_LOGGER] = names[ConfigKind.BROKER]
        names[ConfigKind.TOPIC] = list(image.topics)
    if not names.keys() >= set(request.resource_types):
        raise KafkaError(ErrorCode.UNSUPPORTED_VERSION)
    resources = [
        ConfigResource(resource_type=kind, resource_name=name)
        for kind in dict.fromkeys(request.resource_types) or names
        for name in names[kind]
    ]
    return ListConfigResourcesResponse(config_resources=resources)


def _named(
    entries: list[DescribeConfigsResourceResult], wanted: frozenset[str], kind: ConfigKind
) -> list[DescribeConfigsResourceResult]:
    """In the order of Kafka's hash table of all the keys. Some clients' tests rely on that."""
    slots = 512 if kind is ConfigKind.BROKER else 64

    def slot_of(entry: DescribeConfigsResourceResult) -> tuple[int, bool]:
        code = java_hash(entry.name)
        return (code ^ code >> 16) % slots, entry.name not in _DECLARED_EARLY

    return sorted((each for each in entries if each.name in wanted), key=slot_of)


def _describe(
    settings: Settings, kind: ConfigKind, name: str, stored: Mapping[str, str]
) -> list[describe.Described]:
    if kind is ConfigKind.TOPIC:
        return describe.describe_topic_configs(settings, stored)
    if kind is ConfigKind.GROUP:
        return describe.describe_group_configs(settings, stored)
    if name:
        return describe.describe_broker_configs(settings)
    return describe.describe_cluster_configs(settings)


def _describe_loggers(
    caller: Caller, broker: str, wanted: frozenset[str]
) -> list[DescribeConfigsResourceResult]:
    caller.check_on_cluster(Operation.DESCRIBE_CONFIGS)
    return [
        DescribeConfigsResourceResult(
            name=name, value=level, config_source=_OF_LOGGER, documentation=""
        )
        for name, level in logger_levels(broker, caller.broker.settings.node_id).items()
        if not wanted or name in wanted
    ]


def _entry(
    described: describe.Described, request: DescribeConfigsRequest
) -> DescribeConfigsResourceResult:
    synonyms = described.synonyms if request.include_synonyms else []
    return DescribeConfigsResourceResult(
        name=described.name,
        value=described.value,
        read_only=described.read_only,
        is_default=described.source is describe.Source.DEFAULT,
        config_source=described.source,
        is_sensitive=described.sensitive,
        synonyms=[
            DescribeConfigsSynonym(name=each.name, value=each.value, source=each.source)
            for each in synonyms
        ],
        config_type=described.key.type,
        documentation=described.key.description if request.include_documentation else None,
    )
