"""`cachelet top`."""

from typing import Annotated, Literal

import typer

from cachelet.cli import flags, output
from cachelet.daemon.options import DEFAULT_SOCKET
from cachelet.errors import InputError


def top(
    match: Annotated[str, typer.Argument(metavar="[TEXT]", help="Only pods with this in their NAMESPACE/NAME.")] = "",
    socket: flags.SocketOption = DEFAULT_SOCKET,
    sort: Annotated[
        Literal["bandwidth", "occupancy"], typer.Option(metavar="BY", help="bandwidth or occupancy.")
    ] = "bandwidth",
    domains: Annotated[bool, typer.Option("--domains", "-d", help="A row for each cache domain.")] = False,
    interval: Annotated[
        float, typer.Option("--interval", "-n", metavar="SECONDS", help="The time that a rate covers.")
    ] = 1.0,
    once: Annotated[bool, typer.Option("--once", help="Print once and exit, as with -o or into a pipe.")] = False,
    format: output.OutputOption = output.Format.TABLE,
) -> None:
    """Show which pods use the cache and the memory bandwidth, beside their limits.

    Keys: b and c sort by bandwidth and by cache, d shows domains, m the cache map, j and k scroll, and q quits.

    \b
    Examples:
      cachelet top
      cachelet top --domains default/web
      cachelet top -o json | jq '.pods | map_values(.bytesPerSecond)'
    """
    from cachelet.cli import top_view
    from cachelet.runtime.client import AgentClient
    from cachelet.tools.query import read_usage
    from cachelet.tools.top import measure, measure_as_json

    if not 0.1 <= interval <= 3600:
        raise InputError(f"--interval: expected 0.1 to 3600 seconds, found {interval:g}")
    view, console = top_view.View(match, sort == "occupancy", domains), output.console()
    with AgentClient(socket) as client:
        if format is not output.Format.TABLE:
            output.emit_json_value(measure_as_json(client, interval, match, view.by_occupancy), format)
        elif once or not console.is_terminal or console.is_dumb_terminal:
            top_view.draw_usage(console, measure(client, interval), view)
        else:
            from cachelet.cli import top_live

            top_live.watch(console, measure(client, 0), lambda: read_usage(client), view, interval)
