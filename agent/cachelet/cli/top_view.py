"""Drawing a usage document for a terminal of 80 columns."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from msgspec import UNSET
from rich.cells import cell_len
from rich.console import Console, JustifyMethod
from rich.table import Table
from rich.text import Text

from cachelet.api.config import Mode
from cachelet.api.usage import DomainUsage, Figure, Figures, Measured, PartUsage, PodUsage, Usage
from cachelet.cli import node_view, output, wording
from cachelet.policy.units import format_bytes, format_rate
from cachelet.status.guard import describe_guard
from cachelet.text import printable
from cachelet.tools.ranking import ranked_pods

# Each column has the width that its figures usually reach, so that it does not move from one second to the next.
_FIGURES = (("BANDWIDTH", 10), ("LIMIT", 5), ("USED", 4), ("CACHE", 8), ("GRANTED", 7), ("USED", 4))
FIGURE_HEADERS = tuple(header for header, _ in _FIGURES)
_COLUMNS = (*_FIGURES, ("STATE", 7), ("CLASS", 5))
_, _LIMIT, _LIMIT_USED, _, _GRANTED, _GRANTED_USED, _STATE, _CLASS = range(len(_COLUMNS))
_USUAL_NAME_WIDTH, _SHORT_NAME_WIDTH, _MIN_NAME_WIDTH = 24, 20, 12
_NARROW_CLASS_WIDTH = 10
# A narrow terminal loses these columns in this order, each if the names would otherwise have less than that width.
_DROP_ORDER = (
    (_GRANTED, _USUAL_NAME_WIDTH),
    (_GRANTED_USED, _SHORT_NAME_WIDTH),
    *((index, _MIN_NAME_WIDTH) for index in (_LIMIT_USED, _CLASS, _LIMIT, _STATE)),
)
_ABOVE = "!"
_AT_LEAST = ">"


@dataclass(frozen=True)
class View:
    match: str = ""
    by_occupancy: bool = False
    domains: bool = False
    cache_map: bool = True

    def pods(self, usage: Usage) -> dict[str, PodUsage]:
        return ranked_pods(usage, self.match, self.by_occupancy)


class Row(NamedTuple):
    name: str
    style: str
    figures: Measured
    domains: list[DomainUsage]  # the domains that the figures cover
    above: tuple[str, ...] = ()  # as in `WouldUsage`
    state: str = ""
    class_name: str = ""


def draw_usage(console: Console, usage: Usage, view: View) -> None:
    console.print(summary(usage))
    console.print()
    if view.cache_map and usage.groups:
        draw_groups(console, usage)
        console.print()
    console.print(table(rows(usage, view), view, console.width))
    if lines := [*notes(usage, view), *legend(usage, view, console.width)]:
        console.print()
        console.print(Text("\n").join(lines))


def draw_groups(console: Console, usage: Usage) -> None:
    groups = [group for pod in usage.pods.values() for group in {each.group for each in pod.parts or [pod]}]
    groups += [pod.group for pod in usage.held.values()]
    node_view.draw_groups(console, usage.hardware, usage.groups, groups)


def summary(usage: Usage) -> Table:
    grid, in_use = Table.grid(padding=(0, 2)), []
    grid.add_row("Node", printable(wording.hardware(usage.hardware)) or "-")
    if usage.node.bytes_per_second is not UNSET:
        in_use.append(f"{_rate(usage.node)} of memory bandwidth")
    if usage.node.occupancy_bytes is not UNSET:
        in_use.append(f"{_occupancy(usage.node)} of cache")
    grid.add_row("In use", ", ".join(in_use) or "-")
    if usage.mode == Mode.OBSERVE:
        grid.add_row("Mode", Text("Observe: LIMIT and GRANTED are what Enforce would give", "cyan"))
    if usage.guard:
        grid.add_row("Guard", "\n".join(map(printable, describe_guard(usage.guard))))
    if usage.simulated:
        grid.add_row("Figures", Text(printable(f"simulated ({usage.simulated}), not measured"), "yellow"))
    return grid


def rows(usage: Usage, view: View) -> list[Row]:
    found = []
    for name, pod in view.pods(usage).items():
        style = "bold red" if pod.limit_holding is False else "dim" if pod.unmonitored else ""
        found.append(_row(printable(name), style, pod))
        found += _domain_rows(pod.would or pod) if view.domains and not pod.parts else ()
        for part in pod.parts or ():
            found.append(_row(wording.part(part.containers), "", part))
            found += _domain_rows(part.would or part, indent=4) if view.domains else ()
    return found


def _row(name: str, style: str, usage: PodUsage | PartUsage) -> Row:
    above = usage.would.above if usage.would else ()
    domains = [*(usage.would or usage).domains.values()]
    state = usage.state if isinstance(usage, PodUsage) else ""
    return Row(name, "bold yellow" if above else style, usage, domains, above, state, usage.class_name or "-")


def table(shown: list[Row], view: View, width: int, wrap: bool = True) -> Table | Text:
    """Without `wrap`, each row takes one line. A narrow terminal loses whole columns, and never part of a figure."""
    if not shown:
        return Text(f"No pod has '{printable(view.match)}' in its name." if view.match else "No pods.")
    cells = [_cells(row) for row in shown]
    widths = _fitted(cells, max(cell_len(row.name) for row in shown), width)
    drawn = output.table("POD")
    for index, needed in widths.items():
        header = _COLUMNS[index][0]
        style = "underline" if header == ("CACHE" if view.by_occupancy else "BANDWIDTH") else ""
        justify: JustifyMethod = "right" if index < len(_FIGURES) else "left"
        drawn.add_column(Text(header, style), justify=justify, width=needed, no_wrap=True)
    for row, texts in zip(shown, cells, strict=True):
        name = row.name if wrap else _shortened(row.name, max(_name_width(widths, width), _MIN_NAME_WIDTH))
        drawn.add_row(Text(name, row.style), *(texts[index] for index in widths))
    return drawn


def _fitted(cells: list[list[Text]], longest_name: int, width: int) -> dict[int, int]:
    """The width of each column that is shown. A column of nothing but dashes is the first to make room."""
    widths = {index: max(usual, *(len(texts[index]) for texts in cells)) for index, (_, usual) in enumerate(_COLUMNS)}
    if _name_width(widths, width) < longest_name:
        widths[_CLASS] = min(widths[_CLASS], _NARROW_CLASS_WIDTH)
    blank = [index for index in (_LIMIT_USED, _CLASS) if all(texts[index].plain in ("-", "") for texts in cells)]
    for index, wanted in (*((index, longest_name) for index in blank), *_DROP_ORDER):
        if _name_width(widths, width) < min(wanted, longest_name):
            widths.pop(index, None)
    return widths


def _name_width(widths: dict[int, int], width: int) -> int:
    return width - sum(2 + each for each in widths.values())


def notes(usage: Usage, view: View) -> list[Text]:
    """A node that cannot measure at all has one problem that says so, and no line about its pods."""
    causes = {name: pod.unmonitored for name, pod in view.pods(usage).items()} if usage.hardware.rmids else {}
    problems = [Text(printable(problem), "yellow") for problem in usage.problems]
    return problems + [Text(line, "dim") for line in wording.unmonitored(causes)]


def legend(usage: Usage, view: View, width: int) -> list[Text]:
    pods = view.pods(usage).values()
    has_domains = any(len(each.domains) > 1 for pod in pods for each in pod.parts or [pod])
    lines = [*(_domain_legend(rows(usage, view), width) if has_domains else ()), *_would_legend(pods)]
    if any(_AT_LEAST in _rate(each) + _occupancy(each) for each in (usage.node, *pods)):
        lines.append(f"{_AT_LEAST}: at least this much, as the counters of some domain could not be read.")
    return [Text(line, "dim") for line in lines]


def _domain_legend(shown: list[Row], width: int) -> list[str]:
    """It says nothing of the columns that a table of this width lacks."""
    cells = [_cells(row) for row in shown]
    columns = _fitted(cells, max(cell_len(row.name) for row in shown), width).keys()
    limits = columns & {_LIMIT, _GRANTED}
    differ = any(texts[index].plain.endswith("*") for texts in cells for index in limits)
    sentences = [f"Limits are per domain{' (*: the least)' * differ}."] if limits else []
    sentences += ["USED is of the fullest."] if columns & {_LIMIT_USED, _GRANTED_USED} else []
    return [" ".join(sentences)] if sentences else []


def _would_legend(pods: Iterable[PodUsage]) -> Iterator[str]:
    would = [each.would for pod in pods for each in pod.parts or [pod] if each.would]
    if any("bandwidth" in each.above for each in would):
        yield f"{_ABOVE} at BANDWIDTH: above the limit that it would have or share, so Enforce will slow it."
    if any("cache" in each.above for each in would):
        yield f"{_ABOVE} at CACHE: it holds more than it would get. It may run as fast with less."
    if any(d.granted_percent and not d.granted_bytes_per_second for each in would for d in each.domains.values()):
        yield "Set bandwidthCapacity to have limits in percent compared with the traffic."


def _domain_rows(pod: Figures, indent: int = 2) -> list[Row]:
    """Domains with equal figures share a row, because on a node with 16 domains a pod is idle in most."""
    equal: dict[tuple[Figure, ...], list[int]] = {}
    for domain, each in pod.domains.items():
        equal.setdefault((each.bytes_per_second, each.occupancy_bytes, *_grants(each)), []).append(domain)
    named = {f"domain{'s' * (len(ids) > 1)} {wording.id_ranges(ids)}": pod.domains[ids[0]] for ids in equal.values()}
    return [Row(" " * indent + name, "dim", first, [first]) for name, first in named.items()]


def _grants(domain: DomainUsage) -> tuple[Figure, ...]:
    return domain.granted_cache_bytes, domain.granted_bytes_per_second, domain.granted_percent


def _shortened(name: str, width: int) -> str:
    """The end is kept, because that is where the names of replicas differ."""
    return name if cell_len(name) <= width else f"{name[: width - 6]}~{name[-5:]}"


def figure_texts(usage: PodUsage | PartUsage) -> list[str]:
    """The cells below FIGURE_HEADERS, for a table of many nodes."""
    return [cell.plain for cell in _cells(_row("", "", usage))[: len(_FIGURES)]]


def _cells(row: Row) -> list[Text]:
    rate_limit = _smallest((each.granted_bytes_per_second for each in row.domains), format_rate)
    percent_limit = _smallest((each.granted_percent for each in row.domains), "{}%".format)
    bandwidth, cache = (f"{_ABOVE} " * (resource in row.above) for resource in ("bandwidth", "cache"))
    return [
        Text(_rate(row.figures, bandwidth)),
        Text(rate_limit or percent_limit or "-"),
        _fullest((each.bytes_per_second, each.granted_bytes_per_second) for each in row.domains),
        Text(_occupancy(row.figures, cache)),
        Text(_smallest((each.granted_cache_bytes for each in row.domains), format_bytes) or "-"),
        _fullest((each.occupancy_bytes, each.granted_cache_bytes) for each in row.domains),
        node_view.state_text(printable(row.state)),
        Text(printable(row.class_name)),
    ]


def _rate(figures: Measured, mark: str = "") -> str:
    rate = figures.bytes_per_second
    return "-" if rate is UNSET else mark + _AT_LEAST * ("bytesPerSecond" in _incomplete(figures)) + format_rate(rate)


def _occupancy(figures: Measured, mark: str = "") -> str:
    size = figures.occupancy_bytes
    return "-" if size is UNSET else mark + _AT_LEAST * ("occupancyBytes" in _incomplete(figures)) + format_bytes(size)


def _incomplete(figures: Measured) -> tuple[str, ...]:
    return (figures.incomplete or ()) if isinstance(figures, Figures) else ()


def _known(figures: Iterable[Figure]) -> set[int]:
    return {figure for figure in figures if figure is not UNSET}


def _smallest(grants: Iterable[Figure], format_value: Callable[[int], str]) -> str:
    """Shows the smallest of the domains' grants, with a star if they differ."""
    values = _known(grants)
    return format_value(min(values)) + "*" * (len(values) > 1) if values else ""


def _fullest(used_and_granted: Iterable[tuple[Figure, Figure]]) -> Text:
    """A limit applies to each domain separately, so the share of the fullest domain is shown."""
    share = max((used / granted for used, granted in used_and_granted if used is not UNSET and granted), default=None)
    return Text("-") if share is None else Text(f"{share:.0%}", "yellow" if share >= 0.9 else "")
