"""`cachelet sim`: resctrl for machines that have none."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from cachelet.cli import completion
from cachelet.cli.output import Format, OutputOption, console, emit, table
from cachelet.errors import InputError
from cachelet.text import printable

app = typer.Typer(help="Mount a fake resctrl, and list or capture the machines it can be.", no_args_is_help=True)


def _examples(*lines: str) -> str:
    return "\b\nExamples:\n" + "\n".join(f"  {line}" for line in lines)


@app.command(
    short_help="Mount a fake resctrl, until interrupted.",
    epilog=_examples(
        "cachelet sim mount --profile skx /tmp/resctrl",
        "cachelet sim mount --profile spr --options cdp,mba_MBps /tmp/resctrl",
        "cachelet sim mount --profile node.yaml /tmp/resctrl",
    ),
)
def mount(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="An empty folder; made if missing.", readable=False)],
    profile: Annotated[
        str,
        typer.Option(
            "--profile",
            metavar="PROFILE",
            help="A name from `sim profiles`, or a file.",
            autocompletion=completion.profiles,
        ),
    ],
    options: Annotated[
        list[str] | None,
        typer.Option("--options", metavar="LIST", help="Mount options: cdp, cdpl2, mba_MBps, debug."),
    ] = None,
) -> None:
    """Mount a fake resctrl, until interrupted.

    It follows the kernel's rules and takes real pids. Nothing is throttled, and its counters are invented from the CPU
    time that each group uses. Needs FUSE.
    """
    from cachelet.sim.fuse import serve
    from cachelet.sim.profiles import load_profile
    from cachelet.tools.sim import simulate_with_options

    machine = load_profile(profile)
    sim, name = simulate_with_options(machine, options or ()), printable(machine.name)
    serve(sim, folder, lambda: print(f"Simulating {name} at {folder}. Ctrl-C unmounts it.", flush=True))


@app.command(
    short_help="Save a node's hardware as a profile.",
    epilog=_examples(
        "cachelet sim capture > node.yaml",
        "cachelet sim capture --resctrl-root ./copied-tree --name rack7 rack7.yaml",
    ),
)
def capture(
    file: Annotated[
        Path | None, typer.Argument(metavar="FILE", help="Where to save it; standard output by default.")
    ] = None,
    resctrl_root: Annotated[
        Path, typer.Option(metavar="DIR", help="The resctrl mount, or a copy of it.", readable=False)
    ] = Path("/sys/fs/resctrl"),
    name: Annotated[str, typer.Option("--name", metavar="NAME", help="The profile's name.")] = "captured",
) -> None:
    """Save a node's hardware as a profile that --profile accepts.

    It only reads, and saves no groups or pids. Whatever it has to guess is said on standard error.
    """
    from cachelet.tools.sim import capture_profile

    text, guesses = capture_profile(resctrl_root, name)
    for guess in guesses:
        print(f"note: {guess}", file=sys.stderr)
    if file is None or str(file) == "-":
        sys.stdout.write(text)
        return
    try:
        file.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from error


@app.command(
    short_help="List the built-in machines, or print one.",
    epilog=_examples("cachelet sim profiles", "cachelet sim profiles amd-gaps -o yaml > mine.yaml"),
)
def profiles(
    profile: Annotated[
        str | None,
        typer.Argument(metavar="PROFILE", help="Only this name or file.", autocompletion=completion.profiles),
    ] = None,
    output: OutputOption = Format.TABLE,
) -> None:
    """List the built-in machines, or print one.

    With a name and -o yaml or -o json, it prints a profile file to edit.
    """
    from cachelet.api.profile import ProfileList
    from cachelet.sim.profile_file import document_of, render_profile
    from cachelet.sim.profiles import builtin_profiles, load_profile
    from cachelet.tools.sim import slot_count

    chosen = list(builtin_profiles().values()) if profile is None else [load_profile(profile)]
    if output is Format.TABLE:
        rows = table("NAME", "ORIGIN", "WAYS", "GROUPS", "DESCRIPTION")
        for machine in chosen:
            ways, slots = machine.l3.ways if machine.l3 else None, slot_count(machine)
            counts = ("-" if count is None else str(count) for count in (ways, slots))
            rows.add_row(printable(machine.name), machine.origin, *counts, printable(machine.description))
        console().print(rows)
        if profile is None:
            print("\nrecorded: from Linux 6.12 on emulated hardware. modelled: on public reports.")
    elif profile is None:
        emit(ProfileList(tuple(map(document_of, chosen))), output)
    elif output is Format.YAML:
        sys.stdout.write(render_profile(chosen[0]))
    else:
        emit(document_of(chosen[0]), output)
