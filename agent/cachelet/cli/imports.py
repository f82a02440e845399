"""`cachelet import`: configs made from other tools' settings."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cachelet.cli import completion
from cachelet.errors import InputError
from cachelet.text import printable

if TYPE_CHECKING:
    from cachelet.tools.imports.result import Imported

app = typer.Typer(
    help="Print a config that yields the schemata of another tool's settings.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

FileArgument = Annotated[Path, typer.Argument(metavar="FILE", help="The file to read, or - for standard input.")]


@app.command()
def koordinator(file: FileArgument) -> None:
    """Print a config with Koordinator's LSR, LS and BE classes.

    FILE is the ConfigMap slo-controller-config, the JSON of its resource-qos-config, or a NodeSLO. The config holds
    on any hardware. What cannot be carried over is listed on standard error.

    \b
    Examples:
      cachelet import koordinator slo-controller-config.yaml > config.yaml
      kubectl get nodeslo worker-1 -o yaml | cachelet import koordinator -
    """
    from cachelet.tools.imports.files import import_file
    from cachelet.tools.imports.koordinator import convert

    _print(import_file(file, convert))


@app.command()
def goresctrl(
    file: FileArgument,
    profile: Annotated[
        str | None,
        typer.Option(
            "--profile",
            metavar="P[:OPTIONS]",
            help="The hardware: a profile, such as skx or spr:cdp.",
            autocompletion=completion.profiles,
        ),
    ] = None,
    resctrl_root: Annotated[
        Path | None,
        typer.Option("--resctrl-root", metavar="DIR", help="The hardware: a live or copied resctrl tree, only read."),
    ] = None,
    ignore_unknown_keys: Annotated[
        bool, typer.Option("--ignore-unknown-keys", help="List an unknown key and go on, as CRI-O ignores it.")
    ] = False,
) -> None:
    """Print a config with the classes of a goresctrl file.

    FILE is the RDT config of containerd or CRI-O, a policy object or the chart values of nri-plugins, or a ConfigMap.
    goresctrl's results depend on the hardware, so give --profile or --resctrl-root, unless the file has only plain
    masks and one unit of bandwidth. What goresctrl would reject ends with exit status 2. What cannot be carried over
    is listed on standard error.

    \b
    Examples:
      cachelet import goresctrl rdt.yaml --resctrl-root /sys/fs/resctrl
      cachelet import goresctrl rdt.yaml --profile spr:cdp > config.yaml
      helm get values -a balloons | cachelet import goresctrl - --profile spr
    """
    from cachelet.tools.imports.files import import_file
    from cachelet.tools.imports.goresctrl import convert
    from cachelet.tools.imports.hardware import load_hardware

    if profile is not None and resctrl_root is not None:
        raise InputError("--profile and --resctrl-root both name the hardware; give one of them")
    hardware = load_hardware(profile, resctrl_root)
    _print(import_file(file, lambda text: convert(text, hardware, ignore_unknown_keys)))


def _print(imported: "Imported") -> None:
    sys.stdout.write(imported.text)
    for note in imported.notes:
        print(f"cachelet: {printable(note)}", file=sys.stderr)
