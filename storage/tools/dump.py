"""Describing a segment's batches and records, one JSON object each. Kafka's files do as well."""

import json
import os
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from ...protocol.errors import KafkaError
from ...protocol.records import BatchHeader, Codec, Record, iter_records, read_marker
from ..errors import Damage, StorageError
from ..segment.scan import read_batches
from .journaled import JournaledSegments


def dump_segment(
    segments: JournaledSegments, path: str, *, records: bool, from_offset: int = 0
) -> Iterator[str]:
    """Raises StorageError once it gets to damage, or if a running broker has removed the file."""
    try:
        with closing(segments.open(path)) as file:
            for position, header, batch in read_batches(file, path):
                if header.last_offset >= from_offset:
                    place = {"file": os.path.basename(path), "position": position}
                    try:
                        yield json.dumps(_describe(header) | place | _marker(header, batch))
                        if records and not header.is_control:
                            yield from map(_record_line, iter_records(batch))
                    except (KafkaError, ValueError) as error:
                        raise Damage(path, position, str(error)) from error
    except OSError as error:
        raise StorageError(f"Cannot read {path!r}: {error.strerror}.") from error


def _marker(header: BatchHeader, batch: memoryview) -> dict[str, str]:
    if header.is_control and header.is_transactional and header.count:
        return {"marker": "commit" if read_marker(batch)[0] else "abort"}
    return {}


def _record_line(record: Record) -> str:
    return json.dumps(
        {
            "offset": record.offset,
            "timestamp": record.timestamp,
            "key": _text(record.key),
            "value": _text(record.value),
            "headers": [(name, _text(value)) for name, value in record.headers],
        }
    )


def _describe(header: BatchHeader) -> dict[str, Any]:
    return {
        "base_offset": header.base_offset,
        "last_offset": header.last_offset,
        "count": header.count,
        "size": header.size,
        "codec": Codec(header.codec).name.lower(),
        "max_timestamp": header.max_timestamp,
        "leader_epoch": header.leader_epoch,
        "producer_id": header.producer_id,
        "producer_epoch": header.producer_epoch,
        "base_sequence": header.base_sequence,
        "transactional": header.is_transactional,
        "delete_horizon": header.delete_horizon,
    }


def _text(data: bytes | None) -> str | None:
    return None if data is None else data.decode(errors="backslashreplace")
