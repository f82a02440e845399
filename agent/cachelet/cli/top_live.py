"""`cachelet top` on a terminal: one screenful at a time, and its keys."""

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

from cachelet.cli import render, signals, top_view
from cachelet.cli.render import Document
from cachelet.cli.top_view import View
from cachelet.errors import OperationError
from cachelet.text import printable

_HELP = "b/c sort by bandwidth/cache  d domains  m cache map  j/k scroll  q quit"
_KEY = re.compile(r"\x1b[\[O][0-9;]*.|.", re.DOTALL)  # or an arrow would pass for the letter that ends it
_LINES = {"j": 1, "\x1b[B": 1, "\x1bOB": 1, "k": -1, "\x1b[A": -1, "\x1bOA": -1}
_PAGES = {" ": 1, "\x1b[6~": 1, "\x1b[5~": -1}
_FEWEST_ROWS = 5  # of pods, for the cache map to be shown at the start
_MOST_NOTES = 2
_RESIZE_POLL = 0.25


class Screen:
    def __init__(self, console: Console, document: Document, view: View) -> None:
        self._console, self.document, self.view = console, document, view
        self.trouble = ""
        self._first = 0  # of the rows shown
        self._room = 0
        self.frame()
        if self._room < min(_FEWEST_ROWS, len(document["pods"])):
            self.view = replace(view, cache_map=False)

    def press(self, key: str) -> None:
        view = self.view
        self._first += _LINES.get(key, 0) + _PAGES.get(key, 0) * self._room
        match key:
            case "b" | "c":
                self.view, self._first = replace(view, by_occupancy=key == "c"), 0
            case "d":
                self.view, self._first = replace(view, domains=not view.domains), 0
            case "m":
                self.view = replace(view, cache_map=not view.cache_map)

    def frame(self) -> RenderableType:
        """No taller than the terminal."""
        console, document, view = self._console, self.document, self.view
        if self.trouble:
            return Group(Text(printable(self.trouble), "red"), Text("\nTrying again. q quit", "dim"))
        notes = top_view.notes(document, view)
        if len(notes) > _MOST_NOTES:
            notes[_MOST_NOTES - 1 :] = [Text(f"{len(notes) - _MOST_NOTES + 1} more notes; see --once", "yellow")]
        head = [*self._lines(lambda: console.print(top_view.head(document))), Text()]
        foot = self._lines(lambda: console.print(Text("\n").join([*notes, *top_view.legend(document, view)])))
        room = console.height - len(head) - len(foot) - 3  # the table's header, the position and the keys
        if view.cache_map and document["groups"] and room > 2:
            cache_map = [*self._lines(lambda: render.draw_groups(console, document))[: room - 2], Text()]
            head, room = head + cache_map, room - len(cache_map)
        rows = top_view.rows(document, view)
        self._room = room = max(room, 1)
        self._first = max(0, min(self._first, len(rows) - room))
        shown = rows[self._first : self._first + room]
        position = f"rows {self._first + 1}-{self._first + len(shown)} of {len(rows)}" if len(rows) > room else ""
        keys = Text(_HELP, "dim", no_wrap=True, overflow="crop")
        table = top_view.table(shown, view, console.width, fold=False)
        return Group(*head, table, Text(position, "dim"), *foot, keys)

    def _lines(self, draw: Callable[[], object]) -> list[Text]:
        with self._console.capture() as capture:
            draw()
        return [Text.from_ansi(line) for line in capture.get().splitlines() if line]


def watch(console: Console, first: Document, ask: Callable[[], Document], view: View, interval: float) -> None:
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
                    screen.document, screen.trouble = ask(), ""
                except OperationError as error:  # it may be restarting
                    screen.trouble = str(error)
                due = time.monotonic() + interval


@contextmanager
def _keyboard() -> Iterator[Callable[[float], list[str]]]:
    """Gives a function that waits up to some seconds for keys."""

    def next_keys(seconds: float) -> list[str]:
        if not select.select([0] if saved else [], [], [], seconds)[0]:
            return []
        return _KEY.findall((os.read(0, 1024) or b"q").decode(errors="ignore"))  # nothing: the terminal has gone

    saved = termios.tcgetattr(0) if os.isatty(0) else None
    if saved:
        tty.setcbreak(0)
    try:
        yield next_keys
    finally:
        if saved:
            with suppress(termios.error):
                termios.tcsetattr(0, termios.TCSAFLUSH, saved)
