"""The dispatcher sends the sources' pods to every hook. It answers a runtime on time, even if a hook is late."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from concurrent.futures import Future, wait
from dataclasses import replace

from cachelet.api.status import SourceStatus
from cachelet.control.cgroups import Cgroups
from cachelet.hooks.ending import still_present
from cachelet.hooks.interface import Update
from cachelet.hooks.registry import Changes, Registry, is_from_kubelet, qos_of
from cachelet.hooks.worker import BuiltinHook, Worker
from cachelet.planner.reservation import Reservation
from cachelet.pod import Pod, Source
from cachelet.policy.config import Config
from cachelet.policy.throttle import Throttle
from cachelet.status.store import StatusStore

log = logging.getLogger(__name__)

DEADLINE = 0.8  # We answer a runtime within a second, and NRI drops a plugin after two.
STUCK_AFTER = 60.0
_START_TIMEOUT = 45.0


class Dispatcher:
    """Implements `RuntimeEvents`. The API watch uses the same calls, with `Source.API`."""

    def __init__(
        self,
        hooks: Sequence[BuiltinHook],
        status: StatusStore,
        cgroups: Cgroups,
        sweep_interval: float,
        expect_api: bool = False,
        observe_wait: Callable[[str, float], object] = lambda call, seconds: None,
        on_ending: Callable[[], object] = lambda: None,
    ) -> None:
        """`observe_wait` is told how long each container waited, and in which call.

        `on_ending` is called, on any thread, when `release_ended` should be called again in a while.
        """
        self._cgroups, self._on_ending = cgroups, on_ending
        self.reads = tuple(prefix for hook in hooks for prefix in hook.reads)
        self._status, self._observe_wait = status, observe_wait
        self._workers = [Worker(hook, status, sweep_interval) for hook in hooks]
        self._registry = Registry(self.reads, expect_api)
        self._lock = threading.Lock()
        self._node = Update(Config(), reservations=None if expect_api else ())  # what every update carries
        self._without_threads: set[str] = set()

    def start(self) -> None:
        """Call `configure` first. Returns once each hook has seen what the node holds."""
        with self._lock:
            applied = self._send({})
        for worker in self._workers:
            worker.start()
        wait(applied, _START_TIMEOUT)

    def stop(self) -> None:
        for worker in self._workers:
            worker.stop()

    def stuck(self) -> list[str]:
        """The names of the hooks whose loop has ended or hangs."""
        return [w.hook.name for w in self._workers if not w.is_alive() or w.hook.loop.stalled_for() > STUCK_AFTER]

    def check(self, config: Config) -> None:
        """Raises InputError if a hook cannot take the config."""
        for worker in self._workers:
            worker.hook.check(config)

    def configure(self, config: Config, pending: bool = False) -> None:
        with self._lock:
            self._node = replace(self._node, config=config, config_pending=pending)
            self._send({})

    def reserve(self, reservations: Sequence[Reservation]) -> None:
        """All of this node's reservations, oldest first."""
        with self._lock:
            self._node = replace(self._node, reservations=tuple(reservations))
            self._send({})

    def set_throttles(self, throttles: Sequence[Throttle]) -> None:
        """All that are in force on this node, newest first."""
        with self._lock:
            if changes := self._registry.set_throttles(throttles):
                self._send(changes)

    def restore_bindings(self, found: Mapping[str, Set[str]]) -> None:
        with self._lock:
            self._registry.bindings.restore(found)

    def confirm_from_file(self, pod: Pod) -> None:
        """Takes a pod as the API server last had it. Otherwise it would be held in the group of an ended throttle."""
        with self._lock:
            if self._registry.awaits_api and not self._registry.has_api_report(pod.uid):
                self._send(self._registry.report(Source.API, pod))

    def throttled_pods(self) -> tuple[list[tuple[Pod, tuple[Throttle, ...]]], bool]:
        """Also returns whether the API server has listed the pods."""
        with self._lock:
            bound = self._registry.bindings.by_pod.items()
            return [(pod, each) for uid, each in bound if (pod := self.pod(uid))], not self._registry.awaits_api

    def pod(self, uid: str) -> Pod | None:
        return self._registry.get(uid)

    def pod_running(self, source: Source, pod: Pod, pids: Sequence[int] = ()) -> None:
        pod = self._with_qos(source, pod)
        with self._lock:
            if self._registry.report(source, pod) or pids:
                self._send({pod.uid: self.pod(pod.uid)}, {pod.uid: pids})

    def pod_stopped(self, source: Source, uid: str) -> None:
        with self._lock:
            self._registry.remove(source, uid)
        self.release_ended([uid])

    def release_ended(self, uids: Iterable[str] | None = None) -> None:
        """Ask the kernel about the pods that a source has called gone, and release those that are."""
        with self._lock:
            ending = self._registry.ending(uids)
        answers = [(pod, still_present(pod, self._cgroups)) for pod in ending]
        with self._lock:
            changes: Changes = {}
            for pod, present in answers:
                changes |= self._registry.settle(pod, present)
            if self._becomes_complete() or changes:
                self._send(changes)
        if any(present or pod.uid not in changes for pod, present in answers):
            self._on_ending()

    def synchronize(self, source: Source, pods: Sequence[Pod], idle: Sequence[Pod] = ()) -> None:
        # A finished pod is listed until its object is deleted, and must not take a slot even for a moment.
        idle = [pod for pod in idle if is_from_kubelet(pod) and self._cgroup_of(pod)]
        pods, idle = [self._with_qos(source, pod) for pod in pods], [self._with_qos(source, pod) for pod in idle]
        found = () if self._node.complete else self._status.node(with_pods=False).held
        with self._lock:
            changes = self._registry.replace_all(source, pods, idle)
            if source is not Source.API:  # Containers may have started while the link was down.
                changes = {pod.uid: self.pod(pod.uid) for pod in pods} | changes
                self._registry.keep_found(found)
            self._becomes_complete()
            self._send(changes)
            if self._registry.complete:
                self._status.set_complete()
        self.release_ended()

    def container_creating(self, source: Source, pod: Pod) -> str | None:
        may_refuse = self._node.config.fail
        # Over gRPC this is the last call before the container runs. Over NRI we wait in StartContainer instead.
        if not may_refuse and source is not Source.GRPC:
            self.pod_running(source, pod)
            return None
        on_time = self._apply_now("create", source, pod, ())
        known = self.pod(pod.uid)
        if not may_refuse or not on_time or (known or pod).started:
            return None
        if not (objection := self._status.objection(pod.uid) if known else self._registry.why_ignored(pod)):
            return None
        with self._lock:
            self._status.counts.refusals += 1
        log.warning("%s: refused a container, as onFailure is Fail: %s", pod.key, objection)
        return f"cachelet: {pod.key}: {objection}"

    def container_starting(self, source: Source, pod: Pod, pids: Sequence[int] = ()) -> None:
        self._apply_now("start", source, replace(pod, started=True), pids)

    def link_changed(self, source: Source, connected: bool, detail: str) -> None:
        self._status.set_source(source, SourceStatus(connected, detail))

    def expire(self) -> None:
        """Over gRPC a failed sandbox may get no stop, so having no threads at two calls in a row counts as one."""
        with self._lock:
            candidates = self._registry.reported_only_by(Source.GRPC)
        empty = {pod.uid for pod in candidates if not self._cgroups.pod_threads(pod.uid, pod.cgroup_parent)}
        for uid in empty & self._without_threads:
            self.pod_stopped(Source.GRPC, uid)
        self._without_threads = empty - self._without_threads

    def _becomes_complete(self) -> bool:
        """Hooks remove all that a complete list lacks, so none is complete while a pod that it lacks has threads."""
        if self._node.complete or not self._registry.complete or self._registry.has_unreported():
            return False
        self._node = replace(self._node, complete=True)
        return True

    def _with_qos(self, source: Source, pod: Pod) -> Pod:
        """CRI's list has no cgroup parent, nor has the proxy after its restart. The cgroup's path tells the class."""
        if source is not Source.GRPC or pod.cgroup_parent or ((known := self.pod(pod.uid)) and known.qos):
            return pod
        return replace(pod, qos=qos_of((self._cgroup_of(pod) or "").removeprefix(self._cgroups.root)))

    def _cgroup_of(self, pod: Pod) -> str | None:
        try:
            return self._cgroups.find(pod.uid, pod.cgroup_parent)
        except OSError:  # No descriptor is free for the search, and the event must still be passed on.
            return None

    def _apply_now(self, call: str, source: Source, pod: Pod, pids: Sequence[int]) -> bool:
        """Returns whether every hook has dealt with the pod by the deadline."""
        began, pod = time.monotonic(), self._with_qos(source, pod)
        with self._lock:
            self._registry.report(source, pod)
            applied = self._send({pod.uid: self.pod(pod.uid)}, {pod.uid: pids}, urgent=True)
        hooks = {done: worker.hook for done, worker in zip(applied, self._workers, strict=True)}
        # A hook that is known to hang is not waited for again.
        wait([d for d in applied if hooks[d].loop.stalled_for() <= DEADLINE], began + DEADLINE - time.monotonic())
        self._observe_wait(call, time.monotonic() - began)
        late = [done for done in applied if not done.done()]
        for done in late:
            self._status.count_overdue(pod.uid, +1)
            done.add_done_callback(lambda _: self._status.count_overdue(pod.uid, -1))
        if late:
            with self._lock:
                self._status.counts.missed_deadlines += 1
            names = " and ".join(hooks[done].name for done in late)
            log.warning("%s: the %s hook missed its deadline, and finishes in the background", pod.key, names)
        return not late

    def _send(self, pods: Changes, pids: Mapping[str, Sequence[int]] = {}, urgent: bool = False) -> list[Future[None]]:
        """The caller holds the lock, so that every hook gets the updates in one order."""
        for uid, pod in pods.items():
            self._status.set_pod(uid, pod)
        throttles, waited_for = self._registry.bindings.by_pod, frozenset(pods if urgent else ())
        update = replace(self._node, pods=pods, pids=pids, urgent=waited_for, throttles=throttles)
        return [worker.send(update) for worker in self._workers]
