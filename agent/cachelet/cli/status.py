"""`cachelet status`."""

from typing import Annotated

import typer

from cachelet.cli import flags, output
from cachelet.daemon.options import DEFAULT_SOCKET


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
        reply = client.status()
    if format is not output.Format.TABLE:
        output.emit_json_value(reply, format)
        return
    from cachelet.api.status import NodeStatus
    from cachelet.cli import status_view
    from cachelet.tools.query import decode

    status_view.draw_status(output.console(), decode(NodeStatus, reply), every_pod)
