"""`cachelet cleanup`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cachelet.cli import flags, output
from cachelet.daemon import options as defaults
from cachelet.errors import OperationError
from cachelet.text import printable

if TYPE_CHECKING:
    from cachelet.api.cleanup import CleanupAction

_PAST_TENSE = {"remove": "removed", "restore": "restored", "stop": "stopped"}
_NOUNS = {
    "group": "",
    "file": "",
    "defaultGroup": "the default group to ",
    "threshold": "max_threshold_occupancy to ",
    "debugPod": "the debug pod ",
    "networkLimits": "the network limits on ",
}


def cleanup(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be done.")] = False,
    resctrl_root: flags.ResctrlRootOption = defaults.DEFAULT_RESCTRL_ROOT,
    socket: flags.SocketOption = defaults.DEFAULT_SOCKET,
    proxy_dir: Annotated[
        Path, typer.Option(metavar="DIR", help="Where the agent registered with the runtime proxy.")
    ] = Path("/etc/runtime/hookserver.d"),
    keep_network: Annotated[bool, typer.Option("--keep-network", help="Leave the pods' network limits.")] = False,
    format: output.OutputOption = output.Format.TABLE,
) -> None:
    """Remove what cachelet made, and restore what it changed.

    Pods keep running, without their limits. It refuses while the agent runs. Give it the agent's --socket: the
    default group's earlier schemata are saved beside that.

    \b
    Examples:
      cachelet cleanup --dry-run
      systemctl disable --now cachelet && cachelet cleanup
    """
    from cachelet.api.cleanup import CleanupReport
    from cachelet.service import logs
    from cachelet.tools.cleanup import clean_up

    logs.configure("critical", as_json=False)
    actions = []
    for action in clean_up(resctrl_root, socket, proxy_dir, dry_run=dry_run, keep_network=keep_network):
        actions.append(action)
        if format is output.Format.TABLE:
            print(printable(_action_text(action, dry_run)))
    if format is not output.Format.TABLE:
        output.emit(CleanupReport(dry_run, tuple(actions)), format)
    elif not actions:
        print("Nothing of cachelet's is on this node.")
    if failed := sum(bool(action.error) for action in actions):
        raise OperationError(f"{failed} of {len(actions)} steps failed; it is safe to run cleanup again")


def _action_text(action: "CleanupAction", dry_run: bool) -> str:
    target = _NOUNS[action.kind] + action.name
    if action.error:
        return f"could not {action.action} {target}: {action.error}"
    return f"would {action.action} {target}" if dry_run else f"{_PAST_TENSE[action.action]} {target}"
