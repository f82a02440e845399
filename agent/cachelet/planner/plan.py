"""The planner. Hooks, drift repair, a restart and `cachelet plan` all go through it, so they cannot disagree."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from cachelet.lifecycle import Phase
from cachelet.outcome import APPLIED, UNMANAGED, Note, Outcome, Reason, State
from cachelet.planner import monitors, ways
from cachelet.planner.inputs import Inputs
from cachelet.planner.layout import HELD, Group, Layout, Placement, adopt
from cachelet.planner.reservation import Reservation
from cachelet.planner.slots import GroupRequest, Slots
from cachelet.policy.node import ResolvedRequest
from cachelet.resctrl import names
from cachelet.resctrl.names import Kind
from cachelet.resctrl.schemata import Schemata
from cachelet.resctrl.tree import DEFAULT, label


def plan(inputs: Inputs) -> Layout:
    planning = _Planning(inputs, inputs.previous or adopt(inputs.policy, inputs.tree))
    layout = planning.layout(inputs.reservations)
    if planning.displaced:  # a slot was kept for a pod that then had to leave it
        return _Planning(inputs, layout).layout(inputs.reservations)
    return layout


class _Planning:
    def __init__(self, inputs: Inputs, previous: Layout) -> None:
        policy, tree, holds, original = inputs.policy, inputs.tree, inputs.unconfirmed, inputs.default_backup
        self.policy, self.tree, self.previous, self.holds = policy, tree, previous, holds
        self.pods = {w.id: w for w in sorted(inputs.workloads, key=lambda w: (-w.pod.priority, w.pod.created))}
        self.demands = {uid: workload.request for uid, workload in self.pods.items()}
        self.held = {uid for uid in holds.pods if uid in previous.placements}
        self.foreign = tuple(filter(names.is_foreign, tree))
        self.original = {**(tree[DEFAULT].schemata if DEFAULT in tree else {}), **original}
        self.slots = Slots(policy, tree, previous)
        self.problems = list(policy.problems)
        self.groups: Mapping[str, Group] = {}
        self.default: Schemata = {}
        self.taken = 0
        self.displaced = False

    def layout(self, reservations: Iterable[Reservation] | None) -> Layout:
        self._keep_held(reserved=reservations is None)
        self._make_standing()
        staying = {uid for uid in self.pods if uid not in self.held and self._stays(uid)}
        # A pod that is kept as it is has taken its reservation over already.
        kept = {uid for uid in self.held | staying if self.previous.placements[uid].group in self.slots.grants}
        reservations = [reservation for reservation in reservations or () if reservation.owners.isdisjoint(kept)]
        cohorts = self._cohorts((uid for uid in self.pods if uid not in self.held and uid not in staying), reservations)
        self.slots.admit(cohorts, reservations, self.pods.keys())
        self.groups = ways.lay_out(self.policy, self.slots.grants, self.previous)
        self.taken = sum(group.exclusive_ways for group in self.groups.values())
        self.default = ways.default_lines(self.policy, self.original, self.taken)

        cohort_of = {uid: cohort for cohort in cohorts for uid in cohort.uids}
        alike: dict[tuple[int, int], Placement] = {}  # most pods share a demand with many others
        placements = {uid: self._held(uid) for uid in sorted(self.held)}
        for uid, pod in self.pods.items():
            demand, cohort = self.demands[uid], cohort_of.get(uid)
            if uid not in self.held:
                key = (id(demand), id(cohort))
                if key not in alike:
                    alike[key] = self._place(demand, cohort)
                placement = self._edited(uid, alike[key], uid in staying) if demand.rejection else alike[key]
                placements[uid] = replace(placement, workload=pod)
        self.displaced = any(placements[uid].group != self.previous.placements[uid].group for uid in staying)
        monitors.assign(self.policy, placements, self.held, self.tree, self.previous)
        return Layout(
            self.policy,
            self.groups,
            placements,
            self.default,
            self.foreign,
            tuple(self.problems),
            self.slots.withheld,
            frozenset(self.slots.unmet),
        )

    def _keep_held(self, reserved: bool) -> None:
        kept = self.holds.groups | {self.previous.placements[uid].group for uid in self.held}
        for name, group in self.previous.groups.items():
            unconfirmed = (reserved and names.kind_of(name) is Kind.RESERVED) or (
                self.holds.config and group.allocation.found
            )
            if name in kept or unconfirmed:
                self.slots.keep(name)

    def _make_standing(self) -> None:
        for name, allocation in self.policy.static_groups.items():
            if self.holds.config and name in self.slots.grants:
                continue
            if not self.slots.grant(name, allocation) and not self.policy.unavailable:
                self.problems.append(f"{name} is not made: {self._full()}")

    def _stays(self, uid: str) -> bool:
        """Whether a pod whose edit is rejected can keep its group. Reserves the group if so."""
        demand, before = self.demands[uid], self.previous.placements.get(uid)
        group = self.previous.groups.get(before.group) if before else None
        if not demand.rejection or not before or not group or _was_new_when_rejected(before):
            return False
        kind = names.kind_of(group.name)
        if kind in (Kind.CLASS, Kind.CEILING):
            allowed = kind is Kind.CEILING or demand.rule.allows(group.name.removeprefix(Kind.CLASS.named("")))
            return allowed and group.name in self.policy.static_groups and group.name in self.slots.grants
        if group.exclusive_ways and not (demand.rule.exclusive and group.exclusive_ways <= self.slots.free_ways):
            return False
        within = self.policy.admits(
            demand.ceiling, group.schemata, self.previous.max_exclusive_ways_used, group.exclusive_ways
        )
        return within and self.slots.keep(group.name)

    def _cohorts(self, uids: Iterable[str], reservations: Iterable[Reservation]) -> list[GroupRequest]:
        """Owners keep to themselves while their reservation lasts, or a stranger could outstay them in its slot."""
        owned = {uid: r.uid for r in reservations if not r.spent for uid in r.owners}
        cohorts: dict[object, GroupRequest] = {}
        for uid in uids:
            demand = self.demands[uid]
            if demand.home != DEFAULT and demand.home not in self.slots.grants:
                key = uid if demand.private else (demand.allocation, owned.get(uid))
                if key not in cohorts:
                    cohorts[key] = GroupRequest(demand.allocation, demand.exclusive_ways, demand.private)
                cohorts[key].uids.append(uid)
        return list(cohorts.values())

    def _held(self, uid: str) -> Placement:
        before = self.previous.placements[uid]
        group = before.group if before.group in self.groups else DEFAULT
        return replace(before, group=group, outcome=HELD, phase=Phase.HELD, workload=self.pods.get(uid))

    def _place(self, demand: ResolvedRequest, cohort: GroupRequest | None) -> Placement:
        fallback_group = self._refuge(demand)
        notes = [*demand.resolution.notes(self.taken), *demand.notes]
        if cohort is None:
            group = (
                demand.home if demand.home is not None and demand.home in (DEFAULT, *self.groups) else fallback_group
            )
        elif cohort.denied:
            group, shortage = self._fall_back(demand, cohort.denied, fallback_group)
            notes = [*shortage, *(note for note in notes if note.state is not State.APPLIED)]
        else:
            group = cohort.group
            notes += self._about_exclusive(demand, self.groups[group])
        outcome = (APPLIED if cohort or group != DEFAULT else UNMANAGED).noting(notes)
        if self.policy.unavailable and outcome.state is not State.UNMANAGED:
            outcome = APPLIED.noting([Note(Reason.NO_RESCTRL, self.policy.unavailable)])
        waiting = bool(cohort and cohort.denied)
        return Placement(
            group,
            outcome,
            fallback_group=fallback_group,
            waiting=waiting,
            applied=outcome.state is State.APPLIED,
            phase=Phase.WAITING if waiting else Phase.PLACED,
        )

    def _refuge(self, demand: ResolvedRequest) -> str:
        """The pod's class, else its ceiling's group, else the default group: the first that is within its ceiling."""
        candidates = [Kind.CLASS.named(demand.class_name)]
        if demand.ceiling:
            candidates += [demand.ceiling.group, *self.policy.static_groups]
        static_groups = (name for name in candidates if name in self.groups and name in self.policy.static_groups)
        return next((name for name in static_groups if self._admits(demand, name)), DEFAULT)

    def _admits(self, demand: ResolvedRequest, name: str) -> bool:
        group = self.groups[name]
        return self.policy.admits(demand.ceiling, group.schemata, self.taken, group.exclusive_ways)

    def _fall_back(self, demand: ResolvedRequest, denied: Reason, fallback_group: str) -> tuple[str, list[Note]]:
        waits = f"it waits in {f'the group {fallback_group}' if fallback_group else 'the default group'}"
        if not fallback_group and not self.policy.admits(demand.ceiling, {**self.original, **self.default}, self.taken):
            waits += ", where its namespace's ceiling does not hold"
        if denied is Reason.NO_FREE_WAYS:
            free, limit = max(0, self.slots.free_ways), self.policy.machine.max_exclusive
            problem = (
                f"needs {demand.exclusive_ways} exclusive ways, and {free} of this node's {limit} are free; {waits}"
            )
            return fallback_group, [Note(denied, problem)]
        if not demand.exclusive_ways:
            if equal := self.slots.equal_to(demand.allocation):
                problem = f"shares one bandwidth limit with the pods of {equal}, as {self._full()}"
                return equal, [Note(Reason.SHARED_BANDWIDTH, problem)] if demand.private else []
            if not demand.private and demand.allocation.at(self.taken, self.policy.hardware) == {
                **self.original,
                **self.default,
            }:
                return DEFAULT, []
        return fallback_group, [Note(denied, f"{self._full()}; {waits}")]

    def _full(self) -> str:
        slots = self.policy.hardware.slots
        if not slots:
            return "this node has no control groups"
        others = f" (other tools hold {', '.join(self.foreign)})" if self.foreign else ""
        return f"all {slots} control groups of this node are in use{others}"

    def _about_exclusive(self, demand: ResolvedRequest, group: Group) -> list[Note]:
        notes = []
        if group.exclusive_ways < demand.exclusive_ways:
            problem = f"keeps its {group.exclusive_ways} exclusive ways, as {demand.exclusive_ways} are not free"
            notes.append(Note(Reason.NO_FREE_WAYS, problem))
        if group.exclusive_ways and (
            others := [n for n in self.foreign if ways.overlap(group.schemata, self.tree[n].schemata)]
        ):
            problem = (
                f"{', '.join(others)}, made by another tool, can also fill its exclusive ways; move or remove that"
            )
            notes.append(Note(Reason.FOREIGN_OVERLAP, problem))
        return notes

    def _edited(self, uid: str, unannotated: Placement, staying: bool) -> Placement:
        """A rejected pod: a running one stays where it is, and a new one is treated as unannotated."""
        demand, before = self.demands[uid], self.previous.placements.get(uid)
        assert demand.rejection
        found_at_home = before and before.phase is Phase.HELD and before.group == unannotated.group
        if before is None or _was_new_when_rejected(before) or found_at_home:
            return replace(
                unannotated, outcome=unannotated.outcome.noting([demand.rejection]), applied=False, phase=Phase.REJECTED
            )
        if staying and self._admits(demand, before.group):
            placement = replace(unannotated, group=before.group, waiting=before.waiting, applied=before.applied)
        else:
            placement = replace(unannotated, applied=before.applied and before.group == unannotated.group)
        where = f"it {'stays in' if placement.group == before.group else 'moves to'} {label(placement.group)}"
        note = Note(Reason.EDIT_REJECTED, f"{demand.rejection.message}; {where}", State.REJECTED)
        return replace(placement, outcome=Outcome(State.REJECTED, (note,)), phase=Phase.EDIT_REJECTED)


def _was_new_when_rejected(placement: Placement) -> bool:
    return placement.outcome.state is State.REJECTED and placement.outcome.reason != Reason.EDIT_REJECTED
