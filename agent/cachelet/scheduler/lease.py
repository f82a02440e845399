"""One active extender at a time: each follows the leader election of the kube-scheduler beside it."""

import socket
import time
from collections.abc import Callable
from typing import NamedTuple

from cachelet.kube.api import Api, Json, path_of
from cachelet.kube.watch import Watch


class _LeaseRecord(NamedTuple):
    holder: str = ""
    renewed: str = ""
    seconds: float = 0


def _read(found: Json) -> _LeaseRecord:
    spec = found.get("spec") or {}
    return _LeaseRecord(
        spec.get("holderIdentity") or "", spec.get("renewTime") or "", spec.get("leaseDurationSeconds") or 0
    )


class Lease:
    """Clocks differ, so a lease counts from when its renewal is seen, and only for two thirds of its duration."""

    def __init__(
        self,
        api: Api,
        namespace: str,
        name: str,
        on_started_leading: Callable[[], object],
        on_lost: Callable[[str], object],
    ) -> None:
        """`on_lost` is given the new holder. The caches may then miss its binds, so the process must start anew."""
        self._on_started_leading, self._on_lost = on_started_leading, on_lost
        self._prefix = f"{socket.gethostname()}_"  # kube-scheduler calls itself HOST_UUID.
        self._record, self._until, self._has_led = _LeaseRecord(), 0.0, False
        path = path_of("coordination.k8s.io/v1", "leases", namespace=namespace)
        self.watch = Watch(api, path, _read, self, fields=f"metadata.name={name}")

    @property
    def held(self) -> bool:
        return time.monotonic() < self._until

    def listed(self, items: list[_LeaseRecord]) -> None:
        self._observe(items[0] if items else _LeaseRecord(), renewed=False)  # Its last renewal may be of any age.

    def changed(self, item: _LeaseRecord) -> None:
        self._observe(item, renewed=item.renewed != self._record.renewed)

    def deleted(self, item: _LeaseRecord) -> None:
        self._observe(_LeaseRecord(), renewed=False)

    def _observe(self, record: _LeaseRecord, renewed: bool) -> None:
        self._record = record
        if not record.holder.startswith(self._prefix):
            self._until = 0.0
            if self._has_led and record.holder:
                self._on_lost(record.holder)
        elif renewed:
            self._until = time.monotonic() + record.seconds * 2 / 3
            if not self._has_led:
                self._has_led = True
                self._on_started_leading()
