"""Drawing a usage document for a terminal of 80 columns."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from rich.console import Console, ConsoleOptions, RenderResult
from rich.table import Table
from rich.text import Text

from cachelet.cli import output, render
from cachelet.cli.render import Document
from cachelet.logs import printable
from cachelet.policy.units import format_bytes, format_rate

_USE = ("bytesPerSecond", "occupancyBytes")
_KEYS = "b, c: sort by bandwidth, cache   d: domains   m: cache map   q: quit"
_FEWEST_ROWS = 5  # on a short screen the cache map gives way to this many pods
_MOST_NOTES = 3


@dataclass(frozen=True)
class View:
    match: str = ""
    by_occupancy: bool = False
    domains: bool = False
    cache_map: bool = True


def ranked(document: Document, view: View) -> dict[str, Any]:
    """The pods that match, heaviest first, and the unmeasured last."""
    keys = _USE[::-1] if view.by_occupancy else _USE
    pods = [(name, pod) for name, pod in document["pods"].items() if view.match in name]
    return dict(sorted(pods, key=lambda item: [-item[1].get(key, -1) for key in keys]))


def draw_usage(console: Console, document: Document, view: View) -> None:
    console.print(_head(document))
    console.print()
    if view.cache_map and document["groups"]:
        render.draw_groups(console, document)
        console.print()
    console.print(_pods(document, view))
    if notes := _notes(document, view):
        console.print()
        console.print(Text("\n").join(notes))


@dataclass(frozen=True)
class Screen:
    """The same, cut to the terminal's height."""

    document: Document
    view: View
    trouble: str = ""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        def lines(draw: Callable[[], object]) -> list[Text]:
            with console.capture() as capture:
                draw()
            return [Text.from_ansi(line) for line in capture.get().splitlines()]

        document, view = self.document, self.view
        if self.trouble:
            yield Text(printable(self.trouble), "red")
            yield Text("\nTrying again. q: quit", "dim")
            return
        notes = _notes(document, view)
        if len(notes) > _MOST_NOTES:
            notes[_MOST_NOTES - 1 :] = [Text(f"{len(notes) - _MOST_NOTES + 1} more notes; see --once", "yellow")]
        head = [*lines(lambda: console.print(_head(document))), Text()]
        foot = lines(lambda: console.print(Text("\n").join([Text(), *notes, Text(_KEYS, "dim")])))
        room = console.height - len(head) - len(foot) - 1
        if view.cache_map and document["groups"]:
            cache_map = [*lines(lambda: render.draw_groups(console, document)), Text()]
            if room - len(cache_map) >= _FEWEST_ROWS:
                head, room = head + cache_map, room - len(cache_map)
        yield from head
        yield _pods(document, view, max(room, 2), options.max_width)
        yield from foot


def _head(document: Document) -> Table:
    node, head = document["node"], Table.grid(padding=(0, 2))
    head.add_row("Node", printable(render.hardware_text(document)) or "-")
    use = [f"{format_rate(node[key])} of memory bandwidth" for key in _USE[:1] if key in node]
    use += [f"{format_bytes(node[key])} of cache" for key in _USE[1:] if key in node]
    head.add_row("In use", ", ".join(use) or "-")
    if document["simulated"]:
        head.add_row("Figures", Text(printable(f"simulated ({document['simulated']}), not measured"), "yellow"))
    return head


def _pods(document: Document, view: View, most_rows: int | None = None, width: int = 0) -> Table | Text:
    pods = ranked(document, view)
    if not pods:
        return Text(f"No pod has {printable(view.match)!r} in its name." if view.match else "No pods.")
    table = output.table("POD", "BANDWIDTH", "LIMIT", "USED", "CACHE", "GRANTED", "USED")
    for column in table.columns[1:]:
        column.justify, column.no_wrap = "right", True
    table.columns[4 if view.by_occupancy else 1].header_style = "underline"
    rows = list(islice(_rows(pods, view), None if most_rows is None else most_rows + 1))
    if most_rows is not None:
        if len(rows) > most_rows:
            rows = rows[: most_rows - 1]
            hidden = len(pods) - sum(not row[0].plain.startswith(" ") for row in rows)
            rows.append([Text(f"and {hidden} more" if hidden else "and more", "dim")])
        # A folded name would take a second line.
        spare = width - sum(
            2 + max(len(str(column.header)), *(len(row[index]) for row in rows if len(row) > 1))
            for index, column in enumerate(table.columns)
            if index
        )
        for row in rows:
            row[0] = _shortened(row[0], max(spare, 12))
    for row in rows:
        table.add_row(*row)
    return table


def _shortened(name: Text, width: int) -> Text:
    """The pods of one workload differ at the end."""
    if len(name) <= width:
        return name
    return Text(f"{name.plain[: width - 8]}~{name.plain[-7:]}", name.style)


def _rows(pods: Document, view: View) -> Iterator[list[Text]]:
    for name, pod in pods.items():
        style = "bold red" if pod.get("limitHolding") is False else "dim" if pod["unmonitored"] else ""
        yield [Text(printable(name), style), *_cells(pod, [*pod["domains"].values()])]
        for domain, figures in pod["domains"].items() if view.domains else ():
            yield [Text(f"  domain {domain}", "dim"), *_cells(figures, [figures])]


def _cells(sums: Document, domains: list[Document]) -> list[Text]:
    limit = _granted(domains, "grantedBytesPerSecond", format_rate) or _granted(domains, "grantedPercent", "{}%".format)
    return [
        Text(format_rate(sums["bytesPerSecond"]) if "bytesPerSecond" in sums else "-"),
        Text(limit or "-"),
        _share(domains, "bytesPerSecond", "grantedBytesPerSecond"),
        Text(format_bytes(sums["occupancyBytes"]) if "occupancyBytes" in sums else "-"),
        Text(_granted(domains, "grantedCacheBytes", format_bytes) or "-"),
        _share(domains, "occupancyBytes", "grantedCacheBytes"),
    ]


def _granted(domains: list[Document], key: str, spell: Callable[[int], str]) -> str:
    """Of one domain: the smallest, marked if they differ."""
    values = {domain[key] for domain in domains if key in domain}
    return spell(min(values)) + "*" * (len(values) > 1) if values else ""


def _share(domains: list[Document], used: str, granted: str) -> Text:
    """A limit binds each domain alone, so the fullest one counts."""
    share = max((each[used] / each[granted] for each in domains if used in each and each.get(granted)), default=None)
    return Text("-") if share is None else Text(f"{share:.0%}", "yellow" if share >= 0.9 else "")


def _notes(document: Document, view: View) -> list[Text]:
    unmonitored: dict[str, list[str]] = {}
    for name, pod in ranked(document, view).items():
        if pod["unmonitored"] and document["hardware"]["rmids"]:
            unmonitored.setdefault(pod["unmonitored"], []).append(name)
    notes = [Text(printable(problem), "yellow") for problem in document["problems"]]
    for why, pods in unmonitored.items():
        subject = f"{pods[0]} is" if len(pods) == 1 else f"{len(pods)} pods are"
        notes.append(Text(printable(f"{subject} not monitored: {why}"), "dim"))
    return notes
