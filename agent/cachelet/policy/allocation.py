"""An allocation: a request rounded to one machine, ready to be written."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from cachelet.outcome import Note, Reason, State
from cachelet.policy import convert, units
from cachelet.policy.request import Request, Setting, setting_for
from cachelet.resctrl import masks
from cachelet.resctrl.hardware import Cache, Hardware
from cachelet.resctrl.schemata import BANDWIDTH, Schemata

_Cell = tuple[str, int]  # a schemata line, and a domain in it
_MAX_NOTES = 8
_HINTS = {
    "L3": "L3 cache allocation; on Skylake-SP and Cascade Lake, boot with rdt=l3cat",
    "L2": "L2 cache allocation",
    "MB": "memory bandwidth allocation",
}


@dataclass(frozen=True, eq=False)
class Allocation:
    """Schemata for each number of exclusive ways that the node may come to have.

    Two allocations are equal only if they stay so whatever is exclusive. Their pods can then share a group for good.
    """

    by_taken: tuple[Schemata, ...]
    sized: frozenset[_Cell] = frozenset()
    found: bool = False  # read from a group, so the request behind it is unknown

    @cached_property
    def _identity(self) -> str:
        lines = [sorted((name, sorted(line.items())) for name, line in each.items()) for each in self.by_taken]
        return repr((lines, sorted(self.sized)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Allocation) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def at(self, taken: int, hardware: Hardware) -> Schemata:
        if taken < len(self.by_taken):
            return self.by_taken[taken]
        lines = dict(self.by_taken[-1])
        for cache in hardware.level("L3"):
            pool = masks.span(taken, cache.ways)
            lines[cache.name] = {d: convert.clamp(mask, pool, cache) for d, mask in lines.get(cache.name, {}).items()}
        return lines


@dataclass(frozen=True)
class Resolution:
    allocation: Allocation
    notes_by_taken: tuple[tuple[Note, ...], ...]
    effective: frozenset[Setting]  # those that decide at least one value here

    def notes(self, taken: int) -> tuple[Note, ...]:
        return self.notes_by_taken[min(taken, len(self.notes_by_taken) - 1)]


@dataclass(frozen=True)
class Machine:
    """Hardware, and the parts of the config that decide how amounts convert on it."""

    hardware: Hardware
    capacity: units.Rate | None = None
    max_exclusive: int = 0


def is_within(schemata: Schemata, ceiling: Schemata) -> bool:
    return all(
        value <= limit if name == BANDWIDTH else not value & ~limit
        for name, line in schemata.items()
        for domain, value in line.items()
        if (limit := ceiling.get(name, {}).get(domain)) is not None
    )


def resolve(
    request: Request, machine: Machine, ceiling: Allocation | None = None, inherited: Request = ()
) -> Resolution:
    """Round a request to the machine, inside a ceiling. What befalls its `inherited` settings is not worth a note."""
    draft = _Draft(machine, request, frozenset(inherited))
    fitted = [draft.fit(taken, ceiling) for taken in range(machine.max_exclusive + 1)]
    nominal = fitted[0][0]
    sized = {cell for cell in draft.sized if cell[0].startswith("L3")}
    if ceiling:
        replaced = {cell for cell in draft.cells if nominal[cell[0]][cell[1]] != draft.values[cell]}
        replaced = {
            (name, domain) for name, domain in replaced if nominal[name][domain] == ceiling.by_taken[0][name][domain]
        }
        sized = sized - replaced | ceiling.sized & replaced
    return Resolution(
        Allocation(tuple(schemata for schemata, _ in fitted), frozenset(sized if machine.max_exclusive else ())),
        tuple(tuple(dict.fromkeys((*draft.notes, *notes)))[:_MAX_NOTES] for _, notes in fitted),
        frozenset(draft.deciders.values()),
    )


@dataclass
class _Draft:
    """A request's values while nothing is exclusive and no ceiling applies."""

    machine: Machine
    request: Request
    inherited: frozenset[Setting]
    values: dict[_Cell, int] = field(default_factory=dict)
    deciders: dict[_Cell, Setting] = field(default_factory=dict)
    sized: set[_Cell] = field(default_factory=set)
    notes: list[Note] = field(default_factory=list)

    def __post_init__(self) -> None:
        full = self.machine.hardware.unrestricted()
        self.caches = {cache.name: cache for cache in self.machine.hardware.caches}
        self.values = {(name, domain): value for name, line in full.items() for domain, value in line.items()}
        self.cells = list(self.values)
        usable = []
        for setting in self.request:
            problem = _missing(setting, full)
            self.notes += self._about(setting, problem)
            usable += [] if problem else [setting]
        for cell in self.cells:
            candidates = tuple(usable)
            while (decider := setting_for(candidates, *cell)) and not self._decide(cell, decider):
                candidates = tuple(setting for setting in candidates if setting is not decider)

    def _decide(self, cell: _Cell, setting: Setting) -> bool:
        """False if the amount cannot be used here. A broader setting must then decide, or its limit would be lost."""
        amount, bandwidth = setting.amount, self.machine.hardware.bandwidth
        if cell[0] == BANDWIDTH:
            assert bandwidth
            assert isinstance(amount, units.BandwidthAmount)
            value, note = convert.to_bandwidth(amount, bandwidth, self.machine.capacity)
        else:
            assert isinstance(amount, units.CacheAmount)
            value, note = convert.to_mask(amount, self.caches[cell[0]], cell[1])
        self.notes += self._about(setting, note)
        if value is not None:
            self.values[cell], self.deciders[cell] = value, setting
            if isinstance(amount, units.Size):
                self.sized.add(cell)
        return value is not None

    def _about(self, setting: Setting | None, note: Note | None) -> Iterator[Note]:
        if setting and note and setting not in self.inherited:
            yield note._replace(message=f"{setting.origin}: {note.message}")

    def fit(self, taken: int, ceiling: Allocation | None) -> tuple[Schemata, list[Note]]:
        lines: dict[str, dict[int, int]] = {}
        notes: list[Note] = []
        limits = ceiling.by_taken[taken] if ceiling else {}
        for cell, value in self.values.items():
            (name, domain), setting = cell, self.deciders.get(cell)
            cache = self.caches.get(name)
            if cache and cache.level == "L3" and taken:
                notes += self._about(setting, _pool_note(value, cell in self.sized, cache, taken))
                value = convert.into_pool(value, cell in self.sized, cache, taken)
            limit = limits.get(name, {}).get(domain, value)
            granted = convert.clamp(value, limit, cache) if cache else min(value, limit)
            if granted != value and setting:
                notes += self._about(
                    setting, Note(Reason.CEILING, f"{setting.amount} is cut to the namespace's ceiling")
                )
            lines.setdefault(name, {})[domain] = granted
        return lines, notes


def _missing(setting: Setting, lines: Schemata) -> Note | None:
    line, resource = setting.key.line, setting.key.resource
    domains = next((list(ids) for name, ids in lines.items() if name.startswith(line)), None)
    if domains is None and any(name.startswith(resource) for name in lines):
        option = "cdp" if resource == "L3" else "cdpl2"
        return Note(Reason.UNSUPPORTED_RESOURCE, f"code and data are split only when resctrl is mounted with {option}")
    if domains is None:
        return Note(Reason.UNSUPPORTED_RESOURCE, f"this node has no {_HINTS[resource]}")
    if setting.domain is not None and setting.domain not in domains:
        ids = ", ".join(map(str, domains[:32]))
        return Note(Reason.UNKNOWN_DOMAIN, f"this node has no {resource} domain {setting.domain}, only {ids}")
    return None


def _pool_note(mask: int, sized: bool, cache: Cache, taken: int) -> Note | None:
    pool = cache.ways - taken
    if not sized:
        return Note(Reason.SCALED, f"scaled into the {pool} of {cache.ways} ways that are not exclusive", State.APPLIED)
    if mask.bit_count() > pool:
        return Note(Reason.POOL_TOO_SMALL, f"needs {mask.bit_count()} ways, and only {pool} are not exclusive")
    return None
