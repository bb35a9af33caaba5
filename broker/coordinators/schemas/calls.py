"""One request to the registry, and how it travels to the broker that leads `_schemas`."""

from codecs import BOM_UTF8
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta, Struct

from ....protocol.api import Api
from ....protocol.errors import ErrorCode
from ....protocol.types import Int32
from .errors import Code, RegistryError
from .records import MAX_INT, Int

T = TypeVar("T")


class Options(Struct, frozen=True, rename="camel", omit_defaults=True):
    """The API's query parameters."""

    deleted: bool = False
    deleted_only: bool = False
    deleted_as_negative: bool = False
    latest_only: bool = False
    permanent: bool = False
    normalize: bool = False
    verbose: bool = False
    force: bool = False
    recursive: bool = False
    default_to_global: bool = False
    fetch_max_id: bool = False
    format: str = ""
    reference_format: str = ""
    subject_prefix: str = ""
    context_prefix: str = ""
    rule_type: str = ""
    offset: Annotated[int, Meta(ge=0, le=MAX_INT)] = 0
    limit: Int = -1
    key: tuple[str, ...] = ()
    value: tuple[str, ...] = ()


class CallingUser(Struct, frozen=True):
    principal: str
    host: str


class Call(Struct, frozen=True, omit_defaults=True):
    #: A key of `operations.OPERATIONS`.
    operation: str
    #: Or the scope of a config or a mode. With an id, it says in which context to look.
    subject: str = ""
    #: -1 is the latest, and 0 none in particular.
    version: int = 0
    id: int = 0
    guid: str = ""
    options: Options = Options()
    #: JSON.
    body: bytes = b""
    #: Whose ACLs apply. The broker's own calls have none, and may do everything.
    user: CallingUser | None = None

    def read(self, kind: type[T]) -> T:
        try:
            return msgspec.json.decode(self.body.removeprefix(BOM_UTF8), type=kind, strict=False)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise RegistryError(Code.BAD_REQUEST, f"The request cannot be read: {error}") from None


class RegistryCallRequest(Struct, kw_only=True):
    call: bytes = b""  # MessagePack


class RegistryCallResponse(Struct, kw_only=True):
    error_code: ErrorCode = ErrorCode.NONE  # why this broker could not answer
    refusal: Int32 = 0  # the registry's own code
    result: bytes = b""  # JSON: the answer, or the text of the refusal


#: Passes only between our brokers.
REGISTRY_CALL = Api(
    20_020, RegistryCallRequest, RegistryCallResponse, versions=range(1), flexible_from=0
)
