"""What the controller is given, remembers and reports.

Traffic is in bytes a second. Limits, floors and caps are in the unit of the schemata's MB line, and time is in periods,
which are calls of `step`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from cachelet.resctrl.hardware import Bandwidth

Caps = Mapping[int, Mapping[str, int]]  # by socket and class; a cap is for each MB domain of its socket


@dataclass(frozen=True)
class ThrottledClass:
    name: str
    floor: int
    limit: int  # what the class has without the guard; the highest, if its domains or groups differ


@dataclass(frozen=True)
class Settings:
    bandwidth: Bandwidth
    capacity: float  # of one socket
    high: float  # as a fraction of the capacity, like `low`
    low: float
    classes: tuple[ThrottledClass, ...]  # in the order in which they are throttled
    observe: bool = False  # The caps will not be applied, so the counters cannot show what they did.


class Quality(StrEnum):
    COMPLETE = "Complete"
    MISSING = "Missing"
    STALE = "Stale"
    PARTIAL = "Partial"


@dataclass(frozen=True)
class SocketReading:
    total: float = 0
    # A class has one figure for each of its control groups in each domain, as a limit on a rate meters those apart.
    classes: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    quality: Quality = Quality.COMPLETE
    protected: bool = True  # False if the config has `protect`, and none of those classes runs on this socket


@dataclass(frozen=True)
class Change:
    class_name: str
    before: int
    after: int
    traffic: float  # of the class, before the change
    total: float  # of the socket, before the change


@dataclass(frozen=True)
class SocketState:
    caps: Mapping[str, int] = field(default_factory=dict)
    changes: tuple[Change, ...] = ()  # the latest ones, which were made together
    age: int = 0  # periods since those changes
    quiet: int = 0  # periods in a row below `low`
    # For each class, the lowest percentage that was seen to take nothing from it.
    no_effect: Mapping[str, int] = field(default_factory=dict)
    failed_release: float | None = None  # the socket's traffic before a release that had to be taken back
    recurring: bool = False  # whether contention came back soon after the caps were last lifted


State = Mapping[int, SocketState]


class Phase(StrEnum):
    IDLE = "Idle"  # Nothing is capped, and the socket is not above `high`.
    THROTTLING = "Throttling"
    AT_FLOORS = "AtFloors"  # The socket is above `high`, and each listed class is at its floor or has no traffic.
    HOLDING = "Holding"  # The reading cannot be used, so the caps stay as they are.


@dataclass(frozen=True)
class SocketReport:
    phase: Phase
    quality: Quality
    changes: tuple[Change, ...] = ()  # those of this period
