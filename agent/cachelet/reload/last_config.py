"""A copy of the last config that the agent accepted, to start from when the current file is bad."""

import hashlib
import logging
from dataclasses import dataclass
from pathlib import Path

from cachelet.api.state_file import StateFile
from cachelet.api.stored import StoredConfig
from cachelet.errors import InputError
from cachelet.policy.config import Config, parse_text

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ConfigFile:
    """One content of the file. Its `nodes` are not applied yet, so it is the same on every node."""

    text: str
    whole: Config

    @property
    def hash(self) -> str:
        return hashlib.sha256(self.text.encode(errors="surrogatepass")).hexdigest()[:8]


def last_config_file(socket: Path | None) -> StateFile[StoredConfig]:
    return StateFile(socket, "config", StoredConfig)


class LastConfig:
    def __init__(self, socket: Path | None, path: Path) -> None:
        self.file, self._source = last_config_file(socket), str(path.absolute())

    def load(self) -> ConfigFile | None:
        """The copy of another file is not used, so a mistyped --config is still an error."""
        stored = self.file.value
        if stored is None or stored.path != self._source:
            return None
        try:
            return ConfigFile(stored.text, parse_text(stored.text, str(self.file.path)))
        except InputError as error:  # A newer release may have accepted it.
            log.warning("cannot use the last accepted config: %s", error)
            return None

    def save(self, accepted: ConfigFile) -> None:
        self.file.store(StoredConfig(1, self._source, accepted.text))
