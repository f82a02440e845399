"""Which threads exist and which group each is in. A thread in no group is in the default group."""

import errno
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable
from threading import RLock

from cachelet.sim.groups import Group


def no_such_thread() -> ProcessLookupError:
    return ProcessLookupError(errno.ESRCH, os.strerror(errno.ESRCH))


class Threads(ABC):
    """The simulator holds `lock` around every call, and calls `catch_up` at the start of each operation."""

    def __init__(self) -> None:
        self.lock = RLock()
        self._groups: dict[int, Group] = {}
        self._members: dict[Group, set[int]] = {}

    @abstractmethod
    def catch_up(self) -> None:
        """Puts each thread that was created since the last call in its creator's group."""

    @abstractmethod
    def alive(self, tid: int) -> bool: ...

    @abstractmethod
    def all_threads(self) -> Iterable[int]: ...

    @abstractmethod
    def caller(self) -> int:
        """Returns the thread that `0` means in a `tasks` file."""

    @abstractmethod
    def take_cpu_time(self, group: Group) -> dict[int, float]:
        """Returns the seconds that the group's threads ran on each CPU since the last call; 0 if they only slept."""

    def group_of(self, tid: int) -> Group | None:
        if not self.alive(tid):
            self.place(tid, None)
            raise no_such_thread()
        return self._groups.get(tid)

    def place(self, tid: int, group: Group | None) -> None:
        if old := self._groups.pop(tid, None):
            self._members[old].remove(tid)
            if not self._members[old]:
                del self._members[old]
        if group:
            self._groups[tid] = group
            self._members.setdefault(group, set()).add(tid)

    def members(self, group: Group) -> list[int]:
        for tid in [tid for tid in self._members.get(group, ()) if not self.alive(tid)]:
            self.place(tid, None)
        return list(self._members.get(group, ()))

    def unplaced(self) -> list[int]:
        return [tid for tid in self.all_threads() if tid not in self._groups]


class FakeThreads(Threads):
    """Threads that exist only in memory, for tests."""

    def __init__(self) -> None:
        super().__init__()
        self._seconds: dict[int, float] = {}
        self._cpus: dict[int, int] = {}
        self._last = 1000
        self._caller = 0

    def spawn(self, parent: int | None = None) -> int:
        """Creates a thread or process in its parent's groups, and returns its id."""
        with self.lock:
            group = None if parent is None else self.group_of(parent)
            self._last += 1
            self._cpus[self._last] = 0
            self.place(self._last, group)
            return self._last

    def exit(self, tid: int) -> None:
        with self.lock:
            self.place(tid, None)
            self._cpus.pop(tid, None)

    def exec(self, tid: int, leader: int) -> None:
        """A thread that calls exec takes over its leader's id, and keeps its own groups."""
        with self.lock:
            self.place(leader, self.group_of(tid))
            if tid != leader:
                self.exit(tid)

    def run(self, tid: int, seconds: float, cpu: int = 0) -> None:
        """Uses CPU time, which shows in the counters once the clock has advanced too."""
        with self.lock:
            self.group_of(tid)
            self._seconds[tid] = self._seconds.get(tid, 0) + seconds
            self._cpus[tid] = cpu

    def place(self, tid: int, group: Group | None) -> None:
        self._seconds.pop(tid, None)
        super().place(tid, group)

    def catch_up(self) -> None:
        """There is nothing to do, as `spawn` places each thread at once."""

    def alive(self, tid: int) -> bool:
        return tid in self._cpus

    def all_threads(self) -> Iterable[int]:
        return self._cpus

    def caller(self) -> int:
        if not self.alive(self._caller):
            self._caller = self.spawn()
        return self._caller

    def take_cpu_time(self, group: Group) -> dict[int, float]:
        used: dict[int, float] = {}
        for tid in self.members(group):
            used[self._cpus[tid]] = used.get(self._cpus[tid], 0) + self._seconds.pop(tid, 0)
        return used
