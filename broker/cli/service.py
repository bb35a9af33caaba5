"""What a broker tells whatever runs it as a service: its log, and that it is ready."""

import json
import logging
import os
import socket
import sys
from datetime import UTC, datetime


def log_to_stderr(verbose: bool, as_json: bool = False) -> None:
    handler = logging.StreamHandler()
    text = logging.Formatter("%(asctime)s %(levelname)s %(message)s")
    handler.setFormatter(_JsonFormatter() if as_json else text)
    logging.basicConfig(handlers=[handler])
    logging.getLogger("klamm").setLevel(logging.DEBUG if verbose else logging.WARNING)


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat("T", "milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "message": record.getMessage(),
        }
        if event := getattr(record, "event", None):
            line |= {"event": event, **getattr(record, "fields", {})}
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)


def tell_systemd_ready() -> None:
    """For a unit with `Type=notify`, as sd_notify(3) describes it."""
    if sys.platform == "linux" and (address := os.environ.get("NOTIFY_SOCKET")):
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
                sender.sendto(b"READY=1", "\0" + address[1:] if address[0] == "@" else address)
        except OSError as error:
            logging.getLogger(__name__).warning("Cannot tell systemd of the start: %s", error)
