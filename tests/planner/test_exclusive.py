"""Exclusive ways: every other group leaves them, they are packed from way 0, and they are given back."""

import pytest

from cachelet.planner.inputs import Unconfirmed
from cachelet.resctrl.tree import ControlGroup
from tests.support.node import pod
from tests.support.planning import PlannedNode, exclusive

CONFIG = "{exclusive: {max: 50%}, classes: {low: {cache: 0-30%}, high: {cache: 30-100%}, three: {cache: 3ways}}}"


def masks(node):
    return {name.removeprefix("cachelet-"): group.schemata["L3"][0] for name, group in node.tree.items()}


def test_everyone_leaves_exclusive_ways_and_gets_them_back():
    node = PlannedNode("skx", CONFIG)
    before = masks(node)
    node.run(exclusive("a", 3), pod("b", class_="low"), pod("c", class_="three"))
    assert masks(node) == {"": 0x7F8, "exclusive-a": 0x7, "class-low": 0x38, "class-high": 0x7C0, "class-three": 0x38}
    assert [node.outcome(uid) for uid in "abc"] == ["Applied", "Applied Scaled", "Applied"]
    node.end("a")
    assert masks(node) == before


def test_ways_are_repacked_when_a_pod_leaves():
    node = PlannedNode("skx", "exclusive: {max: 6ways}")
    node.run(exclusive("a", 1), exclusive("b", 2), exclusive("c", 3))
    node.end("a")
    assert masks(node) == {"": 0x7E0, "exclusive-b": 0x3, "exclusive-c": 0x1C}


def test_a_pod_waits_for_free_ways():
    node = PlannedNode("skx", "exclusive: {max: 4ways}")
    node.run(exclusive("a", 3), exclusive("b", 2))
    assert (node.group_of("b"), node.outcome("b")) == ("", "Degraded NoFreeWays")
    node.end("a")
    assert (node.gets("b"), node.outcome("b")) == ("L3=3 MB=100", "Applied")


def test_a_pod_that_cannot_grow_keeps_what_it_has():
    node = PlannedNode("skx", "exclusive: {max: 4ways}")
    node.run(exclusive("a", 2), exclusive("b", 2), exclusive("a", 3))
    assert (node.gets("a"), node.outcome("a"), node.outcome("b")) == ("L3=3 MB=100", "Degraded NoFreeWays", "Applied")


@pytest.mark.parametrize(("machine", "limit"), [("skx", 9), ("amd", 15), ("mpam", 27)])
def test_exclusive_ways_stay_off_shareable_bits_unless_those_are_all_and_leave_a_pool(machine, limit):
    assert PlannedNode(machine, "exclusive: {max: 100%}").layout.free_ways == limit


def test_a_size_larger_than_the_pool_is_degraded():
    node = PlannedNode("skx", CONFIG)
    node.run(exclusive("a", 5), pod("b", cache="8ways"))
    assert (node.gets("b"), node.outcome("b")) == ("L3=7e0 MB=100", "Degraded PoolTooSmall")


def test_a_size_and_a_position_share_only_where_nothing_can_be_exclusive():
    for config, groups in (("", 1), ("exclusive: {max: 1way}", 2)):
        node = PlannedNode("skx", config)
        node.run(pod("size", cache="1way"), pod("position", cache="0x1"))
        assert len(node.groups()) == groups


def test_a_foreign_group_on_the_ways_is_named():
    node = PlannedNode("skx", CONFIG)
    node.run(exclusive("a", 3))
    node.foreign["COS1"] = ControlGroup({"L3": {0: 0x700, 1: 0x704}})
    node.replan()
    assert (node.outcome("a"), "COS1" in node.message("a")) == ("Degraded ForeignOverlap", True)
    node.foreign["COS1"] = ControlGroup({"L3": {0: 0x700, 1: 0x700}})
    node.replan()
    assert node.outcome("a") == "Applied"


def test_a_namespace_needs_permission_and_its_ceiling_limits_the_count():
    rules = "[{match: [a]}, {match: [b], exclusive: true, ceiling: {cache: 2ways}}]"
    node = PlannedNode("skx", f"{{exclusive: {{max: 50%}}, namespaces: {rules}}}")
    node.run(exclusive("a", 3, namespace="a"), exclusive("b", 3, namespace="b"))
    assert node.outcome("a") == "Rejected ExclusiveNotAllowed"
    assert (node.gets("b"), node.outcome("b")) == ("L3=3 MB=100", "Degraded Ceiling")


@pytest.mark.parametrize("asks", [{}, {"cache": "0-30%"}, {"cache": "0x3"}])
def test_exclusive_needs_a_size(asks):
    node = PlannedNode("skx", CONFIG)
    node.run(pod("a", exclusive="true", **asks))
    assert (node.outcome("a"), "needs a size" in node.message("a")) == ("Rejected InvalidAnnotation", True)


def test_the_default_group_is_scaled_from_what_it_was_before_the_agent_changed_it():
    node = PlannedNode("skx", CONFIG)
    node.replan(default_backup={"L3": {0: 0x1FF, 1: 0x7F0}})
    assert node.run(exclusive("a", 3)).layout.default == {"L3": {0: 0x3F8, 1: 0x7C0}}


def test_groups_that_were_changed_on_one_domain_while_the_agent_was_down_get_one_order_on_all():
    node = PlannedNode("skx", CONFIG).run(exclusive("a", 2), exclusive("b", 2))
    node.tree["cachelet-exclusive-a"].schemata["L3"] = {0: 0x3, 1: 0x30}
    node.restart()
    assert [node.gets(uid) for uid in "ab"] == ["L3=3 MB=100", "L3=c MB=100"]


def test_a_pod_that_is_edited_to_be_exclusive_takes_no_ways_from_one_that_has_them():
    node = PlannedNode("skx", "exclusive: {max: 4ways}").run(exclusive("a", 3), pod("b", cache="3ways", priority=9))
    node.run(exclusive("b", 3, priority=9))
    assert [node.outcome(uid) for uid in "ab"] == ["Applied", "Degraded NoFreeWays"]


def test_a_held_group_leaves_ways_that_become_exclusive():
    node = PlannedNode("skx", CONFIG).run(pod("a", cache="5ways"))
    node.restart(exclusive("b", 2), unconfirmed=Unconfirmed(pods=frozenset("a")))
    assert node.gets("a") == "L3=1c MB=100"


def test_a_size_that_is_cut_to_a_ceiling_shares_the_ceilings_group():
    node = PlannedNode("skx", "{exclusive: {max: 50%}, namespaces: [{match: ci, ceiling: {cache: 2ways}}]}")
    node.run(pod("a", namespace="ci"), pod("b", namespace="ci", cache="5ways"))
    assert node.group_of("b") == node.group_of("a")
