"""Noticing that the node has drifted from the plan: by inotify on resctrl, by exec events, and last by a sweep."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from enum import StrEnum

from cachelet.control.cgroups import pods_of
from cachelet.control.execs import CgroupWatch, ProcConnector
from cachelet.control.manager import Manager, Mount
from cachelet.control.pacing import Budget
from cachelet.control.store import Store
from cachelet.resctrl import names
from cachelet.resctrl.port import Change, Event, Membership
from cachelet.resctrl.tree import DEFAULT, read_tasks, split_path
from cachelet.service.loop import EventLoop

log = logging.getLogger(__name__)

_SETTLE = 0.005  # a shell writes a file line by line
_EXEC_PAUSE = 0.01  # under load, execs are taken in batches
_SHED_PAUSE = 1.0
_PULSE = 10.0


class ExecEvents(StrEnum):
    AUTO = "auto"
    CONNECTOR = "connector"
    INOTIFY = "inotify"
    NONE = "none"


class Drift:
    def __init__(self, manager: Manager, loop: EventLoop) -> None:
        self._manager, self._loop = manager, loop
        self._store: Store | None = None
        self._changes: set[Change] = set()
        self._connector: ProcConnector | None = None
        self._cgroup_watch: CgroupWatch | None = None
        self._last_exec = 0.0
        self._sweeps_wanted = False
        # Another tool that undoes our every write must not get us to spin, nor must a flood of execs.
        self._repairs = Budget(loop, per_second=10, burst=100)
        self._sweeps = Budget(loop, per_second=0.1, burst=5)
        self._execs = Budget(loop, per_second=1500, burst=3000)
        self.exec_events = ExecEvents.NONE
        manager.on_store = self._watch
        loop.every("pulse", _PULSE, self._pulse)

    def _pulse(self) -> None:
        """A domain that comes online has every group at its maximum, and no event tells."""
        if self._store and not self._store.schemata_are_current():
            self._manager.survey()

    def _watch(self, store: Store | None) -> None:
        if self._store:
            self._loop.ignore(self._store.fileno())
        self._store = store
        if store:
            self._loop.on_readable(store.fileno(), self._collect)
            store.on_foreign_change = self._repair_soon

    def _collect(self) -> None:
        if self._store:
            self._changes.update(self._store.take_changes())
        if self._changes:
            self._repair_soon()

    def _repair_soon(self) -> None:
        self._loop.later("repair", max(_SETTLE, self._repairs.delay()), self._repair)

    def _repair(self) -> None:
        changes, self._changes = {*self._changes, *(self._store.take_changes() if self._store else ())}, set()
        if not changes:
            return
        self._repairs.spend()
        self._manager.counters["wakeups"] += 1
        if any(change.event is Event.LOST for change in changes):
            self._manager.survey(anew=True)
            return
        written = [split_path(change.path) for change in changes if change.event is Event.WRITTEN]
        # Threads may have been written to a new group before its folder was watched.
        written += [split_path(f"{change.path}/tasks") for change in changes if change.event is Event.CREATED]
        reshaped = [change.path for change in changes if change.event is not Event.WRITTEN]
        if reshaped or any(file == "schemata" for _, file in written):
            self._manager.survey()
        if mount := self._manager.mount:
            if reshaped:
                self._manager.enqueue(_unseated(mount, reshaped), "tasks")
            for group in {group for group, file in written if file == "tasks"}:
                self._tasks_written(mount, group)

    def _tasks_written(self, mount: Mount, group: Membership) -> None:
        """inotify shows only where threads went. Who had them when last seen is looked at first."""
        self.sweep_soon()  # for threads born since
        try:
            tids = read_tasks(mount.store.fs, *group)
        except OSError:  # removed meanwhile
            return
        self._manager.enqueue(
            (
                uid
                for uid, seat in mount.seating.seats.items()
                if seat.census and (seat.group, seat.monitor) != group and not seat.census.threads.isdisjoint(tids)
                if not seat.group == group.control == DEFAULT or group.monitor
            ),
            "tasks",
        )
        if names.is_ours(group.control):
            self._manager.evict_strangers(group.control)

    def sweep_soon(self) -> None:
        self._loop.later("sweep soon", self._sweeps.delay(), self._start_sweep)

    def _start_sweep(self) -> None:
        self._sweeps.spend()
        self._sweeps_wanted = True
        self._loop.in_background("threads", self._sweep_while_wanted())

    def _sweep_while_wanted(self) -> Iterator[None]:
        while self._sweeps_wanted:
            self._sweeps_wanted = False
            yield from self._sweep_threads()

    def _sweep_threads(self) -> Iterator[None]:
        for uid in list(self._manager.node.layout.placements):
            self._manager.check(uid)
            yield

    def sweep(self) -> Iterator[None]:
        """The backstop: trusts no event and no earlier reading."""
        self._manager.survey()
        yield
        yield from self._sweep_threads()
        for name, group in self._manager.node.layout.groups.items():
            if group.exclusive_ways:
                self._manager.evict_strangers(name)
                yield

    def follow_execs(self, how: ExecEvents) -> None:
        if how in (ExecEvents.AUTO, ExecEvents.CONNECTOR):
            try:
                self._connector = ProcConnector()
            except OSError as error:
                log.info("no proc connector (%s), so exec'd processes are caught by watching cgroups", error.strerror)
            else:
                self.exec_events = ExecEvents.CONNECTOR
                self._listen()
                return
        if how is not ExecEvents.NONE:
            self._cgroup_watch, self.exec_events = CgroupWatch(), ExecEvents.INOTIFY
            self._listen()

    def pod_seen(self, uid: str) -> None:
        view = self._manager.views.get(uid)
        if self._cgroup_watch and self._cgroup_watch.follow(uid, view.seat.cgroup if view else None):
            self._loop.later(("followed", uid), 0, lambda: self._manager.enqueue([uid], "exec"))

    def _listen(self) -> None:
        if source := self._connector or self._cgroup_watch:
            self._loop.on_readable(source.fileno(), self._on_execs)

    def _on_execs(self) -> None:
        source, mount = self._connector or self._cgroup_watch, self._manager.mount
        assert source
        events, lost = source.drain()
        shed = lost or self._execs.delay() > 0
        self._execs.spend(len(events))
        if mount:
            uids = (event if isinstance(event, str) else _stray_pod(mount, event) for event in events)
            self._manager.enqueue((uid for uid in uids if uid and not mount.seating.backoff.must_wait(uid)), "exec")
        now = self._loop.clock()
        if shed or now - self._last_exec < _EXEC_PAUSE * 2:
            self._loop.ignore(source.fileno())
            self._loop.later("execs", _SHED_PAUSE if shed else _EXEC_PAUSE, self._listen)
        if lost:
            self.sweep_soon()
        self._last_exec = now

    def close(self) -> None:
        for source in (self._connector, self._cgroup_watch, self._store):
            if source:
                source.close()


def _unseated(mount: Mount, paths: list[str]) -> Iterator[str]:
    """The pods whose threads may have moved because these folders came or went."""
    folders = {path.rpartition("/")[2] for path in paths}
    for uid, seat in mount.seating.seats.items():
        foreign = seat.census and (seat.census.foreign_groups or seat.census.foreign_monitors)
        if foreign or seat.group in folders or seat.monitor in folders:
            yield uid


def _stray_pod(mount: Mount, pid: int) -> str | None:
    """The pod of a process that has just exec'd, unless the process is in its groups already."""
    seats = mount.seating.seats
    uid = next((uid for uid in pods_of(pid) if uid in seats), None)
    if uid and seats[uid].cgroup:
        with suppress(ProcessLookupError):
            if mount.store.fs.membership(pid) == (seats[uid].group, seats[uid].monitor):
                return None
    return uid
