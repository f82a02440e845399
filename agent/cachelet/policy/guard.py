"""What the config's `guard` means, and whether it can work on a node."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

from cachelet.api.config import Mode
from cachelet.policy import convert, units
from cachelet.policy.document import quote
from cachelet.policy.fields import Field
from cachelet.resctrl.hardware import Hardware


@dataclass(frozen=True)
class GuardConfig:
    capacity: units.Rate
    high: units.Percent
    low: units.Percent
    floors: dict[str, units.BandwidthAmount | None]  # by class; None is the least that the hardware allows
    protect: tuple[str, ...]
    mode: Mode


def parse_guard(entry: Field, known_class: Callable[[Field], str]) -> GuardConfig:
    """`known_class` reads the name of a class that has a control group, or raises InputError."""
    if not entry["capacity"]:
        raise entry["capacity"].error("is required: the memory bandwidth of one socket, as `cachelet verify` prints it")
    high, low = _mark(entry["high"], 80), _mark(entry["low"], 70)
    if low.value >= high.value:
        raise entry["low" if entry["low"] else "high"].error(f"low ({low}) must be below high ({high})")
    floors: dict[str, units.BandwidthAmount | None] = {}
    for item in entry["throttle"].items():
        if (name := known_class(item["class"])) in floors:
            raise item["class"].error(f"{quote(name)} is listed twice")
        floors[name] = item["floor"].parsed(units.parse_bandwidth, units.BANDWIDTH_FORMS) if item["floor"] else None
    if not floors:
        raise entry["throttle"].error("is required: a list of classes, such as [{class: batch, floor: 10%}]")
    protect = tuple(map(known_class, entry["protect"].items()))
    if both := next((name for name in protect if name in floors), None):
        raise entry["protect"].error(f"{quote(both)} is also under throttle; a class can only be one of the two")
    mode = entry["mode"].member_of(Mode) if entry["mode"] else Mode.ENFORCE
    return GuardConfig(entry["capacity"].parsed(units.parse_rate), high, low, floors, protect, mode)


def _mark(entry: Field, default: int) -> units.Percent:
    if not entry:
        return units.Percent(Fraction(default))
    if not entry.text("a percentage").endswith(("%", "\uff05")):
        raise entry.expected(f"a percentage of the capacity, such as {default}%")
    amount = entry.parsed(units.parse_bandwidth)
    assert isinstance(amount, units.Percent)
    return amount


def floors_on(guard: GuardConfig, hardware: Hardware, domain_capacity: units.Rate | None) -> tuple[dict[str, int], str]:
    """Each class's floor in the kernel's unit, or else why the guard cannot work on this hardware."""
    if (bandwidth := hardware.bandwidth) is None:
        return {}, "this node has no memory bandwidth allocation"
    if "mbm_total_bytes" not in hardware.counters:
        return {}, "this node does not count memory traffic (mbm_total_bytes)"
    floors = {}
    for name, amount in guard.floors.items():
        value, note = convert.to_bandwidth(amount, bandwidth, domain_capacity) if amount else (bandwidth.minimum, None)
        if value is None:
            return {}, f"the floor of {name} is unusable: {note.message if note else ''}"
        floors[name] = convert.round_bandwidth(value, bandwidth)
    return floors, ""
