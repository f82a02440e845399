"""Drawing an agent's status."""

from rich.console import Console
from rich.text import Text

from cachelet.api.pod import ContainerStatus, PlannedPod
from cachelet.api.status import NodeStatus
from cachelet.cli import node_view, output, wording
from cachelet.outcome import State
from cachelet.status.guard import describe_guard
from cachelet.text import printable


def draw_status(console: Console, status: NodeStatus, every_pod: bool) -> None:
    summary = node_view.summary(status, status.simulated)
    for name, source in status.sources.items():
        connection = "connected" if source.connected else "not connected"
        summary.add_row(name.upper(), printable(f"{connection}: {source.detail}"))
    if not status.network.enabled:
        summary.add_row("Network", "limits are turned off in the config")
    if status.guard:
        summary.add_row("Guard", "\n".join(map(printable, describe_guard(status.guard))))
    console.print(summary)
    if status.groups:
        console.print()
        draw_groups(console, status)
    if status.would and status.would.groups:
        console.print("\nUnder Enforce:")
        would = (group for pod in status.pods.values() for group in (pod.would or pod).groups)
        node_view.draw_groups(console, status.hardware, status.would.groups, would)
    console.print()
    _draw_pods(console, status, every_pod)
    for line in wording.unmonitored(_unmonitored_pods(status)):
        console.print(line, style="dim")
    node_view.draw_problems(console, status.problems, status.pods)


def draw_groups(console: Console, status: NodeStatus) -> None:
    groups = [group for pod in status.pods.values() for group in pod.groups]
    groups += [pod.group for pod in status.held.values()]
    node_view.draw_groups(console, status.hardware, status.groups, groups)


def _unmonitored_pods(status: NodeStatus) -> dict[str, str]:
    """Returns the cause for each pod that the config wants measured, on a node that can measure."""
    wanted = {name: pod.unmonitored for name, pod in status.pods.items() if pod.monitoring.wanted}
    return wanted if status.hardware.rmids else {}


def _would(would: PlannedPod | ContainerStatus) -> Text:
    return node_view.state_text(would.state) + (f" in {wording.short_name(would.group)}" if would.group else "")


def _draw_pods(console: Console, status: NodeStatus, every_pod: bool) -> None:
    shown = {name: pod for name, pod in status.pods.items() if every_pod or pod.state != State.UNMANAGED}
    with_network = any(pod.network for pod in shown.values())
    with_would = any(pod.would for pod in shown.values())
    table = output.table("POD", "STATE", "GROUP", "THREADS", *["NETWORK"] * with_network, *["WOULD"] * with_would)
    for name, pod in shown.items():
        threads = f"{pod.threads.placed}/{pod.threads.total}" if pod.group else "-"
        state = node_view.state_text(pod.state)
        if pod.limit_holding is False:
            state.append("\nlimit not holding", "red")
        limits = ["\n".join(wording.network_limits(pod)) or "-"] * with_network
        would = [_would(pod.would) if pod.would else "-"] * with_would
        table.add_row(printable(name), state, wording.short_name(pod.group or "-"), threads, *limits, *would)
        for containers, part in pod.parts:
            threads = f"{part.threads.placed}/{part.threads.total}" if part.threads else "-"
            state = node_view.state_text(part.state)
            own = pod.would.containers.get(containers[0]) if pod.would else None
            rest = [*[Text()] * with_network, _would(own)] if own else []
            table.add_row(wording.part(containers), state, wording.short_name(part.group), threads, *rest)
    if shown:
        console.print(output.no_wrap(table, "STATE", "THREADS", "NETWORK"))
    not_shown = (
        (len(status.pods) - len(shown), "Unmanaged; --all lists them"),
        (len(status.held), "found in our groups and not reported yet"),
        (len(status.pending), "being placed"),
    )
    for count, why in not_shown:
        if count:
            console.print(f"{count} {'pod is' if count == 1 else 'pods are'} {why}.", style="dim")
    if not shown and not any(count for count, _ in not_shown):
        console.print("No pods.")
