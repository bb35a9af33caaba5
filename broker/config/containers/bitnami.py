"""bitnami/kafka and bitnamilegacy/kafka."""

import re
from pathlib import Path

from ..properties import read_secret
from .bitnami_security import OWN_VARIABLES, protect
from .table import (
    IMAGE_VARIABLE,
    NOTHING_TO_DO,
    RUN_ARGUMENTS,
    START,
    ContainerImage,
    Given,
    Variables,
    located,
)

CONFIG = "/opt/bitnami/kafka/config"
# The script copies these into CONFIG, in this order.
_MOUNTED_CONFIG = ("/opt/bitnami/kafka/conf", "/bitnami/kafka/config")
_SCRIPTS = "/opt/bitnami/scripts/kafka"
_OLDER_NAMES = {
    "KAFKA_BROKER_PASSWORD": "KAFKA_CLIENT_PASSWORDS",
    "KAFKA_BROKER_USER": "KAFKA_CLIENT_USERS",
    "KAFKA_LOGS_DIRS": "KAFKA_LOG_DIRS",
    "KAFKA_MAX_MESSAGE_BYTES": "KAFKA_MESSAGE_MAX_BYTES",
    "KAFKA_PORT_NUMBER": "KAFKA_PORT",
    "KAFKA_SEGMENT_BYTES": "KAFKA_LOG_SEGMENT_BYTES",
    "KAFKA_ZOOKEEPER_CONNECT_TIMEOUT_MS": "KAFKA_ZOOKEEPER_CONNECTION_TIMEOUT_MS",
}
# The name of a variable whose value is in a file, as with Docker's secrets.
_IN_A_FILE = rf"({OWN_VARIABLES}|KAFKA_CFG_\w+|KAFKA_OPTS|KAFKA_KRAFT_CLUSTER_ID)_FILE"
_LISTENER_SASL = r"^(KAFKA_CFG_LISTENER_NAME_SASL)_(SSL|PLAINTEXT)_"
_LISTENER_VARIABLES = ("LISTENERS", "ADVERTISED_LISTENERS", "LISTENER_SECURITY_PROTOCOL_MAP")
_OVERRIDE = r"--override[= ]\s*([\w.-]+)=(\S*)"


def _rewrite(variables: Variables) -> Variables:
    result = {new: variables[old] for old, new in _OLDER_NAMES.items() if old in variables}
    from_files = {}
    for name, text in variables.items():
        if in_file := re.fullmatch(_IN_A_FILE, name):
            if text:
                from_files[in_file[1]] = read_secret(text, f"the file that {name} names")
        elif name not in _OLDER_NAMES:
            # Its script knows no double underscore, and makes an exception of these two names.
            result[re.sub(_LISTENER_SASL, r"\1__\2_", name)] = text
    return result | from_files


def _complete(variables: Variables, given: Given) -> Given:
    folders = (variables.get("KAFKA_MOUNTED_CONF_DIR"), *reversed(_MOUNTED_CONFIG), CONFIG)

    def find(name: str) -> Path | None:
        paths = (located(f"{folder}/{name}") for folder in folders if folder)
        return next((path for path in paths if path.is_file()), None)

    settings = {
        name: str(find(text.removeprefix(CONFIG)) or text) if text.startswith(CONFIG) else text
        for name, text in given.items()
    }
    flags = dict(re.findall(_OVERRIDE, variables.get("KAFKA_EXTRA_FLAGS", "")))
    # A lone KAFKA_CFG_ variable is often a leftover in another image's file. And with this file
    # mounted, Bitnami's script makes no users.
    has_default_user = (
        IMAGE_VARIABLE in variables
        and any(variables.get(f"KAFKA_CFG_{each}") for each in _LISTENER_VARIABLES)
        and find("server.properties") in (None, located(f"{CONFIG}/server.properties"))
    )
    return protect(variables, settings | flags, find, has_default_user) | flags


BITNAMI = ContainerImage(
    name="Bitnami",
    signs=(
        r"KAFKA_CFG_.+",
        "ALLOW_PLAINTEXT_LISTENER",
        "KAFKA_BROKER_PASSWORD",
        f"{OWN_VARIABLES}(_FILE)?",
    ),
    not_settings=(OWN_VARIABLES, r"KAFKA_\w+_COMMAND"),
    rewrite=_rewrite,
    complete=_complete,
    rewrites_anywhere=True,
    files=(f"{CONFIG}/server.properties",),
    ruling_files=tuple(f"{folder}/server.properties" for folder in _MOUNTED_CONFIG),
    volumes=dict.fromkeys(
        ("/bitnami/kafka/data", "/bitnami/kafka", "/bitnami"), "/bitnami/kafka/data"
    ),
    commands={
        "KAFKA_BROKER_ID_COMMAND": "KAFKA_BROKER_ID",
        "KAFKA_NODE_ID_COMMAND": "KAFKA_NODE_ID",
        "KAFKA_CONTROLLER_QUORUM_VOTERS_COMMAND": "KAFKA_CONTROLLER_QUORUM_VOTERS",
    },
    hook_folders=("/docker-entrypoint-initdb.d",),
    script_folders=("/opt/bitnami/kafka/bin",),
    folders=(f"{CONFIG}/certs", "/opt/bitnami/kafka/logs"),
    entry_points={
        f"{_SCRIPTS}/entrypoint.sh": RUN_ARGUMENTS,
        f"{_SCRIPTS}/setup.sh": NOTHING_TO_DO,
        f"{_SCRIPTS}/run.sh": f'{START} "$@"',
        "/entrypoint.sh": RUN_ARGUMENTS,
        "/run.sh": f'{START} "$@"',
    },
)
