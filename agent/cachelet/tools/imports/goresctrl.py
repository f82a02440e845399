"""Converting goresctrl's classes. It rounds in its own way, so the config holds the masks that it would write."""

import sys
from collections.abc import Mapping
from dataclasses import replace

from cachelet.errors import InputError
from cachelet.policy.config import is_class_name
from cachelet.policy.document import Value, quote
from cachelet.policy.fields import Field
from cachelet.policy.goresctrl import DEFAULT_CLASS
from cachelet.policy.request import Key
from cachelet.resctrl.hardware import Bandwidth, Cache, Hardware, Unit, discover, read_optional
from cachelet.resctrl.port import Resctrl
from cachelet.resctrl.schemata import BANDWIDTH, UNLIMITED_MIBPS
from cachelet.tools.imports import goresctrl_file, goresctrl_ways
from cachelet.tools.imports.goresctrl_file import MBPS, PERCENT, UNIFIED, RdtConfig, Section
from cachelet.tools.imports.goresctrl_keys import known_part, read_switches
from cachelet.tools.imports.goresctrl_sources import Source, find_sources
from cachelet.tools.imports.result import Imported, render_config

_EVERYTHING = "100%"
_KEY_OF_LINE = {key.line: key.value for key in Key}
_QOS_CLASSES = {"LSR": "Guaranteed", "LS": "Burstable", "BE": "BestEffort"}
_UNSET: dict[str, object] = {
    "mode": "Enforce",
    "classes": {},
    "qos": {},
    "default": {},
    "monitoring": "all",
    "goresctrlAnnotations": False,
    "namespaces": [],
}
_HEADING = "Imported from goresctrl. Masks hold for one kind of hardware: import again for another."
_NO_BANDWIDTH_NOTE = "not carried over; goresctrl sets no bandwidth where min_bandwidth is 0, as it is here"
_NO_HARDWARE_NOTE = (
    "no hardware was given, so it is not checked that the masks and the number of classes fit, and a percentage of "
    "bandwidth keeps goresctrl's value on Intel and Arm only; --profile or --resctrl-root settles both"
)


def read_hardware(fs: Resctrl) -> Hardware:
    """Keeps AMD's minimums of 0, which cachelet raises to 1, because they change what goresctrl does."""
    hardware = discover(fs)
    if hardware.bandwidth and read_optional(fs, "info/MB/min_bandwidth").strip() == "0":
        hardware = replace(hardware, bandwidth=replace(hardware.bandwidth, minimum=0))
    no_minimum = {c.name for c in hardware.caches if read_optional(fs, f"info/{c.name}/min_cbm_bits").strip() == "0"}
    return replace(
        hardware, caches=tuple(replace(c, min_ways=0) if c.name in no_minimum else c for c in hardware.caches)
    )


def convert(text: str, hardware: Hardware | None, ignore_unknown_keys: bool = False) -> Imported:
    notes: list[str] = []
    sources = find_sources(text, notes)
    configs = [(source.label, _settings(source, hardware, ignore_unknown_keys, notes)) for source in sources]
    base = next((settings for label, settings in configs if not label), {})
    nodes = []
    for label, settings in configs:
        if label:
            notes.append(f"an entry of `nodes` is for the nodes with the label {'='.join(label)}; check that it is set")
            # Such a config replaces the one for all nodes, while an entry of `nodes` inherits what it does not name.
            nodes.append({"selector": {"matchLabels": dict([label])}} | {key: _UNSET[key] for key in base} | settings)
    return render_config(_HEADING, base | {"nodes": nodes}, notes)


def _settings(source: Source, hardware: Hardware | None, ignore_unknown: bool, notes: list[str]) -> dict[str, object]:
    """Returns the keys of our config that one of goresctrl's sets."""
    root = known_part(source, ignore_unknown, notes)
    switches = read_switches(source.program, root, notes)
    file = goresctrl_file.parse(root, notes)
    if not file.classes:
        notes.append(f"{root.path or 'the file'} has no classes, so the config sets nothing")
    classes = _classes(file, hardware, notes)
    default = classes.pop(DEFAULT_CLASS, None)
    denied = {rdt_class.name for rdt_class, _ in file.classes if rdt_class.denied} & classes.keys()
    rule = {"match": ["*"], "classes": [name for name in classes if name not in denied]}
    qos = {key: name for key, name in _QOS_CLASSES.items() if switches.by_qos and name in classes}
    if switches.by_qos and classes:
        missing = (name for name in _QOS_CLASSES.values() if name not in classes)
        notes += [f"{root.path}: no class is named {name}, so `qos` gives such pods none" for name in missing]
    settings: dict[str, object] = {
        "mode": None if switches.enforced else "Observe",
        "classes": classes,
        "qos": qos,
        "default": default,
        "monitoring": None if switches.monitoring else "none",
        "goresctrlAnnotations": bool(file.classes),
        "namespaces": [rule] if denied else None,
    }
    return {key: value for key, value in settings.items() if value}


def _classes(file: RdtConfig, hardware: Hardware | None, notes: list[str]) -> dict[str, Value]:
    if hardware is None:
        hardware = _placeholder_hardware(file)
        notes += [_NO_HARDWARE_NOTE] if file.classes else []
    _check_resources(file, hardware, notes)
    for section in _all_sections(file):
        _check_values(section, hardware, notes)
    bandwidth = hardware.bandwidth
    if bandwidth and not bandwidth.minimum and BANDWIDTH in file.optional:
        bandwidth = None
        notes += [
            f"{each.bandwidth.field.path}: {_NO_BANDWIDTH_NOTE}" for each in _all_sections(file) if each.bandwidth
        ]
    partition_masks = {
        (cache.name, domain): goresctrl_ways.divide(file.partitions, cache, domain)
        for cache in hardware.caches
        for domain in cache.domains
    }
    classes: dict[str, Value] = {}
    for rdt_class, partition in file.classes:
        lines: dict[str, dict[int, str]] = {}
        for cache in hardware.caches:
            for domain in cache.domains:
                mask = goresctrl_ways.class_mask(
                    rdt_class, partition, partition_masks[cache.name, domain], cache, domain
                )
                lines.setdefault(cache.name, {})[domain] = _EVERYTHING if mask == cache.full else hex(mask)
        if bandwidth:
            lines[BANDWIDTH] = {d: _bandwidth(rdt_class, partition, bandwidth, d, notes) for d in bandwidth.domains}
        if rdt_class.name == DEFAULT_CLASS or is_class_name(rdt_class.name):
            classes[rdt_class.name] = _allocation(lines, explicit=rdt_class.name == DEFAULT_CLASS)
        else:
            notes.append(f"{rdt_class.field.path}: not carried over; give it a short, printable name")
    return classes


def _all_sections(file: RdtConfig) -> list[Section]:
    return [*file.partitions, *(rdt_class for rdt_class, _ in file.classes)]


def _placeholder_hardware(file: RdtConfig) -> Hardware:
    """Makes up hardware for a file of plain masks and one unit of bandwidth. Any other file needs the real one."""
    units = {PERCENT, MBPS}
    levels: set[str] = set()
    for section in _all_sections(file):
        levels.update(section.caches)
        for allocation in section.allocations().values():
            if allocation.named or allocation.rest is None:
                raise _needs_hardware(allocation.field, "its cache ids")
        for shares in (shares for allocation in section.caches.values() for shares in allocation.values()):
            if len(shares) > 1 or not shares[UNIFIED].mask:
                cause = "whether it has CDP" if len(shares) > 1 else "its number of ways"
                raise _needs_hardware(shares[UNIFIED].field, cause)
    lists = [values for section in _all_sections(file) if section.bandwidth for values in section.bandwidth.values()]
    for values in lists:
        units = {unit for unit in units if goresctrl_file.in_unit(values, unit)}
    if lists and len(units) > 1:
        raise _needs_hardware(lists[0], "whether it is mounted with mba_MBps")
    unit, maximum = (Unit.MIBPS, UNLIMITED_MIBPS) if units == {MBPS} else (Unit.PERCENT, 100)
    return Hardware(
        caches=tuple(Cache(level, (0,), ways=64) for level in sorted(levels, reverse=True)),
        bandwidth=Bandwidth((0,), unit, 1, 1, maximum, per_core=False) if lists else None,
        slots=sys.maxsize,
    )


def _needs_hardware(field: Field, cause: str) -> InputError:
    return field.error(
        f"what goresctrl makes of this depends on the hardware ({cause}), and none was given; "
        "add --resctrl-root /sys/fs/resctrl on the node, or --profile"
    )


def _domains(hardware: Hardware, resource: str) -> tuple[int, ...]:
    if resource == BANDWIDTH:
        return hardware.bandwidth.domains if hardware.bandwidth else ()
    return next((cache.domains for cache in hardware.level(resource)), ())


def _check_resources(file: RdtConfig, hardware: Hardware, notes: list[str]) -> None:
    for rdt_class, _ in file.classes:
        for resource, allocation in rdt_class.allocations().items():
            if not _domains(hardware, resource) and resource not in file.optional:
                remedy = f"remove it, or set options.{resource.lower()}.optional"
                raise allocation.field.error(f"this node has no {resource} allocation; {remedy}")
    needed = sum(rdt_class.name != DEFAULT_CLASS for rdt_class, _ in file.classes)
    if needed > hardware.slots:
        raise InputError(f"partitions: their classes need {needed} control groups, and this node has {hardware.slots}")
    for section in _all_sections(file):
        for resource, allocation in section.allocations().items():
            if not (domains := _domains(hardware, resource)):
                notes.append(f"{allocation.field.path}: not carried over; this node has no {resource} allocation")
                continue
            for ids, field, _ in allocation.named:
                if not ids or not ids.issubset(domains):
                    notes.append(f"{field.path}: ids that this node lacks are not carried over")


def _check_values(section: Section, hardware: Hardware, notes: list[str]) -> None:
    """goresctrl reads every value, also one for an id that the node lacks."""
    for level, allocation in section.caches.items():
        caches = hardware.level(level)
        for shares in allocation.values():
            for share in shares.values():
                if caches and 0 < share.mask.bit_count() < caches[0].min_ways:
                    raise share.field.expected(f"at least this node's minimum of {caches[0].min_ways} ways")
                if share.lacks_quotes:
                    notes.append(f"{share.field.path}: read as a mask, though goresctrl takes one only in quotes")
            if len(shares) > 1 and len(caches) == 1:
                notes.append(f"{allocation.field.path}: code and data are not carried over, as {level} has no CDP here")
    for values in section.bandwidth.values() if section.bandwidth else ():
        unit = _unit(hardware.bandwidth)
        used = f"{goresctrl_file.bandwidth(values, unit)}{unit}"
        known = goresctrl_file.in_unit(values, PERCENT) + goresctrl_file.in_unit(values, MBPS)
        if hardware.bandwidth and len(known) > 1:
            notes.append(f"{values.path}: only {used} is carried over, the first value in this node's unit")
        for item in values.items():
            if item not in known:
                notes.append(
                    f"{item.path}: {quote(str(item.value or ''))} is not carried over; it is in neither % nor MBps"
                )


def _unit(bandwidth: Bandwidth | None) -> str:
    return MBPS if bandwidth and bandwidth.unit is Unit.MIBPS else PERCENT


def _bandwidth(rdt_class: Section, partition: Section, bandwidth: Bandwidth, domain: int, notes: list[str]) -> str:
    if partition.bandwidth is None:
        return _EVERYTHING
    unit = _unit(bandwidth)
    whole = UNLIMITED_MIBPS if unit == MBPS else 100
    lists = (section.bandwidth.at(domain) if section.bandwidth else None for section in (rdt_class, partition))
    own, limit = (goresctrl_file.bandwidth(values, unit) if values else whole for values in lists)
    if bandwidth.unit is Unit.PERCENT:
        limit = max(limit, bandwidth.minimum)
    value = min(own, limit) if unit == MBPS else own * limit // 100
    if value > bandwidth.maximum:
        raise rdt_class.field.error(f"its bandwidth comes to {value}{unit}, which the kernel refuses; give it less")
    if value == 0 and bandwidth.unit is not Unit.PERCENT:
        notes.append(f"{rdt_class.field.path}: a bandwidth of 0 is not carried over; it gets the smallest above that")
    value = max(value, bandwidth.minimum, 1)
    if bandwidth.unit is Unit.EIGHTHS:
        rate = f"{value / 8:g}GB/s"
        notes.append(
            f"{rdt_class.field.path}: goresctrl would write {value}% as {value}, which this node reads as {rate}; "
            f"the config keeps that limit, so write {value}% there if a share was meant"
        )
        return rate
    return _EVERYTHING if value == whole else f"{value}{'MiB/s' if unit == MBPS else '%'}"


def _allocation(lines: Mapping[str, Mapping[int, str]], explicit: bool) -> dict[str, Value]:
    """The default group keeps what the config does not name, so its full values must be `explicit`."""
    allocation: dict[str, Value] = {}
    for name, line in lines.items():
        alike = all(other == line for other_name, other in lines.items() if other_name[:2] == name[:2])
        key, values = _KEY_OF_LINE[name[:2] if alike else name], set(line.values())
        if len(values) > 1:
            allocation[key] = {str(domain): value for domain, value in line.items()}
        elif explicit or values != {_EVERYTHING}:
            allocation[key] = values.pop()
    return allocation
