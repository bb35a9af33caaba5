"""AddPartitionsToTxn: enlists partitions in a transaction. Only brokers send version 4 and up."""

from __future__ import annotations

from typing import Annotated

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import Int16, Int32, Int64, Since, Until


class AddPartitionsToTxnTopic(Struct, kw_only=True):
    name: str = ""
    partitions: list[Int32] = []


class AddPartitionsToTxnTransaction(Struct, kw_only=True):
    transactional_id: str = ""
    producer_id: Int64 = 0
    producer_epoch: Int16 = 0
    verify_only: bool = False
    topics: list[AddPartitionsToTxnTopic] = []


class AddPartitionsToTxnRequest(Struct, kw_only=True):
    transactions: Annotated[list[AddPartitionsToTxnTransaction], Since(4)] = []
    v3_and_below_transactional_id: Annotated[str, Until(3)] = ""
    v3_and_below_producer_id: Annotated[Int64, Until(3)] = 0
    v3_and_below_producer_epoch: Annotated[Int16, Until(3)] = 0
    v3_and_below_topics: Annotated[list[AddPartitionsToTxnTopic], Until(3)] = []


class AddPartitionsToTxnPartitionResult(Struct, kw_only=True):
    partition_index: Int32 = 0
    partition_error_code: ErrorCode = ErrorCode.NONE


class AddPartitionsToTxnTopicResult(Struct, kw_only=True):
    name: str = ""
    results_by_partition: list[AddPartitionsToTxnPartitionResult] = []


class AddPartitionsToTxnResult(Struct, kw_only=True):
    transactional_id: str = ""
    topic_results: list[AddPartitionsToTxnTopicResult] = []


class AddPartitionsToTxnResponse(Struct, kw_only=True):
    throttle_time_ms: Int32 = 0
    error_code: Annotated[ErrorCode, Since(4)] = ErrorCode.NONE
    results_by_transaction: Annotated[list[AddPartitionsToTxnResult], Since(4)] = []
    results_by_topic_v3_and_below: Annotated[list[AddPartitionsToTxnTopicResult], Until(3)] = []


ADD_PARTITIONS_TO_TXN = Api(
    24, AddPartitionsToTxnRequest, AddPartitionsToTxnResponse, versions=range(6), flexible_from=3
)
