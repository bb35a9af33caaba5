"""apache/kafka and apache/kafka-native."""

from .table import (
    NOTHING_TO_DO,
    RUN_ARGUMENTS,
    START,
    START_WITH_VARIABLES,
    ContainerImage,
    Variables,
)

_SCRIPTS = "/etc/kafka/docker"
# A file in /etc/kafka/secrets, and the variable that the image's script overwrites with it.
_SECRET_FILES = {
    "KAFKA_SSL_KEYSTORE_FILENAME": "KAFKA_SSL_KEYSTORE_LOCATION",
    "KAFKA_SSL_KEYSTORE_CREDENTIALS": "KAFKA_SSL_KEYSTORE_PASSWORD",
    "KAFKA_SSL_KEY_CREDENTIALS": "KAFKA_SSL_KEY_PASSWORD",
}
_SECRET_FILES_FOR_CLIENT_AUTH = {
    "KAFKA_SSL_TRUSTSTORE_FILENAME": "KAFKA_SSL_TRUSTSTORE_LOCATION",
    "KAFKA_SSL_TRUSTSTORE_CREDENTIALS": "KAFKA_SSL_TRUSTSTORE_PASSWORD",
}


def _prefer_secret_files(variables: Variables) -> Variables:
    """The script, like Confluent's, looks at them only if a listener's name ends in SSL."""
    if "SSL://" not in variables.get("KAFKA_ADVERTISED_LISTENERS", ""):
        return variables
    asks = variables.get("KAFKA_SSL_CLIENT_AUTH", "").strip() in ("required", "requested")
    files = _SECRET_FILES | (_SECRET_FILES_FOR_CLIENT_AUTH if asks else {})
    overwritten = {other for file, other in files.items() if variables.get(file)}
    return {name: text for name, text in variables.items() if name not in overwritten}


APACHE = ContainerImage(
    name="Apache",
    signs=tuple(_SECRET_FILES | _SECRET_FILES_FOR_CLIENT_AUTH),
    rewrite=_prefer_secret_files,
    files=("/mnt/shared/config/server.properties",),
    volumes={
        "/tmp/kraft-combined-logs": "/tmp/kraft-combined-logs",
        "/tmp/kafka-logs": "/tmp/kafka-logs",
    },
    script_folders=("/opt/kafka/bin",),
    folders=("/etc/kafka/secrets", "/opt/kafka", "/opt/kafka/logs"),
    entry_points={
        f"{_SCRIPTS}/run": START_WITH_VARIABLES,
        f"{_SCRIPTS}/launch": START,
        f"{_SCRIPTS}/bash-config": NOTHING_TO_DO,
        f"{_SCRIPTS}/configure": NOTHING_TO_DO,
        f"{_SCRIPTS}/configureDefaults": NOTHING_TO_DO,
        "/__cacert_entrypoint.sh": RUN_ARGUMENTS,
    },
)
