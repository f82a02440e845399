"""Measures what pods use, on one node or on many at once."""

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import msgspec
from msgspec.structs import asdict

from cachelet.api import viewer
from cachelet.api.document import from_json
from cachelet.api.kubectl import ClusterUsage, PlacedUsage
from cachelet.api.usage import Usage
from cachelet.kube.pods import read_pod
from cachelet.tools.kubectl.agents import Agents, NoAnswer, NoDocument, Progress, ask_each, ignore_progress
from cachelet.tools.kubectl.cluster import Cluster, key_of
from cachelet.tools.kubectl.from_metrics import Scrape, parse_scrape, usage_between
from cachelet.tools.kubectl.nodes import published_status
from cachelet.tools.ranking import rank

_POLL_SECONDS = 0.25
_LONGEST_CACHING = 6.0  # An agent reads its counters anew after at most 5 s.


@dataclass(frozen=True)
class Measurement:
    usage: dict[str, Usage]  # by node
    unanswered: dict[str, str]  # why, by node
    from_metrics: dict[str, str]  # why, for each node whose agent gave only its metrics


class _Start(NamedTuple):
    """The first of a node's two answers, which only starts the interval."""

    at: float
    finish: Callable[[], Usage]
    why_metrics: str = ""


def measure(
    cluster: Cluster, agents: Agents, nodes: Collection[str], seconds: float, progress: Progress = ignore_progress
) -> Measurement:
    """All nodes are asked once before any is asked again, so that their intervals pass at the same time."""

    def finish(node: str) -> Usage:
        time.sleep(max(0.0, starts[node].at + seconds - time.monotonic()))
        return starts[node].finish()

    total = len(nodes)
    starts, silent = ask_each(nodes, partial(_start, cluster, agents), lambda done, _: progress(done // 2, total))
    usage, lost = ask_each(starts, finish, lambda done, _: progress((total + len(silent) + done) // 2, total))
    from_metrics = {node: starts[node].why_metrics for node in sorted(usage) if starts[node].why_metrics}
    return Measurement(usage, silent | lost, from_metrics)


def rank_pods(measured: Measurement, wanted: Callable[[str], bool], by_occupancy: bool) -> ClusterUsage:
    """`wanted` takes a pod's NAMESPACE/NAME. The heaviest come first, and the unmeasured last."""
    pods = (
        PlacedUsage(namespace=namespace, name=name, node=node, simulated=usage.simulated, **asdict(pod))
        for node, usage in measured.usage.items()
        for key, pod in usage.pods.items()
        if wanted(key)
        for namespace, _, name in [key.partition("/")]
    )
    ranked = sorted(pods, key=lambda pod: (rank(pod, by_occupancy), pod.namespace, pod.name))
    problems = {node: each.problems for node, each in sorted(measured.usage.items()) if each.problems}
    return ClusterUsage(tuple(ranked), measured.unanswered, problems)


def _start(cluster: Cluster, agents: Agents, node: str) -> _Start:
    try:
        reading = _read_usage(agents, node).reading
        return _Start(time.monotonic(), partial(_usage_after, agents, node, reading))
    except NoDocument as error:
        first = _scrape(agents, node)
        return _Start(first.at, partial(_usage_from_metrics, cluster, agents, node, first), str(error))


def _read_usage(agents: Agents, node: str) -> Usage:
    try:
        return from_json(Usage, agents.document(node, viewer.USAGE_PAGE))
    except msgspec.ValidationError as error:
        raise NoDocument(f"this version cannot read its agent's answer: {error}") from error


def _usage_after(agents: Agents, node: str, reading: int) -> Usage:
    """An answer's rates reach back to the agent's previous reading."""
    deadline = time.monotonic() + _LONGEST_CACHING
    while (usage := _read_usage(agents, node)).reading == reading != 0:
        if time.monotonic() > deadline:
            raise NoAnswer("its agent does not read the counters anew")
        time.sleep(_POLL_SECONDS)
    return usage


def _scrape(agents: Agents, node: str) -> Scrape:
    text = agents.metrics(node)
    return parse_scrape(text, time.monotonic())


def _usage_from_metrics(cluster: Cluster, agents: Agents, node: str, first: Scrape) -> Usage:
    while (last := _scrape(agents, node)).repeats(first) and last.at < first.at + _LONGEST_CACHING:
        time.sleep(_POLL_SECONDS)
    pods = {key_of(pod): read_pod(pod) for pod in cluster.pods(node=node)}
    return usage_between(first, last, published_status(cluster, node), pods)
