"""Log lines that programs can read: each has a name and fields beside its sentence."""

import logging


def log_event(logger: logging.Logger, event: str, sentence: str, **fields: object) -> None:
    """`sentence` takes fields by name. For text that a client chose, write `%(name)r`."""
    logger.info(sentence, *([fields] if fields else []), extra={"event": event, "fields": fields})
