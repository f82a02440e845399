"""One config on one machine: its standing groups, and what each pod may demand there."""

import hashlib
from dataclasses import dataclass, replace
from functools import lru_cache

from cachelet.outcome import Note, Reason
from cachelet.pod import Pod
from cachelet.policy import annotations, convert, koordinator
from cachelet.policy.allocation import Allocation, Machine, Resolution, is_within, resolve
from cachelet.policy.classes import CheckedRequest, check_request
from cachelet.policy.config import Config, NamespaceRule
from cachelet.policy.request import Key, Request, override
from cachelet.resctrl import masks
from cachelet.resctrl.hardware import Hardware
from cachelet.resctrl.names import Kind
from cachelet.resctrl.schemata import BANDWIDTH, Schemata
from cachelet.resctrl.tree import DEFAULT


@dataclass(frozen=True)
class Ceiling:
    group: str  # where the namespace's pods that ask for nothing go
    bound: Allocation
    unenforced: tuple[Note, ...]


@dataclass(frozen=True)
class ResolvedRequest:
    """What a pod gets if the node has room. A rejected pod's is that of a pod without annotations."""

    settings: Request
    resolution: Resolution
    rule: NamespaceRule
    ceiling: Ceiling | None
    class_name: str
    home: str | None  # the standing or default group that gives it just this
    exclusive_ways: int = 0
    private: bool = False  # needs a group to itself
    annotated: bool = False
    notes: tuple[Note, ...] = ()
    rejection: Note | None = None

    @property
    def allocation(self) -> Allocation:
        return self.resolution.allocation


def _extent(allocation: Allocation) -> int:
    """Smaller for an allocation that lies within another."""
    lines = allocation.by_taken[0].items()
    return sum(value if name == BANDWIDTH else value.bit_count() for name, line in lines for value in line.values())


class Policy:
    def __init__(self, config: Config, hardware: Hardware, unavailable: str = "") -> None:
        """`unavailable` says why the node has no resctrl, if it has none."""
        self.config, self.hardware, self.unavailable = config, hardware, unavailable
        self.problems: list[str] = []  # where the config asks for what this node cannot do
        self.machine = Machine(hardware, config.bandwidth_capacity, self._max_exclusive())
        self.default = self._checked(config.default)
        self.static_groups: dict[str, Allocation] = {}  # in the order in which they get slots
        self._ceilings = {rule: self._ceiling(rule) for rule in config.namespaces if rule.ceiling}
        # If slots run out, the pods of a wider ceiling can wait in a narrower one's group, but not the reverse.
        self.static_groups = dict(sorted(self.static_groups.items(), key=lambda item: _extent(item[1])))
        for name, request in config.classes.items():
            if request or name not in config.networks:  # network limits alone need no slot
                self.static_groups[Kind.CLASS.named(name)] = self._checked(request).allocation
        self._demand = lru_cache(maxsize=256)(self._new_demand)

    def resolve(self, pod: Pod) -> ResolvedRequest:
        given = tuple(sorted(annotations.relevant(pod.annotations).items()))
        return self._demand(self.config.rule_for(pod.namespace), koordinator.qos_class(pod), given)

    def admits(self, ceiling: Ceiling | None, schemata: Schemata, taken: int, exclusive_ways: int = 0) -> bool:
        """Whether a group with these schemata is within a ceiling while `taken` ways are exclusive."""
        if ceiling is None:
            return True
        if exclusive_ways:
            rest = self._without_l3(ceiling).by_taken[0]
            return exclusive_ways <= self._ways_allowed(ceiling) and is_within(schemata, rest)
        return is_within(schemata, ceiling.bound.at(taken, self.hardware))

    def _checked(self, request: Request) -> Resolution:
        resolution = resolve(request, self.machine)
        self.problems += [note.message for note in resolution.notes(0)]
        return resolution

    def _max_exclusive(self) -> int:
        size, caches = self.config.exclusive_max, self.hardware.level("L3")
        if size is None:
            return 0
        if not caches:
            self.problems.append("exclusive: this node has no L3 cache allocation")
            return 0
        cache = caches[0]
        mask, note = convert.to_mask(size, cache, cache.domains[0])
        if note:
            self.problems.append(f"exclusive.max: {note.message}")
        below_devices = masks.lowest(cache.shareable) if cache.shareable not in (0, cache.full) else cache.ways
        return min((mask or 0).bit_count(), below_devices, cache.ways - cache.min_ways)

    def _ceiling(self, rule: NamespaceRule) -> Ceiling:
        bound = self._checked(rule.ceiling)
        allocation = resolve(override(self.config.default, rule.ceiling), self.machine).allocation
        group = next((name for name, other in self.static_groups.items() if other == allocation), None)
        if group is None:
            # Named after its namespaces, so that it is still theirs when the config is edited or reordered.
            group = Kind.CEILING.named(hashlib.sha256(" ".join(sorted(rule.patterns)).encode()).hexdigest()[:8])
            self.static_groups.setdefault(group, allocation)  # a repeated `match` is never reached
        idle = resolve(tuple(setting for setting in rule.ceiling if setting not in bound.effective), self.machine)
        unenforced = (note for note in idle.notes(0) if note in bound.notes(0) and note.reason != Reason.UNKNOWN_DOMAIN)
        return Ceiling(group, bound.allocation, tuple(unenforced))

    def _new_demand(self, rule: NamespaceRule, qos: str, given: tuple[tuple[str, str], ...]) -> ResolvedRequest:
        checked = check_request(self.config, rule, qos, dict(given))
        return replace(self._granted(rule, checked), annotated=bool(given), rejection=checked.rejection)

    def _granted(self, rule: NamespaceRule, checked: CheckedRequest) -> ResolvedRequest:
        ceiling, wishes, class_name = self._ceilings.get(rule), checked.parsed, checked.class_name
        base, inherited, request = checked.base, checked.inherited, checked.settings
        home = Kind.CLASS.named(class_name) if checked.from_class else ceiling.group if ceiling else DEFAULT
        # An override that this node cannot apply must not cost the pod what it would have replaced.
        usable = tuple(setting for setting in wishes.overrides if resolve((setting,), self.machine).effective)
        unusable = resolve(tuple(setting for setting in wishes.overrides if setting not in usable), self.machine)
        resolution = resolve(override(base, usable), self.machine, ceiling.bound if ceiling else None, inherited)
        notes = (*unusable.notes(0), *wishes.notes, *(ceiling.unenforced if ceiling else ()))
        demand = ResolvedRequest(request, resolution, rule, ceiling, class_name, None, notes=notes)
        if wishes.exclusive and any(s.key is Key.CACHE for s in resolution.effective.intersection(request)):
            return self._exclusive(demand, override(base, usable), inherited)
        if not usable and resolution.effective.isdisjoint(wishes.koordinator or ()):
            if home == DEFAULT or wishes.koordinator:
                return replace(demand, home=home)
            for name in (home, ceiling.group if ceiling else home):
                if self.static_groups[name] == resolution.allocation:
                    return replace(demand, home=name)
        return replace(demand, private=self._is_metered(resolution.allocation))

    def _exclusive(self, demand: ResolvedRequest, request: Request, inherited: Request) -> ResolvedRequest:
        """The planner chooses where exclusive ways lie, so a ceiling limits only their count."""
        machine = replace(self.machine, max_exclusive=0)
        bound = self._without_l3(demand.ceiling) if demand.ceiling else None
        resolution = resolve(request, machine, bound, inherited)
        lines, notes = resolution.allocation.by_taken[0], demand.notes
        ways = max(mask.bit_count() for cache in self.hardware.level("L3") for mask in lines[cache.name].values())
        if ways > (allowed := self._ways_allowed(demand.ceiling)):
            problem = f"{annotations.EXCLUSIVE}: {ways} ways are cut to the {allowed} of the namespace's ceiling"
            ways, notes = allowed, (Note(Reason.CEILING, problem), *notes)
        return replace(demand, resolution=resolution, exclusive_ways=ways, private=True, notes=notes)

    def _without_l3(self, ceiling: Ceiling) -> Allocation:
        full = self.hardware.unrestricted()
        return Allocation(({**ceiling.bound.by_taken[0], **{c.name: full[c.name] for c in self.hardware.level("L3")}},))

    def _ways_allowed(self, ceiling: Ceiling | None) -> int:
        lines = ceiling.bound.by_taken[0] if ceiling else self.hardware.unrestricted()
        return min(
            (mask.bit_count() for cache in self.hardware.level("L3") for mask in lines[cache.name].values()), default=0
        )

    def _is_metered(self, allocation: Allocation) -> bool:
        """Whether the pods of one group would have to divide its bandwidth limit among them."""
        bandwidth = self.hardware.bandwidth
        if bandwidth is None or bandwidth.per_core:
            return False
        return any(value < bandwidth.maximum for value in allocation.by_taken[0][BANDWIDTH].values())
