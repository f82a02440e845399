"""`cachelet explain`."""

from typing import Annotated

import typer

from cachelet.cli import completion, flags, output
from cachelet.daemon.options import DEFAULT_SOCKET


def explain(
    pod: Annotated[
        str, typer.Argument(metavar="POD", help="NAMESPACE/NAME, a name, or a uid.", autocompletion=completion.pods)
    ],
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", metavar="NAME", help="Needed only if the name is in several.")
    ] = None,
    socket: flags.SocketOption = DEFAULT_SOCKET,
    format: output.OutputOption = output.Format.TABLE,
) -> None:
    """Show why a pod has what it has, and what to do about it.

    \b
    Examples:
      cachelet explain shop/web
      cachelet explain -n shop web -o json
    """
    from cachelet.api.status import NodeStatus
    from cachelet.cli import explain_view
    from cachelet.runtime.client import AgentClient
    from cachelet.tools.explain import explain_pod, find_pod, with_pod_entry
    from cachelet.tools.query import decode

    with AgentClient(socket) as client:
        reply = client.status()
    status = decode(NodeStatus, reply)
    explanation = explain_pod(status, find_pod(status, pod, namespace))
    if format is output.Format.TABLE:
        explain_view.draw_explanation(output.console(), explanation, status)
    else:
        output.emit_json_value(with_pod_entry(explanation, reply), format)
