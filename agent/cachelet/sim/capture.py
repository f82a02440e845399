"""Derives a profile from a node's resctrl tree, or a copy of one. It only reads."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace

from cachelet.resctrl import hardware, mpam, release, schemata
from cachelet.resctrl.hardware import NoResctrl, Unit, discover, read_optional
from cachelet.resctrl.mb_counters import has_running_totals
from cachelet.resctrl.mbm_assign import read_assignable
from cachelet.resctrl.port import Resctrl
from cachelet.sim.machine import COUNTERS, Bandwidth, Cache, Linux, Monitoring, Origin, Padding, Profile
from cachelet.sim.other_tools import capture_groups

_GUESSED_WAY_BYTES = 1 << 20
_GUESSED_RMIDS = 128
# By its minimum and its step, the width of a bandwidth on mainline MPAM, where that is too narrow for some percentages.
_FRACTION_BITS = {(13, 13): 3, (6, 7): 4, (3, 4): 5, (2, 2): 6}
_DECIMAL_LINE = re.compile(r"\s*(\w{1,64}):((?:\s*[0-9]{1,10}=\s*[0-9]{1,10};?)+)\s*", re.ASCII)


def capture(
    fs: Resctrl, name: str, cpu_flags: Collection[str] = (), kernel_release: str = ""
) -> tuple[Profile, list[str]]:
    """Returns the profile, and a sentence for each guess. `cpu_flags` are from /proc/cpuinfo."""
    reader = _Reader(fs, cpu_flags, kernel_release)
    return reader.profile(name), reader.guesses


class _Reader:
    def __init__(self, fs: Resctrl, cpu_flags: Collection[str], kernel_release: str) -> None:
        self._fs, self._cpu_flags, self._release = fs, cpu_flags, kernel_release
        self.guesses: list[str] = []
        self._topology = fs.topology()
        self._groups = ["", *(f"{name}/" for name in self._folders("") if name not in ("info", "mon_data"))]
        self._texts = [read_optional(fs, f"{group}schemata") for group in self._groups]
        self._hardware = discover(fs, [schemata.parse(text) for text in self._texts])

    def profile(self, name: str) -> Profile:
        found, default = self._hardware, self._texts[0]
        options = [option for option, level in (("cdp", "L3"), ("cdpl2", "L2")) if len(found.level(level)) > 1]
        if found.bandwidth and found.bandwidth.unit is Unit.MIBPS:
            options.append("mba_MBps")
        missing = self._missing_files()
        # A kernel with `sparse_masks` also has comma lists, rename and cpu_resctrl_groups, which no file shows.
        recent = "sparse_masks" not in missing
        if not recent:
            self.guesses.append("no sparse_masks file: taken for an old kernel, without comma lists or rename")
        newest = read_optional(self._fs, "info/L3_MON/mbm_assign_mode") or read_optional(self._fs, "mba_MBps_event")
        profile = Profile(
            name,
            "Captured from a node",
            Origin.CAPTURED,
            cpus=max([self._cpus(), *(max(cpus) + 1 for cpus in self._topology.values())]),
            l3=self._cache("L3"),
            l2=self._cache("L2"),
            mb=self._mb(),
            other_lines=tuple(self._other_lines()),
            monitoring=self._monitoring(),
            options=tuple(options),
            kernel=Linux.V7_2 if newest else Linux.V6_12 if recent else Linux.V6_1,
            padding=_padding(default, Padding.NONE if newest else Padding.SPACES),
            comma_lists=recent,
            rename=recent,
            cpu_resctrl_groups=recent,
            missing_files=missing,
            other_tasks=tuple(word for word in read_optional(self._fs, "tasks").split() if ":" in word),
        )
        groups, guesses = capture_groups(self._fs, found)
        self.guesses += guesses
        profile = replace(profile, groups=groups, pseudo_locking=any(g.mode.startswith("pseudo-") for g in groups))
        if not (profile.l3 or profile.l2 or profile.mb or profile.monitoring):
            raise NoResctrl("it has neither a schemata file nor mon_data")
        return profile

    def _folders(self, path: str) -> list[str]:
        try:
            return sorted(self._fs.folders(path))
        except (FileNotFoundError, NotADirectoryError):
            return []

    def _number(self, path: str, default: int) -> int:
        text = read_optional(self._fs, f"info/{path}").strip()
        if text.isascii() and text.isdigit():
            return int(text)
        self.guesses.append(f"info/{path} gives no number: taken as {default}")
        return default

    def _missing_files(self) -> tuple[str, ...]:
        paths = ["size"] if self._texts[0] else []
        paths += [f"info/{cache.name}/sparse_masks" for cache in self._hardware.caches[:1]]
        return tuple(path.rpartition("/")[2] for path in paths if not read_optional(self._fs, path))

    def _cpus(self) -> int:
        unreadable = {
            f"{name}/" for name, mode in self._hardware.modes.items() if mode is hardware.GroupMode.LOCK_SETUP
        }
        lists = " ".join(read_optional(self._fs, f"{g}cpus_list") for g in self._groups if g not in unreadable)
        if ids := re.findall(r"[0-9]{1,4}", lists):
            return max(map(int, ids)) + 1
        self.guesses.append("no cpus_list: taken as 4 CPUs")
        return 4

    def _cache(self, level: str) -> Cache | None:
        if not (halves := self._hardware.level(level)):
            return None
        cache = halves[0]
        sizes = {domain: way * cache.ways for domain, way in cache.way_bytes.items()}
        if not sizes:
            self.guesses.append(f"no size for {level}: taken as 1 MiB a way")
        usual = Counter(sizes.values()).most_common(1)[0][0] if sizes else cache.ways * _GUESSED_WAY_BYTES
        # A name padded to the width of L3CODE shows that some cache can be split, and L3 is the first that can.
        padded = cache is self._hardware.caches[0] and f"    {level}:" in self._texts[0]
        return Cache(
            cache.domains,
            cache.ways,
            usual,
            closids=self._closids(cache.name) * len(halves),
            min_cbm_bits=self._number(f"{cache.name}/min_cbm_bits", 1),
            shareable_bits=cache.shareable,
            sparse_masks=cache.sparse,
            cdp=len(halves) > 1 or padded or f"cdp_{level.lower()}" in self._cpu_flags,
            other_sizes=tuple((domain, size) for domain, size in sizes.items() if size != usual),
            cpus=self._l3_cpus(cache.domains) if level == "L3" else (),
        )

    def _l3_cpus(self, domains: tuple[int, ...]) -> tuple[tuple[int, frozenset[int]], ...]:
        if self._topology.keys() == set(domains):
            return tuple(sorted(self._topology.items()))
        if self._topology:
            self.guesses.append("sysfs has other L3 ids than the schemata: the CPUs of each domain are left out")
        return ()

    def _closids(self, name: str) -> int:
        return self._number(f"{name}/num_closids", self._hardware.slots + 1)

    def _mb(self) -> Bandwidth | None:
        if not (found := self._hardware.bandwidth):
            return None
        line = self._bandwidth("MB", found.domains, 100 if found.unit is Unit.MIBPS else found.maximum)
        if line.linear and release.rounds_mibps(self._release):
            self.guesses.append(f"Linux {self._release}: taken to round a limit under mba_MBps")
            return replace(line, rounds_mibps=True)
        return replace(line, fraction_bits=_FRACTION_BITS.get((line.minimum, line.step)))

    def _bandwidth(self, name: str, domains: tuple[int, ...], maximum: int) -> Bandwidth:
        percent = name == "MB" and maximum == 100
        return Bandwidth(
            domains,
            self._closids(name),
            minimum=self._number(f"{name}/min_bandwidth", 10 if percent else 0),
            step=max(1, self._number(f"{name}/bandwidth_gran", 10 if percent else 1)),
            maximum=maximum,
            linear=bool(self._number(f"{name}/delay_linear", int(percent))),
            throttle_mode=read_optional(self._fs, f"info/{name}/thread_throttle_mode").strip() or None,
            name=name,
        )

    def _other_lines(self) -> Iterator[Bandwidth]:
        known = (schemata.BANDWIDTH, *schemata.CACHES)
        for text in self._texts[0].splitlines():
            name = text.partition(":")[0].strip()
            if not name or name in known:
                continue
            if not (match := _DECIMAL_LINE.fullmatch(text)):
                self.guesses.append(f"the schemata line {name[:40]!r} is not of decimal numbers: left out")
                continue
            values = {int(domain): int(value) for domain, value in re.findall(r"(\d+)=\s*(\d+)", match[2])}
            highest = max(values.values())
            self.guesses.append(f"no file holds the maximum of {name}: taken as {max(highest, 100)}")
            line = self._bandwidth(name, tuple(sorted(values)), max(highest, 100))
            yield line if highest == line.maximum else replace(line, initial=highest)

    def _monitoring(self) -> Monitoring | None:
        folders = self._folders("mon_data")
        domains = _ids("mon_L3_", folders)
        if not domains and self._hardware.rmids:
            lines: list[hardware.Cache | hardware.Bandwidth | None]
            lines = [*self._hardware.level("L3"), self._hardware.bandwidth]
            domains = next((line.domains for line in lines if line), (0,))
            self.guesses.append("no mon_data: taken to have the domains of the schemata")
        if not domains:
            return None
        rmids = self._number("L3_MON/num_rmids", _GUESSED_RMIDS)
        first = f"mon_data/mon_L3_{domains[0]:02}"
        per_group = mpam.monitors_per_group(self._hardware)
        return Monitoring(
            domains,
            rmids,
            features=tuple(read_optional(self._fs, "info/L3_MON/mon_features").split()) or COUNTERS,
            threshold_limit=self._number("L3_MON/max_threshold_occupancy", 0) * rmids or None,
            nodes_per_domain=len(_ids("mon_sub_L3_", self._folders(first))) or 1,
            rate_domains=_ids("mon_MB_", folders),
            running_totals=has_running_totals(self._fs),
            counted_groups=self._counted_groups(),
            assign_on_mkdir=read_optional(self._fs, "info/L3_MON/mbm_assign_on_mkdir").strip() != "0",
            pmgs=None if per_group is None else per_group + 1,
        )

    def _counted_groups(self) -> int | None:
        if not (counters := read_assignable(self._fs, {})):
            return None
        groups, rest = divmod(counters.total, len(counters.events))
        if rest:
            self.guesses.append(f"{counters.total} assignable counters: taken as {counters.total - rest}")
        return groups


def _ids(prefix: str, names: list[str]) -> tuple[int, ...]:
    return tuple(sorted(int(match[1]) for name in names if (match := re.fullmatch(prefix + r"([0-9]+)", name))))


def _padding(text: str, usual: Padding) -> Padding:
    if re.search(r"MB:[0-9]+=0[0-9]", text):
        return Padding.ZEROS
    # Where every value is as wide as the widest, the text cannot tell, and the kernel's version decides.
    widths = {len(value) for value in re.findall(r"=([^;\r\n]*)", text)}
    return Padding.NONE if len(widths) > 1 and str(schemata.UNLIMITED_MIBPS) not in text else usual
