"""Checks what clients saw during faults against the log that is left afterwards.

A client prints one event a line. A value is `CLIENT:NUMBER`, numbered in the order of sending.

    acked PARTITION OFFSET VALUE
    failed VALUE                     it may be in the log or not
    read PARTITION OFFSET VALUE
    committed PARTITION OFFSET       a commit was acknowledged
    fetched PARTITION OFFSET         what the group's coordinator then had
"""

from collections import Counter
from collections.abc import Mapping

Log = Mapping[tuple[int, int], str]  # values by partition and offset


def anomalies(histories: Mapping[str, str], log: Log) -> list[str]:
    values = Counter(log.values())
    found = [f"duplicated: {value}" for value, times in values.items() if times > 1]
    newest: dict[tuple[int, str], int] = {}
    for (partition, offset), value in sorted(log.items()):
        client, number = value.split(":")
        if int(number) < newest.get((partition, client), -1):
            found.append(f"reordered: {value} at {partition}/{offset}")
        newest[partition, client] = int(number)
    for client, history in histories.items():
        committed: dict[int, int] = {}
        next_read: dict[int, int] = {}
        for line in history.splitlines():
            match line.split():
                case [
                    "acked",
                    _,
                    "None",
                    value,
                ]:  # librdkafka infers it from a later batch's success
                    if value not in values:
                        found.append(f"lost: {client} {line}")
                case ["acked" | "read" as event, partition, offset, value]:
                    partition, offset = int(partition), int(offset)
                    if log.get((partition, offset)) != value:
                        found.append(
                            f"lost: {client} {line}, log has {log.get((partition, offset))}"
                        )
                    if event == "read":
                        if offset > next_read.get(partition, 0):
                            found.append(f"skipped: {client} {line}")
                        next_read[partition] = max(offset + 1, next_read.get(partition, 0))
                case ["committed", partition, offset]:
                    committed[int(partition)] = int(offset)
                case ["fetched", partition, offset]:
                    if int(offset) < committed.get(int(partition), int(offset)):
                        found.append(
                            f"went back: {client} {line}, after {committed[int(partition)]}"
                        )
    return found
