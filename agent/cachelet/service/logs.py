"""Logs: one line per event, plain or JSON, whatever text a pod put into it."""

import json
import logging
import sys
from datetime import UTC, datetime

from cachelet.text import printable


class _OneLine(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        level, part, message = record.levelname.lower(), record.name.removeprefix("cachelet."), record.getMessage()
        if record.exc_info:
            message += f": {self.formatException(record.exc_info)}"
        if self._as_json:
            return json.dumps({"time": time, "level": level, "logger": part, "message": message})
        return f"{time} {level:<7} {printable(message)}"


def configure(level: str, as_json: bool) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_OneLine(as_json))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("cachelet").setLevel(level.upper())
    logging.getLogger("pyroute2").setLevel(logging.ERROR)  # on import it warns of kernel parts that we may not need
    logging.captureWarnings(True)
