"""What the trials measured. Each sample is of one socket. Rates are bytes a second."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limit:
    label: str
    share: float  # of the unlimited throughput, if the hardware were exact


UNLIMITED = Limit("none", 1.0)


@dataclass(frozen=True)
class Throughput:
    work: float  # what the workers read and wrote, by their own count
    counted: float | None = None  # by resctrl's counters


@dataclass(frozen=True)
class BandwidthSample:
    socket: int
    round: int  # The trials of one round follow each other closely, so a slow drift affects them alike.
    limit: Limit
    rate: Throughput


@dataclass(frozen=True)
class CacheSample:
    """The bytes that the work occupied under a wide mask and under a narrow one, in one round."""

    socket: int
    wide: int
    narrow: int
    allowed: float  # the bytes of the narrow mask


@dataclass(frozen=True)
class CapacitySample:
    socket: int
    rate: Throughput
    cpu_share: float  # the time that the workers ran, out of all the time of the socket's CPUs


@dataclass(frozen=True)
class NotMeasured:
    why: str
