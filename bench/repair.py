"""How long drift lasts, and how long an exec'd process is outside its group."""

import random
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from inotify_simple import INotify, flags

from bench import poller
from bench.report import Row, ms, percentile
from bench.workload import Pod, Workload


@dataclass(frozen=True)
class _Damage:
    kind: str
    at: float
    file: Path  # where the repair is written last
    is_mended: Callable[[str], bool]


class Keeper:
    """One fake resctrl, watched for the writes that mend what was broken."""

    def __init__(self, root: Path, groups: dict[str, str]) -> None:
        self.root, self.groups = root, groups
        self.durations: dict[str, list[float]] = {"drift": [], "exec": []}
        self.open: list[_Damage] = []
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
                for damage in [damage for damage in self.open if damage.file in written]:
                    if damage.is_mended(damage.file.read_text()):
                        self.durations[damage.kind].append(now - damage.at)
                        self.open.remove(damage)

    def expect_thread(self, kind: str, pod: Pod, tid: str) -> None:
        tasks = self.root / self.groups[pod.uid] / "tasks"
        self.open.append(_Damage(kind, time.monotonic(), tasks, lambda text: tid in text.split()))

    def pull_thread(self, pod: Pod) -> None:
        self.expect_thread("drift", pod, tid := max(poller.threads_in(str(pod.folder))))
        (self.root / "tasks").write_text(tid)

    def scribble(self, pod: Pod) -> None:
        file = self.control(self.groups[pod.uid]) / "schemata"
        if all(damage.file != file for damage in self.open):
            self.open.append(_Damage("drift", time.monotonic(), file, lambda text: "1=7000" not in text))
            file.write_text("L3:1=7000\n")


def measure(load: Workload, pods: list[Pod], ours: Keeper, theirs: Keeper, samples: int) -> Iterator[Row]:
    dice = random.Random(1)
    for number, pod in enumerate(dice.sample(pods, samples)):
        for keeper in (theirs, ours):
            keeper.pull_thread(pod) if number % 2 else keeper.scribble(pod)
        time.sleep(dice.uniform(0.2, 0.4))
        # As runc does it: a process from outside joins the cgroup, and then execs.
        process = subprocess.Popen(["sh", "-c", "read _; exec sleep 3600"], stdin=subprocess.PIPE)
        load.processes.append(process)
        time.sleep(0.05)
        for keeper in (theirs, ours):
            keeper.expect_thread("exec", pod, str(process.pid))
        pod.add(process.pid)
        assert process.stdin
        process.stdin.close()
        time.sleep(dice.uniform(0.2, 0.4))
    time.sleep(2 * poller.PERIOD)
    assert not ours.open, f"never mended: {ours.open}"
    for kind, figure in (("drift", "Time to repair drift, p99"), ("exec", "Time to place an exec'd process, p99")):
        own, base = (percentile(keeper.durations[kind], 99) for keeper in (ours, theirs))
        yield Row(figure, f"{ms(own)}: 1/{base / own:.0f}", f"poller: {ms(base)}", "1/50", own <= base / 50)
