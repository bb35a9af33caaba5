"""Rival registrations through every broker, and deletions whose records compaction removes."""

import json
from itertools import combinations, count

import trio
from klamm.broker.coordinators.schemas.calls import Call, Options
from klamm.broker.coordinators.schemas.errors import Code, RegistryError
from klamm.broker.metadata.image import SCHEMAS_TOPIC, ConfigKind
from klamm.broker.metadata.records import ConfigsChanged, Decision
from support.registry import record

from .world import Workload

SUBJECTS = ("orders", "refunds")
# None of these can be read as another.
KINDS = [{"type": "int", "default": 0}, {"type": "boolean", "default": False}]
QUICK_COMPACTION = {
    "internal.segment.bytes": "1500",
    "delete.retention.ms": "0",
    "min.cleanable.dirty.ratio": "0",
}
UNKNOWN = (Code.TIMED_OUT, Code.STORE_ERROR)


def clash(one, other):
    """Every field has a default, so two schemas are compatible unless they differ on a type."""
    ours, theirs = (
        {field["name"]: field["type"] for field in json.loads(each)["fields"]}
        for each in (one, other)
    )
    return any(theirs.get(name, kind) != kind for name, kind in ours.items())


class Schemas(Workload):
    async def set_up(self):
        self._numbers = count()
        self._meanings = {}  # by id
        self._acknowledged = {}  # ids, by subject and version
        self._refused = []
        level = Call("set_config", body=b'{"compatibility": "FULL_TRANSITIVE"}')
        while await self._ask(level) is None:
            await self.world.back_off()
        change = ConfigsChanged(ConfigKind.TOPIC, SCHEMAS_TOPIC, QUICK_COMPACTION)
        await self.world.propose(lambda image: Decision(None, [change]))

    def actors(self):
        return [self.evolve, self.evolve, self.evolve, self.register_and_purge, self.read]

    async def _ask(self, call):
        """Through any broker, as its HTTP server would. None if the call's fate is unknown."""
        result = None
        if running := self.world.cluster.running:
            broker = self.random.choice(running)
            with trio.move_on_after(4):
                try:
                    result = await broker.services.schemas().ask(call)
                except RegistryError as error:
                    result = None if error.number in UNKNOWN else error.number
            self.world.note("registry", broker.id, call.operation, result is not None)
        return result

    def _observe(self, id, schema):
        known = self._meanings.setdefault(id, schema)
        assert known == schema, f"the id {id} meant {known}, then {schema}"

    async def _register(self, subject, **fields):
        schema = record(**fields, **{f"own{next(self._numbers)}": KINDS[0]})
        body = json.dumps({"schema": schema}).encode()
        result = await self._ask(Call("register", subject, body=body))
        if isinstance(result, Code):
            assert result is Code.INCOMPATIBLE, result
            self._refused.append((subject, schema))
        elif result:
            self._observe(result["id"], schema)
            return result
        return None

    async def evolve(self, caller):
        while await self.world.pause():
            subject = self.random.choice(SUBJECTS)
            # Rivals that run at about the same time go for the same field.
            field = {f"shared{int(trio.current_time())}": self.random.choice(KINDS)}
            if stored := await self._register(subject, **field):
                place = subject, stored["version"]
                known = self._acknowledged.setdefault(place, stored["id"])
                assert known == stored["id"], f"{place} was given twice"

    async def register_and_purge(self, caller):
        while await self.world.pause():
            await self._register("scratch")
            for permanent in (False, True):
                await self._ask(
                    Call("delete_subject", "scratch", options=Options(permanent=permanent))
                )

    async def read(self, caller):
        while await self.world.pause():
            if self._acknowledged:
                (subject, version), id = list(self._acknowledged.items())[-1]
                result = await self._ask(Call("version", subject, version))
                assert not isinstance(result, Code), f"{subject} has lost version {version}"
                if result:
                    assert result["id"] == id
                    self._observe(id, result["schema"])

    async def check(self, caller):
        stored = {(it["subject"], it["version"]): it for it in await self._ask(Call("schemas"))}
        for each in stored.values():
            self._observe(each["id"], each["schema"])
        for place, id in self._acknowledged.items():
            assert place in stored and stored[place]["id"] == id, f"{place} was lost"
        for subject in SUBJECTS:
            schemas = [each["schema"] for place, each in stored.items() if place[0] == subject]
            assert not any(clash(*pair) for pair in combinations(schemas, 2)), (
                f"{subject} has versions that clash"
            )
            for schema in (schema for name, schema in self._refused if name == subject):
                assert any(clash(schema, each) for each in schemas), f"{schema} fits {subject}"
