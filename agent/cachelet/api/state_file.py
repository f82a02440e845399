"""One document in a file beside the agent's socket."""

import json
import logging
import os
from pathlib import Path
from typing import Generic

import msgspec

from cachelet.api.document import D, from_json, to_json
from cachelet.files import replace_text

log = logging.getLogger(__name__)


class StateFile(Generic[D]):
    """The value in memory is the truth, so a folder that is full, read-only or emptied stops nothing."""

    def __init__(self, socket: Path | None, name: str, kind: type[D]) -> None:
        """Reads the file. Without a socket there is none, and the value is only kept in memory."""
        self.path = socket and socket.with_name(f"{socket.name.removesuffix('.sock')}.{name}.json")
        self.value: D | None = None
        self.problem = ""  # why the file does not hold the value
        try:
            self.value = from_json(kind, json.loads(self.path.read_bytes())) if self.path else None
        except (FileNotFoundError, NotADirectoryError):
            pass
        except (OSError, ValueError, RecursionError, msgspec.ValidationError) as error:
            log.error("cannot use %s: %s", self.path, getattr(error, "strerror", None) or error)

    def is_stored(self) -> bool:
        return not self.problem and (self.value is None or self.path is None or os.path.exists(self.path))

    def store(self, value: D | None) -> None:
        """None removes the file. A failure is left in `problem`, and the next call tries again."""
        if value == self.value and self.is_stored():
            return
        self.value, before, self.problem = value, self.problem, ""
        try:
            if self.path and value is None:
                self.path.unlink(missing_ok=True)
            elif self.path and value is not None:
                self.path.parent.mkdir(mode=0o755, parents=True, exist_ok=True)
                replace_text(self.path, json.dumps(to_json(value)) + "\n")
        except OSError as error:
            self.problem = f"cannot {'remove' if value is None else 'write'} {self.path}: {error.strerror}"
            if self.problem != before:
                log.warning("%s", self.problem)
