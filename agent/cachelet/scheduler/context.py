"""What the scheduler lends to a plugin's factory."""

from collections.abc import Callable
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import TYPE_CHECKING, Protocol, TypeVar

from prometheus_client import CollectorRegistry

from cachelet.kube.api import Api, Json
from cachelet.kube.events import Events
from cachelet.kube.watch import Consumer, Watch

if TYPE_CHECKING:
    from cachelet.scheduler.cluster import Cluster
    from cachelet.scheduler.engine import Engine

T = TypeVar("T")


class Service(Protocol):
    def start(self) -> None:
        """Must not block."""

    def stop(self) -> None: ...


@dataclass
class Context:
    """A factory starts nothing itself. It lists its services here, and they start once this replica is in charge."""

    api: Api
    cluster: "Cluster"
    engine: "Engine"
    events: Events
    metrics: CollectorRegistry
    reconsider: Callable[[], None]
    """Call when something that a filter reads has changed: the pods that it kept Pending are looked at again."""
    active: Callable[[], bool]
    """Whether this replica is in charge and its caches are filled."""
    services: list[Service] = field(default_factory=list)
    readiness: list[Callable[[], list[str]]] = field(default_factory=list)
    """Each says what is missing. Nothing is scheduled until none does."""

    def watch(self, path: str, convert: Callable[[Json], T], consumer: Consumer[T], fields: str = "") -> Watch[T]:
        """A watch that scheduling waits for. A resource whose CRD is not installed counts as empty."""
        watch = Watch(self.api, path, convert, consumer, fields=fields)

        def missing() -> list[str]:
            absent = watch.error is not None and watch.error.status == HTTPStatus.NOT_FOUND
            waiting = not watch.synced.is_set() and not absent
            return [f"the {path.rpartition('/')[2]} are not known yet: {watch.trouble}"] if waiting else []

        self.services.append(watch)
        self.readiness.append(missing)
        return watch
