"""Live migration between the classic and consumer protocols (KIP-848).

The first member of the new protocol turns a classic group into a consumer group, in which the
coordinator speaks the classic protocol to the others. When the last such member leaves, the group
turns back.
"""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from .....protocol.errors import ErrorCode, KafkaError, MalformedMessage
from .....protocol.messages import consumer_protocol as embedded
from .....protocol.messages.heartbeat import HeartbeatRequest
from .....protocol.messages.join_group import JoinGroupRequest, JoinGroupResponse
from .....protocol.messages.leave_group import MemberIdentity
from .....protocol.messages.sync_group import SyncGroupRequest, SyncGroupResponse
from ....metadata.image import Image
from ...machine import Turn
from ..classic.group import ClassicGroup
from ..classic.joining import (
    join_refusal,
    needs_member_id,
    new_member,
    new_member_id,
    offered_protocols,
    with_reason,
)
from ..classic.roster import ClassicMember, choose_protocol
from ..group import CONSUMER_PROTOCOL, Context, Requester, unknown_member
from ..partitions import IdPartition, Partitions, by_topic
from ..records import GroupMetadataKey, GroupMetadataValue, MemberMetadata
from .group import Consumer, ConsumerGroup
from .reconciliation import Holding, MemberState
from .records import ClassicProfile, ClassicProtocol, Profile


def _allows(context: Context, direction: str) -> bool:
    return context.settings.group_consumer_migration_policy.lower() in (direction, "bidirectional")


def _by_id(topics: Iterable[embedded.TopicPartition], image: Image) -> Partitions:
    return frozenset(
        (image.topics[each.topic].id, index)
        for each in topics
        if each.topic in image.topics
        for index in each.partitions
    )


def _assignment(partitions: Iterable[IdPartition], image: Image, subscription: bytes) -> bytes:
    """In the version of the member's subscription."""
    topics = [
        embedded.TopicPartition(topic=image.topics_by_id[topic_id].name, partitions=indexes)
        for topic_id, indexes in by_topic(partitions).items()
        if topic_id in image.topics_by_id
    ]
    return embedded.write_assignment(
        embedded.ConsumerProtocolAssignment(assigned_partitions=topics),
        embedded.read_version(subscription),
    )


def _read_member(member: ClassicMember, image: Image) -> tuple[Profile, Partitions]:
    """A classic member's profile, and the partitions that it had when it last joined."""
    subscription = embedded.read_subscription(next(iter(member.protocols.values())))
    protocols = [
        ClassicProtocol(name=name, metadata=data) for name, data in member.protocols.items()
    ]
    profile = Profile(
        instance_id=member.instance_id,
        rack_id=subscription.rack_id or None,
        client_id=member.client_id,
        client_host=member.client_host,
        subscribed_topic_names=sorted(set(subscription.topics)),
        rebalance_timeout_ms=member.rebalance_timeout_ms,
        classic=ClassicProfile(session_timeout_ms=member.session_timeout_ms, protocols=protocols),
    )
    return profile, _by_id(subscription.owned_partitions, image)


def _protocols(member: Consumer) -> dict[str, bytes]:
    classic = member.profile.classic
    return {each.name: each.metadata for each in classic.protocols} if classic else {}


def upgrade(turn: Turn, classic: ClassicGroup) -> None:
    """Replace a classic group that has members by a consumer group, moving no partition."""
    context, epoch = classic.context, classic.generation
    try:
        members = _as_consumers(classic)
    except (ValueError, MalformedMessage) as error:
        why = error if isinstance(error, ValueError) else "its embedded protocol is malformed"
        raise KafkaError(
            ErrorCode.GROUP_ID_NOT_FOUND,
            f"Cannot upgrade classic group {classic.id:.500} to consumer group because {why}.",
        ) from None
    draft = MixedGroup(classic.id, context)
    # It knows of no topics yet, so the next heartbeat has the broker's assignor take over.
    entries = [*classic.tombstones(), draft.epoch_entry(epoch, 0)]
    entries.append(draft.target_epoch_entry(epoch, turn.now))
    for member in members:
        entries += draft.member_entries(member, frozenset(member.held.assigned))
    turn.write(entries)
    classic.dissolve()
    group = context.groups[classic.id]
    group.history = classic.history
    group.note_rebalance(turn.now, epoch + 1, "the group changed to the consumer protocol")
    group.resume(turn)


def _as_consumers(classic: ClassicGroup) -> list[Consumer]:
    context, epoch = classic.context, classic.generation
    image = context.metadata.image
    if not _allows(context, "upgrade"):
        raise ValueError("online upgrade is disabled")
    if classic.protocol_type != CONSUMER_PROTOCOL:
        raise ValueError("the group does not use the consumer embedded protocol")
    if len(classic.members) > context.settings.group_consumer_max_size:
        raise ValueError("the group size exceeds the consumer group maximum size")
    owners: dict[IdPartition, str] = {}
    assigned = {}
    for member in classic.members.by_id.values():
        given = embedded.ConsumerProtocolAssignment()
        if member.assignment:
            given = embedded.read_assignment(member.assignment)
        if given.user_data:
            raise ValueError("an unsupported custom assignor is in use")
        assigned[member.id] = _by_id(given.assigned_partitions, image).difference(owners)
        owners.update(dict.fromkeys(assigned[member.id], member.id))
    consumers = []
    for member in classic.members.by_id.values():
        profile, owned = _read_member(member, image)
        # A cooperative member may not have let go yet of what the last assignment took from it.
        revoking = dict.fromkeys(owned.difference(owners), epoch)
        owners.update(dict.fromkeys(revoking, member.id))
        progress = MemberState.REVOKING if revoking else MemberState.STABLE
        held = Holding(epoch, epoch, progress, dict.fromkeys(assigned[member.id], epoch), revoking)
        consumers.append(Consumer(member.id, profile, held))
    return consumers


class MixedGroup(ConsumerGroup):
    """A consumer group in which classic members can take part.

    A classic member's generation is its member epoch. It reports what it holds when it joins, and
    learns its assignment when it syncs; whenever it has a step to take, it is told to join again.
    """

    def make_way(self, turn: Turn, request: JoinGroupRequest) -> None:
        """Turn back if this join replaces the last member of the new protocol."""
        old = self.by_instance.get(request.group_instance_id or "")
        if old and not request.member_id and self._turns_back_without([old.id]):
            self.remove(turn, [old.id], f"{request.group_instance_id} restarted")

    def join(self, turn: Turn, request: JoinGroupRequest, caller: Requester) -> JoinGroupResponse:
        protocols, instance_id = offered_protocols(request), request.group_instance_id
        self._check_protocols(request.protocol_type, protocols)
        member_id = request.member_id or new_member_id(self.context, request, caller)
        if needs_member_id(request, caller):
            return join_refusal(ErrorCode.MEMBER_ID_REQUIRED, member_id)
        joiner = new_member(member_id, request, caller)
        try:
            profile, owned = _read_member(joiner, self.context.metadata.image)
        except MalformedMessage:
            raise KafkaError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL) from None
        if request.member_id and instance_id is not None:
            member = self.find(member_id, instance_id)
        else:
            member = self.admit(turn, member_id, instance_id)
        if instance_id is None:
            profile = replace(profile, instance_id=member.profile.instance_id)
        member = self.update(turn, member, profile)
        self.step(turn, member, owned)
        self.set_deadline(turn, member)  # For its SyncGroup.
        return JoinGroupResponse(
            generation_id=member.held.epoch,
            protocol_type=CONSUMER_PROTOCOL,
            protocol_name=next(iter(protocols)),
            member_id=member.id,
        )

    def _check_protocols(self, protocol_type: str, protocols: Iterable[str]) -> None:
        """The classic members must keep one in common, for the day that the group turns back."""
        others = (_protocols(each) for each in self.members.values() if each.profile.classic)
        if (
            self.context.settings.group_consumer_migration_policy.lower() == "disabled"
            or protocol_type != CONSUMER_PROTOCOL
            or not set(protocols).intersection(*others)
        ):
            raise KafkaError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL)

    def _classic_member(self, request: SyncGroupRequest | HeartbeatRequest) -> Consumer:
        member = self.find(request.member_id, request.group_instance_id)
        if member.profile.classic is None:
            raise unknown_member(self.id, member.id)
        if request.generation_id != member.held.epoch:
            raise KafkaError(ErrorCode.ILLEGAL_GENERATION)
        return member

    def sync(self, turn: Turn, request: SyncGroupRequest) -> SyncGroupResponse:
        member = self._classic_member(request)
        protocol = next(iter(_protocols(member)))
        if request.protocol_type not in (None, CONSUMER_PROTOCOL) or (
            request.protocol_name not in (None, protocol)
        ):
            raise KafkaError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL)
        self.keep_alive(turn, member)
        # One that must give up partitions has to hear of it first.
        if not member.held.revoking:
            if member.held.epoch < self.target_epoch:
                raise KafkaError(ErrorCode.REBALANCE_IN_PROGRESS)
            self.context.timers.cancel(self.overdue, member.id)
        return SyncGroupResponse(
            protocol_type=CONSUMER_PROTOCOL,
            protocol_name=protocol,
            assignment=_assignment(
                member.held.assigned, self.context.metadata.image, _protocols(member)[protocol]
            ),
        )

    def classic_heartbeat(self, turn: Turn, request: HeartbeatRequest) -> ErrorCode:
        member = self._classic_member(request)
        self.keep_alive(turn, member)
        if all(each.profile.classic for each in self.members.values()):
            self.update_target(turn)  # Otherwise a heartbeat of the new protocol does, as in Kafka.
        held = member.held
        missing = self.target(member).difference(held.assigned)
        # Have it rejoin only once all its missing partitions are free, since an eager member stops
        # consuming each time that it joins.
        blocked = held.progress == MemberState.WAITING and any(map(self.owners.get, missing))
        if held.epoch == self.target_epoch and (held.progress == MemberState.STABLE or blocked):
            return ErrorCode.NONE
        if not self.context.timers.is_set(self.overdue, member.id):
            self.set_deadline(turn, member)
        return ErrorCode.REBALANCE_IN_PROGRESS

    def leave(self, turn: Turn, leavers: list[MemberIdentity]) -> list[ErrorCode]:
        codes, causes = [], {}
        for leaver in leavers:
            static = self.by_instance.get(leaver.group_instance_id or "")
            member_id = leaver.member_id or (static.id if static else "")
            try:
                self.find(member_id, leaver.group_instance_id)
                causes[member_id] = with_reason(f"{member_id} left", leaver.reason)
                codes.append(ErrorCode.NONE)
            except KafkaError as error:
                codes.append(error.code)
        if causes:
            self.remove(turn, list(causes), "; ".join(causes.values()))
        return codes

    # Turning back

    def remove(self, turn: Turn, member_ids: Sequence[str], cause: str) -> None:
        if len(member_ids) < len(self.members) and self._turns_back_without(member_ids):
            self._downgrade(turn, member_ids, cause)
        else:
            super().remove(turn, member_ids, cause)

    def _turns_back_without(self, member_ids: Sequence[str]) -> bool:
        gone = set(member_ids)
        return (
            len(self.members) - len(gone) <= self.context.settings.group_max_size
            and all(each.profile.classic or each.id in gone for each in self.members.values())
            and _allows(self.context, "downgrade")
        )

    def _downgrade(self, turn: Turn, leaving: Sequence[str], cause: str) -> None:
        staying = [member for member in self.members.values() if member.id not in leaving]
        protocol = choose_protocol(map(_protocols, staying))
        # As in any classic group, those that leave stay in the log until the next generation.
        # Should this coordinator fail before then, their silence starts the rebalance again.
        value = GroupMetadataValue(
            protocol_type=CONSUMER_PROTOCOL,
            generation=self.epoch,
            protocol=protocol,
            leader=staying[0].id,
            current_state_timestamp=turn.now,
            members=[
                self._as_classic(member, protocol, leaving) for member in self.members.values()
            ],
        )
        turn.write([*self.tombstones(), (GroupMetadataKey(self.id), value)])
        for member in value.members:
            self.forget(member.member_id)
        group = self.context.groups[self.id]
        group.history = self.history
        group.resume(turn)
        group.leave(turn, [MemberIdentity(member_id=member_id) for member_id in leaving])
        group.history[-1].cause = f"the group changed to the classic protocol: {cause[:200]}"

    def _as_classic(
        self, member: Consumer, protocol: str, leaving: Sequence[str]
    ) -> MemberMetadata:
        """With its target, as in Kafka, but for what another member that stays still holds."""
        profile = member.profile
        partitions = [
            each
            for each in self.target(member)
            if (owner := self.owners.get(each, member.id)) == member.id or owner in leaving
        ]
        subscription = _protocols(member).get(protocol) or embedded.write_subscription(
            embedded.ConsumerProtocolSubscription(topics=profile.subscribed_topic_names), 0
        )
        return MemberMetadata(
            member_id=member.id,
            group_instance_id=profile.instance_id,
            client_id=profile.client_id,
            client_host=profile.client_host,
            rebalance_timeout=profile.rebalance_timeout_ms,
            session_timeout=self.session_timeout_ms(member),
            subscription=subscription,
            assignment=_assignment(partitions, self.context.metadata.image, subscription),
        )
