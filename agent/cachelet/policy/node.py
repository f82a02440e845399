"""One config on one machine: the groups that always exist there, and what each pod's request comes to."""

import hashlib
import itertools
from dataclasses import dataclass, fields, replace
from functools import cached_property

from cachelet.outcome import Note, Reason, State
from cachelet.pod import Pod
from cachelet.policy import annotations, convert, koordinator, units
from cachelet.policy.allocation import Allocation, is_within
from cachelet.policy.cache import RequestCache
from cachelet.policy.classes import CheckedRequest, check_request, has_group
from cachelet.policy.config import Config, Mode, NamespaceRule
from cachelet.policy.guard import floors_on
from cachelet.policy.request import Key, Request, override
from cachelet.policy.rounding import Machine, Resolution, room_for_exclusive, round_request
from cachelet.policy.sizes import SizeRule
from cachelet.resctrl.hardware import Hardware
from cachelet.resctrl.names import Kind, kind_of
from cachelet.resctrl.schemata import BANDWIDTH, Schemata
from cachelet.resctrl.tree import DEFAULT

_serials = itertools.count()


@dataclass(frozen=True)
class Ceiling:
    """The most that a pod of a namespace may have."""

    group: str  # The namespace's pods that ask for nothing go here.
    bound: Allocation
    max_exclusive_ways: int  # The planner chooses where exclusive ways lie, so only their number is limited.
    unenforced: tuple[Note, ...]  # The parts of it that this machine cannot enforce.


@dataclass(frozen=True, eq=False)
class ResolvedRequest:
    """What a workload gets if the node has room. If `rejection` is set, the rest is as without annotations."""

    settings: Request
    resolution: Resolution
    rule: NamespaceRule
    ceiling: Ceiling | None
    class_name: str
    static_group: str | None = None  # The class's, the ceiling's or the default group, if that gives exactly this.
    exclusive_ways: int = 0
    pinned: bool = False  # It needs its exclusive ways only where it runs. pinning.py then sets the next field.
    exclusive_domains: frozenset[int] | None = None  # None means all L3 domains, and an empty set that it is unknown.
    private: bool = False  # It needs a group to itself.
    annotated: bool = False
    leaves_group: str | None = None  # The static group that it would be in, were it not for its overrides.
    inherits: bool = False  # It has no class, so what it does not ask for is as in its ceiling or the default group.
    notes: tuple[Note, ...] = ()
    rejection: Note | None = None

    @property
    def allocation(self) -> Allocation:
        return self.resolution.allocation

    def may_use(self, group: str) -> bool:
        """Whether its namespace's `classes` allow it to be in a group."""
        return kind_of(group) is not Kind.CLASS or self.rule.allows(group.removeprefix(Kind.CLASS.named("")))

    @cached_property
    def _values(self) -> tuple[object, ...]:
        return tuple(getattr(self, each.name) for each in fields(self))

    @cached_property
    def _hash(self) -> int:
        return hash(self._values)

    @cached_property
    def _serial(self) -> int:
        """Requests that were once found equal have the same one."""
        return next(_serials)

    def __eq__(self, other: object) -> bool:
        """Remembered, or many pods that spell one large request differently would slow down every plan."""
        if not isinstance(other, ResolvedRequest):
            return False
        if self._serial != other._serial and self._hash == other._hash and self._values == other._values:
            vars(self)["_serial"] = vars(other)["_serial"] = min(self._serial, other._serial)
        return self._serial == other._serial

    def __hash__(self) -> int:
        """Remembered, because every plan looks up the request of every workload."""
        return self._hash


class Policy:
    def __init__(self, config: Config, hardware: Hardware, unavailable: str = "") -> None:
        """`unavailable` says why the node has no resctrl, if it has none."""
        self.config, self.hardware, self.unavailable = config, hardware, unavailable
        self.problems: list[str] = []  # The config asks for these things, and this node cannot do them.
        self.machine = Machine(hardware, config.bandwidth_capacity, self._max_exclusive())
        self.guard_floors = self._guard_floors()  # It is empty unless there is a guard that can work here.
        enforced = config.guard and config.guard.mode is Mode.ENFORCE
        self.guarded = frozenset(self.guard_floors if enforced else ())  # These classes may be capped.
        self.default = self._round_config(config.default)
        self.static_groups: dict[str, Allocation] = {}  # They get their slots in this order.
        self._ceilings = {rule: self._add_ceiling(rule) for rule in config.namespaces if rule.ceiling}
        # If slots run out, the pods of a wider ceiling can wait in a narrower one's group, but not the reverse.
        self.static_groups = dict(sorted(self.static_groups.items(), key=lambda item: _size(item[1])))
        for name, request in config.classes.items():
            if has_group(config, name):
                self.static_groups[Kind.CLASS.named(name)] = self._marked(self._round_config(request), name).allocation
        self._resolved: RequestCache[ResolvedRequest] = RequestCache()

    @cached_property
    def shared_pool(self) -> Allocation:
        """All that is not exclusive, with no other limit."""
        return round_request((), self.machine).allocation

    def resolve(self, pod: Pod) -> ResolvedRequest:
        given = annotations.relevant(pod.annotations, self.config.goresctrl_annotations)
        rule = self.config.rule_for(pod.namespace)
        qos = found if (found := koordinator.qos_class(pod)) in self.config.qos else ""
        return self._resolved.get(
            given, (rule, qos, pod.over_limit), lambda: self._resolve(rule, qos, given, pod.over_limit)
        )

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
        return min((mask or 0).bit_count(), max(room_for_exclusive(cache, domain) for domain in cache.domains))

    def _guard_floors(self) -> dict[str, int]:
        if not self.config.guard:
            return {}
        floors, problem = floors_on(self.config.guard, self.hardware, self.config.bandwidth_capacity)
        if problem:
            self.problems.append(f"guard: it is off, as {problem}")
        return floors

    def _marked(self, resolution: Resolution, class_name: str) -> Resolution:
        if class_name not in self.guarded:
            return resolution
        return replace(resolution, allocation=replace(resolution.allocation, guarded=class_name))

    def _round_config(self, request: Request) -> Resolution:
        resolution = round_request(request, self.machine)
        self.problems += [note.message for note in resolution.notes(0) if note.state is not State.APPLIED]
        return resolution

    def _add_ceiling(self, rule: NamespaceRule) -> Ceiling:
        bound = self._round_config(rule.ceiling)
        allocation = round_request(override(self.config.default, rule.ceiling), self.machine).allocation
        group = next((name for name, other in self.static_groups.items() if other == allocation), None)
        if group is None:
            # It is named after its namespaces, so that it is still theirs when the config is edited or reordered.
            group = Kind.CEILING.named(hashlib.sha256(" ".join(sorted(rule.patterns)).encode()).hexdigest()[:8])
            self.static_groups.setdefault(group, allocation)  # No pod reaches an entry that repeats a `match`.
        unused = round_request(tuple(s for s in rule.ceiling if s not in bound.effective), self.machine)
        unenforced = (n for n in unused.notes(0) if n in bound.notes(0) and n.reason != Reason.UNKNOWN_DOMAIN)
        return Ceiling(group, bound.allocation, min(self._l3_ways(bound.allocation), default=0), tuple(unenforced))

    def _resolve(self, rule: NamespaceRule, qos: str, given: dict[str, str], over_limit: str) -> ResolvedRequest:
        checked, ceiling = check_request(self.config, rule, qos, given, over_limit), self._ceilings.get(rule)
        parsed = checked.parsed
        # An override that this node cannot apply must not cost the pod the setting that it would have replaced.
        usable = tuple(setting for setting in parsed.overrides if round_request((setting,), self.machine).effective)
        unusable = round_request(tuple(setting for setting in parsed.overrides if setting not in usable), self.machine)
        settings = override(checked.base, usable)
        bound = ceiling.bound if ceiling else None
        sizes = self._size_rule(checked, usable, bound)
        resolution = round_request(settings, self.machine, bound, checked.inherited, sizes)
        request = ResolvedRequest(
            checked.settings,
            self._marked(resolution, checked.class_name),
            rule,
            ceiling,
            checked.class_name,
            annotated=bool(given or over_limit),
            notes=(*unusable.notes(0), *parsed.notes, *(ceiling.unenforced if ceiling else ())),
            rejection=checked.rejection,
            leaves_group=self._origin_group(checked, ceiling) if usable or parsed.koordinator else None,
            inherits=not checked.from_class and not parsed.koordinator,
        )
        if parsed.exclusive and any(s.key is Key.CACHE and s in resolution.effective for s in checked.settings):
            return self._with_exclusive_ways(replace(request, pinned=parsed.pinned), settings, checked.inherited)
        if not usable and (group := self._static_group(checked, request)) is not None:
            return replace(request, static_group=group)
        return replace(request, private=self.limits_whole_group(resolution.allocation.nominal))

    def _size_rule(self, checked: CheckedRequest, overrides: Request, bound: Allocation | None) -> SizeRule | None:
        if not any(isinstance(setting.amount, units.Size) and setting.key is Key.CACHE for setting in overrides):
            return None
        base = round_request(checked.base, self.machine, bound).allocation
        return SizeRule(self.config.sizes, overrides, base, checked.class_name if checked.from_class else "")

    def _origin_group(self, checked: CheckedRequest, ceiling: Ceiling | None) -> str | None:
        """None if the ceiling cuts the pod's class, so that it needs another group even without overrides."""
        if not has_group(self.config, checked.class_name):
            return ceiling.group if ceiling else DEFAULT
        group = Kind.CLASS.named(checked.class_name)
        return None if ceiling and not is_within(self.static_groups[group].nominal, ceiling.bound.nominal) else group

    def _static_group(self, checked: CheckedRequest, request: ResolvedRequest) -> str | None:
        """The group for a pod that overrides nothing, unless it needs another one."""
        unannotated = request.ceiling.group if request.ceiling else DEFAULT
        if checked.parsed.koordinator and not request.allocation.guarded:
            return unannotated if request.resolution.effective.isdisjoint(checked.parsed.koordinator) else None
        if not checked.from_class and not request.ceiling and not request.allocation.guarded:
            return DEFAULT
        candidates = (Kind.CLASS.named(checked.class_name), unannotated) if checked.from_class else (unannotated,)
        return next((name for name in candidates if self.static_groups.get(name) == request.allocation), None)

    def _with_exclusive_ways(self, request: ResolvedRequest, settings: Request, inherited: Request) -> ResolvedRequest:
        ceiling, notes, bound = request.ceiling, request.notes, None
        if ceiling:
            whole_l3 = {cache.name: dict.fromkeys(cache.domains, cache.full) for cache in self.hardware.level("L3")}
            bound = Allocation(({**ceiling.bound.nominal, **whole_l3},))
        resolution = round_request(settings, replace(self.machine, max_exclusive=0), bound, inherited)
        resolution = self._marked(resolution, request.class_name)
        ways = max(self._l3_ways(resolution.allocation))
        if ceiling and ways > (allowed := ceiling.max_exclusive_ways):
            problem = f"{annotations.EXCLUSIVE}: {ways} ways are cut to the {allowed} of the namespace's ceiling"
            ways, notes = allowed, (Note(Reason.CEILING, problem), *notes)
        return replace(request, resolution=resolution, exclusive_ways=ways, private=True, notes=notes)

    def _l3_ways(self, allocation: Allocation) -> list[int]:
        """The number of ways in each L3 mask."""
        lines = (allocation.nominal[cache.name] for cache in self.hardware.level("L3"))
        return [mask.bit_count() for line in lines for mask in line.values()]

    def limits_whole_group(self, schemata: Schemata) -> bool:
        """Whether the pods of one group would have to divide its bandwidth limit among them."""
        bandwidth = self.hardware.bandwidth
        if bandwidth is None or bandwidth.per_core:
            return False
        return any(value < bandwidth.maximum for value in schemata.get(BANDWIDTH, {}).values())


def _size(allocation: Allocation) -> int:
    """A measure that is smaller for an allocation that lies within another."""
    lines = allocation.nominal.items()
    return sum(value if name == BANDWIDTH else value.bit_count() for name, line in lines for value in line.values())
