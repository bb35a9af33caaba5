"""Every declared API, and random messages for them."""

import importlib
import pkgutil
import struct

from klamm.protocol import messages
from klamm.protocol.api import Api
from klamm.protocol.decoding import read_request_header
from klamm.protocol.errors import ErrorCode
from klamm.protocol.layout import Array, Blob, Composite, Fixed, Text, layout_of

APIS = sorted(
    {
        value
        for module in pkgutil.iter_modules(messages.__path__, f"{messages.__name__}.")
        for value in vars(importlib.import_module(module.name)).values()
        if isinstance(value, Api)
    },
    key=lambda api: api.key,
)

# A length of 127 is the first that takes two bytes in a flexible version.
_LENGTHS = (0, 0, 1, 2, 3, 5, 126, 127, 128, 300)
_CODES = list(ErrorCode)


def read_request(api, frame):
    """Decodes a frame without its length, as the broker does."""
    frame = memoryview(frame)
    _, version, _, _, position = read_request_header(frame)
    return api.request_decoder(version)(frame, position)


def random_message(cls, version, random):
    """Sets only the fields that the version has, so the message survives a round trip."""
    return _random_value(layout_of(cls, version), random)


def _random_value(shape, random):
    match shape:
        case Fixed(is_error_code=True):
            return random.choice(_CODES)
        case Fixed(format="d"):
            return random.uniform(-1e9, 1e9)
        case Fixed():
            size = struct.calcsize(f">{shape.format}")
            data = random.choice([bytes(size), b"\xff" * size, *[random.randbytes(size)] * 3])
            return struct.unpack(f">{shape.format}", data)[0]
        case Composite():
            if shape.null_marker is not None and random.random() < 0.3:
                return None
            fields = shape.fields + [f for f in shape.tagged.values() if random.random() < 0.5]
            return shape.cls(**{f.name: _random_value(f.shape, random) for f in fields})
        case _ if shape.nullable and random.random() < 0.2:
            return None
        case Text():
            alphabet = random.choice(["abc.-", "aé€😀\0"])
            return "".join(random.choices(alphabet, k=random.choice(_LENGTHS)))
        case Blob():
            return random.randbytes(random.choice(_LENGTHS))
        case Array():
            count = random.choice(_LENGTHS if isinstance(shape.item, Fixed) else (0, 1, 1, 2))
            return [_random_value(shape.item, random) for _ in range(count)]
