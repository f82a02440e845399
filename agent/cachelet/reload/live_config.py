"""The config in force: the last valid content of the file, with this node's overrides applied."""

import logging
import os
from collections.abc import Callable, Mapping
from pathlib import Path

from cachelet.api.status import ConfigStatus
from cachelet.errors import InputError
from cachelet.policy.config import Config, load_config, parse_text
from cachelet.policy.document import read_file
from cachelet.status.store import StatusStore

log = logging.getLogger(__name__)

_UNREAD = object()  # It equals no file's signature.


class LiveConfig:
    """The file is polled with stat, which sees every kind of replacement, also a ConfigMap's symlink swap."""

    def __init__(
        self,
        path: Path | None,
        labels: Mapping[str, str] | None,
        status: StatusStore,
        check: Callable[[Config], object] = lambda config: None,
        on_change: Callable[[Config, bool], object] = lambda config, pending: None,
    ) -> None:
        """Raises InputError. `labels` are the node's, or None until they are known.

        `check` raises InputError to refuse a reloaded config. `on_change` is given `config` and `pending`.
        """
        self.path, self._labels, self._status = path, labels, status
        self._check_config, self._on_change = check, on_change
        self._loaded = self._polled = self._signature()
        # Read again, standard input or a pipe would be empty, and an empty config is valid.
        self.reloadable = path is not None and str(path) != "-" and os.path.isfile(path)
        self._whole = load_config(path)
        self.config = self._whole.for_node(labels or {})
        self.error = ""
        self.generation = 1
        self._publish()

    @property
    def pending(self) -> bool:
        """Whether an entry of `nodes` may yet turn out to apply."""
        return self._labels is None and bool(self._whole.nodes)

    def _signature(self) -> object:
        try:
            status = self.path.stat() if self.path else None
        except OSError as error:
            return error.errno
        return status and (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)

    def poll(self) -> bool:
        """Returns whether nothing is left to do. A file is loaded only if unchanged, as half of one may be valid."""
        signature = self._signature()
        settled, self._polled = signature == self._polled, signature
        if settled and signature != self._loaded and self.reloadable:
            self.reload(asked=False)
        return settled and signature == self._signature() and self._loaded is not _UNREAD

    def reload(self, asked: bool = True) -> None:
        if self.path is None or not self.reloadable:
            log.info("there is no config file to reload; start with --config FILE")
            return
        self._loaded = self._polled = self._signature()
        try:
            whole = load_config(self.path) if asked else self._load_unasked(self.path)
            if not asked and self._signature() != self._loaded:  # a write began meanwhile; a later poll has it whole
                return
            self._check(whole.for_node(self._labels or {}))
        except InputError as error:
            cause = error.__cause__
            if isinstance(cause, OSError) and not isinstance(cause, FileNotFoundError):
                self._loaded = _UNREAD  # The error may pass without any change to the file.
                if not asked and str(error) == self.error:
                    return
            self.error = str(error)
            log.error("the new config is refused, and the old one stays: %s", error)
        else:
            self._whole, self.error = whole, ""
            log.info("reloaded %s", self.path)
        self._apply()

    @staticmethod
    def _load_unasked(path: Path) -> Config:
        """A slow or failed `command > FILE` leaves the file empty, and that would lift every ceiling."""
        if not (text := read_file(path)):
            raise InputError(f"{path}: the file is empty; to have no settings, write {{}} or send SIGHUP")
        return parse_text(text, str(path))

    def _check(self, config: Config) -> None:
        try:
            if config != self.config:
                self._check_config(config)
        except InputError as error:
            raise InputError(f"{self.path}: {error}") from None

    def set_labels(self, labels: Mapping[str, str]) -> None:
        self._labels = labels
        self._apply()

    def _apply(self) -> None:
        config = self._whole.for_node(self._labels or {})
        if config != self.config:
            self.config = config
            self.generation += 1
        self._publish()
        self._on_change(self.config, self.pending)

    def _publish(self) -> None:
        self._status.set_config(ConfigStatus(str(self.path or ""), self.generation, self.error))
