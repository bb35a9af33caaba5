"""A seed for the brokers of this process: at their start, and again after each reset."""

import logging
import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from types import CoroutineType
from typing import TYPE_CHECKING, Any

import trio
from msgspec.structs import replace

from ...protocol.api import Api
from ..api.caller import Caller
from ..api.registry import Answer, peer_of
from ..api.router import Route
from ..client.configs import ALL_BROKERS, SettingsOwner, change_configs
from ..client.in_process import InProcessClient
from ..config import Settings
from ..config.first_topics import FirstTopic
from ..controller.topics import DEFAULT, NewTopic
from ..launch import Brokers
from ..metadata import records as changes
from ..metadata.image import ConfigKind, Image
from ..sandbox.view import PATIENCE_SECONDS, View
from . import records
from .applying import Application, encoders_of, plan_schemas
from .groups import plan_groups
from .mistakes import SeedError, at
from .plan import Plan
from .reading import Seed
from .records import Placed
from .settings import is_dynamic
from .topics import replicas_of

if TYPE_CHECKING:
    from ..client.registry import RegistryClient

logger = logging.getLogger(__name__)

_ATTEMPTS_IN_A_CLUSTER = 3


class LocalSeed:
    def __init__(self, path: str | os.PathLike[str], overrides: Mapping[str, str]) -> None:
        """`overrides` are broker settings that beat the seed's."""
        self._seed = Seed(path)
        given = {k: it for k, it in self._seed.document.settings.items() if k not in overrides}
        self._dynamic = {name: text for name, text in given.items() if is_dynamic(name)}
        #: What to start the brokers with, the overrides included.
        self.start_settings = {k: text for k, text in given.items() if k not in self._dynamic}
        self.start_settings |= overrides
        with at(f"{self._seed.path}: settings"):
            for name, text in given.items():
                if name in Settings.KEYS and "${" not in text:  # A provider fills those in.
                    Settings.KEYS[name].read(text)
        self._seeded: Image | None = None
        # By topic, with the ids of the schemas under which the records were encoded.
        self._placed: dict[str, tuple[list[int | None], Placed]] = {}

    def take_over(self, first: FirstTopic) -> bool:
        topic = self._seed.document.topics.get(first.name)
        if topic is not None:
            topic.partitions = first.partitions if first.partitions > 0 else topic.partitions
            topic.replicas = first.replicas if first.replicas > 0 else topic.replicas
            topic.config |= first.configs
        return topic is not None

    def topics(self, brokers: int) -> list[NewTopic]:
        return [
            NewTopic(
                name,
                topic.partitions or DEFAULT,
                replicas_of(topic, brokers) or DEFAULT,
                configs=topic.config,
            )
            for name, topic in self._seed.document.topics.items()
        ]

    async def apply(self, brokers: Brokers, admit_clients: trio.Event) -> None:
        with _holding_clients(brokers):
            admit_clients.set()  # Followers have to fetch.
            await self._apply(View(brokers))

    async def apply_in_cluster(self, brokers: Brokers) -> None:
        view = View(brokers)
        cluster, settings = view.any_broker().cluster, view.any_broker().settings
        default = settings.default_replication_factor
        wanted = [topic.replicas or default for topic in self._seed.document.topics.values()]
        if (needed := max(wanted, default=1)) > len(cluster.image.live_brokers()):
            logger.warning("%s waits until %d brokers are running.", self._seed.path, needed)
            await cluster.wait_for(lambda image: len(image.live_brokers()) >= needed)
        for attempts_left in reversed(range(_ATTEMPTS_IN_A_CLUSTER)):
            try:
                await self._apply(view)
                break
            except SeedError as error:  # Another broker may have been at the same step.
                if not attempts_left:
                    logger.error("%s", error)
            await trio.sleep(1)

    async def _apply(self, view: View) -> None:
        client = InProcessClient(view, PATIENCE_SECONDS)
        application = Application(self._seed, client, partial(_registry, view), self._dynamic)
        _, notes = await application.check()
        await application.apply()
        for note in notes:
            level = logging.INFO if note.is_usual else logging.WARNING
            logger.log(level, "%s: %s: %s.", self._seed.path, note.place, note.text)
        await view.agreed()
        self._seeded = view.image

    async def restore(
        self, brokers: Brokers, kept_topics: Collection[str], kept_groups: Collection[str]
    ) -> None:
        """The topics are known to be new and the seed to be sound, so this asks and checks less."""
        if self._seeded is None:
            return
        seed, view = self._seed, View(brokers)
        client = InProcessClient(view, PATIENCE_SECONDS)
        await view.any_broker().cluster.propose(partial(_access_as_in, self._seeded))
        if self._dynamic:
            await change_configs(
                client, SettingsOwner(ConfigKind.BROKER, ALL_BROKERS), self._dynamic
            )
        await view.agreed()
        schemas = await plan_schemas(plan := Plan(seed, client), partial(_registry, view))
        await plan.carry_out()
        placed = {}
        async with trio.open_nursery() as nursery:
            for name, topic in seed.document.topics.items():
                placed[name] = self._place(view, name, await encoders_of(schemas, topic))
                if name not in kept_topics:
                    leaders = [each.leader for each in view.topic(name).partitions]
                    nursery.start_soon(records.write, client, name, placed[name], {}, leaders)
        await plan_groups(plan := Plan(seed, client), placed, kept_topics, kept_groups)
        await plan.carry_out()
        await view.agreed()

    def _place(self, view: View, name: str, encoders: records.Encoders) -> Placed:
        ids, count = [each and each.id for each in encoders], len(view.topic(name).partitions)
        known_ids, placed = self._placed.get(name, ([], []))
        if (known_ids, len(placed)) != (ids, count):
            placed = records.place(self._seed, name, count, encoders)
            self._placed[name] = ids, placed
        return placed


def _registry(view: View) -> "RegistryClient":
    from .local_registry import LocalRegistry

    return LocalRegistry(view)


def _access_as_in(seeded: Image, image: Image) -> changes.Decision[None]:
    """Brings back the users, ACLs and quotas of that moment, with no password to hash again."""
    found: list[changes.Record] = [
        changes.ScramCredentialChanged(*key, seeded.scram_credentials.get(key))
        for key in image.scram_credentials.changed_since(seeded.scram_credentials)
    ]
    for entity in image.quotas.changed_since(seeded.quotas):
        limits: Mapping[str, float | None] = dict.fromkeys(image.quotas.get(entity, ()))
        found.append(changes.QuotasChanged(entity, {**limits, **seeded.quotas.get(entity, {})}))
    added = tuple(acl for acl in seeded.acls if acl not in image.acls)
    removed = tuple(acl for acl in image.acls if acl not in seeded.acls)
    if added or removed:
        found.append(changes.AclsChanged(added, removed))
    return changes.Decision(None, found)


@contextmanager
def _holding_clients(brokers: Brokers) -> Iterator[None]:
    """So that no client, and no health check, finds a cluster that is half seeded."""
    done = trio.Event()

    def wrap(api: Api[Any, Any], route: Route) -> Route:
        async def later(caller: Caller, request: Any) -> Any:
            await done.wait()
            reply = route.answer(caller, request)
            return await reply if type(reply) is CoroutineType else reply

        def answer(caller: Caller, request: Any) -> Answer[Any]:
            return (later if peer_of(caller) is None else route.answer)(caller, request)

        return replace(route, answer=answer)

    routers = [node.server.router for node in brokers.nodes.values()]
    for router in routers:
        router.wrap_routes(wrap)
    yield  # After a failure the brokers stop, and the clients are never answered.
    for router in routers:
        router.wrap_routes(None)
    done.set()
