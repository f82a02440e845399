"""`cachelet demo`."""

import sys
from typing import Annotated

import typer

from cachelet.cli import output, signals


def demo(
    pause: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", min=0, max=600, help="Between demo_steps: 1.2 on a terminal, else 0."),
    ] = None,
) -> None:
    """Watch the real daemon at work on a simulated node.

    It needs no root, hardware or network, ends by itself, and leaves nothing behind.

    \b
    Examples:
      cachelet demo
      cachelet demo --pause 5
    """
    from cachelet.cli import demo_steps
    from cachelet.service import logs

    logs.configure("error", as_json=False)
    with signals.exit_on_signal():
        demo_steps.play(output.console(), (1.2 if sys.stdout.isatty() else 0) if pause is None else pause)
