"""`cachelet explain`."""

from collections.abc import Mapping
from typing import Annotated, Any

import typer

from cachelet.cli import completion, flags, output
from cachelet.daemon.options import DEFAULT_SOCKET
from cachelet.errors import InputError, OperationError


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
    from cachelet.cli import explain_view
    from cachelet.runtime.client import AgentClient

    with AgentClient(socket) as client:
        status = client.status()
    explanation = explain_view.explanation(_find(pod, namespace, status), status)
    if format is output.Format.TABLE:
        explain_view.draw_explanation(output.console(), explanation, status)
    else:
        output.emit(explanation, format)


def _find(typed: str, namespace: str | None, status: Mapping[str, Any]) -> str:
    from cachelet.policy.document import nearest, quote

    pods, known = status["pods"], [*status["pods"], *status["pending"]]
    name = typed if typed in known else typed.removeprefix("pod/").removeprefix("pods/")  # as kubectl prints it
    wanted = f"{namespace}/{name}" if namespace and "/" not in name else name
    matches = sorted({key for key in known if wanted in (key, key.partition("/")[2], pods.get(key, {}).get("uid"))})
    if len(matches) > 1:
        raise InputError(f"{quote(typed)} could be {' or '.join(matches[:5])}; give its namespace too")
    if matches and matches[0] in pods:
        return str(matches[0])
    if matches:
        raise OperationError(f"{matches[0]} is still being placed; if that lasts, look at the daemon's log")
    if typed in status["held"]:
        raise OperationError(f"that pod is kept in {status['held'][typed]['group']}; no source has reported it yet")
    choices = known if "/" in wanted else [key.partition("/")[2] for key in known]
    hint = nearest(wanted, choices) if known else "it knows none yet"
    raise InputError(f"this node's daemon knows no pod {quote(wanted)}; {hint}")
