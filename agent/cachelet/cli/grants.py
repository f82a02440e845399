"""What a pod asked for beside what it has, in words, from a status or plan document."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from cachelet.cli import render
from cachelet.cli.render import Document
from cachelet.policy import units
from cachelet.resctrl import masks
from cachelet.resctrl.hardware import Unit
from cachelet.resctrl.schemata import BANDWIDTH


class Grant(NamedTuple):
    """One value of the pod's group, and the setting that bears on it."""

    line: str  # of the schemata
    domains: list[int]
    partial: bool  # the line has other domains
    setting: Document | None
    value: str | None  # None: the node cannot use the setting

    @property
    def subject(self) -> str:
        return self.line + (f" @{render.id_ranges(self.domains)}" if self.partial else "")


def grants_of(pod: Document, document: Document) -> Iterator[Grant]:
    """A value that nothing asked for is left out if it is no limit."""
    asked, hardware = pod.get("asked", []), document["hardware"]
    lines = document["groups"].get(pod.get("group"), {}).get("schemata", {})
    for name in sorted(lines, key=lambda name: (name == BANDWIDTH, name.startswith("L2"), name)):
        alike: dict[tuple[int | None, str], list[int]] = {}
        for domain, value in lines[name].items():
            deciders = (i for i, setting in enumerate(asked) if int(domain) in setting["decides"].get(name, ()))
            alike.setdefault((next(deciders, None), value), []).append(int(domain))
        for (index, value), domains in alike.items():
            if index is not None or value != _unrestricted(name, hardware):
                yield Grant(name, domains, len(alike) > 1, None if index is None else asked[index], value)
    for setting in asked:
        if not setting["decides"]:
            domains = [] if setting["domain"] is None else [setting["domain"]]
            yield Grant(setting["key"], domains, bool(domains), setting, None)


def _unrestricted(line: str, hardware: Document) -> str:
    if line == BANDWIDTH:
        return str(hardware["bandwidth"]["maximum"])
    return f"{masks.span(0, hardware['caches'][line]['ways']):x}"


def granted_text(grant: Grant, hardware: Document) -> str:
    if grant.value is None:
        return "not applied"
    if grant.line == BANDWIDTH:
        return render.bandwidth_text(int(grant.value), hardware)
    mask = int(grant.value, 16)
    size = render.cache_size(mask, hardware["caches"][grant.line], grant.domains[0])
    return _ways(mask.bit_count()) + (f" ({size})" if size else "")


def position_text(grant: Grant) -> str:
    if grant.value is None or grant.line == BANDWIDTH:
        return ""
    mask = int(grant.value, 16)
    ways = [way for way in range(mask.bit_length()) if mask >> way & 1]
    return f"way{'s' * (len(ways) != 1)} {render.id_ranges(ways)}, mask {mask:x}"


def rounding_text(grant: Grant, hardware: Document) -> str:
    """The step from the amount to the hardware's terms. Ceilings and fallbacks come after it, and have their notes."""
    if grant.setting is None or grant.value is None:
        return ""
    if grant.line == BANDWIDTH:
        return _bandwidth_rounding(units.parse_bandwidth(grant.setting["value"]), hardware["bandwidth"])
    return _cache_rounding(units.parse_cache(grant.setting["value"]), hardware["caches"][grant.line], grant.domains[0])


def _cache_rounding(amount: units.CacheAmount, cache: Document, domain: int) -> str:
    ways = cache["ways"]
    if isinstance(amount, units.Mask):
        text, count = "a mask needs no rounding", amount.bits.bit_count()
    elif isinstance(amount, units.Ways):
        text, count = "whole ways need no rounding", amount.count
    elif isinstance(amount, units.Range):
        low, high = (float(ways * edge / 100) for edge in (amount.low, amount.high))
        text, count = f"{amount} of {ways} ways runs from {low:.4g} to {high:.4g}", math.ceil(high) - math.ceil(low)
        text += "" if low.is_integer() and high.is_integer() else "; each end rounds up"
    else:
        if isinstance(amount, units.Percent):
            exact, subject = float(ways * amount.value / 100), f"{amount} of {ways} ways"
        else:
            way = cache["wayBytes"][str(domain)]
            exact, subject = amount.count / way, f"{amount} in ways of {units.format_bytes(way)}"
        count = math.ceil(exact := float(f"{exact:.4g}"))
        text = f"{subject} is {exact:g}" + (f", rounded up to {count}" if count != exact else "")
    return text + (f"; this node's least is {_ways(cache['minWays'])}" if count < cache["minWays"] else "")


def _bandwidth_rounding(amount: units.BandwidthAmount, bandwidth: Document) -> str:
    unit = Unit(bandwidth["unit"])
    if amount == units.parse_bandwidth("100%"):
        return "100% is no limit"
    converted = isinstance(amount, units.Percent) != (unit is Unit.PERCENT)
    text = "converted by bandwidthCapacity, then " if converted else ""
    if unit is Unit.PERCENT:
        return f"{text}rounded up to this node's steps of {bandwidth['step']}%, from {bandwidth['minimum']}%"
    return f"{text}rounded down to this node's unit, {unit}"


def _ways(count: int) -> str:
    return f"{count} way{'s' * (count != 1)}"
