"""Drawing debug pods, and the steps of a scenario."""

from rich.console import Console
from rich.text import Text

from cachelet.api.debug import DebugPodList, StepResult
from cachelet.api.pod import PodStatus
from cachelet.cli import node_view, output, wording
from cachelet.text import printable


def draw_outcome(console: Console, prefix: str, pod: PodStatus | StepResult) -> None:
    line = Text(prefix) + node_view.state_text(pod.state or "")
    if pod.granted:
        line += f", {pod.granted} in {wording.short_name(pod.group or '/')}"
    console.print(line)
    if pod.message:
        output.indented(console, f"{pod.reason}: {pod.message}")


def draw_step(console: Console, result: StepResult, name_width: int) -> None:
    if result.state:
        draw_outcome(console, f"{result.step:<8}  {result.pod:<{name_width}}  ", result)
    else:
        console.print(f"{result.step:<8}  {result.pod}")
    for unmet in result.unmet:
        output.indented(console, f"FAILED: {unmet}", "red")


def draw_pods(console: Console, listed: DebugPodList) -> None:
    table = output.table("POD", "PID", "STATE", "ANNOTATIONS")
    for key, pod in listed.pods.items():
        table.add_row(
            printable(key),
            str(pod.pid) if pod.running else "ended",
            node_view.state_text(pod.state or "unknown"),
            "\n".join(printable(f"{name}={value}") for name, value in pod.annotations.items()) or "-",
        )
    console.print(output.no_wrap(table, "PID", "STATE") if listed.pods else "No debug pods.")
