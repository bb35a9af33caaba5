"""Replies to a Fetch before version 4, in a form that can be compared message by message."""

from klamm.protocol.compression import Codec
from klamm.protocol.message_sets import read_messages, unwrap
from klamm.protocol.records import PREFIX_SIZE


def list_messages(reply: dict | str) -> None:
    """Replaces each partition's bytes with the messages in them."""
    for topic in reply["responses"] if isinstance(reply, dict) else ():
        for partition in topic["partitions"]:
            if partition["records"] is not None:
                partition["records"] = _messages(partition["records"])


def _messages(data: bytes) -> list[dict]:
    """Kafka pads them with the start of a made-up message."""
    found = []
    while len(data) >= (size := PREFIX_SIZE + int.from_bytes(data[8:PREFIX_SIZE])):
        [message] = read_messages(data[:size])
        found.append(message._asdict())
        if message.codec:  # Each broker has its own compressors.
            found[-1]["value"] = [each._asdict() for each in unwrap(message)]
        if message.codec == Codec.LZ4:  # The checksum of its header depends on the format.
            found[-1]["frame"] = message.value[:7]
        data = data[size:]
    return [*found, {"cut_batch": len(data)}] if data else found
