"""resctrl as the control manager handles it: a copy of the tree kept true by inotify, and writes under the lock."""

import errno
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from cachelet.files import describe
from cachelet.resctrl import rounding, tree
from cachelet.resctrl.mbm_assign import AssignableCounters, read_assignable
from cachelet.resctrl.port import Change, Event, Resctrl
from cachelet.resctrl.schemata import Schemata
from cachelet.resctrl.tree import DEFAULT, ControlGroup, Tree, path_of
from cachelet.service.loop import EventLoop
from cachelet.status.counts import Counts

LOCKED = "another process holds the lock on resctrl; find it with `lslocks`"
UNWATCHED = "no inotify watch is free, so drift is found only by polling; raise fs.inotify.max_user_watches"

_PAGE = 4096  # the most that one write may hold
_LOCK_TIMEOUT = 0.2  # Other tools hold the lock for milliseconds.


class Locked(Exception):
    """Another process holds the advisory lock on the mount."""


class Store:
    def __init__(self, loop: EventLoop, fs: Resctrl, counts: Counts, on_foreign_change: Callable[[], object]) -> None:
        self.fs, self._loop, self._counts, self._on_foreign_change = fs, loop, counts, on_foreign_change
        self.tree: Tree = {}
        self.assignable: AssignableCounters | None = None
        self.newest: Schemata = {}  # what the kernel gave the group that we made last
        self.unwatched = False  # The user's inotify watches ran out, so some changes cause no event.
        self._watch = fs.watch()
        self._changes: set[Change] = set()
        self._lock: ExitStack | None = None
        self._depth = 0
        self._contended = False
        self._takes_lists = True
        self._watch_fd: int | None = self._watch.fileno()
        loop.on_readable(self._watch_fd, self._collect_changes)

    def close(self) -> None:
        if self._watch_fd is not None:
            self._loop.ignore(self._watch_fd)
            self._watch.close()
            self._watch_fd = None

    def refresh(self) -> None:
        """Read the tree. A folder is watched before it is read, so that no change falls between the two."""
        self.unwatched = False
        self._add_watch("")
        self.tree = {name: self._read(name) for name in tree.group_names(self.fs)}
        self.assignable = read_assignable(self.fs, self.tree)

    def _read(self, name: str) -> ControlGroup:
        self._follow(name, path_of(name, file="mon_groups"))
        group = tree.read_group(self.fs, name)
        self._follow(*(path_of(name, monitor) for monitor in group.monitors))
        return group

    def _follow(self, *folders: str) -> None:
        for folder in folders:
            with suppress(FileNotFoundError):
                self._add_watch(folder)

    def _add_watch(self, folder: str) -> None:
        try:
            self._watch.add(folder)
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
            self.unwatched = True

    def take_changes(self) -> set[Change]:
        """What others have changed since the last call."""
        changes, self._changes = self._changes.union(self._watch.drain()), set()
        return changes

    def schemata_are_current(self) -> bool:
        try:
            return all(tree.read_schemata(self.fs, name) == group.schemata for name, group in self.tree.items())
        except OSError:
            return False

    def counters_are_current(self) -> bool:
        """A change of `mbm_assign_mode` takes every counter back, and is written where nothing is watched."""
        try:
            return read_assignable(self.fs, self.tree) == self.assignable
        except OSError:
            return False

    def seen(self) -> list[Schemata]:
        return [self.newest, *(group.schemata for group in self.tree.values())]

    def parents_of(self, monitor: str) -> list[str]:
        return [name for name, group in self.tree.items() if monitor in group.monitors]

    @contextmanager
    def batch(self) -> Iterator[None]:
        """The first write in here takes the lock, which is held to the end."""
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1
            if not self._depth and self._lock:
                self._lock.close()
                self._lock = None

    def lock_is_free(self) -> bool:
        try:
            with self.fs.lock():
                self._contended = False
        except OSError as error:  # any other failure shows at the next write
            return not isinstance(error, BlockingIOError)
        return True

    def _acquire(self) -> None:
        deadline = time.monotonic() + (0 if self._contended else _LOCK_TIMEOUT)
        stack = ExitStack()
        while True:
            try:
                stack.enter_context(self.fs.lock())
            except BlockingIOError:
                self._contended = time.monotonic() >= deadline
                if self._contended:
                    raise Locked from None
                time.sleep(0.005)
            else:
                self._lock, self._contended = stack, False
                return

    @contextmanager
    def _own_write(self, *paths: str) -> Iterator[None]:
        """One operation of ours. inotify does not say who wrote, so its events are told apart by when they came."""
        with self.batch():
            if not self._lock:
                self._acquire()
            self._changes.update(self._watch.drain())
            self._counts.writes += 1
            try:
                yield
            except OSError:
                # A refused mkdir or rmdir made no event, so any is somebody else's.
                self._collect_changes(lambda change: change.path in paths and change.event is Event.WRITTEN)
                raise
            self._collect_changes(lambda change: change.path in paths and change.event is not Event.LOST)

    def _collect_changes(self, is_own: Callable[[Change], bool] = lambda change: False) -> None:
        self._changes.update(change for change in self._watch.drain() if not is_own(change))
        if self._changes:
            self._on_foreign_change()

    def make(self, control: str, monitor: str = "") -> None:
        with self._own_write(path := path_of(control, monitor)):
            self.fs.mkdir(path)
        if monitor:
            self.tree[control].monitors.add(monitor)
            self._follow(path)
        else:
            self.tree[control] = self._read(control)
            self.newest = self.tree[control].schemata

    def remove(self, control: str, monitor: str = "") -> None:
        with suppress(FileNotFoundError), self._own_write(path := path_of(control, monitor)):
            self.fs.rmdir(path)
        if monitor:
            self.tree[control].monitors.discard(monitor)
        else:
            del self.tree[control]

    def reparent(self, monitor: str, old: str, new: str) -> None:
        """Moves all the group's threads at once, and keeps its counters."""
        with self._own_write(source := path_of(old, monitor), target := path_of(new, monitor)):
            self.fs.rename(source, target)
        self.tree[old].monitors.discard(monitor)
        self.tree[new].monitors.add(monitor)
        self._follow(target)

    def write_schemata(self, control: str, values: Schemata) -> None:
        path, group = path_of(control, file="schemata"), self.tree[control]
        try:
            with self._own_write(path):
                rounding.write_schemata(self.fs, path, values)
            # This is what we believe if the read below fails.
            group.schemata = {name: {**line, **values.get(name, {})} for name, line in group.schemata.items()}
        finally:  # Under mba_MBps, even a refused write takes effect in part.
            with suppress(OSError):
                group.schemata = tree.read_schemata(self.fs, control) or group.schemata

    def write_setting(self, path: str, value: int | str) -> None:
        with self._own_write(path):
            self.fs.write(path, f"{value}\n")

    def write_tasks(self, control: str, monitor: str, tids: Sequence[int]) -> set[int]:
        """Move threads, many to a write. Returns the dead ones."""
        assert min(tids, default=1) > 0, "0 would move the writer"
        per_write = _PAGE // (len(str(max(tids, default=0))) + 1)
        with self.batch():
            batches = (tids[start : start + per_write] for start in range(0, len(tids), per_write))
            return {tid for batch in batches for tid in self._write_batch(control, monitor, batch)}

    def _write_batch(self, control: str, monitor: str, tids: Sequence[int]) -> list[int]:
        if len(tids) > 1 and not self._takes_lists:
            return [tid for one in tids for tid in self._write_batch(control, monitor, [one])]
        try:
            with self._own_write(path := path_of(control, monitor, "tasks")):
                self.fs.write(path, ",".join(map(str, tids)) + "\n")
        except OSError as error:
            if error.errno not in (errno.ESRCH, errno.EINVAL) or (error.errno == errno.EINVAL and len(tids) == 1):
                raise
            if len(tids) == 1:
                return list(tids)
            # A list stops at its first bad id, and nothing reliable says which that was.
            half = len(tids) // 2
            failed = self._write_batch(control, monitor, tids[:half]) + self._write_batch(control, monitor, tids[half:])
            if error.errno == errno.EINVAL and not failed:  # Each is fine alone, so this kernel takes no lists.
                self._takes_lists = False
            return failed
        return []

    def explain(self, error: OSError) -> str:
        """The errno decides. `last_cmd_status` is shared and often stale, so it is only quoted."""
        hints = {errno.ENOSPC: "no CLOSID or RMID is free", errno.EBUSY: "freed RMIDs are not clean yet"}
        detail = hints.get(error.errno or 0, "")
        if error.errno == errno.EINVAL:
            with suppress(OSError):
                status = self.fs.read(path_of(DEFAULT, file="info/last_cmd_status")).strip().splitlines()
                detail = f"the kernel says {status[0]!r}" if status and status != ["ok"] else ""
        return f"{error.strerror} ({detail})" if detail else describe(error)
