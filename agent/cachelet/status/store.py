"""The latest of all that the agent knows, as one NodeStatus.

Sources, hooks and the monitor each write their own part. Every view reads the result, and nothing else.
"""

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from cachelet.api.config import Mode
from cachelet.api.guard import GuardStatus
from cachelet.api.pod import PodStatus
from cachelet.api.status import (
    ConfigStatus,
    KubernetesStatus,
    NetworkStatus,
    NodeStatus,
    SourceStatus,
)
from cachelet.outcome import UNMANAGED, Note, Reason, State, combine
from cachelet.pod import Pod, Source
from cachelet.status.counts import Counts
from cachelet.status.pod import with_outcome
from cachelet.status.report import Report
from cachelet.status.would import merge_would

NODE = ""
"""What a listener is given, in place of a pod's uid, when something about the node has changed."""

# The parts of the agent that other modules look for in `problems_by_part`.
RESCTRL, CONFIG, MONITOR = "resctrl", "config", "monitor"

_LATE = (
    "placement is late: without NRI a container runs for a moment before it is confined; "
    "turn NRI on in the container runtime"
)


class AgentIdentity(NamedTuple):
    """The part of the status that is fixed when the agent starts."""

    version: str = ""
    simulated: str = ""
    resctrl_root: str = ""
    cgroup_root: str = ""
    node_name: str = ""  # empty if the API server is not a source


class LimitVerdict(NamedTuple):
    """Whether one bandwidth limit holds."""

    pods: tuple[str, ...]  # the uids of the pods under it
    problem: str  # empty while it holds


class StatusStore:
    """Safe from any thread."""

    def __init__(self, hooks: Sequence[str], identity: AgentIdentity | None = None) -> None:
        self.counts = Counts()
        self._identity = identity or AgentIdentity()
        self._lock = threading.RLock()
        self._listeners: list[Callable[[str], object]] = []
        # What was written about pods, by uid, and the status that follows from it.
        self._pods: dict[str, Pod] = {}
        self._reports: dict[str, dict[str, Report]] = {hook: {} for hook in hooks}
        self._failures: dict[str, dict[str, str]] = {hook: {} for hook in hooks}
        self._overdue: Counter[str] = Counter()
        self._limit_problems: dict[str, str] = {}
        self._statuses: dict[str, PodStatus] = {}
        # What was written about the node.
        self._resctrl, self._network, self._config = NodeStatus(), NetworkStatus(), ConfigStatus()
        self._sources: dict[str, SourceStatus] = {}
        self._complete = False
        self.guard: GuardStatus | None = None
        self._problems: dict[str, tuple[str, ...]] = {}

    def subscribe(self, listener: Callable[[str], object]) -> None:
        """A reader calls this in its constructor. The listener gets a uid, or NODE, and must not block."""
        self._listeners.append(listener)

    def pod(self, uid: str) -> PodStatus | None:
        """None until every hook has reported on the pod, and once it is gone."""
        return self._statuses.get(uid)

    def report(self, hook: str, uid: str) -> Report | None:
        return self._reports[hook].get(uid)

    def objection(self, uid: str) -> str:
        """Why the pod's own annotations cannot be met in full; empty if they can."""
        reports = (self.report(hook, uid) for hook in self._reports)
        return next((report.objection for report in reports if report and report.objection), "")

    def is_stopped(self, uid: str) -> bool:
        """Whether the pod is between two sandboxes, or has just finished."""
        pod = self._pods.get(uid)
        return pod is not None and pod.stopped

    def placement_is_late(self) -> bool:
        """Only NRI tells of a container before it runs. The proxy's hook comes just after."""
        nri = self._sources.get(Source.NRI)
        return not (nri and nri.connected)

    def node(self, with_pods: bool = True) -> NodeStatus:
        with self._lock:
            identity, problems = self._identity, self._all_problems()
            placement = "Late" if self.placement_is_late() else "AtStart"
            pods, pending = self._pods_by_name() if with_pods else ({}, ())
            return replace(
                self._resctrl,
                version=identity.version,
                simulated=identity.simulated,
                resctrl_root=identity.resctrl_root,
                cgroup_root=identity.cgroup_root,
                kubernetes=KubernetesStatus(identity.node_name, placement) if identity.node_name else UNSET,
                complete=self._complete,
                sources=dict(self._sources),
                config=self._config,
                counters=self.counts.snapshot(),
                network=self._network,
                guard=self.guard or UNSET,
                problems=tuple(line for lines in problems.values() for line in lines),
                problems_by_part=problems,
                pods=pods,
                pending=pending,
            )

    def set_pod(self, uid: str, pod: Pod | None) -> None:
        """The pod as its sources have it now; None if it is gone."""
        with self._lock:
            if pod:
                self._pods[uid] = pod
            else:
                self._pods.pop(uid, None)
            self._refresh(uid)

    def set_report(self, hook: str, uid: str, report: Report | None) -> None:
        with self._lock:
            if report:
                self._reports[hook][uid] = report
            else:
                self._reports[hook].pop(uid, None)
            self._refresh(uid)

    def set_hook_failure(self, hook: str, uids: Iterable[str], message: str) -> None:
        """The pods that a hook has failed to deal with. An empty message ends the failure."""
        with self._lock:
            before, self._failures[hook] = self._failures[hook], dict.fromkeys(uids, message)
            for uid in before | self._failures[hook]:
                self._refresh(uid)
            self.set_problems(f"{hook} hook", [message])

    def count_overdue(self, uid: str, change: int) -> None:
        """Count the hooks that have yet to deal with a container that started anyway at the deadline."""
        with self._lock:
            self._overdue += {uid: change}  # This drops a count of 0.
            self._refresh(uid)

    def set_limit_verdicts(self, verdicts: Sequence[LimitVerdict]) -> None:
        with self._lock:
            before = self._limit_problems
            # A pod with parts is under several limits, and one that does not hold counts for the whole.
            breaches_last = sorted(verdicts, key=lambda verdict: bool(verdict.problem))
            self._limit_problems = {uid: verdict.problem for verdict in breaches_last for uid in verdict.pods}
            for uid in {uid for uid, _ in before.items() ^ self._limit_problems.items()}:
                self._refresh(uid)
            self.set_problems(MONITOR, (verdict.problem for verdict in verdicts))

    def set_resctrl(self, part: NodeStatus) -> None:
        """The fields that the resctrl hook knows."""
        with self._lock:
            if part != self._resctrl:
                self._resctrl = part
                self._notify(NODE)

    def set_guard(self, guard: GuardStatus | None) -> None:
        """Its figures change every second, so listeners hear only of a new mode or phase."""
        with self._lock:
            before, self.guard = self.guard, guard
            if not (before and guard) or (before.mode, before.phase) != (guard.mode, guard.phase):
                self._notify(NODE)

    def set_network(self, network: NetworkStatus) -> None:
        self._network = network

    def set_config(self, config: ConfigStatus) -> None:
        with self._lock:
            self._config = config
            self._notify(NODE)

    def set_source(self, source: Source, status: SourceStatus) -> None:
        with self._lock:
            self._sources[source.value] = status
            self._notify(NODE)

    def set_complete(self) -> None:
        self._complete = True

    def set_problems(self, part: str, lines: Iterable[str]) -> None:
        """Replace what one part of the agent has found wrong. Empty lines are dropped."""
        with self._lock:
            self._problems[part] = tuple(filter(None, lines))

    def _refresh(self, uid: str) -> None:
        pod = self._pods.get(uid)
        status = self._merge(pod) if pod else None
        if status == self._statuses.get(uid):
            return
        if status:
            self._statuses[uid] = status
        else:
            del self._statuses[uid]
        self._notify(uid)

    def _merge(self, pod: Pod) -> PodStatus | None:
        """A pod's state is the most severe of its hooks' states, and it has all their notes."""
        reports = []
        for hook in self._reports:
            report = self.report(hook, pod.uid)
            if failure := self._failures[hook].get(pod.uid):
                state = State.OBSERVED if self._resctrl.mode == Mode.OBSERVE else State.DEGRADED
                outcome = UNMANAGED.noting([Note(Reason.INTERNAL_ERROR, failure, state)])
                report = Report(outcome, pod=pod, resctrl=report.resctrl if report else None)
            if report is None:
                return None
            reports.append(report)
        managed = [report for report in reports if report.outcome.state is not State.UNMANAGED]
        limit_problem = self._limit_problems.get(pod.uid)
        status = replace(
            next((report.resctrl for report in reports if report.resctrl), PodStatus()),
            uid=pod.uid,
            namespace=pod.namespace,
            name=pod.name,
            network=next((report.network for report in reports if report.network), UNSET),
            in_force=bool(managed) and all(report.in_force for report in managed),
            up_to_date=all(report.pod == pod for report in reports),
            overdue=pod.uid in self._overdue,
            limit_holding=UNSET if limit_problem is None else not limit_problem,
            problems=(limit_problem,) if limit_problem else (),
            would=merge_would(reports) if any(report.would for report in managed) else UNSET,
        )
        granted = " ".join(report.granted for report in managed if report.granted)
        return with_outcome(status, combine(report.outcome for report in reports), granted)

    def _pods_by_name(self) -> tuple[dict[str, PodStatus], tuple[str, ...]]:
        """A StatefulSet's new pod can come before the old one of that name has gone. The new one gets the name."""
        named: dict[str, PodStatus] = {}
        pending = []
        for pod in sorted(self._pods.values(), key=lambda pod: -pod.created):
            if status := self._statuses.get(pod.uid):
                named[f"{pod.key}@{pod.uid}" if pod.key in named else pod.key] = status
            else:
                pending.append(pod.key)
        return dict(sorted(named.items())), tuple(sorted(pending))

    def _all_problems(self) -> dict[str, tuple[str, ...]]:
        refused = self._config.error and f"the new config is refused, and the old one stays: {self._config.error}"
        problems = {
            RESCTRL: self._resctrl.problems,
            CONFIG: (refused,) if refused else (),
            **self._problems,
            "placement": (_LATE,) if self._identity.node_name and self.placement_is_late() else (),
        }
        return {part: lines for part, lines in problems.items() if lines}

    def _notify(self, uid: str) -> None:
        for listener in self._listeners:
            listener(uid)
