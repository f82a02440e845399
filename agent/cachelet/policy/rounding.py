"""Rounds a request to one machine, and notes every way in which the result differs from what was asked for."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from cachelet.outcome import Note, Reason, State
from cachelet.policy import convert, units
from cachelet.policy.allocation import Allocation, Cell, WaysByDomain
from cachelet.policy.foreign_ways import avoid_foreign_ways, into_usable
from cachelet.policy.request import Request, Setting, setting_for
from cachelet.policy.sizes import SizeRule
from cachelet.resctrl import masks
from cachelet.resctrl.hardware import Cache, Hardware
from cachelet.resctrl.schemata import Schemata

_MAX_NOTES = 8
_FEATURES = {
    "L3": "L3 cache allocation; on Skylake-SP and Cascade Lake, boot with rdt=l3cat",
    "L2": "L2 cache allocation",
    "MB": "memory bandwidth allocation",
}


@dataclass(frozen=True)
class Machine:
    """Hardware, and the parts of the config that decide how amounts convert on it."""

    hardware: Hardware
    capacity: units.Rate | None = None
    max_exclusive: int = 0  # How many ways of an L3 domain may be exclusive. Other tools may leave some with fewer.

    def max_exclusive_on(self, domain: int) -> int:
        return min(self.max_exclusive, room_for_exclusive(self.hardware.level("L3")[0], domain))


def room_for_exclusive(cache: Cache, domain: int) -> int:
    """Exclusive ways stay below those that devices fill, and leave the others a pool that the kernel accepts."""
    usable = cache.usable(domain)
    devices = masks.extract(cache.shareable, usable) if cache.shareable != cache.full else 0
    return min(masks.lowest(devices) if devices else cache.ways, usable.bit_count() - cache.min_ways)


@dataclass(frozen=True)
class Resolution:
    allocation: Allocation
    effective: frozenset[Setting]  # The settings that decide at least one value on this machine.
    # Each note comes with the L3 domains that it is about. One without any holds whatever is exclusive.
    notes_by_exclusive_ways: tuple[Mapping[Note, tuple[int, ...]], ...] = field(hash=False)

    def notes(self, exclusive_ways: int) -> tuple[Note, ...]:
        """The notes while every L3 domain has this number of exclusive ways."""
        return tuple(self._notes_for(exclusive_ways))[:_MAX_NOTES]

    def notes_at(self, exclusive_ways: WaysByDomain) -> tuple[Note, ...]:
        """The notes while each L3 domain has its own number of exclusive ways."""
        notes = (
            note
            for count in sorted(set(exclusive_ways.values()) or {0}, reverse=True)
            for note, domains in self._notes_for(count).items()
            if not domains or any(exclusive_ways[domain] == count for domain in domains)
        )
        return tuple(dict.fromkeys(notes))[:_MAX_NOTES]

    def notes_on(self, domain: int, exclusive_ways: int) -> set[Note]:
        """The notes about one L3 domain while it has this number of exclusive ways."""
        return {note for note, domains in self._notes_for(exclusive_ways).items() if domain in domains}

    def _notes_for(self, count: int) -> Mapping[Note, tuple[int, ...]]:
        return self.notes_by_exclusive_ways[min(count, len(self.notes_by_exclusive_ways) - 1)]


@dataclass(frozen=True)
class _Value:
    """One value of the schemata, while no way is exclusive and no ceiling applies."""

    value: int
    cache: Cache | None  # None for a bandwidth.
    setting: Setting | None = None  # None if no setting restricts it.

    @property
    def l3(self) -> Cache | None:
        return self.cache if self.cache and self.cache.level == "L3" else None

    @property
    def sized(self) -> bool:
        return self.setting is not None and isinstance(self.setting.amount, units.Size)


def round_request(
    request: Request,
    machine: Machine,
    ceiling: Allocation | None = None,
    inherited: Request = (),
    sizes: SizeRule | None = None,
) -> Resolution:
    """Settings in `inherited` get no notes, as the pod did not ask for them."""
    values, problems = _convert(request, machine)
    fitted = [
        _fit(values, count, ceiling.by_exclusive_ways[count] if ceiling else {}, sizes)
        for count in range(machine.max_exclusive + 1)
    ]
    schemata = tuple(lines for lines, _ in fitted)
    sized = _sized_cells(values, schemata[0], ceiling) if machine.max_exclusive else frozenset()
    return Resolution(
        Allocation(schemata, sized),
        frozenset(value.setting for value in values.values() if value.setting),
        tuple(_to_notes((*problems, *more), frozenset(inherited)) for _, more in fitted),
    )


@dataclass(frozen=True)
class _Problem:
    setting: Setting
    note: Note
    l3_domain: int | None = None


def _convert(request: Request, machine: Machine) -> tuple[dict[Cell, _Value], list[_Problem]]:
    unrestricted = machine.hardware.unrestricted()
    caches = {cache.name: cache for cache in machine.hardware.caches}
    problems = [_Problem(setting, note) for setting in request if (note := _missing_feature(setting, unrestricted))]
    unsupported = {problem.setting for problem in problems}
    supported = tuple(setting for setting in request if setting not in unsupported)
    values = {}
    for name, line in unrestricted.items():
        cache = caches.get(name)
        for domain, maximum in line.items():
            values[name, domain], candidates = _Value(maximum, cache), supported
            while setting := setting_for(candidates, name, domain):
                value, note = _convert_amount(setting, cache, domain, machine)
                problems += [_Problem(setting, note)] if note else []
                if value is not None and cache and cache.foreign:
                    assert isinstance(setting.amount, units.CacheAmount)
                    value, note = avoid_foreign_ways(value, setting.amount, cache, domain, machine.hardware)
                    problems += [_Problem(setting, note)] if note else []
                if value is not None:
                    values[name, domain] = _Value(value, cache, setting)
                    break
                # This amount cannot be used here. A broader setting must decide, or its limit would be lost.
                candidates = tuple(other for other in candidates if other is not setting)
    return values, problems


def _convert_amount(setting: Setting, cache: Cache | None, domain: int, machine: Machine) -> convert.Converted:
    if cache:
        assert isinstance(setting.amount, units.CacheAmount)
        return convert.to_mask(setting.amount, cache, domain)
    assert machine.hardware.bandwidth
    assert isinstance(setting.amount, units.BandwidthAmount)
    return convert.to_bandwidth(setting.amount, machine.hardware.bandwidth, machine.capacity)


def _missing_feature(setting: Setting, lines: Schemata) -> Note | None:
    line, resource = setting.key.line, setting.key.resource
    domains = next((list(ids) for name, ids in lines.items() if name.startswith(line)), None)
    if domains is None and any(name.startswith(resource) for name in lines):
        option = "cdp" if resource == "L3" else "cdpl2"
        return Note(Reason.UNSUPPORTED_RESOURCE, f"code and data are split only when resctrl is mounted with {option}")
    if domains is None:
        return Note(Reason.UNSUPPORTED_RESOURCE, f"this node has no {_FEATURES[resource]}")
    if setting.domain is not None and setting.domain not in domains:
        ids = ", ".join(map(str, domains[:32]))
        return Note(Reason.UNKNOWN_DOMAIN, f"this node has no {resource} domain {setting.domain}, only {ids}")
    return None


def _fit(
    values: Mapping[Cell, _Value], exclusive_ways: int, limits: Schemata, sizes: SizeRule | None
) -> tuple[Schemata, list[_Problem]]:
    """Moves L3 masks off the exclusive ways, places sizes, and then cuts every value to its ceiling."""
    lines: dict[str, dict[int, int]] = {}
    problems: list[_Problem] = []
    for (name, domain), unmoved in values.items():
        asked, more = _beside_ceiling(unmoved, domain, limits.get(name, {}).get(domain, unmoved.value))
        problems += more
        value, setting, l3 = asked.value, asked.setting, asked.l3
        if l3 and exclusive_ways:
            if setting and (note := _pool_note(asked, l3, domain, exclusive_ways)):
                problems.append(_Problem(setting, note, domain))
            value = convert.into_pool(value, asked.sized, l3, domain, exclusive_ways)
        rule = sizes if sizes and l3 and asked.sized and setting in sizes.overrides else None
        if rule and setting and l3:
            value, note = rule.place(value, l3, domain, exclusive_ways)
            problems += [_Problem(setting, note, domain)] if note else []
        limit = limits.get(name, {}).get(domain, value)
        granted = convert.clamp(value, limit, asked.cache) if asked.cache else min(value, limit)
        if rule and setting and (note := rule.warning(granted, name, domain, exclusive_ways)):
            problems.append(_Problem(setting, note, domain))
        if setting and granted != value:
            note = Note(Reason.CEILING, f"{setting.amount} is cut to the namespace's ceiling")
            problems.append(_Problem(setting, note, domain if l3 else None))
        lines.setdefault(name, {})[domain] = granted
    return lines, problems


def _beside_ceiling(asked: _Value, domain: int, limit: int) -> tuple[_Value, list[_Problem]]:
    """Moves a mask that another tool's ways part from its ceiling, or it would get all of the ceiling's ways."""
    cache = asked.cache
    if not (cache and cache.foreign and asked.setting) or asked.value & (limit | cache.usable(domain)):
        return asked, []
    note = Note(Reason.FOREIGN_WAYS, f"{asked.setting.amount} is moved past another tool's ways, towards the ceiling's")
    moved = replace(asked, value=into_usable(asked.value, asked.sized, cache, domain))
    return moved, [] if asked.sized else [_Problem(asked.setting, note)]


def _pool_note(asked: _Value, cache: Cache, domain: int, exclusive_ways: int) -> Note | None:
    if not asked.value & cache.usable(domain):
        return None
    pool, needed = convert.shared_pool(cache, domain, exclusive_ways).bit_count(), asked.value.bit_count()
    if not asked.sized:
        return Note(Reason.SCALED, f"scaled into the {pool} of {cache.ways} ways that are not exclusive", State.APPLIED)
    if needed > pool:
        return Note(Reason.POOL_TOO_SMALL, f"needs {needed} ways, and only {pool} are not exclusive")
    return None


def _sized_cells(values: Mapping[Cell, _Value], nominal: Schemata, ceiling: Allocation | None) -> frozenset[Cell]:
    """A mask that the ceiling replaced whole counts as a size only if the ceiling is one."""
    sized = set()
    for (name, domain), asked in values.items():
        if ceiling and asked.value != nominal[name][domain] == ceiling.nominal[name][domain]:
            sized |= {(name, domain)} & ceiling.sized
        elif asked.l3 and asked.sized:
            sized.add((name, domain))
    return frozenset(sized)


def _to_notes(problems: Iterable[_Problem], inherited: frozenset[Setting]) -> dict[Note, tuple[int, ...]]:
    notes: dict[Note, tuple[int, ...]] = {}
    for problem in problems:
        if not inherited or problem.setting not in inherited:
            note = problem.note._replace(message=f"{problem.setting.origin}: {problem.note.message}")
            notes[note] = notes.get(note, ()) + (() if problem.l3_domain is None else (problem.l3_domain,))
    return notes
