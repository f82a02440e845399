"""What the planner makes of capped groups after a start, and under Observe."""

from dataclasses import replace

import pytest

from cachelet.planner.inputs import Unconfirmed
from cachelet.planner.layout import Cap
from cachelet.planner.observe import plan_in_mode
from tests.support.node import pod
from tests.support.planning import PlannedNode

CLASSES = "classes: {batch: {cache: 50%}}\n"
GUARD = "guard: {capacity: 100GB/s, throttle: [{class: batch}]}\n"
CEILING = 'namespaces: [{match: "*", ceiling: {cache: 2ways}}]\n'
CAPS = (Cap("batch", {0: 20, 1: 20}),)


def seen(node):
    return {uid: node.group_of(uid) for uid in node.layout.placements}, {g: node.values(g) for g in node.groups()}


def restart(node, *order):
    """Yields after the start and after each pod is reported. As in the agent, each plan gets the caps of the last."""
    pods, node.pods = node.pods, {}
    node.restart(unconfirmed=Unconfirmed(pods=frozenset(pods)), caps=())
    yield
    for uid in order:
        node.pods[uid] = pods[uid]
        node.replan(unconfirmed=Unconfirmed(pods=frozenset(pods.keys() - node.pods.keys())), caps=node.layout.caps)
        yield


def test_a_ceilings_group_in_which_only_the_class_waits_stays_capped_over_a_restart():
    node = PlannedNode("skx", CLASSES + GUARD + CEILING, slots=2).run(*(pod(uid, class_="batch") for uid in "ab"))
    node.replan(caps=CAPS)
    before = seen(node)
    assert node.gets("a") == "L3=3 MB=20"
    assert [seen(node) for _ in restart(node, "a", "b")] == [before] * 3
    node.replan(caps=())
    assert node.gets("a") == "L3=3 MB=100"


def test_a_tighter_group_that_a_pod_waits_in_is_not_taken_for_a_cap():
    node = PlannedNode("skx", CLASSES + GUARD, slots=2)
    node.run(pod("owner", class_="batch", bandwidth="10%"), pod("waiter", class_="batch", bandwidth="50%"))
    before = seen(node)
    assert node.group_of("waiter") == node.group_of("owner")
    assert [seen(node) for _ in restart(node, "waiter", "owner")] == [before] * 3


def test_a_limit_that_was_raised_while_no_agent_ran_is_not_taken_for_a_cap():
    node = PlannedNode("skx", CLASSES + GUARD).run(pod("a", class_="batch", bandwidth="10%"), pod("b", class_="batch"))
    node.restart(pod("a", class_="batch", bandwidth="50%"))
    assert (node.gets("a"), node.gets("b")) == ("L3=3f MB=50", "L3=3f MB=100")


def test_a_cap_above_the_classes_own_limit_is_resumed_from_an_override():
    node = PlannedNode("skx", "classes: {batch: {bandwidth: 10%}}\n" + GUARD)
    node.run(pod("a", class_="batch", bandwidth="80%")).replan(caps=CAPS)
    assert [node.gets("a") for _ in restart(node, "a")] == ["L3=7ff MB=20"] * 2
    node.replan(caps=())
    assert node.gets("a") == "L3=7ff MB=80"


@pytest.mark.parametrize("config", [CLASSES + GUARD, CLASSES + GUARD + CEILING])
def test_a_pod_that_is_reported_after_the_release_keeps_its_group_and_is_released_too(config):
    node = PlannedNode("skx", config).run(pod("a", class_="batch", cache="1ways"))
    before = seen(node)
    node.replan(caps=CAPS)
    for _ in restart(node, "a"):
        node.replan(caps=())
    assert seen(node) == before


@pytest.mark.parametrize("after_a_start", [False, True])
def test_observe_reports_the_groups_that_enforce_would_have_and_no_cap(after_a_start):
    node = PlannedNode("skx", CLASSES + GUARD).run(pod("a", class_="batch", cache="2ways"), pod("b", cache="2ways"))
    enforced = node.layout.groups
    node.replan(caps=CAPS)
    observing = PlannedNode("skx", f"{CLASSES}{GUARD}mode: Observe").run(*node.pods.values()).inputs()
    previous = None if after_a_start else node.layout
    would = plan_in_mode(replace(observing, tree=node.tree, previous=previous, caps=CAPS)).would
    assert {name: g.schemata for name, g in would.groups.items()} == {name: g.schemata for name, g in enforced.items()}
