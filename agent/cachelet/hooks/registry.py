"""One record of each pod, from sources that may all report it and need not agree."""

import logging
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime

from cachelet.hooks import containers
from cachelet.hooks.bindings import Bindings
from cachelet.hooks.ending import EndingPod
from cachelet.pod import FIRST_SEEN, Pod, Source
from cachelet.policy import limits
from cachelet.policy.throttle import Throttle

log = logging.getLogger(__name__)

Changes = dict[str, Pod | None]

# Pods that the API server has do not count, or a tenant could use them to keep a runtime's pods out.
MAX_RUNTIME_PODS = 4096

_FILLED = ("qos", "cgroup_parent", "network_namespace", "started")


@dataclass(slots=True)
class _Entry:
    first_seen: float
    runtimes: set[Source] = field(default_factory=set)  # those that say that it has a live sandbox
    from_runtime: Pod | None = None
    from_api: Pod | None = None  # This is kept while the pod runs, so that an edit outlives its object.
    in_api: bool = False
    from_kubelet: bool = False
    ending: EndingPod | None = None  # The pod stays until `settle` is told that the kernel agrees.
    merged: Pod | None = None


class Registry:
    """Each method returns the pods whose record changed. The caller holds a lock."""

    def __init__(self, reads: tuple[str, ...], expect_api: bool) -> None:
        self._reads = reads
        self._awaiting_api = expect_api
        self._entries: dict[str, _Entry] = {}
        self._full = False
        self.complete = False
        self.bindings = Bindings()

    @property
    def awaits_api(self) -> bool:
        return self._awaiting_api

    def set_throttles(self, throttles: Sequence[Throttle]) -> Changes:
        self.bindings.set_throttles(throttles)
        return {uid: entry.merged for uid, entry in self._entries.items() if entry.merged and self._bind(uid, entry)}

    def has_api_report(self, uid: str) -> bool:
        return uid in self._entries and self._entries[uid].from_api is not None

    def get(self, uid: str) -> Pod | None:
        entry = self._entries.get(uid)
        return entry.merged if entry else None

    def reported_only_by(self, source: Source) -> list[Pod]:
        return [e.merged for e in self._entries.values() if e.merged and e.runtimes == {source} and not e.in_api]

    def keep_found(self, uids: Iterable[str]) -> None:
        """Adds to `ending` those of the pods that were found on the node which no source has reported."""
        for uid in set(uids) - self._entries.keys():
            self._entries[uid] = _Entry(time.time())
            self._doubt(uid)

    def why_ignored(self, pod: Pod) -> str:
        """Why a pod that was just reported has no record, if it has annotations that we read."""
        if self._full and pod.uid not in self._entries and any(key.startswith(self._reads) for key in pod.annotations):
            return f"its annotations cannot be applied, as the agent has reached its limit of {MAX_RUNTIME_PODS} pods"
        return ""

    def has_unreported(self) -> bool:
        return any(entry.merged is None for entry in self._entries.values())

    def report(self, source: Source, pod: Pod) -> Changes:
        if not self._admits(source, pod.uid):
            return {}
        entry = self._entries.get(pod.uid) or self._entries.setdefault(pod.uid, _Entry(_first_seen(pod)))
        entry.from_kubelet |= source is not Source.API and is_from_kubelet(pod)
        pod = limits.enforce(limits.stripped(limits.with_all_labels(pod), self._reads), self._reads)
        if source is Source.API:
            entry.from_api, entry.in_api = pod, True
            if entry.ending:
                self._doubt(pod.uid)
        else:
            if entry.from_runtime and entry.from_runtime.containers:
                pod = replace(pod, containers=containers.updated(entry.from_runtime.containers, pod.containers))
            entry.from_runtime, entry.ending = _filled(pod, entry.from_runtime), None
            entry.runtimes.add(source)
        return self._merge(pod.uid)

    def remove(self, source: Source, uid: str) -> None:
        """The source no longer has the pod. That changes no record, but may add the pod to `ending`."""
        if not self._admits(source, uid):
            return
        # A pod that no source has reported gets an entry too, as a hook may have found it on the node.
        entry = self._entries.get(uid) or self._entries.setdefault(uid, _Entry(time.time()))
        if source is Source.API:
            entry.in_api = False
        # The proxy's calls can be lost, so any source overrules it. NRI reports the end of every pod that it has.
        entry.runtimes -= {source, Source.GRPC}
        if not entry.runtimes:
            self._doubt(uid)

    def ending(self, uids: Iterable[str] | None = None) -> list[EndingPod]:
        """The pods that the kernel must be asked about: those among `uids`, or else all."""
        entries = self._entries.values() if uids is None else map(self._entries.get, uids)
        return [entry.ending for entry in entries if entry and entry.ending]

    def settle(self, asked: EndingPod, present: EndingPod | None) -> Changes:
        """Takes the kernel's answer about one of `ending`, unless a source has spoken of the pod in the meantime."""
        entry = self._entries.get(asked.uid)
        if entry is None or entry.ending is not asked:
            return {}
        if present:
            entry.ending = present
            return self._merge(asked.uid) if present.empty != asked.empty else {}
        del self._entries[asked.uid]
        self.bindings.update(asked.uid, ())
        return {asked.uid: None}

    def replace_all(self, source: Source, pods: Iterable[Pod], idle: Iterable[Pod] = ()) -> Changes:
        """`idle` pods are recorded as if the source had reported them and then their stop."""
        listed = {pod.uid: pod for pod in pods}
        changes: Changes = {}
        for pod in idle:
            changes |= self.report(source, pod)
        for uid, entry in list(self._entries.items()):
            if uid not in listed and (entry.in_api if source is Source.API else source in entry.runtimes):
                self.remove(source, uid)
        for pod in listed.values():
            changes |= self.report(source, pod)
        if source is Source.API:
            self._awaiting_api = False
            for uid in list(self._entries):
                changes |= self._merge(uid)
        else:
            self.complete = True
        return changes

    def _admits(self, source: Source, uid: str) -> bool:
        if source is Source.API or uid in self._entries:
            return True
        was_full, entries = self._full, self._entries.values()
        self._full = len(entries) >= MAX_RUNTIME_PODS and sum(not e.in_api for e in entries) >= MAX_RUNTIME_PODS
        if self._full and not was_full:
            log.warning("%s: ignoring new pods, as the limit of %d pods is reached", source, MAX_RUNTIME_PODS)
        return not self._full

    def _doubt(self, uid: str) -> None:
        entry = self._entries[uid]
        deleted = entry.from_api is not None and not entry.in_api
        entry.ending = replace(
            entry.ending or EndingPod(uid),
            cgroup_parent=entry.merged.cgroup_parent if entry.merged else "",
            in_api=entry.in_api,
            kept_by_kubelet=entry.from_kubelet and not deleted,
        )

    def _merge(self, uid: str) -> Changes:
        entry = self._entries[uid]
        # The runtime keeps the annotations that a pod was created with, so the API's copy wins.
        best = entry.from_api or entry.from_runtime
        merged = best and _filled(best, entry.from_runtime)
        if merged:
            merged = replace(
                merged,
                qos=merged.qos or qos_of(merged.cgroup_parent),
                created=merged.created or entry.first_seen,
                stopped=entry.ending is not None and entry.ending.empty,
                provisional=self._awaiting_api and entry.from_api is None,
                containers=containers.merged(entry.from_api, entry.from_runtime),
            )
        before, entry.merged = entry.merged, merged
        if merged and self._bind(uid, entry):
            return {uid: merged}
        return {} if merged == before else {uid: merged}

    def _bind(self, uid: str, entry: _Entry) -> bool:
        return self.bindings.update(uid, [pod for pod in (entry.merged, entry.from_runtime) if pod])


def is_from_kubelet(pod: Pod) -> bool:
    """kubelet stamps every pod that it gives to a runtime. Other clients of CRI, such as crictl, do not."""
    return FIRST_SEEN in pod.annotations


def _filled(pod: Pod, other: Pod | None) -> Pod:
    """`pod`, with the fields that it leaves empty taken from another report of it."""
    if other is None or other is pod:
        return pod
    lacking = {name: getattr(other, name) for name in _FILLED if getattr(other, name) and not getattr(pod, name)}
    return replace(pod, **lacking) if lacking else pod


def qos_of(cgroup_parent: str) -> str:
    for name in ("Burstable", "BestEffort"):
        if name.lower() in cgroup_parent:
            return name
    return "Guaranteed" if cgroup_parent else ""


def _first_seen(pod: Pod) -> float:
    """kubelet's stamp keeps the order of waiting pods across our restarts."""
    with suppress(KeyError, ValueError, OverflowError):
        return datetime.fromisoformat(pod.annotations[FIRST_SEEN]).timestamp()
    return time.time()
