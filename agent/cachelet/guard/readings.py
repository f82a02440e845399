"""Reads each control group's memory traffic, and says on which sockets the figures cannot be trusted.

A control group's counter is the sum of its own and its monitoring groups'. It therefore jumps when one of those leaves
or moves in, and it silently leaves out those that cannot be read.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from cachelet.guard.values import Quality
from cachelet.monitor.counters import IDLE, Files, Quantity, find_files, is_traffic, unassigned
from cachelet.resctrl.mb_counters import FASTEST, RATE_UNIT
from cachelet.resctrl.port import Resctrl
from cachelet.resctrl.tree import DEFAULT, path_of

STALE_AFTER = 3.0  # seconds

_NOT_GROUPS = ("info", "mon_data", "mon_groups")
_RESCAN_PERIODS = 30  # Domains come and go with their CPUs.

_Monitor = tuple[str, str]  # its control group, and its name


@dataclass(frozen=True)
class Traffic:
    sockets: Mapping[int, tuple[int, ...]] = field(default_factory=dict)  # the domains of each
    rates: Mapping[str, Mapping[int, float]] = field(default_factory=dict)  # bytes a second, by group and domain
    quality: Mapping[int, Quality] = field(default_factory=dict)  # by socket
    regrouped: bool = False  # Groups came or went, which spoils only this one reading.


class TrafficReader:
    def __init__(self, fs: Resctrl, clock: Callable[[], float]) -> None:
        self._fs, self._clock = fs, clock
        self._periods, self._at = 0, 0.0
        self._files: dict[int, str] = {}  # by domain
        self._channels: Files = {}  # the same files
        self._cumulative = True
        self._sockets: dict[int, tuple[int, ...]] = {}
        self._counts: dict[str, dict[int, int | None]] = {}
        self._monitors: set[_Monitor] = set()
        self._uncounted: dict[_Monitor, set[int]] = {}  # the domains of each; the one checked longest ago is first

    def read(self) -> Traffic:
        if not self._files or self._periods % _RESCAN_PERIODS == 0:
            self._scan()
        self._periods += 1
        before, now = self._counts, self._clock()
        seconds, self._at = now - self._at, now
        try:
            groups = [DEFAULT, *(name for name in self._fs.folders("") if name not in _NOT_GROUPS)]
            monitors = self._list_monitors(groups)
            self._counts = {group: self._read_counts(path_of(group)) for group in groups}
            regrouped = not self._monitors | monitors <= self._list_monitors(groups) or before.keys() != set(groups)
        except OSError:
            self._counts, before = {}, {}
        if not before or seconds <= 0:
            self._monitors = monitors if self._counts else set()
            return Traffic(self._sockets, {}, dict.fromkeys(self._sockets, Quality.MISSING))
        self._monitors, doubtful = monitors, self._uncounted_domains(monitors)
        rates: dict[str, dict[int, float]] = {group: {} for group in groups}
        for group, counts in self._counts.items():
            doubtful.update(channel.domain for channel in unassigned(self._fs, self._channels, group))
            for domain in self._files:
                if (rate := self._rate(before.get(group, {}), counts, domain, seconds)) is None:
                    doubtful.add(domain)
                else:
                    rates[group][domain] = rate

        def quality(domains: tuple[int, ...]) -> Quality:
            if seconds > STALE_AFTER:
                return Quality.STALE
            if not any(domain in each for each in rates.values() for domain in domains):
                return Quality.MISSING
            return Quality.PARTIAL if regrouped or doubtful.intersection(domains) else Quality.COMPLETE

        return Traffic(self._sockets, rates, {key: quality(each) for key, each in self._sockets.items()}, regrouped)

    def _scan(self) -> None:
        """MPAM may count at the memory controllers, and each of those then counts as a socket."""
        found = find_files(self._fs)
        self._cumulative = not any(channel.quantity is Quantity.BANDWIDTH for channel in found)
        wanted = Quantity.TRAFFIC if self._cumulative else Quantity.BANDWIDTH
        self._channels = {channel: file for channel, file in found.items() if channel.quantity is wanted}
        self._files = {channel.domain: file for channel, file in self._channels.items()}
        socket_of = self._fs.sockets() if all("/mon_L3_" in file for file in self._files.values()) else {}
        if not self._files.keys() <= socket_of.keys():
            socket_of = {domain: domain for domain in self._files}
        sockets = defaultdict(list)
        for domain in self._files:
            sockets[socket_of[domain]].append(domain)
        self._sockets = {socket: tuple(domains) for socket, domains in sockets.items()}

    def _list_monitors(self, groups: list[str]) -> set[_Monitor]:
        return {(group, name) for group in groups for name in self._fs.listdir(path_of(group, file="mon_groups"))}

    def _read_counts(self, folder: str) -> dict[int, int | None]:
        """A domain is None if the group is idle there, and left out if it cannot be read."""
        counts: dict[int, int | None] = {}
        for domain, file in self._files.items():
            try:
                text = self._fs.read(f"{folder}/{file}" if folder else file).strip()
                counts[domain] = None if text == IDLE else int(text)
            except (OSError, ValueError):
                continue
        return counts

    def _rate(
        self, before: Mapping[int, int | None], after: Mapping[int, int | None], domain: int, seconds: float
    ) -> float | None:
        if domain not in before or domain not in after:
            return None
        old, new = before[domain], after[domain]
        if old is None or new is None:
            return 0 if old == new else None
        if not self._cumulative:
            return new * RATE_UNIT if new * RATE_UNIT <= FASTEST else None
        return (new - old) / seconds if is_traffic(new - old, seconds) else None

    def _uncounted_domains(self, monitors: set[_Monitor]) -> set[int]:
        """Reading every monitoring group costs too much, so each period checks the new ones and two others."""
        known = self._uncounted = {key: domains for key, domains in self._uncounted.items() if key in monitors}
        failing = [key for key, domains in known.items() if domains]
        for key in {*(monitors - known.keys()), *failing[:1], *list(known)[:1]}:
            known.pop(key, None)
            known[key] = self._files.keys() - self._read_counts(path_of(*key)).keys()
        return set().union(*known.values())
