"""Puts each workload in its group, and gives it its outcome and its phase. The phases follow lifecycle.py."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from cachelet.lifecycle import ENFORCED, Enforced, Event, Phase, next_phase
from cachelet.outcome import APPLIED, UNMANAGED, Note, Outcome, Reason, State
from cachelet.planner import ways
from cachelet.planner.layout import HELD, Domains, Group, Layout, Placement, includes
from cachelet.planner.reservation import mention
from cachelet.planner.sharing import GroupRequest
from cachelet.planner.slots import Slots
from cachelet.planner.waiting import WaitingGroups, waiting_groups
from cachelet.policy.allocation import is_within
from cachelet.policy.node import ResolvedRequest
from cachelet.policy.pinning import everywhere
from cachelet.policy.workloads import Workload
from cachelet.resctrl import names
from cachelet.resctrl.names import Kind
from cachelet.resctrl.schemata import Schemata
from cachelet.resctrl.topology import spell_ids
from cachelet.resctrl.tree import DEFAULT, Tree, label

_WHY_EVERYWHERE = (Reason.NOT_PINNED, Reason.NO_TOPOLOGY)
_NOT_STARTED = Note(Reason.NOT_PINNED, "it gets its exclusive ways when its first container starts", State.APPLIED)
_CPUS_UNKNOWN = everywhere(Reason.NOT_PINNED, "the CPUs of its containers are not known yet")
_DENIALS = (Reason.NO_FREE_SLOT, Reason.NO_FREE_WAYS, Reason.POOL_IN_USE)


@dataclass(frozen=True)
class Placer:
    layout: Layout  # It has its groups, but no placements yet.
    previous: Layout
    slots: Slots
    tree: Tree
    default_schemata: Schemata  # All the lines that the default group will have.

    def place_all(self, workloads: Sequence[Workload]) -> dict[str, Placement]:
        """Held workloads come first, and then the others in the order given. `workload` is not filled in yet."""
        placements = {held: self._hold(held) for held in sorted(self.slots.held)}
        # Most workloads have the same request and group as many others, so each such pair is worked out once.
        known: dict[tuple[ResolvedRequest, str | None], Placement] = {}
        planned: list[tuple[Workload, Placement]] = []
        for workload in workloads:
            if workload.id not in self.slots.held:
                wanted = self.slots.requests.get(workload.id)
                key = (workload.request, wanted.name if wanted else None)
                if (placement := known.get(key)) is None:
                    placement = known[key] = self._place(workload.request, wanted)
                planned.append((workload, placement))
        # Where a workload can wait depends on which groups the others use.
        used = {placement.group for workload, placement in planned if self._goes_to(placement.group, workload)}
        groups = waiting_groups(self.layout, self.previous, self.slots, self.default_schemata, used)
        for workload, placement in planned:
            of_pod = placements.get(workload.pod.uid) if workload.containers else None
            final = self._wait(workload, placement, groups, of_pod) if placement.waiting else placement
            placements[workload.id] = self._advance(workload, final)
        return placements

    def _goes_to(self, group: str, workload: Workload) -> bool:
        """A workload whose edit is rejected stays in the group that is kept for it, whatever it would get otherwise."""
        return workload.id not in self.slots.kept or self.previous.placements[workload.id].group == group

    def _wait(
        self, workload: Workload, placement: Placement, groups: WaitingGroups, of_pod: Placement | None
    ) -> Placement:
        """Moves a workload from its fallback group to a tighter one if it can, and tells it where it waits."""
        shortage = next((note for note in placement.outcome.notes if note.reason in _DENIALS), None)
        if shortage is None:  # It has what it asked for, in an equal group.
            return placement
        group, as_found = groups.choose(workload, placement.group, of_pod)
        where = self._where_it_waits(workload.request, group)
        if as_found:
            where += ", where the agent found it; it moves to a tighter group when its request changes"
        told = shortage._replace(message=f"{shortage.message}; {where}")
        outcome = Outcome(placement.outcome.state, tuple(told if n == shortage else n for n in placement.outcome.notes))
        return placement._replace(group=group, outcome=outcome, waits_as_found=as_found)

    def _hold(self, workload_id: str) -> Placement:
        before = self.previous.placements[workload_id]
        group = before.group if before.group in self.layout.groups else DEFAULT
        phase = next_phase(before.phase, Event.UNCONFIRMED)
        return before._replace(group=group, outcome=HELD, phase=phase)

    def _advance(self, workload: Workload, placement: Placement) -> Placement:
        """Moves a workload to its next phase. If it is rejected, `placement` is what it gets without annotations."""
        before, rejection = self.previous.placements.get(workload.id), workload.request.rejection
        if not rejection:
            event = Event.NO_ROOM if placement.waiting else Event.GRANTED
        else:
            event = Event.INVALID_AND_UNCHANGED if before and before.group == placement.group else Event.INVALID
        phase = next_phase(before.phase if before else Phase.NEW, event)
        if rejection and before and ENFORCED[phase] is Enforced.LAST_VALID:
            placement = self._last_valid(workload, rejection, before, placement)
        elif rejection:
            placement = placement._replace(outcome=placement.outcome.noting([rejection]), applied=False)
        return placement if placement.phase is phase else placement._replace(phase=phase)

    def _last_valid(self, workload: Workload, rejection: Note, before: Placement, unannotated: Placement) -> Placement:
        # The ceiling is checked again, because exclusive ways may have moved it since the group was kept.
        is_kept = workload.id in self.slots.kept and before.group in self.layout.groups
        if is_kept and self._is_within_ceiling(before.group, workload.request):
            placement = unannotated._replace(group=before.group, waiting=before.waiting, applied=before.applied)
        else:
            placement = unannotated._replace(applied=before.applied and before.group == unannotated.group)
        where = f"it {'stays in' if placement.group == before.group else 'moves to'} {label(placement.group)}"
        note = Note(Reason.EDIT_REJECTED, f"{rejection.message}; {where}", State.REJECTED)
        return placement._replace(outcome=Outcome(State.REJECTED, (note,)))

    def _place(self, request: ResolvedRequest, wanted: GroupRequest | None) -> Placement:
        fallback_groups = self._fallback_groups(request)
        fallback_group = next(iter(fallback_groups), DEFAULT)
        notes = [*request.resolution.notes_at(self.layout.exclusive_ways), *request.notes]
        if wanted and request.exclusive_domains == frozenset() and not wanted.exclusive_domains:
            notes.append(_CPUS_UNKNOWN if wanted.exclusive_domains is None else _NOT_STARTED)
        if wanted is None:
            static = request.static_group
            group = static if static is not None and static in (DEFAULT, *self.layout.groups) else fallback_group
        elif wanted.denied:
            group, shortage = self._without_slot(request, wanted, wanted.denied, fallback_group)
            notes = [
                *shortage,
                *(note for note in notes if note.state is not State.APPLIED or note.reason in _WHY_EVERYWHERE),
            ]
        else:
            group = wanted.name
            notes += self._exclusive_notes(request, wanted, self.layout.groups[group])
        outcome = (APPLIED if wanted or group != DEFAULT else UNMANAGED).noting(notes)
        if self.layout.policy.unavailable and outcome.state is not State.UNMANAGED:
            outcome = APPLIED.noting([Note(Reason.NO_RESCTRL, self.layout.policy.unavailable)])
        waiting, applied = bool(wanted and wanted.denied), outcome.state is State.APPLIED
        # Between two writes, a group that is yet to be made is no place to wait in.
        existing = next((name for name in fallback_groups if name in self.tree), fallback_group)
        placement = Placement(group, outcome, Phase.PLACED, fallback_group=existing, waiting=waiting, applied=applied)
        if wanted and request.exclusive_domains == frozenset():
            return placement._replace(assumed_domains=wanted.exclusive_domains)
        return placement

    def _fallback_groups(self, request: ResolvedRequest) -> list[str]:
        """Its class's group, its ceiling's, and then the other static groups, as far as they are within its ceiling."""
        static_groups = self.layout.policy.static_groups
        candidates = [Kind.CLASS.named(request.class_name)]
        if request.ceiling:
            candidates += [request.ceiling.group, *static_groups]
        planned = (name for name in dict.fromkeys(candidates) if name in self.layout.groups and name in static_groups)
        within = (name for name in planned if self._is_within_ceiling(name, request))
        # A group that the guard throttles as another class comes last, but is still better than no ceiling.
        return sorted(within, key=lambda name: static_groups[name].guarded not in ("", request.class_name))

    def _is_within_ceiling(self, name: str, request: ResolvedRequest) -> bool:
        layout = self.layout
        return ways.is_within_ceiling(
            layout.groups[name], request.ceiling, layout.exclusive_ways, layout.policy.hardware
        )

    def _without_slot(
        self, request: ResolvedRequest, wanted: GroupRequest, denied: Reason, fallback_group: str
    ) -> tuple[str, list[Note]]:
        """Where a workload goes whose group is denied, and why. `_wait` may then find it a tighter group."""
        capacity, policy = self.slots.capacity, self.layout.policy
        if denied is Reason.POOL_IN_USE:
            return fallback_group, [Note(denied, _pool_in_use(request))]
        if denied is Reason.NO_FREE_WAYS:
            reserved = mention([held for held in self.slots.awaiting_owners if held.ways], "exclusive ways")
            return fallback_group, [
                Note(denied, self._too_few_ways(request.exclusive_ways, wanted.exclusive_domains) + reserved)
            ]
        if not request.exclusive_ways and (equal := self._equal_group(request, wanted)):
            problem = f"shares one bandwidth limit with the pods of {equal}, as {capacity.why_no_slot()}"
            return equal, [Note(Reason.SHARED_BANDWIDTH, problem)] if request.private else []
        schemata = request.allocation.at(self.layout.exclusive_ways, policy.hardware)
        if not request.private and not request.allocation.guarded and schemata == self.default_schemata:
            return DEFAULT, []
        reserved = mention([held for held in self.slots.awaiting_owners if held.group in capacity.grants], "a group")
        return fallback_group, [Note(denied, capacity.why_no_slot() + reserved)]

    def _too_few_ways(self, needed: int, domains: Domains) -> str:
        """It names the domains that are too full, unless all are equally so."""
        capacity, limit = self.slots.capacity, self.layout.policy.machine.max_exclusive
        by_domain = capacity.free_ways_by_domain()
        full = [domain for domain, free in by_domain.items() if free < needed and includes(domains, domain)]
        problem = (
            f"needs {needed} exclusive ways, and {max(0, capacity.free_ways(domains))} of this node's {limit} are free"
        )
        if any(self.layout.policy.machine.max_exclusive_on(domain) < limit for domain in full):
            return f"{problem} on {_spell_domains(full)}, where another tool holds ways"
        if not full or (domains is None and len(set(by_domain.values())) == 1):
            return problem
        return f"{problem} on {_spell_domains(full)}"

    def _where_it_waits(self, request: ResolvedRequest, group: str) -> str:
        if group != DEFAULT:
            return f"it waits in the group {group}"
        ceiling, layout = request.ceiling, self.layout
        limits = ceiling.bound.at(layout.exclusive_ways, layout.policy.hardware) if ceiling else {}
        if is_within(self.default_schemata, limits):
            return "it waits in the default group"
        return "it waits in the default group, where its namespace's ceiling does not hold"

    def _equal_group(self, request: ResolvedRequest, wanted: GroupRequest) -> str | None:
        """Of several, it stays in the one that it is in. Of a found group, only the schemata can be compared."""
        before = self.previous.placements.get(wanted.workloads[0].id)
        current = before.group if before else None
        schemata = request.allocation.at(self.layout.exclusive_ways, self.layout.policy.hardware)
        for name, group in sorted(self.layout.groups.items(), key=lambda item: item[0] != current):
            is_open = not group.exclusive_ways and names.kind_of(name) is not Kind.RESERVED
            looks_equal = name == current and group.allocation.found and group.schemata == schemata
            if is_open and (looks_equal or group.allocation == request.allocation):
                return name
        return None

    def _exclusive_notes(self, request: ResolvedRequest, wanted: GroupRequest, group: Group) -> list[Note]:
        if not request.exclusive_ways:
            return []
        notes, domains = [], wanted.exclusive_domains
        missing = {d for d in self.layout.exclusive_ways if includes(domains, d) and not group.is_exclusive_on(d)}
        if wanted.yields_pool:
            notes.append(Note(Reason.POOL_IN_USE, f"{_pool_in_use(request)}; it keeps those that it has"))
        elif missing:
            problem = self._too_few_ways(request.exclusive_ways, frozenset(missing))
            notes.append(Note(Reason.NO_FREE_WAYS, f"{problem}; it has the shared pool there"))
        elif group.exclusive_ways < request.exclusive_ways:
            problem = f"keeps its {group.exclusive_ways} exclusive ways, as {request.exclusive_ways} are not free"
            if domains:
                free, more = self.slots.capacity.free_ways_by_domain(), request.exclusive_ways - group.exclusive_ways
                problem += f" on {_spell_domains(domain for domain in domains if free[domain] < more)}"
            notes.append(Note(Reason.NO_FREE_WAYS, problem))
        own = ways.exclusive_lines(group)
        if others := ", ".join(name for name in self.layout.foreign if ways.overlap(own, self.tree[name].schemata)):
            problem = f"{others}, made by another tool, can also fill its exclusive ways; move or remove that"
            notes.append(Note(Reason.FOREIGN_OVERLAP, problem))
        return notes


def _spell_domains(domains: Iterable[int]) -> str:
    ids = spell_ids(domains)
    return f"L3 domain {ids}" if ids.isdigit() else f"L3 domains {ids}"


def _pool_in_use(request: ResolvedRequest) -> str:
    return f"its {request.exclusive_ways} exclusive ways would leave a pod of higher priority too few shared ways"
