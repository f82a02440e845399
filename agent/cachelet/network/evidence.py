"""Tells from counters whether a pod's traffic passes its limit, whatever is attached to its links. It does no I/O."""

from dataclasses import dataclass
from typing import NamedTuple

_ENOUGH = 32 << 10  # Fewer bytes prove nothing, as they may be ARP, or still on their way.
_TOLERATED = 1 / 8  # Two counters differ by some headers if packets are merged or split between them.
_FORGET_AFTER = 300.0  # Only some peers' packets may bypass a limit, and the pod's state must not follow each burst.


class Sample(NamedTuple):
    """Bytes so far. The counters cannot be read at once, so the total is read before and after the other."""

    total_before: int
    limited: int
    total_after: int


@dataclass(slots=True)
class Evidence:
    """What is known of one direction."""

    since: Sample | None = None
    bypassed_at: float | None = None
    passed: bool = False

    @property
    def bypassed(self) -> bool:
        return self.bypassed_at is not None

    def add(self, sample: Sample, now: float) -> None:
        if self.since is None or sample.limited < self.since.limited or sample.total_after < self.since.total_after:
            self.since = sample  # A filter or a link is new, and counts from 0.
            return
        total = sample.total_before - self.since.total_after
        if total < _ENOUGH:
            return
        missed = total - (sample.limited - self.since.limited)
        if missed <= total * _TOLERATED:
            self.passed = True
            if self.bypassed_at is not None and now - self.bypassed_at >= _FORGET_AFTER:
                self.bypassed_at = None
        elif missed >= _ENOUGH:
            self.bypassed_at = now
        else:
            return
        self.since = sample
