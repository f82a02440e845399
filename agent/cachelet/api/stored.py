"""The files that the agent keeps beside its socket. Later releases must read them."""

from typing import Literal

from cachelet.api.document import Document
from cachelet.api.throttle import ThrottleSpec


class StoredDefaultGroup(Document, frozen=True):
    version: Literal[1]
    schemata: str  # the lines that we changed, as they were before
    bandwidth_unit: str


class StoredConfig(Document, frozen=True):
    version: Literal[1]
    path: str  # of the file that it was read from
    text: str


class StoredThreshold(Document, frozen=True):
    version: Literal[1]
    bytes: int  # what `max_threshold_occupancy` was before we raised it


class StoredThrottle(Document, frozen=True):
    name: str
    uid: str
    created: float  # seconds since the epoch
    spec: ThrottleSpec


class StoredThrottledPod(Document, frozen=True):
    """The fields are those of `Pod`. They say what it gets when its throttles end."""

    throttles: tuple[str, ...]  # their uids
    namespace: str
    name: str
    labels: dict[str, str]
    annotations: dict[str, str]
    qos: str
    priority: int
    created: float
    over_limit: str


class StoredThrottles(Document, frozen=True):
    version: Literal[1]
    throttles: tuple[StoredThrottle, ...]
    pods: dict[str, StoredThrottledPod]  # by uid
    node_labels: dict[str, str] | None = None  # They select the config that the pods go back to.
