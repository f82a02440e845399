"""Links, qdiscs and filters, as they are read from the kernel."""

from dataclasses import dataclass
from typing import NamedTuple

from cachelet.network import marks

ROOT, INGRESS = 0xFFFFFFFF, 0xFFFFFFF1  # These are the two parents under which a link has a qdisc.

_ETHERNET_HEADER = 18  # with a VLAN tag
_BURSTS_A_SECOND = 20
_LARGEST_BURST = 1 << 30


@dataclass(frozen=True, slots=True)
class Link:
    index: int
    name: str
    kind: str  # empty for hardware and for loopback
    mtu: int
    up: bool
    loopback: bool
    other_names: tuple[str, ...]
    peer_namespace: int | None  # the id of the namespace that has its peer or parent, if that is not its own
    peer: int  # the index of its peer or parent there, or 0

    @property
    def tag(self) -> str:
        """The tag of the pod that this link was claimed or created for. It is empty for any other link."""
        if self.kind == "ifb":
            match = marks.IFB.fullmatch(self.name)
        else:
            match = next(filter(None, map(marks.CLAIM.fullmatch, self.other_names)), None)
        return match[1] if match else ""


@dataclass(frozen=True, slots=True)
class Bucket:
    rate: int  # bytes a second
    burst: int  # bytes
    queue: int  # bytes

    @staticmethod
    def sized(rate: int, mtu: int) -> "Bucket":
        """Tokens beyond the burst are lost while the timer is late, and a packet larger than it is dropped.

        The queue holds enough packets for TCP to recover from a loss without waiting for a timeout.
        """
        frame = mtu + _ETHERNET_HEADER
        burst = min(max(rate // _BURSTS_A_SECOND, 2 * frame), _LARGEST_BURST)
        return Bucket(rate, burst, max(2 * burst, 16 * frame))

    def is_close_to(self, other: "Bucket") -> bool:
        """The kernel keeps the burst as a time, in steps of 64 ns."""
        close = abs(self.burst - other.burst) <= other.burst // 20
        return close and (self.rate, self.queue) == (other.rate, other.queue)


@dataclass(frozen=True, slots=True)
class Qdisc:
    kind: str
    handle: int
    bucket: Bucket | None = None  # if it is ours

    def __str__(self) -> str:
        return f"{self.kind} {self.handle >> 16:x}:"


@dataclass(frozen=True, slots=True)
class Filters:
    """The filters that a link's incoming packets pass."""

    ours: bool = False  # A u32 filter has our priority, if only as an empty table.
    targets: tuple[int, ...] = ()  # Our filters redirect to these links. A deleted link is 0.
    redirected: int = 0  # the bytes that they have redirected
    earlier: frozenset[str] = frozenset()  # the kinds of the other tools' filters that run before ours
    later: bool = False  # Another tool's filter runs after ours.

    @property
    def foreign(self) -> bool:
        return bool(self.earlier) or self.later


class Traffic(NamedTuple):
    """A link's counters."""

    received_packets: int
    sent_packets: int
    received_bytes: int
    sent_bytes: int
