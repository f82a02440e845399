"""A CacheReservation object of the API, as the scheduler and the agent read it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from cachelet.api.document import from_json
from cachelet.api.reservation import Phase as Phase
from cachelet.api.reservation import ReservationSpec, ReservationStatus
from cachelet.api.resource import CustomResource
from cachelet.kube.api import Json, parse_time, path_of
from cachelet.kube.events import Subject
from cachelet.planner.reservation import Reservation
from cachelet.policy.config import API_VERSION
from cachelet.quantity import format_binary, parse_duration, parse_quantity

KIND = "CacheReservation"
PLURAL = "cachereservations"
COLLECTION = path_of(API_VERSION, PLURAL)

SLOTS, WAYS, CACHE = "slots", "ways", "cache"


@dataclass(frozen=True)
class CacheReservation:
    """Read it through `typed_spec` and `typed_status`.

    `spec` and `status` are the JSON that the API server sent. Scheduler plugins read them in that form, and a write
    that starts from them keeps the fields of a newer CRD.
    """

    name: str
    uid: str
    version: int = 0  # This is its resourceVersion.
    created: float = 0.0
    deleting: bool = False
    spec: Json = field(default_factory=dict)
    status: Json = field(default_factory=dict)
    replica_of: str = ""  # This is the uid of the reservation whose `replicas` it was made for.

    @cached_property
    def typed_spec(self) -> ReservationSpec:
        return from_json(ReservationSpec, self.spec)

    @cached_property
    def typed_status(self) -> ReservationStatus:
        return from_json(ReservationStatus, self.status)

    @property
    def subject(self) -> Subject:
        return Subject(API_VERSION, KIND, self.name, self.uid)

    @property
    def phase(self) -> str:
        return self.typed_status.phase or Phase.PENDING.value

    @property
    def ended(self) -> bool:
        return self.phase in (Phase.SUCCEEDED, Phase.FAILED)

    @property
    def node(self) -> str:
        return self.typed_status.node_name

    @property
    def once(self) -> bool:
        return self.typed_spec.allocate_once

    @property
    def replicas(self) -> int:
        return self.typed_spec.replicas or 1

    @property
    def allocatable(self) -> dict[str, int]:
        amounts = self.typed_status.allocatable.items()
        return {key: int(quantity.value) for key, amount in amounts if (quantity := parse_quantity(str(amount)))}

    @property
    def owners(self) -> dict[str, Subject]:
        """The pods that its status names, by uid."""
        pods = self.typed_status.current_owners
        return {pod.uid: Subject("v1", "Pod", pod.name, pod.uid, pod.namespace) for pod in pods}

    @property
    def expires(self) -> float:
        """When it ends, in seconds since the epoch. That is infinity if it never does."""
        if self.typed_spec.expires:
            return parse_time(self.typed_spec.expires)
        ttl = parse_duration(str(self.typed_spec.ttl))
        return self.created + ttl if ttl else math.inf

    def held(self, more_owners: frozenset[str] = frozenset()) -> Reservation | None:
        """What its node holds for it. A reservation that has ended still covers an owner that has yet to start."""
        owners = more_owners.union(self.owners)
        if not self.node or (self.ended and not owners):
            return None
        return Reservation(self.uid, self.allocatable.get(WAYS, 0), owners, spent=self.ended, name=self.name)


def read_reservation(found: Json) -> CacheReservation:
    reservation = from_json(CustomResource, found)
    metadata = reservation.metadata
    return CacheReservation(
        name=metadata.name,
        uid=metadata.uid,
        version=int(metadata.resource_version),
        created=parse_time(metadata.creation_timestamp),
        deleting=metadata.deletion_timestamp is not None,
        spec=reservation.spec or {},
        status=reservation.status or {},
        replica_of=next((ref.uid for ref in metadata.owner_references if ref.controller and ref.kind == KIND), ""),
    )


def by_age(reservation: CacheReservation) -> tuple[float, str]:
    return reservation.created, reservation.name


def spell_amounts(amounts: Mapping[str, int]) -> dict[str, int | str]:
    """The amounts as a status has them, where the cache is a Kubernetes quantity such as 9984Ki."""
    return {key: format_binary(amount) if key == CACHE else amount for key, amount in amounts.items()}
