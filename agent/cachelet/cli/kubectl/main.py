"""The entry point `kubectl-cachelet`. Like kubectl, it exits with 1 after any error, also one of usage."""

import io
import sys
import warnings
from importlib.metadata import version

import typer

from cachelet.cli.kubectl import explain, nodes, printing, session, throttle, top
from cachelet.errors import InputError, OperationError

_USAGE_ERROR = 2  # as typer exits

app = typer.Typer(
    help="Find the pod that crowds others out of the cache or the memory bandwidth, and throttle it.",
    epilog=session.HELP,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _command in (nodes.nodes, top.top, explain.explain, explain.neighbours, throttle.throttle, throttle.unthrottle):
    app.command(epilog=session.HELP)(_command)
app.command("neighbors", hidden=True, epilog=session.HELP)(explain.neighbours)


def main(arguments: list[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # A name may not fit the terminal's encoding.
    warnings.filterwarnings("ignore", "Unverified HTTPS request")  # The kubeconfig has asked for that.
    try:
        chosen, rest = session.split_arguments(sys.argv[1:] if arguments is None else arguments)
        if rest == ["--version"]:
            print(f"cachelet {version('cachelet')}")
            return
        app(rest or ["--help"], prog_name="kubectl cachelet", obj=chosen)
    except (InputError, OperationError) as error:
        printing.note(f"error: {error}")
        sys.exit(1)
    except SystemExit as ended:
        sys.exit(1 if ended.code == _USAGE_ERROR else ended.code)
