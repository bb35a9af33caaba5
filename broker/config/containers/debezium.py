"""debezium/kafka and quay.io/debezium/kafka."""

from .table import START, ContainerImage, Variables

# It reads these without the prefix KAFKA_.
_BARE = (
    "ZOOKEEPER_CONNECT",
    "NODE_ID",
    "BROKER_ID",
    "HOST_NAME",
    "ADVERTISED_HOST_NAME",
    "ADVERTISED_PORT",
    "CREATE_TOPICS",
)
_ROLES = {"combined": "broker,controller"}


def _add_prefix(variables: Variables) -> Variables:
    # PORT is no sign of this image: many hosting services set it.
    prefixed = {f"KAFKA_{name}": variables[name] for name in (*_BARE, "PORT") if name in variables}
    if "KAFKA_NODE_ID" in variables or "KAFKA_BROKER_ID" in variables:
        prefixed.pop("KAFKA_NODE_ID", None)
    if not {"KAFKA_NODE_ID", "KAFKA_BROKER_ID", "NODE_ID"}.isdisjoint(variables):
        prefixed.pop("KAFKA_BROKER_ID", None)
    if "KAFKA_PROCESS_ROLES" in variables:
        prefixed.pop("KAFKA_ZOOKEEPER_CONNECT", None)
    if role := variables.get("NODE_ROLE"):
        prefixed["KAFKA_PROCESS_ROLES"] = _ROLES.get(role, role)
    # With a host to listen on and none to advertise, clients get the address that they used.
    return {"KAFKA_HOST_NAME": "0.0.0.0"} | prefixed | dict(variables)


DEBEZIUM = ContainerImage(
    name="Debezium",
    signs=(*_BARE, "NODE_ROLE"),
    rewrite=_add_prefix,
    files=("/kafka/config/server.properties",),
    kraft_files=("/kafka/config/kraft/server.properties",),
    # Its broker has a subfolder named by its id, so Klamm's fits beside that.
    volumes={"/kafka/data": "/kafka/data/klamm"},
    script_folders=("/kafka/bin",),
    folders=("/kafka/logs",),
    entry_points={
        "/docker-entrypoint.sh": f'[ "${{1-start}}" = start ] && {START}\nexec "$@"',
        "/usr/bin/start": START,
    },
)
