"""The entry point. It registers the commands, and turns each error into one line and an exit status."""

import io
import os
import sys
from typing import Annotated

import typer

from cachelet.cli import (
    check,
    cleanup,
    completion,
    debug,
    demo,
    doctor,
    explain,
    imports,
    plan,
    run,
    scheduler,
    sim,
    status,
    top,
    verify,
)
from cachelet.errors import InputError, OperationError
from cachelet.text import printable

app = typer.Typer(
    name="cachelet",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(demo.demo)
app.command()(plan.plan)
app.command()(check.check)
app.command()(run.run)
app.command()(status.status)
app.command()(explain.explain)
app.command(short_help="Show which pods use the cache and the memory bandwidth.")(top.top)
app.command()(doctor.doctor)
app.command()(verify.verify)
app.command()(cleanup.cleanup)
app.command()(run.mount)
app.command()(scheduler.scheduler)
app.command()(completion.completion)
app.add_typer(debug.app, name="debug")
app.add_typer(imports.app, name="import", short_help="Turn another tool's settings into a config.")
app.add_typer(sim.app, name="sim", short_help="Mount a fake resctrl, or capture a real one.")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"cachelet {version('cachelet')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    """Keep Kubernetes pods from trampling each other's last-level cache and memory bandwidth.

    Exit status: 0 fine, 1 ran and found a problem, 2 unusable input.

    \b
    Examples:
      cachelet demo
      cachelet plan --profile skx -f pods.yaml
      cachelet status
    """


def _print_error(message: str) -> None:
    from cachelet.service import logs

    if logs.flush():
        print(f"cachelet: {printable(message)}", file=sys.stderr)


def main(arguments: list[str] | None = None) -> None:
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # gRPC's own log lines would not be in our format.
    sys.stdin = sys.stdin or io.TextIOWrapper(io.BytesIO())  # It is None if it was closed.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A name may not fit the terminal's encoding.
    try:
        app(arguments, prog_name="cachelet")
    except (InputError, OperationError) as error:
        _print_error(str(error))
        sys.exit(2 if isinstance(error, InputError) else 1)
    except OSError as error:
        subject = f"{error.filename}: " if error.filename else ""
        _print_error(subject + str(error.strerror or error))
        sys.exit(1)
