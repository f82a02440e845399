"""The simulator's system calls: paths, errnos, mounting and watching. What each file does is in `instance`."""

import errno
import os
import stat
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from cachelet.resctrl.port import Event, Membership, Watch
from cachelet.resctrl.topology import Topology
from cachelet.sim.contention import Memory
from cachelet.sim.counters import Counters
from cachelet.sim.groups import Group
from cachelet.sim.instance import Instance, Status
from cachelet.sim.machine import Profile
from cachelet.sim.nodes import File, Folder, SimulatedWatch, descend
from cachelet.sim.other_tools import make_groups
from cachelet.sim.procfs import RealThreads
from cachelet.sim.syntax import SyscallError
from cachelet.sim.threads import Threads
from cachelet.sim.traffic import Traffic

PAGE_BYTES = 4096
_GENERIC_OPTIONS = frozenset({"", "defaults", "rw", "relatime", "noatime", "nosuid", "nodev", "noexec"})


class OpenFile(NamedTuple):
    """Like a descriptor, it follows its group through a rename, and gives ENODEV once the group is removed."""

    path: str
    folder: Folder
    file: File


class SimulatedResctrl:
    """It simulates resctrl in memory, and is thread-safe. Without `threads`, ids are this machine's real ones."""

    def __init__(
        self,
        profile: Profile,
        options: Iterable[str] = (),
        *,
        threads: Threads | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.profile = profile
        self.threads = threads or RealThreads()
        self._mutex = self.threads.lock
        self._flock = threading.Lock()
        self._status = Status()
        self._clock = clock
        self._counters = Counters(profile, profile.monitoring, self.threads, clock) if profile.monitoring else None
        self._watches: list[SimulatedWatch] = []
        self._instance: Instance | None = None
        self._root = Folder()
        self.mount(options)
        make_groups(self, profile.groups)

    def mount(self, options: Iterable[str] = ()) -> None:
        asked = {option for text in options for option in text.split(",")} - _GENERIC_OPTIONS
        with self._call(""):
            if not asked <= set(self.profile.supported_options()):
                raise SyscallError(errno.EINVAL)
            if self._instance:
                raise SyscallError(errno.EBUSY)
            chosen = asked | set(self.profile.options)
            self._instance = Instance(self.profile, chosen, self.threads, self._counters, self._status)
            self._replace_root(self._instance.root)

    def unmount(self) -> None:
        """Erases every group, and leaves an empty folder."""
        with self._call(""):
            if not self._instance:
                raise SyscallError(errno.EINVAL)
            self._instance.remove_all()
            self._instance = None
            self._replace_root(Folder())

    def _replace_root(self, root: Folder) -> None:
        self._root = root
        for watch in self._watches:
            watch.report_lost()

    @property
    def all_dirty(self) -> bool:
        """While set, every freed RMID still holds cache lines, and stays in limbo."""
        return bool(self._counters and self._counters.all_dirty)

    @all_dirty.setter
    def all_dirty(self, value: bool) -> None:
        if self._counters:
            self._counters.all_dirty = bool(value)

    @property
    def ctr_flags(self) -> int:
        """1 makes every counter read `Unavailable`, and 2 `Error`."""
        return self._counters.flags if self._counters else 0

    @ctr_flags.setter
    def ctr_flags(self, value: int) -> None:
        if self._counters:
            self._counters.flags = value

    def contend(self, memory: Memory, sockets: Iterable[Sequence[int]] = ()) -> Traffic:
        """Makes the byte counters start again and follow the model. By default each domain is a socket."""
        if not self._counters:
            raise ValueError(f"the profile {self.profile.name} has no counters")
        sockets = list(sockets) or [(domain,) for domain in self._counters.monitoring.domains]
        self._counters.traffic = Traffic(self.profile, memory, sockets, self.threads, self._clock)
        return self._counters.traffic

    def read(self, path: str) -> str:
        with self._mutex:
            return self.read_open(self.open(path))

    def write(self, path: str, data: str) -> None:
        with self._mutex:
            self.write_open(self.open(path, writing=True), data)

    def open(self, path: str, writing: bool = False) -> OpenFile:
        with self._call(path):
            *above, file = descend(self._root, path)
            if isinstance(file, Folder):
                raise SyscallError(errno.EISDIR)
            if file.restricted() or (writing and not file.write):
                raise SyscallError(errno.EACCES)
            return OpenFile(path, _folder(above[-1]), file)

    def read_open(self, opened: OpenFile) -> str:
        with self._call(opened.path):
            self._instance_of(opened)
            return opened.file.read()

    def write_open(self, opened: OpenFile, data: str, writer: int | None = None) -> None:
        """`writer` is the thread that `0` means in `tasks`, if not the calling one."""
        with self._call(opened.path):
            instance = self._instance_of(opened)
            if not opened.file.write:
                raise SyscallError(errno.EBADF)
            self._report(Event.WRITTEN, opened.folder, opened.path.rpartition("/")[2])
            if len(data.encode(errors="surrogateescape")) > PAGE_BYTES:
                raise SyscallError(errno.E2BIG)
            instance.writer = writer
            opened.file.write(data.partition("\0")[0])

    def _instance_of(self, opened: OpenFile) -> Instance:
        if not self._instance or (opened.folder.owner and opened.folder.owner.removed):
            raise SyscallError(errno.ENODEV)
        return self._instance

    def mode(self, path: str) -> int:
        """Returns the path's `st_mode`."""
        with self._call(path):
            node = descend(self._root, path)[-1]
            if isinstance(node, File):
                return node.mode
            made = node.owner and (node.owner.parent or node.owner.closid)
            return stat.S_IFDIR | (0o755 if made else 0o555)

    def listdir(self, path: str) -> list[str]:
        return list(self._entries(path))

    def folders(self, path: str) -> list[str]:
        return [name for name, node in self._entries(path).items() if isinstance(node, Folder)]

    def _entries(self, path: str) -> dict[str, File | Folder]:
        with self._mutex:
            return dict(self._find(path).entries)

    def _find(self, path: str) -> Folder:
        with self._call(path):
            return _folder(descend(self._root, path)[-1])

    def _split(self, path: str) -> tuple[Folder, str]:
        above, _, name = path.rstrip("/").rpartition("/")
        return _folder(descend(self._root, above)[-1]), name

    def mkdir(self, path: str) -> None:
        with self._call(path):
            folder, name = self._split(path)
            if name in folder.entries or name in ("", ".", ".."):
                raise SyscallError(errno.EEXIST)
            if not self._instance:
                raise SyscallError(errno.ENOENT)
            folder.entries[name] = self._instance.create(folder, name)
            self._report(Event.CREATED, folder, name)

    def rmdir(self, path: str) -> None:
        with self._call(path):
            target = _folder(descend(self._root, path)[-1])
            if target is self._root or not self._instance:
                raise SyscallError(errno.EBUSY)
            if not (target.is_group and target.owner):
                raise SyscallError(errno.EPERM)
            folder, name = self._split(path)
            self._instance.remove(target.owner)
            del folder.entries[name]
            self._report(Event.REMOVED, folder, name)
            for watch in self._watches:
                for group in target.owner.with_monitors:
                    watch.forget(group)

    def rename(self, old: str, new: str) -> None:
        with self._call(old):
            (origin, old_name), (target, name) = self._split(old), self._split(new)
            source, existing = descend(self._root, old)[-1], target.entries.get(name)
            if source is self._root or not name or not self._instance:
                raise SyscallError(errno.EBUSY)
            if source is existing:
                return
            if source in descend(self._root, new.rstrip("/").rpartition("/")[0]):
                raise SyscallError(errno.EINVAL)
            if existing in descend(self._root, old):
                raise SyscallError(errno.ENOTEMPTY)
            if existing and type(existing) is not type(source):
                raise SyscallError(errno.EISDIR if isinstance(existing, Folder) else errno.ENOTDIR)
            group, parent = self._instance.check_rename(source, target, name)
            if existing:
                raise SyscallError(errno.EEXIST)
            _reparent(parent, group, name)
            target.entries[name] = origin.entries.pop(old_name)
            self._report(Event.REMOVED, origin, old_name)
            self._report(Event.CREATED, target, name)

    def mount_options(self) -> frozenset[str]:
        with self._mutex:
            return frozenset({"rw", "relatime", *self._instance.options} if self._instance else ())

    def sockets(self) -> dict[int, int]:
        traffic = self._counters.traffic if self._counters else None
        return {domain: n for n, domains in enumerate(traffic.sockets if traffic else ()) for domain in domains}

    def topology(self) -> Topology:
        return dict(self.profile.l3.cpus) if self.profile.l3 else {}

    def membership(self, tid: int) -> Membership | None:
        if not self.profile.cpu_resctrl_groups:
            return None
        with self._mutex:
            self.threads.catch_up()
            if not (group := self.threads.group_of(tid)):
                return Membership("", "")
            return Membership(group.control.name, group.name if group.parent else "")

    @contextmanager
    def lock(self) -> Iterator[None]:
        if not self._flock.acquire(blocking=False):
            raise BlockingIOError(errno.EAGAIN, os.strerror(errno.EAGAIN))
        try:
            yield
        finally:
            self._flock.release()

    def watch(self) -> Watch:
        with self._mutex:
            watch = SimulatedWatch(self._find, self._mutex)
            self._watches = [*(other for other in self._watches if not other.closed), watch]
            return watch

    def _report(self, event: Event, folder: Folder, name: str) -> None:
        for watch in self._watches:
            watch.report(event, folder, name)

    @contextmanager
    def _call(self, path: str) -> Iterator[None]:
        """Wraps one system call. It excludes all others, and turns a SyscallError into an OSError."""
        with self._mutex:
            try:
                yield
            except SyscallError as error:
                self._status.add(error.status)
                raise OSError(error.code, os.strerror(error.code), path) from None


def _folder(node: File | Folder) -> Folder:
    if isinstance(node, File):
        raise SyscallError(errno.ENOTDIR)
    return node


def _reparent(parent: Group, monitor: Group, name: str) -> None:
    monitor.control.monitors.remove(monitor)
    parent.monitors.append(monitor)
    monitor.parent, monitor.name = parent, name
