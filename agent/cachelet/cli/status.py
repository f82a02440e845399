"""`cachelet status`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cachelet.cli import flags, output
from cachelet.daemon.options import DEFAULT_SOCKET
from cachelet.text import printable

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
        output.emit_json_value(document, format)


def draw_status(console: "Console", document: Mapping[str, Any], every_pod: bool = False) -> None:
    from cachelet.cli import render

    head = render.node_facts(document)
    for name, link in document["sources"].items():
        head.add_row(
            name.upper(), printable(f"{'connected' if link['connected'] else 'not connected'}: {link['detail']}")
        )
    if not document.get("network", {}).get("enabled", True):
        head.add_row("Network", "limits are turned off in the config")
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
    shaped = any("network" in pod for pod in shown.values())
    table = output.table("POD", "STATE", "GROUP", "THREADS", *["NETWORK"] * shaped)
    for name, pod in shown.items():
        threads = "{placed}/{total}".format_map(pod["threads"]) if "threads" in pod else "-"
        state = render.state_text(pod["state"])
        if pod.get("limitHolding") is False:
            state.append("\nlimit not holding", "red")
        limits = ["\n".join(render.network_limits(pod)) or "-"] * shaped
        table.add_row(printable(name), state, render.short_name(pod.get("group", "-")), threads, *limits)
    if shown:
        console.print(output.no_wrap(table, "STATE", "THREADS", "NETWORK"))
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
