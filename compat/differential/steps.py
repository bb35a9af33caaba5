"""Steps that many fixed cases take."""

from harness.requests import Topic
from klamm.protocol.records import read_header, seal
from msgspec.structs import replace

from .messages import apis
from .twin import Over

NEWEST = ("4.4",)


def only_like_kafka(twin) -> None:
    """Ends a case that shows what `--like-kafka` changes, unless the flag is on."""
    if not twin.pair.like_kafka:
        raise Over


def new_topic(twin, partitions=1, configs=None, label="topic") -> Topic:
    return Topic.create(twin, partitions, configs, name=twin.name(label))


def versions(twin, api, since=0, until=2**15) -> list[int]:
    return [each for each in twin.pair.versions(api) if since <= each <= until]


def altered(batch, body: bytes | None = None, **fields) -> bytes:
    """The batch with another body or other header fields, and a checksum that fits."""
    header = read_header(batch)
    copy = bytearray(batch) if body is None else bytearray(batch[:61]) + body
    seal(copy, replace(header, **fields))
    return bytes(copy)


def await_each(twin, condition, what: str) -> None:
    """Waits until `condition(aside)` holds on both brokers."""
    for aside in twin.scene.asides:
        aside.until(lambda aside=aside: condition(aside), what)


def await_group(twin, group: str, state: str, members: int | None = None) -> None:
    def has_come(aside):
        [found] = aside.ask(apis.DescribeGroups, groups=[group]).groups
        return found.group_state == state and members in (None, len(found.members))

    await_each(twin, has_come, state)
