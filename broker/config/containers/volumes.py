"""Which directory gets the data in a container, and what to do about one that Kafka wrote."""

import logging
import os
import re
import shlex
from pathlib import Path

from ....storage.disk.real import RealDisk
from ....storage.errors import DataDirectoryError, KafkasDirectoryError
from ....storage.identity import read_identity
from ..settings import Settings
from ..values import ConfigError
from .images import IMAGES
from .table import located

logger = logging.getLogger(__name__)

#: The volume of Klamm's own image, and of Apache's and Confluent's.
OWN_VOLUME = "/var/lib/kafka/data"
#: Where to mount another, if Kafka's data fills that one.
SPARE_VOLUME = "/var/lib/klamm"
_OWN_FOLDER = "klamm"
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


def mounted_volumes() -> list[str]:
    """The mount points that a table has for data, and the data directories that exist in them."""
    mounted = _mount_points()
    volumes = {each: each for each in (OWN_VOLUME, SPARE_VOLUME)}
    volumes |= {mount: folder for image in IMAGES for mount, folder in image.volumes.items()}
    paths = (path for pair in volumes.items() if pair[0] in mounted for path in pair)
    return [path for path in paths if os.path.isdir(path)]


def check_volume(settings: Settings, is_chosen: bool) -> None:
    """Raises ConfigError, which says what to put in the compose file.

    Unless the user has chosen the directory, Kafka's data beside it stops the first start too.
    """
    directory = Path(settings.data_dir).absolute()
    if not _has_data(str(directory)):
        has_neighbours = directory.name == _OWN_FOLDER and not is_chosen
        near = [directory, *(directory.parent.glob("*/") if has_neighbours else ())]
        if kafkas := list(filter(_is_kafkas, near)):
            raise ConfigError(_ways_past(max(kafkas, key=os.path.getmtime), settings))
    nearest = next(each for each in (directory, *directory.parents) if os.path.exists(each))
    if not os.access(nearest, os.W_OK):
        owner = nearest.stat().st_uid
        raise ConfigError(
            f"The image's user cannot write to {str(nearest)!r}, which belongs to user {owner}."
            f' Give the service `user: "{owner}"`, or a volume that user 1000 may write to.'
        )


def _ways_past(source: Path, settings: Settings) -> str:
    # Kafka takes every folder inside its directory for a partition, so Klamm's must lie outside.
    volumes = [located(each) for each in _mount_points() if each != "/"]
    has_room = any(map(source.parent.is_relative_to, volumes)) and source not in volumes
    target = source.with_name(_OWN_FOLDER) if has_room else SPARE_VOLUME
    lines = [f"  environment: KLAMM_DATA_DIR={target}"]
    if settings.zookeeper_connect:
        place = f"{settings.zookeeper_connect.rstrip('/')}/klamm-1"
        lines.append(f"  environment: KLAMM_OVERRIDE=zookeeper.connect={place}")
    if not has_room:
        lines.append(f"  volumes: klamm-data:{target}")
    command = shlex.join(["klamm", "log", "import", str(source), "--data-dir", str(target)])
    # Kafka keeps its metadata snapshots from all other users.
    closed = next((each for each in source.rglob("*") if not os.access(each, os.R_OK)), None)
    also = f'add `user: "{closed.lstat().st_uid}"` and ' if closed else ""
    return "\n".join(
        [
            f"{str(source)!r} holds Apache Kafka's data, which Klamm leaves untouched.",
            "To start afresh, add this to the service:",
            *lines,
            f"To bring the topics and offsets along, also {also}run this before the next start:",
            f"  docker compose run --rm --no-deps SERVICE {command}",
        ]
    )


def _is_kafkas(directory: Path) -> bool:
    try:
        read_identity(RealDisk(), str(directory))
    except (DataDirectoryError, OSError) as error:
        return isinstance(error, KafkasDirectoryError)
    return False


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
