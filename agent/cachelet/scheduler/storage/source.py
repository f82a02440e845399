"""The interface of a source of replica locations."""

import logging
import threading
from collections.abc import Callable, Mapping
from enum import Enum, auto
from typing import NamedTuple, Protocol

from cachelet.scheduler.storage.volume import Location

log = logging.getLogger(__name__)

Changed = Callable[[str], None]
"""Told the name of what has changed, once the cache shows it: an object, a volume's handle, or a source as a whole."""


class PersistentVolume(NamedTuple):
    name: str
    driver: str
    handle: str
    storage_class: str
    annotations: Mapping[str, str]


class State(Enum):
    OFF = auto()  # not installed
    LOADING = auto()  # asked, with neither an answer nor an error yet
    UP = auto()
    FAILING = auto()


class Answer(NamedTuple):
    state: State
    location: Location | None = None  # unless the state is UP, the last that was known


class Health:
    """A source's state. Each change is logged once."""

    def __init__(self, source: str, changed: Changed) -> None:
        self.source, self._changed = source, changed
        self.state = State.LOADING
        self._problem = ""
        self._lock = threading.Lock()

    def set(self, state: State, problem: str = "") -> None:
        with self._lock:
            before, self.state = self.state, state
            differs, self._problem = problem != self._problem, problem
        if state is State.FAILING and differs:
            log.warning("the storage source %s is failing, so pods with strict volumes wait: %s", self.source, problem)
        elif state is State.UP and before is not State.UP:
            log.info("the storage source %s is up", self.source)
        if state is not before:
            self._changed(self.source)


class Source(Protocol):
    """`volume_changed` and the look-ups are called under the cluster's lock, and do no I/O."""

    @property
    def health(self) -> Health: ...

    def start(self) -> None: ...

    def stop(self) -> None: ...

    def volume_changed(self, before: PersistentVolume | None, after: PersistentVolume | None) -> None:
        """A PersistentVolume, of any driver, has come, changed or gone."""

    def locate(self, volume: PersistentVolume) -> Answer | None:
        """None for a volume that is not this source's."""

    def locate_unbound(self, driver: str) -> Answer | None:
        """For a volume that this CSI driver has yet to make, only the nodes' statuses. None for another's driver."""
