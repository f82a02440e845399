"""`Resctrl` on a real folder: the kernel's resctrl, the simulator mounted by FUSE, or a copied tree."""

import errno
import fcntl
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from inotify_simple import INotify, flags

from cachelet.files import read_text
from cachelet.resctrl.port import TOPOLOGY_ATTRIBUTE, Change, Event, Membership, Watch
from cachelet.resctrl.sysfs import read_sockets, read_topology
from cachelet.resctrl.topology import Topology, parse_topology

_EVENTS = {
    Event.CREATED: flags.CREATE | flags.MOVED_TO,
    Event.REMOVED: flags.DELETE | flags.MOVED_FROM,
    # A refused write shows only as CLOSE_WRITE, and a writer that keeps its file open only as MODIFY.
    Event.WRITTEN: flags.MODIFY | flags.CLOSE_WRITE,
}


class RealResctrl:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._prefix = f"{root}/"
        self._has_membership: bool | None = None
        self._has_sysfs: bool | None = None

    def read(self, path: str) -> str:
        return read_text(self._prefix + path)

    def write(self, path: str, data: str) -> None:
        fd = os.open(self._prefix + path, os.O_WRONLY | os.O_CLOEXEC)
        try:
            os.write(fd, data.encode())
        finally:
            os.close(fd)

    def listdir(self, path: str) -> list[str]:
        return os.listdir(self._prefix + path)

    def folders(self, path: str) -> list[str]:
        with os.scandir(self._prefix + path) as entries:
            return [entry.name for entry in entries if entry.is_dir(follow_symlinks=False)]

    def mkdir(self, path: str) -> None:
        os.mkdir(self._prefix + path)

    def rmdir(self, path: str) -> None:
        os.rmdir(self._prefix + path)

    def rename(self, old: str, new: str) -> None:
        os.rename(self._prefix + old, self._prefix + new)

    def mount_options(self) -> frozenset[str]:
        return self._kernel_mount() or frozenset()

    def is_kernel_mount(self) -> bool:
        return self._kernel_mount() is not None

    def _kernel_mount(self) -> frozenset[str] | None:
        import psutil

        root = os.path.realpath(self.root)
        mounts = [mount for mount in psutil.disk_partitions(all=True) if mount.mountpoint == root]
        return frozenset(mounts[-1].opts.split(",")) if mounts and mounts[-1].fstype == "resctrl" else None

    def sockets(self) -> dict[int, int]:
        return read_sockets() if self.is_kernel_mount() else {}

    def topology(self) -> Topology:
        if self._has_sysfs is None:  # A copied tree is of another machine than the one that sysfs describes.
            self._has_sysfs = self.is_kernel_mount()
        if self._has_sysfs:
            return read_topology()
        try:
            return parse_topology(os.getxattr(self.root, TOPOLOGY_ATTRIBUTE).decode())
        except (OSError, ValueError):
            return {}

    def membership(self, tid: int) -> Membership | None:
        if self._has_membership is None:  # /proc describes only the kernel's own resctrl.
            self._has_membership = os.path.exists("/proc/self/cpu_resctrl_groups") and self.is_kernel_mount()
        if not self._has_membership:
            return None
        try:
            text = read_text(f"/proc/{tid}/cpu_resctrl_groups")
        except FileNotFoundError:
            raise ProcessLookupError(errno.ESRCH, os.strerror(errno.ESRCH)) from None
        match = re.fullmatch(r"res:/?(.*)\nmon:(.*)\n", text)
        return Membership(match[1], match[2]) if match else None

    @contextmanager
    def lock(self) -> Iterator[None]:
        fd = os.open(self.root, os.O_RDONLY | os.O_DIRECTORY | os.O_CLOEXEC)  # Kept open, it would block umount.
        try:
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield
        finally:
            os.close(fd)

    def watch(self) -> Watch:
        self._has_membership = self._has_sysfs = None  # A new watch may mean a new mount.
        return _Inotify(self._prefix)


class _Inotify:
    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._inotify = INotify(nonblocking=True)
        self._folders: dict[int, str] = {}

    def fileno(self) -> int:
        return int(self._inotify.fileno())

    def add(self, folder: str) -> None:
        self._folders[self._inotify.add_watch(self._prefix + folder, sum(_EVENTS.values()))] = folder

    def drain(self) -> list[Change]:
        changes = []
        for event in self._inotify.read(timeout=0):
            if event.mask & (flags.Q_OVERFLOW | flags.UNMOUNT):
                changes.append(Change(Event.LOST, ""))
            elif event.mask & flags.IGNORED:
                self._folders.pop(event.wd, None)
            elif (folder := self._folders.get(event.wd)) is not None:
                path = f"{folder}/{event.name}" if folder else event.name
                changes += [Change(kind, path) for kind, mask in _EVENTS.items() if event.mask & mask]
                if event.mask & flags.DELETE:
                    self._forget(path)
        return changes

    def _forget(self, removed: str) -> None:
        """kernfs never ends the watches of a removed folder, so they would pile up to the kernel's limit."""
        below = removed + "/"
        for descriptor in [wd for wd, path in self._folders.items() if path == removed or path.startswith(below)]:
            del self._folders[descriptor]
            try:
                self._inotify.rm_watch(descriptor)
            except OSError as error:
                if error.errno != errno.EINVAL:  # Other file systems end the watches by themselves.
                    raise

    def close(self) -> None:
        self._inotify.close()
