"""The demo, act by act. All that it shows is read back from the daemon or from the simulated kernel."""

import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from rich.console import Console

from cachelet.cli import output, render, top, top_view
from cachelet.errors import OperationError
from cachelet.policy import annotations, koordinator
from cachelet.resctrl import names, schemata
from cachelet.resctrl.tree import group_names, label, path_of, read_group
from cachelet.tools.debug.daemon import SimulatedDaemon, simulated_daemon
from cachelet.tools.debug.pods import Document, PodSpec

PROFILE = "skx"
CONFIG = """
classes:
  batch: {cache: 0-30%, bandwidth: 30%}
exclusive: {max: 50%}
"""
_MEASURED_SECONDS = 1.0


@dataclass(frozen=True)
class Stage:
    node: SimulatedDaemon
    console: Console

    def start(self, *specs: PodSpec) -> None:
        table = output.table("POD", "ANNOTATION", "STATE")
        for spec in specs:
            entry = self.node.runtime.start(spec)
            asked = "\n".join(f"{key}: {value}" for key, value in spec.annotations.items())
            table.add_row(spec.key, asked, render.state_text(entry))
        self.console.print(table)

    def draw(self) -> None:
        self.console.print()
        render.draw_groups(self.console, self.node.runtime.client.status())

    def until(self, what: str, holds: Callable[[Document], object]) -> Document:
        status = self.node.runtime.wait(holds)
        if not holds(status):
            raise OperationError(f"the demo waited in vain for {what}")
        return status


def sharing(stage: Stage) -> None:
    stage.start(
        PodSpec("shop/web-1", {annotations.CACHE: "30-100%"}, threads=4, load=0.02),
        PodSpec("shop/web-2", {koordinator.ANNOTATION: '{"llc":{"schemata":{"range":[30,100]}}}'}, threads=4),
        PodSpec("jobs/encode", {annotations.CLASS: "batch"}, threads=8),
    )
    stage.draw()


def exclusive(stage: Stage) -> None:
    stage.start(PodSpec("shop/db", {annotations.CACHE: "4Mi", annotations.EXCLUSIVE: "true"}, threads=4))
    stage.draw()


def hog(stage: Stage) -> None:
    runtime, view = stage.node.runtime, top_view.View(cache_map=False)

    def look() -> Document:
        usage = top.measure(runtime.client, _MEASURED_SECONDS)
        stage.console.print("$ cachelet top", style="dim")
        top_view.draw_usage(stage.console, usage, view)
        return usage

    runtime.start(PodSpec("jobs/scan", threads=2, load=0.3))
    heaviest = next(iter(top_view.ranked(look(), view)))
    limit = "10%"
    stage.console.print(f"\n$ cachelet debug annotate {heaviest} {annotations.BANDWIDTH}={limit}", style="dim")
    runtime.annotate(heaviest, {annotations.BANDWIDTH: limit})
    look()


def mistake(stage: Stage) -> None:
    stage.start(PodSpec("jobs/report", {annotations.CLASS: "bacth"}))
    render.draw_messages(stage.console, stage.node.runtime.client.status())


def drift(stage: Stage) -> None:
    kernel, pid = stage.node.kernel, stage.node.runtime.find("jobs/encode").pid

    def group() -> str:
        membership = kernel.membership(pid)
        return membership.control if membership else ""

    def state() -> str:
        limits = schemata.summarize(read_group(kernel, home).schemata)
        return f"limits {limits}, pid {pid} in {label(group())}"

    home = group()
    right = state()
    stage.console.print(f"before    {right}")
    with _lock(stage):  # the daemon waits for the lock, so the damage can be seen
        kernel.write(path_of(home, file="schemata"), "L3:0=7ff;1=7ff\nMB:0=100;1=100\n")
        kernel.write("tasks", f"{pid}\n")
        stage.console.print(f"broken    {state()}", style="red")
    stage.until("the repair", lambda _: state() == right)
    stage.console.print(f"repaired  {state()}", style="green")


def _lock(stage: Stage) -> ExitStack:
    stack = ExitStack()
    while True:
        with suppress(BlockingIOError):
            stack.enter_context(stage.node.kernel.lock())
            return stack
        time.sleep(0.01)


def leaving(stage: Stage) -> None:
    runtime = stage.node.runtime
    for pod in runtime.pods().values():
        runtime.stop(pod)

    def only_classes_remain(status: Document) -> bool:
        ours = set(filter(names.is_ours, group_names(stage.node.kernel)))
        return ours == set(status["classes"].values()) == status["groups"].keys() - {"/"}

    render.draw_groups(stage.console, stage.until("the groups to go", only_classes_remain))


ACTS: list[tuple[str, Callable[[Stage], None]]] = [
    ("Pods ask for cache. Equal requests share one of the node's few groups.", sharing),
    ("A database asks for ways of its own. Everyone else makes room.", exclusive),
    ("Who is using the memory bandwidth? One annotation throttles it.", hog),
    ("A mistake is reported, and the pod still starts.", mistake),
    ("Someone lifts a group's limits and pulls a process out. The daemon notices.", drift),
    ("The pods stop. Their groups go, and the ways come back.", leaving),
]


def play(console: Console, pause: float) -> None:
    with simulated_daemon(PROFILE, CONFIG) as node:
        console.print(f"Simulated node ({PROFILE}): {render.hardware_text(node.runtime.client.status())}", style="bold")
        console.print(
            "The daemon, its socket and the pods' processes are real. resctrl and the cgroups\n"
            "are simulated: nothing is really throttled, and the counters are invented."
        )
        for number, (title, act) in enumerate(ACTS, 1):
            time.sleep(pause)
            console.print(f"\n{number}. {title}\n", style="bold")
            act(Stage(node, console))
    console.print(
        f"\nThat node was simulated. Try your own pods on it:\n  cachelet plan --profile {PROFILE} -f pods.yaml"
    )
