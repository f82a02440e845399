"""How long drift lasts, and how long an exec'd process is outside its group."""

import random
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from statistics import median

from inotify_simple import INotify, flags

from bench import poller
from bench.report import Row, ms, percentile
from bench.workload import Pod, Workload


@dataclass(frozen=True)
class _Drift:
    kind: str
    at: float
    file: Path  # where the repair is written last
    is_repaired: Callable[[str], bool]


class RepairTimer:
    """Causes drift in one simulated resctrl, and times the writes that repair it."""

    def __init__(self, root: Path, groups: dict[str, str]) -> None:
        self.root, self.groups = root, groups
        self.durations: dict[str, list[float]] = {"drift": [], "exec": []}
        self.pending: list[_Drift] = []
        self._inotify, self._files = INotify(), dict[int, Path]()
        for group in groups.values():
            for file in (root / group / "tasks", self.control(group) / "schemata"):
                self._files[self._inotify.add_watch(file, flags.CLOSE_WRITE)] = file
        threading.Thread(target=self._watch, daemon=True).start()

    def control(self, group: str) -> Path:
        return self.root / group.partition("/")[0]

    def _watch(self) -> None:
        with suppress(OSError, KeyError):  # unmounted
            while events := self._inotify.read():
                now, written = time.monotonic(), {self._files[event.wd] for event in events}
                for drift in [drift for drift in self.pending if drift.file in written]:
                    if drift.is_repaired(drift.file.read_text()):
                        self.durations[drift.kind].append(now - drift.at)
                        self.pending.remove(drift)

    def expect_thread(self, kind: str, pod: Pod, tid: str) -> None:
        tasks = self.root / self.groups[pod.uid] / "tasks"
        self.pending.append(_Drift(kind, time.monotonic(), tasks, lambda text: tid in text.split()))

    def move_thread_out(self, pod: Pod) -> None:
        self.expect_thread("drift", pod, tid := max(poller.threads_in(str(pod.folder))))
        (self.root / "tasks").write_text(tid)

    def overwrite_schemata(self, pod: Pod) -> None:
        file = self.control(self.groups[pod.uid]) / "schemata"
        if all(drift.file != file for drift in self.pending):
            self.pending.append(_Drift("drift", time.monotonic(), file, lambda text: "1=7000" not in text))
            file.write_text("L3:1=7000\n")


def measure(load: Workload, pods: list[Pod], ours: RepairTimer, theirs: RepairTimer, samples: int) -> Iterator[Row]:
    rng = random.Random(1)
    for number, pod in enumerate(islice(cycle(rng.sample(pods, len(pods))), samples)):
        for timer in (theirs, ours):
            timer.move_thread_out(pod) if number % 2 else timer.overwrite_schemata(pod)
        time.sleep(rng.uniform(0.2, 0.4))
        # As runc does it: a process from outside joins the cgroup, and then execs.
        process = subprocess.Popen(["sh", "-c", "read _; exec sleep 3600"], stdin=subprocess.PIPE)
        load.processes.append(process)
        time.sleep(0.05)
        for timer in (theirs, ours):
            timer.expect_thread("exec", pod, str(process.pid))
        pod.add(process.pid)
        assert process.stdin
        process.stdin.close()
        time.sleep(rng.uniform(0.2, 0.4))
    time.sleep(2 * poller.PERIOD)
    assert not ours.pending, f"never repaired: {ours.pending}"
    for kind, figure in (("drift", "Time to repair drift, p99"), ("exec", "Time to place an exec'd process, p99")):
        own, base = (percentile(timer.durations[kind], 99) for timer in (ours, theirs))
        text = f"{ms(own)}: 1/{base / own:.0f} (median {ms(median(ours.durations[kind]))})"
        yield Row(f"{figure} of {len(ours.durations[kind])}", text, f"poller: {ms(base)}", "1/50", own <= base / 50)
