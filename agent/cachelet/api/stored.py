"""The files that the agent keeps beside its socket. Later releases must read them."""

from typing import Literal

from cachelet.api.document import Document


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
