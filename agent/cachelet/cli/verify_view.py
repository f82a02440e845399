"""The progress and the report of `cachelet verify`, for people."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich.progress import BarColumn, Progress, TaskProgressColumn
from rich.table import Table
from rich.text import Text

from cachelet.api.verify import CurvePoint, VerifyReport
from cachelet.cli import output
from cachelet.policy.units import format_rate

_BAR_WIDTH = 24
_STYLES = {True: "green", False: "bold red", None: "yellow"}


@contextmanager
def progress() -> Iterator[Callable[[str, float], None]]:
    """A bar on a terminal, and else a line for each quarter of a measurement, which suits a Job's log."""
    if sys.stderr.isatty():
        columns = "{task.description}", BarColumn(), TaskProgressColumn()
        with Progress(*columns, console=output.console(stderr=True), transient=True, auto_refresh=False) as bar:
            task = bar.add_task("starting the workers", total=1)
            yield lambda subject, done: bar.update(task, description=subject, completed=done, refresh=True)
        return
    printed = set()

    def print_line(subject: str, done: float) -> None:
        if (line := f"measuring {subject}: {int(done * 4) * 25}%") not in printed:
            printed.add(line)
            print(line, file=sys.stderr, flush=True)

    yield print_line


def draw(report: VerifyReport) -> None:
    console = output.console()
    if report.bandwidth.curve:
        console.print(_curve(report.bandwidth.curve))
        console.print()
    rows = output.description_list()
    for label, result in (("Bandwidth", report.bandwidth), ("Cache", report.cache)):
        rows.add_row(label, _verdict(result.effective, "effective", "no effect", result.message))
    rows.add_row("Counters", _verdict(report.counters.agree, "agree", "disagree", report.counters.message))
    capacity = report.capacity
    sockets = ", ".join(f"{format_rate(each.bytes_per_second)} on socket {each.socket}" for each in capacity.sockets)
    if capacity.config:
        rows.add_row("Capacity", f"{sockets}, {capacity.message}")
    else:
        rows.add_row("Capacity", _verdict(None, "", "", capacity.message + (f" (seen: {sockets})" if sockets else "")))
    if report.simulated:
        rows.add_row("Simulated", "this is not the kernel's resctrl: it limits nothing, and its counters are invented")
    console.print(rows)
    if capacity.config:
        console.print(f"\nFor the config, with the class to throttle in place of batch:\n{capacity.config}")


def _verdict(good: bool | None, yes: str, no: str, message: str) -> Text:
    return Text.assemble(({True: yes, False: no, None: "cannot tell"}[good], _STYLES[good]), f": {message}")


def _curve(points: Sequence[CurvePoint]) -> Table:
    table = output.table("SOCKET", "LIMIT", "THE WORK ACHIEVED", "", "COUNTERS", "TRIALS")
    fastest = max(1, *(point.bytes_per_second for point in points))
    for point in points:
        bar = ("█" * round(_BAR_WIDTH * point.bytes_per_second / fastest)).ljust(_BAR_WIDTH, "·")
        counted = "-" if point.counted_bytes_per_second is None else format_rate(point.counted_bytes_per_second)
        table.add_row(
            str(point.socket), point.limit, bar, format_rate(point.bytes_per_second), counted, str(point.trials)
        )
    return table
