"""`kubectl cachelet top`."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from cachelet.cli.kubectl import printing
from cachelet.cli.kubectl.printing import Format
from cachelet.errors import InputError

if TYPE_CHECKING:
    from cachelet.api.kubectl import PlacedUsage
    from cachelet.api.usage import PartUsage, PodUsage
    from cachelet.tools.kubectl.usage import Measurement

IntervalOption = Annotated[float, typer.Option(metavar="SECONDS", help="The least time that a rate covers.")]


def top(
    context: typer.Context,
    target: Annotated[str, typer.Argument(metavar="[TYPE/NAME]", help="Only its pods.")] = "",
    node: Annotated[str, typer.Option(metavar="NAME", help="Only this node; without -n, all of its pods.")] = "",
    all_namespaces: Annotated[bool, typer.Option("--all-namespaces", "-A", help="Pods of every namespace.")] = False,
    selector: Annotated[str, typer.Option("--selector", "-l", metavar="LABELS", help="Only pods with these.")] = "",
    sort_by: Annotated[
        Literal["bandwidth", "cache"], typer.Option(metavar="BY", help="bandwidth or cache.")
    ] = "bandwidth",
    interval: IntervalOption = 1.0,
    format: printing.OutputOption = Format.TABLE,
    no_headers: printing.NoHeadersOption = False,
) -> None:
    """Show which pods use the most cache and bandwidth.

    \b
    Examples:
      kubectl cachelet top -A
      kubectl cachelet top --node n7 --sort-by cache
      kubectl cachelet top -n jobs -l app=reindex -o json
    """
    from cachelet.tools.kubectl.scope import choose_scope
    from cachelet.tools.kubectl.usage import measure, rank_pods

    check_interval(interval)
    if target and (selector or all_namespaces):
        raise InputError("TYPE/NAME cannot be given with -l or -A")
    cluster = context.obj.connect()
    namespace = "" if all_namespaces or (node and not context.obj.namespace and not target) else cluster.namespace
    scope = choose_scope(cluster, target, namespace, selector, node)
    with printing.progress_line() as progress:
        measured = measure(cluster, scope.agents, scope.nodes, interval, progress)
    ranked = rank_pods(measured, scope.has, sort_by == "cache")
    if not format.for_people:
        printing.emit(ranked, format)
    elif ranked.items:
        _draw(ranked.items, not namespace, format is Format.WIDE, not no_headers)
    elif not measured.unanswered:
        printing.note(f"No resources found in {namespace} namespace; -A shows all." if namespace else "No pods found")
    note_caveats(measured)
    if measured.unanswered:
        printing.note_by_cause("error: no answer from {}: {}", measured.unanswered, shorten=False)
        raise typer.Exit(1)


def check_interval(seconds: float) -> None:
    if not 0.1 <= seconds <= 3600:
        raise InputError(f"--interval: expected 0.1 to 3600 seconds, found {seconds:g}")


def note_caveats(measured: "Measurement") -> None:
    by_node = sorted(measured.usage.items())
    printing.note_by_cause("Warning: only the metrics of {} were read: {}", measured.from_metrics)
    printing.note_by_cause(
        "Warning: {}: {}", {node: "; ".join(each.problems) for node, each in by_node if each.problems}
    )
    simulated = {node: each.simulated for node, each in by_node if each.simulated}
    printing.note_by_cause("Warning: the figures of {} are simulated ({}), not measured", simulated)


def _draw(pods: Sequence["PlacedUsage"], with_namespace: bool, wide: bool, with_headers: bool) -> None:
    from cachelet.cli import top_view, wording

    def rows() -> Iterator[tuple[str, ...]]:
        for pod in pods:
            named: list[tuple[str, PodUsage | PartUsage]] = [(pod.name, pod)]
            named += [(f"{pod.name}[{','.join(part.containers) or '*'}]", part) for part in pod.parts or ()]
            for name, part in named:
                more = (wording.short_name(part.group), pod.unmonitored)
                yield pod.namespace, name, pod.node, pod.state, part.class_name, *top_view.figure_texts(part), *more

    headers = ("NAMESPACE", "NAME", "NODE", "STATE", "CLASS", *top_view.FIGURE_HEADERS, "GROUP", "UNMONITORED")
    shown = slice(0 if with_namespace else 1, None if wide else -2)
    printing.print_table(headers[shown], (row[shown] for row in rows()), with_headers)
    if any(pod.would for pod in pods):
        printing.note("An Observed pod has no limit. Its row has what Enforce would give, and ! marks use above that.")
