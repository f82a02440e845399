"""The source for any storage: annotations on the PersistentVolume."""

import logging
import re

from cachelet.errors import InputError
from cachelet.policy.document import quote
from cachelet.policy.fields import Field
from cachelet.scheduler.storage.source import Answer, Changed, Health, PersistentVolume, State
from cachelet.scheduler.storage.volume import Location

log = logging.getLogger(__name__)

REPLICA_NODES = "cachelet.io/replica-nodes"
SHARED_SERVICE = "cachelet.io/shared-service"

_SEPARATORS = re.compile(r"[,;\s\ufeff]+")
_NODE_NAME = re.compile(r"[a-z0-9][a-z0-9.-]{0,252}")


def _read(volume: PersistentVolume) -> Location:
    nodes = list(filter(None, _SEPARATORS.split(volume.annotations[REPLICA_NODES].lower())))
    for node in nodes:
        if not _NODE_NAME.fullmatch(node):
            raise InputError(f"{REPLICA_NODES}: {quote(node)} is not a node's name; write names with commas between")
    shared = Field(volume.annotations.get(SHARED_SERVICE) or "false", SHARED_SERVICE).boolean()
    return Location(frozenset(nodes), shared)


class Annotated:
    """It fails only volume by volume, where the annotations cannot be read."""

    def __init__(self, changed: Changed) -> None:
        self.health = Health("annotations", changed)
        self.health.state = State.OFF
        self._answers: dict[str, Answer] = {}

    def start(self) -> None:
        """The PersistentVolumes come through `volume_changed`."""

    def stop(self) -> None:
        """Nothing runs."""

    def volume_changed(self, before: PersistentVolume | None, after: PersistentVolume | None) -> None:
        if before:
            self._answers.pop(before.name, None)
        if after and REPLICA_NODES in after.annotations:
            try:
                self._answers[after.name] = Answer(State.UP, _read(after))
            except InputError as error:
                log.warning("PersistentVolume %s: %s", after.name, error)
                self._answers[after.name] = Answer(State.FAILING)
        self.health.set(State.UP if self._answers else State.OFF)

    def locate(self, volume: PersistentVolume) -> Answer | None:
        return self._answers.get(volume.name)

    def locate_unbound(self, driver: str) -> Answer | None:
        """There is no PersistentVolume to read yet."""
        return None
