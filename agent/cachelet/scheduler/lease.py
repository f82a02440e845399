"""One active extender at a time: each follows the leader election of the kube-scheduler beside it."""

import socket
import time
from collections.abc import Callable
from typing import NamedTuple

from cachelet.kube.api import Api, Json, path_of
from cachelet.kube.watch import Watch


class _Term(NamedTuple):
    holder: str = ""
    renewed: str = ""
    seconds: float = 0


def _read(found: Json) -> _Term:
    spec = found.get("spec") or {}
    return _Term(spec.get("holderIdentity") or "", spec.get("renewTime") or "", spec.get("leaseDurationSeconds") or 0)


class Lease:
    """Clocks differ, so a term counts from when its renewal is seen, and only for two thirds of its length."""

    def __init__(
        self, api: Api, namespace: str, name: str, on_won: Callable[[], object], on_lost: Callable[[str], object]
    ) -> None:
        """`on_lost` is given the new holder. The caches may then miss its binds, so the process must start anew."""
        self._on_won, self._on_lost = on_won, on_lost
        self._prefix = f"{socket.gethostname()}_"  # kube-scheduler calls itself HOST_UUID
        self._term, self._until, self._won = _Term(), 0.0, False
        path = path_of("coordination.k8s.io/v1", "leases", namespace=namespace)
        self.watch = Watch(api, path, _read, self, fields=f"metadata.name={name}")

    @property
    def held(self) -> bool:
        return time.monotonic() < self._until

    def listed(self, items: list[_Term]) -> None:
        self._follow(items[0] if items else _Term(), renewed=False)  # it may be of any age

    def changed(self, item: _Term) -> None:
        self._follow(item, renewed=item.renewed != self._term.renewed)

    def deleted(self, item: _Term) -> None:
        self._follow(_Term(), renewed=False)

    def _follow(self, term: _Term, renewed: bool) -> None:
        self._term = term
        if not term.holder.startswith(self._prefix):
            self._until = 0.0
            if self._won and term.holder:
                self._on_lost(term.holder)
        elif renewed:
            self._until = time.monotonic() + term.seconds * 2 / 3
            if not self._won:
                self._won = True
                self._on_won()
