"""WriteTxnMarkers: has partition leaders record how transactions ended."""

from __future__ import annotations

from typing import Annotated

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import Int8, Int16, Int32, Int64, Since


class WritableTxnMarkerTopic(Struct, kw_only=True):
    name: str = ""
    partition_indexes: list[Int32] = []


class WritableTxnMarker(Struct, kw_only=True):
    producer_id: Int64 = 0
    producer_epoch: Int16 = 0
    transaction_result: bool = False
    topics: list[WritableTxnMarkerTopic] = []
    coordinator_epoch: Int32 = 0
    transaction_version: Annotated[Int8, Since(2)] = 0


class WriteTxnMarkersRequest(Struct, kw_only=True):
    markers: list[WritableTxnMarker] = []


class WritableTxnMarkerPartitionResult(Struct, kw_only=True):
    partition_index: Int32 = 0
    error_code: ErrorCode = ErrorCode.NONE


class WritableTxnMarkerTopicResult(Struct, kw_only=True):
    name: str = ""
    partitions: list[WritableTxnMarkerPartitionResult] = []


class WritableTxnMarkerResult(Struct, kw_only=True):
    producer_id: Int64 = 0
    topics: list[WritableTxnMarkerTopicResult] = []


class WriteTxnMarkersResponse(Struct, kw_only=True):
    markers: list[WritableTxnMarkerResult] = []


WRITE_TXN_MARKERS = Api(
    27, WriteTxnMarkersRequest, WriteTxnMarkersResponse, versions=range(3), flexible_from=1
)
