"""The reconciler notices that the node has drifted from the plan, and tells the control manager where to look.

It notices by inotify on resctrl, by exec events, and last by a sweep.
"""

import logging
from collections.abc import Iterator
from contextlib import suppress
from enum import StrEnum

from cachelet.control.cgroups import pods_of
from cachelet.control.execs import CgroupWatch, ProcConnector
from cachelet.control.manager import Manager
from cachelet.control.mount import Mount
from cachelet.files import raise_if_shortage
from cachelet.resctrl import mbm_assign, names
from cachelet.resctrl.port import Event, Membership
from cachelet.resctrl.tree import DEFAULT, read_tasks, split_path
from cachelet.service.loop import EventLoop
from cachelet.service.rate_limit import TokenBucket
from cachelet.status.counts import Counts

log = logging.getLogger(__name__)

_DEBOUNCE = 0.005  # A shell writes a file line by line.
_EXEC_PAUSE = 0.01  # Under load, execs are taken in batches.
_OVERLOAD_PAUSE = 1.0
_SCHEMATA_CHECK_INTERVAL = 10.0


class ExecEvents(StrEnum):
    AUTO = "auto"
    CONNECTOR = "connector"
    INOTIFY = "inotify"
    NONE = "none"


class Reconciler:
    def __init__(self, loop: EventLoop, manager: Manager, counts: Counts, exec_events: ExecEvents) -> None:
        self._loop, self._manager, self._counts, self._wanted_execs = loop, manager, counts, exec_events
        self._exec_source: ProcConnector | CgroupWatch | None = None
        self._last_exec = 0.0
        self._sweep_wanted = False
        # Another tool that undoes our every write must not get us to spin, nor must a flood of execs.
        self._repairs = TokenBucket(loop.clock, per_second=10, burst=100)
        self._sweeps = TokenBucket(loop.clock, per_second=0.1, burst=5)
        self._execs = TokenBucket(loop.clock, per_second=1500, burst=3000)
        loop.every("check schemata", _SCHEMATA_CHECK_INTERVAL, self._check_schemata)
        loop.every("poll unwatched", _SCHEMATA_CHECK_INTERVAL, self._poll_unwatched)

    @property
    def exec_events(self) -> ExecEvents:
        """How exec'd processes are noticed."""
        if self._exec_source is None:
            return ExecEvents.NONE
        return ExecEvents.CONNECTOR if isinstance(self._exec_source, ProcConnector) else ExecEvents.INOTIFY

    def start(self) -> None:
        """Raises OSError."""
        if self._wanted_execs in (ExecEvents.AUTO, ExecEvents.CONNECTOR):
            try:
                self._exec_source = ProcConnector()
            except OSError as error:
                raise_if_shortage(error)
                log.info("no proc connector (%s), so exec'd processes are caught by watching cgroups", error.strerror)
        if self._wanted_execs is not ExecEvents.NONE:
            self._exec_source = self._exec_source or CgroupWatch()
            self._listen_for_execs()

    def close(self) -> None:
        if self._exec_source:
            self._exec_source.close()

    def sweep(self) -> Iterator[None]:
        """Look at everything, trusting no event and no earlier reading."""
        self._manager.resync()
        yield
        yield from self._sweep_threads()
        for name, group in self._manager.layout.groups.items():
            if group.exclusive_ways:
                self._manager.evict_unknown_threads(name)
                yield

    def repair_soon(self) -> None:
        self._loop.later("repair", max(_DEBOUNCE, self._repairs.delay()), self._repair)

    def follow_cgroup(self, uid: str, folder: str | None) -> None:
        """Where execs are noticed by inotify, watch a pod's cgroup, or with None stop."""
        if isinstance(self._exec_source, CgroupWatch) and self._exec_source.follow(uid, folder):
            self._manager.check_soon([uid], "exec")

    def _check_schemata(self) -> None:
        """A domain that comes online has every group at its maximum, and causes no event. Nor does a lost file."""
        if (mount := self._manager.mount) and (mount.store_backup() or not mount.is_current()):
            self._manager.resync()

    def _poll_unwatched(self) -> None:
        """Look at what inotify could not be told to watch, and try again to watch it."""
        if (mount := self._manager.mount) and mount.store.unwatched:
            self._manager.resync()
            self._sweep_threads_soon()
        if isinstance(self._exec_source, CgroupWatch):
            self._manager.check_soon(self._exec_source.retry(), "exec")

    def _repair(self) -> None:
        changes = self._manager.mount.store.take_changes() if self._manager.mount else set()
        if not changes:
            return
        self._repairs.spend()
        self._counts.wakeups += 1
        if any(change.event is Event.LOST for change in changes):
            self._manager.resync(remount=True)
            return
        written = [split_path(change.path) for change in changes if change.event is Event.WRITTEN]
        # Threads may have been written to a new group before its folder was watched.
        written += [split_path(f"{change.path}/tasks") for change in changes if change.event is Event.CREATED]
        folders = [change.path for change in changes if change.event is not Event.WRITTEN]
        if folders or any(file in ("schemata", "mode", mbm_assign.FILE) for _, file in written):
            self._manager.resync()
        if mount := self._manager.mount:
            if folders:
                self._manager.check_soon(_pods_affected_by(mount, folders), "tasks")
            for group in {group for group, file in written if file == "tasks"}:
                self._tasks_written(mount, group)

    def _tasks_written(self, mount: Mount, group: Membership) -> None:
        """inotify shows only where threads went. The pods that had them when last seen are looked at first."""
        self._sweep_threads_soon()  # for the threads that have started since
        try:
            tids = read_tasks(mount.store.fs, *group)
        except OSError:  # It has been removed meanwhile.
            return
        for uid, assignment in mount.assigner.assignments.items():
            if (assignment.group, assignment.monitor) == group or assignment.threads is None:
                continue
            # The default group lists the threads of its monitoring groups too.
            listed_anyway = group == (DEFAULT, "") and assignment.group == DEFAULT
            if not listed_anyway and not assignment.threads.tids.isdisjoint(tids):
                self._manager.check_soon([uid], "tasks")
        if names.is_ours(group.control):
            self._manager.evict_unknown_threads(group.control)

    def _sweep_threads_soon(self) -> None:
        def start() -> None:
            self._sweeps.spend()
            self._sweep_wanted = True
            self._loop.in_background("threads", while_wanted())

        def while_wanted() -> Iterator[None]:
            while self._sweep_wanted:
                self._sweep_wanted = False
                yield from self._sweep_threads()

        self._loop.later("sweep threads", self._sweeps.delay(), start)

    def _sweep_threads(self) -> Iterator[None]:
        for uid in dict.fromkeys(map(names.pod_of, self._manager.layout.placements)):
            self._manager.check_now(uid)
            yield

    def _listen_for_execs(self) -> None:
        if self._exec_source:
            self._loop.on_readable(self._exec_source.fileno(), self._read_execs)

    def _read_execs(self) -> None:
        source, mount = self._exec_source, self._manager.mount
        assert source
        events, lost = source.drain()
        overloaded = lost or self._execs.delay() > 0
        self._execs.spend(len(events))
        if mount:
            uids = (event if isinstance(event, str) else _misplaced_pod_of(mount, event) for event in events)
            try:
                self._manager.check_soon((uid for uid in uids if uid and not self._manager.is_backing_off(uid)), "exec")
            except OSError:  # No descriptor is free to tell whose process it is, so it may be any pod's.
                lost = True
        now = self._loop.clock()
        if overloaded or now - self._last_exec < _EXEC_PAUSE * 2:
            self._loop.ignore(source.fileno())
            self._loop.later("execs", _OVERLOAD_PAUSE if overloaded else _EXEC_PAUSE, self._listen_for_execs)
        if lost:
            self._sweep_threads_soon()
        self._last_exec = now


def _pods_affected_by(mount: Mount, paths: list[str]) -> Iterator[str]:
    """The pods whose threads may have moved because these folders came or went."""
    folders = {path.rpartition("/")[2] for path in paths}
    for uid, assignment in mount.assigner.assignments.items():
        threads = assignment.threads
        foreign = threads and (threads.foreign_groups or threads.foreign_monitors)
        if foreign or assignment.group in folders or assignment.monitor in folders:
            yield uid


def _misplaced_pod_of(mount: Mount, pid: int) -> str | None:
    """The pod of a process that has just exec'd, unless the process is in its groups already."""
    assignments = mount.assigner.assignments
    uid = next((uid for uid in pods_of(pid) if mount.assigner.workloads_of(uid)), None)
    if uid and mount.assigner.workloads_of(uid) == [uid] and assignments[uid].cgroup:
        with suppress(ProcessLookupError):
            if mount.store.fs.membership(pid) == (assignments[uid].group, assignments[uid].monitor):
                return None
    return uid
