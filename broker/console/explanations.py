"""What the errors that clients meet most often mean."""

from ...protocol.errors import ErrorCode
from ..monitoring.errors import UNREADABLE

_ROUTINE = {
    "MEMBER_ID_REQUIRED": "The first step of joining a group.",
    "REBALANCE_IN_PROGRESS": "The group's members changed, so each joins again.",
    "NOT_LEADER_OR_FOLLOWER": "Another broker leads the partition. The client looks it up again.",
    "LEADER_NOT_AVAILABLE": "The topic is new, or a leader is being elected. The client retries.",
    "FENCED_LEADER_EPOCH": "The partition has a new leader. The client looks it up again.",
    "NOT_COORDINATOR": "Another broker coordinates this now. The client looks it up again.",
    "COORDINATOR_NOT_AVAILABLE": "The coordinator is still being set up. The client retries.",
    "COORDINATOR_LOAD_IN_PROGRESS": "The coordinator is loading its state. The client retries.",
    "CONCURRENT_TRANSACTIONS": "The last transaction is still ending. The client retries.",
    "FETCH_SESSION_ID_NOT_FOUND": "The fetch session is gone. The client opens another.",
}
_FAULTS = {
    "UNKNOWN_TOPIC_OR_PARTITION": "There is no such topic or partition. Check the spelling.",
    "UNKNOWN_TOPIC_ID": "The topic was deleted, and perhaps created again. Restart the client.",
    "INVALID_TOPIC_EXCEPTION": "A topic's name takes up to 249 letters, digits, '.', '_' and '-'.",
    "TOPIC_ALREADY_EXISTS": "The client tried to create a topic that exists.",
    "INVALID_REPLICATION_FACTOR": "A topic cannot have more replicas than there are brokers.",
    "OFFSET_OUT_OF_RANGE": "That offset is deleted or not yet written. auto.offset.reset applies.",
    "MESSAGE_TOO_LARGE": "Send smaller batches, or raise the topic's max.message.bytes.",
    UNREADABLE: "A request was larger than socket.request.max.bytes, or was not Kafka's protocol.",
    "CORRUPT_MESSAGE": "The batch is malformed, or fails its checksum.",
    "INVALID_RECORD": "A record breaks the topic's rules, such as a compacted one's need for keys.",
    "INVALID_TIMESTAMP": "A record's timestamp is too far from the broker's clock.",
    "NOT_ENOUGH_REPLICAS": "Fewer replicas are in sync than min.insync.replicas asks for.",
    "REQUEST_TIMED_OUT": "The replicas or the disk did not confirm in time.",
    "KAFKA_STORAGE_ERROR": "The disk is full or has failed. The broker's log says which.",
    "UNKNOWN_MEMBER_ID": "The group dropped this member, often for polling too seldom.",
    "ILLEGAL_GENERATION": "The group rebalanced without this member, which must join again.",
    "FENCED_MEMBER_EPOCH": "The group moved on without this member, which must join again.",
    "FENCED_INSTANCE_ID": "Another consumer has the same group.instance.id.",
    "INCONSISTENT_GROUP_PROTOCOL": "The group's members have no assignment strategy in common.",
    "INVALID_SESSION_TIMEOUT": "session.timeout.ms is outside what the broker allows.",
    "GROUP_ID_NOT_FOUND": "There is no such group, or it is of another type.",
    "NON_EMPTY_GROUP": "The group still has members. Stop them first.",
    "OUT_OF_ORDER_SEQUENCE_NUMBER": "An earlier batch of this producer never arrived.",
    "PRODUCER_FENCED": "A newer producer has the same transactional.id.",
    "INVALID_PRODUCER_EPOCH": "The transaction timed out, or a newer producer took its id.",
    "INVALID_TXN_STATE": "The producer acted outside a transaction, or in one that had ended.",
    "SASL_AUTHENTICATION_FAILED": "The user name, password or token is wrong.",
    "UNSUPPORTED_SASL_MECHANISM": "The client's sasl.mechanism is not enabled on this listener.",
    "UNSUPPORTED_VERSION": "The client asked for something that this broker does not serve.",
}


def is_routine(error: str) -> bool:
    return error in _ROUTINE


def explain(error: str) -> str:
    if error.endswith("AUTHORIZATION_FAILED"):
        return "No ACL allows this user to do that."
    if known := _ROUTINE.get(error) or _FAULTS.get(error):
        return known
    return "Clients retry this." if ErrorCode[error].retriable else "The request was refused."
