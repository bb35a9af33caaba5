"""The tables of a seed's TOML, as they are read and as they are exported."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

#: In a quota, in place of a name: each that has no quota of its own.
DEFAULT_ENTITY = "<default>"

Positive = Annotated[int, Meta(ge=1, le=2**31 - 1)]
Name = Annotated[str, Meta(min_length=1, max_length=8000)]
Names = Name | list[Name]
#: Settings under Kafka's names. Once a seed is read, all their values are text.
Config = dict[str, Any]


class SeedTable(Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class SeedTopic(SeedTable):
    partitions: Positive | None = None
    replicas: Annotated[int, Meta(ge=1, le=2**15 - 1)] | None = None
    config: Config = {}
    records: Name | None = None
    subject: Name | None = None
    key_subject: Name | None = None
    message: Name | None = None


class SeedVersion(SeedTable):
    file: Name | None = None
    type: str | None = None
    #: From the name in the schema to SUBJECT or SUBJECT@VERSION.
    references: dict[str, Name] = {}
    id: Positive | None = None
    version: Positive | None = None


class Subject(SeedVersion):
    """It is its own only version, or it lists them."""

    compatibility: str | None = None
    versions: list[SeedVersion] = []


class Registry(SeedTable):
    compatibility: str | None = None


class SeedGroup(SeedTable):
    type: Literal["consumer", "share"] = "consumer"
    config: Config = {}
    #: By topic: for all its partitions, or by index.
    offsets: dict[str, Literal["start", "end"] | dict[str, Annotated[int, Meta(ge=0)]]] = {}


class SeedUser(SeedTable):
    password: Name | None = None
    password_env: Name | None = None
    mechanisms: list[Literal["SCRAM-SHA-256", "SCRAM-SHA-512"]] | None = None
    iterations: Annotated[int, Meta(ge=4096, le=16384)] = 4096


class SeedAcl(SeedTable):
    """The options of `klamm acls add`."""

    allow: Names = []
    deny: Names = []
    topics: Names = []
    groups: Names = []
    transactional_ids: Names = []
    cluster: bool = False
    prefixed: bool = False
    operations: Names = []
    producer: bool = False
    consumer: bool = False
    hosts: Names = []


class SeedQuota(SeedTable):
    user: Name | None = None
    client_id: Name | None = None
    ip: Name | None = None
    limits: dict[str, int | float] = {}

    @property
    def entity(self) -> dict[str, str | None]:
        names = {"user": self.user, "client-id": self.client_id, "ip": self.ip}
        return {kind: None if it == DEFAULT_ENTITY else it for kind, it in names.items() if it}


class Document(SeedTable):
    settings: Config = {}
    topics: dict[str, SeedTopic] = {}
    registry: Registry | None = None
    schemas: dict[str, Subject] = {}
    groups: dict[str, SeedGroup] = {}
    users: dict[str, SeedUser] = {}
    acls: list[SeedAcl] = []
    quotas: list[SeedQuota] = []
