"""How commands print: a table for people, or JSON or YAML for programs."""

import json
import os
import sys
from contextlib import suppress
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any, Literal, TextIO, cast

import typer

from cachelet.text import printable

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table

    from cachelet.api.document import Document

_PIPE_WIDTH = 4096  # In a pipe each row stays on one line, so that grep finds all of it.


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    YAML = "yaml"


OutputOption = Annotated[Format, typer.Option("--output", "-o", help="Output format.", case_sensitive=False)]


def emit(document: "Document", format: Format) -> None:
    """Prints a document as JSON or YAML."""
    import msgspec

    from cachelet.api.document import to_json

    value = to_json(document)
    if format is not Format.YAML:
        # The standard library indents in Python, which is slow for a large plan. msgspec refuses lone surrogates,
        # which stand for the bytes of a file's name that are not UTF-8.
        with suppress(msgspec.DecodeError):
            print(msgspec.json.format(json.dumps(value), indent=2))
            return
    emit_json_value(value, format)


def emit_json_value(document: dict[str, Any], format: Format) -> None:
    """Prints an agent's answer, which may have keys that no struct of this release knows."""
    if format is Format.YAML:
        import yaml

        sys.stdout.write(yaml.safe_dump(json.loads(json.dumps(document)), sort_keys=False))
    else:
        print(json.dumps(document, indent=2))


def warn(message: str) -> None:
    print(f"cachelet: warning: {printable(message)}", file=sys.stderr)


def console(stderr: bool = False) -> "Console":
    """Strings are never read as markup, because many come from a tenant. Pass those through `printable` too."""
    from rich.console import Console

    stream = sys.stderr if stderr else sys.stdout
    if stream.isatty():
        colours: Literal["auto"] | None = None if os.environ.get("NO_COLOR") else "auto"
        return Console(stderr=stderr, markup=False, emoji=False, highlight=False, color_system=colours)
    return Console(
        file=cast(TextIO, _Unpadded(stream)),
        width=None if os.environ.get("COLUMNS") else _PIPE_WIDTH,
        markup=False,
        emoji=False,
        highlight=False,
        color_system=None,
    )


class _Unpadded:
    """Drops the spaces with which rich pads each row to the width of its table."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        *lines, unfinished = text.split("\n")
        return self._stream.write("".join(f"{line.rstrip(' ')}\n" for line in lines) + unfinished)

    def __getattr__(self, name: str) -> object:
        return getattr(self._stream, name)


def table(*headers: str) -> "Table":
    """Makes a table like kubectl's, without borders. A long cell wraps, so that nothing is cut off."""
    from rich.table import Column, Table

    columns = (Column(header, overflow="fold") for header in headers)
    return Table(*columns, box=None, pad_edge=False, header_style="bold")


def no_wrap(rows: "Table", *headers: str) -> "Table":
    """Keeps these columns from wrapping. On a narrow screen the others wrap instead."""
    for column in rows.columns:
        column.no_wrap |= column.header in headers
    return rows


def description_list() -> "Table":
    """Makes a table whose rows are a label and a text, like those of `kubectl describe`."""
    from rich.table import Column, Table

    return Table.grid(Column(no_wrap=True), Column(overflow="fold"), padding=(0, 2))


def indented(to: "Console", text: str, style: str = "none") -> None:
    from rich.padding import Padding

    to.print(Padding(printable(text), (0, 0, 0, 2), style=style, expand=False))
