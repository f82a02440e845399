"""The scheduler as a whole: it constructs the parts, and starts them once this replica leads."""

import gc
import logging
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from cachelet.errors import OperationError
from cachelet.kube.api import Api
from cachelet.kube.events import Events
from cachelet.scheduler.binder import Binder
from cachelet.scheduler.cluster import Cluster
from cachelet.scheduler.config import load_profiles
from cachelet.scheduler.context import Context, Service
from cachelet.scheduler.dispatch import ErrorDispatcher
from cachelet.scheduler.engine import Engine
from cachelet.scheduler.extender import Extender
from cachelet.scheduler.lease import Lease
from cachelet.scheduler.metrics import Metrics, StateCollector
from cachelet.scheduler.registry import Registry
from cachelet.scheduler.unscheduled import UnscheduledPods
from cachelet.scheduler.waiting import WaitingPods
from cachelet.scheduler.watches import cluster_watches
from cachelet.service import http
from cachelet.service.loop import EventLoop
from cachelet.service.metrics import metrics_route
from cachelet.service.queue import WorkQueue

log = logging.getLogger(__name__)

_EXPIRY_INTERVAL = 5.0
_REPLAN_DELAY = 0.2  # A bind changes its node several times in a row.
_STUCK_AFTER = 60.0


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
        self._running = ExitStack()
        self._synced = False
        self._new_leader = ""
        self._lease = Lease(api, *options.lease, self._started_leading, self._lost_lease) if options.lease else None
        self._replan_queue = WorkQueue(self.loop, self._plan_node)

        self.metrics = metrics = Metrics()
        self.cluster = cluster = Cluster()
        self.engine = engine = Engine(metrics.count_plugin_error)
        events = Events(api, "cachelet-scheduler")
        errors = ErrorDispatcher(engine, events, metrics.count_failure)
        self._waiting = waiting = WaitingPods(api, cluster, engine, self.loop)
        self._unscheduled = UnscheduledPods(cluster, options.scheduler_name, waiting.requeue, errors.report)
        binder = Binder(api, cluster, engine, self.active, errors.report, metrics.count_bind)
        self.extender = Extender(cluster, engine, binder, waiting, self._why_inactive, errors.report)
        watches = cluster_watches(api, cluster, self.loop)
        self.context = Context(
            api,
            cluster,
            engine,
            events,
            metrics.registry,
            waiting.reconsider,
            self.active,
            services=[events, errors, waiting, binder, *watches],
            readiness=[watch.missing for watch in watches],
            report_failure=errors.report,
        )
        metrics.registry.register(StateCollector(cluster, waiting, self.active))
        cluster.subscribe(on_node=self._node_changed)
        # The profiles come last, because their plugins are constructed with the context, which holds the engine.
        engine.profiles.update(load_profiles(options.config, registry or Registry(), self.context))

    def active(self) -> bool:
        return self._synced and not self._standing_by()

    def handle_signals(self) -> None:
        """Only the main thread may call this."""
        self.loop.handle_signals()

    def run(self) -> None:
        """Returns once `loop.stop()` has been called. Raises OperationError if another replica takes over."""
        routes: dict[str, http.Route] = {
            "/healthz": lambda _: http.verdict(["the scheduler is stuck"] * (self.loop.stalled_for() > _STUCK_AFTER)),
            "/readyz": lambda _: http.verdict(self._why_unready()),
            "/metrics": metrics_route(self.metrics.registry),
        }
        with self._running:
            self.server = http.Endpoint(self.options.listen, routes, self.extender.verbs, self.metrics.count_request)
            self._start(self.server)
            if self.options.metrics_address:
                self._start(http.Endpoint(self.options.metrics_address, routes))
            log.info("listening on %s:%d", *self.server.server_address[:2])
            if self._lease:
                log.info("standing by until the kube-scheduler on this host leads")
                self._start(self._lease.watch)
            else:
                self._started_leading()
            self.loop.run()
        if self._new_leader:
            raise OperationError(f"the lease went to {self._new_leader}")

    def _start(self, service: Service) -> None:
        service.start()
        self._running.callback(service.stop)

    def _started_leading(self) -> None:
        self.loop.submit(self._start_services)

    def _lost_lease(self, new_leader: str) -> None:
        self._new_leader = new_leader
        self.loop.stop()

    def _start_services(self) -> None:
        for service in self.context.services:
            self._start(service)
        self.loop.every("expire", _EXPIRY_INTERVAL, self._expire)
        self._wait_for_cache_sync()

    def _unsynced_caches(self) -> list[str]:
        return [line for check in self.context.readiness for line in check()]

    def _wait_for_cache_sync(self) -> None:
        if self._unsynced_caches():
            self.loop.later("cache sync", 0.05, self._wait_for_cache_sync)
            return
        with self.cluster.lock:
            for node in self.cluster.agents:
                self._plan_node(node)
            gc.freeze()  # A collection that walks 50,000 pods would stall a request.
            self._synced = True
        self._unscheduled.start()
        log.info("ready, with %d nodes and %d pods", len(self.cluster.nodes), len(self.cluster.pods))

    def _standing_by(self) -> bool:
        return self._lease is not None and not self._lease.held

    def _why_inactive(self) -> list[str]:
        if self._standing_by():
            return ["it stands by, as the kube-scheduler on its host does not hold the lease"]
        return [] if self._synced else self._unsynced_caches() or ["its caches are being filled"]

    def _why_unready(self) -> list[str]:
        """A replica that stands by counts as ready, or it would block a roll-out."""
        if self._lease and self._standing_by():
            return [] if self._lease.watch.synced.is_set() else [f"the lease is not known: {self._lease.watch.problem}"]
        return self._why_inactive()

    def _expire(self) -> None:
        with self.cluster.lock:
            self.cluster.expire_agents(time.time())
            self.cluster.nominations.expire()
        self._waiting.expire()

    def _node_changed(self, node: str) -> None:
        if self._synced:
            self._replan_queue.add_threadsafe(node, _REPLAN_DELAY)

    def _plan_node(self, node: str) -> None:
        """The cluster caches the result, so the next request need not wait for the planner."""
        with self.cluster.lock:
            self.cluster.node_info(node)
