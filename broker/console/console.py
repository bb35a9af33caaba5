"""What every page, action and metric draws on."""

from functools import cached_property

import trio
from starlette.requests import Request

from ...protocol.acl import Operation, ResourceType
from ..api.caller import Caller
from ..client.in_process import InProcessClient
from ..http.access import Visitor
from ..launch import Brokers
from ..sandbox.interception.interceptor import Interceptor
from ..sandbox.sandbox import Sandbox
from ..sandbox.view import View
from .port import ConsolePort
from .records.side_process import SideProcess
from .survey import ClusterSurvey


class Console:
    def __init__(self, port: ConsolePort, brokers: Brokers, nursery: trio.Nursery) -> None:
        self.port = port
        self.view = View(brokers)
        self.client = InProcessClient(self.view)
        self.traffic = port.traffic
        self.survey = ClusterSurvey(self.view, self.client)
        self.side_process = SideProcess(nursery)
        self._nursery = nursery
        self._brokers = brokers
        nursery.start_soon(self.survey.run)

    @cached_property
    def sandbox(self) -> Sandbox:
        """Only the JSON API, which tests use, needs it."""
        return Sandbox(self._brokers, Interceptor(self.traffic.sent_errors), self._nursery)

    def connections(self) -> list[Caller]:
        nodes = self._brokers.nodes.values()
        return [each.caller for node in nodes for each in node.server.connections]

    def scope(self) -> str:
        """Says whose knowledge a list is, if there are brokers in other processes."""
        if not self.view.elsewhere():
            return ""
        return f"Known to broker {self._brokers.ids[0]} only. Each broker has its own."


def context_of(request: Request) -> tuple[Console, Visitor]:
    return request.app.state.console, request.scope["visitor"]


def described_topic(request: Request) -> str:
    """The topic in the path, if it exists and the visitor may know that."""
    console, visitor = context_of(request)
    name: str = request.path_params["topic"]
    visitor.check(Operation.DESCRIBE, ResourceType.TOPIC, name)
    return console.view.topic(name).name


def refuse_internal(console: Console, topic: str) -> None:
    """Kafka's API would let one delete the topic of all groups' offsets. A form does not."""
    if console.view.image.is_kept_by_brokers(topic):
        raise ValueError(f"The brokers keep their own state in {topic}, so it must stay as it is.")
