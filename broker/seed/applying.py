"""Applies a seed to any cluster, through a client."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING

from ..client.client import ClusterClient
from . import access, records, tables
from .groups import plan_groups
from .mistakes import at, key_of
from .plan import Note, Plan, Step
from .reading import Seed
from .records import Encoders, Placed
from .settings import plan_broker_settings
from .topics import Shape, plan_topics

if TYPE_CHECKING:
    from ..client.registry import RegistryClient
    from .schemas import SchemaSeeder

#: Called only for a seed that has to do with schemas.
Registry = Callable[[], "RegistryClient"]


class Application:
    """`check` finds the mistakes and changes nothing. `apply` may follow it."""

    def __init__(
        self, seed: Seed, client: ClusterClient, registry: Registry, settings: Mapping[str, str]
    ) -> None:
        """`settings` are those of the seed's that the brokers were not started with."""
        self._shapes: dict[str, Shape] = {}
        self._seed = seed
        self._client = client
        self._registry = registry
        self._settings = settings
        self._structure = Plan(seed, client)
        self._access = Plan(seed, client)
        self._schemas: SchemaSeeder | None = None

    async def check(self) -> tuple[list[Step], list[Note]]:
        structure, rights = self._structure, self._access
        if self._seed.document == tables.Document() and not self._seed.acls:
            structure.note("the seed", "it is empty")
        with at(str(self._seed.path)):
            with at("settings"):
                await plan_broker_settings(structure, self._settings)
            self._shapes = await plan_topics(structure)
            self._schemas = await plan_schemas(structure, self._registry)
            contents = await self._plan_contents(existing=await self._existing())
            # These come last, since they may take away the rights or the rate to do the rest.
            await access.plan_users(rights)
            await access.plan_quotas(rights)
            await access.plan_acls(rights)
        plans = structure, contents, rights
        return [it for p in plans for it in p.steps], [it for p in plans for it in p.notes]

    async def apply(self, on_done: Callable[[Step], None] = lambda step: None) -> None:
        with at(str(self._seed.path)):
            await self._structure.carry_out(on_done)
            # Again, now that the schemas have their ids: a key's bytes decide its partition.
            await (await self._plan_contents(existing=set(self._shapes))).carry_out(on_done)
            await self._access.carry_out(on_done)

    async def _existing(self) -> set[str]:
        return {topic.name or "" for topic in (await self._client.metadata(None)).topics}

    async def _plan_contents(self, existing: set[str]) -> Plan:
        seed, client = self._seed, self._client
        plan, placed, in_use = Plan(seed, client), {}, set()
        with_offsets = {name for group in seed.document.groups.values() for name in group.offsets}
        for name, shape in self._shapes.items():
            if not (seed.lines[name] or name in with_offsets):
                continue
            with at(place := key_of("topics", name)):
                encoders = await encoders_of(self._schemas, seed.document.topics[name])
                placed[name] = wanted = records.place(seed, name, shape.partitions, encoders)
                ends = await records.ends_of(client, name) if name in existing else {}
                if not await records.holds_only_seed(client, name, wanted, ends):
                    in_use.add(name)
                    if seed.lines[name]:
                        plan.note(place, "it has had other records, so it gets none", is_usual=True)
                    continue
                if lacking := [
                    it for i, some in enumerate(wanted) for it in some[ends.get(i, 0) :]
                ]:
                    records.check(seed, name, shape, lacking)
                    records.note_old_records(plan, place, shape, lacking)
                    work = partial(self._write, name, wanted, ends)
                    plan.add(place, f"write {len(lacking)} record(s)", work)
        await plan_groups(plan, placed, in_use)
        return plan

    async def _write(self, topic: str, placed: Placed, ends: Mapping[int, int]) -> None:
        leaders = [each.leader_id for each in (await self._client.topic(topic)).partitions]
        await records.write(self._client, topic, placed, ends, leaders)


async def plan_schemas(plan: Plan, registry: Registry) -> "SchemaSeeder | None":
    document = plan.seed.document
    encodes = any(each.subject or each.key_subject for each in document.topics.values())
    if not (document.schemas or document.registry or encodes):
        return None
    from .schemas import SchemaSeeder

    schemas = SchemaSeeder(plan, registry())
    await schemas.plan()
    return schemas


async def encoders_of(schemas: "SchemaSeeder | None", topic: tables.SeedTopic) -> Encoders:
    return await schemas.encoders(topic) if schemas else (None, None)
