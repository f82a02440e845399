"""The network hook: which pods to look at and when, behind the hook interface."""

import logging
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from cachelet.control.cgroups import Cgroups
from cachelet.control.pacing import Backoff, Budget
from cachelet.hooks.interface import Hook, Report, Update
from cachelet.network import demand, marks
from cachelet.network.demand import Demand, Grant
from cachelet.network.discovery import marked_tags
from cachelet.network.rtnetlink import Channel
from cachelet.outcome import UNMANAGED, Note, Reason, State
from cachelet.pod import Pod
from cachelet.policy import annotations, koordinator, network
from cachelet.policy.config import Config
from cachelet.service.loop import EventLoop

if TYPE_CHECKING:
    from cachelet.network.pod_shaper import PodShaper

log = logging.getLogger(__name__)

_LOOKS_A_SECOND, _LOOKS_AT_ONCE = 10, 50  # after events: a pod can cause any number, and so can a rival tool
_PASSING = (Reason.KERNEL_ERROR, Reason.NO_CGROUP, Reason.INTERNAL_ERROR)
_PLAIN_TREE = Note(
    Reason.HOST_NETWORK, "the pods of a plain cgroup tree are on the host's network, which is left alone"
)
_LEFTOVERS = "/leftovers"  # a key for back-off that is no pod's uid


@dataclass(slots=True)
class _Entry:
    pod: Pod
    tag: str
    inherited: bool  # it ran before this agent knew of it
    unread: bool  # an earlier agent's limits are on its link, and are yet to be read
    demand: Demand = demand.NOTHING
    valid: Grant | None = None  # the last one for annotations that were not mistyped
    valid_pod: Pod | None = None  # with those annotations, unless only their limits were found
    report: Report | None = None
    details: Mapping[str, object] = field(default_factory=dict)


class NetworkHook(Hook):
    name = demand.HOOK
    reads = (network.ANNOTATION, annotations.CLASS, koordinator.QOS_LABEL)

    def __init__(self, cgroups: Cgroups) -> None:
        self._cgroups = cgroups
        self._terms = Update(Config())
        self._entries: dict[str, _Entry] = {}
        self._marked: set[str] = set()  # the tags that may have something in the kernel
        self._dirty: dict[str, None] = {}  # in order
        self._suspects: dict[str, None] = {}
        self._repairs = self._wakeups = 0
        self._problem = ""

    def start(self, loop: EventLoop, changed: Callable[[str], None]) -> None:
        self._loop, self._changed = loop, changed
        self._backoff = Backoff(loop, self._retry)
        self._budget = Budget(loop, _LOOKS_A_SECOND, _LOOKS_AT_ONCE)
        self._plain = self._cgroups.is_plain_tree()
        self._marked = self._survey()
        if self._marked:
            self._remove_leftovers_soon()

    def _survey(self) -> set[str]:
        if self._plain:
            return set()
        try:
            channel = self._channel
        except OSError:  # netlink is forbidden to us, which concerns only the pods that have limits
            return set()
        return marked_tags(channel)

    @cached_property
    def _channel(self) -> Channel:
        return Channel()

    @cached_property
    def _keeper(self) -> "PodShaper":
        from cachelet.network.pod_shaper import PodShaper  # and with it pyroute2

        return PodShaper(self._channel, self._cgroups, self._loop, self._suspect)

    @property
    def _enabled(self) -> bool:
        return self.name not in self._terms.config.disabled_hooks

    def apply(self, update: Update) -> None:
        before = self._terms
        self._terms = Update(update.config, complete=update.complete, config_pending=update.config_pending)
        for uid, pod in update.pods.items():
            self._note(uid, pod, uid in update.urgent)
        everything = (before.config, before.config_pending) != (update.config, update.config_pending)
        for uid in list(self._entries if everything else update.pods):
            if entry := self._entries.get(uid):
                entry.demand = demand.demand_of(entry.pod, update.config)
                if uid in update.urgent or not (entry.demand.limits or entry.tag in self._marked):
                    self._converge(entry)
                else:
                    self._look_soon(uid)
        if self._marked and before != self._terms:
            self._remove_leftovers_soon()

    def _note(self, uid: str, pod: Pod | None, urgent: bool) -> None:
        entry = self._entries.get(uid)
        if pod and entry:
            entry.pod = pod
        elif pod:
            marked = (tag := marks.tag_of(uid)) in self._marked
            self._entries[uid] = _Entry(pod, tag, inherited=marked or (pod.started and not urgent), unread=marked)
        else:
            self._entries.pop(uid, None)
            self._backoff.clear(uid)
            if (tag := marks.tag_of(uid)) in self._marked:
                self._loop.in_background(("release", uid), self._release_gone(tag, uid))
            self._changed(uid)

    def _look_soon(self, uid: str) -> None:
        self._dirty[uid] = None
        self._loop.in_background("dirty", self._work_off())

    def _work_off(self) -> Iterator[object]:
        while self._dirty:
            uid = next(iter(self._dirty))
            del self._dirty[uid]
            if entry := self._entries.get(uid):
                self._converge(entry)
            yield None

    def _suspect(self, uid: str) -> None:
        self._suspects[uid] = None
        self._loop.later("suspects", 0, self._check_a_suspect)

    def _check_a_suspect(self) -> None:
        if self._suspects and not self._budget.delay():
            self._budget.spend()
            self._wakeups += 1
            uid = next(iter(self._suspects))
            del self._suspects[uid]
            if entry := self._entries.get(uid):
                self._converge(entry, repair=True)
        if self._suspects:
            self._loop.later("suspects", self._budget.delay(), self._check_a_suspect)

    def _retry(self) -> None:
        for key in self._backoff.failing():
            if self._backoff.must_wait(key):
                continue
            if key == _LEFTOVERS:
                self._remove_leftovers_soon()
            else:
                self._look_soon(key)

    def _converge(self, entry: _Entry, repair: bool = False) -> None:
        pod = entry.pod
        repair = repair and pod.uid not in self._dirty
        self._dirty.pop(pod.uid, None)
        try:
            report, details = self._enforce(entry, self._grant(entry), repair)
        except Exception as error:  # a pod without a report would have the other hooks' word withheld too
            failure = _explain(error)
            if failure.reason is Reason.INTERNAL_ERROR and not self._backoff.message(pod.uid):
                log.exception("%s: the network hook failed", pod.key)
            self._backoff.failed(pod.uid, f"{pod.key}: {failure.message}")
            notes = filter(None, (entry.demand.rejection, failure))
            report, details = Report(UNMANAGED.noting(notes), pod=pod), entry.details
        entry.details = details
        if report != entry.report:
            entry.report = report
            self._changed(pod.uid)

    def _grant(self, entry: _Entry) -> Grant:
        wanted, pending = entry.demand, self._terms.config_pending
        if entry.unread:
            limits = self._keeper.limits_of(entry.tag)
            # With just the limits of an unannotated pod, it may have been mistyped from the start.
            if limits is not None and not (wanted.mistyped and limits == wanted.limits and not entry.pod.provisional):
                entry.valid = demand.found(limits)
            entry.unread = False
        if entry.inherited and (pending or (entry.pod.provisional and self._enabled)):
            return demand.hold(wanted, entry.valid, entry.pod.provisional, pending)
        if not self._enabled:
            entry.valid_pod = entry.valid = None
            return demand.UNLIMITED
        if not wanted.mistyped:
            entry.valid_pod, entry.valid = entry.pod, demand.grant(wanted, None)
            return entry.valid
        if entry.valid_pod:  # its class may have been changed or deleted since
            entry.valid = demand.grant(demand.demand_of(entry.valid_pod, self._terms.config), None)
        return demand.grant(wanted, entry.valid)

    def _enforce(self, entry: _Entry, grant: Grant, repair: bool) -> tuple[Report, Mapping[str, object]]:
        pod = entry.pod
        if not grant.limits:
            if entry.tag in self._marked:
                self._release(entry.tag, pod.uid)
            self._backoff.clear(pod.uid)
            return Report(grant.outcome, grant.applied and grant.outcome is not UNMANAGED, pod=pod), {}
        if self._plain:
            return Report(grant.outcome.noting([_PLAIN_TREE]), pod=pod), {}
        self._marked.add(entry.tag)
        result = self._keeper.apply(pod, grant.limits)
        self._repairs += repair and result.wrote
        if result.retry:
            self._backoff.failed(pod.uid)
        else:
            self._backoff.clear(pod.uid)
        in_force = grant.applied and bool(result.limits) and not result.notes
        details = {
            **{direction: rate * 8 for direction, rate in result.limits.by_direction().items()},
            "links": list(result.veths),
            "ifb": result.ifb,
        }
        return Report(grant.outcome.noting(result.notes), in_force, str(result.limits), pod), {"network": details}

    def _release(self, tag: str, uid: str = "") -> None:
        self._keeper.release(tag, uid)
        self._marked.discard(tag)

    def _release_gone(self, tag: str, uid: str) -> Iterator[object]:
        if uid not in self._entries:  # it may be back, in a new sandbox
            try:
                self._release(tag, uid)
            except OSError as error:
                self._cannot_remove(error)
        yield from ()

    def _remove_leftovers_soon(self) -> None:
        self._loop.in_background((_LEFTOVERS, self._terms.complete, self._enabled), self._remove_leftovers())

    def _remove_leftovers(self) -> Iterator[object]:
        """Until every pod is known, only a device whose pod's link has gone is surely left over."""
        for tag in self._marked - {entry.tag for entry in self._entries.values()}:
            if any(entry.tag == tag for entry in self._entries.values()):
                continue
            off = not self._enabled and not self._terms.config_pending
            try:
                if self._terms.complete or off or not self._keeper.has_links(tag):
                    self._release(tag)
            except OSError as error:
                self._cannot_remove(error)
                return
            yield None
        self._problem = ""
        self._backoff.clear(_LEFTOVERS)

    def _cannot_remove(self, error: OSError) -> None:
        self._problem = f"cannot remove the network limits of pods that are gone: {error.strerror}"
        self._backoff.failed(_LEFTOVERS, self._problem)

    def sweep(self) -> Iterator[object]:
        self._marked |= self._survey()
        for uid in list(self._entries):
            if (entry := self._entries.get(uid)) and entry.tag in self._marked:
                self._converge(entry, repair=True)
                yield None
        yield from self._remove_leftovers()

    def close(self) -> None:
        for name in ("_keeper", "_channel"):
            if opened := vars(self).pop(name, None):
                opened.close()

    def report(self, uid: str) -> Report | None:
        entry = self._entries.get(uid)
        return entry.report if entry else None

    def ignores(self, pod: Pod) -> bool:
        entry = self._entries.get(pod.uid)
        if not entry or entry.demand.limits or entry.demand.annotated or entry.tag in self._marked:
            return False
        return _asking_part(entry.pod) == _asking_part(pod)

    def objection(self, uid: str) -> str | None:
        entry = self._entries.get(uid)
        if not entry or not entry.report or not entry.demand.annotated:
            return None
        notes = [n for n in entry.report.outcome.notes if n.state is not State.APPLIED and n.reason not in _PASSING]
        return f"{notes[0].reason}: {'. '.join(note.message for note in notes)}" if notes else None

    def describe(self) -> Mapping[str, object]:
        keeper = vars(self).get("_keeper")
        counters = {"writes": keeper.writes if keeper else 0, "repairs": self._repairs, "wakeups": self._wakeups}
        return {"network": {"enabled": self._enabled, **counters}, "problems": [self._problem] if self._problem else []}

    def describe_pod(self, uid: str) -> Mapping[str, object]:
        entry = self._entries.get(uid)
        return entry.details if entry else {}


def _asking_part(pod: Pod) -> object:
    return pod.namespace, pod.labels, pod.annotations, pod.qos


def _explain(error: Exception) -> Note:
    if not isinstance(error, OSError):
        return Note(Reason.INTERNAL_ERROR, f"the network hook failed: {error!r}")
    hint = "; the agent needs CAP_NET_ADMIN and CAP_SYS_PTRACE" if isinstance(error, PermissionError) else ""
    return Note(Reason.KERNEL_ERROR, f"cannot set its network limits: {error.strerror}{hint}")
