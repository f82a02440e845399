"""Follows this machine's real threads through /proc.

Nothing announces a fork, so /proc is scanned before every operation. As no thread changes group in between, a thread
created since the last scan is in the group that its creator is in now. The kernel hands out ids in order, so only
those above the newest id of the last scan need to be examined.

/proc does not say which thread of a process made a new thread (we take the main one), nor who forked a process whose
parent has since died.
"""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from cachelet.files import read_text
from cachelet.sim.groups import Group
from cachelet.sim.threads import Threads

_TICKS = os.sysconf("SC_CLK_TCK")
# An id is taken a moment before its thread shows in /proc, so the newest few are looked for again for half a second.
_FORKS_IN_FLIGHT = 8
_FORK_TICKS = _TICKS // 2
_GONE = (FileNotFoundError, ProcessLookupError, PermissionError)


class _Stat(NamedTuple):
    parent: int
    ticks: int
    start_time: int
    cpu: int


@dataclass
class _Thread:
    process: int
    stat: _Stat  # as last read
    process_time: int | None = None  # the whole process's CPU time then


class _Scan(NamedTuple):
    tick: int
    newest: int  # 0 where the kernel does not say
    forks: int


class RealThreads(Threads):
    def __init__(self) -> None:
        super().__init__()
        self._placed: dict[int, _Thread] = {}
        self._last_scan = _Scan(0, 0, 0)
        self._pending: dict[int, int] = {}
        self._pid_max = 32768
        with suppress(OSError, ValueError):
            self._pid_max = int(read_text("/proc/sys/kernel/pid_max"))

    def alive(self, tid: int) -> bool:
        try:
            os.sched_getscheduler(tid)  # the cheapest call that takes any thread's id, a zombie's too
        except (ProcessLookupError, OverflowError):
            return False
        return tid > 0

    def all_threads(self) -> Iterator[int]:
        for name in os.listdir("/proc"):
            if name.isdigit():
                yield from _threads_of(int(name))

    def caller(self) -> int:
        return threading.get_native_id()

    def place(self, tid: int, group: Group | None) -> None:
        known = self._placed.pop(tid, None)
        if group:
            try:
                self._placed[tid] = _Thread(known.process if known else _process_of(tid), _stat(tid))
            except _GONE:
                group = None
        self._pending.pop(tid, None)
        super().place(tid, group)

    def catch_up(self) -> None:
        before, tick, newest = self._last_scan, int(time.clock_gettime(time.CLOCK_BOOTTIME) * _TICKS), _newest_id()
        # The same id a while later may mean that the ids have gone all the way round.
        if newest and newest == before.newest and tick - before.tick < _TICKS and not self._pending:
            return
        self._last_scan = _Scan(tick, newest, _forks())
        if not self._placed:
            self._pending = {}
            return
        in_order = 0 < before.newest <= newest and self._last_scan.forks - before.forks < self._pid_max // 2
        fresh = range(before.newest + 1, newest + 1) if in_order else range(0)
        pending = self._pending | dict.fromkeys(fresh[-_FORKS_IN_FLIGHT:], tick)
        candidates = {*self._pending, *fresh} if in_order else {*self.all_threads(), *self._placed}
        created = []
        for tid in candidates:
            stat = _stat_if_alive(tid) if self.alive(tid) else None
            if tid in self._placed and (not stat or stat.start_time != self._placed[tid].stat.start_time):
                self.place(tid, None)
            if not stat:
                continue
            pending.pop(tid, None)
            # Ids in use are skipped, so one in the fresh range can belong to an old thread.
            since = (self._pending.get(tid, before.tick) - _FORK_TICKS, 0) if in_order else before[:2]
            if tid not in self._placed and (stat.start_time, tid) > since:
                created.append((stat.start_time, tid, stat.parent))
        self._pending = {tid: seen for tid, seen in pending.items() if tick - seen < _FORK_TICKS}
        for _, tid, parent in sorted(created):
            with suppress(*_GONE):
                self.place(tid, self._inherited(tid, parent))

    def _inherited(self, tid: int, parent: int) -> Group | None:
        if (process := _process_of(tid)) != tid:
            return self._groups.get(process)
        group = self._groups.get(parent)
        for thread in _threads_of(parent):
            if self._groups.get(thread) is not group:
                with suppress(*_GONE):
                    if str(tid) in read_text(f"/proc/{parent}/task/{thread}/children").split():
                        return self._groups.get(thread)
        return group

    def take_cpu_time(self, group: Group) -> dict[int, float]:
        used: dict[int, float] = {}
        process_times: dict[int, int | None] = {}
        for tid in self.members(group):
            thread = self._placed[tid]
            before = thread.stat
            if thread.process not in process_times:
                process_times[thread.process] = _process_time(thread.process)
            now = process_times[thread.process]
            if now is None or now != thread.process_time:  # The threads of an idle process need not be read.
                thread.stat, thread.process_time = _stat_if_alive(tid) or before, now
            used[thread.stat.cpu] = used.get(thread.stat.cpu, 0) + max(0, thread.stat.ticks - before.ticks) / _TICKS
        return used


def _stat(tid: int) -> _Stat:
    words = read_text(f"/proc/{tid}/task/{tid}/stat").rpartition(")")[2].split()
    return _Stat(
        parent=int(words[1]), ticks=int(words[11]) + int(words[12]), start_time=int(words[19]), cpu=int(words[36])
    )


def _stat_if_alive(tid: int) -> _Stat | None:
    try:
        return _stat(tid)
    except _GONE:
        return None


def _process_of(tid: int) -> int:
    return int(read_text(f"/proc/{tid}/status").partition("\nTgid:")[2].split(maxsplit=1)[0])


def _threads_of(process: int) -> list[int]:
    try:
        return [int(name) for name in os.listdir(f"/proc/{process}/task")]
    except _GONE:
        return []


def _process_time(process: int) -> int | None:
    try:
        return time.clock_gettime_ns(~process << 3 | 2)  # the id that clock_getcpuclockid(3) gives
    except OSError:
        return None


def _newest_id() -> int:
    return int(read_text("/proc/loadavg").split()[-1])


def _forks() -> int:
    return int(read_text("/proc/stat").partition("\nprocesses ")[2].partition("\n")[0] or 0)
