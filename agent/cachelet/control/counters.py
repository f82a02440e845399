"""Gives our groups the assignable counters that the planner has for them. Other groups' counters are never touched."""

from cachelet.control.store import Store
from cachelet.planner.counters import counted_events, limited_groups
from cachelet.planner.layout import Layout
from cachelet.resctrl import mbm_assign
from cachelet.resctrl.mbm_assign import read_assignments
from cachelet.resctrl.port import Membership
from cachelet.resctrl.tree import path_of
from cachelet.status.counts import Counts


class CounterAssigner:
    """It reads the assignments anew each time, since mkdir and rmdir change them too."""

    def __init__(self, store: Store, counts: Counts) -> None:
        self._store, self._counts = store, counts
        self._events: tuple[str, ...] = ()
        self._limited: set[str] = set()
        self._failures: dict[Membership, str] = {}

    @property
    def problem(self) -> str:
        return next((f"{path_of(*group)}: {why}" for group, why in self._failures.items() if not group.monitor), "")

    def set_layout(self, layout: Layout) -> None:
        counters = self._store.assignable
        self._events = counted_events(layout, counters) if counters else ()
        self._limited = limited_groups(layout) if counters else set()

    def converge(self) -> None:
        self._failures = {}
        if not self._events:
            return
        groups = sorted(
            filter(mbm_assign.is_ours, mbm_assign.groups_in(self._store.tree)),
            key=lambda group: (bool(group.monitor), group.control not in self._limited),
        )
        found = {group: read_assignments(self._store.fs, *group) for group in groups}
        for group, assignments in found.items():
            for event in {event for (event, _), assigned in assignments.items() if assigned} - set(self._events):
                self._write(group, event, assigned=False)
        for event in self._events:
            for group, assignments in found.items():
                if not all(assigned for (each, _), assigned in assignments.items() if each == event):
                    self._write(group, event, assigned=True)

    def ensure(self, control: str, monitor: str) -> str:
        """Gives one monitoring group its counters. Returns why its traffic is not counted, or an empty text."""
        if not self._events:
            return ""
        found = read_assignments(self._store.fs, control, monitor)
        if all(assigned == (event in self._events) for (event, _), assigned in found.items()):
            return ""
        self.converge()
        return self._failures.get(Membership(control, monitor), "")

    def _write(self, group: Membership, event: str, assigned: bool) -> None:
        matters = assigned and event == self._events[0]
        try:
            if assigned and not any(mbm_assign.read_counts(self._store.fs, "available_mbm_cntrs").values()):
                why = "other groups have them all"
            else:
                self._store.write_setting(path_of(*group, mbm_assign.FILE), mbm_assign.command(event, assigned))
                return
        except OSError as error:
            self._counts.errors += 1
            why = error.strerror or str(error)
        if matters:
            self._failures[group] = f"cannot assign it a bandwidth counter: {why}"
