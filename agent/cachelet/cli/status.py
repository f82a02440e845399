"""`cachelet status`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cachelet.cli import flags, output
from cachelet.daemon.options import DEFAULT_SOCKET
from cachelet.logs import printable

if TYPE_CHECKING:
    from rich.console import Console


def status(
    socket: flags.SocketOption = DEFAULT_SOCKET,
    every_pod: Annotated[bool, typer.Option("--all", "-A", help="List Unmanaged pods too.")] = False,
    format: output.OutputOption = output.Format.TABLE,
) -> None:
    """Show the node's groups, and what became of each pod.

    \b
    Examples:
      cachelet status
      cachelet status -o json | jq '.pods["default/web"]'
    """
    from cachelet.runtime.client import AgentClient

    with AgentClient(socket) as client:
        document = client.status()
    if format is output.Format.TABLE:
        draw_status(output.console(), document, every_pod)
    else:
        output.emit(document, format)


def draw_status(console: "Console", document: Mapping[str, Any], every_pod: bool = False) -> None:
    from rich.table import Table

    from cachelet.cli import render

    head = Table.grid(padding=(0, 2))
    if document["resctrl"]["available"]:
        simulated = f"simulated {document['simulated']}: " if document["simulated"] else ""
        head.add_row("Node", printable(simulated + render.hardware_text(document)))
        head.add_row("Capacity", render.capacity_text(document))
    else:
        head.add_row("Node", printable(f"no resctrl: {document['resctrl']['message']}"))
    for name, link in document["sources"].items():
        head.add_row(
            name.upper(), printable(f"{'connected' if link['connected'] else 'not connected'}: {link['detail']}")
        )
    console.print(head)
    if document["groups"]:
        console.print()
        render.draw_groups(console, document)
    console.print()
    _draw_pods(console, document, every_pod)
    render.draw_messages(console, document)


def _draw_pods(console: "Console", document: Mapping[str, Any], every_pod: bool) -> None:
    from cachelet.cli import render

    shown = {name: pod for name, pod in document["pods"].items() if every_pod or pod["state"] != "Unmanaged"}
    table = output.table("POD", "STATE", "GROUP", "THREADS")
    for name, pod in shown.items():
        threads = "{placed}/{total}".format_map(pod["threads"]) if "threads" in pod else "-"
        table.add_row(printable(name), render.state_text(pod), render.short_name(pod.get("group", "-")), threads)
    if shown:
        console.print(table)
    remarks = (
        (len(document["pods"]) - len(shown), "Unmanaged; --all lists them"),
        (len(document["held"]), "found in our groups and not reported yet"),
        (len(document["pending"]), "being placed"),
    )
    for count, remark in remarks:
        if count:
            console.print(f"{count} {'pod is' if count == 1 else 'pods are'} {remark}.", style="dim")
    if not shown and not any(count for count, _ in remarks):
        console.print("No pods.")
