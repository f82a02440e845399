"""Capacity that is held for pods that have yet to start."""

from dataclasses import dataclass

from cachelet.resctrl.names import Kind


@dataclass(frozen=True)
class Reservation:
    """A slot, and perhaps exclusive ways, held as an empty group until an owner takes them over."""

    uid: str  # It becomes part of a group's name, so it must pass `is_safe_uid`.
    ways: int = 0
    owners: frozenset[str] = frozenset()  # The uids of the pods that its status names. No other pod may use it.
    spent: bool = False  # It takes no further owner, so what its owners do not use is free.

    @property
    def group(self) -> str:
        return Kind.RESERVED.named(self.uid)
