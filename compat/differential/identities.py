"""Values that each broker makes up for itself: ids and addresses.

Cases speak in Kafka's values. The first reply that shows a new one pairs it with Klamm's. From
then on the two must appear together, and requests to Klamm carry its own.
"""

from klamm.protocol import records
from klamm.protocol.types import NO_UUID

#: The kind of value, by the name of a field that holds one.
KINDS = {
    "topic_id": "topic",
    "member_id": "member",
    "leader": "member",
    "producer_id": "producer",
    "producer_id_filters": "producer",
    "v3_and_below_producer_id": "producer",
    "session_id": "session",
    "cluster_id": "cluster",
    "port": "port",
    "log_dir": "directory",
    "path": "directory",
}
#: A producer id from here on is one that a case made up: no broker hands it out.
MADE_UP_PRODUCERS = 1 << 40


def _stands_for_nothing(kind: str, value) -> bool:
    if kind == "producer":
        return not 0 <= value < MADE_UP_PRODUCERS
    return value in (None, "", NO_UUID, 0, -1)


class Identities:
    def __init__(self, known=()):
        self._klamms = {}
        self._kafkas = {}
        for kind, kafka, klamm in known:
            self._pair(kind, kafka, klamm)

    def _pair(self, kind, kafka, klamm):
        self._klamms[kind, kafka] = klamm
        self._kafkas[kind, klamm] = kafka

    def agree(self, name: str, kafka, klamm) -> bool:
        """Whether two values of a field stand for the same thing. New ones do from now on."""
        kind = KINDS[name]
        if _stands_for_nothing(kind, kafka) or _stands_for_nothing(kind, klamm):
            return kafka == klamm
        if (kind, kafka) not in self._klamms and (kind, klamm) not in self._kafkas:
            self._pair(kind, kafka, klamm)
        return self._klamms.get((kind, kafka)) == klamm

    def as_kafkas(self, name: str, value, *, from_klamm: bool):
        """Kafka's form of an id in a reply, or None for one that is new."""
        key = KINDS[name], value
        if from_klamm:
            return self._kafkas.get(key)
        return value if key in self._klamms else None

    def for_klamm(self, name: str, value):
        """A request's field as Klamm gets it. An id that a case made up stands for itself."""
        if name == "records":
            return self._batch_for_klamm(value)
        if name not in KINDS:
            return value
        key = KINDS[name], value
        if key not in self._klamms and key not in self._kafkas:
            self._pair(*key, value)
        return self._klamms.get(key, value)

    def _batch_for_klamm(self, data: bytes) -> bytes:
        if len(data) < records.HEADER_SIZE:
            return data
        header = records.read_header(data)
        own = self._klamms.get(("producer", header.producer_id), header.producer_id)
        first = bytearray(data[: header.size])
        if own == header.producer_id or len(first) != max(header.size, records.HEADER_SIZE):
            return data
        was_sound = records.crc_matches(first)
        header.producer_id = own
        records.seal(first, header)
        first[records.CRC_FROM - 1] ^= not was_sound
        return bytes(first) + data[len(first) :]
