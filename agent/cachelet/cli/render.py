"""Drawing a status or plan document for a terminal of 80 columns."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import zip_longest
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from cachelet.cli import output
from cachelet.policy import network
from cachelet.policy.units import format_bytes, format_rate
from cachelet.resctrl.hardware import Unit
from cachelet.text import printable

Document = Mapping[str, Any]

STATE_STYLES = {"Applied": "green", "Degraded": "yellow", "Rejected": "red", "Unmanaged": "dim"}
_KIND_STYLES = {"exclusive": "magenta", "reserved": "magenta", "foreign": "red", "default": "white"}


def id_ranges(ids: list[int]) -> str:
    """[0, 1, 2, 7] is `0-2,7`."""
    spans: list[list[int]] = []
    for number in sorted(ids):
        if spans and spans[-1][1] == number - 1:
            spans[-1][1] = number
        else:
            spans.append([number, number])
    return ",".join(str(low) if low == high else f"{low}-{high}" for low, high in spans)


def by_value(line: Mapping[str, str]) -> dict[str, list[int]]:
    """The domains of a schemata line, by the value that they have, the commonest first."""
    domains: dict[str, list[int]] = {}
    for domain, value in line.items():
        domains.setdefault(value, []).append(int(domain))
    return dict(sorted(domains.items(), key=lambda item: -len(item[1])))


def short_name(group: str) -> str:
    """A uid is too long for a column, and its start tells pods apart."""
    for prefix in ("cachelet-pod-", "cachelet-exclusive-", "cachelet-reserved-"):
        if group.startswith(prefix) and len(group) > len(prefix) + 8:
            return printable(group[: len(prefix) + 8])
    return printable(group)


def bandwidth_text(value: int, hardware: Document) -> str:
    bandwidth = hardware["bandwidth"]
    per_unit = Unit(bandwidth["unit"]).bytes_per_second
    if per_unit is None:
        return f"{value}%"
    return "max" if value >= bandwidth["maximum"] else format_rate(value * per_unit)


def cache_size(mask: int, cache: Document, domain: int) -> str:
    """Empty on a node that shows no sizes."""
    way = cache["wayBytes"].get(str(domain))
    return format_bytes(mask.bit_count() * way) if way else ""


def hardware_text(document: Document) -> str:
    hardware, parts = document["hardware"], []
    for name, cache in hardware["caches"].items():
        size = cache_size((1 << cache["ways"]) - 1, cache, cache["domains"][0])
        parts.append(f"{name} {len(cache['domains'])} x {cache['ways']} ways" + (f" ({size})" if size else ""))
    if hardware["bandwidth"]:
        parts.append(f"MB in {hardware['bandwidth']['unit']}")
    if hardware["rmids"]:
        parts.append(f"{hardware['rmids']} RMIDs")
    return ", ".join(parts)


def capacity_text(document: Document) -> str:
    slots, ways = document["slots"], document["exclusiveWays"]
    text = f"{slots['free']} of {slots['total']} slots free"
    text += f" ({slots['foreign']} held by other tools)" if slots["foreign"] else ""
    return text + (f", {ways['free']} of {ways['max']} exclusive ways free" if ways["max"] else "")


def node_facts(document: Document) -> Table:
    facts = output.description_list()
    if document["resctrl"]["available"]:
        simulated = f"simulated {document['simulated']}: " if document["simulated"] else ""
        facts.add_row("Node", printable(simulated + hardware_text(document)))
        facts.add_row("Capacity", capacity_text(document))
    else:
        facts.add_row("Node", printable(f"no resctrl: {document['resctrl']['message']}"))
    return facts


def network_limits(pod: Document) -> list[str]:
    rates = ((word, pod.get("network", {}).get(key)) for word, key in (("in", "ingress"), ("out", "egress")))
    return [f"{network.format_rate(bits // 8)} {word}" for word, bits in rates if bits]


def draw_groups(console: Console, document: Document) -> None:
    """Who holds which cache ways. Way 0 is on the left."""
    hardware = document["hardware"]
    members = Counter(pod.get("group") for pod in (*document["pods"].values(), *document.get("held", {}).values()))
    table = output.table("GROUP", "PODS", "CACHE WAYS (0 first)", "SIZE", "BANDWIDTH")
    for name, group in document["groups"].items():
        values = by_value(group["schemata"].get("MB", {})) if hardware["bandwidth"] else {}
        limits = [bandwidth_text(int(value), hardware) + _where(value, values) for value in values]
        bars = list(_cache_rows(group, hardware, console)) or [(Text("-"), "-")]
        head = (short_name(name), "-" if group["kind"] == "foreign" else str(members[name]))
        for first, bar, limit in zip_longest([head], bars, limits or ["-"]):
            table.add_row(*first or ("", ""), *bar or ("", ""), limit)
    console.print(output.no_wrap(table, "PODS", "CACHE WAYS (0 first)", "SIZE", "BANDWIDTH"))


def _where(value: str, values: Mapping[str, list[int]]) -> str:
    """The domains that have a value. The commonest value comes first and names none, as the others are exceptions."""
    if value == next(iter(values)):
        return ""
    return " @" + "\n  ".join(textwrap.wrap(id_ranges(values[value]).replace(",", ", "), 9)).replace(", ", ",")


def _cache_rows(group: Document, hardware: Document, console: Console) -> Iterator[tuple[Text, str]]:
    held, free = "█·" if console.encoding.startswith("utf") else "#."
    caches = hardware["caches"]
    for name, cache in caches.items():
        values = by_value(group["schemata"].get(name, {}))
        if (
            name.startswith("L2")
            and caches.keys() & {"L3", "L3CODE"}
            and list(values) == [f"{(1 << cache['ways']) - 1:x}"]
        ):
            continue  # few restrict L2, and a row of it for every group would hide L3
        for value, domains in values.items():
            mask = int(value, 16)
            bar = Text(f"{name:<{max(map(len, caches))}} " if len(caches) > 1 or name != "L3" else "")
            for way in range(cache["ways"]):
                bar.append(*((held, _KIND_STYLES.get(group["kind"], "cyan")) if mask >> way & 1 else (free, "dim")))
            bar.append(_where(value, values))
            yield bar, cache_size(mask, cache, domains[0]) or "-"


def state_text(state: str) -> Text:
    return Text(state, STATE_STYLES.get(state, ""))


def draw_messages(console: Console, document: Document) -> None:
    """What is wrong with the node, then with each pod."""
    lines = [("node", document["problems"], "yellow")] if document["problems"] else []
    for name, pod in document["pods"].items():
        if pod["state"] in ("Degraded", "Rejected"):
            lines.append((name, [f"{n['reason']}: {n['message']}" for n in pod["notes"]], STATE_STYLES[pod["state"]]))
    if lines:
        console.print()
    for subject, messages, style in lines:
        console.print(Text(printable(subject), style))
        for message in messages:
            output.indented(console, message)
