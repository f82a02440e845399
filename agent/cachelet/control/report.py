"""The control manager's state, as the resctrl hook's part of the status."""

import dataclasses
import json
from collections.abc import Callable

from msgspec.structs import asdict, replace

from cachelet.api.pod import ContainerStatus, PodMonitoring, PodStatus, PodThreads
from cachelet.api.status import HeldPod, NodeStatus, PlannerState, RmidCounts
from cachelet.control.state import NodeState, PodState
from cachelet.control.store import LOCKED
from cachelet.control.threads import ThreadCounts
from cachelet.outcome import APPLIED, UNMANAGED, Note, Outcome, Reason, State
from cachelet.resctrl import schemata
from cachelet.resctrl.tree import label, path_of
from cachelet.status.containers import describe_containers, whole_outcome
from cachelet.status.limits import pod_limits
from cachelet.status.node import describe_node, describe_planned_groups
from cachelet.status.pod import describe_placement, with_outcome
from cachelet.status.report import Report
from cachelet.status.would import would_limits

_NO_CGROUP = Note(Reason.NO_CGROUP, "its cgroup was not found, so its threads cannot be followed; check --cgroup-root")
_NO_CONTAINER_CGROUP = Note(Reason.NO_CGROUP, "no cgroup is named after its id, so it may be in the pod's group")


def node_report(state: NodeState, exec_events: str) -> NodeStatus:
    layout, config = state.layout, state.layout.policy.config
    # An older scheduler takes a node whose config has an unknown key for one without an agent.
    settings = {key: value for key, value in config.document.items() if key != "mode"}
    return NodeStatus(
        **asdict(replace(describe_node(layout, state.schemata), problems=state.problems)),
        rmids=RmidCounts(layout.policy.hardware.rmids, state.free_rmids),
        held={uid: HeldPod(label(assignment.group)) for uid, assignment in state.held.items()},
        exec_events=exec_events,
        planner=PlannerState(
            config=json.dumps(settings, separators=(",", ":")),
            classes=tuple(config.classes),
            groups=describe_planned_groups(layout.would or layout, state.schemata),
            confirmed=not state.config_pending,
        ),
    )


def pod_report(state: PodState) -> Report:
    if state.would is None:
        return _whole_pod(state, _workload_report)
    observed, would = _whole_pod(state, _observed_report), _whole_pod(state, _would_report)
    return dataclasses.replace(observed, objection="", would=would)


def _whole_pod(state: PodState, report_of: Callable[[PodState], Report]) -> Report:
    """The pod's outcome is the worst of its workloads'. `threads` counts the whole pod's."""
    own = report_of(state)
    if not state.parts:
        return own
    assert own.resctrl
    parts = [(workload, report_of(part)) for part in state.parts if (workload := part.placement.workload)]
    containers: dict[str, ContainerStatus] = {}
    outcomes = []
    for workload, report in parts:
        assert report.resctrl
        described = with_outcome(report.resctrl, report.outcome, report.granted)
        containers |= describe_containers(workload, described)
        outcomes.append((workload, report.outcome))
    states = (state, *state.parts)
    counts = [each.assignment.threads for each in states if each.assignment.threads]
    threads = PodThreads(sum(each.placed for each in counts), sum(len(each.tids) for each in counts))
    managed = [each for each in states if each.placement.outcome.state is not State.UNMANAGED]
    return Report(
        outcome=whole_outcome(own.outcome, outcomes),
        in_force=bool(managed) and all(map(_is_applied, managed)) and 0 < threads.placed == threads.total,
        granted=own.granted if own.outcome.state is not State.UNMANAGED else "",
        pod=state.pod,
        objection=next(filter(None, map(_objection, states)), ""),
        resctrl=replace(own.resctrl, threads=threads, containers=dict(sorted(containers.items()))),
    )


def _is_applied(state: PodState) -> bool:
    assignment = state.assignment
    unknown = state.planning_error or state.unreadable
    obstacle = unknown or state.locked_out or assignment.problem or not assignment.cgroup
    return state.placement.applied and not obstacle and not assignment.unlocated


def _workload_report(state: PodState) -> Report:
    placement, assignment = state.placement, state.assignment
    threads = assignment.threads or ThreadCounts()
    settings = placement.request.settings if placement.request else ()
    status = PodStatus(
        **asdict(describe_placement(placement, state.group, state.schemata, state.policy.machine, state.uncapped)),
        monitoring=PodMonitoring(
            group=path_of(assignment.group, assignment.monitor) if assignment.monitor else "",
            message=_why_unmonitored(state, threads),
            wanted=placement.monitored or bool(placement.unmonitored),
            generation=assignment.monitor_generation,
        ),
        threads=PodThreads(threads.placed, len(threads.tids)),
        cgroup=assignment.cgroup or "",
        limits=pod_limits(state.schemata, state.policy, settings),
    )
    return Report(
        outcome=_outcome(state, threads),
        in_force=_is_applied(state) and 0 < threads.placed == len(threads.tids),
        # This goes into the pod's condition, so with the cap each step of the guard would patch every pod of a class.
        granted=schemata.summarize(state.uncapped or state.schemata),
        pod=state.pod,
        objection=_objection(state),
        resctrl=status,
    )


def _observed_report(state: PodState) -> Report:
    """None of its settings is applied. A fault is told, but leaves the pod Observed, and so in service."""
    placement = state.placement
    report = _workload_report(state._replace(placement=placement._replace(workload=None)))
    assert report.resctrl
    notes = (note._replace(state=State.OBSERVED) for note in report.outcome.notes)
    return Report(
        outcome=placement.outcome if placement.outcome == UNMANAGED else placement.outcome.noting(notes),
        pod=state.pod,
        resctrl=replace(report.resctrl, class_name=placement.request.class_name if placement.request else ""),
    )


def _would_report(state: PodState) -> Report:
    assert state.would
    placement, lines = state.would
    planned = describe_placement(placement, placement.group, lines, state.policy.machine)
    status = PodStatus(**asdict(planned), limits=would_limits(lines, state.policy))
    return Report(placement.outcome, granted=schemata.summarize(lines), resctrl=status)


def _outcome(state: PodState, threads: ThreadCounts) -> Outcome:
    """The plan's outcome, and whatever kept it from coming true."""
    planned, assignment = state.placement.outcome, state.assignment
    if state.unreadable and (state.planning_error or planned.state is not State.UNMANAGED):
        return planned.noting([Note(Reason.KERNEL_ERROR, state.unreadable)])
    if state.planning_error:
        return planned.noting([Note(Reason.INTERNAL_ERROR, state.planning_error)])
    if planned.state is State.UNMANAGED:
        return planned
    notes = []
    if state.locked_out:
        notes.append(Note(Reason.LOCKED, LOCKED))
    elif assignment.problem:
        notes.append(Note(Reason.KERNEL_ERROR, assignment.problem))
    if threads.foreign_groups:
        count, groups = len(threads.tids) - threads.placed, ", ".join(threads.foreign_groups)
        problem = f"{count} of its threads are in {groups}, which another tool manages; let only one tool place it"
        notes.append(Note(Reason.FOREIGN_GROUP, problem))
    if assignment.threads and not (assignment.cgroup or assignment.write_failed) and state.pod.started:
        notes.append(_NO_CGROUP)
    if assignment.unlocated:
        notes.append(_NO_CONTAINER_CGROUP)
    return planned.noting(notes)


def _objection(state: PodState) -> str:
    """This is judged from the plan alone, so that no fault of ours or of the kernel refuses a container."""
    request, outcome = state.placement.request, state.placement.outcome
    workload = state.placement.workload
    if not request or not workload:
        return ""
    if any(note.reason is Reason.NOT_PINNED for note in outcome.notes):
        # The container that is being created may be the pinned one, and its domain may have room.
        shortages = (Reason.NO_FREE_WAYS, Reason.POOL_IN_USE)
        outcome = APPLIED.noting(note for note in outcome.notes if note.reason not in shortages)
    if (request.annotated or workload.notes) and outcome.state in (State.DEGRADED, State.REJECTED):
        outcome = whole_outcome(UNMANAGED, [(workload, outcome)]) if workload.containers else outcome
        return f"{outcome.reason}: {outcome.message}"
    return ""


def _why_unmonitored(state: PodState, threads: ThreadCounts) -> str:
    """Empty if the pod's monitoring group measures it."""
    placement, assignment = state.placement, state.assignment
    if placement.unmonitored:
        return placement.unmonitored
    if threads.foreign_monitors:
        return f"another monitor has its threads, in {', '.join(threads.foreign_monitors)}"
    if assignment.unmonitored:
        return assignment.unmonitored
    if threads.foreign_owner():
        return f"another tool has its threads, in {', '.join(threads.foreign_groups)}"
    if assignment.monitor:
        return ""
    return "its monitoring group is yet to be made" if placement.monitored else "the config leaves it out"
