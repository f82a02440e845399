"""Running the work under each limit in turn, and taking the samples."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count
from math import ceil
from statistics import mean
from typing import NamedTuple

from cachelet.errors import OperationError
from cachelet.monitor.counters import Channel, Quantity, Values, find_files, is_traffic, read_values
from cachelet.resctrl.hardware import Unit, discover
from cachelet.resctrl.real import RealResctrl
from cachelet.resctrl.schemata import BANDWIDTH, Schemata
from cachelet.resctrl.sysfs import Cpu
from cachelet.resctrl.tree import read_tasks, read_tree
from cachelet.tools.verify import limits, scratch, workers
from cachelet.tools.verify.samples import (
    UNLIMITED,
    BandwidthSample,
    CacheSample,
    CapacitySample,
    NotMeasured,
    Throughput,
)
from cachelet.tools.verify.scratch import GROUP, MONITOR
from cachelet.tools.verify.verdict import MIN_ROUNDS
from cachelet.tools.verify.workers import Worker

Progress = Callable[[str, float], None]
"""Takes what is being measured, and the share of it that is done."""

_WINDOW = 0.1  # seconds; many short trials withstand noise better than a few long ones
_FILL = 0.2  # seconds in which one CPU copies several times the largest L3
# Under mba_MBps the kernel moves the throttle by one step of ten each second.
_SOFTWARE_SETTLING = 10.0
_CAPACITY_ROUNDS = 5


class _Reading(NamedTuple):
    rate: Throughput
    occupancy: int | None
    busy_cpus: float


class Trials:
    """Limits are tried on one worker for each L3. With more, the memory could be the bottleneck under every limit."""

    def __init__(self, fs: RealResctrl, cpus: Sequence[Cpu], pool: Sequence[Worker], progress: Progress) -> None:
        self._fs, self._cpus, self._pool, self._progress = fs, cpus, pool, progress
        self._leaders = [worker for worker in pool if worker.leads]
        tree = read_tree(fs)
        self._hardware = discover(fs, [group.schemata for group in tree.values()])
        self._wide = limits.wide_masks(self._hardware, tree)
        self._files = find_files(fs)
        self._monitor = MONITOR if scratch.make_monitor(fs) else ""

    def capacity(self, seconds: float) -> list[CapacitySample]:
        samples = []
        for number in range(_CAPACITY_ROUNDS):
            self._progress("capacity", number / _CAPACITY_ROUNDS)
            for socket, reading in self._trial(self._pool, self._wide, seconds / _CAPACITY_ROUNDS).items():
                cpus = sum(cpu.socket == socket for cpu in self._cpus)
                samples.append(CapacitySample(socket, reading.rate, reading.busy_cpus / cpus))
        return samples

    def cache(self, seconds: float) -> list[CacheSample] | NotMeasured:
        caches = self._hardware.level("L3")
        if not caches:
            return NotMeasured("this node has no L3 allocation; see `cachelet doctor`")
        if not self._monitor or not any(channel.quantity is Quantity.OCCUPANCY for channel in self._files):
            return NotMeasured("this node has no occupancy counter, or no free RMID")
        narrow, share = limits.narrow_masks(self._hardware, self._wide), caches[0].min_ways / caches[0].ways
        samples = []
        for _ in self._rounds("cache", seconds):
            under_wide, under_narrow = self._occupancy(self._wide), self._occupancy(narrow)
            for socket in under_wide.keys() & under_narrow.keys():
                size = sum(worker.cpu.cache_bytes for worker in self._leaders if worker.cpu.socket == socket)
                samples.append(CacheSample(socket, under_wide[socket], under_narrow[socket], size * share))
        return samples or NotMeasured("the occupancy counters could not be read")

    def _occupancy(self, lines: Schemata) -> dict[int, int]:
        # A mask evicts nothing, so on a quiet node the lines of the last trial would stay and be counted. The work
        # first displaces them from outside the monitoring group.
        scratch.prepare(self._fs, self._wide, (worker.process.pid for worker in self._leaders), "")
        workers.run(self._leaders, _FILL)
        readings = self._trial(self._leaders, lines, _FILL)
        return {socket: reading.occupancy for socket, reading in readings.items() if reading.occupancy is not None}

    def bandwidth(self, seconds: float) -> list[BandwidthSample] | NotMeasured:
        bandwidth = self._hardware.bandwidth
        if not bandwidth:
            return NotMeasured("this node has no memory bandwidth allocation; see `cachelet doctor`")
        settling = _SOFTWARE_SETTLING if bandwidth.unit is Unit.MIBPS else 0
        if settling and (needed := MIN_ROUNDS * 3 * (settling + _WINDOW)) > seconds:
            factor = ceil(needed / seconds)
            return NotMeasured(f"under mba_MBps a limit takes {settling:g} s to act; give {factor} times the --seconds")
        scratch.prepare(self._fs, self._wide, (worker.process.pid for worker in self._leaders), self._monitor)
        full_speed = min(work.bytes / work.seconds for work in workers.run(self._leaders, 5 * _WINDOW))
        values = limits.bandwidth_limits(bandwidth, full_speed)
        if not values:
            return NotMeasured("the work is too slow here for even the lowest limit to bind it")
        lowest, *others = values
        values[UNLIMITED] = bandwidth.maximum
        samples = []
        for number in self._rounds("bandwidth", seconds):
            # The verdict rests on the first two, which take turns to go first. The others only fill in the curve.
            order = [UNLIMITED, lowest] if number % 2 else [lowest, UNLIMITED]
            for limit in order + ([others[number % len(others)]] if others else []):
                lines = {BANDWIDTH: dict.fromkeys(bandwidth.domains, values[limit])}
                readings = self._trial(self._leaders, lines, _WINDOW, settling)
                samples += [BandwidthSample(socket, number, limit, each.rate) for socket, each in readings.items()]
        return samples

    def _rounds(self, subject: str, seconds: float) -> Iterator[int]:
        start = time.monotonic()
        for number in count():
            done = min((time.monotonic() - start) / seconds, number / MIN_ROUNDS)
            if done >= 1:
                return
            self._progress(subject, done)
            yield number

    def _trial(
        self, active: Sequence[Worker], lines: Schemata, seconds: float, settling: float = 0
    ) -> dict[int, _Reading]:
        """Gives each socket's reading, or none if somebody moved a worker out of the group meanwhile."""
        pids = {worker.process.pid for worker in active}
        try:
            scratch.prepare(self._fs, lines, pids, self._monitor)
        except FileNotFoundError:
            raise OperationError(f"somebody removed the group {GROUP}; run the command again") from None
        if settling:
            workers.run(active, settling)
        before = read_values(self._fs, self._files, GROUP, self._monitor)
        done = dict(zip((worker.cpu for worker in active), workers.run(active, seconds), strict=True))
        after = read_values(self._fs, self._files, GROUP, self._monitor)
        if not pids <= read_tasks(self._fs, GROUP, self._monitor):
            return {}
        return {
            socket: _reading({cpu: work for cpu, work in done.items() if cpu.socket == socket}, before, after)
            for socket in {cpu.socket for cpu in done}
        }


def _reading(done: Mapping[Cpu, workers.Work], before: Values, after: Values) -> _Reading:
    seconds = mean(work.seconds for work in done.values())

    def total(values: Values, quantity: Quantity) -> int | None:
        channels = {Channel(quantity, cpu.domain) for cpu in done}
        return sum(values[channel] for channel in channels) if channels <= values.keys() else None

    first, last = total(before, Quantity.TRAFFIC), total(after, Quantity.TRAFFIC)
    counted = None
    if first is not None and last is not None and is_traffic(last - first, seconds):
        counted = (last - first) / seconds
    return _Reading(
        Throughput(sum(work.bytes for work in done.values()) / seconds, counted),
        total(after, Quantity.OCCUPANCY),
        sum(work.cpu_seconds for work in done.values()) / seconds,
    )
