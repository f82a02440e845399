"""`cachelet top`."""

import os
import select
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from cachelet.cli import flags, output
from cachelet.daemon.options import DEFAULT_SOCKET
from cachelet.errors import InputError, OperationError

if TYPE_CHECKING:
    from cachelet.cli.top_view import View
    from cachelet.runtime.client import AgentClient

_POLL = 0.2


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

    Keys: b and c sort by bandwidth and by cache, d shows domains, m the cache map, and q quits.

    \b
    Examples:
      cachelet top
      cachelet top --domains default/web
      cachelet top -o json | jq '.pods | map_values(.bytesPerSecond)'
    """
    from cachelet.cli import top_view
    from cachelet.runtime.client import AgentClient

    if not 0.1 <= interval <= 3600:
        raise InputError(f"--interval: expected 0.1 to 3600 seconds, found {interval:g}")
    view, console = top_view.View(match, sort == "occupancy", domains), output.console()
    with AgentClient(socket) as client:
        if format is not output.Format.TABLE:
            document = measure(client, interval)
            output.emit({**document, "pods": top_view.ranked(document, view)}, format)
        elif once or not console.is_terminal or console.is_dumb_terminal:
            top_view.draw_usage(console, measure(client, interval), view)
        else:
            _watch(client, view, interval)


def measure(client: "AgentClient", seconds: float) -> dict[str, Any]:
    """The usage from now on. The daemon's own rates reach back to whenever it was last asked."""
    first = client.usage()["reading"]
    time.sleep(seconds)
    while (document := client.usage())["reading"] == first and first:
        time.sleep(_POLL)
    return document


def _watch(client: "AgentClient", view: "View", interval: float) -> None:
    from rich.live import Live

    from cachelet.cli.top_view import Screen

    document, trouble = measure(client, 0), ""
    with _keyboard() as next_key, Live(console=output.console(), screen=True, auto_refresh=False) as live:
        due = time.monotonic() + interval
        while True:
            live.update(Screen(document, view, trouble), refresh=True)
            key = next_key(max(0, due - time.monotonic()))
            if key == "q":
                return
            view = _pressed(key, view)
            if time.monotonic() >= due:
                try:
                    document, trouble = client.usage(), ""
                except OperationError as error:  # it may be restarting
                    trouble = str(error)
                due = time.monotonic() + interval


def _pressed(key: str, view: "View") -> "View":
    match key:
        case "b" | "c":
            return replace(view, by_occupancy=key == "c")
        case "d":
            return replace(view, domains=not view.domains)
        case "m":
            return replace(view, cache_map=not view.cache_map)
    return view


@contextmanager
def _keyboard() -> Iterator[Callable[[float], str]]:
    """Gives a function that waits up to some seconds for a key."""
    import termios
    import tty

    def next_key(seconds: float) -> str:
        try:
            if select.select([0] if saved else [], [], [], seconds)[0]:
                return (os.read(0, 1) or b"q").decode(errors="ignore").lower()  # nothing: the terminal has gone
        except KeyboardInterrupt:
            return "q"
        return ""

    saved = termios.tcgetattr(0) if os.isatty(0) else None
    if saved:
        tty.setcbreak(0)
    try:
        yield next_key
    finally:
        if saved and os.isatty(0):
            termios.tcsetattr(0, termios.TCSAFLUSH, saved)
