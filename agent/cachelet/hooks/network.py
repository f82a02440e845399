"""The network hook: which pods' links to look at, and when."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from cachelet.api.status import NetworkStatus
from cachelet.control.cgroups import Cgroups
from cachelet.files import describe, raise_if_shortage
from cachelet.hooks.interface import Update
from cachelet.network import marks, throttled
from cachelet.network.discovery import marked_tags
from cachelet.network.history import PodHistory
from cachelet.network.request import HOOK, Grant, NetworkRequest, request_of
from cachelet.network.rtnetlink import Channel
from cachelet.outcome import OBSERVED, UNMANAGED, Note, Reason, State
from cachelet.planner.observe import MODE_PENDING
from cachelet.pod import Pod
from cachelet.policy import annotations, network
from cachelet.policy.config import Config
from cachelet.policy.throttle import Throttle
from cachelet.service.loop import EventLoop
from cachelet.service.queue import Retry, WorkQueue
from cachelet.service.rate_limit import TokenBucket
from cachelet.status.pod import describe_network
from cachelet.status.report import Report
from cachelet.status.store import StatusStore

if TYPE_CHECKING:
    from cachelet.network.pod_shaper import PodShaper

_TRANSIENT = (Reason.KERNEL_ERROR, Reason.NO_CGROUP, Reason.INTERNAL_ERROR)
_FINE = (State.UNMANAGED, State.APPLIED)
_PLAIN_TREE = Note(
    Reason.HOST_NETWORK, "the pods of a plain cgroup tree are on the host's network, which is left alone"
)


@dataclass(slots=True)
class _Entry:
    pod: Pod
    tag: str
    history: PodHistory
    unread: bool  # An earlier agent's limits are on its links, and have yet to be read.
    request: NetworkRequest


class NetworkHook:
    name = HOOK
    reads: tuple[str, ...] = (network.ANNOTATION, *annotations.READ_PREFIXES)

    def __init__(self, loop: EventLoop, status: StatusStore, cgroups: Cgroups) -> None:
        self.loop, self._status, self._cgroups = loop, status, cgroups
        self._plain_tree = cgroups.is_plain_tree()
        self._node = Update(Config())
        self._reconfigured = False  # It stays set if `apply` fails, so that the retry looks at every pod too.
        self._entries: dict[str, _Entry] = {}
        self._marked: set[str] = set()  # the tags that may have something in the kernel
        self._ending: dict[str, str] = {}  # the uids of the pods among those that are known to be gone, by tag
        self._pods: WorkQueue[str] = WorkQueue(loop, self._process_pod)
        self._leftovers: WorkQueue[str] = WorkQueue(loop, self._remove_leftover)  # by tag
        # A pod can cause any number of link events, and so can another tool.
        self._event_rate = TokenBucket(loop.clock, per_second=10, burst=50)
        self._events: WorkQueue[str] = WorkQueue(loop, self._process_event, pause=self._event_rate.delay)
        self._repairs = self._wakeups = 0
        self._channel: Channel | None = None
        self._shaper: PodShaper | None = None

    def start(self) -> None:
        self._marked = self._find_marked()
        self._queue_leftovers()

    def apply(self, update: Update) -> None:
        before, self._node = self._node, replace(update, pods={}, pids={})
        self._reconfigured |= (before.config, before.config_pending) != (update.config, update.config_pending)
        self._reconfigured |= before.complete != update.complete
        lifted = self._reconfigured and self._lifts_all and self._lift_all()
        for uid, pod in update.pods.items():
            if pod:
                self._record(pod, uid in update.urgent)
            else:
                self._forget(uid)
        for uid in list(self._entries if self._reconfigured else update.pods):
            if entry := self._entries.get(uid):
                entry.request = request_of(entry.pod, update.config)
                if uid in update.urgent or not (entry.request.limits or entry.tag in self._marked):
                    self._pods.process_now(uid)
                else:
                    self._pods.add(uid)
                    if lifted and not entry.unread:  # Its turn may be many seconds away, and its limits are gone now.
                        self._publish(
                            entry, self._observed(throttled.tighten(self._grant(entry), self._throttles(uid)))
                        )
        if self._reconfigured:
            self._queue_leftovers()
        self._reconfigured = False
        self._publish_node()

    def sweep(self) -> Iterator[object]:
        self._marked |= self._find_marked()
        for uid in list(self._entries):
            if (entry := self._entries.get(uid)) and entry.tag in self._marked:
                self._repair(uid)
                yield None
        self._queue_leftovers()

    def check(self, config: Config) -> None:
        """Any config will do."""

    def close(self) -> None:
        for opened in (self._shaper, self._channel):
            if opened:
                opened.close()
        self._shaper = self._channel = None

    @property
    def _enabled(self) -> bool:
        return self.name not in self._node.config.disabled_hooks

    @property
    def _lifts_all(self) -> bool:
        return self._node.config.observing and not self._node.config.mode_pending

    def _lift_all(self) -> bool:
        """Returns whether limits were lifted. Each pod's own turn removes what is left, and reports a failure."""
        if self._marked:
            with suppress(OSError):
                self._open_shaper().lift_all()
                return True
        return False

    def _open_channel(self) -> Channel:
        self._channel = self._channel or Channel()
        return self._channel

    def _open_shaper(self) -> "PodShaper":
        """It imports pyroute2, whose 9 MiB a node without network limits never needs."""
        from cachelet.network.pod_shaper import PodShaper

        self._shaper = self._shaper or PodShaper(self._open_channel(), self._cgroups, self.loop, self._events.add)
        return self._shaper

    def _find_marked(self) -> set[str]:
        if self._plain_tree:
            return set()
        try:
            channel = self._open_channel()
        except OSError as error:  # netlink is forbidden to us, which concerns only the pods that have limits.
            raise_if_shortage(error)
            return set()
        return marked_tags(channel)

    def _record(self, pod: Pod, urgent: bool) -> None:
        if entry := self._entries.get(pod.uid):
            entry.pod = pod
            return
        marked = (tag := marks.tag_of(pod.uid)) in self._marked
        history = PodHistory(inherited=marked or (pod.started and not urgent))
        self._entries[pod.uid] = _Entry(pod, tag, history, unread=marked, request=NetworkRequest())
        self._ending.pop(tag, None)  # It may be back, in a new sandbox.
        self._leftovers.discard(tag)

    def _forget(self, uid: str) -> None:
        self._entries.pop(uid, None)
        self._pods.discard(uid)
        self._status.set_report(self.name, uid, None)
        if (tag := marks.tag_of(uid)) in self._marked:
            self._ending[tag] = uid
            self._leftovers.add(tag)

    def _process_event(self, uid: str) -> None:
        self._event_rate.spend()
        self._wakeups += 1
        self._repair(uid)

    def _repair(self, uid: str) -> None:
        """A write counts as a repair only if no change of the pod was waiting for it."""
        writes, was_waiting = self._writes(), uid in self._pods
        self._pods.process_now(uid)
        self._repairs += self._writes() > writes and not was_waiting
        self._publish_node()

    def _process_pod(self, uid: str) -> None:
        if (entry := self._entries.get(uid)) is None:
            return
        config = self._node.config
        # Limits that an earlier agent set stay until the mode is known.
        observing = config.observing and not (config.mode_pending and entry.tag in self._marked)
        try:
            own, throttles = self._grant(entry), self._throttles(uid)
            grant = throttled.tighten(own, throttles)
            report, retry = (self._observe(entry, grant), False) if observing else self._enforce(entry, grant)
        except Exception as error:  # Without a report from this hook, the pod would have no status at all.
            failure, before = _explain(error), self._status.report(self.name, uid)
            notes = (failure._replace(state=State.OBSERVED),) if observing else (entry.request.rejection, failure)
            outcome = UNMANAGED.noting(filter(None, notes))
            self._publish(entry, Report(outcome, network=before.network if before else None))
            if isinstance(error, OSError):
                raise Retry(f"{entry.pod.key}: {failure.message}") from error
            raise
        self._publish(entry, throttled.noting(report, own, throttles))
        if retry:
            raise Retry

    def _throttles(self, uid: str) -> tuple[Throttle, ...]:
        return self._node.throttles.get(uid, ()) if self._enabled else ()

    def _grant(self, entry: _Entry) -> Grant:
        if entry.unread:
            if (found := self._open_shaper().limits_of(entry.tag)) is not None:
                entry.history.adopt(found, entry.pod, entry.request)
            entry.unread = False
        return entry.history.advance(entry.pod, entry.request, self._node.config, self._node.config_pending)

    def _enforce(self, entry: _Entry, grant: Grant) -> tuple[Report, bool]:
        """Returns the report, and whether to try again."""
        if not grant.limits:
            if entry.tag in self._marked:
                self._release(entry.tag, entry.pod.uid)
            return Report(grant.outcome, grant.applied and grant.outcome != UNMANAGED), False
        if self._plain_tree:
            return Report(grant.outcome.noting([_PLAIN_TREE])), False
        self._marked.add(entry.tag)
        result = self._open_shaper().apply(entry.pod, grant.limits)
        report = Report(
            outcome=grant.outcome.noting(result.notes),
            in_force=grant.applied and bool(result.limits) and not result.notes,
            granted=str(result.limits),
            network=describe_network(result.limits, result.veths, result.ifb),
        )
        return report, result.retry

    def _observe(self, entry: _Entry, grant: Grant) -> Report:
        if entry.tag in self._marked:
            self._release(entry.tag, entry.pod.uid)
        return self._observed(grant)

    def _observed(self, grant: Grant) -> Report:
        if grant.outcome == UNMANAGED:
            return Report(UNMANAGED)
        network = describe_network(grant.limits) if grant.limits else None
        outcome = OBSERVED.noting([MODE_PENDING] if self._node.config.mode_pending else [])
        return Report(outcome, would=Report(grant.outcome, granted=str(grant.limits), network=network))

    def _release(self, tag: str, uid: str) -> None:
        self._open_shaper().release(tag, uid)
        self._marked.discard(tag)

    def _queue_leftovers(self) -> None:
        for tag in self._marked - {entry.tag for entry in self._entries.values()}:
            self._leftovers.add(tag)

    def _remove_leftover(self, tag: str) -> None:
        """Until every pod is known, only a device whose pod's link has gone is surely left over."""
        turned_off = self._lifts_all or (not self._enabled and not self._node.config_pending)
        try:
            if tag in self._ending or self._node.complete or turned_off or not self._open_shaper().has_links(tag):
                self._release(tag, self._ending.get(tag, ""))
                self._ending.pop(tag, None)
        except OSError as error:
            raise Retry(f"cannot remove the network limits of pods that are gone: {describe(error)}") from error
        finally:
            self.loop.later("publish", 0, self._publish_node)  # By then the queue has recorded the result.

    def _writes(self) -> int:
        return self._shaper.writes if self._shaper else 0

    def _publish(self, entry: _Entry, report: Report) -> None:
        notes = [n for n in report.outcome.notes if n.state not in _FINE and n.reason not in _TRANSIENT]
        objection = f"{notes[0].reason}: {'. '.join(note.message for note in notes)}" if notes else ""
        report = replace(report, pod=entry.pod, objection=objection if entry.request.annotated else "")
        self._status.set_report(self.name, entry.pod.uid, report)
        self._publish_node()

    def _publish_node(self) -> None:
        backoff = self._leftovers.backoff
        self._status.set_network(NetworkStatus(self._enabled, self._writes(), self._repairs, self._wakeups))
        self._status.set_problems(self.name, dict.fromkeys(map(backoff.message, backoff.failing())))


def _explain(error: Exception) -> Note:
    if not isinstance(error, OSError):
        return Note(Reason.INTERNAL_ERROR, f"the network hook failed: {error!r}")
    hint = "; the agent needs CAP_NET_ADMIN and CAP_SYS_PTRACE" if isinstance(error, PermissionError) else ""
    return Note(Reason.KERNEL_ERROR, f"cannot set its network limits: {describe(error)}{hint}")
