"""What the rules know of a volume, whichever storage system holds it, and Stork's keys."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

_PREFIX = "stork.libopenstorage.org/"
LOCAL_ONLY = f"{_PREFIX}preferLocalNodeOnly"
NO_SCORES = f"{_PREFIX}disableHyperconvergence"
REMOTE_ONLY = f"{_PREFIX}preferRemoteNodeOnly"
REMOTE = f"{_PREFIX}preferRemoteNode"
SKIP_SCORING = f"{_PREFIX}skipSchedulerScoring"
RESTORING = f"{_PREFIX}restore-in-progress"

_TRUE = frozenset({"1", "t", "T", "true", "TRUE", "True"})
_FALSE = frozenset({"0", "f", "F", "false", "FALSE", "False"})

Keys = Mapping[str, str]


def volume_keys(found: Mapping[str, str] | None) -> dict[str, str]:
    return {key: found[key] for key in (REMOTE_ONLY, REMOTE, SKIP_SCORING) if found and key in found}


def is_set(keys: Keys, key: str, default: bool = False) -> bool:
    """Exactly as Stork reads it, so that a manifest means the same to both."""
    return keys.get(key) not in _FALSE if default else keys.get(key) in _TRUE


class Status(StrEnum):
    """A node, as a storage system sees it."""

    ONLINE = "online"
    STORAGE_DOWN = "storage down"  # it serves no replica, but can still mount a volume from elsewhere
    DEGRADED = "degraded"
    OFFLINE = "offline"


@dataclass(frozen=True)
class Location:
    replicas: frozenset[str]
    shared_service: bool = False
    server: str = ""  # the node that exports a shared-service volume
    keys: Keys = field(default_factory=dict)  # those that the storage system holds
    statuses: Mapping[str, Status] | None = None  # by node; None if every node counts as online
    # While it has no replica, these say where one will be once a pod has the volume attached.
    salvageable: frozenset[str] = frozenset()  # the nodes of failed replicas
    unplaced: bool = False  # No node is known, so any will do.

    def status(self, node: str) -> Status | None:
        """None for a node that the storage system does not know."""
        return Status.ONLINE if self.statuses is None else self.statuses.get(node)

    @property
    def serving(self) -> frozenset[str]:
        return self.replicas | {self.server} if self.server else self.replicas


@dataclass(frozen=True)
class Volume:
    claim: str
    source: str
    keys: Keys
    location: Location


@dataclass(frozen=True)
class FailedLookup:
    claim: str
    source: str
    keys: Keys
    shared_service: bool | None = None  # as last known


def prefers_remote(keys: Keys) -> bool:
    """Of a shared-service volume."""
    return is_set(keys, REMOTE, default=True)


def requires_remote(keys: Keys) -> bool:
    return prefers_remote(keys) and is_set(keys, REMOTE_ONLY)
