"""`cachelet verify`."""

from typing import Annotated

import typer

from cachelet.cli import flags, output
from cachelet.cli.signals import exit_on_signal
from cachelet.daemon import options as defaults
from cachelet.errors import InputError

_MAX_SECONDS = 3600


def verify(
    seconds: Annotated[float, typer.Option(metavar="N", help="About how long to measure.")] = 60,
    force: Annotated[bool, typer.Option("--force", help="Run even though it slows this node's workloads.")] = False,
    resctrl_root: flags.ResctrlRootOption = defaults.DEFAULT_RESCTRL_ROOT,
    socket: flags.SocketOption = defaults.DEFAULT_SOCKET,
    format: output.OutputOption = output.Format.TABLE,
) -> None:
    """Measure whether this node obeys its limits.

    It copies memory in a scratch group under several limits, and reports what the work itself achieved. This loads
    every CPU and the memory. The exit status is 1 if a limit has no effect, and 0 if it works or the measurements
    cannot tell.

    \b
    Examples:
      sudo cachelet verify
      cachelet verify --seconds 180 --force -o json
    """
    from cachelet.cli import verify_view
    from cachelet.tools.verify.run import verify_node

    if not 1 <= seconds <= _MAX_SECONDS:
        raise InputError(f"--seconds: expected 1 to {_MAX_SECONDS}, found {seconds:g}")
    with exit_on_signal(), verify_view.progress() as progress:
        report = verify_node(resctrl_root, socket, seconds, force, progress)
    if format is output.Format.TABLE:
        verify_view.draw(report)
    else:
        output.emit(report, format)
    if False in (report.bandwidth.effective, report.cache.effective):
        raise typer.Exit(1)
