"""The parts of a node that `status`, `plan` and `top` all draw, for a terminal of 80 columns."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest

from rich.console import Console
from rich.table import Table
from rich.text import Text

from cachelet.api.config import Mode
from cachelet.api.hardware import HardwareInfo
from cachelet.api.node import GroupStatus, NodeLayout
from cachelet.api.pod import PlannedPod
from cachelet.api.usage import GroupUsage
from cachelet.cli import output, wording
from cachelet.outcome import State
from cachelet.resctrl.schemata import BANDWIDTH
from cachelet.text import printable

_Group = GroupStatus | GroupUsage

_STATE_STYLES: dict[str, str] = {
    State.APPLIED: "green",
    State.OBSERVED: "cyan",
    State.DEGRADED: "yellow",
    State.REJECTED: "red",
    State.UNMANAGED: "dim",
}
_KIND_STYLES = {"exclusive": "magenta", "reserved": "magenta", "foreign": "red", "default": "white"}


def state_text(state: str) -> Text:
    return Text(state, _STATE_STYLES.get(state, ""))


def summary(node: NodeLayout, simulated: str) -> Table:
    rows = output.description_list()
    if node.resctrl.available:
        prefix = f"simulated {simulated}: " if simulated else ""
        rows.add_row("Node", printable(prefix + wording.hardware(node.hardware)))
        rows.add_row("Capacity", wording.capacity(node))
    else:
        rows.add_row("Node", printable(f"no resctrl: {node.resctrl.message}"))
    if node.mode == Mode.OBSERVE:
        rows.add_row("Mode", Text("Observe: no limit is set", _STATE_STYLES[State.OBSERVED]))
    if node.would and node.resctrl.available:
        rows.add_row("Enforced", wording.capacity(node.would))
    return rows


def draw_groups(
    console: Console, hardware: HardwareInfo, groups: Mapping[str, _Group], group_of_each_pod: Iterable[str]
) -> None:
    """Draws each group's cache ways as a bar, with way 0 on the left."""
    pod_counts = Counter(group_of_each_pod)
    table = output.table("GROUP", "PODS", "CACHE WAYS (0 first)", "SIZE", "BANDWIDTH")
    for name, group in groups.items():
        # Another tool's group may have processes that are no pod's, so a count of 0 would mislead.
        count = "-" if group.kind == "foreign" and not pod_counts[name] else str(pod_counts[name])
        bars = list(_cache_rows(group, hardware, console)) or [(Text("-"), "-")]
        limits = list(_bandwidth_rows(group, hardware)) or ["-"]
        for first, bar, limit in zip_longest([(wording.short_name(name), count)], bars, limits):
            table.add_row(*first or ("", ""), *bar or ("", ""), limit)
    console.print(output.no_wrap(table, "PODS", "CACHE WAYS (0 first)", "SIZE", "BANDWIDTH"))


def draw_problems(console: Console, node_problems: Sequence[str], pods: Mapping[str, PlannedPod]) -> None:
    """Lists the node's problems, and then those of each Degraded or Rejected pod."""
    sections = [("node", node_problems, "yellow")] if node_problems else []
    for name, pod in pods.items():
        if pod.state in (State.DEGRADED, State.REJECTED) or (pod.state == State.OBSERVED and pod.notes):
            sections.append((name, [f"{note.reason}: {note.message}" for note in pod.notes], _STATE_STYLES[pod.state]))
        if (would := pod.would) and would.state in (State.DEGRADED, State.REJECTED):
            lines = [f"{note.reason}: {note.message}" for note in would.notes]
            sections.append((f"{name} would be {would.state}", lines, _STATE_STYLES[would.state]))
    if sections:
        console.print()
    for subject, messages, style in sections:
        console.print(Text(printable(subject), style))
        for message in messages:
            output.indented(console, message)


def _domains_by_value(line: Mapping[int, str]) -> dict[str, list[int]]:
    """The commonest value comes first."""
    domains: dict[str, list[int]] = {}
    for domain, value in line.items():
        domains.setdefault(value, []).append(domain)
    return dict(sorted(domains.items(), key=lambda item: -len(item[1])))


def _domains_suffix(value: str, values: Mapping[str, list[int]]) -> str:
    """The commonest value names no domains, because the other values are shown as exceptions to it."""
    if value == next(iter(values)):
        return ""
    return " @" + "\n  ".join(textwrap.wrap(wording.id_ranges(values[value]).replace(",", ", "), 9)).replace(", ", ",")


def _bandwidth_rows(group: _Group, hardware: HardwareInfo) -> Iterator[str]:
    if hardware.bandwidth:
        values = _domains_by_value(group.schemata.get(BANDWIDTH, {}))
        for value in values:
            yield wording.bandwidth(int(value), hardware.bandwidth) + _domains_suffix(value, values)


def _cache_rows(group: _Group, hardware: HardwareInfo, console: Console) -> Iterator[tuple[Text, str]]:
    held, free = "█·" if console.encoding.startswith("utf") else "#."
    caches = hardware.caches
    for name, cache in caches.items():
        values = _domains_by_value(group.schemata.get(name, {}))
        unrestricted = list(values) == [f"{(1 << cache.ways) - 1:x}"]
        if name.startswith("L2") and unrestricted and caches.keys() & {"L3", "L3CODE"}:
            continue  # Few groups restrict L2, and a row of it for every group would make L3 hard to read.
        for value, domains in values.items():
            mask = int(value, 16)
            bar = Text(f"{name:<{max(map(len, caches))}} " if len(caches) > 1 or name != "L3" else "")
            for way in range(cache.ways):
                bar.append(*((held, _KIND_STYLES.get(group.kind, "cyan")) if mask >> way & 1 else (free, "dim")))
            bar.append(_domains_suffix(value, values))
            yield bar, wording.cache_size(mask.bit_count(), cache, domains[0]) or "-"
