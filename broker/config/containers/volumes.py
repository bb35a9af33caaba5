"""Which directory gets the data in a container whose settings name none."""

import logging
import os
import re
from pathlib import Path

from ....storage.disk.real import RealDisk
from ....storage.errors import DataDirectoryError, KafkasDirectoryError
from ....storage.identity import read_identity
from ..values import ConfigError
from .images import IMAGES
from .table import located

logger = logging.getLogger(__name__)

#: The volume of Klamm's own image, and of Apache's and Confluent's.
OWN_VOLUME = "/var/lib/kafka/data"
# Docker and Podman name a volume like this when they make it for the image's VOLUME line.
_UNNAMED = r"/[0-9a-f]{64}/_data$"


def data_directory(preferred: str) -> str:
    """`preferred` is named in a mounted file, or by `log.dir`. Data that exists beats it."""
    mounted = _mount_points()
    volumes = [each for image in IMAGES for each in image.volumes.items()]
    ranked = [
        *([preferred] if preferred else []),
        *([str(located(OWN_VOLUME))] if OWN_VOLUME in mounted else []),
        *(str(located(folder)) for mount, folder in volumes if mount in mounted),
        str(located(OWN_VOLUME)),
    ]
    used = list({os.path.realpath(each): each for each in ranked if _has_data(each)}.values())
    if len(used) > 1:
        raise ConfigError(
            f"{used[0]!r} and {used[1]!r} both hold data of Klamm's. Name one in KAFKA_LOG_DIRS"
        )
    if used and used[0] != ranked[0]:
        logger.warning(
            "The data stays in %r. To keep it in %r, stop the broker and move it there.",
            *(used[0], ranked[0]),
        )
    return (used or ranked)[0]


def _mount_points() -> set[str]:
    """Those that can be written to, and that the user asked for."""
    # os.path.ismount misses a bind mount from the same file system.
    table = located("/proc/self/mountinfo")
    lines = table.read_text(errors="replace").splitlines() if table.exists() else []
    return {
        target
        for source, target, options in (line.split()[3:6] for line in lines)
        if options.startswith("rw") and not (target == OWN_VOLUME and re.search(_UNNAMED, source))
    }


def _has_data(directory: str) -> bool:
    """Whether Klamm has used it, for one broker or for several."""
    try:
        folders = (directory, str(Path(directory, "broker-1")))
        return any(read_identity(RealDisk(), folder) for folder in folders)
    except KafkasDirectoryError:
        return False
    except (DataDirectoryError, OSError):
        return True  # The start says what is wrong with it.
