"""The built-in registry, for a client in its own process that needs no port or login."""

import msgspec
import trio

from ..client.registry import RegistryClient
from ..coordinators.schemas.errors import RegistryError
from ..sandbox.view import View
from ..schemas.routes import call_of


class LocalRegistry(RegistryClient):
    def __init__(self, view: View) -> None:
        super().__init__("built-in")
        self._view = view

    def _exchange(
        self, url: str, authorization: str, method: str, path: str, data: bytes | None
    ) -> tuple[int, bytes]:
        return trio.from_thread.run(self._answer, method, path, data or b"")

    async def _answer(self, method: str, target: str, body: bytes) -> tuple[int, bytes]:
        path, _, query = target.partition("?")
        try:
            call, _ = call_of(method, path, query, body, None)
            return 200, msgspec.json.encode(await self._view.any_broker().schemas().ask(call))
        except RegistryError as error:
            refusal = {"error_code": error.number, "message": error.text}
            return error.number.status, msgspec.json.encode(refusal)
