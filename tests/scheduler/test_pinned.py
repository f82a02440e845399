"""The scheduler cannot know which L3 domain kubelet will choose, so a pod must fit on each."""

import time
from dataclasses import replace

import pytest

from cachelet.kube.pods import to_pod
from cachelet.pod import Container, ContainerKind
from cachelet.scheduler.records import read_agent_record
from tests.scheduler.offline import manifest
from tests.support.planning import PlannedNode
from tests.support.resctrlnode import published_status

NO_WAYS = "too few free exclusive ways"
WAITING = Container("second", kind=ContainerKind.APP)


def asks(ways):
    return {"cache": f"{ways}ways", "exclusive": "true", "domains": "pinned"}


def add_node(scheduler, *running, containers=()):
    """Each running pod is a number of ways and a set of domains. The first one has `containers`."""
    node = PlannedNode("skx", "exclusive: {max: 4ways}")
    for index, (ways, domains) in enumerate(running):
        name = f"pod{index}"
        node.exclusive_domains[name] = domains
        node.run(replace(to_pod(manifest(name, **asks(ways))), containers=() if index else containers))
        scheduler.bind(name, "n", **asks(ways))
    scheduler.add_node("n")
    published = {"metadata": {"name": "n"}, "status": published_status(node.layout, node.tree, time.time())}
    scheduler.cluster.set_agent("n", read_agent_record(published), time.time())


@pytest.mark.parametrize(
    ("running", "ways", "reason"),
    [
        ([(3, {0})], 2, NO_WAYS),
        ([(3, {0})], 1, ""),
        ([(2, {0}), (2, {1})], 2, ""),
        ([(2, {0}), (3, {1})], 2, NO_WAYS),
        ([(3, set())], 2, NO_WAYS),
        ([(3, set())], 1, ""),
        ([(3, set()), (2, {1})], 1, NO_WAYS),
    ],
)
def test_a_pinned_pod_needs_room_on_the_fullest_domain(scheduler, running, ways, reason):
    add_node(scheduler, *running)
    assert scheduler.filter(manifest("new", **asks(ways))) == {"n": reason}


def test_a_pod_that_the_agent_has_not_seen_is_charged_on_every_domain(scheduler):
    add_node(scheduler, (2, {0}))
    scheduler.bind("bound", "n", **asks(2))
    assert scheduler.filter(manifest("new", **asks(1))) == {"n": NO_WAYS}


def test_a_pod_with_a_container_yet_to_start_is_charged_on_every_domain(scheduler):
    add_node(scheduler, (2, {0}), (2, {1}), containers=(WAITING,))
    assert scheduler.filter(manifest("new", **asks(2))) == {"n": NO_WAYS}
