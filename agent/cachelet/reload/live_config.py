"""The config in force: the last valid content of the file, with this node's overrides applied."""

import logging
import os
from collections.abc import Callable, Mapping
from pathlib import Path

from cachelet.api.status import ConfigStatus
from cachelet.errors import InputError
from cachelet.policy.config import Config, parse_text
from cachelet.policy.document import name_of, read_file
from cachelet.reload.last_config import ConfigFile, LastConfig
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
        saved_beside: Path | None = None,
        check_at_start: Callable[[Config, Config], object] = lambda config, last: None,
    ) -> None:
        """Raises InputError for a bad file, unless a copy of a good one is stored beside the socket `saved_beside`.

        `labels` are the node's, or None until they are known. `check` raises InputError to refuse a reloaded config,
        and `check_at_start` to refuse one in place of the stored copy. `on_change` is given `config` and `pending`.
        """
        self.path, self._labels, self._status = path, labels, status
        self._check_config, self._check_at_start, self._on_change = check, check_at_start, on_change
        self._loaded = self._polled = self._signature()
        # Read again, standard input or a pipe would be empty, and an empty config is valid.
        self.reloadable = path is not None and str(path) != "-" and (os.path.isfile(path) or not os.path.exists(path))
        self._copy = LastConfig(saved_beside, path) if path and self.reloadable else None
        self._last = self._copy.load() if self._copy else None  # It is kept until the file has passed its check.
        self.error, self.restored = "", False
        try:
            self._file = _read(path) if path else ConfigFile("", Config())
        except InputError as error:
            if not self._last:
                raise
            self._note_read_error(error)
            self._restore(self._last, str(error))
        self._check_against_last()
        self.config = self._file.whole.for_labels(labels)
        self.generation = 1
        self._publish()

    @property
    def pending(self) -> bool:
        """Whether an entry of `nodes` may yet turn out to apply."""
        return self._labels is None and bool(self._file.whole.nodes)

    @property
    def hash(self) -> str:
        return self._file.hash if self.path else ""

    def _check_against_last(self) -> None:
        """A restart must not let in what a reload would refuse. That may depend on the node's labels."""
        if not (last := self._last) or self.pending:
            return
        self._last, labels = None, self._labels or {}
        try:
            if last.text != self._file.text:
                self._check_at_start(self._file.whole.for_node(labels), last.whole.for_node(labels))
        except InputError as error:
            self._restore(last, f"{self.path}: {error}")

    def _restore(self, last: ConfigFile, error: str) -> None:
        self._file, self._last, self.restored = last, None, True
        self.error = f"{error} (this agent started from the last accepted config, {last.hash})"
        log.error("the config is refused: %s", self.error)

    def _note_read_error(self, error: InputError) -> bool:
        """Returns whether the file must be read again, as its error may pass without any change to it."""
        if isinstance(error.__cause__, OSError) and not isinstance(error.__cause__, FileNotFoundError):
            self._loaded = _UNREAD
        return self._loaded is _UNREAD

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
        self.save()
        return settled and signature == self._signature() and self._loaded is not _UNREAD

    def reload(self, asked: bool = True) -> None:
        if self.path is None or not self.reloadable:
            log.info("there is no config file to reload; start with --config FILE")
            return
        self._loaded = self._polled = self._signature()
        try:
            file = _read(self.path)
            if not asked and self._signature() != self._loaded:  # a write began meanwhile; a later poll has it whole
                return
            if not (asked or file.text):  # A slow or failed `command > FILE` leaves that, which would lift every limit.
                raise InputError(f"{self.path}: the file is empty; to have no settings, write {{}} or send SIGHUP")
            self._check(file.whole.for_node(self._labels or {}))
        except InputError as error:
            if self._note_read_error(error) and not asked and self.error.startswith(str(error)):
                return
            self.error = str(error)
            log.error("the new config is refused, and the old one stays: %s", error)
        else:
            self._file, self.error, self.restored = file, "", False
            log.info("reloaded %s", self.path)
        self._apply()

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
        self._check_against_last()
        config = self._file.whole.for_labels(self._labels)
        if config != self.config:
            self.config = config
            self.generation += 1
        self._publish()
        self._on_change(self.config, self.pending)
        self.save()

    def _publish(self) -> None:
        self._status.set_config(
            ConfigStatus(str(self.path or ""), self.generation, self.error, self.hash, self.restored)
        )

    def save(self) -> None:
        """Store the copy, or store it again if it was lost. Call this only while holding the socket's lock."""
        if self._copy and not self._last:
            self._copy.save(self._file)
            self._status.set_problems("last config", [self._copy.file.problem])


def _read(path: Path) -> ConfigFile:
    text = read_file(path)
    return ConfigFile(text, parse_text(text, name_of(path)))
