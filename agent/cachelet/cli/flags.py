"""The flags that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from cachelet.errors import InputError

SocketOption = Annotated[
    Path,
    typer.Option("--socket", metavar="PATH", envvar="CACHELET_SOCKET", readable=False, help="The agent's gRPC socket."),
]
ConfigOption = Annotated[Path | None, typer.Option("--config", metavar="FILE", help="The agent's config.")]
ManifestsOption = Annotated[
    list[Path] | None,
    typer.Option(
        "--filename",
        "-f",
        metavar="PATH",
        readable=False,
        help="Manifests: a file, a folder, or - for standard input. Repeatable.",
    ),
]
NamespaceOption = Annotated[
    str, typer.Option("--namespace", "-n", metavar="NAME", help="For manifests that name none.")
]
RecursiveOption = Annotated[bool, typer.Option("--recursive", "-R", help="Read subfolders too.")]
ResctrlRootOption = Annotated[Path, typer.Option("--resctrl-root", metavar="DIR", help="Where resctrl is mounted.")]
CgroupRootOption = Annotated[
    Path, typer.Option("--cgroup-root", metavar="DIR", help="The host's cgroup tree, or a plain folder.")
]
NodeLabelsOption = Annotated[
    list[str] | None,
    typer.Option(
        "--node-label", metavar="KEY=VALUE", help="A label of the node, for the config's `nodes`. Repeatable."
    ),
]


def key_values(flag: str, pairs: list[str] | None) -> dict[str, str]:
    found = {}
    for pair in pairs or ():
        key, equals, value = pair.partition("=")
        if pair != pair.encode(errors="replace").decode():
            raise InputError(f"{flag}: {pair!r} is not UTF-8 text")
        if not key or not equals:
            raise InputError(f"{flag}: expected KEY=VALUE, found {pair!r}")
        found[key] = value
    return found
