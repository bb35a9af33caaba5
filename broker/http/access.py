"""Who may reach a port, and as whom."""

import ipaddress
from collections.abc import Callable
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ...protocol.acl import Operation, ResourceType
from ..api.caller import Caller
from ..sandbox.view import View
from .port import Port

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

#: Makes a response of a text and a status.
Refuse = Callable[[str, int], Response]


class Visitor(Caller):
    """The broker's ACLs apply to a visitor as to a client at the visitor's address."""

    def sees_topic(self, name: str) -> bool:
        return self.may(Operation.DESCRIBE, ResourceType.TOPIC, name)

    def sees_group(self, name: str) -> bool:
        return self.may(Operation.DESCRIBE, ResourceType.GROUP, name)


class AccessMiddleware:
    """Checks the host, the origin and the login, and leaves a `Visitor` in `scope["visitor"]`."""

    def __init__(
        self, app: ASGIApp, port: Port, view: View, refuse: Refuse = PlainTextResponse
    ) -> None:
        self._refuse = refuse
        self._app = app
        self._port = port
        self._view = view
        self._broker = view.running()[0]
        self._logins = None
        if listener := port.login_listener:
            from .logins import Logins

            # Not the view's image, which an outage takes away when the metrics are most wanted.
            self._logins = Logins(listener, self._broker, lambda: self._broker.cluster.image)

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
            return self._refuse("Unknown Host. To allow a name, use --http-name.\n", 403)
        foreign = origin not in (None, f"http://{host}", f"https://{host}")
        from_elsewhere = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        if foreign or (from_elsewhere and headers.get("sec-fetch-mode") != "navigate"):
            return self._refuse("Requests from other sites are refused.\n", 403)
        view = self._view
        self._broker = next(iter(view.connected() or view.running()), self._broker)
        visitor = Visitor(self._broker, "", scope["server"], scope["client"] or ("", 0))
        if self._logins and scope["path"] != "/healthz":
            user = await self._logins.user_of(headers.get("authorization", ""))
            if user is None:
                refusal = self._refuse("Log in as a user of the broker.\n", 401)
                # A challenge would make the browser ask for a password at each refresh of a page.
                if not ("x-requested-with" in headers and "authorization" in headers):
                    refusal.headers.update(_CHALLENGE)
                return refusal
            visitor.principal = f"User:{user}"
        scope["visitor"] = visitor
        return self._app

    def _is_own(self, host: str) -> bool:
        """A foreign site can point its own name here, but an address is never its name."""
        port = self._port
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name in port.names or (not port.is_local and bool(ipaddress.ip_address(name)))
        except ValueError:
            return False
