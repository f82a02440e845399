"""The system calls that move a pod of 1,000 threads on the real kernel. Runs in the VM, where times say little."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from bench import poller, system_calls
from bench.report import Row
from bench.workload import workload
from cachelet.control.cgroups import Cgroups
from cachelet.control.default_group import DefaultGroupBackup
from cachelet.control.reconciler import ExecEvents
from cachelet.files import read_text
from cachelet.hooks.interface import Update
from cachelet.hooks.resctrl import ResctrlHook
from cachelet.pod import Pod
from cachelet.policy.config import parse_text
from cachelet.resctrl.port import DEFAULT_ROOT
from cachelet.resctrl.real import RealResctrl
from cachelet.resctrl.tree import read_tasks
from cachelet.service.loop import EventLoop
from cachelet.status.store import StatusStore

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

        def counted(move: Callable[[str], object], name: str, group: str) -> int:
            calls = system_calls.count(lambda: move(name))
            assert len(read_tasks(fs, group)) == THREADS
            return calls

        for name in "ab":
            fs.mkdir(name)
        set_class(None)
        for name, figure in (("a", "to place 1,000 threads"), ("b", "to move them to another control group")):
            own, base = counted(set_class, name, f"cachelet-class-{name}"), counted(one_by_one, name, name)
            text = f"{own}: {own / base:.2f}x"
            yield Row(f"System calls {figure}", text, f"one id a write: {base}", "0.1x", own <= base / 10)
