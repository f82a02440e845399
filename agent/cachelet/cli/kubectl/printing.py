"""Tables, warnings and progress, as kubectl prints them."""

import sys
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from cachelet.cli import output
from cachelet.text import printable

if TYPE_CHECKING:
    from cachelet.api.document import Document
    from cachelet.tools.kubectl.agents import Progress

_MAX_NAMES = 20
_LINE_SECONDS = 5.0  # between two lines of progress in a log


class Format(StrEnum):
    TABLE = "table"
    WIDE = "wide"
    JSON = "json"
    YAML = "yaml"

    @property
    def for_people(self) -> bool:
        return self in (Format.TABLE, Format.WIDE)


OutputOption = Annotated[Format, typer.Option("--output", "-o", metavar="FORMAT", help="wide, json or yaml.")]
NoHeadersOption = Annotated[bool, typer.Option("--no-headers", help="Leave out the table's first line.")]


def emit(document: "Document", format: Format) -> None:
    output.emit(document, output.Format(format))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[str]], with_headers: bool = True) -> None:
    """Each row takes one line. rich would need seconds for the thousands of rows of a large cluster."""
    lines = [*[headers] * with_headers, *([printable(cell) or "-" for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    sys.stdout.writelines("   ".join(map(str.ljust, line, widths)).rstrip() + "\n" for line in lines)


def note(text: str) -> None:
    sys.stdout.flush()
    print(printable(text), file=sys.stderr)


def note_by_cause(template: str, cause_by_node: Mapping[str, str], shorten: bool = True) -> None:
    """One line for each cause. `template` has a place for the nodes, and one for the cause."""
    nodes_by_cause = defaultdict(list)
    for node, cause in cause_by_node.items():
        nodes_by_cause[cause].append(node)
    for cause, nodes in nodes_by_cause.items():
        shown = nodes[:_MAX_NAMES] if shorten else nodes
        more = f" and {len(nodes) - len(shown)} more" if len(nodes) > len(shown) else ""
        note(template.format(f"node{'s' * (len(nodes) > 1)} {', '.join(shown)}{more}", cause))


@contextmanager
def progress_line() -> Iterator["Progress"]:
    """A terminal has one line that changes, and a log gets a new one every few seconds."""
    is_terminal, shown, shown_at = sys.stderr.isatty(), "", time.monotonic()

    def show(done: int, total: int) -> None:
        nonlocal shown, shown_at
        text = f"Measured {done} of {total} nodes"
        if total > 1 and text != shown and (is_terminal or time.monotonic() > shown_at + _LINE_SECONDS):
            print(text, end="\r" if is_terminal else "\n", file=sys.stderr, flush=True)
            shown, shown_at = text, time.monotonic()

    try:
        yield show
    finally:
        if is_terminal and shown:
            print(" " * len(shown), end="\r", file=sys.stderr, flush=True)
