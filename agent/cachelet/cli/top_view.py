"""Drawing a usage document for a terminal of 80 columns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from cachelet.cli import output, render
from cachelet.cli.render import Document
from cachelet.policy.units import format_bytes, format_rate
from cachelet.text import printable
from cachelet.tools.top import ranked_pods

_USE = ("bytesPerSecond", "occupancyBytes")
_GRANTS = ("grantedCacheBytes", "grantedBytesPerSecond", "grantedPercent")
# Each with the width that its figures usually reach, so that the columns stay put from one second to the next.
_COLUMNS = (("BANDWIDTH", 10), ("LIMIT", 5), ("USED", 4), ("CACHE", 8), ("GRANTED", 7), ("USED", 4))
_EXPENDABLE = (4, 1, 5, 2)  # columns, in the order in which they give way
_NARROWEST_NAME = 12


@dataclass(frozen=True)
class View:
    match: str = ""
    by_occupancy: bool = False
    domains: bool = False
    cache_map: bool = True


class Row(NamedTuple):
    name: str
    style: str
    figures: Document
    domains: list[Document]  # those that the figures are of


def ranked(document: Document, view: View) -> dict[str, Any]:
    """The pods that match, heaviest first, and the unmeasured last."""
    return ranked_pods(document, view.match, view.by_occupancy)


def draw_usage(console: Console, document: Document, view: View) -> None:
    console.print(head(document))
    console.print()
    if view.cache_map and document["groups"]:
        render.draw_groups(console, document)
        console.print()
    console.print(table(rows(document, view), view, console.width))
    if lines := [*notes(document, view), *legend(document, view)]:
        console.print()
        console.print(Text("\n").join(lines))


def head(document: Document) -> Table:
    node, grid = document["node"], Table.grid(padding=(0, 2))
    grid.add_row("Node", printable(render.hardware_text(document)) or "-")
    use = [f"{format_rate(node[key])} of memory bandwidth" for key in _USE[:1] if key in node]
    use += [f"{format_bytes(node[key])} of cache" for key in _USE[1:] if key in node]
    grid.add_row("In use", ", ".join(use) or "-")
    if document["simulated"]:
        grid.add_row("Figures", Text(printable(f"simulated ({document['simulated']}), not measured"), "yellow"))
    return grid


def rows(document: Document, view: View) -> list[Row]:
    found = []
    for name, pod in ranked(document, view).items():
        style = "bold red" if pod.get("limitHolding") is False else "dim" if pod["unmonitored"] else ""
        found.append(Row(printable(name), style, pod, [*pod["domains"].values()]))
        found += _domain_rows(pod["domains"]) if view.domains else ()
    return found


def _domain_rows(domains: Document) -> list[Row]:
    """Equal domains share a row: of 16, a pod is idle in most."""
    alike: dict[tuple[int | None, ...], list[int]] = {}
    for domain, figures in domains.items():
        alike.setdefault(tuple(figures.get(key) for key in (*_USE, *_GRANTS)), []).append(int(domain))
    return [
        Row(f"  domain{'s' * (len(ids) > 1)} {render.id_ranges(ids)}", "dim", first := domains[str(ids[0])], [first])
        for ids in alike.values()
    ]


def table(shown: list[Row], view: View, width: int, fold: bool = True) -> Table | Text:
    """Without `fold`, each row takes one line. A narrow terminal loses whole columns, and never part of a figure."""
    if not shown:
        return Text(f"No pod has '{printable(view.match)}' in its name." if view.match else "No pods.")
    cells = [_cells(row.figures, row.domains) for row in shown]
    widths = {index: max(usual, *(len(texts[index]) for texts in cells)) for index, (_, usual) in enumerate(_COLUMNS)}

    def spare() -> int:
        return width - sum(2 + each for each in widths.values())

    for index in _EXPENDABLE:
        if spare() < _NARROWEST_NAME:
            del widths[index]
    drawn = output.table("POD")
    for index, needed in widths.items():
        sorted_by = index == (3 if view.by_occupancy else 0)
        drawn.add_column(Text(_COLUMNS[index][0], "underline" * sorted_by), justify="right", width=needed, no_wrap=True)
    for row, texts in zip(shown, cells, strict=True):
        name = row.name if fold else _shortened(row.name, max(spare(), _NARROWEST_NAME))
        drawn.add_row(Text(name, row.style), *(texts[index] for index in widths))
    return drawn


def _shortened(name: str, width: int) -> str:
    """The pods of one workload differ at the end."""
    return name if cell_len(name) <= width else f"{name[: width - 6]}~{name[-5:]}"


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


def notes(document: Document, view: View) -> list[Text]:
    unmonitored: dict[str, list[str]] = {}
    for name, pod in ranked(document, view).items():
        if pod["unmonitored"] and document["hardware"]["rmids"]:
            unmonitored.setdefault(pod["unmonitored"], []).append(name)
    lines = [Text(printable(problem), "yellow") for problem in document["problems"]]
    for why, pods in unmonitored.items():
        subject = f"{pods[0]} is" if len(pods) == 1 else f"{len(pods)} pods are"
        lines.append(Text(printable(f"{subject} not monitored: {why}"), "dim"))
    return lines


def legend(document: Document, view: View) -> list[Text]:
    several = [[*pod["domains"].values()] for pod in ranked(document, view).values() if len(pod["domains"]) > 1]
    differ = any(len({each[key] for each in domains if key in each}) > 1 for domains in several for key in _GRANTS)
    text = f"LIMIT and GRANTED are per domain{' (*: the least)' * differ}. USED is of the fullest."
    return [Text(text, "dim")] if several else []
