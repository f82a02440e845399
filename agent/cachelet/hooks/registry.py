"""One record of each pod, from sources that may all report it and need not agree."""

import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime

from cachelet.hooks import containers
from cachelet.pod import Pod, Source
from cachelet.policy import limits

Changes = dict[str, Pod | None]

_FIRST_SEEN = "kubernetes.io/config.seen"
_FILLED = ("cgroup_parent", "network_namespace", "started")


@dataclass(slots=True)
class _Entry:
    first_seen: float
    runtimes: set[Source] = field(default_factory=set)  # those that say that it has a live sandbox
    from_runtime: Pod | None = None
    from_api: Pod | None = None  # This is kept while the pod runs, so that an edit outlives its object.
    in_api: bool = False
    stopped: bool = False  # The runtime says so, and the API server does not know yet.
    merged: Pod | None = None


class Registry:
    """Each method returns the pods whose record changed. The caller holds a lock."""

    def __init__(self, reads: tuple[str, ...], expect_api: bool) -> None:
        self._reads = reads
        self._awaiting_api = expect_api
        self._entries: dict[str, _Entry] = {}
        self.complete = False

    def get(self, uid: str) -> Pod | None:
        entry = self._entries.get(uid)
        return entry.merged if entry else None

    def reported_only_by(self, source: Source) -> list[Pod]:
        return [e.merged for e in self._entries.values() if e.merged and e.runtimes == {source} and not e.in_api]

    def report(self, source: Source, pod: Pod) -> Changes:
        entry = self._entries.get(pod.uid) or self._entries.setdefault(pod.uid, _Entry(_first_seen(pod)))
        pod = limits.enforce(limits.stripped(pod, self._reads), self._reads)
        if source is Source.API:
            entry.from_api, entry.in_api = pod, True
        else:
            if entry.from_runtime and entry.from_runtime.containers:
                pod = replace(pod, containers=containers.updated(entry.from_runtime.containers, pod.containers))
            entry.from_runtime, entry.stopped = _filled(pod, entry.from_runtime), False
            entry.runtimes.add(source)
        return self._merge(pod.uid)

    def remove(self, source: Source, uid: str) -> Changes:
        entry = self._entries.get(uid)
        if entry is None:
            return {uid: None}  # A hook may have found it on the node.
        if source is Source.API:
            entry.in_api = False
        elif source in entry.runtimes or not entry.runtimes:
            entry.runtimes, entry.from_runtime, entry.stopped = set(), None, True
        return self._merge(uid)

    def replace_all(self, source: Source, pods: Iterable[Pod]) -> Changes:
        listed = {pod.uid: pod for pod in pods}
        changes: Changes = {}
        for uid, entry in list(self._entries.items()):
            if uid not in listed and (entry.in_api if source is Source.API else source in entry.runtimes):
                changes |= self.remove(source, uid)
        for pod in listed.values():
            changes |= self.report(source, pod)
        if source is Source.API:
            self._awaiting_api = False
            for uid in list(self._entries):
                changes |= self._merge(uid)
        else:
            self.complete = True
        return changes

    def _merge(self, uid: str) -> Changes:
        entry = self._entries[uid]
        # The runtime keeps the annotations that a pod was created with, so the API's copy wins.
        known = entry.in_api or entry.from_runtime is not None
        best = (entry.from_api or entry.from_runtime) if known and not entry.stopped else None
        merged = best and _filled(best, entry.from_runtime)
        if merged:
            merged = replace(
                merged,
                qos=merged.qos or _qos_of(merged.cgroup_parent),
                created=merged.created or entry.first_seen,
                provisional=self._awaiting_api and entry.from_api is None,
                containers=containers.merged(entry.from_api, entry.from_runtime),
            )
        if not known:
            del self._entries[uid]
        if merged == entry.merged:
            return {}
        entry.merged = merged
        return {uid: merged}


def _filled(pod: Pod, other: Pod | None) -> Pod:
    """`pod`, with the fields that it leaves empty taken from another report of it."""
    if other is None or other is pod:
        return pod
    lacking = {name: getattr(other, name) for name in _FILLED if getattr(other, name) and not getattr(pod, name)}
    return replace(pod, **lacking) if lacking else pod


def _qos_of(cgroup_parent: str) -> str:
    for name in ("Burstable", "BestEffort"):
        if name.lower() in cgroup_parent:
            return name
    return "Guaranteed" if cgroup_parent else ""


def _first_seen(pod: Pod) -> float:
    """kubelet's stamp keeps the order of waiting pods across our restarts."""
    with suppress(KeyError, ValueError, OverflowError):
        return datetime.fromisoformat(pod.annotations[_FIRST_SEEN]).timestamp()
    return time.time()
