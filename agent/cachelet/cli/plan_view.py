"""Drawing a plan."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, zip_longest

from msgspec import json
from msgspec.structs import replace
from rich.cells import cell_len
from rich.console import Console
from rich.segment import Segment, Segments
from rich.table import Table

from cachelet.api.plan import Plan
from cachelet.api.pod import ContainerStatus, GrantedValue, PlannedPod
from cachelet.cli import node_view, output, wording
from cachelet.resctrl.names import PREFIX
from cachelet.text import printable
from cachelet.tools.plan.pods import REPLICA_MARK

_HEADERS = ("POD", "ASKED", "GRANTED", "GROUP", "STATE")
_GAP = 2
_Row = tuple[str, ...]


def draw_plan(console: Console, plan: Plan) -> None:
    console.print(node_view.summary(plan, plan.simulated))
    console.print()
    if plan.would:
        console.print("Under Enforce:")
        plan = replace(plan, groups=plan.would.groups, pods={key: pod.would or pod for key, pod in plan.pods.items()})
    node_view.draw_groups(
        console, plan.hardware, plan.groups, (group for pod in plan.pods.values() for group in pod.groups)
    )
    pods = _merge_replicas(plan.pods)
    rows: list[_Row] = []
    known: dict[bytes, _Row] = {}  # Most pods of a large plan differ from another only in their uid.
    for name, pod in pods.items():
        if (key := json.encode(_without_ids(pod))) not in known:
            known[key] = _cells(pod, plan)
        rows.append((printable(name), *known[key]))
        rows += ((wording.part(containers), *_cells(part, plan)) for containers, part in pod.parts)
    console.print()
    console.print(_table(rows, console) if rows else "No pods; give manifests with -f.", crop=False)
    node_view.draw_problems(console, plan.problems, pods)


def _table(rows: Sequence[_Row], console: Console) -> Table | Segments:
    """rich takes a millisecond to lay out a row, so it is used only where cells must wrap."""
    lines = [
        line for row in (_HEADERS, *rows) for line in zip_longest(*(cell.split("\n") for cell in row), fillvalue="")
    ]
    widths = [max(map(cell_len, set(column))) + _GAP for column in zip(*lines, strict=True)]
    if sum(widths) - _GAP > console.width:
        table = output.table(*_HEADERS)
        for *cells, state in rows:
            table.add_row(*cells, node_view.state_text(state))
        # If ASKED or GRANTED wrapped, their lines would not stay side by side.
        return output.no_wrap(table, "ASKED", "GRANTED", "STATE")
    styles = {
        state: console.get_style(node_view.state_text(state).style or "none") for state in {line[-1] for line in lines}
    }
    segments = []
    for number, (*cells, state) in enumerate(lines):
        text = "".join(cell + " " * (width - cell_len(cell)) for cell, width in zip(cells, widths, strict=False))
        header = None if number else console.get_style("bold")
        segments += [Segment(text, header), Segment(state, header or styles[state]), Segment.line()]
    return Segments(segments)


def _cells(pod: PlannedPod | ContainerStatus, plan: Plan) -> _Row:
    lines = list(_asked_and_granted(pod, plan)) or [("-", "-")]
    asked, granted = ("\n".join(column) for column in zip(*lines, strict=True))
    return asked, granted, wording.short_name(pod.group).removeprefix(PREFIX), pod.state


def _without_ids(pod: PlannedPod) -> PlannedPod:
    return replace(pod, uid="", containers={name: replace(each, workload="") for name, each in pod.containers.items()})


def _merge_replicas(pods: Mapping[str, PlannedPod]) -> dict[str, PlannedPod]:
    """Replicas with the same result share one row."""
    rows = {}
    for _, equal in groupby(pods.items(), lambda item: (item[0].partition(REPLICA_MARK)[0], _without_ids(item[1]))):
        (name, pod), *others = equal
        rows[f"{name} x{len(others) + 1}" if others else name] = pod
    return rows


def _asked_and_granted(pod: PlannedPod | ContainerStatus, plan: Plan) -> Iterator[tuple[str, str]]:
    for value in pod.values:
        resource = value.resource if _is_general(value, pod) else wording.resource(value, plan.hardware)
        yield f"{resource} {value.asked or '-'}", wording.granted_amount(value, plan.hardware)
    if pod.exclusive_ways:
        yield (
            "exclusive",
            "yes" if any(map(plan.groups[pod.group].is_exclusive_on, plan.exclusive_ways.domains)) else "no",
        )
    for limit in wording.network_limits(pod) if isinstance(pod, PlannedPod) else ():
        yield "network", limit


def _is_general(value: GrantedValue, pod: PlannedPod | ContainerStatus) -> bool:
    """As in a config, a setting for all domains is shown without them, and only its exceptions name theirs.

    Exclusive ways always name their domains, as a pinned pod's size holds only there.
    """
    if pod.exclusive_ways and value.asked and value.resource.startswith("L3"):
        return False
    setting = (value.origin, value.asked)
    rows = sum(other.resource == value.resource and (other.origin, other.asked) == setting for other in pod.values)
    return rows == 1 and all(each.domain is None for each in pod.asked if (each.origin, each.value) == setting)
