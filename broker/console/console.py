"""What every page, action and metric draws on."""

import trio
from starlette.requests import Request

from ..api.caller import Caller
from ..http.access import Visitor
from ..launch import Brokers
from ..sandbox.interception.interceptor import Interceptor
from ..sandbox.sandbox import Sandbox
from .in_process import InProcessClient
from .port import ConsolePort
from .survey import Survey
from .traffic import Traffic


class Console:
    def __init__(self, port: ConsolePort, brokers: Brokers, nursery: trio.Nursery) -> None:
        self.port = port
        self.sandbox = Sandbox(brokers, Interceptor(), nursery)
        self.view = self.sandbox.view
        self.client = InProcessClient(self.view)
        self.traffic = Traffic(self.view, self.sandbox.interceptor)
        self.survey = Survey(self.view, self.client, self.traffic.measure_logs)
        self._brokers = brokers
        nursery.start_soon(self.survey.run)

    def connections(self) -> list[Caller]:
        nodes = self._brokers.nodes.values()
        return [each.caller for node in nodes for each in node.server.connections]

    def scope(self) -> str:
        """Says whose knowledge a list is, if there are brokers in other processes."""
        local = sorted(self._brokers.nodes)
        if all(each.id in local for each in self.view.image.live_brokers()):
            return ""
        return f"Known to broker {', '.join(map(str, local))} only. Each broker has its own."


def context_of(request: Request) -> tuple[Console, Visitor]:
    return request.app.state.console, request.scope["visitor"]
