"""Drawing what one pod has, and why."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, zip_longest

from rich.console import Console
from rich.text import Text

from cachelet.api.explain import ExplainedNote, Explanation
from cachelet.api.node import NodeLayout
from cachelet.api.pod import GrantedValue, Part, PlannedPod, PodStatus
from cachelet.api.status import NodeStatus
from cachelet.cli import node_view, output, wording
from cachelet.outcome import State
from cachelet.status.guard import describe_guard
from cachelet.text import printable

_Row = tuple[str, str | Text]

_MAX_NAMES = 8
_BLANK: _Row = ("", "")


def draw_explanation(console: Console, explanation: Explanation, status: NodeStatus) -> None:
    pod, table = status.pods[explanation.pod], output.description_list()
    table.add_row("Pod", printable(explanation.pod))
    table.add_row("Uid", printable(pod.uid))
    table.add_row("State", node_view.state_text(pod.state) + (f" ({pod.reason})" if pod.reason else ""))
    name = status.kubernetes.node if status.kubernetes else ""
    if node := ", ".join(filter(None, (name, status.simulated and f"simulated {status.simulated}"))):
        table.add_row("Node", printable(node))
    own = _placement(pod, explanation, status), _values(explanation.values, pod.group, status)
    parts = (_part(part, status) for part in pod.parts)
    for label, text in chain(*own, *parts, _advice(pod, explanation), _would(pod, explanation, status)):
        table.add_row(label, text if isinstance(text, Text) else printable(text))
    console.print(table)


def _placement(pod: PodStatus, explanation: Explanation, status: NodeStatus) -> Iterator[_Row]:
    if pod.class_name:
        yield "Class", pod.class_name
    if status.guard and any(each.class_name in status.guard.classes for each in pod.workloads):
        yield "Guard", "; ".join(describe_guard(status.guard))
    if pod.ceiling:
        yield "Ceiling", f"{', '.join(pod.ceiling)} (of its namespace)"
    yield from _throttles(pod)
    if group := status.groups.get(pod.group):
        yield (
            "Group",
            pod.group + {"default": " (the default group)", "foreign": " (another tool's)"}.get(group.kind, ""),
        )
        yield from zip_longest(["Shared with"], _sharers(explanation, status) or ["no other pod"], fillvalue="")
        yield "Threads", f"{pod.threads.placed} of {pod.threads.total} placed"
        yield "Monitored", f"no: {cause}" if (cause := _why_unmonitored(pod)) else "yes"
    if pod.network:
        links = ", ".join(filter(None, [*pod.network.links, pod.network.ifb]))
        yield "Network", (", ".join(wording.network_limits(pod)) or "no limit") + (f" (on {links})" if links else "")


def _throttles(pod: PlannedPod) -> Iterator[_Row]:
    for each in pod.throttles:
        facts = (each.name, each.expires and f"until {each.expires}", each.set_by and f"set by {each.set_by}")
        yield "Throttle", f"{', '.join(each.ceiling)} ({', '.join(filter(None, facts))})"


def _sharers(explanation: Explanation, status: NodeStatus) -> list[str]:
    """One line for the pods of its own group, and one for each set of ways that pods of other groups overlap."""
    domains = {
        each for name, cache in status.hardware.caches.items() if name.startswith("L3") for each in cache.domains
    }
    by_overlap = {"the same group": list(explanation.shares_with)}
    for name, masks in explanation.shares_ways_with.items():
        if name not in explanation.shares_with:
            ranges = "; ".join(wording.way_ranges(masks, domains))
            by_overlap.setdefault(f"L3 way{'s' * (not ranges.isdigit())} {ranges}", []).append(name)
    return [f"{_some(names)} ({overlap})" for overlap, names in by_overlap.items() if names]


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:_MAX_NAMES]) + (f" and {len(names) - _MAX_NAMES} more" if len(names) > _MAX_NAMES else "")


def _why_unmonitored(pod: PodStatus) -> str:
    return pod.unmonitored or ("" if pod.monitoring.monitored else "off")


def _would(pod: PodStatus, explanation: Explanation, status: NodeStatus) -> Iterator[_Row]:
    if not (would := pod.would):
        return
    yield _BLANK
    yield "Mode", "Observe, so cachelet sets no limit. Under Enforce:"
    yield "State", node_view.state_text(would.state) + (f" ({would.reason})" if would.reason else "")
    if would.ceiling:
        yield "Ceiling", f"{', '.join(would.ceiling)} (of its namespace)"
    yield from _throttles(would)
    yield "Group", would.group
    if (group := status.groups.get(pod.group)) and group.kind == "foreign":
        yield "Only if", f"the other tool no longer keeps its threads in {pod.group}"
    if would.network:
        yield "Network", ", ".join(wording.network_limits(would))
    yield from _values(would.values, would.group, status.would or status)
    for part in would.parts:
        yield from _part(part, status.would or status)
    yield from _notes(explanation.would_notes)


def _notes(notes: Iterable[ExplainedNote]) -> Iterator[_Row]:
    for note in notes:
        yield _BLANK
        yield "Why", f"{note.reason}: {note.message}"
        if note.remedy:
            yield "What to do", note.remedy


def _part(part: Part, status: NodeLayout) -> Iterator[_Row]:
    containers, own = part
    yield _BLANK
    yield f"Container{'s' * (len(containers) > 1)}", Text(printable(", ".join(containers)), "bold")
    yield "State", node_view.state_text(own.state) + (f" ({own.reason})" if own.reason else "")
    if own.class_name:
        yield "Class", own.class_name
    yield "Group", own.group
    if own.threads:
        yield "Threads", f"{own.threads.placed} of {own.threads.total} placed"
    yield from _values(own.values, own.group, status)


def _values(values: Iterable[GrantedValue], group_name: str, status: NodeLayout) -> Iterator[_Row]:
    hardware, group = status.hardware, status.groups.get(group_name)
    for value in values:
        granted = filter(None, (wording.granted_amount(value, hardware), wording.granted_position(value, hardware)))
        is_granted_l3 = value.resource.startswith("L3") and value.granted
        exclusive = is_granted_l3 and group and all(map(group.is_exclusive_on, value.domains))
        yield _BLANK
        yield wording.resource(value, hardware), Text(": ".join(granted) + (", exclusive" if exclusive else ""), "bold")
        if value.asked:
            yield "  asked", f"{value.asked}, from {value.origin}"
        elif group and group.kind == "foreign":
            yield "  set by", "the other tool"
        else:
            yield "  asked", "nothing; this is its group's value"
        if value.rounding:
            yield "  rounding", value.rounding


def _advice(pod: PodStatus, explanation: Explanation) -> Iterator[_Row]:
    yield from _notes(explanation.notes)
    problems = explanation.problems
    if pod.limit_holding is False and not problems:  # An agent of release 0.1.0 lists the cause only for the node.
        problems = ("its bandwidth limit is not holding; `cachelet status` says why",)
    for problem in problems:
        yield _BLANK
        yield "Warning", Text(printable(problem), "red")
    if pod.state == State.UNMANAGED:
        yield _BLANK
        yield "Why", "It has no annotation that cachelet reads, and the config gives it no class or ceiling."
