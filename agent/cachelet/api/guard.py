"""What the guard sees and does, as the status, the usage and the ResctrlNode give it."""

from typing import Annotated

from msgspec import UNSET, UnsetType

from cachelet.api.document import Document
from cachelet.api.schema import doc

IDLE, THROTTLING, AT_FLOORS, HOLDING = PHASES = "Idle", "Throttling", "AtFloors", "Holding"


class SocketStatus(Document, frozen=True):
    phase: str
    reading: str  # Complete, or why the guard holds still: Missing, Stale or Partial
    domains: tuple[int, ...] = ()
    bytes_per_second: int | UnsetType = UNSET
    caps: dict[str, int] = {}  # by class, in the unit of the schemata, for each domain
    groups: dict[str, int] = {}  # bytes a second of the busiest control groups
    pods: dict[str, int] = {}  # bytes a second of the busiest pods, only while the guard is at its floors


class GuardSummary(Document, frozen=True):
    """This part changes with an episode, and not with each step."""

    mode: Annotated[str, doc("Enforce, or Observe, under which the guard only reports.")] = ""
    phase: Annotated[str, doc("Idle, Throttling, AtFloors or Holding. Brief changes are left out.")] = IDLE


class GuardStatus(GuardSummary, frozen=True):
    capacity: int = 0  # bytes a second of one socket, as are the two marks
    high: int = 0
    low: int = 0
    classes: tuple[str, ...] = ()
    sockets: dict[int, SocketStatus] = {}
    episode: bool = False  # It lasts from the first throttling until the guard is Idle again.
    changes: int = 0
    unit: str = "percent"  # of the caps
