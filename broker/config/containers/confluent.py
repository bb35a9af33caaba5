"""confluentinc/cp-kafka, cp-server and confluent-local. Their variables are those of Apache's."""

from .table import NOTHING_TO_DO, START, ContainerImage

_SCRIPTS = "/etc/confluent/docker"
# People append to `configure` and `ensure`, so `run` must call them.
_RUN = f"""set -e
for each in "$@"; do export "$each"; done
{_SCRIPTS}/configure
{_SCRIPTS}/ensure
exec {_SCRIPTS}/launch"""

CONFLUENT = ContainerImage(
    name="Confluent",
    files=("/etc/kafka/kafka.properties",),
    # The folder `data` in it is a volume of its own, which has no name unless it is mounted too.
    volumes={"/var/lib/kafka": "/var/lib/kafka/klamm"},
    script_folders=("/usr/bin",),
    folders=("/var/log/kafka", "/var/lib/zookeeper"),
    entry_points={
        f"{_SCRIPTS}/run": _RUN,
        f"{_SCRIPTS}/launch": START,
        f"{_SCRIPTS}/bash-config": NOTHING_TO_DO,
        f"{_SCRIPTS}/configure": NOTHING_TO_DO,
        f"{_SCRIPTS}/configureDefaults": NOTHING_TO_DO,
        f"{_SCRIPTS}/ensure": NOTHING_TO_DO,
    },
)
