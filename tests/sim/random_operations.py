"""Seeded operations, in the terms of a transcript. They look at the simulator only to pick paths that exist."""

import random

from cachelet.resctrl.hardware import discover

_NAMES = ["a", "b", "c", "d", "e", "f", "g", "h", "i"]
_ODD_PATHS = ["info", "info/MB", "mon_data", "mon_groups", "tasks", "a/mon_groups", "a/mon_data", "a/tasks", "a/x"]
_ODD_PATHS += ["nope/x", "a/mon_groups/mon_groups", "a/mon_data/mon_L3_00", "tasks/x", "a/mon_groups/a/mon_data"]
_CPU_LISTS = ["", "0", "1", "2-3", "0-3", "1,3", "0,2-3", "3-1", "4", "1-", "x", "N", "all", "0-3:1/2", " 1 2", "1,,2"]
_CPU_MASKS = ["0", "1", "6", "c", "f", "10", "0x1", "g", "", "00000003", "0,3", "000000001", " 2 "]
_NOISE = [" ", "\t", "\n", ";", ":", "=", ",", "+", "-", "0", "0x", "f", "9", "z"]


class Operations:
    def __init__(self, sim, seed):
        self._sim, self._hardware, self._random = sim, discover(sim), random.Random(seed)
        self._pick = self._random.choice
        self._everyone, self._processes, self._threads = [], [], []
        # Runs differ in what they favour: exclusive groups, for one, arise only after many narrow masks in a row.
        kinds = [self._mkdir, self._monitor, self._rmdir, self._rename, self._schemata, self._partition, self._mode]
        kinds += [self._tasks, self._process_event, self._cpus, self._read]
        self._kinds = [kind for kind in kinds for _ in range(self._pick([1, 1, 2, 6]))]

    def __iter__(self):
        while True:
            yield from self._pick(self._kinds)()

    def _chance(self, probability):
        return self._random.random() < probability

    def _controls(self):
        return ["", *(f"{name}/" for name in self._sim.folders("") if name in _NAMES)]

    def _monitors(self):
        folders = [f"{control}mon_groups" for control in self._controls()]
        return [f"{folder}/{name}/" for folder in folders for name in self._sim.folders(folder)]

    def _group(self):
        return self._pick(self._controls() + self._monitors())

    def _new_monitor(self):
        return f"{self._pick(self._controls())}mon_groups/{self._pick(_NAMES[:3])}"

    def _garbled(self, text):
        if not self._chance(0.2):
            return text
        at = self._random.randrange(len(text) + 1)
        return text[:at] + self._pick(["", *_NOISE]) + text[at + self._pick([0, 1]) :]

    def _mkdir(self):
        yield "mkdir", (name := self._pick(_ODD_PATHS if self._chance(0.1) else _NAMES)), None
        yield "read", f"{name}/schemata", None

    def _monitor(self):
        yield "mkdir", self._new_monitor(), None

    def _rmdir(self):
        yield "rmdir", self._pick(_ODD_PATHS) if self._chance(0.2) else self._group().rstrip("/") or "nope", None

    def _rename(self):
        odd = [*_ODD_PATHS, *_NAMES[:2]]
        old = self._pick(odd if self._chance(0.25) else self._monitors() or odd).rstrip("/")
        yield "rename", old, self._pick(odd) if self._chance(0.25) else self._new_monitor()

    def _mask(self, ways):
        if self._chance(0.15):
            return self._random.getrandbits(self._pick([1, 4, ways, ways + 1]))
        start = self._random.randrange(ways)
        return (1 << self._random.randint(start + 1, ways)) - (1 << start)

    def _line(self):
        resource = self._pick([*self._hardware.caches, self._hardware.bandwidth])
        domains = self._random.sample(resource.domains, self._pick([1, 2]))
        domains += [self._pick([0, 7])] if self._chance(0.08) else []
        if resource is self._hardware.bandwidth:
            values = [self._random.randrange(self._pick([12, 105, 105, 2100, 2**33])) for _ in domains]
            return "MB:" + ";".join(f"{domain}={value}" for domain, value in zip(domains, values, strict=True)) + "\n"
        return f"{resource.name}:" + ";".join(f"{domain}={self._mask(resource.ways):x}" for domain in domains) + "\n"

    def _schemata(self):
        path = f"{self._pick(self._controls())}schemata"
        yield "write", path, self._garbled("".join(self._line() for _ in range(self._pick([1, 1, 2, 3]))))
        yield "read", path, None

    def _partition(self):
        """Two ways for each group, so that one can become exclusive."""
        controls = self._controls()
        for control, slot in zip(controls, self._random.sample(range(6), 6), strict=False):
            lines = (
                f"{cache.name}:" + ";".join(f"{d}={3 << 2 * slot & cache.full:x}" for d in cache.domains) + "\n"
                for cache in self._hardware.caches
            )
            yield "write", f"{control}schemata", "".join(lines)
        yield "write", f"{self._pick(controls)}mode", "exclusive\n"

    def _mode(self):
        path = f"{self._pick(self._controls())}mode"
        yield "write", path, self._garbled(self._pick(["exclusive\n"] * 3 + ["shareable\n", "pseudo-locksetup\n"]))
        yield "read", path, None

    def _tasks(self):
        # A stray digit beside a pid would name some other process of the guest, so these are not garbled.
        words = [*self._everyone * 3, "<self>", "0", "-1", "x", "", "4194305"]
        text = self._pick([",", ",", ", "]).join(self._random.choices(words, k=self._pick([1, 1, 2, 4])))
        text += "\n<self>" if self._chance(0.1) and text[-1:] in (">", ",") else ""
        group = self._group()
        if "mon_groups" in group and self._chance(0.7):
            yield "write", f"{group.partition('mon_groups')[0]}tasks", text
        yield "write", f"{group}tasks", text + self._pick(["\n", "\n", "", ",", " \n"])
        yield "read", f"{group}tasks", None

    def _process_event(self):
        if self._threads and self._chance(0.3):
            yield "exit", self._threads.pop(self._random.randrange(len(self._threads))), None
        elif len(self._everyone) < 8:
            name, parent = f"<t{len(self._everyone)}>", self._pick(["<self>", *self._processes])
            as_thread = parent != "<self>" and self._chance(0.6)
            yield "thread" if as_thread else "fork", parent, name
            (self._threads if as_thread else self._processes).append(name)
            self._everyone.append(name)
        yield "read", f"/proc/{self._pick(['<self>', *self._everyone])}/cpu_resctrl_groups", None

    def _cpus(self):
        name, texts = self._pick([("cpus_list", _CPU_LISTS), ("cpus_list", _CPU_LISTS[:7]), ("cpus", _CPU_MASKS)])
        yield "write", self._group() + name, self._pick(texts) + "\n"
        for _ in range(3):
            yield "read", self._group() + self._pick(["cpus", "cpus_list"]), None

    def _read(self):
        yield "read", self._group() + self._pick(["tasks", "size", "schemata", "mode", "cpus_list"]), None
        yield "list", self._group() + self._pick([".", "mon_groups"]), None
        for cache in self._hardware.caches:
            yield "read", f"info/{cache.name}/bit_usage", None
