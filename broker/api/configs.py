"""Describing, changing and listing the settings of topics, groups and brokers."""

from collections import Counter
from collections.abc import Mapping, Sequence

from ...protocol.acl import CLUSTER_NAME, Operation, ResourceType
from ...protocol.errors import ErrorCode, KafkaError
from ...protocol.messages import alter_configs as legacy
from ...protocol.messages import incremental_alter_configs as incremental
from ...protocol.messages.describe_configs import (
    DESCRIBE_CONFIGS,
    DescribeConfigsRequest,
    DescribeConfigsResourceResult,
    DescribeConfigsResponse,
    DescribeConfigsResult,
    DescribeConfigsSynonym,
)
from ...protocol.messages.list_config_resources import (
    LIST_CONFIG_RESOURCES,
    ConfigResource,
    ListConfigResourcesRequest,
    ListConfigResourcesResponse,
)
from ..config import Settings, describe
from ..config.changes import Action, Edit, check_edits, edited
from ..config.listener_changes import of_listeners
from ..controller.configs import alter_configs, check_resource_name
from ..metadata.image import ConfigKind, Image
from ..metadata.records import Decision
from .access import PER_ITEM, OnCluster
from .call import Call
from .loggers import alter_loggers, logger_levels
from .registry import handles
from .repeats import Repeats

# Resource types that are not in the metadata. Of the second we have none.
_BROKER_LOGGER, _CLIENT_METRICS = 8, 16
_OF_LOGGER = 6  # as the source of a value
# Any name has a group's settings, so what exists does not bound the reply.
_MOST_GROUPS = 10_000

Change = tuple[int, str, Sequence[Edit]]
"""A resource's type and name, and the edits to its settings."""


@handles(DESCRIBE_CONFIGS, needs=PER_ITEM)
def describe_configs(call: Call, request: DescribeConfigsRequest) -> DescribeConfigsResponse:
    settings, image = call.broker.settings, call.broker.cluster.image
    results = []
    # User interfaces ask for every topic at once, and most topics are set alike.
    shared: dict[object, list[DescribeConfigsResourceResult]] = {}
    types = {resource.resource_type for resource in request.resources}
    unknown = types - {*ConfigKind, _BROKER_LOGGER, _CLIENT_METRICS}
    repeats, groups = Repeats(), 0
    for resource in request.resources:
        if not repeats.is_answered((resource.resource_type, resource.resource_name)):
            continue
        name, wanted = resource.resource_name, frozenset(resource.configuration_keys or ())
        result = DescribeConfigsResult(resource_type=resource.resource_type, resource_name=name)
        results.append(result)
        try:
            if unknown:  # As in Kafka, that refuses the others too.
                raise KafkaError(ErrorCode.INVALID_REQUEST, f"Unknown resource type {min(unknown)}")
            if resource.resource_type == _BROKER_LOGGER:
                result.configs = _describe_loggers(call, name, wanted)
                continue
            kind = _authorized_kind(call, Operation.DESCRIBE_CONFIGS, resource.resource_type, name)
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
        result.configs = [each for each in entries if each.name in wanted] if wanted else entries
    return DescribeConfigsResponse(results=results)


@handles(legacy.ALTER_CONFIGS, needs=PER_ITEM)
async def replace_configs(
    call: Call, request: legacy.AlterConfigsRequest
) -> legacy.AlterConfigsResponse:
    changes = [
        (r.resource_type, r.resource_name, [(c.name, Action.SET, c.value) for c in r.configs])
        for r in request.resources
    ]
    responses = [
        legacy.AlterConfigsResourceResponse(
            resource_type=kind, resource_name=name, error_code=code, error_message=message
        )
        for kind, name, code, message in await _alter(call, changes, request.validate_only, True)
    ]
    return legacy.AlterConfigsResponse(responses=responses)


@handles(incremental.INCREMENTAL_ALTER_CONFIGS, needs=PER_ITEM)
async def edit_configs(
    call: Call, request: incremental.IncrementalAlterConfigsRequest
) -> incremental.IncrementalAlterConfigsResponse:
    changes = [
        (
            r.resource_type,
            r.resource_name,
            [(c.name, c.config_operation, c.value) for c in r.configs],
        )
        for r in request.resources
    ]
    responses = [
        incremental.AlterConfigsResourceResponse(
            resource_type=kind, resource_name=name, error_code=code, error_message=message
        )
        for kind, name, code, message in await _alter(call, changes, request.validate_only, False)
    ]
    return incremental.IncrementalAlterConfigsResponse(responses=responses)


@handles(LIST_CONFIG_RESOURCES, needs=OnCluster(Operation.DESCRIBE_CONFIGS))
def list_config_resources(
    call: Call, request: ListConfigResourcesRequest
) -> ListConfigResourcesResponse:
    image = call.broker.cluster.image
    names: dict[int, list[str]] = {_CLIENT_METRICS: []}  # all that version 0 lists
    if call.version > 0:
        names[ConfigKind.GROUP] = [name for kind, name in image.configs if kind == ConfigKind.GROUP]
        names[ConfigKind.BROKER] = [str(broker.id) for broker in image.live_brokers()]
        names[_BROKER_LOGGER] = names[ConfigKind.BROKER]
        names[ConfigKind.TOPIC] = list(image.topics)
    if not names.keys() >= set(request.resource_types):
        raise KafkaError(ErrorCode.UNSUPPORTED_VERSION)
    resources = [
        ConfigResource(resource_type=kind, resource_name=name)
        for kind in dict.fromkeys(request.resource_types) or names
        for name in names[kind]
    ]
    return ListConfigResourcesResponse(config_resources=resources)


def _authorized_kind(call: Call, operation: Operation, resource_type: int, name: str) -> ConfigKind:
    match resource_type:
        case ConfigKind.TOPIC:
            call.check(operation, ResourceType.TOPIC, name)
        case ConfigKind.GROUP:
            call.check(operation, ResourceType.GROUP, name)
        case ConfigKind.BROKER:
            call.check(operation, ResourceType.CLUSTER, CLUSTER_NAME)
        case _:
            raise KafkaError(
                ErrorCode.INVALID_REQUEST, f"Unsupported resource type {resource_type}"
            )
    return ConfigKind(resource_type)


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
    call: Call, broker: str, wanted: frozenset[str]
) -> list[DescribeConfigsResourceResult]:
    call.check(Operation.DESCRIBE_CONFIGS, ResourceType.CLUSTER, CLUSTER_NAME)
    return [
        DescribeConfigsResourceResult(
            name=name, value=level, config_source=_OF_LOGGER, documentation=""
        )
        for name, level in logger_levels(broker, call.broker.settings.node_id).items()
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


async def _alter(
    call: Call, changes: Sequence[Change], validate_only: bool, replace_all: bool
) -> list[tuple[int, str, ErrorCode, str | None]]:
    """Changes each resource as a whole or not at all, and says how it went."""

    async def alter(resource_type: int, name: str, edits: Sequence[Edit]) -> None:
        def decide(image: Image) -> Decision[None]:
            settings = call.broker.settings
            decision = alter_configs(image, settings, kind, name, edits, replace_all=replace_all)
            return Decision(None) if validate_only else decision

        if mentions[resource_type, name] > 1:
            raise KafkaError(ErrorCode.INVALID_REQUEST, "Each resource must appear at most once.")
        check_edits(edits)  # Before the caller's rights, as in Kafka.
        if resource_type == _BROKER_LOGGER and not replace_all:
            call.check(Operation.ALTER_CONFIGS, ResourceType.CLUSTER, CLUSTER_NAME)
            alter_loggers(name, call.broker.settings.node_id, edits, validate_only)
            return
        kind = _authorized_kind(call, Operation.ALTER_CONFIGS, resource_type, name)
        kept = {} if replace_all else call.broker.settings.per_broker
        dropped = call.broker.settings.per_broker if replace_all else {}
        named = {key: "" for key, _, _ in edits}
        if kind is not ConfigKind.BROKER or not name or not of_listeners({**dropped, **named}):
            await call.broker.cluster.propose(decide)
            return
        listeners = call.broker.listeners()
        edits = listeners.sealed(edits)
        decide(call.broker.cluster.image)  # The plainer refusals come first.
        await listeners.check(edited(kept, edits, Settings.KEYS))
        if not validate_only:
            await call.broker.cluster.propose(decide)
            await listeners.follow()

    mentions = Counter((resource_type, name) for resource_type, name, _ in changes)
    outcomes: list[tuple[int, str, ErrorCode, str | None]] = []
    for resource_type, name, edits in changes:
        try:
            await alter(resource_type, name, edits)
            outcomes.append((resource_type, name, ErrorCode.NONE, None))
        except KafkaError as error:
            outcomes.append((resource_type, name, error.code, error.message))
    return outcomes
