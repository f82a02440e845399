"""`cachelet doctor`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cachelet.cli import flags, output
from cachelet.daemon import options as defaults
from cachelet.errors import InputError
from cachelet.text import printable

if TYPE_CHECKING:
    from cachelet.api.doctor import Finding

_STYLES = {"ok": "green", "skipped": "dim", "warning": "yellow", "problem": "bold red"}


def doctor(
    resctrl_root: Annotated[
        Path | None, typer.Option(metavar="DIR", help="By default the running agent's, or /sys/fs/resctrl.")
    ] = None,
    cgroup_root: Annotated[
        Path | None, typer.Option(metavar="DIR", help="By default the running agent's, or /sys/fs/cgroup.")
    ] = None,
    socket: flags.SocketOption = defaults.DEFAULT_SOCKET,
    nri_socket: Annotated[
        Path, typer.Option(metavar="PATH", readable=False, help="The runtime's NRI socket.")
    ] = defaults.DEFAULT_NRI_SOCKET,
    host_root: Annotated[
        Path, typer.Option(metavar="DIR", help="Where the host's /etc and /proc are; in a pod, /proc/1/root.")
    ] = Path("/"),
    config: flags.ConfigOption = None,
    node_label: flags.NodeLabelsOption = None,
    format: output.OutputOption = output.Format.TABLE,
) -> None:
    """Say what keeps this node from working, and how to fix it.

    It only reads, with or without an agent. The exit status is 1 if it finds a problem, and 0 for mere warnings.

    \b
    Examples:
      sudo cachelet doctor
      cachelet doctor --config config.yaml -o json
    """
    from cachelet.api.doctor import DoctorReport, Level
    from cachelet.policy.config import load_config
    from cachelet.tools.doctor.checks import DoctorOptions, run_checks

    if not host_root.is_dir():
        raise InputError(f"--host-root: {host_root} is no folder")
    settings = load_config(config).for_node(flags.key_values("--node-label", node_label)) if config else None
    findings = tuple(run_checks(DoctorOptions(host_root, socket, nri_socket, resctrl_root, cgroup_root, settings)))
    if format is output.Format.TABLE:
        _draw(findings)
    else:
        output.emit(DoctorReport(findings), format)
    if any(finding.level is Level.PROBLEM for finding in findings):
        raise typer.Exit(1)


def _draw(findings: tuple["Finding", ...]) -> None:
    from rich.text import Text

    table = output.table("CHECK", "RESULT", "DETAIL")
    for finding in findings:
        detail = Text(printable(finding.message))
        if finding.remedy:
            detail.append(f"\nRemedy: {printable(finding.remedy)}", "cyan")
        table.add_row(finding.check, Text(finding.level, _STYLES[finding.level]), detail)
    output.console().print(output.no_wrap(table, "CHECK", "RESULT"))
