"""The Python drivers' end of the conversation that `matrix/driver.py` describes."""

import json
import os
import sys
import threading
import traceback

objects = {}


class Options:
    def __init__(self, fields):
        vars(self).update(fields)


def serve(**kinds):
    """`kinds` are the classes that `producer`, `consumer` and `admin` open."""
    printing = threading.Lock()

    def answer(request):
        target, method, arguments = request["target"], request["method"], request["arguments"]
        reply = {"id": request["id"]}
        try:
            if method in kinds:
                objects[target] = kinds[method](Options(arguments))
            else:
                reply["result"] = getattr(objects[target], method)(**arguments)
                if method == "close":
                    del objects[target]
        except Exception as error:
            traceback.print_exc()
            reply["error"] = f"{type(error).__name__}: {error}"
        with printing:
            print(json.dumps(reply), flush=True)

    for line in sys.stdin:
        threading.Thread(target=answer, args=[json.loads(line)], daemon=True).start()
    os._exit(0)


def security_protocol(options):
    transport = "SSL" if options.tls else "PLAINTEXT"
    return f"SASL_{transport}" if options.mechanism else transport


def outgoing(record):
    """The arguments that all three libraries take alike."""
    return {
        "key": None if record["key"] is None else record["key"].encode(),
        "value": None if record["value"] is None else record["value"].encode(),
        "headers": [(name, text.encode()) for name, text in record["headers"]],
    }


def incoming(partition, offset, timestamp, key, value, headers):
    return {
        "partition": partition,
        "offset": offset,
        "timestamp": timestamp,
        "key": None if key is None else key.decode(),
        "value": None if value is None else value.decode(),
        "headers": [(name, data.decode()) for name, data in headers or ()],
    }
