"""ApiVersions."""

import re

from ...protocol.errors import ErrorCode, KafkaError
from ...protocol.messages.api_versions import (
    API_VERSIONS,
    ApiVersion,
    ApiVersionsRequest,
    ApiVersionsResponse,
    FinalizedFeatureKey,
    SupportedFeatureKey,
)
from ..config.releases import KLAMM
from .access import ANYONE
from .caller import Caller
from .registry import handles, peer_of, served_versions

_SOFTWARE = re.compile(r"[a-zA-Z0-9]([a-zA-Z0-9.-]*[a-zA-Z0-9])?")


@handles(API_VERSIONS, needs=ANYONE)
def api_versions(caller: Caller, request: ApiVersionsRequest) -> ApiVersionsResponse:
    software = (request.client_software_name, request.client_software_version)
    if caller.version >= 3 and not all(map(_SOFTWARE.fullmatch, software)):
        raise KafkaError(ErrorCode.INVALID_REQUEST)
    _check_addressee(caller, request)
    release = caller.broker.settings.release
    served = served_versions(release if peer_of(caller) is None else KLAMM)
    return ApiVersionsResponse(
        api_keys=[_range(key, versions) for key, versions in served.items()],
        supported_features=[
            SupportedFeatureKey(name=name, min_version=lowest, max_version=highest)
            for name, (lowest, highest) in release.features.items()
            if lowest or caller.version >= 4  # Older clients cannot read a lowest level of 0.
        ],
        finalized_features_epoch=caller.broker.cluster.image.index,
        finalized_features=[
            FinalizedFeatureKey(name=name, min_version_level=level, max_version_level=level)
            for name in release.features
            if (level := caller.feature_level(name))
        ],
    )


def refuse_newer_version(caller: Caller, request: ApiVersionsRequest) -> ApiVersionsResponse:
    versions = caller.broker.settings.release.narrow(API_VERSIONS.key, API_VERSIONS.versions)
    return ApiVersionsResponse(
        error_code=ErrorCode.UNSUPPORTED_VERSION, api_keys=[_range(API_VERSIONS.key, versions)]
    )


def _check_addressee(caller: Caller, request: ApiVersionsRequest) -> None:
    """A client that names the broker it meant to reach learns if it reached another."""
    if (request.cluster_id is None) != (request.node_id == -1):
        raise KafkaError(ErrorCode.INVALID_REQUEST)
    cluster = caller.broker.cluster
    addressee = (request.cluster_id, request.node_id)
    if addressee not in ((None, -1), (cluster.image.cluster_id, cluster.node_id)):
        raise KafkaError(ErrorCode.REBOOTSTRAP_REQUIRED)


def _range(key: int, versions: range) -> ApiVersion:
    return ApiVersion(api_key=key, min_version=versions[0], max_version=versions[-1])
