"""`cachelet demo`."""

import sys
import time
from typing import Annotated

import typer

from cachelet.cli import output, signals


def demo(
    pause: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", min=0, max=600, help="Between steps: 1.2 on a terminal, else 0."),
    ] = None,
) -> None:
    """Watch the real agent at work on a simulated node.

    It needs no root, hardware or network, ends by itself, and leaves nothing behind.

    \b
    Examples:
      cachelet demo
      cachelet demo --pause 5
    """
    from cachelet.cli import demo_view
    from cachelet.service import logs
    from cachelet.tools.debug.daemon import simulated_daemon
    from cachelet.tools.demo import CONFIG, PROFILE, STEPS

    if pause is None:
        pause = 1.2 if sys.stdout.isatty() else 0
    logs.configure("error", as_json=False)
    console = output.console()
    with signals.exit_on_signal(), simulated_daemon(PROFILE, CONFIG) as daemon:
        demo_view.draw_introduction(console, daemon.runtime.status())
        for number, (title, step) in enumerate(STEPS.items(), 1):
            time.sleep(pause)
            console.print(f"\n{number}. {title}", style="bold")
            for observation in step(daemon):
                demo_view.draw_observation(console, observation)
    demo_view.draw_conclusion(console)
