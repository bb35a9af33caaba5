"""What a handler knows of its caller."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import trio

from ...protocol.acl import CLUSTER_NAME, CONFIG_OPERATIONS, OPERATIONS_ON, Operation, ResourceType
from ...protocol.errors import ErrorCode, KafkaError
from ..host.transport import Address
from ..metadata.features import level_of
from ..metadata.image import Endpoint, Topic
from ..security.quotas import MUTATION_RATE, Bucket, Mutations
from .produce.sequence_gaps import SequenceGaps
from .services import Services

if TYPE_CHECKING:
    from ..security.login import Login

_DENIALS = {
    ResourceType.TOPIC: ErrorCode.TOPIC_AUTHORIZATION_FAILED,
    ResourceType.GROUP: ErrorCode.GROUP_AUTHORIZATION_FAILED,
    ResourceType.CLUSTER: ErrorCode.CLUSTER_AUTHORIZATION_FAILED,
    ResourceType.TRANSACTIONAL_ID: ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
}
_TOPIC = ResourceType.TOPIC  # Looking a member up on its enum costs as much as a call.


class Caller:
    """One object serves a whole connection: `version` and `client_id` follow its requests."""

    def __init__(self, broker: Services, listener: str, local: Address, peer: Address) -> None:
        self.broker = broker
        self.listener = listener
        self.local_host = local[0]
        self.client_host = peer[0]
        self.principal = "User:ANONYMOUS"
        #: None unless the listener uses SASL.
        self.login: Login | None = None
        self.client_id = ""
        self.version = 0
        #: The group in which the client last spoke as a member.
        self.group_id = ""
        self.gaps = SequenceGaps()
        #: Each is called when the connection has closed.
        self.on_close: dict[Callable[[], None], None] = {}
        #: For a handler that waits long in a task: whether the client has closed meanwhile.
        self.has_left: Callable[[], bool] = lambda: False
        # The topic that was last found, by the name or id asked for, and its image's index.
        self._found: dict[str | bytes, Topic] = {}
        self._found_at = -1

    def may(self, operation: Operation, kind: ResourceType, name: str | None) -> bool:
        """With no name: on any resource of that kind."""
        authorizer = self.broker.authorizer
        return authorizer is None or authorizer.allows(
            self.principal, self.client_host, operation, kind, name
        )

    def check(self, operation: Operation, kind: ResourceType, name: str) -> None:
        authorizer = self.broker.authorizer
        if authorizer is not None and not authorizer.allows(
            self.principal, self.client_host, operation, kind, name
        ):
            raise KafkaError(_DENIALS[kind])

    def topic(self, operation: Operation, asked: str | bytes) -> Topic:
        """The topic of that name or id, if the caller may do that with it.

        A denial by name comes first, so that it does not reveal whether the topic exists.
        """
        image = self.broker.cluster.image
        topic = self._found.get(asked) if image.index == self._found_at else None
        if topic is None:
            if isinstance(asked, str):
                if (topic := image.topics.get(asked)) is None:
                    self.check(operation, _TOPIC, asked)
                    raise KafkaError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION)
            elif (topic := image.topics_by_id.get(asked)) is None:
                raise KafkaError(ErrorCode.UNKNOWN_TOPIC_ID)
            self._found, self._found_at = {asked: topic}, image.index
        if self.broker.authorizer is not None:
            self.check(operation, _TOPIC, topic.name)
        return topic

    def may_on_cluster(self, operation: Operation) -> bool:
        return self.may(operation, ResourceType.CLUSTER, CLUSTER_NAME)

    def check_on_cluster(self, operation: Operation) -> None:
        self.check(operation, ResourceType.CLUSTER, CLUSTER_NAME)

    def operations_on_cluster(self) -> int:
        """Only a caller that may describe the cluster is told."""
        if not self.may_on_cluster(Operation.DESCRIBE):
            return 0
        return self.authorized_operations(ResourceType.CLUSTER, CLUSTER_NAME)

    def authorized_operations(self, kind: ResourceType, name: str) -> int:
        """What the caller may do with a resource, as a bit for each operation."""
        operations: tuple[Operation, ...] = OPERATIONS_ON[kind]
        if kind is ResourceType.GROUP and self.broker.settings.behaviour.lacks_group_settings:
            operations = operations[: -len(CONFIG_OPERATIONS)]
        return sum(1 << each for each in operations if self.may(each, kind, name))

    def feature_level(self, name: str) -> int:
        return level_of(self.broker.cluster.image, self.broker.settings.release.features, name)

    def check_feature(self, name: str) -> None:
        if not self.feature_level(name):
            raise KafkaError(ErrorCode.UNSUPPORTED_VERSION, "The version of API is not supported.")

    def quota(self, key: str) -> Bucket | None:
        user = self.principal.partition(":")[2]
        return self.broker.quotas.bucket(key, user, self.client_id, trio.current_time())

    def mutations(self, *, refuses: bool) -> Mutations:
        return Mutations(self.quota(MUTATION_RATE), trio.current_time, refuses=refuses)

    def hang_up_if_cut_off(self) -> None:
        """Such a broker would send clients back to itself for ever. Now they try another."""
        if not self.broker.cluster.may_lead:
            raise ConnectionAbortedError("this broker is cut off from its cluster")

    def address_of(self, node_id: int) -> Endpoint | None:
        """Where this caller can reach a live broker: on the listener that it came in by."""
        node = self.broker.cluster.image.brokers.get(node_id)
        if node is None or node.fenced:
            return None
        endpoint = node.endpoints.get(self.listener)
        if endpoint is not None and not endpoint.host:
            return Endpoint(host=self.local_host, port=endpoint.port)
        return endpoint
