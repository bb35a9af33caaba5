"""wurstmeister/kafka."""

from .table import START, ContainerImage, Variables

_TOPICS = "KAFKA_CREATE_TOPICS"
_SEPARATOR = f"{_TOPICS}_SEPARATOR"
_INNER_NAME, _OUTER_NAME = "KAFKA_PROTOCOL_NAME", "KAFKA_ADVERTISED_PROTOCOL_NAME"
# Each stands for its command's output wherever it occurs in another variable.
_MARKS = {"_{HOSTNAME_COMMAND}": "HOSTNAME_VALUE", "_{PORT_COMMAND}": "PORT_VALUE"}


def _substitute(variables: Variables) -> Variables:
    result = dict(variables)
    for mark, output in _MARKS.items():
        if output in variables:
            result = {name: text.replace(mark, variables[output]) for name, text in result.items()}
    if "HOSTNAME_VALUE" in result and not result.get("KAFKA_LISTENERS"):
        result.setdefault("KAFKA_ADVERTISED_HOST_NAME", result["HOSTNAME_VALUE"])
    result = _named_protocols(result) | result
    if _TOPICS in result:
        # The script splits at each of the separator's characters, and a shell drops the quotes.
        separators = dict.fromkeys(result.pop(_SEPARATOR, ","), ",")
        result[_TOPICS] = result[_TOPICS].translate(str.maketrans(separators)).strip("\"'")
    return result


def _named_protocols(variables: Variables) -> dict[str, str]:
    """Its first releases name a listener for each side, and the protocol map protects them."""
    outer = variables.get(_OUTER_NAME)
    inner = variables.get(_INNER_NAME) or outer
    if not inner or "KAFKA_ADVERTISED_LISTENERS" in variables or "KAFKA_LISTENERS" in variables:
        return {}
    own = f"{inner}://{variables.get('KAFKA_HOST_NAME', '')}:{variables.get('KAFKA_PORT', 9092)}"
    bound, told = {inner: own}, {inner: own}
    if outer and (port := variables.get("KAFKA_ADVERTISED_PORT")):
        bound[outer] = f"{outer}://:{port}"
        told[outer] = f"{outer}://{variables.get('KAFKA_ADVERTISED_HOST_NAME', '')}:{port}"
    return {
        "KAFKA_LISTENERS": ",".join(bound.values()),
        "KAFKA_ADVERTISED_LISTENERS": ",".join(told.values()),
        "KAFKA_INTER_BROKER_LISTENER_NAME": inner,
    }


WURSTMEISTER = ContainerImage(
    name="wurstmeister",
    signs=("HOSTNAME_COMMAND", "PORT_COMMAND", _TOPICS, _INNER_NAME, _OUTER_NAME),
    not_settings=(_INNER_NAME, _OUTER_NAME),
    rewrite=_substitute,
    rewrites_anywhere=True,
    # Its broker has a subfolder named by the container, which a new container would not find.
    volumes={"/kafka": "/kafka/klamm"},
    commands={
        "HOSTNAME_COMMAND": "HOSTNAME_VALUE",
        "PORT_COMMAND": "PORT_VALUE",
        "BROKER_ID_COMMAND": "KAFKA_BROKER_ID",
        "RACK_COMMAND": "KAFKA_BROKER_RACK",
    },
    needless_beside={"HOSTNAME_COMMAND": "KAFKA_ADVERTISED_HOST_NAME"},
    hooks=("CUSTOM_INIT_SCRIPT",),
    script_folders=("/opt/kafka/bin",),
    entry_points={"/usr/bin/start-kafka.sh": START},
)
