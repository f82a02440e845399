"""Capacity that is held for pods to come."""

from dataclasses import dataclass

from cachelet.resctrl.names import Kind


@dataclass(frozen=True)
class Reservation:
    """A slot, and perhaps exclusive ways, held as an empty group until an owner takes them over."""

    uid: str  # becomes part of a group's name, so it must pass `is_safe_uid`
    ways: int = 0
    owners: frozenset[str] = frozenset()  # the uids of the pods that its status names; nothing else admits a pod
    spent: bool = False  # it takes no further owner, so what its owner does not use is free

    @property
    def group(self) -> str:
        return Kind.RESERVED.named(self.uid)
