"""`kubectl cachelet throttle` and `kubectl cachelet unthrottle`."""

import time
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from cachelet.cli.kubectl import printing
from cachelet.cli.kubectl.printing import Format
from cachelet.errors import InputError, OperationError
from cachelet.text import printable

if TYPE_CHECKING:
    from cachelet.api.kubectl import PodResult, ThrottleResult

TargetArgument = Annotated[
    str, typer.Argument(metavar="TYPE/NAME", help="A pod, deployment, statefulset, daemonset, replicaset or job.")
]
DryRunOption = Annotated[bool, typer.Option("--dry-run", help="Show what would happen, and change nothing.")]
TimeoutOption = Annotated[str, typer.Option(metavar="TIME", help="How long to wait for the nodes.")]


def throttle(
    context: typer.Context,
    target: TargetArgument,
    amount: Annotated[str, typer.Argument(metavar="AMOUNT", help="20% or 4GB/s; of the cache 20%, 8Mi or 2ways.")],
    cache: Annotated[bool, typer.Option("--cache", help="Lower the cache, and not the bandwidth.")] = False,
    duration: Annotated[
        str | None, typer.Option("--for", metavar="TIME", help="Such as 30m. By default, until it is lifted.")
    ] = None,
    node: Annotated[str, typer.Option(metavar="NAME", help="Only on this node.")] = "",
    dry_run: DryRunOption = False,
    timeout: TimeoutOption = "30s",
    format: printing.OutputOption = Format.TABLE,
) -> None:
    """Lower the bandwidth or the cache of some pods.

    It binds their replacements too, and never gives a pod more than it has.

    \b
    Examples:
      kubectl cachelet throttle -n jobs deploy/reindex 20% --for 30m
      kubectl cachelet throttle pod/encode 2ways --cache --dry-run
    """
    from cachelet.api.kubectl import ThrottleResult
    from cachelet.kube.api import path_of
    from cachelet.tools.kubectl import displaced, results, throttles
    from cachelet.tools.kubectl.cluster import node_of
    from cachelet.tools.kubectl.duration import parse_duration
    from cachelet.tools.kubectl.forecast import forecast
    from cachelet.tools.kubectl.targets import current_pods, parse_target

    ceiling, wait_seconds = throttles.parse_ceiling(amount, cache), parse_duration("--timeout", timeout)
    if (seconds := 0 if duration is None else parse_duration("--for", duration)) < 1 and duration is not None:
        raise InputError("--for: expected at least 1s; leave it out for a throttle that does not end")
    cluster = context.obj.connect()
    chosen = parse_target(target, cluster.namespace)
    found = cluster.get(chosen.path)
    if node:
        cluster.get(path_of("v1", "nodes", node))
    list_pods = partial(current_pods, cluster, chosen, found)
    before = {} if dry_run else displaced.groups_by_node(cluster, set(map(node_of, list_pods())) - {""})
    made, verb = throttles.put_throttle(cluster, chosen, found, ceiling, seconds, node, dry_run)
    result = ThrottleResult(throttles={made.name: verb}, expires=made.spec.expires, dry_run=dry_run)
    until = f"until {made.spec.expires}" if seconds else "until it is lifted with `kubectl cachelet unthrottle`"
    _announce(result, format, f": {', '.join(made.amounts)} {until}")
    unknown: dict[str, str] = {}
    if dry_run:
        pods = forecast(cluster, made, list_pods())
    else:
        pods = results.await_throttled(cluster, made, list_pods, wait_seconds)
        others, unknown = displaced.find_displaced(cluster, made, pods, before, wait_seconds)
        pods += others
    _report(result, pods, format)
    printing.note_by_cause("Warning: on {}, another pod may have lost its control group: {}", unknown)
    if not pods:
        printing.note(f"Warning: {chosen} has no pod{f' on node {node}' if node else ''} now")
    pods = [pod for pod in pods if pod.result != results.DISPLACED]
    if failed := sum(pod.result not in (results.THROTTLED, results.PENDING) for pod in pods):
        outcome = "would not be throttled" if dry_run else "are not known to be throttled; the CacheThrottle stays"
        raise OperationError(f"{failed} of {len(pods)} pods {outcome}")


def unthrottle(
    context: typer.Context,
    target: TargetArgument,
    dry_run: DryRunOption = False,
    timeout: TimeoutOption = "30s",
    format: printing.OutputOption = Format.TABLE,
) -> None:
    """Lift a throttle. It is no error if there is none.

    \b
    Examples:
      kubectl cachelet unthrottle -n jobs deploy/reindex
    """
    from cachelet.api.kubectl import ThrottleResult
    from cachelet.kube.pods import read_pod
    from cachelet.tools.kubectl import results, throttles
    from cachelet.tools.kubectl.duration import parse_duration
    from cachelet.tools.kubectl.targets import current_pods, parse_target

    wait_seconds, cluster = parse_duration("--timeout", timeout), context.obj.connect()
    chosen = parse_target(target, cluster.namespace)
    found, existing = cluster.find(chosen.path), throttles.list_throttles(cluster)
    lifted = throttles.throttles_of(existing, chosen, found)
    for each in lifted:
        throttles.delete_throttle(cluster, each, dry_run)
    list_pods = partial(current_pods, cluster, chosen, found)
    pods = [*map(read_pod, list_pods())]
    others = (each for each in existing if each not in lifted and each.expires > time.time())
    remaining = tuple(each.name for each in others if any(results.binds(each, pod) for pod in pods))
    result = ThrottleResult(throttles={each.name: "deleted" for each in lifted}, dry_run=dry_run, remaining=remaining)
    _announce(result, format)
    if not lifted and format.for_people:
        print(printable(f"{chosen} in {chosen.namespace} has no throttle of its own"))
    outcomes = results.await_lifted(lifted, list_pods, wait_seconds) if lifted and not dry_run else []
    _report(result, outcomes, format)
    for name in remaining:
        printing.note(f"Warning: another throttle still binds it. To lift that: kubectl delete cachethrottle {name}")
    if failed := sum(pod.result != results.LIFTED for pod in outcomes):
        raise OperationError(f"{failed} of {len(outcomes)} pods may still be throttled")


def _announce(result: "ThrottleResult", format: Format, details: str = "") -> None:
    """This is printed before the wait, which may be interrupted."""
    for name, verb in result.throttles.items() if format.for_people else ():
        line = f"cachethrottle.cachelet.io/{name} {verb}{' (dry run)' * result.dry_run}{details}"
        print(printable(line), flush=True)


def _report(result: "ThrottleResult", pods: Sequence["PodResult"], format: Format) -> None:
    from msgspec.structs import replace

    if not format.for_people:
        printing.emit(replace(result, pods=tuple(pods)), format)
    elif pods:
        rows = ((pod.pod, pod.node, pod.result, pod.message) for pod in pods)
        printing.print_table(("POD", "NODE", "RESULT", "WOULD BE IN FORCE" if result.dry_run else "IN FORCE"), rows)
