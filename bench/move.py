"""Moving a pod of 1,000 threads on the real kernel. Runs in the VM, where only ratios mean anything."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from statistics import median

from bench import poller
from bench.report import Row, ms
from bench.workload import workload
from cachelet.control.cgroups import Cgroups
from cachelet.control.default_group import DefaultGroupBackup
from cachelet.control.reconciler import ExecEvents
from cachelet.control.store import Store
from cachelet.files import read_text
from cachelet.hooks.interface import Update
from cachelet.hooks.resctrl import ResctrlHook
from cachelet.pod import Pod
from cachelet.policy.config import parse_text
from cachelet.resctrl.port import DEFAULT_ROOT
from cachelet.resctrl.real import RealResctrl
from cachelet.resctrl.tree import read_tasks
from cachelet.service.loop import EventLoop
from cachelet.status.store import Counts, StatusStore

THREADS = 1000


def measure(scale: float) -> Iterator[Row]:
    fs, config = RealResctrl(DEFAULT_ROOT), parse_text("classes: {a: {cache: 25%}, b: {cache: 50%}}")
    with workload() as load:
        ours, theirs = load.pod(THREADS), load.pod(THREADS)
        hook = ResctrlHook(
            EventLoop(),
            StatusStore([ResctrlHook.name]),
            fs,
            Cgroups(load.root),
            DefaultGroupBackup(None),
            ExecEvents.NONE,
        )
        hook.start()
        pod = Pod(ours.uid, "default", "big", cgroup_parent=f"/kubepods/burstable/pod{ours.uid}")

        def set_class(name: str | None) -> None:
            edited = replace(pod, annotations={"cachelet.io/class": name}) if name else None
            hook.apply(Update(config, {pod.uid: edited}, {pod.uid}, complete=True))

        def one_by_one(group: str) -> None:
            tasks = f"{DEFAULT_ROOT}/{group}/tasks"
            poller.write_each(tasks, poller.threads_in(str(theirs.folder.parent)) - set(read_text(tasks).split()))

        def timed(move: Callable[[str], object], name: str, group: str) -> float:
            began = time.perf_counter()
            move(name)
            took = time.perf_counter() - began
            assert len(read_tasks(fs, group)) == THREADS
            return took

        for name in "ab":
            fs.mkdir(name)
        times: dict[str, list[tuple[float, float]]] = {"a": [], "b": []}
        for _ in range(max(3, int(21 * scale))):
            set_class(None)
            one_by_one("")
            for name, pairs in times.items():
                pairs.append((timed(set_class, name, f"cachelet-class-{name}"), timed(one_by_one, name, name)))
        store, ids = Store(EventLoop(), fs, Counts(), lambda: None), sorted(read_tasks(fs, "b"))
        writes = [
            (
                timed(lambda name: store.write_tasks(name, "", ids), "a", "a"),
                timed(lambda name: poller.write_each(f"{DEFAULT_ROOT}/{name}/tasks", map(str, ids)), "b", "b"),
            )
            for _ in times["a"]
        ]
    for name, figure in (("b", "Moving 1,000 threads to another group"), ("a", "Placing 1,000 threads the first time")):
        own, base = (median(side) for side in zip(*times[name], strict=True))
        text = f"{ms(own)}: {base / own:.1f}x as fast"
        yield Row(f"{figure} (emulated)", text, f"one id a write: {ms(base)}", "5x as fast", base / own >= 5)
    own, base = (median(side) for side in zip(*writes, strict=True))
    yield Row(
        "Writing those ids alone (emulated)", f"{ms(own)}: {base / own:.1f}x as fast", f"one id a write: {ms(base)}"
    )
