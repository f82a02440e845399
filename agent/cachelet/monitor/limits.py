"""Noticing a bandwidth limit that is set and does not hold. It reads only the groups that have a limit in bytes."""

import logging
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from cachelet.api.pod import MeasuredWorkload, PodStatus
from cachelet.api.status import NodeStatus
from cachelet.monitor.counters import Files, Quantity, Values, find_files, is_traffic, read_sample, unassigned
from cachelet.policy.units import format_rate
from cachelet.resctrl import names
from cachelet.resctrl.hardware import Unit
from cachelet.resctrl.port import Membership, Resctrl
from cachelet.resctrl.tree import path_of, unlabel
from cachelet.status.store import LimitVerdict

log = logging.getLogger(__name__)

INTERVAL = 5.0  # seconds between checks, at least
LONGEST_INTERVAL = 60.0
_READS_A_SECOND = 4  # This is the average while every limit holds, which keeps the agent near idle.
MARGIN = 1.25  # Hardware limits are approximate.
SAMPLES = 3  # This many samples must agree to change a verdict, as mba_MBps needs up to nine seconds to settle.

_CAUSES = {
    Unit.PERCENT: "this node throttles by a percentage, so bytes are an estimate; ask for less, or correct "
    "bandwidthCapacity",
    Unit.MIBPS: "under mba_MBps the kernel regulates only local traffic, and no core goes below the hardware's "
    "minimum; keep the pods on one NUMA node, or give them fewer cores",
    Unit.EIGHTHS: "the hardware is not enforcing it; check the firmware's settings, and whether this is a virtual "
    "machine",
}


class _Limit(NamedTuple):
    name: str  # a pod's, or a group's
    bytes_per_second: Mapping[int, int]  # by domain
    pods: Mapping[str, int]  # the id of each workload under it, and the generation of its monitoring group


@dataclass
class _History:
    limit: _Limit
    values: Values = field(default_factory=dict)
    at: float = 0.0
    above: deque[bool | None] = field(default_factory=lambda: deque(maxlen=SAMPLES))  # None: it could not be read
    problem: str | None = None  # empty while the limit holds; None while that is not known


class LimitWatch:
    def __init__(self, fs: Resctrl, clock: Callable[[], float]) -> None:
        self._fs, self._clock = fs, clock
        self._histories: dict[Membership, _History] = {}
        self.interval = INTERVAL  # until the next check

    def check(self, status: NodeStatus) -> list[LimitVerdict]:
        """Take one more sample of each limit. Returns a verdict on those that have enough."""
        histories, reads, bandwidth = {}, 0, status.hardware.bandwidth
        limits = dict(_limits(status))
        files = _bandwidth_files(find_files(self._fs)) if limits else {}
        for group, limit in limits.items():
            assert bandwidth
            history = self._histories.get(group)
            if history is None or history.limit.bytes_per_second != limit.bytes_per_second:
                history = _History(limit)
            limited = {channel: file for channel, file in files.items() if channel.domain in limit.bytes_per_second}
            (values, missing), now = read_sample(self._fs, limited, *group), self._clock()
            counted = not missing and len(limited) == len(limit.bytes_per_second) and self._is_whole(limited, group)
            if limit.pods == history.limit.pods:  # Otherwise the counters have jumped by a pod's whole history.
                rates = _rates(history.values, values, now - history.at)
                _judge(history, rates, counted and len(rates) == len(values), _CAUSES[Unit(bandwidth.unit)])
            if not counted and history.problem == "":
                history.problem = None
            history.limit, history.values, history.at = limit, values, now
            histories[group] = history
            reads += len(limited)
        self._histories = histories
        in_doubt = any(each.above and each.above[-1] and not each.problem for each in histories.values())
        self.interval = INTERVAL if in_doubt else min(max(INTERVAL, reads / _READS_A_SECOND), LONGEST_INTERVAL)
        return list(_verdicts(histories.values(), status))

    def _is_whole(self, files: Files, group: Membership) -> bool:
        """Whether a group's values include all of its monitoring groups."""
        if group.monitor:
            return True
        try:
            monitors = self._fs.folders(path_of(group.control, file="mon_groups"))
        except OSError:
            return False
        return not unassigned(self._fs, files, group.control, monitors)


def _verdicts(histories: Collection[_History], status: NodeStatus) -> Iterator[LimitVerdict]:
    """A pod's limits hold only if those of all its parts are known to."""
    holding = {key for each in histories if each.problem == "" for key in each.limit.pods}
    workloads = (each for pod in status.pods.values() if pod.containers for each in pod.workloads)
    in_doubt = {names.pod_of(each.id) for each in workloads if each.limits.bytes_per_second and each.id not in holding}
    for each in histories:
        if each.problem is not None:
            pods = map(names.pod_of, each.limit.pods)
            yield LimitVerdict(tuple(uid for uid in pods if each.problem or uid not in in_doubt), each.problem)


def _limits(status: NodeStatus) -> Iterator[tuple[Membership, _Limit]]:
    """Each limit in bytes, with the group whose counters show the traffic under it."""
    bandwidth = status.hardware.bandwidth
    if not bandwidth or not status.hardware.rmids:
        return
    workloads = [(pod, each) for pod in status.pods.values() for each in pod.workloads]
    if bandwidth.unit == Unit.PERCENT:  # Each core is throttled alone, so the pods of a group do not share the limit.
        for pod, each in workloads:
            if each.limits.bytes_per_second and each.monitoring.monitored:
                limit = _Limit(_subject(pod, each), each.limits.bytes_per_second, {each.id: each.monitoring.generation})
                yield Membership(unlabel(each.group), names.monitor_for(each.id)), limit
        return
    for name, group in status.groups.items():
        if group.limits.bytes_per_second and not names.is_foreign(unlabel(name)):
            inside = [(pod, each) for pod, each in workloads if each.group == name]
            pods = {uid: 0 for uid, held in status.held.items() if held.group == name}
            pods |= {each.id: each.monitoring.generation for _, each in inside}
            subject = _subject(*inside[0]) if inside and [*pods] == [names.owner_of(name)] else f"the group {name}"
            yield Membership(unlabel(name), ""), _Limit(subject, group.limits.bytes_per_second, pods)


def _subject(pod: PodStatus, workload: MeasuredWorkload) -> str:
    return f"{pod.key} ({', '.join(workload.containers)})" if workload.containers else pod.key


def _bandwidth_files(files: Files) -> Files:
    for quantity in (Quantity.BANDWIDTH, Quantity.TRAFFIC, Quantity.LOCAL_TRAFFIC):
        if found := {channel: file for channel, file in files.items() if channel.quantity is quantity}:
            return found
    return {}


def _rates(before: Values, values: Values, seconds: float) -> dict[int, float]:
    rates: dict[int, float] = {}
    for channel, value in values.items():
        if channel.quantity is Quantity.BANDWIDTH:
            rates[channel.domain] = value
        elif channel in before and seconds > 0 and is_traffic(rise := value - before[channel], seconds):
            rates[channel.domain] = rise / seconds
    return rates


def _judge(history: _History, rates: Mapping[int, float], whole: bool, cause: str) -> None:
    """Rates that lack a part can show that a limit is exceeded, but never that it holds."""
    name, limits, _ = history.limit
    worst = max(rates, key=lambda domain: rates[domain] / max(limits[domain], 1), default=None)
    if worst is not None and not whole and rates[worst] <= MARGIN * limits[worst]:
        worst = None
    history.above.append(None if worst is None else rates[worst] > MARGIN * limits[worst])
    if history.above.count(history.above[-1]) < SAMPLES:
        return
    if worst is not None and history.above[-1]:
        began = not history.problem
        history.problem = (
            f"{name}: the bandwidth limit is not holding: {format_rate(rates[worst])} in domain {worst}, "
            f"against a limit of {format_rate(limits[worst])}; {cause}"
        )
        if began:
            log.warning("%s", history.problem)
    else:
        if history.problem and worst is not None:
            log.info("%s: within the bandwidth limit again", name)
        history.problem = None if worst is None else ""
