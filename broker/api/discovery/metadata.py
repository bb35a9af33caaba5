"""Metadata: the brokers, and the topics that were asked for, created on demand."""

from collections.abc import Collection, Iterable

from msgspec.structs import replace

from ....protocol.acl import Operation, ResourceType
from ....protocol.errors import ErrorCode, KafkaError
from ....protocol.messages.metadata import (
    METADATA,
    MetadataRequest,
    MetadataResponse,
    MetadataResponseBroker,
    MetadataResponseTopic,
)
from ....protocol.types import NO_UUID
from ...controller.ensure import auto_create
from ...controller.topics import check_topic_name
from ...metadata.image import INTERNAL_TOPICS
from ..access import PER_ITEM
from ..caller import Caller
from ..registry import Answer, handles
from .topic_descriptions import descriptions

_DESCRIBE, _TOPIC = Operation.DESCRIBE, ResourceType.TOPIC


def _refuse(caller: Caller, request: MetadataRequest, error: KafkaError) -> MetadataResponse:
    return MetadataResponse(
        error_code=error.code,
        topics=[
            MetadataResponseTopic(
                error_code=error.code, name=topic.name or "", topic_id=topic.topic_id
            )
            for topic in request.topics or ()
        ],
    )


@handles(METADATA, needs=PER_ITEM, refuse=_refuse)
def metadata(caller: Caller, request: MetadataRequest) -> Answer[MetadataResponse]:
    caller.hang_up_if_cut_off()
    image = caller.broker.cluster.image
    if request.topics is None or (caller.version == 0 and not request.topics):
        visible = [name for name in image.topics if caller.may(_DESCRIBE, _TOPIC, name)]
        return _respond(caller, request, visible, [])
    ids = {topic.topic_id: None for topic in request.topics if topic.topic_id != NO_UUID}
    if caller.version < 12 and (ids or any(topic.name is None for topic in request.topics)):
        raise KafkaError(ErrorCode.INVALID_REQUEST)
    if ids:
        return _by_id(caller, request, ids)
    response, to_create = _by_name(caller, request)
    return _create_first(caller, request, to_create, response) if to_create else response


def _by_name(caller: Caller, request: MetadataRequest) -> tuple[MetadataResponse, list[str]]:
    """The reply as things stand, and the missing topics that the request has the broker create."""
    image = caller.broker.cluster.image
    found, refused, missing = [], [], []
    may_create = (
        request.allow_auto_topic_creation and caller.broker.settings.auto_create_topics_enable
    )
    for name in {topic.name or "": None for topic in request.topics or ()}:
        try:
            caller.check(_DESCRIBE, _TOPIC, name)
            if name in image.topics:
                found.append(name)
                continue
            if may_create and not caller.may_on_cluster(Operation.CREATE):
                caller.check(Operation.CREATE, _TOPIC, name)
            check_topic_name(name)
            missing.append(name)
            is_coming = (
                may_create and caller.broker.settings.behaviour.reports_new_topic_as_leaderless
            )
            code = (
                ErrorCode.LEADER_NOT_AVAILABLE
                if is_coming
                else ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
            )
        except KafkaError as error:
            code = error.code
        refused.append(
            MetadataResponseTopic(error_code=code, name=name, is_internal=name in INTERNAL_TOPICS)
        )
    return _respond(caller, request, found, refused), missing if may_create else []


async def _create_first(
    caller: Caller, request: MetadataRequest, names: list[str], before: MetadataResponse
) -> MetadataResponse:
    broker = caller.broker
    await auto_create(
        broker.cluster, broker.settings, broker.host.random, names, caller.mutations(refuses=True)
    )
    if broker.settings.behaviour.describes_topic_that_it_creates:
        return _by_name(caller, request)[0]
    return before


def _by_id(caller: Caller, request: MetadataRequest, ids: Collection[bytes]) -> MetadataResponse:
    found, refused = [], []
    for topic_id in ids:
        topic = caller.broker.cluster.image.topics_by_id.get(topic_id)
        if topic is not None and caller.may(_DESCRIBE, _TOPIC, topic.name):
            found.append(topic.name)
        else:
            code = ErrorCode.TOPIC_AUTHORIZATION_FAILED if topic else ErrorCode.UNKNOWN_TOPIC_ID
            refused.append(MetadataResponseTopic(error_code=code, name=None, topic_id=topic_id))
    return _respond(caller, request, found, refused)


def _respond(
    caller: Caller,
    request: MetadataRequest,
    found: Iterable[str],
    refused: list[MetadataResponseTopic],
) -> MetadataResponse:
    cluster = caller.broker.cluster
    brokers = {
        node.id: MetadataResponseBroker(
            node_id=node.id, host=address.host, port=address.port, rack=node.rack
        )
        for node in cluster.image.live_brokers()
        if (address := caller.address_of(node.id)) is not None
    }
    described = descriptions(caller, frozenset(brokers))
    response = MetadataResponse(
        brokers=list(brokers.values()),
        cluster_id=cluster.image.cluster_id,
        # Any broker can change metadata, so clients may always send their admin calls here.
        controller_id=cluster.controller_id
        if cluster.controller_id in brokers
        else next(iter(brokers), -1),
        topics=[described[name] for name in found] + refused,
    )
    if request.include_topic_authorized_operations:
        for number, topic in enumerate(response.topics):
            if (
                topic.name is not None
                and topic.error_code is not ErrorCode.TOPIC_AUTHORIZATION_FAILED
            ):
                operations = caller.authorized_operations(_TOPIC, topic.name)
                response.topics[number] = replace(topic, topic_authorized_operations=operations)
    if request.include_cluster_authorized_operations:
        response.cluster_authorized_operations = caller.operations_on_cluster()
    return response
