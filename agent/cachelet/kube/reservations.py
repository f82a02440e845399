"""A CacheReservation object of the API, as the scheduler and the agent read it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from cachelet.kube.api import Json, parse_time, path_of
from cachelet.kube.events import Subject
from cachelet.planner.reservation import Reservation
from cachelet.policy.config import API_VERSION

KIND = "CacheReservation"
PLURAL = "cachereservations"
COLLECTION = path_of(API_VERSION, PLURAL)

SLOTS, WAYS, CACHE = "slots", "ways", "cache"

_DEFAULT_TTL = "24h"
_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}
_BINARY = {"Gi": 1 << 30, "Mi": 1 << 20, "Ki": 1 << 10}


class Phase(StrEnum):
    PENDING = "Pending"
    AVAILABLE = "Available"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"


@dataclass(frozen=True)
class CacheReservation:
    """The CRD's schema has checked the types in `spec` and `status`."""

    name: str
    uid: str
    version: int = 0  # its resourceVersion
    created: float = 0.0
    deleting: bool = False
    spec: Json = field(default_factory=dict)
    status: Json = field(default_factory=dict)

    @property
    def subject(self) -> Subject:
        return Subject(API_VERSION, KIND, self.name, self.uid)

    @property
    def phase(self) -> str:
        return str(self.status.get("phase", Phase.PENDING))

    @property
    def ended(self) -> bool:
        return self.phase in (Phase.SUCCEEDED, Phase.FAILED)

    @property
    def node(self) -> str:
        return str(self.status.get("nodeName", ""))

    @property
    def once(self) -> bool:
        return bool(self.spec.get("allocateOnce", True))

    @property
    def allocatable(self) -> dict[str, int]:
        return {key: _amount(value) for key, value in self.status.get("allocatable", {}).items()}

    @property
    def owners(self) -> dict[str, Subject]:
        """The pods that its status names, by uid."""
        named = self.status.get("currentOwners", ())
        return {pod["uid"]: Subject("v1", "Pod", pod["name"], pod["uid"], pod["namespace"]) for pod in named}

    @property
    def expires(self) -> float:
        """In seconds since the epoch; infinity if never."""
        if self.spec.get("expires"):
            return parse_time(self.spec["expires"])
        parts = re.findall(r"([\d.]+)(ms|[hms])", str(self.spec.get("ttl", _DEFAULT_TTL)))
        ttl = sum(float(number) * _SECONDS[unit] for number, unit in parts)
        return self.created + ttl if ttl else float("inf")

    def held(self, more_owners: frozenset[str] = frozenset()) -> Reservation | None:
        """What its node holds for it. One that has ended still covers an owner that is on its way there."""
        owners = more_owners.union(self.owners)
        if not self.node or (self.ended and not owners):
            return None
        return Reservation(self.uid, self.allocatable.get(WAYS, 0), owners, spent=self.ended)


def read_reservation(found: Json) -> CacheReservation:
    metadata = found["metadata"]
    return CacheReservation(
        name=metadata["name"],
        uid=metadata["uid"],
        version=int(metadata["resourceVersion"]),
        created=parse_time(metadata["creationTimestamp"]),
        deleting="deletionTimestamp" in metadata,
        spec=found.get("spec") or {},
        status=found.get("status") or {},
    )


def by_age(reservation: CacheReservation) -> tuple[float, str]:
    return reservation.created, reservation.name


def spell_amounts(amounts: Mapping[str, int]) -> Json:
    """`cache` is a Kubernetes quantity, such as 9984Ki."""
    size = amounts.get(CACHE, 0)
    suffix = next((suffix for suffix, unit in _BINARY.items() if size and size % unit == 0), "")
    return {**amounts, CACHE: f"{size // _BINARY[suffix]}{suffix}"} if suffix else dict(amounts)


def _amount(value: int | str) -> int:
    if isinstance(value, str) and value[-2:] in _BINARY:
        return int(value[:-2]) * _BINARY[value[-2:]]
    return int(value)
