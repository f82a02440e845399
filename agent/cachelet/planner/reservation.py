"""Capacity that is held for pods that have yet to start."""

from collections.abc import Sequence
from dataclasses import dataclass

from cachelet.resctrl.names import Kind

_MAX_NAMED = 3


@dataclass(frozen=True)
class Reservation:
    """A slot, and perhaps exclusive ways, held as an empty group until an owner takes them over."""

    uid: str  # It becomes part of a group's name, so it must pass `is_safe_uid`.
    ways: int = 0
    owners: frozenset[str] = frozenset()  # The uids of the pods that its status names. No other pod may use it.
    spent: bool = False  # It takes no further owner, so what its owners do not use is free.
    name: str = ""  # The CacheReservation's, for messages.

    @property
    def group(self) -> str:
        return Kind.RESERVED.named(self.uid)


def mention(holders: Sequence[Reservation], what: str) -> str:
    """A part of a waiting pod's message. An owner that another scheduler placed waits for its own reservation."""
    if not holders:
        return ""
    named = ", ".join(holder.name or holder.uid for holder in holders[:_MAX_NAMED])
    more = f" and {len(holders) - _MAX_NAMED} more" if len(holders) > _MAX_NAMED else ""
    subject = f"CacheReservations {named}{more} hold" if len(holders) > 1 else f"CacheReservation {named} holds"
    return f" (the {subject} {what}, only for owners whose schedulerName is that of cachelet's scheduler)"
