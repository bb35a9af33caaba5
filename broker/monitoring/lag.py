"""What a group has yet to read. The console, the metrics, the commands and the fixture ask here."""

from collections.abc import Collection, Iterable, Mapping

from msgspec import Struct

Key = tuple[str, int]

#: A group's coordinator is the leader of one of this topic's partitions.
OFFSETS_TOPIC = "__consumer_offsets"
NO_COORDINATOR = "Some groups have no coordinator now, so nothing is known of them."


class PartitionProgress(Struct):
    """A group's place in one partition. With no leader to ask, the end and the lag are None."""

    topic: str
    partition: int
    committed_offset: int | None
    end_offset: int | None
    lag: int | None
    client_id: str | None
    #: How many offsets past the committed one were deleted. They can no longer be read.
    deleted: int = 0


class Commits(Struct):
    offsets: dict[Key, int]
    #: A share group also acknowledges records past its offsets, so the broker counts its lag.
    share_lags: dict[Key, int] = {}


def progress_in(
    sizes: Mapping[str, int],
    commits: Commits,
    owners: Mapping[Key, str],
    starts: Mapping[Key, int],
    ends: Mapping[Key, int],
) -> list[PartitionProgress]:
    """In every partition of the topics in `sizes`, which says how many each has.

    Partitions that no member holds count too, or the lag would drop when the consumers stop.
    """
    found = []
    for key in ((topic, index) for topic in sorted(sizes) for index in range(sizes[topic])):
        offset = commits.offsets.get(key)
        each = PartitionProgress(*key, offset, None, None, owners.get(key))
        if key in starts and key in ends:
            each.end_offset = ends[key]
            each.deleted = 0 if offset is None else max(starts[key] - offset, 0)
            ahead = max(ends[key] - max(offset or 0, starts[key]), 0)
            each.lag = min(ahead, commits.share_lags.get(key, ahead))
        found.append(each)
    return found


def topics_read(committed: Iterable[Key], assigned: Iterable[Key]) -> list[str]:
    return sorted({topic for keys in (committed, assigned) for topic, _ in keys})


class Lag(Struct, frozen=True):
    """The sum over partitions, and what that number alone would hide."""

    known: int
    #: How many partitions have an unknown lag.
    unknown: int
    #: How much of `known` lies in partitions with no committed offset.
    uncommitted: int
    deleted: int

    @classmethod
    def of(cls, partitions: Collection[PartitionProgress]) -> "Lag":
        return cls(
            sum(each.lag or 0 for each in partitions),
            sum(each.lag is None for each in partitions),
            sum(each.lag or 0 for each in partitions if each.committed_offset is None),
            sum(each.deleted for each in partitions),
        )

    def __str__(self) -> str:
        if not self.unknown:
            return f"{self.known:,}"
        return f"at least {self.known:,}" if self.known else "unknown"

    def caveats(self) -> list[str]:
        sentences = (
            (
                self.unknown,
                "The lag is unknown in {:,} partition(s), whose leader is out of reach.",
            ),
            (
                self.uncommitted,
                "The lag includes all {:,} record(s) of partitions with no committed offset.",
            ),
            (self.deleted, "{:,} record(s) past the committed offsets were deleted."),
        )
        return [sentence.format(count) for count, sentence in sentences if count]
