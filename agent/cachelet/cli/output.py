"""How commands print: a table for people, or JSON or YAML for programs."""

import json
import os
import sys
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Literal, TextIO, cast

import typer

from cachelet.text import printable

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table

_UNFOLDED = 4096  # in a pipe a row stays one line, for grep


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    YAML = "yaml"


OutputOption = Annotated[Format, typer.Option("--output", "-o", help="Output format.", case_sensitive=False)]


def emit(document: object, format: Format) -> None:
    """Print a document as JSON or YAML."""
    if format is Format.YAML:
        import yaml

        sys.stdout.write(yaml.safe_dump(json.loads(json.dumps(document)), sort_keys=False))
    else:
        print(json.dumps(document, indent=2))


def warn(message: str) -> None:
    print(f"cachelet: warning: {printable(message)}", file=sys.stderr)


def console(stderr: bool = False) -> "Console":
    """Strings are never read as markup, as many are a tenant's. Pass those through `logs.printable` too."""
    from rich.console import Console

    stream = sys.stderr if stderr else sys.stdout
    if stream.isatty():
        colours: Literal["auto"] | None = None if os.environ.get("NO_COLOR") else "auto"
        return Console(stderr=stderr, markup=False, emoji=False, highlight=False, color_system=colours)
    return Console(
        file=cast(TextIO, _Unpadded(stream)),
        width=None if os.environ.get("COLUMNS") else _UNFOLDED,
        markup=False,
        emoji=False,
        highlight=False,
        color_system=None,
    )


class _Unpadded:
    """rich pads each row to its table's width, which a pipe's reader does not want."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        *lines, unfinished = text.split("\n")
        return self._stream.write("".join(f"{line.rstrip(' ')}\n" for line in lines) + unfinished)

    def __getattr__(self, name: str) -> object:
        return getattr(self._stream, name)


def table(*headers: str) -> "Table":
    """A table in kubectl's manner: capital headers and no rules. A long cell folds, so that nothing is cut off."""
    from rich.table import Column, Table

    columns = (Column(header, overflow="fold") for header in headers)
    return Table(*columns, box=None, pad_edge=False, header_style="bold")


def keep_whole(rows: "Table", *headers: str) -> "Table":
    """On a narrow screen, the other columns give way to these."""
    for column in rows.columns:
        column.no_wrap |= column.header in headers
    return rows


def facts() -> "Table":
    """Rows of a label and a text, as `kubectl describe` has them."""
    from rich.table import Column, Table

    return Table.grid(Column(no_wrap=True), Column(overflow="fold"), padding=(0, 2))


def indented(to: "Console", text: str, style: str = "none") -> None:
    from rich.padding import Padding

    to.print(Padding(printable(text), (0, 0, 0, 2), style=style, expand=False))
