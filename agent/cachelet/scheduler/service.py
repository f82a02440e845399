"""The scheduler's life: its parts wired together, started once it is in charge."""

import gc
import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from cachelet.errors import OperationError
from cachelet.kube.api import Api
from cachelet.kube.events import Events
from cachelet.scheduler import feeds
from cachelet.scheduler.binder import Binder
from cachelet.scheduler.cluster import Cluster
from cachelet.scheduler.config import load_profiles
from cachelet.scheduler.context import Context, Service
from cachelet.scheduler.dispatch import ErrorDispatcher
from cachelet.scheduler.engine import Engine
from cachelet.scheduler.extender import Extender
from cachelet.scheduler.lease import Lease
from cachelet.scheduler.metrics import Metrics
from cachelet.scheduler.plugin import Failure
from cachelet.scheduler.registry import Registry
from cachelet.scheduler.unscheduled import UnscheduledPods
from cachelet.scheduler.waiting import WaitingPods
from cachelet.service import http
from cachelet.service.loop import EventLoop
from cachelet.service.metrics import metrics_route

log = logging.getLogger(__name__)

_HOUSEKEEPING = 5.0
_REPLAN_PAUSE = 0.2
_STUCK = 60.0


@dataclass(frozen=True)
class Options:
    listen: tuple[str, int] = ("127.0.0.1", 8888)
    config: Path | None = None
    scheduler_name: str = ""
    lease: tuple[str, str] | None = None  # namespace and name
    metrics_address: tuple[str, int] | None = None


class Scheduler:
    def __init__(self, api: Api, options: Options, registry: Registry | None = None) -> None:
        """Raises InputError for an unusable config. Until `run`, profiles can be added to `engine.profiles`."""
        self.options, self.loop = options, EventLoop()
        self.cluster, self.engine = cluster, engine = Cluster(), Engine()
        self._running = ExitStack()
        self._filled = False
        self._usurper = ""
        self._unplanned: set[str] = set()
        self._lease = Lease(api, *options.lease, self._won, self._lost) if options.lease else None
        events = Events(api, "cachelet-scheduler")
        self._waiting = waiting = WaitingPods(api, cluster, engine, self.loop)
        self._unscheduled = UnscheduledPods(cluster, engine, options.scheduler_name, waiting.queue.add)
        self._dispatcher = ErrorDispatcher(engine, events)
        self.metrics = Metrics(cluster, waiting, self.active)
        binder = Binder(api, cluster, engine, self.active)
        self.extender = Extender(cluster, engine, binder, waiting, self._missing)
        self.context = Context(api, cluster, engine, events, self.metrics.registry, waiting.reconsider, self.active)
        self.context.services += [events, self._dispatcher, waiting.queue, binder.queue]
        feeds.connect(self.context)
        binder.on_bound = self.metrics.binds.inc
        engine.on_failure = self._failed
        engine.on_plugin_error = lambda name: self.metrics.plugin_errors.labels(name).inc()
        engine.profiles = load_profiles(options.config, registry or Registry(), self.context)
        cluster.node_listeners.append(self._node_changed)

    def active(self) -> bool:
        return self._filled and (self._lease is None or self._lease.held)

    def handle_signals(self) -> None:
        """Only the main thread may call this."""
        self.loop.handle_signals()

    def run(self) -> None:
        """Returns once `loop.stop()` has been called. Raises OperationError if another replica takes over."""
        pages: dict[str, http.Route] = {
            "/healthz": lambda _: http.verdict(["the scheduler is stuck"] * (self.loop.stalled_for() > _STUCK)),
            "/readyz": lambda _: http.verdict(self._unready()),
            "/metrics": metrics_route(self.metrics.registry),
        }
        with self._running:
            self.server = http.Endpoint(self.options.listen, pages, self.extender.verbs, self.metrics.answered)
            self._start(self.server)
            if self.options.metrics_address:
                self._start(http.Endpoint(self.options.metrics_address, pages))
            log.info("listening on %s:%d", *self.server.server_address[:2])
            if self._lease:
                log.info("standing by until the kube-scheduler on this host leads")
                self._start(self._lease.watch)
            else:
                self._won()
            self.loop.run()
        if self._usurper:
            raise OperationError(f"the lease went to {self._usurper}")

    def _start(self, service: Service) -> None:
        service.start()
        self._running.callback(service.stop)

    def _won(self) -> None:
        self.loop.submit(self._take_charge)

    def _lost(self, holder: str) -> None:
        self._usurper = holder
        self.loop.stop()

    def _take_charge(self) -> None:
        for service in self.context.services:
            self._start(service)
        self.loop.every("housekeeping", _HOUSEKEEPING, self._keep_house)
        self._await_caches()

    def _unfilled(self) -> list[str]:
        return [line for check in self.context.readiness for line in check()]

    def _await_caches(self) -> None:
        if self._unfilled():
            self.loop.later("caches", 0.05, self._await_caches)
            return
        with self.cluster.lock:
            while self._unplanned:
                self.cluster.room(self._unplanned.pop())
            gc.freeze()  # a collection that walks 50,000 pods would stall a request
            self._filled = True
        self._unscheduled.begin()
        log.info("ready, with %d nodes and %d pods", len(self.cluster.nodes), len(self.cluster.pods))

    def _standing_by(self) -> bool:
        return self._lease is not None and not self._lease.held

    def _missing(self) -> list[str]:
        if self._standing_by():
            return ["it stands by, as the kube-scheduler on its host does not hold the lease"]
        return [] if self._filled else self._unfilled() or ["its caches are being filled"]

    def _unready(self) -> list[str]:
        """A replica that stands by is ready to take over, or it would block a roll-out."""
        if self._lease and self._standing_by():
            return [] if self._lease.watch.synced.is_set() else [f"the lease is not known: {self._lease.watch.trouble}"]
        return self._missing()

    def _failed(self, failure: Failure) -> None:
        self.metrics.failures.labels(failure.kind.value).inc()
        self._dispatcher.report(failure)

    def _keep_house(self) -> None:
        with self.cluster.lock:
            self.cluster.expire_agents(time.time())
        self._waiting.forget_strangers()

    def _node_changed(self, node: str) -> None:
        if not self._unplanned and self._filled:
            loop = self.loop
            loop.submit(
                lambda: loop.later("plan", _REPLAN_PAUSE, lambda: loop.in_background("plan", self._plan_ahead()))
            )
        self._unplanned.add(node)

    def _plan_ahead(self) -> Iterator[None]:
        """Plan the nodes that changed, so that the next request need not."""
        while True:
            with self.cluster.lock:
                if not self._unplanned:
                    return
                self.cluster.room(self._unplanned.pop())
            yield
