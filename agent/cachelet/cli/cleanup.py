"""`cachelet cleanup`."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cachelet.cli import flags, output
from cachelet.daemon import options as defaults
from cachelet.errors import InputError, OperationError
from cachelet.text import printable

if TYPE_CHECKING:
    from cachelet.tools.cleanup import Chore

_PAST = {"remove": "removed", "restore": "restored", "stop": "stopped"}
_NOUNS = {
    "group": "",
    "file": "",
    "defaultGroup": "the default group to ",
    "debugPod": "the debug pod ",
    "networkLimits": "the network limits on ",
}


def cleanup(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be done.")] = False,
    resctrl_root: flags.ResctrlRootOption = defaults.DEFAULT_RESCTRL_ROOT,
    socket: flags.SocketOption = defaults.DEFAULT_SOCKET,
    proxy_dir: Annotated[
        Path, typer.Option(metavar="DIR", help="Where the daemon registered with the runtime proxy.")
    ] = Path("/etc/runtime/hookserver.d"),
    keep_network: Annotated[bool, typer.Option("--keep-network", help="Leave the pods' network limits.")] = False,
    format: output.OutputOption = output.Format.TABLE,
) -> None:
    """Remove all that is ours, and restore what we changed.

    Pods keep running, without their limits. It refuses while the daemon runs. Give it the daemon's --socket: the
    default group's earlier schemata are saved beside that.

    \b
    Examples:
      cachelet cleanup --dry-run
      systemctl disable --now cachelet && cachelet cleanup
    """
    from cachelet.resctrl.hardware import NoResctrl, discover
    from cachelet.resctrl.real import RealResctrl
    from cachelet.service import logs
    from cachelet.tools import cleanup as cleaning

    logs.configure("critical", as_json=False)
    fs, log = RealResctrl(resctrl_root), _Log(dry_run, format is output.Format.TABLE)
    with cleaning.without_daemon(socket, resctrl_root), ExitStack() as stack:
        try:
            discover(fs)
        except NoResctrl as error:
            # A node may well have no resctrl, but any other path is likely mistyped.
            if not str(resctrl_root).endswith(str(defaults.DEFAULT_RESCTRL_ROOT)):
                raise InputError(f"{resctrl_root}: {error}; check --resctrl-root") from error
        else:
            if not dry_run:
                stack.enter_context(cleaning.locked(fs))
            for chore in cleaning.resctrl_chores(fs, socket):
                log.attempt(chore)
        for chore in cleaning.other_chores(socket, proxy_dir):
            log.attempt(chore)
        if not keep_network:
            _remove_network_limits(log)
    if format is not output.Format.TABLE:
        output.emit({"dryRun": dry_run, "actions": log.actions}, format)
    elif not log.actions:
        print("Nothing of cachelet's is on this node.")
    if failed := sum(bool(action["error"]) for action in log.actions):
        raise OperationError(f"{failed} of {len(log.actions)} steps failed; it is safe to run cleanup again")


class _Log:
    def __init__(self, dry_run: bool, aloud: bool) -> None:
        self.dry_run, self._aloud = dry_run, aloud
        self.actions: list[dict[str, str]] = []

    def attempt(self, chore: "Chore") -> None:
        problem = ""
        try:
            if not self.dry_run:
                chore.do()
        except (OSError, OperationError) as error:
            problem = str(getattr(error, "strerror", "") or error) + "; try sudo" * isinstance(error, PermissionError)
        self.note(chore.verb, chore.kind, chore.name, problem)

    def note(self, verb: str, kind: str, name: str, problem: str = "") -> None:
        self.actions.append({"action": verb, "kind": kind, "name": name, "error": problem})
        if self._aloud:
            done = f"could not {verb}" if problem else f"would {verb}" if self.dry_run else _PAST[verb]
            print(printable(f"{done} {_NOUNS[kind]}{name}" + (f": {problem}" if problem else "")))


def _remove_network_limits(log: _Log) -> None:
    from cachelet.network.cleanup import remove_shaping

    try:
        for link in remove_shaping(log.dry_run):
            log.note("remove", "networkLimits", link)
    except OperationError as error:
        log.note("remove", "networkLimits", "this node", str(error))
