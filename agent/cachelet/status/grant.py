"""What a pod is granted, in the words and units of its events."""

from collections.abc import Iterator, Mapping

from cachelet.api.pod import PlannedPod
from cachelet.policy import network
from cachelet.policy.units import format_bytes, format_rate
from cachelet.resctrl.hardware import Bandwidth, Cache, Hardware, Unit
from cachelet.resctrl.schemata import BANDWIDTH, Schemata
from cachelet.resctrl.topology import spell_ids


def describe_grant(lines: Schemata, hardware: Hardware, exclusive_domains: frozenset[int]) -> str:
    """Such as `1 way of L3 (1.45Mi, mask 0x4), and no bandwidth limit`."""
    phrases: list[str] = []
    for cache in hardware.caches:
        line, is_l3 = lines.get(cache.name, {}), cache.level == "L3"
        if is_l3 or set(line.values()) != {cache.full} or not hardware.level("L3"):
            own = exclusive_domains if is_l3 else frozenset()
            phrases += _by_domain({domain: _ways(cache, domain, mask, domain in own) for domain, mask in line.items()})
    if bandwidth := hardware.bandwidth:
        phrases += _by_domain({domain: _limit(bandwidth, value) for domain, value in lines.get(BANDWIDTH, {}).items()})
    return ", and ".join(filter(None, (", ".join(phrases[:-1]), *phrases[-1:])))


def describe_whole_grant(pod: PlannedPod) -> str:
    """Adds the pod's network limits, and its containers that are in other groups."""
    clauses = [pod.granted_in_words]
    if pod.network:
        rates = {"ingress": pod.network.ingress, "egress": pod.network.egress}
        limits = (f"{network.format_rate(bits // 8)} of {direction}" for direction, bits in rates.items() if bits)
        clauses.append(" and ".join(limits))
    for names, part in pod.parts:
        if part.granted_in_words:
            clauses.append(f"{part.granted_in_words} for the container{'s' * (len(names) > 1)} {', '.join(names)}")
    return "; ".join(filter(None, clauses)) or pod.granted


def format_bandwidth(value: int, unit: Unit) -> str:
    """A value of the MB line, as a rate or a percentage."""
    return format_rate(value * unit.bytes_per_second) if unit.bytes_per_second else f"{value}%"


def _by_domain(phrases: Mapping[int, str]) -> Iterator[str]:
    """Domains are named only where they differ."""
    alike: dict[str, list[int]] = {}
    for domain, phrase in phrases.items():
        alike.setdefault(phrase, []).append(domain)
    for phrase, ids in alike.items():
        yield phrase if len(alike) == 1 else f"{phrase} on domain{'s' * (len(ids) > 1)} {spell_ids(ids)}"


def _ways(cache: Cache, domain: int, mask: int, exclusive: bool) -> str:
    count = mask.bit_count()
    size = f"{format_bytes(count * cache.way_bytes[domain])}, " if cache.way_bytes.get(domain) else ""
    return f"{count} {'exclusive ' * exclusive}way{'s' * (count != 1)} of {cache.name} ({size}mask {mask:#x})"


def _limit(bandwidth: Bandwidth, value: int) -> str:
    if value >= bandwidth.maximum:
        return "no bandwidth limit"
    return f"a bandwidth limit of {format_bandwidth(value, bandwidth.unit)}"
