"""The steps of `cachelet demo`. Everything that they yield is read back from the agent or the simulated kernel."""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from msgspec.structs import replace

from cachelet.api.guard import GuardStatus, SocketStatus
from cachelet.api.pod import PodStatus
from cachelet.api.status import NodeStatus
from cachelet.api.usage import Usage
from cachelet.errors import OperationError
from cachelet.policy import annotations, koordinator
from cachelet.resctrl import names, schemata
from cachelet.resctrl.tree import group_names, label, path_of, read_group
from cachelet.sim.contention import Memory
from cachelet.tools import ranking, top
from cachelet.tools.debug.daemon import SimulatedDaemon
from cachelet.tools.debug.pods import PodSpec
from cachelet.tools.lock import resctrl_lock

PROFILE = "skx"
CONFIG = """
classes:
  batch: {cache: 0-30%, bandwidth: 30%}
exclusive: {max: 50%}
guard:
  capacity: 100GB/s
  throttle: [{class: batch, floor: 10%}]
"""
_MEASURED_SECONDS = 1.0
_LOCK_TIMEOUT = 60.0


class StartedPods(NamedTuple):
    pods: list[tuple[PodSpec, PodStatus]]


class Groups(NamedTuple):
    status: NodeStatus


class Problems(NamedTuple):
    status: NodeStatus


class Measured(NamedTuple):
    usage: Usage


class Annotated(NamedTuple):
    pod: str
    key: str
    value: str


class KernelState(NamedTuple):
    """A group's limits, and the group that one of its processes is in."""

    moment: Literal["before", "broken", "repaired"]
    limits: str
    pid: int
    group: str


class GuardState(NamedTuple):
    """What the guard says of the first socket, and the limits that the kernel has for the class batch."""

    moment: Literal["calm", "hog starts", "throttled", "hog ends"]
    guard: GuardStatus
    limits: str


Observation = StartedPods | Groups | Problems | Measured | Annotated | KernelState | GuardState


def _share_a_group(daemon: SimulatedDaemon) -> Iterator[Observation]:
    yield _start(
        daemon,
        PodSpec("shop/web-1", {annotations.CACHE: "30-100%"}, threads=4, load=0.02),
        PodSpec("shop/web-2", {koordinator.ANNOTATION: '{"llc":{"schemata":{"range":[30,100]}}}'}, threads=4),
        PodSpec("jobs/encode", {annotations.CLASS: "batch"}, threads=8),
    )
    yield Groups(daemon.runtime.status())


def _take_exclusive_ways(daemon: SimulatedDaemon) -> Iterator[Observation]:
    yield _start(daemon, PodSpec("shop/db", {annotations.CACHE: "4Mi", annotations.EXCLUSIVE: "true"}, threads=4))
    yield Groups(daemon.runtime.status())


def _throttle_the_busiest_pod(daemon: SimulatedDaemon) -> Iterator[Observation]:
    runtime, limit = daemon.runtime, "10%"
    runtime.start(PodSpec("jobs/scan", threads=2, load=0.3))
    usage = top.measure(runtime.client, _MEASURED_SECONDS)
    yield Measured(usage)
    busiest = next(iter(ranking.ranked_pods(usage)))
    runtime.annotate(busiest, {annotations.BANDWIDTH: limit})
    yield Annotated(busiest, annotations.BANDWIDTH, limit)
    yield Measured(top.measure(runtime.client, _MEASURED_SECONDS))


def _misspell_a_class(daemon: SimulatedDaemon) -> Iterator[Observation]:
    yield _start(daemon, PodSpec("jobs/report", {annotations.CLASS: "bacth"}))
    yield Problems(daemon.runtime.status())


def _cause_drift(daemon: SimulatedDaemon) -> Iterator[Observation]:
    kernel, pid = daemon.kernel, daemon.runtime.find("jobs/encode").pid

    def current_group() -> str:
        membership = kernel.membership(pid)
        return membership.control if membership else ""

    def read_state() -> tuple[str, int, str]:
        return schemata.summarize(read_group(kernel, group).schemata), pid, label(current_group())

    group = current_group()
    before = read_state()
    yield KernelState("before", *before)
    with resctrl_lock(kernel, _LOCK_TIMEOUT):  # The agent waits for the lock, so the damage can be read back.
        kernel.write(path_of(group, file="schemata"), "L3:0=7ff;1=7ff\nMB:0=100;1=100\n")
        kernel.write("tasks", f"{pid}\n")
        broken = read_state()
    yield KernelState("broken", *broken)
    _wait_for(daemon, "the repair", lambda _: read_state() == before)
    yield KernelState("repaired", *read_state())


def _contend_for_memory(daemon: SimulatedDaemon) -> Iterator[Observation]:
    runtime, traffic = daemon.runtime, daemon.kernel.contend(Memory(capacity=100e9))

    def once(what: str, condition: Callable[[SocketStatus, float], object]) -> tuple[GuardStatus, str]:
        def reached(status: NodeStatus) -> bool:
            socket = status.guard.sockets.get(0) if status.guard else None
            return bool(socket and socket.bytes_per_second and condition(socket, socket.bytes_per_second))

        status = _wait_for(daemon, what, reached)
        assert status.guard
        guard = replace(status.guard, sockets={0: replace(status.guard.sockets[0], groups={})})
        return guard, schemata.summarize(read_group(daemon.kernel, status.classes["batch"]).schemata)

    traffic.set_demand(runtime.find("shop/db").pid, {0: 40e9})
    yield GuardState("calm", *once("the database's traffic", lambda _, rate: rate > 38e9))
    hog = PodSpec("jobs/reindex", {annotations.CLASS: "batch"})
    runtime.start(hog)
    traffic.set_demand(runtime.find(hog.key).pid, {0: 170e9})
    yield GuardState("hog starts", *once("the guard to throttle", lambda socket, _: socket.caps))
    yield GuardState("throttled", *once("the traffic to fall", lambda _, rate: rate < 80e9))
    runtime.stop(runtime.find(hog.key))
    yield GuardState("hog ends", *once("the guard to release", lambda socket, _: not socket.caps))


def _stop_all_pods(daemon: SimulatedDaemon) -> Iterator[Observation]:
    for pod in daemon.runtime.pods().values():
        daemon.runtime.stop(pod)

    def only_classes_remain(status: NodeStatus) -> bool:
        ours = set(filter(names.is_ours, group_names(daemon.kernel)))
        return ours == set(status.classes.values()) == status.groups.keys() - {"/"}

    yield Groups(_wait_for(daemon, "the groups to be removed", only_classes_remain))


def _start(daemon: SimulatedDaemon, *specs: PodSpec) -> StartedPods:
    return StartedPods([(spec, daemon.runtime.start(spec)) for spec in specs])


def _wait_for(daemon: SimulatedDaemon, what: str, condition: Callable[[NodeStatus], bool]) -> NodeStatus:
    status = daemon.runtime.wait(condition)
    if not condition(status):
        raise OperationError(f"the demo timed out waiting for {what}")
    return status


STEPS: dict[str, Callable[[SimulatedDaemon], Iterator[Observation]]] = {
    "Pods ask for cache. Equal requests share one of the node's few groups.": _share_a_group,
    "A database asks for ways of its own. Everyone else makes room.": _take_exclusive_ways,
    "Who is using the memory bandwidth? One annotation throttles it.": _throttle_the_busiest_pod,
    "A mistake is reported, and the pod still starts.": _misspell_a_class,
    "Someone lifts a group's limits and pulls a process out. The agent notices.": _cause_drift,
    "A batch job floods one socket's memory. The guard throttles it meanwhile.": _contend_for_memory,
    "The pods stop. Their groups go, and the ways come back.": _stop_all_pods,
}
