"""The files and folders of the simulated tree, and watching them."""

import errno
import os
import stat
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field

from cachelet.resctrl.port import Change, Event
from cachelet.sim.groups import Group
from cachelet.sim.syntax import SyscallError

_QUEUE_LIMIT = 16384  # inotify's default


@dataclass(eq=False, slots=True)
class File:
    read: Callable[[], str]
    write: Callable[[str], None] | None = None
    restricted: Callable[[], bool] = bool  # While this is true, not even root may open the file.

    @property
    def mode(self) -> int:
        return stat.S_IFREG | (0 if self.restricted() else 0o644 if self.write else 0o444)


@dataclass(eq=False, slots=True)
class Folder:
    entries: dict[str, "File | Folder"] = field(default_factory=dict)
    owner: Group | None = None  # None under info/
    is_group: bool = False
    holds_monitors: bool = False


def descend(root: Folder, path: str) -> list[File | Folder]:
    """Returns the nodes from the root down to the path."""
    nodes: list[File | Folder] = [root]
    for name in path.split("/"):
        if name in ("", "."):
            continue
        if not isinstance(folder := nodes[-1], Folder):
            raise SyscallError(errno.ENOTDIR)
        if name not in folder.entries:
            raise SyscallError(errno.ENOENT)
        nodes.append(folder.entries[name])
    return nodes


class SimulatedWatch:
    def __init__(self, find: Callable[[str], Folder], lock: AbstractContextManager[object]) -> None:
        self._find, self._lock = find, lock
        self._fd = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        # Like an inotify file object, a watch that is dropped without `close` gives its descriptor back.
        self._close_fd = weakref.finalize(self, os.close, self._fd)
        self._folders: dict[Folder, str] = {}
        self._queue: list[Change] = []

    @property
    def closed(self) -> bool:
        return not self._close_fd.alive

    def fileno(self) -> int:
        return self._fd

    def add(self, folder: str) -> None:
        with self._lock:
            self._folders[self._find(folder)] = folder

    def drain(self) -> list[Change]:
        with self._lock:
            changes, self._queue = self._queue, []
            if changes and not self.closed:
                with suppress(BlockingIOError):
                    os.eventfd_read(self._fd)
            return changes

    def close(self) -> None:
        with self._lock:
            self._close_fd()

    def report(self, event: Event, folder: Folder, name: str) -> None:
        if (path := self._folders.get(folder)) is not None:
            self._push(Change(event, f"{path}/{name}" if path else name))

    def forget(self, removed: Group) -> None:
        for folder in [folder for folder in self._folders if folder.owner is removed]:
            del self._folders[folder]

    def report_lost(self) -> None:
        self._folders.clear()
        self._push(Change(Event.LOST, ""))

    def _push(self, change: Change) -> None:
        if self.closed or len(self._queue) > _QUEUE_LIMIT:
            return
        self._queue.append(change if len(self._queue) < _QUEUE_LIMIT else Change(Event.LOST, ""))
        os.eventfd_write(self._fd, 1)
