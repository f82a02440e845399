"""Drawing a pod's neighbours, for a terminal of 80 columns."""

from msgspec import UNSET
from rich.console import Console
from rich.text import Text

from cachelet.api.neighbours import Neighbours
from cachelet.cli import node_view, output, wording
from cachelet.policy.units import format_bytes, format_rate
from cachelet.text import printable


def draw_neighbours(console: Console, found: Neighbours) -> None:
    summary = output.description_list()
    summary.add_row("Pod", printable(found.pod))
    if found.domains:
        summary.add_row("Cache", f"L3 @{wording.id_ranges(found.domains)}")
        summary.add_row("Memory", f"shared by L3 @{wording.id_ranges(found.memory_domains)}")
    if found.simulated:
        summary.add_row("Figures", Text(printable(f"simulated ({found.simulated}), not measured"), "yellow"))
    console.print(summary)
    console.print()
    if not found.neighbours:
        console.print("No other pod uses its ways or its socket's memory.")
        return
    table = output.table("NEIGHBOUR", "STATE", "CLASS", "BANDWIDTH", "CACHE", "SHARED WAYS")
    for each in found.neighbours:
        table.add_row(
            printable(each.pod),
            node_view.state_text(printable(each.state)),
            printable(each.class_name) or "-",
            "-" if each.bytes_per_second is UNSET else format_rate(each.bytes_per_second),
            "-" if each.occupancy_bytes is UNSET else format_bytes(each.occupancy_bytes),
            "\n".join(wording.way_ranges(each.shared_ways, found.domains)) or "none",
        )
    console.print(output.no_wrap(table, "STATE", "BANDWIDTH", "CACHE"))
    console.print()
    console.print("BANDWIDTH is on the pod's sockets, and CACHE on the domains where ways overlap.", style="dim")
    for line in wording.unmonitored({each.pod: each.unmonitored for each in found.neighbours}):
        console.print(line, style="dim")
