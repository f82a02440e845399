"""`kubectl cachelet nodes`."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from cachelet.cli.kubectl import printing
from cachelet.cli.kubectl.printing import Format
from cachelet.errors import OperationError

if TYPE_CHECKING:
    from cachelet.api.kubectl import NodeSummary

_COLUMNS = ("NAME", "STATUS", "FREE-SLOTS", "FREE-WAYS", "WAITING", "GUARD", "CONFIG")
_WIDE_COLUMNS = (*_COLUMNS, "MODE", "VERSION", "HEARTBEAT", "SIMULATED", "PROBLEMS")


def nodes(
    context: typer.Context,
    names: Annotated[list[str] | None, typer.Argument(metavar="[NODE]...", help="Only these nodes.")] = None,
    selector: Annotated[str, typer.Option("--selector", "-l", metavar="LABELS", help="Only nodes with these.")] = "",
    format: printing.OutputOption = Format.TABLE,
    no_headers: printing.NoHeadersOption = False,
) -> None:
    """Show which nodes are full, contended or degraded.

    \b
    Examples:
      kubectl cachelet nodes
      kubectl cachelet nodes -l pool=batch -o wide
    """
    from cachelet.api.kubectl import NodeList
    from cachelet.tools.kubectl.nodes import list_nodes

    wanted, now = {name.rpartition("/")[2] for name in names or ()}, time.time()
    found = list_nodes(context.obj.connect(), wanted, selector, now)
    if not format.for_people:
        printing.emit(NodeList(tuple(found)), format)
    elif found:
        _draw(found, format is Format.WIDE, not no_headers, now)
    elif not wanted:
        printing.note("No resources found")
    if missing := sorted(wanted - {node.name for node in found}):
        raise OperationError(f"no agent has reported for {', '.join(missing)}")


def _draw(found: Sequence["NodeSummary"], wide: bool, with_headers: bool, now: float) -> None:
    from cachelet.kube.api import parse_time
    from cachelet.tools.kubectl.duration import format_age

    def cells(node: "NodeSummary") -> tuple[str, ...]:
        slots, ways = node.slots, node.exclusive_ways
        return (
            node.name,
            ",".join(node.status),
            f"{slots.free}/{slots.total}" if slots.total else "",
            f"{ways.free}/{ways.max}" if ways.max else "",
            str(node.waiting),
            node.guard,
            node.config_hash,
            node.mode,
            node.version,
            format_age(now - parse_time(node.heartbeat_time)) if node.heartbeat_time else "",
            node.simulated,
            "; ".join(node.problems),
        )

    columns = _WIDE_COLUMNS if wide else _COLUMNS
    printing.print_table(columns, (cells(node)[: len(columns)] for node in found), with_headers)
    if not wide and any(node.problems for node in found):
        printing.note("Some nodes have problems, which -o wide shows.")
