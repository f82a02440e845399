"""Drawing debug pods, and the steps of a scenario."""

from rich.console import Console
from rich.text import Text

from cachelet.cli import output, render
from cachelet.cli.render import Document
from cachelet.text import printable


def draw_outcome(console: Console, opening: str, pod: Document) -> None:
    line = Text(opening) + render.state_text(pod)
    if pod["granted"]:
        line += f", {pod['granted']} in {render.short_name(pod.get('group', '/'))}"
    console.print(line)
    if pod["message"]:
        output.indented(console, f"{pod['reason']}: {pod['message']}")


def draw_step(console: Console, result: Document, name_width: int) -> None:
    if result.get("state"):
        draw_outcome(console, f"{result['step']:<8}  {result['pod']:<{name_width}}  ", result)
    else:
        console.print(f"{result['step']:<8}  {result['pod']}")
    for unmet in result["unmet"]:
        output.indented(console, f"FAILED: {unmet}", "red")


def draw_pods(console: Console, pods: Document) -> None:
    table = output.table("POD", "PID", "STATE", "ANNOTATIONS")
    for key, pod in pods.items():
        table.add_row(
            printable(key),
            str(pod["pid"]) if pod["running"] else "ended",
            render.state_text(pod) if pod["state"] else "unknown",
            "\n".join(printable(f"{name}={value}") for name, value in pod["annotations"].items()) or "-",
        )
    console.print(output.keep_whole(table, "PID", "STATE") if pods else "No debug pods.")
