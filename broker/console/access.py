"""Who may reach the console, and as whom."""

import base64
import hmac
import ipaddress
import os
from contextlib import suppress
from functools import partial
from urllib.parse import urlsplit

import trio
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ...protocol.acl import Operation, ResourceType
from ...protocol.errors import KafkaError
from ..api.call import Call
from ..api.services import Services
from ..config import Listener
from ..security.exchange import Ask
from .console import Console

_POLICY = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # Under "no-referrer" a form's Origin would be null.
    "Cache-Control": "no-store",
}
_CHALLENGE = {"WWW-Authenticate": 'Basic realm="Klamm", charset="UTF-8"'}
_LOGIN_SECONDS = 10
_LOGINS_KEPT = 1000


class Visitor(Call):
    """The broker's ACLs apply to a visitor as to a client at the browser's address."""

    def sees_topic(self, name: str) -> bool:
        return self.may(Operation.DESCRIBE, ResourceType.TOPIC, name)

    def sees_group(self, name: str) -> bool:
        return self.may(Operation.DESCRIBE, ResourceType.GROUP, name)


def context_of(request: Request) -> tuple[Console, Visitor]:
    return request.scope["console"], request.scope["visitor"]


class Door:
    """Stands before every route."""

    def __init__(self, app: ASGIApp, console: Console) -> None:
        self._app = app
        self._console = console
        self._broker = console.view.running()[0]
        listener = console.port.login_listener
        self._logins = listener and _Logins(listener, self._broker, console)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return

        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_POLICY)
            await send(message)

        await (await self._admit(scope))(scope, receive, send_with_policy)

    async def _admit(self, scope: Scope) -> ASGIApp:
        headers = Headers(scope=scope)
        host, origin = headers.get("host", ""), headers.get("origin")
        if not self._is_own(host):
            return PlainTextResponse("Unknown Host. To allow a name, use --http-name.\n", 403)
        foreign = origin not in (None, f"http://{host}", f"https://{host}")
        from_elsewhere = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        if foreign or (from_elsewhere and headers.get("sec-fetch-mode") != "navigate"):
            return PlainTextResponse("Requests from other sites are refused.\n", 403)
        self._broker = next(iter(self._console.view.running()), self._broker)
        visitor = Visitor(self._broker, "", scope["server"], scope["client"] or ("", 0))
        if self._logins and scope["path"] != "/healthz":
            user = await self._logins.user_of(headers.get("authorization", ""))
            if user is None:
                return PlainTextResponse("Log in as a user of the broker.\n", 401, _CHALLENGE)
            visitor.principal = f"User:{user}"
        scope["console"], scope["visitor"] = self._console, visitor
        return self._app

    def _is_own(self, host: str) -> bool:
        """A foreign site can point its own name here, but an address is never its name."""
        port = self._console.port
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name in port.names or (not port.is_local and bool(ipaddress.ip_address(name)))
        except ValueError:
            return False


class _Logins:
    """Tries a password or a token on a listener's own SASL mechanisms."""

    def __init__(self, listener: Listener, broker: Services, console: Console) -> None:
        from ..security.listener import Guard

        self._guard = Guard(
            broker.settings, listener, broker.host.clock, lambda: console.view.image
        )
        # A browser sends the password with each request, and SCRAM is slow on purpose.
        self._recent: dict[bytes, tuple[str, float]] = {}
        self._secret = os.urandom(32)

    async def user_of(self, authorization: str) -> str | None:
        digest = hmac.digest(self._secret, authorization.encode(), "sha256")
        user, until = self._recent.get(digest, ("", 0.0))
        if user and trio.current_time() < until:
            return user
        with suppress(ValueError):  # It is not Base64, or not UTF-8.
            if found := await self._log_in(authorization):
                if len(self._recent) >= _LOGINS_KEPT:
                    self._recent.clear()
                self._recent[digest] = found
                return found[0]
        return None

    async def _log_in(self, authorization: str) -> tuple[str, float] | None:
        from ..security import plain, scram

        scheme, _, proof = authorization.partition(" ")
        if scheme.lower() == "basic":
            user, _, password = base64.b64decode(proof).decode().partition(":")
            provers = {"PLAIN": partial(plain.prove, user, password)} | {
                name: partial(scram.prove, name, user, password)
                for name in ("SCRAM-SHA-256", "SCRAM-SHA-512")
            }
        elif scheme.lower() == "bearer":
            provers = {"OAUTHBEARER": partial(_show_token, proof)}
        else:
            return None
        for mechanism, prove in provers.items():
            login = self._guard.new_login()
            if login is not None and mechanism in login.mechanisms:
                with suppress(KafkaError, OSError):
                    await login.begin(mechanism, False)
                    await prove(login.step)
                    if login.is_in:
                        soon = trio.current_time() + _LOGIN_SECONDS
                        return login.user, min(soon, login.open_until)
        return None


async def _show_token(token: str, ask: Ask) -> None:
    await ask(f"n,,\x01auth=Bearer {token}\x01\x01".encode())
