"""What `cachelet verify -o json` prints. Where a verdict is null, the measurements cannot tell."""

from cachelet.api.document import Document


class CurvePoint(Document, frozen=True):
    """The medians of one socket's trials at one limit."""

    socket: int
    limit: str
    trials: int
    bytes_per_second: int  # what the work itself read and wrote
    counted_bytes_per_second: int | None


class BandwidthResult(Document, frozen=True):
    effective: bool | None
    message: str
    curve: tuple[CurvePoint, ...] = ()


class CountersResult(Document, frozen=True):
    agree: bool | None
    message: str


class CacheResult(Document, frozen=True):
    effective: bool | None
    message: str


class SocketCapacity(Document, frozen=True):
    socket: int
    bytes_per_second: int


class CapacityResult(Document, frozen=True):
    message: str
    sockets: tuple[SocketCapacity, ...] = ()
    config: str = ""  # the line to paste; empty if the measurements cannot tell


class VerifyReport(Document, frozen=True):
    bandwidth: BandwidthResult
    counters: CountersResult
    cache: CacheResult
    capacity: CapacityResult
    simulated: bool  # The folder is not the kernel's resctrl, so its counters are invented.
