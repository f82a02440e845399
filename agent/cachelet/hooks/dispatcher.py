"""Where the sources meet the hooks. It answers a runtime on time whatever the hooks do, and they finish later."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from cachelet.hooks.interface import Hook, Report, Update
from cachelet.hooks.registry import Changes, Registry
from cachelet.hooks.worker import Worker
from cachelet.outcome import UNMANAGED, Note, Outcome, Reason, State, combine
from cachelet.planner.reservation import Reservation
from cachelet.pod import Pod, Source
from cachelet.policy.config import Config

log = logging.getLogger(__name__)

DEADLINE = 0.8  # a hook answers within a second; NRI drops a plugin after two
STUCK_AFTER = 60.0


@dataclass(frozen=True)
class Link:
    connected: bool
    detail: str


class Dispatcher:
    """Implements `RuntimeEvents`. The API watch uses the same calls, with `Source.API`."""

    def __init__(self, hooks: Sequence[Hook], config: Config, sweep_interval: float, expect_api: bool = False) -> None:
        self.hooks, self.config = hooks, config
        self.links: dict[Source, Link] = {}
        self.counters: Counter[str] = Counter()
        self.listeners: list[Callable[[str], object]] = []  # given a uid, or "" for the node; they must not block
        self.on_call: Callable[[str, float], object] = lambda call, seconds: None
        self._standing = Update(config, reservations=None if expect_api else ())  # what every update carries
        self._workers = [Worker(hook, sweep_interval, self._changed) for hook in hooks]
        self._registry = Registry(tuple(prefix for hook in hooks for prefix in hook.reads), expect_api)
        self._lock = threading.Lock()
        self._logged: dict[str, tuple[str, Outcome, str]] = {}
        self._log_lock = threading.Lock()
        self._abandoned: set[str] = set()
        self._overdue: dict[str, list[threading.Event]] = {}

    def start(self, patience: float = 45.0) -> None:
        """Returns once each hook has seen what the node holds."""
        with self._lock:
            waits = self._send({})
        for worker in self._workers:
            worker.start()
        deadline = time.monotonic() + patience
        for done in waits:
            done.wait(max(0, deadline - time.monotonic()))

    def stop(self) -> None:
        for worker in self._workers:
            worker.stop()

    def configure(self, config: Config, pending: bool = False) -> None:
        with self._lock:
            self.config, self._standing = config, replace(self._standing, config=config, config_pending=pending)
            self._send({})

    def reserve(self, reservations: Sequence[Reservation]) -> None:
        """All of this node's reservations, oldest first."""
        with self._lock:
            self._standing = replace(self._standing, reservations=tuple(reservations))
            self._send({})

    def pod_running(self, source: Source, pod: Pod, pids: Sequence[int] = ()) -> None:
        with self._lock:
            if changes := self._registry.report(source, pod) or (pids and {pod.uid: self._registry.get(pod.uid)}):
                self._send(changes, pids={pod.uid: pids})

    def pod_stopped(self, source: Source, uid: str) -> None:
        with self._lock:
            if changes := self._registry.remove(source, uid):
                self._send(changes)

    def synchronize(self, source: Source, pods: Sequence[Pod]) -> None:
        with self._lock:
            changes = self._registry.replace_all(source, pods)
            # Containers may have started while the link was down.
            self._send({pod.uid: self._registry.get(pod.uid) for pod in pods if source is not Source.API} | changes)

    def container_creating(self, source: Source, pod: Pod) -> str | None:
        # Over gRPC this is the last call before the container runs. NRI has a better one to wait in.
        if not self.config.fail and source is not Source.GRPC:
            self.pod_running(source, pod)
            return None
        on_time = self._apply_now("create", source, pod, ())
        known = self._registry.get(pod.uid)
        if not self.config.fail or not on_time or known is None or known.started:
            return None
        reason = next(filter(None, (hook.objection(pod.uid) for hook in self.hooks)), None)
        if reason:
            self.counters["refusals"] += 1
            log.warning("%s: refused a container, as onFailure is Fail: %s", pod.key, reason)
        return reason and f"cachelet: {pod.key}: {reason}"

    def container_starting(self, source: Source, pod: Pod, pids: Sequence[int] = ()) -> None:
        self._apply_now("start", source, replace(pod, started=True), pids)

    def link_changed(self, source: Source, connected: bool, detail: str) -> None:
        self.links[source] = Link(connected, detail)
        self._changed("")

    def expire(self, has_threads: Callable[[Pod], bool]) -> None:
        """Drop the pods that had no threads at the last call either: over gRPC, a failed sandbox is never stopped."""
        with self._lock:
            candidates = self._registry.vouched_for_only_by(Source.GRPC)
        empty = {pod.uid for pod in candidates if not has_threads(pod)}
        for uid in empty & self._abandoned:
            self.pod_stopped(Source.GRPC, uid)
        self._abandoned = empty - self._abandoned

    def _apply_now(self, call: str, source: Source, pod: Pod, pids: Sequence[int]) -> bool:
        began = time.monotonic()
        with self._lock:
            self._registry.report(source, pod)
            known = self._registry.get(pod.uid)
            # These are told last: a thread that is woken for nothing takes the interpreter from one that has work.
            bystanders = [worker for worker in self._workers if known and worker.ignores(known)]
            busy = [worker for worker in self._workers if worker not in bystanders]
            update = self._update({pod.uid: known}, {pod.uid: pids}, urgent=True)
            waits = [(worker, worker.send(update)) for worker in busy]
        late = [
            worker.hook.name
            for worker, done in waits
            # A hook that is known to hang is not waited for again.
            if not done.wait(0 if worker.loop.stalled_for() > DEADLINE else max(0, began + DEADLINE - time.monotonic()))
        ]
        self.on_call(call, time.monotonic() - began)
        if bystanders:
            with self._lock:
                update = self._update({pod.uid: self._registry.get(pod.uid)}, {pod.uid: pids}, urgent=True)
                for worker in bystanders:
                    worker.send(update)
        if late:
            with self._lock:
                unfinished = {uid: events for uid, events in self._overdue.items() if self.is_overdue(uid)}
                self._overdue = unfinished | {pod.uid: [done for _, done in waits]}
            self.counters["missedDeadlines"] += 1
            log.warning(
                "%s: the %s hook missed its deadline, and finishes in the background", pod.key, " and ".join(late)
            )
        return not late

    def _send(self, pods: Changes, pids: Mapping[str, Sequence[int]] | None = None) -> list[threading.Event]:
        update = self._update(pods, pids or {})
        return [worker.send(update) for worker in self._workers]

    def _update(self, pods: Changes, pids: Mapping[str, Sequence[int]], urgent: bool = False) -> Update:
        urgent_pods = frozenset(pods if urgent else ())
        return replace(self._standing, pods=pods, urgent=urgent_pods, pids=pids, complete=self.complete)

    @property
    def complete(self) -> bool:
        return self._registry.complete

    def pods(self) -> list[Pod]:
        with self._lock:
            return self._registry.pods()

    def pod(self, uid: str) -> Pod | None:
        return self._registry.get(uid)

    def is_overdue(self, uid: str) -> bool:
        """Whether a container of the pod was let go at the deadline, and a hook has yet to get to it."""
        return not all(done.is_set() for done in self._overdue.get(uid, ()))

    def stuck(self) -> list[str]:
        """The hooks whose loop has ended or hangs."""
        return [w.hook.name for w in self._workers if not w.is_alive() or w.loop.stalled_for() > STUCK_AFTER]

    def report(self, uid: str) -> Report | None:
        """All hooks' word on a pod as one; None until each has dealt with it. `pod` is None if one lags behind."""
        parts = []
        for worker in self._workers:
            if worker.has_failed(uid):
                parts.append(Report(UNMANAGED.noting([Note(Reason.INTERNAL_ERROR, worker.failure)]), pod=self.pod(uid)))
            elif report := worker.hook.report(uid):
                parts.append(report)
            else:
                return None
        managed = [part for part in parts if part.outcome.state is not State.UNMANAGED]
        return Report(
            combine(part.outcome for part in parts),
            bool(managed) and all(part.in_force for part in managed),
            " ".join(part.granted for part in managed if part.granted),
            parts[0].pod if all(part.pod == parts[0].pod for part in parts) else None,
        )

    def _changed(self, uid: str) -> None:
        if uid:
            with self._log_lock:
                self._log(uid)
        for listener in self.listeners:
            listener(uid)

    def _log(self, uid: str) -> None:
        pod, report, before = self.pod(uid), self.report(uid), self._logged.get(uid)
        if pod is None and before:
            del self._logged[uid]
            log.info("%s: released", before[0])
        elif pod and report and (before or report.outcome.state is not State.UNMANAGED):
            outcome = report.outcome
            if before != (now := (pod.key, outcome, report.granted)):
                self._logged[uid] = now
                level = logging.WARNING if outcome.state in (State.DEGRADED, State.REJECTED) else logging.INFO
                why = f" ({outcome.reason}): {outcome.message}" if outcome.reason else ""
                log.log(
                    level, "%s: %s%s%s", pod.key, outcome.state, why, f" [{report.granted}]" if report.granted else ""
                )
