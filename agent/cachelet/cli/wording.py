"""The words and units in which the views show the values of a document."""

from collections.abc import Iterable, Iterator, Mapping

from cachelet.api.hardware import BandwidthInfo, CacheInfo, HardwareInfo
from cachelet.api.node import NodeLayout
from cachelet.api.pod import GrantedValue, PlannedPod
from cachelet.policy import network
from cachelet.policy.units import format_bytes, format_rate
from cachelet.resctrl.hardware import Unit
from cachelet.resctrl.schemata import BANDWIDTH
from cachelet.text import printable


def id_ranges(ids: Iterable[int]) -> str:
    """Writes [0, 1, 2, 7] as `0-2,7`."""
    spans: list[list[int]] = []
    for number in sorted(ids):
        if spans and spans[-1][1] == number - 1:
            spans[-1][1] = number
        else:
            spans.append([number, number])
    return ",".join(str(low) if low == high else f"{low}-{high}" for low, high in spans)


def short_name(group: str) -> str:
    """A whole uid is too long for a column, and its first 8 characters tell pods apart."""
    for prefix in ("cachelet-pod-", "cachelet-exclusive-", "cachelet-reserved-"):
        if group.startswith(prefix) and len(group) > len(prefix) + 8:
            whole, mark, container = group.partition("@")
            return printable(whole[: len(prefix) + 8] + mark + container)
    return printable(group)


def part(containers: Iterable[str]) -> str:
    """The name of a part's row, which stands below its pod's."""
    return printable(f"  {', '.join(containers) or '(the rest)'}")


def bandwidth(value: int, info: BandwidthInfo) -> str:
    per_unit = Unit(info.unit).bytes_per_second
    if per_unit is None:
        return f"{value}%"
    return "max" if value >= info.maximum else format_rate(value * per_unit)


def cache_size(ways: int, cache: CacheInfo, domain: int) -> str:
    """Returns an empty text on a node that shows no sizes."""
    way_bytes = cache.way_bytes.get(domain)
    return format_bytes(ways * way_bytes) if way_bytes else ""


def hardware(info: HardwareInfo) -> str:
    parts = []
    for name, cache in info.caches.items():
        size = cache_size(cache.ways, cache, cache.domains[0])
        parts.append(f"{name} {len(cache.domains)} x {cache.ways} ways" + (f" ({size})" if size else ""))
    if info.bandwidth:
        parts.append(f"MB in {info.bandwidth.unit}")
    if info.rmids:
        parts.append(f"{info.rmids} RMIDs")
    return ", ".join(parts)


def capacity(node: NodeLayout) -> str:
    slots, ways = node.slots, node.exclusive_ways
    text = f"{slots.free} of {slots.total} slots free"
    text += f" ({slots.foreign} held by other tools)" if slots.foreign else ""
    text += f", {ways.free} of {ways.max} exclusive ways free" if ways.max else ""
    fullest = [domain for domain, counts in ways.domains.items() if counts.used == ways.used]
    return text + (f" on L3 @{id_ranges(fullest)}, and more elsewhere" if len(fullest) < len(ways.domains) else "")


def network_limits(pod: PlannedPod) -> list[str]:
    rates = {"in": pod.network.ingress, "out": pod.network.egress} if pod.network else {}
    return [f"{network.format_rate(bits // 8)} {direction}" for direction, bits in rates.items() if bits]


def unmonitored(cause_by_pod: Mapping[str, str]) -> Iterator[str]:
    """Yields one line for each cause. A pod with an empty cause is monitored."""
    pods_by_cause: dict[str, list[str]] = {}
    for name, cause in cause_by_pod.items():
        if cause:
            pods_by_cause.setdefault(cause, []).append(name)
    for cause, pods in pods_by_cause.items():
        subject = f"{pods[0]} is" if len(pods) == 1 else f"{len(pods)} pods are"
        yield printable(f"{subject} not monitored: {cause}")


def resource(value: GrantedValue, info: HardwareInfo) -> str:
    """Names the domains too, as in `L3 @0,2`, unless the value is for all of them."""
    line = info.bandwidth if value.resource == BANDWIDTH else info.caches.get(value.resource)
    if not value.domains or (value.granted and line and set(value.domains) == set(line.domains)):
        return value.resource
    return f"{value.resource} @{id_ranges(value.domains)}"


def granted_amount(value: GrantedValue, info: HardwareInfo) -> str:
    if not value.granted:
        return "not applied"
    if value.resource == BANDWIDTH and info.bandwidth:
        return bandwidth(int(value.granted), info.bandwidth)
    if value.resource not in info.caches:
        return value.granted
    ways = int(value.granted, 16).bit_count()
    size = cache_size(ways, info.caches[value.resource], value.domains[0])
    return f"{ways} way{'s' * (ways != 1)}" + (f" ({size})" if size else "")


def granted_position(value: GrantedValue, info: HardwareInfo) -> str:
    """Says which ways a mask has. Returns an empty text for any other value."""
    if not value.granted or value.resource not in info.caches:
        return ""
    mask = int(value.granted, 16)
    ways = [way for way in range(mask.bit_length()) if mask >> way & 1]
    return f"way{'s' * (len(ways) != 1)} {id_ranges(ways)}, mask {mask:x}"


def way_ranges(masks: Mapping[int, str], all_domains: Iterable[int]) -> list[str]:
    """Writes each distinct mask as `0-3`, or as `0-3 @1` unless it is on all the domains."""
    domains_by_ways: dict[str, set[int]] = {}
    for domain, text in masks.items():
        mask = int(text, 16)
        ways = id_ranges(way for way in range(mask.bit_length()) if mask >> way & 1)
        domains_by_ways.setdefault(ways, set()).add(domain)
    everywhere = set(all_domains)
    return [ways if ids == everywhere else f"{ways} @{id_ranges(ids)}" for ways, ids in domains_by_ways.items()]
