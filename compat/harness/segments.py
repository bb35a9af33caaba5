"""What a broker has on its disk. Both lay their partitions out alike."""

from klamm.protocol.records import BatchHeader, iter_batches

from .brokers import Node


def stored_headers(node: Node, topic: str, partition: int = 0) -> list[BatchHeader]:
    segments = sorted((node.data_dir / f"{topic}-{partition}").glob("*.log"))
    return [header for path in segments for header, _ in iter_batches(path.read_bytes())]
