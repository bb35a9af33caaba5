"""kafka-consumer-groups."""

import re
import time
from datetime import UTC, datetime
from typing import Any

import click

from ...client import groups as client_groups
from ...client.client import ClusterClient, CommandError
from ...client.groups import GroupDetail, GroupSummary
from ...client.offsets import EARLIEST, LATEST, Position
from ...monitoring.lag import PartitionProgress
from ..output import say
from .common import Script, actions, connected, flags, say_table

_DURATION = r"P(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+)S)?)?"


@click.command("kafka-consumer-groups", cls=Script)
@click.option("--group", "names", multiple=True)
@click.option("--topic", "topics", multiple=True, metavar="TOPIC[:PARTITION,PARTITION]")
@click.option("--to-offset", type=click.IntRange(0))
@click.option("--shift-by", type=int)
@click.option("--to-datetime", metavar="YYYY-MM-DDTHH:MM:SS.sss")
@click.option("--by-duration", metavar="PnDTnHnMnS")
@flags("to-earliest", "to-latest", "all-groups", "all-topics", "execute", "dry-run")
@click.option("--timeout", expose_value=False, help="Has no effect.")
@flags("offsets", "members", "state")
@actions("list", "describe", "delete", "reset-offsets")
@connected()
async def kafka_consumer_groups(
    client: ClusterClient, action: str, names: tuple[str, ...], **given: Any
) -> None:
    """List, describe and delete consumer groups, and reset their offsets."""
    listed = await client_groups.list_groups(client)
    known = [group for group in listed if group.type not in ("share", "streams")]
    if action == "list":
        _list(known, given["state"])
        return
    if bool(names) == given["all_groups"]:
        raise click.UsageError(f"--{action} needs --group or --all-groups.")
    for name in names or [group.name for group in known]:
        if action == "delete":
            await client_groups.delete_group(client, name)
            say(f"Deletion of requested consumer groups ('{name}') was successful.")
        elif action == "reset-offsets":
            await _reset(client, name, given)
        else:
            group = await client_groups.describe_group(client, name)
            if not group.members:
                click.echo(f"\nConsumer group '{name}' has no active members.", err=True)
            if given["state"]:
                await _describe_state(client, group)
            elif given["members"]:
                _describe_members(group)
            else:
                _describe_offsets(group)


def _list(groups: list[GroupSummary], with_state: bool) -> None:
    if with_state:
        say_table("GROUP STATE", [(group.name, group.state) for group in groups], gap=False)
    else:
        for group in groups:
            say(group.name)


def _kafkas_lag(progress: PartitionProgress) -> int | None:
    """Scripts expect the difference of the two columns before it, as Kafka's tool prints."""
    if progress.lag is None or progress.committed_offset is None:
        return None
    return progress.lag + progress.deleted


def _describe_offsets(group: GroupDetail) -> None:
    owners = {
        (topic, index): (member.member_id, f"/{member.host}", member.client_id)
        for member in group.members
        for topic, indexes in member.partitions.items()
        for index in indexes
    }
    rows = [
        (
            *(group.name, it.topic, it.partition, it.committed_offset, it.end_offset),
            _kafkas_lag(it),
            *owners.get((it.topic, it.partition), (None, None, None)),
        )
        for it in group.offsets
        if it.committed_offset is not None or it.client_id is not None
    ]
    if rows:
        titles = (
            "GROUP TOPIC PARTITION CURRENT-OFFSET LOG-END-OFFSET LAG CONSUMER-ID HOST CLIENT-ID"
        )
        say_table(titles, rows)


def _describe_members(group: GroupDetail) -> None:
    rows = [
        (
            group.name,
            it.member_id,
            f"/{it.host}",
            it.client_id,
            sum(map(len, it.partitions.values())),
        )
        for it in group.members
    ]
    if rows:
        say_table("GROUP CONSUMER-ID HOST CLIENT-ID #PARTITIONS", rows)


async def _describe_state(client: ClusterClient, group: GroupDetail) -> None:
    node = await client.coordinator(group.name)
    host, port = client.address(node)
    assignor = await client_groups.assignor_of(client, group)
    row = group.name, f"{host}:{port}", f"({node})", assignor, group.state, len(group.members)
    say_table("GROUP COORDINATOR (ID) ASSIGNMENT-STRATEGY STATE #MEMBERS", [row])


async def _reset(client: ClusterClient, group: str, given: dict[str, Any]) -> None:
    if bool(given["topics"]) == given["all_topics"]:
        raise click.UsageError("--reset-offsets needs --topic or --all-topics.")
    position, dry_run = _position(given), given["dry_run"] or not given["execute"]
    if not (given["dry_run"] or given["execute"]):
        click.echo(
            "WARN: No action will be performed as the --execute option is missing.", err=True
        )
    moves = []
    for text in given["topics"] or [""]:
        topic, _, listed = text.partition(":")
        indexes = [click.IntRange(0)(index) for index in listed.split(",") if index]
        moves += await client_groups.reset_offsets(
            client, group, position, [topic] if topic else [], indexes, dry_run
        )
    rows = [(group, move.topic, move.partition, move.new_offset) for move in moves]
    say_table("GROUP TOPIC PARTITION NEW-OFFSET", rows)


def _position(given: dict[str, Any]) -> Position:
    found = [Position(EARLIEST)] * given["to_earliest"] + [Position(LATEST)] * given["to_latest"]
    if given["to_offset"] is not None:
        found.append(Position(offset=given["to_offset"]))
    if given["shift_by"] is not None:
        found.append(Position(client_groups.COMMITTED, given["shift_by"]))
    if given["to_datetime"]:
        moment = datetime.fromisoformat(given["to_datetime"])
        seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        found.append(Position(max(0, round(seconds * 1000))))
    if given["by_duration"]:
        if not (parts := re.fullmatch(_DURATION, given["by_duration"].upper())):
            raise CommandError("--by-duration takes PnDTnHnMnS, such as PT1H30M.")
        units = zip(parts.groups("0"), (86400, 3600, 60, 1), strict=True)
        seconds = time.time() - sum(int(count) * unit for count, unit in units)
        found.append(Position(max(0, round(seconds * 1000))))
    if len(found) != 1:
        raise click.UsageError(
            "--reset-offsets needs one of --to-earliest, --to-latest, --to-offset, --shift-by, "
            "--to-datetime and --by-duration."
        )
    return found[0]
