"""wurstmeister/kafka."""

from .table import START, ContainerImage, Variables

_TOPICS = "KAFKA_CREATE_TOPICS"
_SEPARATOR = f"{_TOPICS}_SEPARATOR"
# Each stands for its command's output wherever it occurs in another variable.
_MARKS = {"_{HOSTNAME_COMMAND}": "HOSTNAME_VALUE", "_{PORT_COMMAND}": "PORT_VALUE"}


def _substitute(variables: Variables) -> Variables:
    result = dict(variables)
    for mark, output in _MARKS.items():
        if output in variables:
            result = {name: text.replace(mark, variables[output]) for name, text in result.items()}
    if "HOSTNAME_VALUE" in result and not result.get("KAFKA_LISTENERS"):
        result.setdefault("KAFKA_ADVERTISED_HOST_NAME", result["HOSTNAME_VALUE"])
    if _TOPICS in result:
        # The script splits at each of the separator's characters, and a shell drops the quotes.
        separators = dict.fromkeys(result.pop(_SEPARATOR, ","), ",")
        result[_TOPICS] = result[_TOPICS].translate(str.maketrans(separators)).strip("\"'")
    return result


WURSTMEISTER = ContainerImage(
    name="wurstmeister",
    signs=("HOSTNAME_COMMAND", "PORT_COMMAND", _TOPICS),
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
    hooks=("CUSTOM_INIT_SCRIPT",),
    script_folders=("/opt/kafka/bin",),
    entry_points={"/usr/bin/start-kafka.sh": START},
)
