"""The control manager's state, as the resctrl hook's part of the status."""

import json

from msgspec.structs import asdict, replace

from cachelet.api.pod import PodMonitoring, PodStatus, PodThreads
from cachelet.api.status import HeldPod, NodeStatus, PlannerState, RmidCounts
from cachelet.control.state import NodeState, PodState
from cachelet.control.store import LOCKED
from cachelet.control.threads import ThreadCounts
from cachelet.outcome import Note, Outcome, Reason, State
from cachelet.resctrl import schemata
from cachelet.resctrl.tree import label, path_of
from cachelet.status.limits import pod_limits
from cachelet.status.node import describe_node, describe_planned_groups
from cachelet.status.pod import describe_placement
from cachelet.status.report import Report

_NO_CGROUP = Note(Reason.NO_CGROUP, "its cgroup was not found, so its threads cannot be followed; check --cgroup-root")


def node_report(state: NodeState, exec_events: str) -> NodeStatus:
    layout, config = state.layout, state.layout.policy.config
    return NodeStatus(
        **asdict(replace(describe_node(layout, state.schemata), problems=state.problems)),
        rmids=RmidCounts(layout.policy.hardware.rmids, state.free_rmids),
        held={uid: HeldPod(label(assignment.group)) for uid, assignment in state.held.items()},
        exec_events=exec_events,
        planner=PlannerState(
            config=json.dumps(config.document, separators=(",", ":")),
            classes=tuple(config.classes),
            groups=describe_planned_groups(layout, state.schemata),
            confirmed=not state.config_pending,
        ),
    )


def pod_report(state: PodState) -> Report:
    placement, assignment = state.placement, state.assignment
    threads = assignment.threads or ThreadCounts()
    settings = placement.request.settings if placement.request else ()
    status = PodStatus(
        **asdict(describe_placement(placement, state.group, state.schemata, state.policy.machine)),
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
    unknown = state.planning_error or state.unreadable
    obstacle = unknown or state.locked_out or assignment.problem or not assignment.cgroup
    return Report(
        outcome=_outcome(state, threads),
        in_force=placement.applied and not obstacle and 0 < threads.placed == len(threads.tids),
        granted=schemata.summarize(state.schemata),
        pod=state.pod,
        objection=_objection(state),
        resctrl=status,
    )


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
    if assignment.threads and not assignment.cgroup and state.pod.started:
        notes.append(_NO_CGROUP)
    return planned.noting(notes)


def _objection(state: PodState) -> str:
    """This is judged from the plan alone, so that no fault of ours or of the kernel refuses a container."""
    request, outcome = state.placement.request, state.placement.outcome
    if request and request.annotated and outcome.state in (State.DEGRADED, State.REJECTED):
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
