"""The format of the metadata log, and the gate that keeps it readable during a rolling upgrade.

A broker stops at a record or field that it does not know. So each broker announces the newest
format that it reads, and the log moves to a format only once every registered broker reads it.

To add to the format:

- A new kind of record derives from `_Format2Record` in `records.py`.
- A new field of a record has a default, and the record's `needed_format` says when it is set.
- A new field of `Image` or `Broker` has a default, which is never written. Only a new record may
  give it another value.
- A class that is stored as an array, such as `Partition`, can gain no field.
- A rule that gives another image for the same records applies only from its format on.

`MetadataLog` refuses a proposal that needs a later format than the image has. Code that can do
without a new record looks at `image.format` first.
"""

from collections.abc import Iterable

from ...protocol.errors import ErrorCode, KafkaError
from .image import Image
from .records import BrokerRegistered, Decision, FeaturesChanged, FormatRaised, Record

NEWEST_FORMAT = 2


def announcement(broker: BrokerRegistered) -> FeaturesChanged:
    """Goes with each registration. Brokers of format 1 store any feature, and show only Kafka's.

    It names the run, so it does not hold for an older release that takes this one's place.
    """
    format_key, run_key = _keys(broker.id)
    return FeaturesChanged({format_key: NEWEST_FORMAT, run_key: broker.run_id})


def raise_format(image: Image) -> Decision[None]:
    """Brokers that are away count too, since they could not come back."""
    common = min((format_read_by(image, node) for node in image.brokers), default=image.format)
    # The first broker to replay the record must be able to, and that is this one.
    common = min(common, NEWEST_FORMAT)
    return Decision(None, [FormatRaised(common)] if common > image.format else ())


def check_format(image: Image, records: Iterable[Record]) -> None:
    """Raises KafkaError if some broker could not read one of the records."""
    if image.format == NEWEST_FORMAT:
        return
    for record in records:
        if (needed := record.needed_format()) > image.format:
            older = [node for node in image.brokers if format_read_by(image, node) < needed]
            raise KafkaError(
                ErrorCode.UNSUPPORTED_VERSION,
                f"This needs a newer Klamm on broker(s) {sorted(older)}. Upgrade them, or "
                "unregister those that are gone for good.",
            )


def format_read_by(image: Image, node: int) -> int:
    format_key, run_key = _keys(node)
    is_current = image.features.get(run_key) == image.brokers[node].run_id
    return image.features[format_key] if is_current else 1


def _keys(node: int) -> tuple[str, str]:
    return f"klamm.broker.{node}.format", f"klamm.broker.{node}.run"
