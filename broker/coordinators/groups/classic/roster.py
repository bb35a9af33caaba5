"""The members of a classic group, and the protocols that they have in common."""

from collections import Counter
from collections.abc import Iterable

from msgspec import Struct

from .....protocol.errors import ErrorCode, KafkaError


class ClassicMember(Struct, kw_only=True):
    id: str
    instance_id: str | None
    client_id: str
    client_host: str
    rebalance_timeout_ms: int
    session_timeout_ms: int
    # Metadata by protocol name, in the member's order of preference.
    protocols: dict[str, bytes]
    assignment: bytes = b""
    # It has not yet been part of a generation.
    is_new: bool = False


def choose_protocol(preferences: Iterable[Iterable[str]]) -> str:
    """Each member votes for its favourite among the protocols that all of them support."""
    ballots = [list(names) for names in preferences]
    common = set(ballots[0]).intersection(*ballots)
    votes = Counter(next(name for name in ballot if name in common) for ballot in ballots)
    return votes.most_common(1)[0][0]


class Roster:
    """Members by id, in order of arrival."""

    def __init__(self) -> None:
        self.by_id: dict[str, ClassicMember] = {}
        self.by_instance: dict[str, ClassicMember] = {}
        self._support: Counter[str] = Counter()

    def __len__(self) -> int:
        return len(self.by_id)

    def add(self, member: ClassicMember) -> None:
        self.by_id[member.id] = member
        if member.instance_id is not None:
            self.by_instance[member.instance_id] = member
        self._support.update(list(member.protocols))

    def remove(self, member: ClassicMember) -> None:
        del self.by_id[member.id]
        if member.instance_id is not None:
            del self.by_instance[member.instance_id]
        self._support -= Counter(list(member.protocols))

    def set_protocols(self, member: ClassicMember, protocols: dict[str, bytes]) -> None:
        self._support -= Counter(list(member.protocols))
        self._support.update(list(protocols))
        member.protocols = protocols

    def all_support_one_of(self, names: Iterable[str]) -> bool:
        return any(self._support[name] == len(self.by_id) for name in names)

    def choose_protocol(self) -> str:
        return choose_protocol(member.protocols for member in self.by_id.values())

    def find(self, member_id: str, instance_id: str | None) -> ClassicMember:
        """The member that a request names, unless another has taken its instance id."""
        member = (
            self.by_id.get(member_id) if instance_id is None else self.by_instance.get(instance_id)
        )
        if member is None:
            raise KafkaError(ErrorCode.UNKNOWN_MEMBER_ID)
        if member.id != member_id:
            raise KafkaError(ErrorCode.FENCED_INSTANCE_ID)
        return member
