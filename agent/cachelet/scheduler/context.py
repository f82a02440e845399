"""What the scheduler gives to a plugin's factory."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from prometheus_client import CollectorRegistry

from cachelet.kube.api import Api, Json
from cachelet.kube.events import Events
from cachelet.kube.watch import Consumer, Watch
from cachelet.scheduler.cluster import Cluster
from cachelet.scheduler.engine import Engine
from cachelet.scheduler.plugin import Failure
from cachelet.scheduler.watches import RequiredWatch


class Service(Protocol):
    def start(self) -> None:
        """Must not block."""

    def stop(self) -> None: ...


T = TypeVar("T")
S = TypeVar("S", bound=Service)


@dataclass
class Context:
    """A factory starts nothing itself. It lists its services here, and they start once this replica leads."""

    api: Api
    cluster: Cluster
    engine: Engine
    events: Events
    metrics: CollectorRegistry
    reconsider: Callable[[], None]
    """Call this when something that a filter reads has changed. The pods that it kept Pending are filtered again."""
    active: Callable[[], bool]
    """Whether this replica leads and its caches have synced."""
    services: list[Service] = field(default_factory=list)
    readiness: list[Callable[[], list[str]]] = field(default_factory=list)
    """Each says what is missing. Nothing is scheduled until none does."""
    report_failure: Callable[[Failure], object] = lambda failure: None
    """Gives a failure to the error handlers. It never blocks."""

    def watch(self, path: str, convert: Callable[[Json], T], consumer: Consumer[T], fields: str = "") -> Watch[T]:
        """A watch that scheduling waits for. A resource whose CRD is not installed counts as empty."""
        watch = RequiredWatch(self.api, path, convert, consumer, fields)
        self.services.append(watch)
        self.readiness.append(watch.missing)
        return watch

    def shared_service(self, kind: type[S], create: Callable[[], S]) -> S:
        """The scheduler's one service of this class, for a plugin that a config may list several times."""
        for service in self.services:
            if isinstance(service, kind):
                return service
        self.services.append(created := create())
        return created
