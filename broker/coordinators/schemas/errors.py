"""The registry's refusals, under Confluent's codes."""

from enum import IntEnum

from ....protocol.errors import ErrorCode, KafkaError


class Code(IntEnum):
    """The first three digits are the HTTP status."""

    BAD_REQUEST = 400
    NOT_FOUND = 404
    METHOD_NOT_ALLOWED = 405
    INCOMPATIBLE = 409  # The code that clients test for, although Confluent also defines 40901.
    NOT_LOGGED_IN = 40101
    FORBIDDEN = 40301
    SUBJECT_NOT_FOUND = 40401
    VERSION_NOT_FOUND = 40402
    SCHEMA_NOT_FOUND = 40403
    SUBJECT_SOFT_DELETED = 40404
    SUBJECT_NOT_SOFT_DELETED = 40405
    VERSION_SOFT_DELETED = 40406
    VERSION_NOT_SOFT_DELETED = 40407
    CONFIG_NOT_SET = 40408
    MODE_NOT_SET = 40409
    INVALID_SCHEMA = 42201
    INVALID_VERSION = 42202
    INVALID_LEVEL = 42203
    INVALID_MODE = 42204
    NOT_PERMITTED = 42205
    REFERENCE_EXISTS = 42206
    INVALID_SUBJECT = 42208
    TOO_LARGE = 42209
    INVALID_RULE_SET = 42210
    CONTEXT_NOT_EMPTY = 42211
    STORE_ERROR = 50001
    TIMED_OUT = 50002

    @property
    def status(self) -> int:
        return self if self < 1000 else self // 100


class RegistryError(KafkaError):
    """A KafkaError, so that the coordinator runtime takes it for a refusal and not for a bug."""

    def __init__(self, number: Code, text: str) -> None:
        super().__init__(ErrorCode.INVALID_REQUEST, text)
        self.number = number
        #: Unlike `message`, it is never cut short.
        self.text = text

    def __str__(self) -> str:
        return self.text


def subject_not_found(subject: str) -> RegistryError:
    return RegistryError(Code.SUBJECT_NOT_FOUND, f"Subject '{subject}' not found.")
