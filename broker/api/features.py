"""Feature levels (KIP-584). Ours are fixed: a feature is on exactly when its API is served."""

from ...protocol.acl import Operation
from ...protocol.errors import ErrorCode, KafkaError
from ...protocol.messages.update_features import (
    UPDATE_FEATURES,
    UpdatableFeatureResult,
    UpdateFeaturesRequest,
    UpdateFeaturesResponse,
)
from .access import OnCluster
from .call import Call
from .registry import handles, served_versions

_API_VERSIONS, _END_TXN, _CONSUMER_GROUP_HEARTBEAT, _SHARE_GROUP_HEARTBEAT = 18, 26, 68, 76

# Each feature's level, and the key of the API that it depends on. User interfaces read
# metadata.version to learn which release a broker matches; 33 is Kafka 4.4's.
_FEATURES = {
    "metadata.version": (33, _API_VERSIONS),
    "transaction.version": (2, _END_TXN),
    "group.version": (1, _CONSUMER_GROUP_HEARTBEAT),
    "share.version": (1, _SHARE_GROUP_HEARTBEAT),  # Level 2 would promise dead-letter queues.
}


def feature_levels() -> dict[str, int]:
    served = served_versions()
    return {name: level for name, (level, key) in _FEATURES.items() if key in served}


@handles(UPDATE_FEATURES, needs=OnCluster(Operation.ALTER))
def update_features(call: Call, request: UpdateFeaturesRequest) -> UpdateFeaturesResponse:
    levels = feature_levels()
    for update in request.feature_updates:
        level = levels.get(update.feature, 0)
        if update.max_version_level != level:
            raise KafkaError(
                ErrorCode.INVALID_UPDATE_VERSION,
                f"Invalid update version {update.max_version_level} for feature"
                f" {update.feature[:100]!r}. This broker supports only level {level}.",
            )
    results = [
        UpdatableFeatureResult(feature=update.feature, error_message=None)
        for update in request.feature_updates
    ]
    return UpdateFeaturesResponse(error_message=None, results=results)
