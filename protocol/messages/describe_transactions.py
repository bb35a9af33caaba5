"""DescribeTransactions: shows the state and partitions of transactional ids."""

from __future__ import annotations

from msgspec import Struct

from ..api import Api
from ..errors import ErrorCode
from ..types import Int16, Int32, Int64


class DescribeTransactionsRequest(Struct, kw_only=True):
    transactional_ids: list[str] = []


class TopicData(Struct, kw_only=True):
    topic: str = ""
    partitions: list[Int32] = []


class TransactionState(Struct, kw_only=True):
    error_code: ErrorCode = ErrorCode.NONE
    transactional_id: str = ""
    transaction_state: str = ""
    transaction_timeout_ms: Int32 = 0
    transaction_start_time_ms: Int64 = 0
    producer_id: Int64 = 0
    producer_epoch: Int16 = 0
    topics: list[TopicData] = []


class DescribeTransactionsResponse(Struct, kw_only=True):
    throttle_time_ms: Int32 = 0
    transaction_states: list[TransactionState] = []


DESCRIBE_TRANSACTIONS = Api(
    65,
    DescribeTransactionsRequest,
    DescribeTransactionsResponse,
    versions=range(1),
    flexible_from=0,
)
