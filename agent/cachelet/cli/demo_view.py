"""Drawing the demo."""

from rich.console import Console

from cachelet.api.status import NodeStatus
from cachelet.cli import node_view, output, status_view, top_view, wording
from cachelet.status.guard import describe_guard
from cachelet.tools import demo

_MOMENT_STYLES = {"before": "none", "broken": "red", "repaired": "green"}


def draw_introduction(console: Console, status: NodeStatus) -> None:
    console.print(f"Simulated node ({status.simulated}): {wording.hardware(status.hardware)}", style="bold")
    console.print(
        "The agent, its socket and the pods' processes are real. resctrl and the cgroups\n"
        "are simulated: nothing is really throttled, and the counters are invented."
    )


def draw_observation(console: Console, observation: demo.Observation) -> None:
    match observation:
        case demo.StartedPods(pods):
            table = output.table("POD", "ANNOTATION", "STATE")
            for spec, pod in pods:
                asked = "\n".join(f"{key}: {value}" for key, value in spec.annotations.items())
                table.add_row(spec.key, asked, node_view.state_text(pod.state))
            console.print()
            console.print(table)
        case demo.Groups(status):
            console.print()
            status_view.draw_groups(console, status)
        case demo.Problems(status):
            node_view.draw_problems(console, status.problems, status.pods)
        case demo.Measured(usage):
            console.print("\n$ cachelet top", style="dim")
            top_view.draw_usage(console, usage, top_view.View(cache_map=False))
        case demo.Annotated(name, key, value):
            console.print(f"\n$ cachelet debug annotate {name} {key}={value}", style="dim")
        case demo.KernelState(moment, limits, pid, group):
            if moment == "before":
                console.print()
            console.print(f"{moment:<10}limits {limits}, pid {pid} in {group}", style=_MOMENT_STYLES[moment])
        case demo.GuardState(moment, guard, limits):
            console.print(f"\n{moment:<12}{describe_guard(guard)[0]}")
            console.print(f"{'':<12}batch has {limits}", style="dim")


def draw_conclusion(console: Console) -> None:
    console.print("\nThat node was simulated. Try your own pods on it:")
    console.print(f"  cachelet plan --profile {demo.PROFILE} -f pods.yaml")
