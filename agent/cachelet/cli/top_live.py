"""`cachelet top` on a terminal, where it redraws the screen and reacts to keys."""

import os
import re
import select
import termios
import time
import tty
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from rich.console import Console, Group, RenderableType
from rich.text import Text

from cachelet.api.usage import Usage
from cachelet.cli import signals, top_view
from cachelet.cli.top_view import View
from cachelet.errors import OperationError
from cachelet.text import printable

_HELP = "b/c sort by bandwidth/cache  d domains  m cache map  j/k scroll  q quit"
# An escape sequence is one key. Otherwise an arrow key would be taken for the letter that ends its sequence.
_KEY = re.compile(r"\x1b[\[O][0-9;]*.|.", re.DOTALL)
_LINES = {"j": 1, "\x1b[B": 1, "\x1bOB": 1, "k": -1, "\x1b[A": -1, "\x1bOA": -1}
_PAGES = {" ": 1, "\x1b[6~": 1, "\x1b[5~": -1}
_MIN_ROWS = 5  # The cache map starts hidden if it would leave fewer rows for the pods.
_MAX_NOTES = 2
_RESIZE_POLL = 0.25


class Screen:
    def __init__(self, console: Console, usage: Usage, view: View) -> None:
        self._console, self.usage, self.view = console, usage, view
        self.error = ""
        self._first_row = 0
        self._page_rows = 0
        self.frame()
        if self._page_rows < min(_MIN_ROWS, len(usage.pods)):
            self.view = replace(view, cache_map=False)

    def press(self, key: str) -> None:
        view = self.view
        self._first_row += _LINES.get(key, 0) + _PAGES.get(key, 0) * self._page_rows
        match key:
            case "b" | "c":
                self.view, self._first_row = replace(view, by_occupancy=key == "c"), 0
            case "d":
                self.view, self._first_row = replace(view, domains=not view.domains), 0
            case "m":
                self.view = replace(view, cache_map=not view.cache_map)

    def frame(self) -> RenderableType:
        """Returns the screen's content, which is no taller than the terminal."""
        console, usage, view = self._console, self.usage, self.view
        if self.error:
            return Group(Text(printable(self.error), "red"), Text("\nTrying again. q quit", "dim"))
        notes = top_view.notes(usage, view)
        if len(notes) > _MAX_NOTES:
            notes[_MAX_NOTES - 1 :] = [Text(f"{len(notes) - _MAX_NOTES + 1} more notes; see --once", "yellow")]
        header = [*self._lines(lambda: console.print(top_view.summary(usage))), Text()]
        legend = top_view.legend(usage, view, console.width)
        footer = self._lines(lambda: console.print(Text("\n").join([*notes, *legend])))
        free_lines = (
            console.height - len(header) - len(footer) - 3
        )  # The table's header, the position and the keys take 3.
        if view.cache_map and usage.groups and free_lines > 2:
            cache_map = [*self._lines(lambda: top_view.draw_groups(console, usage))[: free_lines - 2], Text()]
            header, free_lines = header + cache_map, free_lines - len(cache_map)
        rows = top_view.rows(usage, view)
        self._page_rows = free_lines = max(free_lines, 1)
        self._first_row = max(0, min(self._first_row, len(rows) - free_lines))
        shown = rows[self._first_row : self._first_row + free_lines]
        position = (
            f"rows {self._first_row + 1}-{self._first_row + len(shown)} of {len(rows)}"
            if len(rows) > free_lines
            else ""
        )
        keys = Text(_HELP, "dim", no_wrap=True, overflow="crop")
        table = top_view.table(shown, view, console.width, wrap=False)
        return Group(*header, table, Text(position, "dim"), *footer, keys)

    def _lines(self, draw: Callable[[], object]) -> list[Text]:
        with self._console.capture() as capture:
            draw()
        return [Text.from_ansi(line) for line in capture.get().splitlines() if line]


def watch(console: Console, first: Usage, read_usage: Callable[[], Usage], view: View, interval: float) -> None:
    screen = Screen(console, first, view)
    with signals.exit_on_signal(), _keyboard() as next_keys, console.screen() as terminal:
        due = time.monotonic() + interval
        while True:
            size = console.size
            keys: list[str] = []
            terminal.update(screen.frame())
            while not keys and size == console.size and (left := due - time.monotonic()) > 0:
                keys = next_keys(min(left, _RESIZE_POLL))
            if "q" in keys:
                return
            for key in keys:
                screen.press(key)
            if time.monotonic() >= due:
                try:
                    screen.usage, screen.error = read_usage(), ""
                except OperationError as error:  # The agent may be restarting.
                    screen.error = str(error)
                due = time.monotonic() + interval


@contextmanager
def _keyboard() -> Iterator[Callable[[float], list[str]]]:
    """Gives a function that waits up to some seconds for keys."""

    def next_keys(seconds: float) -> list[str]:
        if not select.select([0] if saved else [], [], [], seconds)[0]:
            return []
        typed = os.read(0, 1024) or b"q"  # An empty read means that the terminal has closed.
        return _KEY.findall(typed.decode(errors="ignore"))

    saved = termios.tcgetattr(0) if os.isatty(0) else None
    if saved:
        tty.setcbreak(0)
    try:
        yield next_keys
    finally:
        if saved:
            with suppress(termios.error):
                termios.tcsetattr(0, termios.TCSAFLUSH, saved)
