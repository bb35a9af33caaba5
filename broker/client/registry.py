"""A client of any schema registry that speaks Confluent's API."""

import ssl
from base64 import b64encode
from http.client import HTTPException
from typing import TypeVar
from urllib.error import HTTPError
from urllib.parse import quote, unquote, urlencode, urlsplit
from urllib.request import Request, urlopen

import msgspec
import trio

from ..formats.catalog import Reference, Registered
from .client import CommandError

T = TypeVar("T")

TYPES_BY_SUFFIX = {".avsc": "AVRO", ".proto": "PROTOBUF", ".json": "JSON"}
LEVELS = ["NONE"] + [
    f"{a}{b}" for a in ("BACKWARD", "FORWARD", "FULL") for b in ("", "_TRANSITIVE")
]

_MEDIA_TYPE = "application/vnd.schemaregistry.v1+json"
_LARGEST_REPLY = 64 * 1024 * 1024
_NO_SUBJECT, _NO_VERSION, _ALREADY_DELETED = 40401, 40402, (40404, 40406)


class RegistryReplyError(CommandError):
    def __init__(self, status: int, code: int, message: str) -> None:
        super().__init__(f"{message} (registry error {code})")
        self.status = status
        self.code = code


class _Error(msgspec.Struct):
    error_code: int
    message: str = ""


class _Id(msgspec.Struct):
    id: int


class _Verdict(msgspec.Struct):
    is_compatible: bool
    messages: list[str] | None = None


class _Config(msgspec.Struct, rename="camel"):
    compatibility_level: str


class _Mode(msgspec.Struct):
    mode: str


class SchemaProposal(msgspec.Struct, rename="camel", omit_defaults=True):
    """A schema to register or check. Only in the mode IMPORT may it choose its id."""

    schema: str
    schema_type: str
    references: list[Reference]
    id: int | None = None
    version: int | None = None


class RegistryClient:
    """`urls` has commas between the servers of one registry. Each may hold USER:PASSWORD@."""

    def __init__(
        self,
        urls: str,
        *,
        login: str | None = None,
        token: str | None = None,
        ca_file: str | None = None,
        timeout: float = 30,
    ) -> None:
        self._servers = [_server(url.strip(), login, token) for url in urls.split(",")]
        self._tls = None
        if any(url.startswith("https:") for url, _ in self._servers):
            self._tls = ssl.create_default_context(cafile=ca_file)
        self._timeout = timeout

    async def subjects(self, *, deleted: bool = False) -> list[str]:
        return await self._call(list[str], "GET", "/subjects", deleted=deleted)

    async def versions(self, subject: str, *, deleted: bool = False) -> list[int]:
        return await self._call(list[int], "GET", _path(subject, "versions"), deleted=deleted)

    async def has_subject(self, subject: str) -> bool:
        """A soft-deleted one counts, since its records can still be read."""
        try:
            return bool(await self.versions(subject, deleted=True))
        except RegistryReplyError as error:
            if error.code == _NO_SUBJECT:
                return False
            raise

    async def version(
        self, subject: str, version: int | None = None, *, deleted: bool = False
    ) -> Registered | None:
        return await self._find(_path(subject, "versions", version or "latest"), deleted=deleted)

    async def by_id(self, id: int | str, subject: str) -> Registered | None:
        if isinstance(id, str):
            return await self._find(f"/schemas/guids/{id}")
        return await self._find(f"/schemas/ids/{id}", subject=subject) if id < 2**31 else None

    async def register(self, subject: str, schema: SchemaProposal, normalize: bool) -> Registered:
        path = _path(subject, "versions")
        await self._call(_Id, "POST", path, schema, normalize=normalize)
        # Only newer registries say in their reply which version it became.
        return await self._call(Registered, "POST", _path(subject), schema, normalize=normalize)

    async def look_up(self, subject: str, schema: SchemaProposal) -> Registered | None:
        """The version that is this schema, even if it is soft-deleted."""
        return await self._find(_path(subject), schema, deleted=True)

    async def check(self, subject: str, schema: SchemaProposal, normalize: bool) -> list[str]:
        """Why the subject would refuse the schema. Empty if it would not."""
        path = "/compatibility" + _path(subject, "versions")
        query = {"verbose": True, "normalize": normalize}
        try:
            verdict = await self._call(_Verdict, "POST", path, schema, **query)
        except RegistryReplyError as error:
            if error.status not in (404, 405):
                raise
            # Some registries check only against a given version.
            try:
                verdict = await self._call(_Verdict, "POST", f"{path}/latest", schema, **query)
            except RegistryReplyError as error:
                if error.code in (_NO_SUBJECT, _NO_VERSION):
                    return []
                raise
        return [] if verdict.is_compatible else verdict.messages or ["The registry gave no reason."]

    async def delete(self, subject: str, version: int | None, permanent: bool) -> list[int]:
        """Gives the versions that were deleted."""
        path = _path(subject, "versions", version) if version else _path(subject)
        try:
            deleted = await self._call(object, "DELETE", path)
        except RegistryReplyError as error:
            if not (permanent and error.code in _ALREADY_DELETED):
                raise
        if permanent:  # which must follow a soft deletion
            deleted = await self._call(object, "DELETE", path, permanent=True)
        return msgspec.convert(deleted if isinstance(deleted, list) else [deleted], list[int])

    async def compatibility(self, subject: str | None) -> str:
        config = await self._call(_Config, "GET", _config_path(subject), defaultToGlobal=True)
        return config.compatibility_level

    async def set_compatibility(self, subject: str | None, level: str) -> None:
        await self._call(object, "PUT", _config_path(subject), {"compatibility": level})

    async def own_compatibility(self, subject: str) -> str | None:
        """None if the subject follows the registry's default."""
        try:
            return (await self._call(_Config, "GET", _config_path(subject))).compatibility_level
        except RegistryReplyError as error:
            if error.status == 404:
                return None
            raise

    async def mode(self, subject: str) -> str:
        path = _config_path(subject, "/mode")
        return (await self._call(_Mode, "GET", path, defaultToGlobal=True)).mode

    async def set_mode(self, subject: str, mode: str | None) -> None:
        """With None it follows the registry's again."""
        path = _config_path(subject, "/mode")
        if mode is None:
            await self._call(object, "DELETE", path)
        else:
            await self._call(object, "PUT", path, _Mode(mode), force=True)

    async def _find(
        self, path: str, body: SchemaProposal | None = None, **query: str | bool
    ) -> Registered | None:
        try:
            return await self._call(Registered, "POST" if body else "GET", path, body, **query)
        except RegistryReplyError as error:
            if error.code // 100 == 404:  # A plain 404 means that the URL is wrong.
                return None
            raise

    async def _call(
        self, reply: type[T], method: str, path: str, body: object = None, **query: str | bool
    ) -> T:
        if given := {k: "true" if v is True else v for k, v in query.items() if v}:
            path += "?" + urlencode(given)
        data = None if body is None else msgspec.json.encode(body)
        failures = []
        for server in list(self._servers):
            try:
                status, answer = await trio.to_thread.run_sync(
                    self._exchange, *server, method, path, data, abandon_on_cancel=True
                )
                break
            except (OSError, HTTPException) as error:
                failures.append(f"{server[0]}: {getattr(error, 'reason', error)}")
                self._servers.sort(key=server.__eq__)  # to the end
        else:
            raise CommandError(f"Cannot reach the schema registry at {', or at '.join(failures)}.")
        try:
            if status < 300:
                return msgspec.json.decode(answer, type=reply)
            refusal = msgspec.json.decode(answer, type=_Error)
        except (msgspec.DecodeError, ValueError):
            reason = f"{server[0]} does not answer as a schema registry does: {answer[:100]!r}"
            refusal = _Error(status, "The registry wants a login" if status == 401 else reason)
        raise RegistryReplyError(status, refusal.error_code, refusal.message)

    def _exchange(
        self, url: str, authorization: str, method: str, path: str, data: bytes | None
    ) -> tuple[int, bytes]:
        headers = {"Accept": f"{_MEDIA_TYPE}, application/json", "Content-Type": _MEDIA_TYPE}
        request = Request(url + path, data, headers, method=method)
        if authorization:
            request.add_unredirected_header("Authorization", authorization)
        try:
            response = urlopen(request, timeout=self._timeout, context=self._tls)
        except HTTPError as error:
            response = error
        with response:
            return response.status, response.read(_LARGEST_REPLY)


def _server(url: str, login: str | None, token: str | None) -> tuple[str, str]:
    """Its URL without a password, and the value of its Authorization header."""
    parts = urlsplit(url if "://" in url else f"http://{url}")
    in_url, _, address = parts.netloc.rpartition("@")
    if parts.scheme not in ("http", "https") or not address:
        raise CommandError("A registry's URL is http://HOST:PORT or https://HOST:PORT.")
    login = login or unquote(in_url)
    authorization = f"Basic {b64encode(login.encode()).decode()}" if login else ""
    base = f"{parts.scheme}://{address}{parts.path.rstrip('/')}"
    return base, f"Bearer {token.strip()}" if token else authorization


def _path(subject: str, *rest: str | int) -> str:
    if not subject:
        raise CommandError("The subject is empty.")
    return "/".join(["/subjects", quote(subject, safe=""), *map(str, rest)])


def _config_path(subject: str | None, root: str = "/config") -> str:
    return root if subject is None else root + _path(subject).removeprefix("/subjects")
