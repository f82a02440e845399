"""A workload's phases, and what a rejected edit or a restart leaves it."""

import pytest

from cachelet.lifecycle import Phase
from cachelet.planner.inputs import Unconfirmed
from tests.support.node import pod
from tests.support.planning import THREE_SLOTS, PlannedNode, exclusive

CONFIG = "{classes: {gold: {cache: 30-100%}, batch: {cache: 0-30%}}, qos: {BE: batch}, exclusive: {max: 4ways}}"
NONE, VALID, INVALID = {}, {"cache": "2ways"}, {"cache": "oops"}
TOO_MANY = {"cache": "5ways", "exclusive": "true"}
RESTART = "restart"


@pytest.mark.parametrize(
    ("history", "phase", "outcome", "l3"),
    [
        ([NONE], Phase.PLACED, "Applied", "f"),
        ([VALID], Phase.PLACED, "Applied", "3"),
        ([TOO_MANY], Phase.WAITING, "Degraded NoFreeWays", "f"),
        ([TOO_MANY, VALID], Phase.PLACED, "Applied", "3"),
        ([INVALID], Phase.REJECTED, "Rejected InvalidAnnotation", "f"),
        ([INVALID, INVALID], Phase.REJECTED, "Rejected InvalidAnnotation", "f"),
        ([INVALID, RESTART], Phase.REJECTED, "Rejected InvalidAnnotation", "f"),
        ([INVALID, VALID], Phase.PLACED, "Applied", "3"),
        ([NONE, INVALID], Phase.EDIT_REJECTED, "Rejected EditRejected", "f"),
        ([TOO_MANY, INVALID], Phase.EDIT_REJECTED, "Rejected EditRejected", "f"),
        ([VALID, INVALID], Phase.EDIT_REJECTED, "Rejected EditRejected", "3"),
        ([VALID, INVALID, INVALID], Phase.EDIT_REJECTED, "Rejected EditRejected", "3"),
        ([VALID, INVALID, RESTART], Phase.EDIT_REJECTED, "Rejected EditRejected", "3"),
        ([{"class_": "gold"}, INVALID], Phase.EDIT_REJECTED, "Rejected EditRejected", "7f0"),
        ([VALID, INVALID, NONE], Phase.PLACED, "Applied", "f"),
    ],
)
def test_the_phase_follows_from_a_pods_history(history, phase, outcome, l3):
    node = PlannedNode("skx", CONFIG)
    for step in history:
        if step == RESTART:
            node.restart()
        else:
            node.run(pod("a", qos="BestEffort", **step))
    assert (node.phase("a"), node.outcome("a"), node.gets("a")) == (phase, outcome, f"L3={l3} MB=100")


@pytest.mark.parametrize(
    ("history", "applied"), [([VALID, INVALID], True), ([INVALID], False), ([TOO_MANY, INVALID], False)]
)
def test_a_rejected_pod_counts_as_applied_only_while_it_keeps_what_it_validly_asked_for(history, applied):
    node = PlannedNode("skx", CONFIG).run(*(pod("a", qos="BestEffort", **asks) for asks in history))
    assert node.layout.placements["a"].applied is applied


def test_a_pod_that_was_always_invalid_follows_its_qos_class_through_a_reload():
    node = PlannedNode("skx", CONFIG).run(pod("a", qos="BestEffort", **INVALID))
    node.configure(CONFIG.replace("BE: batch", "BE: gold"))
    assert node.group_of("a") == "cachelet-class-gold"


@pytest.mark.parametrize(
    ("asks", "change", "gets"),
    [
        ({"cache": "80%"}, "namespaces: [{match: default, ceiling: {cache: 30%}}]", "L3=f MB=100"),
        ({"class_": "gold"}, "namespaces: [{match: default, classes: [batch]}]", "L3=7ff MB=100"),
        ({"cache": "3ways", "exclusive": "true"}, "namespaces: [{match: default}]", "L3=7ff MB=100"),
        (
            {"cache": "3ways", "exclusive": "true"},
            "namespaces: [{match: default, exclusive: true, ceiling: {cache: 2ways}}]",
            "L3=3 MB=100",
        ),
    ],
)
def test_a_rejected_edit_keeps_nothing_that_a_reload_forbids(asks, change, gets):
    node = PlannedNode("skx", CONFIG).run(pod("a", **asks), pod("a", **INVALID))
    node.configure(f"{CONFIG[:-1]}, {change}}}")
    assert (node.gets("a"), node.outcome("a"), "it moves to" in node.message("a")) == (
        gets,
        "Rejected EditRejected",
        True,
    )


def test_a_rejected_edit_keeps_no_more_exclusive_ways_than_the_node_allows():
    node = PlannedNode("skx", CONFIG).run(exclusive("a", 3), pod("a", **INVALID))
    assert node.gets("a") == "L3=7 MB=100"
    node.configure("exclusive: {max: 2ways}")
    assert node.groups() == []


def test_a_restart_moves_no_pod_into_a_group_that_only_has_equal_masks():
    node = PlannedNode("skx", "exclusive: {max: 50%}")
    node.run(pod("a", cache="4ways"), pod("b", cache="0-30%"), pod("a", **INVALID))
    assert node.gets("a") == node.gets("b")
    node.restart()
    assert [node.group_of(uid) for uid in "ab"] == ["cachelet-shared-1", "cachelet-shared-2"]


def test_an_unconfirmed_pod_is_held_as_found_whatever_it_seems_to_ask_for():
    node = PlannedNode().run(pod("a", cache="2ways"))
    node.restart(pod("a", cache="5ways"), unconfirmed=Unconfirmed(pods=frozenset("a")))
    assert (node.phase("a"), node.outcome("a"), node.gets("a")) == (Phase.HELD, "Applied Held", "L3=3 MB=100")
    node.replan(unconfirmed=Unconfirmed())
    assert (node.phase("a"), node.gets("a")) == (Phase.PLACED, "L3=1f MB=100")


@pytest.mark.parametrize(
    "unconfirmed",
    [
        Unconfirmed(pods=frozenset("a")),
        Unconfirmed(groups=frozenset({"cachelet-exclusive-a"})),
        Unconfirmed(config=True),
    ],
)
def test_an_unconfirmed_group_keeps_its_slot_and_its_ways(unconfirmed):
    node = PlannedNode(THREE_SLOTS, "exclusive: {max: 4ways}").run(exclusive("a", 3))
    del node.pods["a"]
    node.restart(exclusive("b", 2), unconfirmed=unconfirmed)
    assert (node.groups(), node.outcome("b")) == (["cachelet-exclusive-a"], "Degraded NoFreeWays")
    node.replan(unconfirmed=Unconfirmed())
    assert node.groups() == ["cachelet-exclusive-b"]


def test_a_class_is_not_rewritten_until_the_nodes_config_is_known():
    node = PlannedNode("skx", CONFIG)
    node.restart(unconfirmed=Unconfirmed(config=True))
    node.configure("classes: {gold: {cache: 1way}}")
    assert node.values("cachelet-class-gold") == "L3=7f0 MB=100"
    node.replan(unconfirmed=Unconfirmed())
    assert node.values("cachelet-class-gold") == "L3=1 MB=100"


def test_a_pod_that_was_always_invalid_keeps_no_group_that_it_no_longer_needs():
    config = "{classes: {batch: {cache: 50%%, bandwidth: 30%%}}, qos: {%s: batch}, namespaces: [%s]}"
    rule = "{match: default, ceiling: {cache: 30%}}"
    node = PlannedNode("skx", config % ("BE", rule)).run(pod("a", qos="BestEffort", **INVALID))
    node.replan()
    assert (node.group_of("a"), node.gets("a")) == ("cachelet-shared-1", "L3=f MB=30")
    node.configure(config % ("LS", rule))
    assert "cachelet-shared-1" not in node.groups()
