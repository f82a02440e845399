"""The interface to resctrl. Its methods are system calls, so the simulator replaces the kernel and nothing more.

Paths are relative to the mount, without a leading slash; "" is the mount itself. A failure is an OSError with the
kernel's errno.
"""

from contextlib import AbstractContextManager
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple, Protocol

from cachelet.resctrl.topology import Topology

DEFAULT_ROOT = Path("/sys/fs/resctrl")
TOPOLOGY_ATTRIBUTE = "user.l3_cpus"  # A mounted simulator has no sysfs, so this extended attribute gives its topology.


class Event(Enum):
    CREATED = auto()  # also the new name of a rename
    REMOVED = auto()  # also the old name of a rename
    WRITTEN = auto()  # a write was tried: a refused one may still have taken effect in part
    LOST = auto()  # the queue overflowed, or resctrl was unmounted: anything may have changed


class Change(NamedTuple):
    event: Event
    path: str


class Membership(NamedTuple):
    """The groups that a thread is in. "" is the default group, or no monitoring group."""

    control: str
    monitor: str


class Watch(Protocol):
    """Reports changes to the direct entries of some folders. A change is queued before its system call returns."""

    def fileno(self) -> int:
        """The descriptor is readable while changes are queued."""

    def add(self, folder: str) -> None:
        """Watches a folder until it is removed. After a rename, add it again under its new name."""

    def drain(self) -> list[Change]:
        """Takes what is queued, without blocking."""

    def close(self) -> None: ...


class Resctrl(Protocol):
    def read(self, path: str) -> str: ...

    def write(self, path: str, data: str) -> None:
        """Makes exactly one write(2)."""

    def listdir(self, path: str) -> list[str]: ...

    def folders(self, path: str) -> list[str]:
        """Returns the entries of `listdir` that are folders."""

    def mkdir(self, path: str) -> None: ...

    def rmdir(self, path: str) -> None: ...

    def rename(self, old: str, new: str) -> None: ...

    def mount_options(self) -> frozenset[str]: ...

    def topology(self) -> Topology:
        """Reads the CPUs of each L3 domain from sysfs."""

    def sockets(self) -> dict[int, int]:
        """Reads the socket of each L3 domain from sysfs. It is empty if that is not known."""

    def membership(self, tid: int) -> Membership | None:
        """Reads /proc/TID/cpu_resctrl_groups, if there is one. Raises ProcessLookupError if the thread has gone."""

    def lock(self) -> AbstractContextManager[object]:
        """Takes the exclusive advisory lock on the mount, or raises BlockingIOError at once."""

    def watch(self) -> Watch: ...
