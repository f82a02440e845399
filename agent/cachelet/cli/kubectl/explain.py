"""`kubectl cachelet explain` and `kubectl cachelet neighbours`, the commands about one pod."""

import shlex
from typing import TYPE_CHECKING, Annotated

import typer

from cachelet.cli import output
from cachelet.cli.kubectl import printing
from cachelet.cli.kubectl.printing import Format
from cachelet.cli.kubectl.session import Session
from cachelet.cli.kubectl.top import IntervalOption, check_interval, note_caveats
from cachelet.errors import OperationError
from cachelet.text import printable

if TYPE_CHECKING:
    from cachelet.api.kubectl import PublishedPod
    from cachelet.api.neighbours import Neighbour
    from cachelet.kube.api import Json
    from cachelet.tools.kubectl.cluster import Cluster

PodArgument = Annotated[str, typer.Argument(metavar="TYPE/NAME", help="A pod, or a workload for one of its pods.")]


def explain(context: typer.Context, target: PodArgument, format: printing.OutputOption = Format.TABLE) -> None:
    """Show what a pod asked for, what it has, and why.

    \b
    Examples:
      kubectl cachelet explain -n shop pod/web
      kubectl cachelet explain deploy/api -o json
    """
    from cachelet.cli import explain_view
    from cachelet.kube.pods import read_pod
    from cachelet.tools.explain import explain_pod, with_pod_entry
    from cachelet.tools.kubectl.explain import key_in, read_status

    cluster = context.obj.connect()
    pod = read_pod(found := _choose_pod(cluster, target))
    if not pod.node:
        return _explain_published(cluster, found, format)
    try:
        status, reply = read_status(cluster, pod.node)
        explanation = explain_pod(status, key_in(status.pods, pod))
    except OperationError as error:
        printing.note(f"Warning: this is only what the API server has. Node {pod.node}: {error}")
        return _explain_published(cluster, found, format)
    if format.for_people:
        return explain_view.draw_explanation(output.console(), explanation, status)
    return output.emit_json_value(with_pod_entry(explanation, reply) | {"node": pod.node}, output.Format(format))


def neighbours(
    context: typer.Context,
    target: PodArgument,
    interval: IntervalOption = 1.0,
    format: printing.OutputOption = Format.TABLE,
) -> None:
    """Show who shares a pod's cache or memory, worst first.

    \b
    Examples:
      kubectl cachelet neighbours -n shop pod/web
    """
    from cachelet.api.document import to_json
    from cachelet.cli.neighbours_view import draw_neighbours
    from cachelet.kube.pods import read_pod
    from cachelet.tools.kubectl.agents import Agents
    from cachelet.tools.kubectl.explain import key_in
    from cachelet.tools.kubectl.usage import measure
    from cachelet.tools.neighbours import find_neighbours

    check_interval(interval)
    cluster = context.obj.connect()
    pod = read_pod(_choose_pod(cluster, target))
    if not pod.node:
        raise OperationError(f"{pod.pod.key} is not scheduled, so it has no neighbours")
    measured = measure(cluster, Agents(cluster, [pod.node]), [pod.node], interval)
    if pod.node in measured.unanswered:
        raise OperationError(f"no answer from node {pod.node}: {measured.unanswered[pod.node]}")
    usage = measured.usage[pod.node]
    note_caveats(measured)
    found = find_neighbours(usage, key_in(usage.pods, pod))
    command = _throttle_command(context.obj, found.worst) if found.worst else ""
    if not format.for_people:
        output.emit_json_value(to_json(found) | {"node": pod.node, "command": command}, output.Format(format))
        return
    draw_neighbours(output.console(), found)
    if command:
        print(f"\nTo throttle the worst for half an hour:\n  {printable(command)}")


def _choose_pod(cluster: "Cluster", typed: str) -> "Json":
    from cachelet.tools.kubectl.targets import POD, one_pod, parse_target

    target = parse_target(typed, cluster.namespace)
    found = one_pod(cluster, target)
    if target.kind is not POD:
        printing.note(f"Using pod/{found['metadata']['name']} of {target}")
    return found


def _throttle_command(session: Session, worst: "Neighbour") -> str:
    """It keeps the flags that chose the cluster, or pasting it would throttle a pod of another one."""
    namespace, _, name = worst.pod.partition("@")[0].partition("/")
    flags = [("--kubeconfig", session.kubeconfig), ("--context", session.context), ("--as", session.user)]
    flags += [("--as-group", group) for group in session.groups]
    amount = ["20%"] if worst.bytes_per_second else ["20%", "--cache"]
    words = ["kubectl", "cachelet", "throttle", "-n", namespace, f"pod/{name}", *amount, "--for", "30m"]
    return shlex.join([*words, *(f"{flag}={value}" for flag, value in flags if value)])


def _explain_published(cluster: "Cluster", found: "Json", format: Format) -> None:
    from cachelet.tools.kubectl.cluster import Refused, node_of
    from cachelet.tools.kubectl.nodes import published_status
    from cachelet.tools.kubectl.published import describe_published

    try:
        node = published_status(cluster, node_of(found)) if node_of(found) else None
    except Refused:  # A tenant may read its own pod, and nothing of the node.
        node = None
    published = describe_published(found, node)
    if format.for_people:
        _draw_published(published)
    else:
        printing.emit(published, format)


def _draw_published(pod: "PublishedPod") -> None:
    lines = (f"{name}:{';'.join(f'{at}={value}' for at, value in line.items())}" for name, line in pod.schemata.items())
    rows = {
        "Pod": [pod.pod],
        "Uid": [pod.uid],
        "Node": [pod.node or "none yet"],
        "State": [(pod.state or "not reported") + (f" ({pod.reason})" if pod.reason else "")],
        "Asked": [f"{key}: {value}" for key, value in pod.annotations.items()] or ["nothing by annotation"],
        "Group": [pod.group, *lines],
        "Message": [pod.message],
        "What to do": [pod.remedy],
    }
    table = output.description_list()
    for label, texts in rows.items():
        if any(texts):
            table.add_row(label, "\n".join(map(printable, texts)))
    output.console().print(table)
